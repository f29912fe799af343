package cluster

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const tenNodes = `
[partition.main]
nodesets = ["cpu"]
default  = true

[nodeset.cpu]
instance_template = "compute"
max_nodes = 10
min_nodes = 10
replace   = { max_unavailable = "30%" }
`

// waitTenUp returns the VMs, once the daemon has seen them all up.
func (s *site) waitTenUp() []gcesim.VM {
	s.t.Helper()
	s.daemon.waitStatus("see ten nodes up", func(status control.Status) bool { return status.Nodesets[0].Nodes[control.Up] == 10 })
	return s.cloud.VMs()
}

func (s *site) remaining(old []gcesim.VM) int {
	return len(slices.DeleteFunc(slices.Clone(old), func(vm gcesim.VM) bool {
		now, _ := s.cloud.FindVM(vm.Name)
		return now.ID != vm.ID
	}))
}

func (s *site) unavailable() (count int) {
	var table slurm.NodeTable
	// With no DNS, slurmctld at times stalls on the name of a node that has no VM.
	s.WaitFor("slurmctld to answer", func() bool {
		var err error
		table, err = s.Client.Nodes(s.t.Context())
		return err == nil
	})
	for _, n := range table.Nodes {
		if n.Base == slurm.Down || n.Has(inTransit|sidelined|slurm.PoweredDown) {
			count++
		}
	}
	return count
}

func TestRolloutReplacesAllWithinTheBudget(t *testing.T) {
	runSite(t, setup{config: tenNodes}, func(t *testing.T, s *site) {
		old := s.waitTenUp()
		var jobs []longJob
		for range 4 {
			jobs = append(jobs, s.submitLongJob("--exclusive"))
		}
		for _, job := range jobs {
			job.waitRun(1)
		}

		s.writeConfig(tenNodes + `replace_trigger = "2"`)
		var plan struct {
			Changes []struct{ Action, Target, Why string }
		}
		s.check(json.Unmarshal([]byte(s.daemon.must("plan", "--json")), &plan))
		replaced := 0
		for _, change := range plan.Changes {
			if change.Target == "nodeset.cpu" {
				continue // the site has added ports to the generated node lines
			}
			nodes, err := hostlist.Expand(change.Target)
			s.check(err)
			s.wantText("action and why", change.Action+" "+change.Why, "replace ", "replace_trigger")
			replaced += len(nodes)
		}
		if replaced != 10 {
			t.Errorf("plan replaces %d nodes, want 10: %+v", replaced, plan)
		}

		s.daemon.must("reload")
		most := 0
		for _, left := range []int{7, 4} {
			s.WaitFor("idle nodes to be replaced", func() bool {
				most = max(most, s.unavailable())
				return s.remaining(old) <= left
			})
		}
		s.WaitFor("three busy nodes to drain", func() bool {
			return strings.Contains(s.daemon.must("status"), "6/10 up to date, 4 to replace, 3 draining, 3 of at most 3 unavailable")
		})
		for _, job := range jobs {
			job.finish(1)
		}
		s.WaitFor("all to be replaced and back", func() bool {
			now := s.unavailable()
			most = max(most, now)
			return s.remaining(old) == 0 && now == 0
		})
		if most != 3 {
			t.Errorf("%d nodes were unavailable at once, want 3", most)
		}
	})
}

func TestRolloutOfABrokenTemplateHalts(t *testing.T) {
	runSite(t, setup{config: tenNodes}, func(t *testing.T, s *site) {
		old := s.waitTenUp()
		s.cloud.AddTemplate(gcesim.Template{Project: project, Name: "compute", MachineType: "n2-nosuch-2"})
		s.daemon.waitStatus("halt", func(status control.Status) bool { return status.Nodesets[0].Rollout.Halted != "" })
		s.daemon.waitSyncs(10)
		if left := s.remaining(old); left != 7 {
			t.Errorf("%d of the old VMs remain, want 7", left)
		}
		s.wantText("status", s.daemon.must("status"), "PROBLEM rollout_halted", "n2-nosuch-2")

		s.cloud.AddTemplate(gcesim.Template{Project: project, Name: "compute"})
		s.WaitFor("the first batch to come back", func() bool { return s.unavailable() == 0 })
		if left := s.remaining(old); left != 7 {
			t.Errorf("after the template was restored, %d of the old VMs remain, want 7", left)
		}
	})
}
