package cluster

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

func TestSuspendedJobKeepsItsHost(t *testing.T) {
	runSite(t, setup{config: keepIdleNodes + cpuNodes + `maintenance = "start-early"`}, func(t *testing.T, s *site) {
		job := s.submitLongJob("--nodelist=" + node0 + "," + node1)
		job.waitRun(1)
		s.Must("scontrol", "suspend", job.id.String())
		s.WaitJob(job.id, slurm.Suspended) // 22.05 now shows its nodes as IDLE
		s.daemon.waitSyncs(2)

		start := time.Now().Add(48 * time.Hour)
		s.check(s.cloud.AnnounceMaintenance(s.cloud.waitVM(node0).ID, gcesim.Maintenance{Start: start, End: start.Add(time.Hour)}))
		s.daemon.must("report-faulty", node1)
		s.daemon.waitSyncs(5)
		hostWork := func() int {
			return s.cloud.writes()["instances.performMaintenance"] + s.cloud.writes()["instances.reportHostAsFaulty"]
		}
		if calls := hostWork(); calls > 0 {
			t.Fatalf("%d hosts were worked on under a suspended job", calls)
		}
		s.Must("scontrol", "resume", job.id.String())
		job.finish(1)
		s.WaitFor("the work", func() bool { return hostWork() >= 2 })
	})
}

func TestReconfigureUnderASuspendedJobLeaksNoVM(t *testing.T) {
	runSite(t, setup{config: `slurm.suspend_time = "10s"` + "\n" + cpuNodes}, func(_ *testing.T, s *site) {
		job := s.submitLongJob("--nodelist=" + node0)
		job.waitRun(1)
		s.Must("scontrol", "suspend", job.id.String())
		s.Must("scontrol", "reconfigure")
		s.WaitFor("the job to go on", func() bool {
			_, err := s.Try("scontrol", "resume", job.id.String())
			return err == nil
		})
		job.finish(1)
		if s.waitOff(node0) {
			s.WaitFor("the problem", func() bool {
				said, _ := s.daemon.try("status")
				return strings.Contains(said, "restart slurmctld")
			})
			s.StopController(slurmtest.Primary)
			s.StartController(slurmtest.Primary)
		}
		s.waitInPool(node0)
		s.WaitJob(s.Sbatch("--nodelist="+node0, "--wrap=true"), completed)
	})
}

// Slurm marks a suspension with priority 0, which on a pending job is a hold.
func TestSuspendedJobThatLosesItsVMWaitsForARelease(t *testing.T) {
	runSite(t, setup{config: keepIdleNodes + cpuNodes + `provisioning = "spot"`}, func(_ *testing.T, s *site) {
		job := s.submitLongJob("--nodelist=" + node0)
		job.waitRun(1)
		id := job.id.String()
		s.Must("scontrol", "suspend", id)
		s.check(s.cloud.Preempt(s.cloud.waitVM(node0).ID))
		s.WaitJob(job.id, slurm.Pending)
		s.waitInPool(node0)
		s.wantText("the job", s.Must("scontrol", "show", "job", id), "Priority=0 ", "preempted")
		s.Must("scontrol", "update", "jobid="+id, "starttime=now") // while it cannot start, or Slurm may refuse
		s.Must("scontrol", "release", id)
		job.waitRun(2)
		job.finish(2)
	})
}

func TestDeleteThatWaitsKillsNoJob(t *testing.T) {
	with := setup{config: keepIdleNodes + shortBoots + "slurm.suspend_timeout = '2s'" + cpuNodes, slurmConf: "ReturnToService=2"}
	runSite(t, with, func(_ *testing.T, s *site) {
		s.missTheTimeout(node0).open()
		late := s.cloud.waitVM(node0)
		var tries atomic.Int32
		s.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
			if r.Method != "instances.delete" {
				return gcesim.Fault{}
			}
			tries.Add(1)
			return gcesim.Fault{Status: http.StatusForbidden, Reason: "rateLimitExceeded"}
		})
		s.daemon.start()
		s.WaitFor("the delete", func() bool { return tries.Load() > 0 })
		s.WaitNode(node0, "off", isOff)
		s.StartSlurmd(node0)
		job := s.submitLongJob("--nodelist=" + node0)
		job.waitRun(1)
		s.daemon.waitSyncs(5)

		s.cloud.SetFaults(nil)
		s.WaitFor("the delete to end", func() bool { return s.daemon.nodeset("cpu").Nodes[control.Deleting] == 0 })
		s.cloud.wantRunning(late)
		job.finish(1)
	})
}

