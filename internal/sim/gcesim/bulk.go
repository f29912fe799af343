package gcesim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

const maxBulkCount = 5000

// bulkProgress is one zone's entry in perLocationStatus.
type bulkProgress struct {
	status                           string
	target, created, failed, deleted int32
}

func bulkMetadata(locations map[string]*bulkProgress) *computepb.InstancesBulkInsertOperationMetadata {
	out := map[string]*computepb.BulkInsertOperationStatus{}
	for zone, p := range locations {
		out["zones/"+zone] = &computepb.BulkInsertOperationStatus{
			Status: new(p.status), TargetVmCount: optional(p.target), CreatedVmCount: optional(p.created),
			FailedToCreateVmCount: optional(p.failed), DeletedVmCount: optional(p.deleted),
		}
	}
	return &computepb.InstancesBulkInsertOperationMetadata{PerLocationStatus: out}
}

func (c *Cloud) bulkInsert(k *call) (proto.Message, *refusal) {
	body := k.body.(*computepb.BulkInsertInstanceResource)
	names, minCount, refused := bulkNames(k, body)
	if refused != nil {
		return nil, refused
	}
	props, refused := c.merged(k, body.GetSourceInstanceTemplate(), body.GetInstanceProperties())
	if refused != nil {
		return nil, refused
	}
	if refused := cmp.Or(checkBulkProperties(k, body, props), c.admit(k, "bulkInsert", c.opts.Limits.BulkInserts, len(names))); refused != nil {
		return nil, refused
	}
	if strings.Contains(props.GetMachineType(), "/") {
		return c.finishLater(c.startBulk(k), &failure{code: codeInternal, message: "Internal error. Please try again or contact Google Support."}, nil)
	}
	s, refused := c.newSpec(k.region, props)
	if refused != nil {
		return nil, refused
	}
	if refused := c.authorizeVMs(k, s); refused != nil {
		return nil, refused
	}
	chooser, refused := c.newZoneChooser(k, s, body.GetLocationPolicy(), minCount)
	if refused != nil {
		return nil, refused
	}
	if f := k.fault.failure(); f != nil && len(k.fault.OnlyVMs) == 0 {
		return c.finishLater(c.startBulk(k), f, nil)
	}
	return c.runBulk(k, c.planBulk(k, s, names, chooser), minCount)
}

func bulkNames(k *call, body *computepb.BulkInsertInstanceResource) (names []string, minCount int, refused *refusal) {
	names = slices.Clone(k.Names)
	count := int64(len(names))
	if body.Count != nil {
		count = body.GetCount()
	}
	least := count
	if body.MinCount != nil {
		least = body.GetMinCount()
	}
	switch pattern := body.GetNamePattern(); {
	case (pattern == "") == (len(names) == 0):
		refused = invalid("resource.namePattern", pattern, "Exactly one of namePattern and perInstanceProperties must be given.")
	case count < 1 || count > maxBulkCount:
		refused = invalid("resource.count", strconv.FormatInt(count, 10), "Must be between 1 and 5000.")
	case least < 1 || least > count:
		refused = invalid("resource.minCount", strconv.FormatInt(least, 10), "Must be between 1 and count.")
	case pattern != "":
		names, refused = expandPattern(k.region, pattern, int(count))
	case count != int64(len(names)):
		refused = invalid("resource.count", strconv.FormatInt(count, 10), "Must equal the number of perInstanceProperties.")
	}
	for _, name := range names {
		refused = cmp.Or(refused, checkName("resource.perInstanceProperties", name), checkHostname(body.GetPerInstanceProperties()[name].GetHostname()))
	}
	return names, int(least), refused
}

// expandPattern numbers the names, passing over those in use.
func expandPattern(r *region, pattern string, count int) ([]string, *refusal) {
	prefix, rest := cutAtAny(pattern, "#")
	suffix := strings.TrimLeft(rest, "#")
	width := len(rest) - len(suffix)
	var names []string
	for n := 1; len(names) < count; n++ {
		if len(strconv.Itoa(n)) > width {
			return nil, invalid("resource.namePattern", pattern, "The pattern has too few placeholders for the count.")
		}
		if name := fmt.Sprintf("%s%0*d%s", prefix, width, n, suffix); r.findVM(name) == nil {
			names = append(names, name)
		}
	}
	return names, nil
}

func (r *region) findVM(name string) *vm {
	for _, z := range r.zones {
		if v := z.vms.get(name); v != nil {
			return v
		}
	}
	return nil
}

func checkBulkProperties(k *call, body *computepb.BulkInsertInstanceResource, props *computepb.InstanceProperties) *refusal {
	if k.zone != nil && body.LocationPolicy != nil {
		return invalid("resource.locationPolicy", "", "A location policy is only valid in a regional request.")
	}
	if body.InstanceFlexibilityPolicy != nil {
		return invalid("resource.instanceFlexibilityPolicy", "", "The simulator does not support instance flexibility.")
	}
	for _, nic := range props.GetNetworkInterfaces() {
		static := nic.GetNetworkIP()
		for _, access := range nic.GetAccessConfigs() {
			static = cmp.Or(static, access.GetNatIP())
		}
		if static != "" {
			return invalid("resource.instanceProperties.networkInterfaces", static, "Static IP addresses are not supported in bulk insert.")
		}
	}
	for _, disk := range props.GetDisks() {
		if disk.GetDiskEncryptionKey().GetRawKey() != "" || (disk.GetBoot() && disk.GetInitializeParams().GetSourceSnapshot() != "") {
			return invalid("resource.instanceProperties.disks", "", "Customer-supplied keys and boot disks from snapshots are not supported in bulk insert.")
		}
	}
	if len(props.GetScheduling().GetNodeAffinities()) > 0 {
		return invalid("resource.instanceProperties.scheduling.nodeAffinities", "", "Sole-tenant affinity is not supported in bulk insert.")
	}
	return nil
}

