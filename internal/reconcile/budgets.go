package reconcile

import (
	"cmp"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// A group's new VM gets this many syncs to boot before the next is replaced.
const memberBootSyncs = 4

// Progress counts a nodeset's rollout.
type Progress struct {
	Active      bool
	Stale       int // VMs still to go
	Done        int // nodes that are up on the current spec
	Total       int // those, the stale ones, and the ones in between
	Draining    int
	Unavailable int // nodes that count against the budget
	Budget      int
	Halted      string
	SetAside    string // a hostlist of the nodes whose DOWN or DRAIN keeps a VM from being replaced
}

// Progress returns a nodeset's. The budget is a share of the nodes that are in use, so
// that 10% of a large, mostly idle nodeset is not all of them.
func (c *Cluster) Progress(w *rules.World, set *config.Nodeset) Progress {
	p, inUse := Progress{Halted: w.Tables[set.Name].Halted}, 0
	var setAside []string
	waits := func(n *fleet.Node) bool { _, stale := w.Stale(n); return stale || n.ReplacementFailed() }
	for _, n := range c.Fleet.In(set) {
		seen := n.LastView()
		_, stale := w.Stale(n)
		if n.AdminHolds() && slices.ContainsFunc(n.Hosts(), waits) {
			setAside = append(setAside, n.Name)
		}
		draining := seen.Up() && seen.DrainedFor(fleet.Stale)
		up := !n.HasRequest() && n.Boot().Registered && seen.Up()
		out := n.Replacing() || draining || owed(n) && (!up || seen.Has(slurm.PowerDownRequested))
		p.Stale += oneIf(stale)
		p.Done += oneIf(up && !stale)
		p.Total += oneIf(up || stale || n.Replacing())
		p.Draining += oneIf(draining)
		p.Unavailable += oneIf(out)
		p.Active = p.Active || stale || n.Replacing()
		inUse += oneIf(out || len(n.VMs()) > 0)
	}
	size := max(1, set.SliceSize) // a slice goes whole
	p.Budget, p.SetAside = max(1, set.Replace.Budget(inUse)/size)*size, hostlist.Sorted(setAside)
	return p
}

// owed reports whether a node counts against the budget whenever it is not up. One that an administrator keeps out of use would stop the rollout.
func owed(n *fleet.Node) bool {
	return n.Static && !slices.ContainsFunc(n.Hosts(), func(host *fleet.Node) bool { return host.Admin().State != "" })
}

// Units returns the budget in slices, of which a plain node is one, and their size.
func (p Progress) Units(set *config.Nodeset) (budget, size int) {
	size = max(1, set.SliceSize)
	return p.Budget / size, size
}

// admit starts as many of the proposed replacements as the budgets allow. Idle nodes go first.
func (c *Cluster) admit(w *rules.World, proposed []rules.Action) (admitted []rules.Action) {
	type table struct {
		set   *config.Nodeset
		group *config.Group
	}
	busy := func(a rules.Action) int { return oneIf(a.Node.Slurm() != nil && a.Node.Slurm().Busy()) }
	for _, batch := range fleet.GroupBy(proposed, func(a rules.Action) table { return table{a.Node.Set, a.Node.Group} }) {
		var room int
		if set := batch[0].Node.Set; set != nil {
			batch, room = c.roomIn(w, set, batch)
		} else {
			room = 1 - count(batch[0].Node.Group.Names, func(name string) bool {
				return !rules.Settled(c.Fleet.Node(name), w.Now, memberBootSyncs*w.Config.Daemon.SyncInterval)
			})
		}
		slices.SortFunc(batch, func(a, b rules.Action) int { return cmp.Or(busy(a)-busy(b), a.Node.Index-b.Node.Index) })
		for _, a := range batch[:max(0, min(len(batch), room))] {
			if a.Repair = a.Node.Set == nil; !a.Repair {
				a.Node.SetReplacing(true)
			}
			admitted = append(admitted, a)
		}
	}
	return admitted
}

// roomIn keeps one proposal for each slice, since one host's drain takes them all out, and says how many may begin.
func (c *Cluster) roomIn(w *rules.World, set *config.Nodeset, proposed []rules.Action) (_ []rules.Action, room int) {
	progress := c.Progress(w, set)
	budget, size := progress.Units(set)
	if progress.Halted != "" {
		return nil, 0
	} else if size == 1 {
		return proposed, budget - progress.Unavailable
	}
	taken := map[int]bool{}
	for _, n := range c.Fleet.In(set) {
		_, obstacle := n.Obstacle()
		kept := obstacle != "" && n.LastView().Off() // for as long as a person likes
		if n.Replacing() || n.Closed() && n.HasBoot() && !kept || owed(n) && !n.Closed() && !n.Boot().Registered {
			taken[n.Index/size] = true
		}
	}
	room = budget - len(taken)
	return slices.DeleteFunc(proposed, func(a rules.Action) bool {
		was := taken[a.Node.Index/size]
		taken[a.Node.Index/size] = true
		return was
	}), room
}
