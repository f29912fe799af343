package order

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// transit is the calls that a crash has cut off. They may be on their way, where no search sees them.
type transit struct {
	nodes map[string]bool
	ends  time.Time // by then they have arrived, or never will
}

func (t *transit) add(o *store.Attempt, now time.Time) {
	if t.nodes == nil {
		*t = transit{map[string]bool{}, now.Add(gce.CallTimeout)}
	}
	for i := 0; len(o.MIGs) == 0 && i < len(o.Names); i++ { // a group's name makes its calls safe to repeat
		t.nodes[o.Names[i]] = true
	}
}

// drop is for a call that is sent again under its requestId, whose outcome then speaks for both.
func (t *transit) drop(o *store.Attempt) {
	for _, name := range o.Names {
		delete(t.nodes, name)
	}
}

// awaitsTransit has nodes searched for again once such a call has arrived, unless their order would repeat it.
func (b *Book) awaitsTransit(group placement.Group, nodes []*fleet.Node) (waits bool) {
	t := &b.transit
	if b.fleet.Now.Sub(t.ends) > fleet.ListCatchesUp {
		return false
	}
	if before := b.repeatable(group.Unsent, nodes[0].Set); before != nil && slices.Equal(before.Names, group.Nodes) {
		return false
	}
	for _, n := range nodes {
		if t.nodes[n.Name] && n.SearchAgainAfter(t.ends) {
			waits = true
		}
	}
	return waits
}
