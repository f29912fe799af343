package contract

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/iam"
)

const unfinished = "(status = PENDING) OR (status = RUNNING)"

type assumption struct {
	name string
	test func(*project)
}

func assumptions() []assumption {
	return []assumption{
		{"resend", resend},
		{"new_attempt", newAttempt},
		{"delete_by_id", deleteByID},
		{"not_found", notFound},
		{"name_reuse", nameReuse},
		{"taken_name", takenName},
		{"rollback", rollback},
		{"bulk_ceiling", bulkCeiling},
		{"running_operations", runningOperations},
		{"listing", listing},
		{"labels", labels},
		{"address_reuse", addressReuse},
		{"unusable_addresses", unusableAddresses},
		{"beta_policy", betaPolicy},
		{"extended_memory", extendedMemory},
		{"permissions", permissions},
		{"least_role", leastRole},
		{"flex_start", flexStart},
		{"slices", tpuSlices},
		{"group_role", groupRole},
		{"safety_grants", safetyGrants},
		{"regional_bulk", regionalBulk},
		{"stockout_codes", stockoutCodes},
		{"clear_action", clearAction},
		{"spot_notice", spotNotice},
		{"tpu_reservation", tpuReservation},
		{"ai_zones", aiZones},
		{"prices", prices},
	}
}

func resend(p *project) {
	for short, send := range map[string]func(requestID string) (*compute.Operation, error){
		"single":   func(id string) (*compute.Operation, error) { return p.insert(p.vm("single"), id) },
		"zonal":    func(id string) (*compute.Operation, error) { return p.bulk(p.bulkBody(1, "zonal"), id) },
		"regional": func(id string) (*compute.Operation, error) { return p.regionalBulk(p.bulkBody(1, "regional"), id) },
	} {
		id := newID()
		first := p.accepted(send(id))
		during, after := p.done(send(id)), p.done(send(id))
		if during.Name() != first.Name() || after.Name() != first.Name() || first.Proto().GetClientOperationId() != id {
			p.Errorf("%s: request %s gave %v, %s and %s", short, id, first.Proto(), during.Name(), after.Name())
		}
		zones := slices.DeleteFunc(slices.Clone(p.zones), func(zone string) bool { return p.getIn(zone, short) == nil })
		if len(zones) != 1 {
			p.Errorf("%s: there are VMs in %v", short, zones)
		}
	}
}

func newAttempt(p *project) {
	p.create(p.vm("a"))
	if p.outcome(p.bulk(p.bulkBody(1, "a"), newID())) == nil {
		p.found("a call that made nothing reported no error")
	}
	p.done(p.remove(p.name("a")))
	p.done(p.bulk(p.bulkBody(1, "a"), newID()))
	if p.get("a") == nil {
		p.Errorf("the same body under a new requestId made no VM")
	}
}

func idOf(vm *computepb.Instance) string { return strconv.FormatUint(vm.GetId(), 10) }

func deleteByID(p *project) {
	old := p.create(p.vm("a"))
	p.done(p.remove(idOf(old)))
	successor := p.create(p.vm("a"))
	if err := p.outcome(p.remove(idOf(old))); status(err) != http.StatusNotFound {
		p.Errorf("a late delete gave %v", err)
	}
	if now := p.get("a"); now.GetId() != successor.GetId() || successor.GetId() == old.GetId() || now.GetStatus() != "RUNNING" {
		p.Errorf("VM %s was followed by %s, and now there is %v", idOf(old), idOf(successor), now)
	}
}

func notFound(p *project) {
	_, read := p.instances.Get(p.ctx, &computepb.GetInstanceRequest{Project: p.id, Zone: p.zone, Instance: p.name("none")})
	_, operation := p.zoneOps.Wait(p.ctx, &computepb.WaitZoneOperationRequest{Project: p.id, Zone: p.zone, Operation: "operation-" + p.prefix})
	for _, err := range []error{read, operation, p.outcome(p.remove(p.name("none")))} {
		if !because(err, "notFound") {
			p.Errorf("got %v", err)
		}
	}
}

