package cluster

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/timelimit"
)

// tpuNodes is two 4x4 v6e slices, hpc-tpu-[0-3] and hpc-tpu-[4-7].
const tpuNodes = `
[partition.main]
nodesets = ["tpu"]
default  = true

[nodeset.tpu]
instance_template = "compute"
machine_type = "ct6e-standard-4t"
placement.tpu_topology = "4x4"
zones = ["us-central1-a"]
max_nodes = 8
`

// flexNodes is cpuNodes from the queue. H4D has no GPUs, for which slurmd would want devices.
const flexNodes = cpuNodes + `
machine_type = "h4d-standard-192"
provisioning = "flex-start"
zones = ["us-central1-a"]
`

var quickQueue = gcesim.Options{QueueInterval: 200 * time.Millisecond}

func (s *site) waitNothingRemains() {
	s.t.Helper()
	s.WaitFor("every VM, group, template and policy to go", func() bool {
		return len(s.cloud.VMs())+len(s.cloud.MIGs())+len(s.cloud.RegionTemplates())+len(s.cloud.Policies()) == 0
	})
}

// wantOneSlice returns the hosts of the only instance group.
func (s *site) wantOneSlice() []string {
	s.t.Helper()
	groups := s.cloud.MIGs()
	if len(groups) != 1 || groups[0].Topology != "4x4" || len(groups[0].Members) != 4 {
		s.t.Fatalf("want one 4x4 slice of four hosts, got %+v", groups)
	}
	return groups[0].Members
}

// waitSliceKnown waits for the daemon: a job can start before it has seen the order end.
func (s *site) waitSliceKnown() {
	s.t.Helper()
	s.WaitFor("four hosts to be up", func() bool { return s.daemon.nodeset("tpu").Nodes[control.Up] == 4 })
}

func TestTPUJobGetsItsSliceAtOnceAndLeavesNothing(t *testing.T) {
	runSite(t, setup{config: tpuNodes}, func(t *testing.T, s *site) {
		s.wantText("check", s.daemon.must("check"), "0 errors")
		job := s.submitLongJob("-N4")
		job.waitRun(1)
		hosts := s.wantOneSlice()
		s.cloud.wantCreated(1, hosts...)
		if calls := s.cloud.Counts()["instanceGroupManagers.createInstances"]; calls != 1 {
			t.Errorf("the hosts came from %d calls", calls)
		}
		job.finish(1)
		s.waitNothingRemains()
		s.waitInPool(hosts...)
	})
}

func TestJobOnOneHostKeepsTheWholeSlice(t *testing.T) {
	runSite(t, setup{config: tpuNodes}, func(_ *testing.T, s *site) {
		job := s.submitLongJob("--nodelist=hpc-tpu-5")
		job.waitRun(1)
		s.daemon.waitSyncs(6) // twice suspend_time
		hosts := s.wantOneSlice()
		s.waitUp(hosts...)
		job.finish(1)
		s.waitNothingRemains()
		s.cloud.wantCreated(1, hosts...)
	})
}

func TestPreemptingOneHostRequeuesTheJobOnce(t *testing.T) {
	runSite(t, setup{config: tpuNodes + `provisioning = "spot"`}, func(t *testing.T, s *site) {
		job := s.submitLongJob("--nodelist=hpc-tpu-[0-3]")
		job.waitRun(1)
		s.waitSliceKnown()
		s.check(s.cloud.Preempt(s.cloud.waitVM("hpc-tpu-2").ID))
		job.waitRun(2)
		if restarts := s.jobField(job.id, "RestartCnt"); restarts != "1" {
			t.Errorf("the job was requeued %s times", restarts)
		}
		s.wantText("AdminComment", s.jobField(job.id, "admin_comment"), "preempted")
		s.cloud.wantCreated(2, s.wantOneSlice()...)
		job.finish(2)
		s.waitNothingRemains()
	})
}

func (s *site) waitQueued(job longJob) {
	s.t.Helper()
	s.WaitFor("the job to be told of the queue", func() bool { return strings.Contains(s.jobField(job.id, "admin_comment"), "slurm-gcpd: queued: ") })
}