// planBulk gives each name a zone, and claims what fits. Nothing is visible yet.
func (c *Cloud) planBulk(k *call, s *spec, names []string, chooser *zoneChooser) []*attempt {
	c.rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	perInstance := k.body.(*computepb.BulkInsertInstanceResource).GetPerInstanceProperties()
	injected := k.injectedFailures()
	attempts := make([]*attempt, 0, len(names))
	for _, name := range names {
		z := chooser.next(func(z *zone) bool { return c.shortage(s, z) == nil })
		if z == nil {
			break
		}
		if c.opts.Lenient.RegionalNameCheck && k.zone == nil {
			if existing := k.region.findVM(name); existing != nil {
				z = existing.zone
			}
		}
		v := c.newVM(s, z, name)
		v.hostname = perInstance[name].GetHostname()
		attempts = append(attempts, c.try(v, injected(name)))
	}
	return attempts
}

func (c *Cloud) startBulk(k *call) *operation {
	op := c.startOperation(k, "bulkInsert", k.project.path, 0)
	op.groupID = strconv.FormatUint(c.newID(), 10)
	op.locations = map[string]*bulkProgress{}
	return op
}

func (a *attempt) succeeded() bool { return a.failure == nil }
func (a *attempt) short() bool     { return a.failure != nil && a.failure.upFront != nil }

func winners(attempts []*attempt) []*vm {
	var vms []*vm
	for _, a := range attempts {
		if a.succeeded() {
			vms = append(vms, a.vm)
		}
	}
	return vms
}

func (c *Cloud) runBulk(k *call, attempts []*attempt, minCount int) (proto.Message, *refusal) {
	won := winners(attempts)
	enough := len(won) >= minCount
	if i := slices.IndexFunc(attempts, (*attempt).short); i >= 0 && !enough && c.opts.Shortage != ShortageRollsBack {
		for _, v := range won {
			c.unclaim(v)
			c.releaseIPs(v)
		}
		if c.opts.Shortage == ShortageInReply {
			return nil, attempts[i].failure.upFront
		}
		return c.finishLater(c.startBulk(k), attempts[i].failure, nil)
	}
	if enough && !c.opts.Lenient.ExplainEveryVM {
		attempts = slices.DeleteFunc(attempts, (*attempt).short)
	}
	parent := c.startBulk(k)
	for _, a := range attempts {
		z := a.vm.zone
		a.op = c.newOperation(&z.scope, "operation", "insert", a.vm.path(), a.vm.id)
		a.op.groupID = parent.groupID
		if c.opts.Lenient.ChildRequestIDs {
			a.op.requestID = k.RequestID
		}
		if parent.locations[z.name] == nil {
			parent.locations[z.name] = &bulkProgress{status: "CREATING"}
		}
		parent.locations[z.name].target++
	}
	c.create(k, attempts, enough || !c.opts.Lenient.QuietRollback)
	c.after(c.opts.InsertDuration, func() { c.concludeBulk(parent, attempts, minCount, enough) })
	return c.operationProto(parent), nil
}

// concludeBulk runs once every per-VM operation has ended.
func (c *Cloud) concludeBulk(parent *operation, attempts []*attempt, minCount int, enough bool) {
	var failures []*failure
	if !enough {
		failures = append(failures, &failure{code: codeMinCount, message: fmt.Sprintf("Requested minimum count of %d VMs could not be created.", minCount)})
	}
	for _, a := range attempts {
		progress := parent.locations[a.vm.zone.name]
		if a.succeeded() {
			progress.created++
			continue
		}
		progress.failed++
		told := a.failure.code == codeAlreadyExists || (!enough && !c.opts.OmitBulkCause)
		if told && !slices.ContainsFunc(failures, func(f *failure) bool { return f.code == a.failure.code }) {
			failures = append(failures, a.failure)
		}
	}
	setStatus := func(status string) {
		for _, progress := range parent.locations {
			progress.status = status
		}
	}
	won := winners(attempts)
	if enough || len(won) == 0 {
		setStatus("DONE")
		c.finish(parent, failures...)
		return
	}
	setStatus("ROLLING_BACK")
	half := c.opts.DeleteDuration / 2
	c.after(half, func() {
		for _, v := range won {
			c.tearDown(v, half)
		}
		c.after(half, func() {
			for _, v := range won {
				c.remove(v) // even one whose own, slower delete is under way
				parent.locations[v.zone.name].deleted++
			}
			setStatus("DONE")
			c.finish(parent, failures...)
		})
	})
}
