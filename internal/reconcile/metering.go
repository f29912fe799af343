package reconcile

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/order"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// LedgerRead starts the meter, which has missed the orders so far.
func (c *Cluster) LedgerRead(state ledger.State) {
	c.Meter.Load(state)
	for _, life := range state.Lives {
		if vm, exists := c.Meter.Unlisted(life.VM.Name); exists {
			c.Fleet.Recall(vm)
		}
	}
	open, unsent := c.Orders.Records()
	for _, o := range append(open, unsent...) {
		c.meterOrder(o)
	}
	for _, o := range unsent {
		c.Meter.OrderEnded(o.RequestID, func(string) bool { return false })
	}
	c.Fleet.ReviewWaiting()
}

func (c *Cluster) meterOrder(o *store.Attempt) {
	c.Meter.Ordered(o.RequestID, o.Nodeset, o.Names, o.Kind, o.Started)
}

// OrderEnded takes the outcome of an order's calls.
func (c *Cluster) OrderEnded(o *order.Order, outcomes map[string]gce.Outcome) {
	mayHaveRun := o.MayTakeBack()
	c.Orders.End(o, outcomes)
	for name, outcome := range outcomes {
		if outcome.VM != nil {
			c.meterVM(c.Fleet.Node(name), outcome.VM.Ref, o.Started)
		}
	}
	c.Meter.OrderEnded(o.RequestID, func(name string) bool { return !mayHaveRun && refused(outcomes[name]) })
}

// MemberEnded is OrderEnded for a VM of an [instances.*] table.
func (c *Cluster) MemberEnded(call order.MemberCall, outcome gce.Outcome) {
	if call.Node.EndMemberCreate(outcome, call.Static); outcome.VM != nil {
		c.meterVM(call.Node, outcome.VM.Ref, call.Started)
	}
	c.Meter.OrderEnded(call.Creation.RequestID, func(string) bool { return refused(outcome) })
}

func refused(outcome gce.Outcome) bool { return outcome.Err != nil && !outcome.Err.MayHaveApplied }

// meterVM passes on what a read, which began no earlier than some time, has told a node.
func (c *Cluster) meterVM(n *fleet.Node, ref gce.Ref, began time.Time) {
	for i := 0; n != nil && i < len(n.VMs()); i++ {
		if vm := &n.VMs()[i]; vm.Ref == ref {
			c.Meter.Saw(&vm.VM, began)
		}
	}
}

// Deleted takes the outcome for one of a delete's VMs.
func (c *Cluster) Deleted(d *Delete, vm gce.Ref, began time.Time, t gce.Teardown, err error) {
	c.Meter.Deleted(vm, t, err)
	d.Node.EndDelete(vm, d.Reason, began, err)
}

// whenListed returns when each zone's lists began, or zero if one has failed.
func whenListed(lists []inventory.List) map[gce.Zone]time.Time {
	began := map[gce.Zone]time.Time{}
	for _, l := range lists {
		if l.Err != nil {
			l.Began = time.Time{}
		}
		if at, seen := began[l.Zone]; l.Cluster != "" && (!seen || l.Began.Before(at)) {
			began[l.Zone] = l.Began
		}
	}
	return began
}
