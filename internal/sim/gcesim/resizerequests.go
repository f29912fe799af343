package gcesim

import (
	"slices"
	"strconv"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

const minRunSeconds = 10 * 60

// wait is VMs that a group makes all at once, when there is room for all.
type wait struct {
	names    []string
	spec     *spec
	call     *call
	obstacle *failure // at the last try
	pending  map[string]*vm
}

// provision makes the VMs, or none of them.
func (c *Cloud) provision(g *mig, w *wait) bool {
	var attempts []*attempt
	for _, name := range w.names {
		a := c.try(c.newVM(w.spec, g.zone, name), c.obstacles[g.zone.name])
		if w.obstacle = a.failure; a.failure != nil {
			for _, v := range winners(attempts) {
				c.unclaim(v)
				c.releaseIPs(v)
			}
			return false
		}
		attempts = append(attempts, a)
	}
	for _, a := range attempts {
		a.vm.mig, g.members[a.vm.name] = g, a.vm
		a.op = c.newOperation(&g.zone.scope, "operation", "insert", a.vm.path(), a.vm.id)
	}
	c.create(w.call, attempts, true)
	return true
}

func (f *failure) proto() *computepb.Error {
	entry := &computepb.Errors{Code: &f.code, Message: &f.message}
	if f.detail != nil {
		entry.ErrorDetails = []*computepb.ErrorDetails{f.detail}
	}
	return &computepb.Error{Errors: []*computepb.Errors{entry}}
}

type resizeRequest struct {
	wait
	id          uint64
	name, state string
	mig         *mig
	created     time.Time
	triedInPart bool
}

const (
	requestCreating = "CREATING"
	requestAccepted = "ACCEPTED"
	requestFailed   = "FAILED"
)

func (r *resizeRequest) path() string { return r.mig.path() + "/resizeRequests/" + r.name }
func (r *resizeRequest) active() bool {
	return r.state == requestCreating || r.state == requestAccepted
}

func (c *Cloud) insertResizeRequest(k *call) (proto.Message, *refusal) {
	body := k.body.(*computepb.InstanceGroupManagerResizeRequest)
	g, refused := c.readyMIG(k)
	if refused != nil {
		return nil, refused
	}
	r := &resizeRequest{id: c.newID(), name: body.GetName(), state: requestCreating, mig: g, created: c.now, wait: wait{spec: g.spec, call: k}}
	if g.requests.get(r.name) != nil {
		return nil, alreadyExists(r.path())
	}
	if r.names, refused = g.namesOf(body.GetInstances()); refused == nil {
		refused = r.check(body)
	}
	if refused != nil {
		return nil, refused
	}
	f := k.fault.failure()
	if f == nil {
		g.requests.put(r.name, r)
	}
	return c.finishLater(c.startOperation(k, "compute.instanceGroupManagerResizeRequests.insert", r.path(), r.id), f, func() {
		r.state = requestAccepted
		if f := c.queueFailures[g.zone.name]; f != nil {
			r.state, r.obstacle = requestFailed, f
		}
		c.serveRequest(r)
	})
}

func (r *resizeRequest) check(body *computepb.InstanceGroupManagerResizeRequest) *refusal {
	s := r.spec
	seconds := s.props.GetScheduling().GetMaxRunDuration().GetSeconds()
	switch asked := body.GetRequestedRunDuration(); {
	case body.ResizeBy != nil:
		return invalid("resource.resizeBy", "", "The field cannot be used together with instances.")
	case r.mig.bulk || s.machine.tpuChips > 0:
		return invalidUsage("Resize requests support neither bulk mode nor TPUs")
	case s.provisioning() != FlexStart || s.props.GetScheduling().GetInstanceTerminationAction() != "DELETE":
		return invalidUsage("The simulator's resize requests need a FLEX_START template with the termination action DELETE")
	case s.props.GetReservationAffinity().GetConsumeReservationType() != "NO_RESERVATION":
		return invalidUsage("A resize request needs a template with NO_RESERVATION")
	case s.policy != nil:
		return invalidUsage("A resize request cannot be used with a placement policy")
	case len(s.gpus()) == 0 && s.machine.series != "h4d" || s.machine.series == "a4x":
		return invalidUsage("Flex-start does not support the machine type " + s.machine.name)
	case seconds < minRunSeconds || asked != nil && asked.GetSeconds() != seconds:
		return invalid("resource.requestedRunDuration", strconv.FormatInt(asked.GetSeconds(), 10), "Must be at least 10 minutes, and equal the template's maxRunDuration.")
	}
	return checkName("resource.name", r.name)
}

// serveRequest waits for stock and for quota, and fails on anything else. It
// says SUCCEEDED before the VMs run.
func (c *Cloud) serveRequest(r *resizeRequest) {
	switch {
	case r.state != requestAccepted:
	case c.provision(r.mig, &r.wait):
		r.state = "SUCCEEDED"
	case r.obstacle.upFront == nil && r.obstacle != c.obstacles[r.mig.zone.name]:
		r.state = requestFailed
	default:
		c.after(c.opts.QueueInterval+c.tryInPart(r), func() { c.serveRequest(r) })
	}
}

// tryInPart makes the first of a request's VMs for a while, if that fits, and returns how long it takes to go again.
func (c *Cloud) tryInPart(r *resizeRequest) time.Duration {
	const kept = time.Minute
	if !c.opts.EagerResizes || r.triedInPart || !c.provision(r.mig, &wait{names: r.names[:1], spec: r.spec, call: r.call}) {
		return 0
	}
	r.triedInPart = true
	v := r.mig.members[r.names[0]]
	c.after(kept, func() {
		c.tearDown(v, c.opts.DeleteDuration)
		c.after(c.opts.DeleteDuration, func() { delete(r.mig.members, v.name) })
	})
	return kept + c.opts.DeleteDuration
}

// FailQueue has a zone's resize requests fail with a code, once they have been accepted. An empty one ends that.
func (c *Cloud) FailQueue(zone, code string) {
	c.do(func() { c.queueFailures[zone] = Fault{OperationCode: code}.failure() })
}

// Obstruct keeps a zone's groups from making VMs, and has them give a code as the reason. An empty one ends that.
func (c *Cloud) Obstruct(zone, code string) {
	c.do(func() { c.obstacles[zone] = Fault{OperationCode: code}.failure() })
}

func (c *Cloud) findResizeRequest(k *call) (*resizeRequest, *refusal) {
	g, refused := c.findMIG(k)
	if refused != nil {
		return nil, refused
	}
	if r := g.requests.get(k.child); r != nil {
		return r, nil
	}
	return nil, notFound(g.path() + "/resizeRequests/" + k.child)
}

func (c *Cloud) getResizeRequest(k *call) (proto.Message, *refusal) {
	r, refused := c.findResizeRequest(k)
	if refused != nil {
		return nil, refused
	}
	out := &computepb.InstanceGroupManagerResizeRequest{
		Kind: new("compute#instanceGroupManagerResizeRequest"), Id: &r.id, Name: &r.name, SelfLink: new(linkPrefix + r.path()),
		Zone: &r.mig.zone.link, State: new(r.state), CreationTimestamp: c.timestamp(r.created), Status: &computepb.InstanceGroupManagerResizeRequestStatus{},
	}
	for _, name := range slices.Clone(r.names) {
		out.Instances = append(out.Instances, &computepb.PerInstanceConfig{Name: &name})
	}
	if r.state == requestFailed {
		out.Status.Error = r.obstacle.proto()
	} else if r.active() && r.obstacle != nil {
		out.Status.LastAttempt = &computepb.InstanceGroupManagerResizeRequestStatusLastAttempt{Error: r.obstacle.proto()}
	}
	return out, nil
}

// cancelResizeRequest takes effect as its operation ends, so the VMs can still win.
func (c *Cloud) cancelResizeRequest(k *call) (proto.Message, *refusal) {
	r, refused := c.findResizeRequest(k)
	if refused != nil {
		return nil, refused
	}
	if r.state != requestAccepted {
		return nil, invalidUsage("Only an ACCEPTED resize request can be cancelled, and this one is " + r.state)
	}
	return c.finishLater(c.startOperation(k, "compute.instanceGroupManagerResizeRequests.cancel", r.path(), r.id), k.fault.failure(), func() {
		if r.state == requestAccepted {
			r.state = "CANCELLED"
		}
	})
}
