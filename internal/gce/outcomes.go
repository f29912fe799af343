package gce

import (
	"context"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"
)

// Up to this many VMs are read one by one; more are listed.
const fewVMs = 8

// readOutcomes takes the VMs as the truth and the operations as the
// explanation. The parent operation is nil if it has expired or never began.
func (c *Client) readOutcomes(ctx context.Context, order Order, parent *computepb.Operation, cause *Error) map[string]Outcome {
	r := outcomeReader{client: c, order: order, zones: order.Zones, cause: cause, outcomes: make(map[string]Outcome, len(order.Names))}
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
	cause    *Error // why the call as a whole failed
	outcomes map[string]Outcome
	made     int // VMs found that this order made
}

func (r *outcomeReader) read(ctx context.Context, parent *computepb.Operation) (err error) {
	switch {
	case r.order.single() && r.cause != nil && r.cause.Class != Exists:
		// The operation is the VM's own, so its outcome is enough.
	case r.order.single() || parent == nil:
		if len(r.order.Names) > fewVMs {
			err = r.findMade(ctx)
		}
		if err == nil {
			err = r.get(ctx, r.missing(), r.zones)
		}
	default:
		err = r.readBulk(ctx, parent)
	}
	// A name that was taken explains no other name's fate, and may be free by now.
	if err != nil || r.cause == nil || r.cause.nameTaken() {
		return err
	}
	for _, name := range r.missing() {
		if r.outcomes[name].Err == nil {
			r.outcomes[name] = Outcome{Err: r.cause}
		}
	}
	return nil
}

func (r *outcomeReader) readBulk(ctx context.Context, parent *computepb.Operation) error {
	claimed, zones := tally(parent)
	if len(zones) > 0 {
		r.zones, r.cause = zones, r.cause.in(zones)
	}
	if r.cause == nil || claimed > 0 {
		if err := r.findMade(ctx); err != nil {
			return err
		}
	}
	if len(r.missing()) == 0 {
		return nil
	}

	// Only an explanation: if the children cannot be read, the VMs can.
	children, err := r.children(ctx, parent.GetOperationGroupId())
	var doubtful []place
	for _, name := range r.missing() {
		child, attempted := children[name]
		e := child.err
		if e != nil && r.cause != nil && r.cause.vague() {
			r.cause = e
		}
		if e != nil && !e.nameTaken() {
			r.outcomes[name] = Outcome{Err: e}
		}
		if attempted && (e == nil || e.Class == Exists) {
			// Rolled back, not yet listed, or an older VM has the name.
			doubtful = append(doubtful, r.places([]string{name}, []string{child.zone})...)
		} else if !attempted && err != nil {
			doubtful = append(doubtful, r.places([]string{name}, r.zones)...)
		}
	}
	if err := r.getAt(ctx, doubtful); err != nil {
		return err
	}
	if r.made < claimed || (r.cause == nil && r.made == 0) || (r.cause.nameTaken() && !r.sawOlderVM()) {
		return r.get(ctx, r.missing(), r.order.Zones)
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
	vms, err := gather(ctx, r.zones, func(ctx context.Context, zone string) ([]Instance, error) {
		vms := make([]Instance, 0, len(r.order.Names)/len(r.zones))
		err := r.client.List(ctx, Zone{r.order.Project, zone}, Label{RequestLabel, r.order.RequestID}, func(vm Instance) { vms = append(vms, vm) })
		return vms, err
	})
	r.note(vms)
	return err
}

func (r *outcomeReader) places(names, zones []string) (places []place) {
	for _, name := range names {
		for _, zone := range zones {
			places = append(places, place{Zone{r.order.Project, zone}, name})
		}
	}
	return places
}

func (r *outcomeReader) get(ctx context.Context, names, zones []string) error {
	return r.getAt(ctx, r.places(names, zones))
}

func (r *outcomeReader) getAt(ctx context.Context, places []place) error {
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
func (o Order) Made(vm Instance) bool { return vm.RequestID == o.RequestID }

func (r *outcomeReader) missing() []string {
	return slices.DeleteFunc(slices.Clone(r.order.Names), func(name string) bool { return r.outcomes[name].VM != nil })
}

func (r *outcomeReader) sawOlderVM() bool { return len(r.order.Names)-len(r.missing()) > r.made }

// child is a bulk call's attempt at one VM.
type child struct {
	zone string
	err  *Error
}

// children returns a bulk call's attempts, by the VM's name.
func (r *outcomeReader) children(ctx context.Context, group string) (map[string]child, error) {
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
	children := make(map[string]child, len(ops))
	for _, op := range ops {
		if op.GetOperationType() == "insert" {
			zone := segmentAfter(op.GetTargetLink(), "zones")
			children[lastSegment(op.GetTargetLink())] = child{zone, operationError(op).ofCreate().in([]string{zone})}
		}
	}
	return children, err
}
