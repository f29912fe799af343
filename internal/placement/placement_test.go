package placement

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestGroups(t *testing.T) {
	node := func(name, nodeset string, jobs ...slurm.JobID) Node {
		return Node{Name: name, Nodeset: nodeset, Jobs: jobs}
	}
	got := Groups([]Node{
		node("a10", "a", 1), node("a2", "a", 2), node("a3", "a"),
		node("a4", "a", 3), node("a5", "a", 4, 3), node("a6", "a", 3),
		node("b1", "b", 3),
		{Name: "c1", Nodeset: "c", Kind: "1"}, {Name: "c2", Nodeset: "c", Kind: "2"},
		node("d1", "d", 9),
	}, func(job slurm.JobID) int { return map[slurm.JobID]int{9: 2}[job] })
	want := []Group{
		{Nodeset: "a", Nodes: []string{"a2", "a3", "a10"}},
		{Nodeset: "c", Nodes: []string{"c1"}},
		{Nodeset: "c", Nodes: []string{"c2"}},
		{Nodeset: "a", Job: 3, Nodes: []string{"a4", "a5", "a6"}, Spans: true},
		{Nodeset: "b", Job: 3, Nodes: []string{"b1"}, Spans: true},
		{Nodeset: "d", Job: 9, Nodes: []string{"d1"}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestShortagesAreNarrowAndExpire(t *testing.T) {
	var s Shortages
	now, offer := time.Unix(1e9, 0), Offer{MachineType: "n2", Spot: true}
	s.Note(offer, "a", 4, now)
	for name, c := range map[string]struct{ got, want bool }{
		"the same":          {s.Short(offer, "a", 4, now), true},
		"a larger request":  {s.Short(offer, "a", 9, now), true},
		"a smaller request": {s.Short(offer, "a", 3, now), false},
		"another zone":      {s.Short(offer, "b", 4, now), false},
		"not Spot":          {s.Short(Offer{MachineType: "n2"}, "a", 4, now), false},
		"later":             {s.Short(offer, "a", 4, now.Add(shortageMemory)), false},
	} {
		if c.got != c.want {
			t.Errorf("%s: short is %t", name, c.got)
		}
	}
}
