package cluster

import (
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const adminReason = "bad DIMM, see ticket 42"

// wantLasting waits until a node has no VM and is as wanted, and checks that it stays so.
func (s *site) wantLasting(node, what string, wanted func(slurm.Node) bool) {
	s.t.Helper()
	s.WaitNode(node, what+", with no VM", func(n slurm.Node) bool {
		_, hasVM := s.cloud.FindVM(node)
		return !hasVM && wanted(n)
	})
	s.daemon.waitSyncs(5)
	if n := s.Node(node); !wanted(n) {
		s.t.Errorf("%s is no longer %s, but %s (%s)", node, what, n.State(), n.Reason)
	}
}

func TestDrainOutlastsAPreemption(t *testing.T) {
	runSite(t, setup{config: cpuNodes + `provisioning = "spot"`}, func(_ *testing.T, s *site) {
		job := s.submitLongJob()
		job.waitRun(1)
		s.update(node0, "state=drain", "reason="+adminReason)
		s.check(s.cloud.Preempt(s.cloud.waitVM(node0).ID))

		job.waitRun(2)
		s.wantLasting(node0, "drained", func(n slurm.Node) bool { return n.Has(slurm.Drain) && n.Reason == adminReason })
		job.finish(2)
		s.cloud.wantCreated(1, node0)

		// Nothing of ours lies beneath the drain.
		s.update(node0, "state=undrain")
		s.waitInPool(node0)
	})
}

// From 23.02 the partition has PowerDownOnIdle, and Slurm drops the drain with the job.
func TestDrainOutlastsAnExclusiveJob(t *testing.T) {
	runSite(t, setup{config: exclusiveNodes}, func(_ *testing.T, s *site) {
		job := s.submitLongJob("--nodelist=" + node0)
		job.waitRun(1)
		s.update(node0, "state=drain", "reason="+adminReason)
		s.daemon.waitSyncs(2)
		job.finish(1)
		s.wantLasting(node0, "drained", func(n slurm.Node) bool { return n.Has(slurm.Drain) && n.Reason == adminReason })
	})
}

func TestDownOutlastsASuspend(t *testing.T) {
	// The daemon may not end POWERING_DOWN here, since "resume" would clear the DOWN.
	runSite(t, setup{config: "slurm.suspend_timeout = '5s'" + cpuNodes}, func(_ *testing.T, s *site) {
		s.submitLongJob("--no-requeue").waitRun(1)
		s.update(node0, "state=down", "reason="+adminReason)
		s.wantLasting(node0, "off and DOWN", func(n slurm.Node) bool { return isOff(n) && n.Base == slurm.Down && n.Reason == adminReason })
	})
}

func TestHoldAndRelease(t *testing.T) {
	runSite(t, setup{config: keepIdleNodes + cpuNodes}, func(_ *testing.T, s *site) {
		s.powerUp(node0, node1)
		held := s.cloud.waitVM(node0)
		s.daemon.must("hold", node0)
		s.daemon.kill()
		s.daemon.start()

		s.update(node0+","+node1, "state=power_down")
		s.waitInPool(node1)
		s.WaitNode(node0, "kept from jobs", func(n slurm.Node) bool {
			return n.Base == slurm.Down && strings.HasPrefix(n.Reason, "slurm-gcpd: held: ")
		})
		s.daemon.waitSyncs(5)
		s.cloud.wantRunning(held)
		s.wantText("status", s.daemon.must("status"), "held", node0)

		s.daemon.must("release", node0)
		s.waitInPool(node0)
	})
}
