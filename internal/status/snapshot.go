// Package status puts what the daemon knows into words, for status, explain and the page. The
// loop only takes a Snapshot, and all else happens beside it.
package status

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Snapshot is the daemon's state at one moment. Of most nodes it has only counts.
type Snapshot struct {
	status   control.Status // without its problems
	cfg      *config.Config
	now      time.Time
	problems []problem.Problem
	nodesets map[string]nodeset // empty unless the daemon is in charge
	troubled []*fleet.Node      // copies of those with something to report
}

type nodeset struct {
	fleet.Nodeset
	dormant bool
	paused  time.Time // since
}

// Take adds to what the daemon says of itself. The cluster is nil unless that is in charge.
func Take(self control.Status, cfg *config.Config, problems *problem.Set, c *reconcile.Cluster) *Snapshot {
	self.Cluster, self.Nodesets, self.Groups = cfg.Cluster, []control.NodesetStatus{}, []control.GroupStatus{}
	s := &Snapshot{status: self, cfg: cfg, now: problems.Now, problems: problems.Current(), nodesets: map[string]nodeset{}}
	if c == nil {
		return s
	}
	f, w := c.Fleet, c.World()
	s.status.Synced, s.status.Pending = f.Listed && f.Slurm != nil, control.Pending(c.Pending())
	s.status.Cost = spendingOf(c)
	for _, group := range cfg.Groups {
		s.status.Groups = append(s.status.Groups, countGroup(f, w, group))
	}
	for _, set := range cfg.Nodesets {
		s.status.Nodesets = append(s.status.Nodesets, countNodeset(c, w, set))
		s.nodesets[set.Name] = nodeset{f.Nodeset(set.Name), c.Catalog.Ladder(set.Name).Dormant(s.now), f.Pauses[set.Name]}
	}
	for _, n := range f.All() {
		if s.isMissing(n) || s.isBenched(n) || s.isUnusable(n) || s.isUncalled(n) || s.hasFailed(n) || isUnhealthy(n) || n.Has(isHeld) || n.Seen().Stranded || n.History().Concern.Reason != "" {
			s.troubled = append(s.troubled, n.Snapshot())
		}
	}
	return s
}

// Status returns what the daemon is doing.
func (s *Snapshot) Status() control.Status {
	status := s.status
	status.Problems = []control.Problem{}
	for _, f := range s.findings() {
		status.Problems = append(status.Problems, f.Problem)
	}
	return status
}

// Maps returns the state of each node, for the page.
func Maps(f *fleet.Fleet) (maps []control.NodeMap) {
	for _, set := range f.Config.Nodesets {
		nodes := control.NodeMap{Names: set.Nodes, States: make([]control.State, len(set.Nodes))}
		for i, n := range f.In(set) {
			nodes.States[i] = stateOf(n)
		}
		maps = append(maps, nodes)
	}
	return maps
}

// stateOf adds what Slurm has last said to a node's phase.
func stateOf(n *fleet.Node) control.State {
	seen, deleting := n.LastView(), n.Calls().Cloud == fleet.Delete
	switch vm, exists := n.Current(); {
	case n.InGroup() && !deleting && exists && !vm.Status.Halted():
		return control.Up
	case n.Resuming() && !n.HasFailure(), n.Group != nil && !exists:
		return control.Creating
	case deleting, n.Suspending() && len(n.Ours()) > 0:
		return control.Deleting
	case !n.HasFailure() && seen.Up() && seen.Base != slurm.Down && seen.SetAside() != "" && !seen.Has(slurm.InvalidReg) && (seen.Busy() || !n.AdminHolds()):
		return control.Draining
	case n.HasFailure(), seen.SetAside() != "":
		return control.Down
	case n.Unregistered():
		return control.Booting
	case n.HasBoot(), seen.Up():
		return control.Up
	}
	return control.Off
}