func TestJobOutlivesAnOlderNodeState(t *testing.T) {
	runSite(t, setup{config: "slurm.resume_timeout = '80s'" + cpuNodes}, func(t *testing.T, s *site) {
		create := s.cloud.holdBack(node0)
		job := s.submitLongJob("--nodelist=" + node0)
		s.WaitNode(node0, "booting", isBooting)
		resumed := time.Now()
		s.StopController(slurmtest.Primary)
		older := s.readFile("state/node_state")
		s.StartController(slurmtest.Primary)
		create.open()
		job.waitRun(1)
		vm := s.cloud.waitVM(node0)

		s.StopController(slurmtest.Primary)
		s.WriteFile("state/node_state", older)
		s.StartController(slurmtest.Primary)
		s.WaitNode(node0, "booting again", isBooting)
		s.WaitFor("the first ResumeTimeout to pass", func() bool { return time.Since(resumed) > 100*time.Second })
		s.cloud.wantRunning(vm)
		s.wantText("status", s.daemon.must("status"), "stranded", node0)
		job.finish(1)
		if restarts := s.jobField(job.id, "RestartCnt"); restarts != "0" {
			t.Errorf("the job was requeued %s times", restarts)
		}
		s.waitInPool(node0)
	})
}

func TestNoRequeueJobWaitsOutAStockout(t *testing.T) {
	runSite(t, setup{config: cpuNodes}, func(t *testing.T, s *site) {
		s.cloud.setStock("", 0)
		job := s.submitLongJob("--no-requeue", "-N2")
		s.WaitFor("the job to be told", func() bool { return strings.Contains(s.jobField(job.id, "admin_comment"), stockoutReason) })
		s.waitInPool(node0, node1, node2)
		if state := s.jobField(job.id, "State") + s.jobField(job.id, "Requeue"); state != "PENDING0" {
			t.Fatalf("the job and its Requeue are %s", state)
		}

		// This is how a crash in between leaves the job.
		s.daemon.kill()
		s.Must("scontrol", "update", "jobid="+job.id.String(), "requeue=1")
		s.daemon.start()
		s.WaitFor("the flag to be back", func() bool { return s.jobField(job.id, "Requeue") == "0" })
		s.cloud.setStock("", 3)
		s.startNow(job.id)
		job.finish(1)
	})
}

func TestSuspendByHandLeavesSlurmAndTheCloudInAgreement(t *testing.T) {
	runSite(t, setup{config: keepIdleNodes + cpuNodes}, func(_ *testing.T, s *site) {
		s.powerUp(node0)
		vm := s.cloud.waitVM(node0)
		s.daemon.waitSyncs(2)
		for _, hook := range []string{"suspend", "resume-fail"} {
			_, err := s.daemon.try(hook, node0)
			s.wantText("the refusal", fmt.Sprint(err), "scontrol update nodename="+node0+" state=power_down")
			s.daemon.waitSyncs(3)
			s.cloud.wantRunning(vm)
		}
		s.Must("srun", "--nodelist="+node0, "true")
		s.cloud.wantCreated(1, node0)
	})
}

func TestNoRequeueJobOutlastsResumeTimeoutWhileTheDaemonIsDown(t *testing.T) {
	runSite(t, setup{config: shortBoots + cpuNodes, noDaemon: true}, func(_ *testing.T, s *site) {
		job := s.Sbatch("--no-requeue", "--nodelist="+node0, "--wrap=true")
		s.WaitNode(node0, "timed out", func(n slurm.Node) bool { return n.Base == slurm.Down })
		want := "NODE_FAIL" // older releases have no setting for it
		if s.Version.AtLeast(25, 5) {
			want = string(slurm.Pending)
		}
		s.WaitJob(job, slurm.JobState(want))
	})
}
