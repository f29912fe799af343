package cluster

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

func TestResumeWhileTheDaemonIsStopped(t *testing.T) {
	// The sync would find the nodes too, so it must not come in time, and only the hook knows the job.
	runSite(t, setup{config: "daemon.sync_interval = '1h'" + cpuNodes}, func(t *testing.T, s *site) {
		s.daemon.stop()
		job := s.submitLongJob("-N2")
		s.WaitNode(node0, "booting", isBooting)
		if vms := s.cloud.VMs(); len(vms) > 0 {
			t.Fatalf("VMs were made with no daemon: %+v", vms)
		}

		s.daemon.start()
		job.finish(1)
		s.cloud.wantCreated(1, node0, node1)
		s.wantText("explain", s.daemon.must("explain", job.id.String()), "hpc-cpu-[0-1]")
	})
}

func TestKillInMidCreate(t *testing.T) {
	t.Parallel()
	for name, moment := range map[string]struct {
		method string
		fault  gcesim.Fault
	}{
		"request lost":      {".bulkInsert", gcesim.Fault{Hang: true}},
		"reply lost":        {".bulkInsert", gcesim.Fault{Hang: true, AfterEffect: true}},
		"operation running": {"Operations.wait", gcesim.Fault{Hang: true}},
	} {
		t.Run(name, func(t *testing.T) {
			cloud := gcesim.Options{InsertDuration: 3 * time.Second, ListLag: time.Hour}
			runSite(t, setup{config: cpuNodes, cloud: cloud}, func(_ *testing.T, s *site) {
				var reached atomic.Bool
				s.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
					if !strings.HasSuffix(r.Method, moment.method) { // the call is a zone's if others are slow to answer
						return gcesim.Fault{}
					}
					reached.Store(true)
					return moment.fault
				})
				job := s.submitLongJob("-N3")
				s.WaitFor(moment.method, reached.Load)
				s.daemon.kill()
				s.cloud.SetFaults(nil)

				s.daemon.start()
				job.finish(1)
				s.waitInPool(node0, node1, node2)
				s.cloud.wantCreated(1, node0, node1, node2)
			})
		})
	}
}

func TestStoppedControllerChangesNothing(t *testing.T) {
	runSite(t, setup{config: keepIdleNodes + cpuNodes}, func(t *testing.T, s *site) {
		job := s.submitLongJob("--nodelist=" + node0)
		s.powerUp(node1)
		job.waitRun(1)
		busy, idle := s.cloud.waitVM(node0), s.cloud.waitVM(node1)
		// After a restart slurmctld can put a boot a second late. If it has not heard from the
		// node since, it takes that for a reboot.
		s.waitUp(node1)
		s.Must("srun", "--nodelist="+node1, "sleep", "2")

		s.StopController(slurmtest.Primary)
		// Slurm's commands give up only after several times orphan_grace.
		s.daemon.waitStatus("miss Slurm", func(status control.Status) bool {
			return slices.ContainsFunc(status.Problems, func(p control.Problem) bool { return p.Name == "slurm_unreadable" })
		})
		s.StartController(slurmtest.Primary)
		s.daemon.waitSyncs(5)

		s.waitUp(node0, node1)
		job.finish(1)
		s.cloud.wantRunning(busy)
		s.cloud.wantRunning(idle)
		if problems := s.daemon.status().Problems; len(problems) > 0 {
			t.Errorf("problems remain: %+v", problems)
		}
	})
}

func TestBackupTakesOver(t *testing.T) {
	// The first create is still running when the backup takes over, and no list shows its VM.
	cloud := gcesim.Options{InsertDuration: 15 * time.Second, ListLag: time.Hour}
	runSite(t, setup{config: keepIdleNodes + cpuNodes, cloud: cloud, backup: true}, func(_ *testing.T, s *site) {
		standsBy := func(status control.Status) bool { return status.Role == control.Standby }
		s.backup.waitStatus("stand by", standsBy)
		s.update(node0, "state=power_up")
		s.daemon.waitMetric(1, "compute_requests_total", "bulkInsert")
		s.backup.waitMetric(0, "compute_requests_total", "bulkInsert")

		s.StopController(slurmtest.Primary)
		s.backup.waitInCharge()
		s.daemon.waitStatus("stand by", standsBy)
		s.waitUp(node0)
		job := s.submitLongJob("--nodelist=" + node0)
		job.waitRun(1)
		s.powerUp(node1)
		// A registration is delayed by a change of controller, which makes a machine
		// that is only seconds old look rebooted. So this one goes first.
		s.update(node1, "state=power_down")
		s.waitInPool(node1)

		// From 24.11 a backup that is left to yield by itself may save its state only after the primary has read it.
		s.StopController(slurmtest.Backup)
		s.Start()
		s.daemon.waitInCharge()
		s.backup.waitStatus("stand by", standsBy)
		s.daemon.waitSyncs(5)
		job.finish(1)
		s.update(node0, "state=power_down")
		s.waitInPool(node0)

		s.cloud.wantCreated(1, node0, node1)
		for _, d := range s.daemons() {
			d.waitMetric(1, "compute_requests_total", "bulkInsert")
			d.waitMetric(1, "compute_requests_total", "instances.delete")
		}
	})
}