func TestFlexStartJobWaitsThroughARestart(t *testing.T) {
	runSite(t, setup{config: flexNodes, cloud: quickQueue}, func(t *testing.T, s *site) {
		s.cloud.setStock("", 1)
		job := s.submitLongJob("-N2", "--time=1:00:00")
		s.waitQueued(job)
		group := s.cloud.MIGs()[0]

		s.daemon.kill()
		s.daemon.start()
		s.WaitFor("the order to be followed again", func() bool {
			status := s.daemon.status()
			return len(status.Nodesets) > 0 && len(status.Nodesets[0].Queued) == 1
		})
		s.wantText("status", s.daemon.must("status"), "No problems", "Queued cpu:", "for job "+job.id.String(), " since ")
		s.wantText("explain", s.daemon.must("explain", job.id.String()), "flex-start queue")
		s.wantText("plan", s.daemon.must("plan"), "cpu")
		s.cloud.wantCreated(0, group.Waiting...)

		s.cloud.setStock("", 2)
		job.waitRun(1)
		vm := s.cloud.waitVM(group.Waiting[0])
		if lasts := vm.Ends.Sub(vm.Created).Round(time.Minute); vm.MIG != group.Name || lasts != 75*time.Minute {
			t.Errorf("the VM is of %s, not %s, or does not last for the job and a boot: %s", vm.MIG, group.Name, lasts)
		}
		job.finish(1)
		s.waitNothingRemains()
	})
}

func TestCancelledFlexStartJobLeavesNothing(t *testing.T) {
	runSite(t, setup{config: flexNodes, cloud: quickQueue}, func(_ *testing.T, s *site) {
		s.cloud.setStock("", 0)
		job := s.submitLongJob("-N2")
		s.waitQueued(job)
		s.Must("scancel", job.id.String())
		s.waitNothingRemains()
		s.waitInPool(node0, node1, node2)
		s.cloud.wantCreated(0, node0, node1, node2)
	})
}

func TestJobsMustFitTheRunDuration(t *testing.T) {
	runSite(t, setup{config: flexNodes + `flex_start.run_duration = "2h"`, cloud: quickQueue}, func(_ *testing.T, s *site) {
		tooLong := s.submitLongJob("--nodelist="+node0, "--time=3:00:00")
		unlimited := s.submitLongJob("--nodelist=" + node1)
		s.WaitFor("a time limit", func() bool { return strings.HasPrefix(s.jobField(unlimited.id, "TimeLimit"), "1:") })
		unlimited.finish(1)
		s.waitHeldForItsOwner(tooLong.id)
		s.wantText("AdminComment", s.jobField(tooLong.id, "admin_comment"), "lower its time limit")
		s.cloud.wantCreated(0, node0)
	})
}

func TestMaintenanceWindowKeepsALongJobOff(t *testing.T) {
	runSite(t, setup{config: keepIdleNodes + cpuNodes, slurmConf: "SchedulerParameters=batch_sched_delay=0,bf_interval=1,sched_interval=1"}, func(t *testing.T, s *site) {
		s.powerUp(node0)
		vm := s.cloud.waitVM(node0)
		announce := func(in time.Duration) {
			start := time.Now().Add(in).UTC()
			s.check(s.cloud.AnnounceMaintenance(vm.ID, gcesim.Maintenance{Start: start, End: start.Add(time.Hour)}))
			s.WaitFor("one reservation, for that window", func() bool {
				listed := s.Must("scontrol", "-o", "show", "reservation")
				return strings.Count(listed, "ReservationName=") == 1 && strings.Contains(listed, start.Add(-timelimit.ExpiryMargin).Format("20060102T1504"))
			})
		}
		announce(2 * time.Hour)
		long := s.submitLongJob("--nodelist="+node0, "--time=3:00:00")
		s.submitLongJob("--nodelist="+node0, "--time=10:00").finish(1)
		if state := s.jobField(long.id, "State"); state != string(slurm.Pending) {
			t.Errorf("the long job is %s", state)
		}

		announce(5 * time.Hour)
		long.finish(1)
		s.check(s.cloud.AnnounceMaintenance(vm.ID, gcesim.Maintenance{}))
		s.WaitFor("the reservation to go", func() bool { return !strings.Contains(s.Must("scontrol", "show", "reservation"), "slurm-gcpd") })
	})
}

