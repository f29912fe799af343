package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

// waitSpares waits until Slurm has two nodes idle and up, the daemon agrees, and there are so many VMs in all.
func (s *site) waitSpares(vms int) {
	const ready = 2
	s.t.Helper()
	s.WaitFor(fmt.Sprint(ready, " spares among ", vms, " VMs"), func() bool {
		idle := slices.DeleteFunc(strings.Fields(s.Must("sinfo", "--noheader", "--Node", "--partition=main", "--format=%t")), func(state string) bool { return state != "idle" })
		return len(idle) == ready && s.daemon.nodeset("cpu").Spares.Ready == ready && len(s.cloud.VMs()) == vms
	})
}

func (s *site) wantBought(want int) {
	s.t.Helper()
	got := 0
	for i := range 6 {
		got += s.cloud.created(fmt.Sprint("hpc-cpu-", i))
	}
	if got != want {
		s.t.Errorf("%d VMs were bought, want %d", got, want)
	}
}

func TestSparesHoldTheirNumber(t *testing.T) {
	t.Parallel()
	for name, key := range map[string]string{"shared": "", "exclusive": "exclusive = true\n"} {
		t.Run(name, func(t *testing.T) {
			config := strings.NewReplacer("max_nodes = 3", "max_nodes = 6\nspare_nodes = 2", "default  = true\n", "default = true\n"+key).Replace(cpuNodes)
			runSite(t, setup{config: config}, func(t *testing.T, s *site) {
				s.waitSpares(2)
				s.daemon.waitSyncs(8) // more than twice SuspendTime
				s.wantBought(2)
				s.wantText("status", s.daemon.must("status"), "2/2 ready")
				s.wantText("plan", s.daemon.must("plan"), "keeps 2 spare nodes now", "No changes")

				job := s.runLongJob("--exclusive")
				s.waitSpares(3)
				s.Must("scontrol", "reconfigure")
				s.daemon.waitSyncs(3)
				s.waitSpares(3)
				s.StopController(slurmtest.Primary)
				s.StartController(slurmtest.Primary)
				s.daemon.kill()
				s.daemon.start()
				s.daemon.waitSyncs(3)
				s.waitSpares(3)
				job.finish(1)
				s.waitSpares(2)
				s.wantBought(3)

				s.cloud.setStock("", 0)
				job = s.runLongJob("--exclusive")
				s.daemon.waitStatus("name the stockout", func(status control.Status) bool {
					return strings.Contains(status.Nodesets[0].Spares.Obstacle, "stockout") && !status.Nodesets[0].Resting
				})
				s.cloud.setStock("", gcesim.Unlimited)
				s.waitSpares(3)
				if comment := s.jobField(job.id, "admin_comment"); strings.Contains(comment, "slurm-gcpd") {
					t.Errorf("a job was told %q", comment)
				}
				job.finish(1)
				s.waitSpares(2)
				s.wantBought(4)
				s.daemon.waitMetric(1, "job_starts_total", `start="warm"`)
				if s.daemon.metric("job_starts_total", `start="cold"`) != 0 || s.daemon.metric("spare_idle_seconds_total") == 0 {
					t.Error("a start was counted as cold, or no idle time at all")
				}
				s.wantNoLookUps()
			})
		})
	}
}

func TestSuspendTimeOfEachNodeset(t *testing.T) {
	config := keepIdleNodes + cpuNodes + "suspend_time = '3s'\n" + secondNodeset
	runSite(t, setup{config: config}, func(t *testing.T, s *site) {
		s.powerUp("hpc-big-0")
		s.update(node0, "state=power_up")
		s.WaitFor("its VM", func() bool { return s.cloud.created(node0) == 1 })
		s.waitInPool(node0)
		if n := s.Node("hpc-big-0"); !isUp(n) || n.Has(slurm.PowerDownRequested) {
			t.Errorf("a node with an hour to idle is %s", n.State())
		}

		s.wantText("apply", s.apply(cpuNodes+"suspend_time = '1h'\n"+secondNodeset), "Applied.")
		s.powerUp(node0)
		s.waitInPool("hpc-big-0")
		s.daemon.waitSyncs(15)
		if n := s.Node(node0); !isUp(n) || n.Has(slurm.PowerDownRequested) {
			t.Errorf("a node with an hour to idle is %s", n.State())
		}
	})
}
