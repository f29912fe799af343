package gce

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/google/uuid"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/protobuf/proto"
)

const (
	// A queue is read at a tenth of the time waited so far, within these bounds.
	fastestQueuePoll = 250 * time.Millisecond
	slowestQueuePoll = 30 * time.Second
	// VMs that have their capacity get this long to run.
	arrivalPatience = 20 * time.Minute
)

// Queue makes an order wait for capacity.
type Queue struct {
	RunFor  time.Duration // how long the VMs last once they have come
	MaxWait time.Duration // zero waits until the order is withdrawn
	// Waiting is called when the order is found waiting, and when Google's reason,
	// which may be nil, changes.
	Waiting func(since time.Time, why *Error)
}

// Queues reports whether the blueprint's VMs need a Queue.
func (b *Blueprint) Queues() bool { return b.patch.GetScheduling().GetProvisioningModel() == flexStart }

const flexStart = "FLEX_START"

// MaxMIGSize is the most VMs that Google allows in a zonal group.
const MaxMIGSize = 1000

// MIGSize returns the most VMs of the blueprint that one group can have.
func (b *Blueprint) MIGSize() int {
	if p := b.placement; p != nil {
		if distance, takes := b.Machine().Workload(p.MaxDistance); takes {
			return min(b.Machine().PolicySize(distance), MaxMIGSize)
		}
	}
	return MaxMIGSize
}

// migOrder is a creation that goes through a MIG. Every step is named after the
// MIG, so sending it again takes up where it was left, in its place in the queue.
type migOrder struct {
	Creation
	client *Client
	mig    MIG
}

// bulk reports whether the MIG itself waits for all its VMs. Resize requests are not for TPUs.
func (o *migOrder) bulk() bool {
	_, chips := o.Blueprint.Machine().TPU()
	return chips > 0 || o.mig.Name.Whole()
}

// createInMIG leaves behind either VMs, or nothing, or an error that says that it may have.
func (c *Client) createInMIG(ctx, sending context.Context, cr Creation) map[string]Outcome {
	o := &migOrder{Creation: cr, client: c, mig: *cr.MIG}
	o.RequestID = o.mig.name()
	o.mig.Identity, _ = Unstamp(cr.Labels[IdentityLabel])
	err := o.place(ctx, sending)
	if err == nil {
		if o.Accepted != nil {
			o.Accepted(Operation{}, o.Names)
		}
		err = o.awaitCapacity(sending)
	}
	if err != nil {
		cause := AsError(err).in(o.Zones)
		switch err := c.DeleteMIG(ctx, o.mig); {
		case ClassOf(err) == InUse: // the VMs have come after all
		case err != nil && !cause.MayHaveApplied && cause.Class == ClassOf(err):
			return o.failAll(unsettled(cause)) // as when both are denied
		case err != nil:
			return o.failAll(&Error{Class: Unavailable, Message: cause.Error() + "; then " + err.Error(), MayHaveApplied: true})
		case cause.Class == Exists:
			return c.readOutcomes(ctx, o.Order, nil, cause)
		default:
			cause.MayHaveApplied = false
			return o.failAll(cause)
		}
	}
	if err := o.awaitArrival(ctx); err != nil {
		return o.failAll(unsettled(err))
	}
	return c.readOutcomes(ctx, o.Order, nil, nil)
}