func TestCalendarReservationTakesOnlyJobsThatEndInTime(t *testing.T) {
	reserve := func(s *site) {
		s.check(s.cloud.AddReservation(gcesim.Reservation{Project: project, Zone: region + "-a", Name: "r", Count: 3, MachineType: "n2-standard-2", End: time.Now().Add(3 * time.Hour)}))
	}
	with := setup{config: cpuNodes + "min_nodes = 1\nreservation = 'r'\nzones = ['us-central1-a']", prepare: reserve}
	runSite(t, with, func(t *testing.T, s *site) {
		s.waitUp(node0)
		s.WaitFor("Slurm to be told", func() bool { return strings.Contains(s.Must("scontrol", "show", "reservation"), "slurm-gcpd-expiry-") })
		tooLong := s.submitLongJob("--time=3:00:00")
		tasks := s.Sbatch("--array=1-2", "--wrap=true")
		unlimited := s.submitLongJob("-N2")
		unlimited.waitRun(1)
		s.wantText("the time limit", s.jobField(unlimited.id, "TimeLimit"), "2:4")
		s.wantText("AdminComment", s.jobField(unlimited.id, "admin_comment"), "the reservation ends")
		unlimited.finish(1)
		s.WaitJob(tasks, completed)
		if state := s.jobField(tooLong.id, "State"); state != string(slurm.Pending) {
			t.Errorf("the long job is %s", state)
		}
	})
}

func TestFaultyHostIsReportedAndReplaced(t *testing.T) {
	reserve := func(s *site) {
		s.check(s.cloud.AddReservation(gcesim.Reservation{Project: project, Zone: region + "-a", Name: "r", Count: 16, TPUFamily: "VM_FAMILY_CLOUD_TPU_LITE_POD_SLICE_CT6E"}))
	}
	with := setup{config: keepIdleNodes + tpuNodes + `reservation = "r"`, prepare: reserve, cloud: gcesim.Options{RepairDuration: 2 * time.Second}}
	runSite(t, with, func(t *testing.T, s *site) {
		job := s.submitLongJob("--nodelist=hpc-tpu-[0-3]")
		job.waitRun(1)
		s.waitSliceKnown()
		if _, err := s.daemon.try("report-faulty", "hpc-tpu-1", "--reason=smoke"); !strings.Contains(fmt.Sprint(err), "chip-error") {
			t.Errorf("an unknown reason gave %v", err)
		}
		s.daemon.must("report-faulty", "hpc-tpu-1", "--reason=chip-error")
		s.WaitNode("hpc-tpu-1", "drained", func(n slurm.Node) bool { return n.Has(slurm.Drain) })
		s.daemon.waitSyncs(2)
		s.cloud.wantRunning(s.cloud.waitVM("hpc-tpu-1"))
		job.finish(1)

		s.submitLongJob("--nodelist=hpc-tpu-[0-3]").finish(1)
		s.cloud.wantCreated(2, s.wantOneSlice()...)
		if calls := s.cloud.Counts()["instances.reportHostAsFaulty"]; calls != 1 {
			t.Errorf("the host was reported %d times", calls)
		}
	})
}

func TestJobThatComesToAQueueAndIsTooLongIsHeldForItsOwner(t *testing.T) {
	runSite(t, setup{config: flexNodes + `flex_start.run_duration = "2h"`, cloud: quickQueue}, func(_ *testing.T, s *site) {
		// It outlasts the requeue, as ours may on a busy controller.
		s.WriteScript("slurm-gcpd-prolog", "trap '' TERM; until [ -e "+s.Path("go-on")+" ]; do sleep 0.2; done")
		s.cloud.setStock("", 0)
		fits := s.submitLongJob("--nodelist="+node0, "--time=1:00:00")
		s.waitQueued(fits)
		tooLong := s.submitLongJob("--nodelist="+node0, "--time=3:00:00")
		s.WaitFor("Slurm to forget whose the hold is", func() bool { return s.jobField(tooLong.id, "Reason") == "Cleaning" })
		s.WriteFile("go-on", "")
		s.waitHeldForItsOwner(tooLong.id)
		s.wantText("the other's AdminComment", s.jobField(fits.id, "admin_comment"), "another job on its nodes")
	})
}
