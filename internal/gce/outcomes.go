package gce

import (
	"context"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"
)

// Up to this many VMs are read one by one; more are listed.
const fewVMs = 8

// readOutcomes takes the VMs as the truth and the operations as the
// explanation. The parent operation is nil if it has expired.
func (c *Client) readOutcomes(ctx context.Context, order Order, parent *computepb.Operation) map[string]Outcome {
	r := outcomeReader{client: c, order: order, zones: order.Zones, outcomes: make(map[string]Outcome, len(order.Names))}
	err := r.read(ctx, parent)
	for _, name := range order.Names {
		if outcome := r.outcomes[name]; err != nil && outcome.VM == nil {
			r.outcomes[name] = Outcome{Err: unsettled(err)}
		} else {
			r.outcomes[name] = outcome
		}
	}
	return r.outcomes
}

type outcomeReader struct {
	client   *Client
	order    Order
	zones    []string
	outcomes map[string]Outcome
	made     int // VMs found that this order made
}

func (r *outcomeReader) read(ctx context.Context, parent *computepb.Operation) error {
	if parent == nil {
		return r.get(ctx, r.order.Names, r.zones)
	}
	cause := operationError(parent).in(r.order.tried())
	if r.order.single() {
		if cause == nil || cause.Class == Exists {
			return r.get(ctx, r.order.Names, r.zones)
		}
		r.outcomes = r.order.failAll(cause)
		return nil
	}
	claimed, zones := tally(parent)
	if len(zones) > 0 {
		r.zones, cause = zones, cause.in(zones)
	}
	if cause == nil || claimed > 0 {
		if err := r.findMade(ctx); err != nil {
			return err
		}
	}
	if len(r.missing()) == 0 {
		return nil
	}

	// Only an explanation: if the children cannot be read, the VMs can.
	children, err := r.children(ctx, parent.GetOperationGroupId())
	var doubtful []string
	for _, name := range r.missing() {
		e, attempted := children[name]
		switch {
		case e != nil && e.Class != Exists:
			r.outcomes[name] = Outcome{Err: e}
			if cause != nil && cause.Class == Unknown {
				cause = e
			}
		case attempted || err != nil:
			// Rolled back, not yet listed, or an older VM has the name.
			doubtful = append(doubtful, name)
		}
		if e != nil && e.Class == Exists && cause != nil && cause.Class == Unknown {
			cause = e
		}
	}
	if err := r.get(ctx, doubtful, r.zones); err != nil {
		return err
	}
	nameTaken := cause != nil && cause.Class == Exists
	if r.made < claimed || (cause == nil && r.made == 0) || (nameTaken && !r.sawOlderVM()) {
		if err := r.get(ctx, r.missing(), r.order.Zones); err != nil {
			return err
		}
	}
	if cause != nil && !nameTaken {
		for _, name := range r.missing() {
			if r.outcomes[name].Err == nil {
				r.outcomes[name] = Outcome{Err: cause}
			}
		}
	}
	return nil
}

// tally returns how many VMs a bulk operation claims to have left standing,
// and the zones it worked in.
func tally(parent *computepb.Operation) (claimed int, zones []string) {
	for location, status := range parent.GetInstancesBulkInsertOperationMetadata().GetPerLocationStatus() {
		claimed += max(0, int(status.GetCreatedVmCount()-status.GetDeletedVmCount()))
		zones = append(zones, lastSegment(location))
	}
	slices.Sort(zones)
	return claimed, zones
}

func (r *outcomeReader) findMade(ctx context.Context) error {
	if len(r.order.Names) <= fewVMs {
		return r.get(ctx, r.order.Names, r.zones)
	}
	vms, err := gather(ctx, r.zones, func(ctx context.Context, zone string) (vms []Instance, err error) {
		err = r.client.List(ctx, Zone{r.order.Project, zone}, Label{RequestLabel, r.order.RequestID}, func(vm Instance) { vms = append(vms, vm) })
		return vms, err
	})
	r.note(vms)
	return err
}

func (r *outcomeReader) get(ctx context.Context, names, zones []string) error {
	var places []place
	for _, name := range names {
		for _, zone := range zones {
			places = append(places, place{Zone{r.order.Project, zone}, name})
		}
	}
	vms, err := r.client.getAll(ctx, places)
	r.note(vms)
	return err
}

func (r *outcomeReader) note(vms []Instance) {
	for _, vm := range vms {
		known := r.outcomes[vm.Name].VM
		if known != nil && r.order.Made(*known) {
			continue
		}
		r.outcomes[vm.Name] = Outcome{VM: &vm}
		if r.order.Made(vm) {
			r.made++
		}
	}
}

// Made reports whether this order created the VM.
func (o Order) Made(vm Instance) bool { return vm.Labels[RequestLabel] == o.RequestID }

func (r *outcomeReader) missing() []string {
	return slices.DeleteFunc(slices.Clone(r.order.Names), func(name string) bool { return r.outcomes[name].VM != nil })
}

func (r *outcomeReader) sawOlderVM() bool { return len(r.order.Names)-len(r.missing()) > r.made }

// children maps each VM that a bulk call attempted to its error, or to nil.
func (r *outcomeReader) children(ctx context.Context, group string) (map[string]*Error, error) {
	if group == "" {
		return nil, nil
	}
	query := operationQuery{filter: equals("operationGroupId", group), fields: "operationType,targetLink,error,httpErrorStatusCode,httpErrorMessage"}
	ops, err := gather(ctx, r.zones, func(ctx context.Context, zone string) (ops []*computepb.Operation, err error) {
		err = r.client.eachOperation(ctx, Operation{Project: r.order.Project, Zone: zone}, query, func(op *computepb.Operation) bool {
			ops = append(ops, op)
			return true
		})
		return ops, err
	})
	children := make(map[string]*Error, len(ops))
	for _, op := range ops {
		if op.GetOperationType() == "insert" {
			children[lastSegment(op.GetTargetLink())] = operationError(op).in([]string{segmentAfter(op.GetTargetLink(), "zones")})
		}
	}
	return children, err
}