func nameReuse(p *project) {
	old := p.create(p.vm("a"))
	deleting := p.accepted(p.remove(idOf(old)))
	if err := p.outcome(p.insert(p.vm("a"), newID())); err == nil {
		p.found("the name was free before the delete was seen to end")
		p.done(p.remove(p.name("a")))
	} else if !because(err, "alreadyExists", "RESOURCE_ALREADY_EXISTS", "resourceNotReady", "RESOURCE_NOT_READY") {
		p.Errorf("a create during the delete gave %v", err)
	}
	p.done(deleting, nil)
	p.create(p.vm("a")) // which the boot disk must not stand in the way of
}

// clash sends a bulk call for a name that is taken and one that is free, and returns its error.
func (p *project) clash(minCount int64) error {
	old := p.create(p.vm("taken"))
	op, err := p.bulk(p.bulkBody(minCount, "taken", "free"), newID())
	failure := p.outcome(op, err)
	if now := p.get("taken"); now.GetId() != old.GetId() || now.GetStatus() != "RUNNING" {
		p.Errorf("the VM that had the name is now %v", now)
	}
	explained := because(failure, "alreadyExists", "RESOURCE_ALREADY_EXISTS")
	if err == nil {
		for _, child := range p.operations(fmt.Sprintf("(operationGroupId = %q)", op.Proto().GetOperationGroupId())) {
			for _, cause := range child.GetError().GetErrors() {
				explained = explained || cause.GetCode() == "RESOURCE_ALREADY_EXISTS" && lastSegment(child.GetTargetLink()) == old.GetName()
			}
		}
	}
	if !explained {
		p.Errorf("nothing says that the name exists; the call gave %v", failure)
	}
	return failure
}

func takenName(p *project) {
	if err := p.clash(1); p.get("free") == nil {
		p.Errorf("the free name got no VM; the call gave %v", err)
	}
}

func rollback(p *project) {
	if err := p.clash(2); err == nil || p.get("free") != nil {
		p.Errorf("the call gave %v, and left %v", err, p.get("free"))
	}
}

func bulkCeiling(p *project) {
	const documented = 10
	for i := range documented + 1 {
		_, err := p.bulk(p.bulkBody(1, "n"+strconv.Itoa(i)), newID())
		if err != nil && !because(err, "rateLimitExceeded") {
			p.Fatalf("call %d gave %v", i+1, err)
		}
		if err != nil {
			p.found("call %d was refused; consider compute.max_running_bulk_inserts", i+1)
		}
	}
	for _, err := range p.awaitAll() {
		p.Errorf("an accepted call gave %v", err)
	}
}

func runningOperations(p *project) {
	id := newID()
	op := p.accepted(p.insert(p.vm("a"), id))
	listed := func() bool {
		return slices.ContainsFunc(p.operations(unfinished), func(other *computepb.Operation) bool {
			return other.GetClientOperationId() == id && other.GetOperationType() == "insert" && lastSegment(other.GetTargetLink()) == p.name("a")
		})
	}
	if !listed() {
		p.Errorf("an insert that has just been accepted is not listed as unfinished")
	}
	p.done(op, nil)
	p.within(time.Minute, "a finished insert leaves the list", func() bool { return !listed() })
}

func listing(p *project) {
	made := p.create(p.vm("ours"))
	other := p.vm("other")
	other.Labels[testLabel] += "x"
	p.create(other)
	var listed []gce.Instance
	p.within(5*time.Minute, "a new VM is listed", func() bool {
		p.must(p.client.List(p.ctx, gce.Zone{Project: p.id, Name: p.zone}, gce.Label{Key: testLabel, Value: p.prefix}, func(vm gce.Instance) { listed = append(listed, vm) }))
		return len(listed) > 0
	})
	vm := listed[0]
	if len(listed) != 1 || vm.ID != made.GetId() || vm.MachineType != "e2-micro" || vm.IP != made.GetNetworkInterfaces()[0].GetNetworkIP() || vm.Created.IsZero() {
		p.Errorf("listed %+v for %v", listed, made)
	}
}

