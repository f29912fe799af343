package daemon

import (
	"context"
	"slices"
	"strconv"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inturn"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// sliced reports whether the node lives and dies together with others.
func (n *node) sliced() bool { return n.Set != nil && n.Set.SliceSize > 1 }

func (d *Daemon) firstHost(n *node) *node { return d.nodes[n.Set.SliceOf(n.Index)[0]] }

func (d *Daemon) hostsOf(n *node) []*node {
	names := n.Set.SliceOf(n.Index)
	hosts := make([]*node, len(names))
	for i, name := range names {
		hosts[i] = d.nodes[name]
	}
	return hosts
}

// reviewSlices widens the turn to whole slices, and returns those.
func (d *Daemon) reviewSlices() (all [][]*node) {
	if !d.migs.configured {
		return nil
	}
	seen := map[*node]bool{}
	for _, n := range slices.Clone(d.toReview) {
		if n.sliced() && !seen[d.firstHost(n)] {
			hosts := d.hostsOf(n)
			seen[hosts[0]], all = true, append(all, hosts)
			for _, host := range hosts {
				d.review(host)
			}
		}
	}
	return all
}

// decideSlices is decide for the hosts of slices.
func (d *Daemon) decideSlices(w *reconcile.World, all [][]*node) map[*node]reconcile.Action {
	if len(all) == 0 {
		return nil
	}
	actions := map[*node]reconcile.Action{}
	for _, hosts := range all {
		s, asks := d.decideSlice(w, hosts), false
		for i, n := range hosts {
			action := s.Actions[i]
			actions[n] = action
			d.setSummoned(n, n.Summoned || action.Reason == reconcile.SliceUp)
			asks = asks || action.Verb == reconcile.AskSlurm && (n.Slurm == nil || n.Failure != nil && !n.Slurm.JobsRead)
		}
		if closed, known := s.Closed(); known && closed != hosts[0].Closed {
			d.closeSlice(hosts, closed)
		}
		asks = asks || slices.ContainsFunc(hosts, func(n *node) bool { return n.Work != nil && d.looks.asked[n.Name] != nil })
		for i := 0; asks && i < len(hosts); i++ {
			d.askSlurm(hosts[i]) // they are judged together, so by one answer
		}
	}
	return actions
}

func (d *Daemon) decideSlice(w *reconcile.World, hosts []*node) reconcile.Slice {
	s := reconcile.Slice{Hosts: make([]*reconcile.Node, len(hosts)), Actions: make([]reconcile.Action, len(hosts)), SuspendTime: slurm.Infinite}
	for i, n := range hosts {
		s.Hosts[i] = &n.Node
		if v := n.Slurm; n.Suspending() || !n.Resuming() && v != nil && !v.Has(slurm.PoweringUp|slurm.PowerUpRequested) {
			d.setSummoned(n, false)
		}
	}
	if v := hosts[0].Slurm; v != nil && d.syncs.settings != nil {
		s.SuspendTime = d.syncs.settings.SuspendTimeFor(v.Partitions)
	}
	s.ShareHolds()
	for range maxSteps {
		for i, n := range hosts {
			s.Actions[i] = d.decide(w, n)
		}
		s.Couple(w)
		recorded := false
		for i, n := range hosts {
			if action := s.Actions[i]; d.keepRecords(n, action.Verb, action) {
				s.Actions[i], recorded = reconcile.Action{}, true
			}
		}
		if !recorded {
			return s
		}
	}
	d.log.Error(undecided, zap.String("nodes", hosts[0].Name))
	return s
}

// setSummoned keeps a record, or after a restart the host would seem wanted for its
// own sake, and its slice would stay in the queue when the job has gone.
func (d *Daemon) setSummoned(n *node, summoned bool) {
	if n.Summoned != summoned {
		n.Summoned = summoned
		d.save(n)
	}
}

func (d *Daemon) closeSlice(hosts []*node, closed bool) {
	for _, n := range hosts {
		n.Closed = closed
		d.windows.watch(n)
	}
	if d.rests.outdated = true; closed {
		d.note(note{reason: reconcile.SliceBroken, message: "the slice takes no new jobs, since one of its hosts is out of use"}, hosts...)
	}
}

// wholeSlices keeps only the slices whose hosts are all ready, and gives each
// host the jobs of all, so that they stay in one order.
func (d *Daemon) wholeSlices(ready []placement.Node) []placement.Node {
	if !d.migs.configured {
		return ready
	}
	counts, jobs := map[*node]int{}, map[*node][]slurm.JobID{}
	for _, r := range ready {
		if n := d.nodes[r.Name]; n.sliced() {
			first := d.firstHost(n)
			counts[first], jobs[first] = counts[first]+1, union(jobs[first], r.Jobs)
		}
	}
	whole := ready[:0]
	for _, r := range ready {
		if n := d.nodes[r.Name]; n.sliced() {
			first := d.firstHost(n)
			if r.Jobs, r.Kind, r.Unsent = jobs[first], strconv.Itoa(first.Index), ""; counts[first] < n.Set.SliceSize {
				continue
			}
		}
		whole = append(whole, r)
	}
	return whole
}

// sliceBudget puts a rollout in terms of slices: one host's drain takes them all out.
func (d *Daemon) sliceBudget(proposed []reconcile.Repair, budget int) (_ []reconcile.Repair, slicesBudget, unavailable int) {
	set, taken := proposed[0].Node.Set, map[int]bool{}
	for _, name := range set.Nodes {
		if n := d.nodes[name]; n.Replacing || n.Closed && n.Boot != nil || n.Static && !n.Closed && (n.Boot == nil || !n.Boot.Registered) {
			taken[n.Index/set.SliceSize] = true
		}
	}
	unavailable = len(taken)
	return slices.DeleteFunc(proposed, func(r reconcile.Repair) bool {
		slice := r.Node.Index / set.SliceSize
		was := taken[slice]
		taken[slice] = true
		return was
	}), max(1, budget/set.SliceSize), unavailable
}

// strikesAgain reports whether another host of the node's slice has already
// counted against its breaker.
func (d *Daemon) strikesAgain(n *node) bool {
	vm, _ := n.Primary()
	m := d.migs.known[vm.MIG]
	if m == nil || !m.Name.Whole() {
		return false
	}
	again := m.struck
	m.struck = true
	return again
}

// holding is a node's VM in a whole MIG.
type holding struct {
	*node
	vm reconcile.VM
}

// deleteWhole lets a slice's VMs be deleted only all together. It goes by their
// MIG, since the config may have cut the nodeset differently since.
func (d *Daemon) deleteWhole(work agenda) {
	if len(d.migs.known) == 0 {
		return
	}
	var names []gce.MIGName
	wanted, tasks := map[gce.Ref]bool{}, map[*node]int{}
	for i, t := range work[reconcile.Delete] {
		tasks[t.node] = i
		for _, vm := range t.action.VMs {
			if vm.MIG.Whole() {
				wanted[vm.Ref], names = true, append(names, vm.MIG)
			}
		}
	}
	if len(names) == 0 {
		return
	}
	slices.Sort(names)
	holdings, occupied, joining := d.holdings(), map[*node]bool{}, map[*node]bool{}
	for _, t := range slices.Concat(work[reconcile.Update], work[reconcile.Tell], work[reconcile.Verify], work[reconcile.SendWork]) {
		occupied[t.node] = true
	}
	for _, name := range slices.Compact(names) {
		held := holdings[name]
		if slices.ContainsFunc(held, func(h holding) bool { return !wanted[h.vm.Ref] && !h.GivesUp(h.vm) }) {
			d.awaitSlice(work, held, wanted, occupied)
			continue
		}
		for _, h := range held {
			if i, has := tasks[h.node]; !wanted[h.vm.Ref] && has {
				work[reconcile.Delete][i].action.VMs = append(work[reconcile.Delete][i].action.VMs, h.vm)
			} else if !wanted[h.vm.Ref] {
				action := reconcile.Action{Verb: reconcile.Delete, Reason: reconcile.SliceBroken, VMs: []reconcile.VM{h.vm}}
				if h.Suspending() {
					action.Reason = reconcile.ReasonFor(h.Request.Kind)
				}
				tasks[h.node], work[reconcile.Delete] = len(work[reconcile.Delete]), append(work[reconcile.Delete], task{h.node, action})
			}
			wanted[h.vm.Ref], joining[h.node] = true, true
		}
	}
	for i := range work[reconcile.Delete] {
		action := &work[reconcile.Delete][i].action
		action.VMs = slices.DeleteFunc(action.VMs, func(vm reconcile.VM) bool { return vm.MIG.Whole() && !wanted[vm.Ref] })
	}
	work[reconcile.Delete] = slices.DeleteFunc(work[reconcile.Delete], func(t task) bool { return len(t.action.VMs) == 0 })
	for _, verb := range []reconcile.Verb{reconcile.Verify, reconcile.Relabel} {
		work[verb] = slices.DeleteFunc(work[verb], func(t task) bool { return joining[t.node] })
	}
}

// awaitSlice calls off the deletes of a slice that still has a host in use.
func (d *Daemon) awaitSlice(work agenda, held []holding, wanted map[gce.Ref]bool, occupied map[*node]bool) {
	hasJob := slices.ContainsFunc(held, func(h holding) bool { return !wanted[h.vm.Ref] && h.lastSeen.view().Busy() })
	unseen := slices.ContainsFunc(held, func(h holding) bool { return !wanted[h.vm.Ref] && h.Slurm == nil && !h.CloudBusy })
	for _, h := range held {
		switch action, makesWay := h.MakeWay(); {
		case hasJob: // the syncs will show when it has ended
		case unseen:
			d.askSlurm(h.node)
		case makesWay && !occupied[h.node]:
			work[reconcile.Update], occupied[h.node] = append(work[reconcile.Update], task{h.node, action}), true
		}
	}
	for _, h := range held {
		delete(wanted, h.vm.Ref)
	}
}

// keepConsoles reads the witnesses among VMs that can go only together.
func (d *Daemon) keepConsoles(ctx context.Context, vms []gce.Doomed, owners map[uint64]*task) {
	witnesses := slices.DeleteFunc(slices.Clone(vms), func(vm gce.Doomed) bool { return owners[vm.ID].action.Reason != reconcile.ResumeFail })
	inturn.Each(witnesses[:min(len(witnesses), maxConsoles)], func(_ int, vm gce.Doomed) { d.keepConsole(ctx, owners[vm.ID].node, vm.Ref) })
}
