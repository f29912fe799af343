package daemon

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const relabelTimeout = time.Minute

// rollout is what has been learnt of a nodeset's current spec. It is not stored:
// the nodes that a rollout has taken out are, and they keep it from going on.
type rollout struct {
	proven bool   // a VM of this spec has registered
	halted string // why a new VM did not come up
}

// proveSpecs looks for a working VM of each nodeset's current spec.
func (d *Daemon) proveSpecs(w *reconcile.World) {
	for _, set := range d.cfg.Nodesets {
		r, spec := d.rollouts[set.Name], w.Nodesets[set.Name].Spec
		r.proven = r.proven || spec != nil && slices.ContainsFunc(set.Nodes, func(name string) bool {
			n := d.nodes[name]
			if n.Boot == nil || !n.Boot.Registered {
				return false
			}
			vm, exists := n.Primary()
			return exists && vm.Fingerprint == spec.FingerprintOf(n.Index)
		})
		if r.halted != "" && !slices.ContainsFunc(set.Nodes, func(name string) bool { return d.nodes[name].Replacing }) {
			r.halted = ""
		}
		d.rollouts[set.Name] = r
	}
}

// haltRollout stops a rollout whose new VM has failed to come up.
func (d *Daemon) haltRollout(n *node) {
	r := d.rollouts[n.nodeset()]
	if r.halted == "" {
		d.note(note{reason: reconcile.Stale, message: "rollout halted", detail: n.Failure.Text(), failure: true}, n)
	}
	r.halted = fmt.Sprintf("%s did not come up; %s: %s", n.Name, n.Failure.Reason, n.Failure.Detail)
	d.rollouts[n.nodeset()] = r
}

// admit starts as many of the proposed replacements as the budgets allow.
func (d *Daemon) admit(w *reconcile.World, proposed []reconcile.Repair, work agenda) {
	type owner struct {
		set   *config.Nodeset
		group *config.Group
	}
	for _, batch := range groupBy(proposed, func(r reconcile.Repair) owner { return owner{r.Node.Set, r.Node.Group} }) {
		budget, unavailable := 1, 0
		if set := batch[0].Node.Set; set != nil {
			progress := d.progress(w, set, d.nodesIn(set))
			if progress.Halted != "" {
				continue
			}
			budget, unavailable = progress.Budget, progress.Unavailable
			if set.SliceSize > 1 {
				batch, budget, unavailable = d.sliceBudget(batch, budget)
			}
		} else {
			unavailable = d.unsettledMembers(w, batch[0].Node.Group)
		}
		for _, r := range reconcile.Admit(batch, budget, unavailable) {
			n := d.nodes[r.Node.Name]
			if n.Set != nil {
				d.metrics.replacements.WithLabelValues(n.Set.Name).Add(oneIf[float64](!n.Replacing))
				n.Replacing = true
				d.save(n)
			}
			r.Repair = n.Set == nil
			work[r.Verb] = append(work[r.Verb], task{n, r.Action})
		}
	}
}

// progress counts a nodeset's rollout. The budget is a share of the nodes that
// are in use, so that 10% of a large, mostly idle nodeset is not all of them.
func (d *Daemon) progress(w *reconcile.World, set *config.Nodeset, nodes []*node) control.Rollout {
	progress, inUse := control.Rollout{Halted: d.rollouts[set.Name].halted}, 0
	for _, n := range nodes {
		seen := n.lastSeen.view()
		_, stale := n.Stale(w)
		draining := seen.Up() && reconcile.Draining(seen.Node)
		working := n.Request == nil && n.Boot != nil && n.Boot.Registered && seen.Up() && !seen.Has(slurm.PowerDownRequested)
		out := n.Replacing || draining || n.Static && n.Admin == nil && !working
		progress.Stale += oneIf[int](stale)
		done := !stale && seen.Up() && n.Request == nil && n.Boot != nil && n.Boot.Registered
		progress.Done += oneIf[int](done)
		progress.Total += oneIf[int](done || stale || n.Replacing)
		progress.Draining += oneIf[int](draining)
		progress.Unavailable += oneIf[int](out)
		progress.Active = progress.Active || stale || n.Replacing
		inUse += oneIf[int](out || len(n.VMs) > 0)
	}
	progress.Budget = set.Replace.Budget(inUse)
	return progress
}

