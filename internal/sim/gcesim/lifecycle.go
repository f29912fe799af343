package gcesim

import (
	"cmp"
	"slices"
	"time"
)

// Status is a VM's status.
type Status string

// The statuses that a simulated VM passes through.
const (
	StatusPending      Status = "PENDING"
	StatusProvisioning Status = "PROVISIONING"
	StatusStaging      Status = "STAGING"
	StatusRunning      Status = "RUNNING"
	StatusStopping     Status = "STOPPING"
	StatusTerminated   Status = "TERMINATED"
	StatusSuspended    Status = "SUSPENDED"
	StatusRepairing    Status = "REPAIRING"
)

type vm struct {
	id                        uint64
	name, hostname, requestID string
	zone                      *zone
	spec                      *spec
	labels                    map[string]string         // replaced, never changed
	diskLabels                map[int]map[string]string // by index, of those that have been changed
	ips                       []nicIPs
	reservation               *reservation
	console, fault            string
	mig                       *mig
	group                     *regionalGroup
	maintenance               *maintenance
	account                   *account  // nil if it is never billed
	ends                      time.Time // of its run duration

	status Status
	// changes counts status changes, so that a timer can tell it was overtaken.
	changes                             int
	created, listedAt, started, stopped time.Time
	protected, occupying                bool
	creating, deleting, gone            bool
	// doomed marks a VM that is visible only until its insert fails, or its wait ends.
	doomed bool
}

func (v *vm) path() string { return v.zone.path + "/instances/" + v.name }

func (v *vm) bootDiskName() string {
	return cmp.Or(v.spec.props.GetDisks()[0].GetInitializeParams().GetDiskName(), v.name)
}

func (c *Cloud) newVM(s *spec, z *zone, name string) *vm {
	return &vm{
		id: c.newID(), name: name, zone: z, spec: s, labels: s.props.GetLabels(),
		status: StatusProvisioning, created: c.now, listedAt: c.now.Add(c.opts.ListLag),
	}
}

// claim takes all that a new VM needs, or nothing.
func (c *Cloud) claim(v *vm) *failure {
	for i := range v.spec.props.GetDisks() {
		if disk := v.diskName(i); v.zone.leftoverDisks[disk] && !c.opts.Lenient.ReuseLeftoverDisks {
			return existsFailure(v.zone.path + "/disks/" + disk)
		}
	}
	if f := c.shortage(v.spec, v.zone); f != nil {
		return f
	}
	return c.seize(v)
}

// seize is claim with no regard for stock or quota.
func (c *Cloud) seize(v *vm) *failure {
	if f := c.leaseIPs(v); f != nil {
		return f
	}
	v.reservation = v.spec.reservationIn(v.zone)
	v.spec.policy.join(v)
	c.occupy(v, true)
	return nil
}

// unclaim gives back everything but the addresses.
func (c *Cloud) unclaim(v *vm) {
	c.occupy(v, false)
	v.spec.policy.leave(v)
}

func (c *Cloud) publish(v *vm) {
	v.zone.vms.put(v.name, v)
	if c.vms[v.id] = v; !v.doomed {
		v.account = &account{id: v.id, name: v.name, labels: v.labels, meteredAt: c.now}
		c.accounts = append(c.accounts, v.account)
	}
}

// setStatus is the one place where guests start and stop.
func (c *Cloud) setStatus(v *vm, status Status) {
	if v.gone || v.status == status {
		return
	}
	wasRunning := v.status == StatusRunning
	if c.meter(v); wasRunning {
		c.endRun(v)
	}
	v.status = status
	v.changes++
	var callback func(VM)
	switch {
	case status == StatusRunning:
		if v.started, callback = c.now, c.opts.OnBoot; v.account != nil {
			v.account.runs++
		}
	case wasRunning:
		v.stopped, callback = c.now, c.opts.OnDeath
	}
	if callback != nil {
		snapshot := v.snapshot()
		c.enqueue(func() { callback(snapshot) })
	}
}

// unlessChanged calls run after d, if nothing has happened to the VM meanwhile.
func (c *Cloud) unlessChanged(v *vm, d time.Duration, run func()) {
	changes := v.changes
	c.after(d, func() {
		if v.changes == changes && !v.deleting && !v.gone {
			run()
		}
	})
}

func (c *Cloud) observe(kind MutationKind, k *call, v *vm) {
	if kind == MutationDelete && v.account != nil {
		v.account.ran, v.account.doomed = v.status == StatusRunning, c.now
	}
	if c.opts.OnMutation != nil {
		m := Mutation{c.now, kind, k.RequestID, v.snapshot()}
		c.enqueue(func() { c.opts.OnMutation(m) })
	}
}

