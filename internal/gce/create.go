package gce

import (
	"context"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

// MaxBulk is the most VMs that one call can ask for.
const MaxBulk = 5000

// Order says which VMs one create call asks for, and where. It is all that is
// needed to learn the call's outcome later.
type Order struct {
	RequestID string   `json:"request_id"`
	Project   string   `json:"project"`
	Region    string   `json:"region"`
	Zones     []string `json:"zones"`
	Names     []string `json:"names"`
	// Together asks for all the VMs in one zone, or none. Otherwise the call
	// takes what capacity there is.
	Together bool `json:"together,omitempty"`
	// Single sends the order through instances.insert, which takes one name and
	// one zone. Address, the first interface's internal one, implies it.
	Single  bool   `json:"single,omitempty"`
	Address string `json:"address,omitempty"`
	// MIGs are the groups that the order goes through, one for each of its parts.
	MIGs []MIG `json:"migs,omitempty"`
}

// RequestLabel holds the requestId of the call that made a VM, or the name of its
// MIG. A bulk operation names no VMs, and a VM of the right name may be an older one.
const RequestLabel = "slurm_gcpd_request"

// Creation is an order with what its VMs are made from.
type Creation struct {
	Order
	Blueprint *Blueprint
	Labels    map[string]string // all of them: an override replaces the template's
	// Policy names a placement policy of the order's project and region.
	Policy string
	// DiskLabels are added to the disks that are created with the VMs.
	DiskLabels map[string]string
	// MIG makes the VMs through a group of their own, all at once. Only then can
	// they Queue.
	MIG   *MIG
	Queue *Queue

	// These three are optional.
	Accepted  func(op Operation, names []string) // called once the cloud has taken the call for those VMs
	Retrying  func(*Error)                       // called while it has not
	Withdrawn context.Context                    // ends the resends, but not the wait for a call that has left
}

// Outcome is what became of one name. With neither field set, no VM was made
// and no reason was given, as happens at the end of a partial result.
type Outcome struct {
	VM  *Instance // may be an older VM that holds the name: see RequestLabel
	Err *Error
}

// Create sends an order and returns an outcome for each of its names.
func (c *Client) Create(ctx context.Context, cr Creation) map[string]Outcome {
	sending, stop := context.WithCancel(context.WithValue(ctx, onItsWay{}, ctx))
	defer stop()
	if cr.Withdrawn != nil {
		defer context.AfterFunc(cr.Withdrawn, stop)()
		if cr.Withdrawn.Err() != nil {
			stop() // AfterFunc would race with the first send
		}
	}
	if cr.Retrying == nil {
		cr.Retrying = func(*Error) {}
	}

	if cr.MIG != nil {
		return c.createInMIG(ctx, sending, cr)
	}
	send := c.bulkInsert
	if cr.single() {
		send = c.insert
	} else if c.runningBulk != nil {
		if !c.runningBulk.TryAcquire(1) {
			held := &Error{Class: RateLimit, Message: "compute.max_running_bulk_inserts is reached"}
			if cr.Retrying(held); c.runningBulk.Acquire(sending, 1) != nil {
				return cr.failAll(held)
			}
		}
		defer c.runningBulk.Release(1)
	}
	ref, op, err := send(sending, cr)
	if err != nil {
		e := AsError(err).in(cr.tried())
		if e.Class != Exists {
			return cr.failAll(e)
		}
		return c.readOutcomes(ctx, cr.Order, nil, e)
	}
	if cr.Accepted != nil {
		cr.Accepted(ref, cr.Names)
	}
	return c.follow(ctx, cr.Order, ref, op)
}

// Follow returns the outcomes of an order that was accepted earlier.
func (c *Client) Follow(ctx context.Context, order Order, ref Operation) map[string]Outcome {
	return c.follow(ctx, order, ref, nil)
}

func (c *Client) follow(ctx context.Context, order Order, ref Operation, op *computepb.Operation) map[string]Outcome {
	op, err := c.await(ctx, ref, op)
	if err != nil && ClassOf(err) != NotFound {
		return order.failAll(unsettled(err))
	}
	return c.readOutcomes(ctx, order, op, operationError(op).ofCreate().in(order.tried()))
}

// tried returns the zones that a failed order was tried in, as far as the order
// shows. Asked for any single zone, Compute Engine picks one and tries no other.
func (o Order) tried() []string {
	if o.Together && len(o.Zones) > 1 {
		return nil
	}
	return o.Zones
}

func (o Order) failAll(e *Error) map[string]Outcome {
	outcomes := make(map[string]Outcome, len(o.Names))
	for _, name := range o.Names {
		outcomes[name] = Outcome{Err: e}
	}
	return outcomes
}

// unsettled is the outcome of an accepted call whose end could not be read.
func unsettled(err error) *Error {
	return &Error{Class: AsError(err).Class, Message: err.Error(), MayHaveApplied: true}
}

func (cr Creation) properties() *computepb.InstanceProperties {
	properties := proto.CloneOf(cr.Blueprint.patch)
	properties.Labels = map[string]string{RequestLabel: cr.RequestID}
	for key, value := range cr.Labels {
		if key != RequestLabel {
			properties.Labels[key] = value
		}
	}
	if cr.Blueprint.Machine().TooMuchSSD() {
		forbidMigration(properties)
	}
	cr.Blueprint.askNotice(properties)
	confirmSpot(properties.GetScheduling())
	if cr.Policy != "" {
		cr.Blueprint.attach(properties, cr.Policy)
	}
	if len(cr.DiskLabels) > 0 {
		properties.Disks = labelledDisks(cr.Blueprint.Template.properties.GetDisks(), cr.DiskLabels)
	}
	return properties
}

func (c *Client) bulkInsert(ctx context.Context, cr Creation) (Operation, *computepb.Operation, error) {
	count := int64(len(cr.Names))
	body := &computepb.BulkInsertInstanceResource{
		Count:                  &count,
		MinCount:               new(int64(1)),
		SourceInstanceTemplate: new(cr.Blueprint.Template.Ref.String()),
		InstanceProperties:     cr.properties(),
		PerInstanceProperties:  make(map[string]*computepb.BulkInsertInstanceResourcePerInstanceProperties, count),
	}
	shape := "ANY"
	if cr.Together {
		body.MinCount, shape = &count, "ANY_SINGLE_ZONE"
	}
	nothing := &computepb.BulkInsertInstanceResourcePerInstanceProperties{}
	for _, name := range cr.Names {
		body.PerInstanceProperties[name] = nothing
	}

	k := call{method: "instances.bulkInsert", lane: bulkLane, persist: true, retrying: cr.Retrying}
	ref := Operation{Project: cr.Project, Zone: cr.Zones[0]}
	if len(cr.Zones) > 1 {
		k.method, ref = "regionInstances.bulkInsert", Operation{Project: cr.Project, Region: cr.Region}
		// "zones" is an allow-list; "locations" would allow every zone it leaves out.
		body.LocationPolicy = &computepb.LocationPolicy{TargetShape: &shape}
		for _, zone := range cr.Zones {
			body.LocationPolicy.Zones = append(body.LocationPolicy.Zones, &computepb.LocationPolicyZoneConfiguration{Zone: new("zones/" + zone)})
		}
	}
	op, err := c.start(ctx, k, func(ctx context.Context) (sdkOperation, error) {
		if ref.Zone == "" {
			return c.regionInstances.BulkInsert(ctx, &computepb.BulkInsertRegionInstanceRequest{
				Project: cr.Project, Region: cr.Region, RequestId: &cr.RequestID, BulkInsertInstanceResourceResource: body,
			})
		}
		return c.instances.BulkInsert(ctx, &computepb.BulkInsertInstanceRequest{
			Project: cr.Project, Zone: ref.Zone, RequestId: &cr.RequestID, BulkInsertInstanceResourceResource: body,
		})
	})
	ref.Name = op.GetName()
	return ref, op, err
}