// canaries powers up one replaced node of each nodeset whose new spec is
// untested. Otherwise a broken template would show only after every working VM
// had been given up.
func (d *Daemon) canaries(w *reconcile.World) []task {
	var tasks []task
	for _, set := range d.cfg.Nodesets {
		if known := w.Nodesets[set.Name]; known.Proven || known.Resting || !known.Ready {
			continue
		}
		var canary *node
		for _, name := range set.Nodes {
			n := d.nodes[name]
			if n.Replacing && n.Static || n.Resuming() || n.Boot != nil && !n.Boot.Registered || n.lastSeen.view().Has(slurm.PowerUpRequested|slurm.PoweringUp) {
				canary = nil // one is on its way
				break
			}
			if canary == nil && n.Replacing && n.Available() {
				canary = n
			}
		}
		if canary != nil {
			tasks = append(tasks, task{canary, reconcile.Action{Verb: reconcile.Update, Reason: reconcile.Trial, Steps: []slurm.Transition{slurm.SetPowerUp}}})
		}
	}
	return tasks
}

// relabel updates labels in place, a sync's share at a time: each VM costs a write.
func (d *Daemon) relabel(tasks []task) {
	forJob := func(t task) bool { return t.action.Reason == reconcile.JobLabels }
	d.bill(slices.DeleteFunc(slices.Clone(tasks), func(t task) bool { return !forJob(t) }))
	tasks = slices.DeleteFunc(tasks, forJob)
	for _, t := range tasks[:min(len(tasks), d.cfg.Daemon.MaxRepairsPerSync)] {
		n, vm, changes := t.node, t.action.VMs[0].Ref, t.action.Labels
		n.CloudBusy = true
		d.spawn(func(ctx context.Context) func() {
			ctx, cancel := context.WithTimeout(ctx, relabelTimeout)
			defer cancel()
			err := d.opts.Cloud.Relabel(ctx, vm, changes)
			return func() {
				if d.relabelled(n, vm, err) {
					d.note(note{reason: reconcile.Labels, message: "labels updated"}, n)
				}
			}
		})
	}
}

// relabelled reports whether it has worked.
func (d *Daemon) relabelled(n *node, vm gce.Ref, err error) bool {
	n.CloudBusy = false
	d.touch(n)
	// Until the next read, the planner must not see the old labels again.
	n.change(vm, func(vm *reconcile.VM) { vm.Labels = instance.Labels{} })
	if err != nil {
		d.raise(problemRelabel, err.Error())
	}
	return err == nil
}

// Replace marks VMs as stale, so that they go the way of a rollout.
func (d *Daemon) Replace(ctx context.Context, r control.Replace) error {
	list, err := hostlist.Expand(r.Nodes)
	if err != nil {
		return err
	}
	return d.do(ctx, func() error {
		nodes, err := d.withVMs(list)
		if err != nil {
			return err
		}
		for _, n := range nodes {
			vm, _ := n.Current()
			switch {
			case n.Set == nil && n.Group == nil:
				return fmt.Errorf("nothing was changed, because the config no longer has %s", n.Name)
			case vm.Held || vm.Protected:
				return fmt.Errorf("nothing was changed, because the VM of %s is held or protected against deletion", n.Name)
			}
		}
		for _, n := range nodes {
			vm, _ := n.Current()
			n.Replace = vm.ID
			d.save(n)
		}
		d.note(note{reason: reconcile.Stale, message: "replacement requested"}, nodes...)
		d.startSync()
		return nil
	})
}