// place makes the MIG, and asks it for the VMs.
func (o *migOrder) place(ctx, sending context.Context) error {
	c, m, workload := o.client, o.mig, o.workloadPolicy()
	step := func(method string, scope Operation, send func(ctx context.Context, id *string) (sdkOperation, error)) error {
		id := uuid.NewString()
		op, err := c.start(sending, call{method: method, lane: bulkLane, persist: true, retrying: o.Retrying},
			func(ctx context.Context) (sdkOperation, error) { return send(ctx, &id) })
		if err == nil {
			// Even if withdrawn: what is still being made cannot be deleted.
			scope.Name = op.GetName()
			if op, err = c.await(ctx, scope, op); err == nil && operationError(op) != nil {
				err = operationError(op).ofCreate()
			}
		}
		if ClassOf(err) == Exists && !strings.Contains(err.Error(), "/instances/") {
			return nil
		}
		return err
	}

	err := step("regionInstanceTemplates.insert", m.regional(), func(ctx context.Context, id *string) (sdkOperation, error) {
		return c.regionTemplates.Insert(ctx, &computepb.InsertRegionInstanceTemplateRequest{
			Project: m.Project, Region: m.Region(), RequestId: id,
			InstanceTemplateResource: &computepb.InstanceTemplate{Name: new(m.name()), Description: m.description(), Properties: o.template()},
		})
	})
	if err == nil && workload != nil {
		err = step("resourcePolicies.insert", m.regional(), func(ctx context.Context, id *string) (sdkOperation, error) {
			return c.policies.Insert(ctx, &computepb.InsertResourcePolicyRequest{
				Project: m.Project, Region: m.Region(), RequestId: id,
				ResourcePolicyResource: &computepb.ResourcePolicy{Name: new(m.name()), Description: m.description(), WorkloadPolicy: workload},
			})
		})
	}
	if err == nil {
		err = step("instanceGroupManagers.insert", m.zonal(), func(ctx context.Context, id *string) (sdkOperation, error) {
			return c.migs.Insert(ctx, &computepb.InsertInstanceGroupManagerRequest{
				Project: m.Project, Zone: m.Zone, RequestId: id, InstanceGroupManagerResource: o.manager(workload != nil),
			})
		})
	}
	if err != nil {
		return err
	}

	named := make([]*computepb.PerInstanceConfig, len(o.Names))
	for i := range named {
		named[i] = &computepb.PerInstanceConfig{Name: &o.Names[i]}
	}
	if !o.bulk() {
		return step("instanceGroupManagerResizeRequests.insert", m.zonal(), func(ctx context.Context, id *string) (sdkOperation, error) {
			// It has the template's run duration, which may be from an earlier sending.
			return c.resizeRequests.Insert(ctx, &computepb.InsertInstanceGroupManagerResizeRequestRequest{
				Project: m.Project, Zone: m.Zone, InstanceGroupManager: m.name(), RequestId: id,
				InstanceGroupManagerResizeRequestResource: &computepb.InstanceGroupManagerResizeRequest{Name: new(m.name()), Instances: named},
			})
		})
	}
	if all, err := c.members(sending, m); err != nil || len(all) > 0 {
		return err
	}
	return step("instanceGroupManagers.createInstances", m.zonal(), func(ctx context.Context, id *string) (sdkOperation, error) {
		return c.migs.CreateInstances(ctx, &computepb.CreateInstancesInstanceGroupManagerRequest{
			Project: m.Project, Zone: m.Zone, InstanceGroupManager: m.name(), RequestId: id,
			InstanceGroupManagersCreateInstancesRequestResource: &computepb.InstanceGroupManagersCreateInstancesRequest{Instances: named},
		})
	})
}

// template spells the VMs out in full, since a MIG takes no overrides.
func (o *migOrder) template() *computepb.InstanceProperties {
	properties, overrides := o.Blueprint.effective(), o.properties()
	if properties.Labels = overrides.GetLabels(); overrides.Disks != nil {
		properties.Disks = overrides.GetDisks()
	}
	properties.ResourcePolicies = nil // a placement policy can go with neither a workload policy nor a queue
	forbidMigration(properties)
	confirmSpot(properties.GetScheduling())
	if o.Blueprint.askNotice(properties); properties.Scheduling.GetPreemptionNoticeDuration().GetSeconds() == 0 {
		properties.Scheduling.PreemptionNoticeDuration = nil
	}
	if s := properties.Scheduling; isSpot(s) {
		s.InstanceTerminationAction = new("STOP") // a group takes no other
	} else if s.GetInstanceTerminationAction() == noAction {
		s.InstanceTerminationAction = nil
	}
	if o.bulk() {
		properties.Scheduling.AutomaticRestart = new(!isSpot(properties.Scheduling)) // a slice takes no other
	}
	if o.Queue != nil {
		properties.Scheduling.TerminationTime = nil
		properties.Scheduling.MaxRunDuration = &computepb.Duration{Seconds: new(int64(o.Queue.RunFor / time.Second))}
	}
	return proto.CloneOf(properties)
}

func (o *migOrder) workloadPolicy() *computepb.ResourcePolicyWorkloadPolicy {
	policy := &computepb.ResourcePolicyWorkloadPolicy{Type: new("HIGH_THROUGHPUT")}
	p := o.Blueprint.placement
	if p == nil {
		return nil
	}
	switch distance, takes := o.Blueprint.Machine().Workload(p.MaxDistance); {
	case o.mig.Name.Whole():
		policy.AcceleratorTopology = &p.TPUTopology
	case len(o.Names) == 1 || !takes:
		return nil
	case distance > 0:
		policy.MaxTopologyDistance = new([]string{"SUBBLOCK", "BLOCK", "CLUSTER"}[distance-1])
	}
	return policy
}

