package reconcile

import (
	"fmt"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/order"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
)

// Delete is a node's VMs to delete.
type Delete struct {
	Node            *fleet.Node
	VMs             []fleet.VM
	Reason, Console fleet.Reason // as in the action
	// Seen is what Slurm said when that was decided, or nil if no job could be there.
	Seen *fleet.Basis
}

// needsAnswer is false of a node that has had its answer, and waits for Slurm to move. It asks again at the next tick.
func needsAnswer(a rules.Action) bool {
	n, v := a.Node, a.Node.Slurm()
	return a.Verb == rules.AskSlurm && !a.OnlyJobs && (v == nil || n.HasFailure() && !v.JobsRead)
}

// begin records a turn's actions as begun, and makes calls of them.
func (c *Cluster) begin(w *rules.World, todo agenda, work *Work) {
	for _, a := range todo[rules.AskSlurm] {
		if a.OnlyJobs {
			a.Node.Ask(fleet.OnlyJobs)
		} else if needsAnswer(a) {
			a.Node.Ask(fleet.NodeAndJobs)
		}
	}
	work.ReadCatalog = len(todo[rules.ReadSpec]) > 0
	c.beginSearches(todo[rules.Search], work)
	for _, a := range todo[rules.Delete] {
		d := Delete{Node: a.Node, VMs: a.VMs, Reason: a.Reason, Console: a.Console}
		if v := a.Node.Slurm(); v != nil && !a.Node.InGroup() {
			d.Seen = new(v.Basis())
		}
		a.Node.BeginDelete(a.VMs, a.Reason, a.Detail)
		for i := range a.VMs {
			c.Meter.Deleting(&a.VMs[i].VM)
		}
		work.Deletes = append(work.Deletes, d)
	}
	for _, alike := range fleet.GroupBy(todo[rules.Relabel], func(a rules.Action) fleet.Reason { return a.Reason }) {
		if alike[0].Reason != fleet.JobLabels { // until those are changed, each VM is on the wrong user's bill
			alike = c.syncsShare(alike)
		}
		for _, a := range alike {
			if a.Node.Begin(fleet.Relabel); a.Reason == fleet.KeepFailed {
				a.Node.LabelKept()
			}
			work.Relabels = append(work.Relabels, a)
		}
	}
	for _, a := range c.syncsShare(todo[rules.BeginWork]) {
		a.Node.PlanWork(gce.HostWork{VM: a.VMs[0].Ref, RequestID: c.newID()})
	}
	for _, a := range todo[rules.SendWork] {
		// A drain keeps jobs only from the node, and the work takes its whole slice down.
		if n := a.Node; !n.Sliced() || n.Work().Taken() || c.Upkeep.Closed(n) {
			n.BeginWork()
			work.HostWork = append(work.HostWork, n)
		}
	}
	work.Telling, work.Updating = beginTelling(todo[rules.Tell]), beginUpdating(todo[rules.Update])
	c.Fleet.EndReview()
	c.beginCreates(w, todo[rules.Create], work)
}

func (c *Cluster) beginCreates(w *rules.World, actions []rules.Action, work *Work) {
	for _, a := range actions {
		if group := a.Node.Group; group != nil {
			call := c.Orders.PlaceMember(a.Node)
			c.Meter.Ordered(call.Creation.RequestID, group.Name, call.Part.Names, c.Catalog.GroupKind(group), call.Started)
			work.Members = append(work.Members, call)
		}
	}
	if len(work.Members) == len(actions) {
		return
	}
	var purse order.Purse
	if c.Limits.Apply() { // this turn may have changed who waits
		fresh := c.Limits.Purse()
		purse, w.Purse = fresh, func() rules.Purse { return fresh }
	}
	// These go with whichever others are ready.
	work.Orders = c.Orders.Place(func(n *fleet.Node) bool { return rules.Decide(w, n).Verb == rules.Create }, purse)
	for _, call := range work.Orders {
		c.meterOrder(call.Attempt)
	}
}

// Relabelled takes the outcome of a relabelling. changed says whether any label had to change.
func (c *Cluster) Relabelled(a rules.Action, changed bool, err error) {
	n, vm, message := a.Node, a.VMs[0].Ref, "labels updated"
	if n.EndRelabel(vm); a.Reason == fleet.JobLabels {
		n.Billed(vm, a.Jobs[0], err)
		message = "job " + message
	}
	if err != nil {
		c.Problems.Raise(problem.Relabel, err.Error())
	} else if changed {
		n.Note(a.Reason, message, "")
	}
}

// ReportFaulty has nodes drained, their hosts reported to Google once they are idle, and their VMs replaced.
func (c *Cluster) ReportFaulty(nodes []*fleet.Node, fault gce.Fault) error {
	for _, n := range nodes {
		switch vm, _ := n.Current(); {
		case n.Set == nil:
			return fmt.Errorf("nothing was changed, because %s is no node of the config", n.Name)
		case n.HasWork():
			return fmt.Errorf(`nothing was changed, because work on the host of %s is under way; see "slurm-gcpd explain %[1]s"`, n.Name)
		case vm.Status != gce.Running || n.HasRequest():
			return fmt.Errorf(`nothing was changed, because only the host of a running VM can be reported; see "slurm-gcpd explain %s"`, n.Name)
		}
	}
	for _, n := range nodes {
		vm, _ := n.Current()
		n.PlanWork(gce.HostWork{VM: vm.Ref, RequestID: c.newID(), Fault: &fault})
	}
	return nil
}