func labels(p *project) {
	vm := p.vm("a")
	for i := len(vm.Labels); i < 64; i++ {
		vm.Labels[fmt.Sprintf("k_-%060d", i)] = fmt.Sprintf("0_-z%059d", i)
	}
	if made := p.create(vm); len(made.GetLabels()) < 64 {
		p.Errorf("it has %d labels", len(made.GetLabels()))
	}
}

func addressReuse(p *project) {
	holder := p.create(p.vm("holder"))
	next := p.vm("next")
	next.NetworkInterfaces[0].NetworkIP = holder.GetNetworkInterfaces()[0].NetworkIP
	free := func() bool {
		err := p.outcome(p.insert(next, newID()))
		if !because(err, "IP_IN_USE_BY_ANOTHER_RESOURCE") {
			p.must(err)
		}
		return err == nil
	}
	if free() {
		p.Fatalf("two VMs have one address")
	}
	p.done(p.remove(holder.GetName()))
	p.within(time.Minute, "a deleted VM's address is free", free)
}

func unusableAddresses(p *project) {
	subnet, err := p.client.Subnet(p.ctx, p.subnetRef())
	p.must(err)
	first := subnet.Range.Addr()
	bytes := first.As4()
	for bit := subnet.Range.Bits(); bit < 32; bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	last := netip.AddrFrom4(bytes)
	for i, ip := range []netip.Addr{first, first.Next(), last.Prev(), last} {
		if err := p.outcome(p.reserve("edge"+strconv.Itoa(i), ip.String())); status(err) != http.StatusBadRequest {
			p.Errorf("reserving %s in %s gave %v", ip, subnet.Range, err)
		}
	}
	inside := last.Prev().Prev().String()
	p.done(p.reserve("inside", inside))
	vm := p.vm("a")
	vm.NetworkInterfaces[0].NetworkIP = &inside
	p.create(vm) // a reserved address is asked for by its number
}

func betaPolicy(p *project) {
	policy := gce.Policy{Project: p.id, Region: p.region, Name: p.name("policy"), Cluster: "test", Nodeset: "test"}
	p.must(p.client.CreatePolicy(p.ctx, policy, config.Placement{Type: config.Compact, MaxDistance: 2}))
	for _, short := range []string{"first", "later"} {
		body := p.bulkBody(1, short)
		vm := body.InstanceProperties
		vm.MachineType, vm.ResourcePolicies, vm.Scheduling.OnHostMaintenance = new("c2-standard-4"), []string{policy.Name}, new("TERMINATE")
		p.done(p.bulk(body, newID()))
	}
	if err := p.client.DeletePolicy(p.ctx, "test", policy); gce.ClassOf(err) != gce.InUse {
		p.Errorf("deleting a policy in use gave %v", err)
	}
}

func extendedMemory(p *project) {
	kind, err := p.client.MachineType(p.ctx, p.id, p.zone, "n2-custom-2-20480-ext")
	if err != nil || kind.CPUs != 2 || kind.MemoryMB != 20480 {
		p.Errorf("got %+v, %v", kind, err)
	}
}

// permissions relies on Google refusing a name that is no permission.
func permissions(p *project) {
	var named []string
	for _, row := range iam.Table() {
		named = append(named, row.Permissions...)
	}
	slices.Sort(named)
	lacking, err := p.client.Lacking(p.ctx, gce.ProjectResource(p.id), slices.Compact(named))
	p.must(err)
	onSubnet, err := p.client.Lacking(p.ctx, gce.Resource(p.subnetRef().String()), []string{"compute.subnetworks.use"})
	p.must(err)
	if slices.Contains(lacking, "compute.instances.create") || len(onSubnet) > 0 {
		p.Errorf("the account that makes these tests' VMs is said to lack %v and %v", lacking, onSubnet)
	}
	if quotas, err := p.client.Allowances(p.ctx, p.id, p.region); err != nil || quotas["CPUS"].Limit == 0 {
		p.Errorf("the region's quotas are %v, %v", quotas, err)
	}
}