func (o *migOrder) manager(hasPolicy bool) *computepb.InstanceGroupManager {
	m := o.mig
	manager := &computepb.InstanceGroupManager{
		Name: new(m.name()), Description: m.description(), BaseInstanceName: new("slurm-gcpd"), InstanceTemplate: m.link("instanceTemplates"), TargetSize: new(int32(0)),
		// A VM that came back by itself could not register with Slurm.
		InstanceLifecyclePolicy: &computepb.InstanceGroupManagerInstanceLifecyclePolicy{DefaultActionOnFailure: new("DO_NOTHING")},
	}
	if o.bulk() {
		manager.TargetSizePolicy = &computepb.InstanceGroupManagerTargetSizePolicy{Mode: new("BULK")}
	}
	if hasPolicy {
		manager.ResourcePolicies = &computepb.InstanceGroupManagerResourcePolicies{WorkloadPolicy: m.link("resourcePolicies")}
	}
	return manager
}

// standing is how a MIG's wait for capacity stands.
type standing struct {
	over  bool
	since time.Time
	why   *Error // the obstacle; once it is over, why it has failed
}

func (o *migOrder) standing(ctx context.Context) (standing, error) {
	if o.bulk() {
		manager, err := o.client.getMIG(ctx, o.mig)
		bulk := manager.GetStatus().GetBulkInstanceOperation()
		s := standing{since: o.client.transport.clock.past(manager.GetCreationTimestamp()), why: causeOf(bulk.GetLastProgressCheck().GetError())}
		if err != nil || bulk.GetInProgress() {
			return s, err
		}
		all, err := o.client.members(ctx, o.mig) // it may not have begun yet
		return standing{over: len(all.where(member.awaited)) == 0, since: s.since}, err
	}
	request, err := o.client.resizeRequest(ctx, o.mig)
	s := standing{over: !isActive(request), since: o.client.transport.clock.past(request.GetCreationTimestamp()), why: causeOf(request.GetStatus().GetLastAttempt().GetError())}
	if s.over {
		if s.why = nil; request.GetState() != "SUCCEEDED" {
			s.why = cmp.Or(causeOf(request.GetStatus().GetError()), &Error{Class: Internal, Message: "the resize request has been cancelled or deleted"})
		}
	}
	return s, err
}

func causeOf(e *computepb.Error) *Error { return operationError(&computepb.Operation{Error: e}) }

// awaitCapacity returns nil once the VMs are being made. A MIG in bulk mode would
// wait for ever, so unless the order is to queue, its first obstacle is the outcome.
func (o *migOrder) awaitCapacity(ctx context.Context) error {
	var since time.Time
	reported := "nothing yet"
	for began := time.Now(); ; {
		s, err := o.standing(ctx)
		switch {
		case ClassOf(err) == NotFound:
			return &Error{Class: Internal, Message: "instance group " + o.mig.name() + " has been deleted"}
		case err != nil: // the queue outlasts an outage, and a lapse in our credentials
		case s.over && s.why == nil:
			return nil
		case s.over || !o.outlasts(s.why):
			return s.why
		case o.Queue != nil && fmt.Sprint(s.why) != reported:
			since, reported = cmp.Or(s.since, began), fmt.Sprint(s.why)
			o.Queue.Waiting(since, s.why)
		}
		if q := o.Queue; q != nil && q.MaxWait > 0 && !since.IsZero() && time.Since(since) >= q.MaxWait {
			return &Error{Class: Queued, Message: fmt.Sprintf("no flex-start capacity came in %s within %s", o.mig.Zone, q.MaxWait)}
		}
		if gax.Sleep(ctx, o.client.pollPause(began)) != nil {
			return &Error{Class: Unavailable, Message: "the order was withdrawn"}
		}
	}
}

// outlasts reports whether an obstacle is one to wait for.
func (o *migOrder) outlasts(e *Error) bool {
	if e == nil || e.Class == Internal || e.Class.passing() {
		return true
	}
	return o.Queue != nil && !e.endsQueue() && (e.Class == Stockout || e.Class == Quota || e.Class == Unknown)
}

func (c *Client) pollPause(began time.Time) time.Duration {
	return jittered(min(max(time.Since(began)/10, fastestQueuePoll), slowestQueuePoll), c.jitter)
}

func (o *migOrder) awaitArrival(ctx context.Context) error {
	return o.client.awaitMembers(ctx, o.mig, arrivalPatience, "created", member.creating)
}

// awaitMembers returns once no member of the MIG matches.
func (c *Client) awaitMembers(ctx context.Context, m MIG, patience time.Duration, what string, unfinished func(member) bool) error {
	for began := time.Now(); ; {
		all, err := c.members(ctx, m)
		if ClassOf(err) == NotFound || err == nil && len(all.where(unfinished)) == 0 {
			return nil
		}
		if time.Since(began) > patience || gax.Sleep(ctx, c.pollPause(began)) != nil {
			return cmp.Or[error](err, &Error{Class: Unavailable, Message: fmt.Sprintf("instance group %s has not %s its VMs within %s", m.Name, what, patience)})
		}
	}
}
