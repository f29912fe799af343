package daemon

import (
	"context"
	"maps"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/order"
)

// A login VM's call is sent again for this long.
const memberPatience = 3 * time.Minute

// create sends an order's calls.
func (d *Daemon) create(call order.Call, readOwners func() *owners) {
	o, creation, term := call.Order, call.Creation, d.ctx
	creation.Withdrawn, d.withdrawals[o] = context.WithCancel(term)
	creation.Accepted = func(op gce.Operation, names []string) { d.post(term, func() { d.Orders.Accepted(o, op, names) }) }
	creation.Retrying = func(e *gce.Error) { d.post(term, func() { d.Orders.HeldUp(o, e) }) }
	if creation.Queue != nil {
		creation.Queue.Waiting = func(since time.Time, why *gce.Error) { d.post(term, func() { d.Orders.Waiting(o, since, why) }) }
	}
	var payers *owners
	if call.Payer != 0 {
		payers = readOwners().of(call.Payer)
	}
	makePolicy, recheck := d.policyMaker(call), d.Catalog.Recheck(creation.Blueprint.Template)
	d.spawn(func(ctx context.Context) func() {
		if payers != nil {
			creation.DiskLabels = payers.labels(call.Payer)
		}
		for i := 0; creation.DiskLabels != nil && i < len(call.Parts); i++ {
			call.Parts[i].Labels = maps.Clone(call.Parts[i].Labels)
			maps.Copy(call.Parts[i].Labels, creation.DiskLabels)
		}
		var outcomes map[string]gce.Outcome
		// A group takes its copy of the template now, and its VMs may come hours later.
		remade := len(creation.MIGs) > 0 && d.remade(ctx, recheck)
		if !remade {
			outcomes = d.opts.Cloud.CreateParts(ctx, creation, call.Parts, makePolicy)
			remade = len(creation.MIGs) == 0 && order.ShowsTemplate(outcomes) && d.remade(ctx, recheck)
		}
		return func() {
			if d.withdraw(o); remade {
				outcomes = d.Orders.Outdated(call, outcomes)
			}
			d.OrderEnded(o, outcomes)
		}
	})
}

// remade is for a task. What it has read reaches the loop before the task's result.
func (d *Daemon) remade(ctx context.Context, recheck catalog.Recheck) bool {
	remade, take := recheck(ctx, d.opts.Cloud)
	d.post(ctx, func() { d.syncs.catalogNews = take() || d.syncs.catalogNews })
	return remade
}

func (d *Daemon) withdraw(o *order.Order) {
	if cancel := d.withdrawals[o]; cancel != nil {
		cancel()
		delete(d.withdrawals, o)
	}
}

// follow waits for an order that an earlier term has sent.
func (d *Daemon) follow(o *order.Order) {
	sent, op := o.Order, *o.Operation
	d.spawn(func(ctx context.Context) func() {
		outcomes := d.opts.Cloud.Follow(ctx, sent, op)
		return func() { d.OrderEnded(o, outcomes) }
	})
}

// policyMaker returns what an order's task calls to make one of its policies ready.
func (d *Daemon) policyMaker(call order.Call) func(context.Context, string) error {
	term, deletes := d.ctx, map[string]chan struct{}{}
	for name := range call.Needs {
		deletes[name] = d.policyDeletes[name]
	}
	return func(ctx context.Context, name string) error {
		p, isOurs := call.Needs[name]
		if !isOurs || p.Ready {
			return nil
		}
		began := time.Now()
		if deletes[name] != nil {
			<-deletes[name] // or it would go from under the new VMs
		}
		err := d.opts.Cloud.CreatePolicy(ctx, p.Policy, call.Placement)
		d.post(term, func() {
			if d.Fleet.Took(p.Nodeset, fleet.StagePlacement, began); err == nil {
				d.Upkeep.PolicyMade(name)
			}
		})
		return err
	}
}

func (d *Daemon) createMember(call order.MemberCall) {
	recheck := d.Catalog.Recheck(call.Creation.Blueprint.Template)
	d.spawn(func(ctx context.Context) func() {
		if d.remade(ctx, recheck) { // no job waits, and nothing would replace a mixed VM
			return func() { d.MemberEnded(call, gce.Outcome{}) }
		}
		sending, cancel := context.WithTimeout(ctx, memberPatience)
		defer cancel()
		call.Creation.Withdrawn = sending
		outcome := d.opts.Cloud.CreateParts(ctx, call.Creation, []gce.Part{call.Part}, nil)[call.Part.Names[0]]
		return func() { d.MemberEnded(call, outcome) }
	})
}
