package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// readiness is how near a node is to taking a job at once. The nearest comes first.
type readiness uint8

const (
	ready    readiness = iota
	starting           // or not known not to be
	startable
	unavailable
)

func (n node) readiness(now time.Time) readiness {
	const barred = slurm.PowerDownRequested | slurm.PoweringDown | slurm.InvalidReg | slurm.Reserved | slurm.Maintenance
	v, fresh := n.LastView(), n.Slurm() != nil
	switch {
	case v.Busy(), !fresh && len(n.Jobs()) > 0, v.SetAside() != "", v.Has(barred), fresh && !v.InAPartition(),
		n.HasFailure(), n.Suspending(), n.HasWork(), n.Closed(), n.Changing(), n.Paused(), n.Capped(), n.Yields():
		return unavailable
	case fresh && v.Up() && !v.Has(slurm.NotResponding) && !v.Rebooting():
		return ready
	case !fresh, v.Active(), v.Has(slurm.PowerUpRequested), n.Resuming():
		return starting
	case n.Available() && !now.Before(n.History().BenchedUntil):
		return startable
	}
	return unavailable
}

// candidate is a node, or a whole slice.
type candidate struct {
	hosts []*fleet.Node
	readiness
}

// ChooseSpares returns the nodes that are to be a nodeset's spares. Those that have idled longest
// stay, so that one whose job has just ended is the surplus, and gets its whole suspend time.
func ChooseSpares(w *World, set *config.Nodeset, nodes []*fleet.Node) (kept []*fleet.Node, census fleet.Census) {
	var candidates []candidate
	table, wanted := w.Tables[set.Name], set.Spares.At(w.Now)
	for hosts := range slices.Chunk(nodes, max(1, set.SliceSize)) {
		c, least := candidate{hosts: hosts}, unavailable
		for _, n := range hosts {
			r := node{n}.readiness(w.Now)
			c.readiness, least = max(c.readiness, r), min(least, r)
		}
		if c.readiness == startable && (least == starting || hosts[0].Static && table.Open) {
			c.readiness = starting // other rules see to that
		}
		if c.readiness != unavailable {
			candidates = append(candidates, c)
		}
	}
	slices.SortStableFunc(candidates, candidate.compare)

	unproven := !table.Proven && slices.ContainsFunc(nodes, (*fleet.Node).Replacing)
	for _, c := range candidates {
		if len(kept) >= wanted {
			return kept, census
		}
		if c.readiness == startable {
			if census.Obstacle = spareObstacle(w, c.hosts[0], census, unproven); census.Obstacle != "" {
				return kept, census
			}
		}
		if c.readiness == ready {
			census.Ready += len(c.hosts)
		} else {
			census.Starting += len(c.hosts)
		}
		kept = append(kept, c.hosts...)
	}
	if len(kept) < wanted {
		if census.Obstacle = spareObstacle(w, nodes[0], census, unproven); slices.ContainsFunc(nodes, (*fleet.Node).Capped) {
			census.Obstacle = cmp.Or(census.Obstacle, "the spending limits leave no room")
		}
		census.Obstacle = cmp.Or(census.Obstacle, "no other node is free")
	}
	return kept, census
}

// compare prefers min_nodes among equals, since they are on anyway.
func (c candidate) compare(other candidate) int {
	a, b := c.hosts[0], other.hosts[0]
	switch {
	case c.readiness != other.readiness:
		return cmp.Compare(c.readiness, other.readiness)
	case c.readiness == ready && a.Static == b.Static:
		return cmp.Compare(a.LastView().LastBusy, b.LastView().LastBusy)
	}
	return a.Index - b.Index
}

// spareObstacle says why a node is not to be started as a spare, or returns "".
func spareObstacle(w *World, n *fleet.Node, census fleet.Census, unproven bool) string {
	switch t := w.Tables[n.Set.Name]; {
	case n.Paused():
		return "the nodeset is paused"
	case w.Now.Before(t.Spares.NotBefore):
		return fmt.Sprintf("none is started until %s; %s: %s", t.Spares.NotBefore.Local().Format(time.TimeOnly), t.Spares.Setback.Reason, slurm.CleanText(t.Spares.Setback.Detail))
	case !t.Open:
		return "the nodeset is in back-off"
	case !t.Ready:
		return "its template has yet to be read"
	case (unproven || t.Halted != "") && census.Starting > 0:
		return "one is started at a time, until a rollout has shown that new VMs work"
	case t.TooSmallFor(n, w.Slurm), w.Slurm != nil && w.Slurm.KeepsOn(n.Name, n.LastView().Partitions) == "":
		return `Slurm's files are not ready for them; run "slurm-gcpd apply"`
	}
	return ""
}

// spareNodes powers up the spares that a count has just found missing.
func spareNodes(w *World, n node) (Action, bool) {
	if !n.IsSpare() || n.Static || !w.Tables[n.Set.Name].Counted || !n.Available() {
		return pass()
	}
	return do(Action{Verb: Update, Reason: fleet.SpareNodes, Steps: []slurm.Transition{slurm.SetPowerUp}})
}