// tearDown deletes a VM over d. Near the end it looks just like a stopped one.
func (c *Cloud) tearDown(v *vm, d time.Duration) {
	if v.deleting {
		return
	}
	v.deleting = true
	if v.status != StatusTerminated {
		c.setStatus(v, StatusStopping)
	}
	c.after(d*3/4, func() { c.setStatus(v, StatusTerminated) })
	c.after(d, func() { c.remove(v) })
}

func (c *Cloud) remove(v *vm) {
	if v.gone {
		return
	}
	c.setStatus(v, StatusTerminated)
	if c.meter(v); v.account != nil {
		v.account.gone = true
	}
	v.gone = true
	v.zone.vms.remove(v.name)
	delete(c.vms, v.id)
	if v.doomed {
		return
	}
	c.unclaim(v)
	for i, disk := range v.spec.props.GetDisks() {
		if name := v.diskName(i); name != "" && !disk.GetAutoDelete() {
			v.zone.leftoverDisks[name] = true
		}
	}
	c.after(max(0, c.opts.AddressReleaseDelay), func() { c.releaseIPs(v) })
}

// halt leaves a VM in place, without its stock and quota.
func (c *Cloud) halt(v *vm, status Status) {
	c.setStatus(v, status)
	c.occupy(v, false)
	c.releaseEphemeralExternals(v)
}

// terminate carries out the VM's termination action.
func (c *Cloud) terminate(v *vm) {
	if v.spec.props.GetScheduling().GetInstanceTerminationAction() == "DELETE" {
		c.tearDown(v, c.opts.DeleteDuration)
	} else {
		c.halt(v, StatusTerminated)
	}
}

func (c *Cloud) systemEvent(v *vm, kind, message string) {
	op := c.newOperation(&v.zone.scope, "systemevent", "compute.instances."+kind, v.path(), v.id)
	op.systemMessage = message
	c.finish(op)
}

// attempt is one VM of an insert or bulkInsert.
type attempt struct {
	vm      *vm
	failure *failure
	op      *operation
}

// try claims what the VM needs, unless the call's fault or an existing name fails it.
func (c *Cloud) try(v *vm, injected *failure) *attempt {
	switch {
	case v.zone.vms.get(v.name) != nil:
		return &attempt{vm: v, failure: existsFailure(v.path())}
	case injected != nil:
		return &attempt{vm: v, failure: injected}
	}
	return &attempt{vm: v, failure: c.claim(v)}
}

// injectedFailures returns what the fault does to each VM.
func (k *call) injectedFailures() func(name string) *failure {
	f, only := k.fault.failure(), slices.Sorted(slices.Values(k.fault.OnlyVMs))
	return func(name string) *failure {
		if _, found := slices.BinarySearch(only, name); found || len(only) == 0 {
			return f
		}
		return nil
	}
}

// create makes the attempts' VMs visible, and later ends each one's operation.
func (c *Cloud) create(k *call, attempts []*attempt, boot bool) {
	for _, a := range attempts {
		v := a.vm
		v.requestID, v.creating, v.doomed = k.RequestID, true, a.failure != nil
		switch {
		case !v.doomed:
			c.publish(v)
			c.observe(MutationCreate, k, v)
		case c.opts.Lenient.HideFailedVMs || a.failure.code == codeAlreadyExists:
			v.gone = true
		default:
			c.publish(v)
		}
	}
	k.region.creating += len(attempts)
	c.after(c.opts.InsertDuration/2, func() {
		for _, a := range attempts {
			if a.vm.status == StatusProvisioning {
				c.setStatus(a.vm, StatusStaging)
			}
		}
	})
	c.after(c.opts.InsertDuration, func() {
		k.region.creating -= len(attempts)
		for _, a := range attempts {
			c.finishAttempt(a, boot)
		}
	})
}

func (c *Cloud) finishAttempt(a *attempt, boot bool) {
	v := a.vm
	v.creating = false
	switch {
	case v.doomed:
		c.remove(v)
	case v.gone || v.deleting:
		a.failure = goneFailure(v.path())
	case boot:
		c.setStatus(v, StatusRunning)
		if seconds := v.spec.props.GetScheduling().GetMaxRunDuration().GetSeconds(); seconds > 0 {
			v.ends = c.now.Add(time.Duration(seconds) * time.Second)
			c.after(v.ends.Sub(c.now), func() {
				if !v.gone && !v.deleting {
					c.terminate(v)
				}
			})
		}
	}
	c.finish(a.op, a.failure)
}
