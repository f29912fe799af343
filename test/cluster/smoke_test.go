package cluster

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/check"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// smokeFails runs a smoke test that must fail, and returns what it printed.
func (s *site) smokeFails(args ...string) string {
	s.t.Helper()
	output, err := s.daemon.try(append([]string{"check", "--smoke"}, args...)...)
	if err == nil {
		s.t.Errorf("the smoke test passed:\n%s", output)
	}
	return output
}

func TestSmoke(t *testing.T) {
	runSite(t, setup{config: keepIdleNodes + cpuNodes}, func(t *testing.T, s *site) {
		s.update(node2, "state=drain", "reason="+adminReason)
		s.wantText("a drained node", s.smokeFails("--node", node2), "DRAIN", "off and idle")
		s.wantText("an unknown node", s.smokeFails("--node", "other"), "no node of the config")

		var report check.Report
		s.check(json.Unmarshal([]byte(s.daemon.must("check", "--smoke", "--json")), &report))
		var passed []string
		for _, step := range report.Smoke.Steps {
			if step.OK {
				passed = append(passed, step.Name)
			}
		}
		if report.Smoke.Node != node1 || !slices.Equal(passed, []string{"resume", "create", "register", "delete"}) {
			t.Errorf("the report is\n%s", report)
		}
		if vms := s.cloud.VMs(); len(vms) > 0 {
			t.Errorf("the test has ended, and left %+v", vms)
		}
		s.waitInPool(node1)
		s.cloud.wantCreated(1, node1)
		s.cloud.wantCreated(0, node0, node2)

		s.cloud.setStock("", 0)
		s.wantText("a stockout", s.smokeFails(), node1+" failed at", "stockout")

		s.daemon.stop()
		s.wantText("without a daemon", s.smokeFails(), "no daemon answers")
	})
}

func TestInterruptedSmokeLeavesNoVM(t *testing.T) {
	runSite(t, setup{config: keepIdleNodes + cpuNodes}, func(t *testing.T, s *site) {
		s.cloud.brokenImage.Store(true)
		var output bytes.Buffer
		cmd := s.Command(os.Getenv(binaryVar), "--config", s.daemon.config, "check", "--smoke", "--node", node0)
		cmd.Stdout = &output
		s.check(cmd.Start())
		s.cloud.waitVM(node0)
		s.check(cmd.Process.Signal(os.Interrupt))
		if cmd.Wait() == nil {
			t.Error("it passed")
		}
		s.wantText("the report", output.String(), node0+" failed at", "interrupt")
		s.WaitNode(node0, "off, with no VM", func(n slurm.Node) bool { return isOff(n) && len(s.cloud.VMs()) == 0 })
	})
}
