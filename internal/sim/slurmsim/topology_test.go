package slurmsim_test

import (
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestNodesMoveOnlyInKnownTrees(t *testing.T) {
	sim, err := slurmsim.New(slurmsim.Config{
		Version: slurm.Version{Major: 26, Minor: 5}, Nodes: []slurmsim.NodeSpec{{Names: "n1"}}, Topologies: []string{"net"},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer sim.Close()
	client := slurm.New(sim)
	for name, want := range map[string]bool{"net": true, "other": false} {
		has, err := client.HasTopology(t.Context(), name)
		refusal := client.Describe(t.Context(), []slurm.NodeFacts{{Nodes: []string{"n1"}, Topology: name + ":root:leaf"}})
		if err != nil || has != want || (refusal == nil) != want {
			t.Errorf("%s: has %t (%v), and the move gave %v", name, has, err, refusal)
		}
	}
	if table, err := client.Nodes(t.Context()); err != nil || table.Nodes["n1"].Topology != "net:root:leaf" {
		t.Errorf("got %+v, %v", table, err)
	}
}
