package contract

import (
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/iam"
)

func flexStart(p *project) {
	for _, vm := range p.roundTrip(p.client, p.flexOrder()) {
		if !vm.FlexStart || vm.Outlook == nil || vm.Outlook.Ends.IsZero() || time.Until(vm.Outlook.Ends) > time.Hour {
			p.Errorf("the VM shows flex-start as %t, and its end as %+v", vm.FlexStart, vm.Outlook)
		}
	}
	p.wantNoGroups()
}

func tpuSlices(p *project) {
	t := p.tpuTemplate()
	for _, provisioning := range []config.Provisioning{config.Spot, config.FlexStart} {
		p.roundTrip(p.client, p.sliceOrder(t, provisioning))
	}
	p.wantNoGroups()
}

func (p *project) wantNoGroups() {
	p.within(time.Minute, "the groups' templates and policies are gone", func() bool {
		all, err := p.client.MIGs(p.ctx, p.id, p.region)
		p.must(err)
		return !slices.ContainsFunc(all, func(m gce.MIG) bool { return m.Cluster == p.prefix })
	})
}

// leastRole makes the calls of a plain nodeset's life.
func leastRole(p *project) {
	ref := p.template("plain", asItIs).Ref
	c := p.clientWith(iam.LeastRole()...)
	if c == nil {
		return
	}
	t, err := c.Template(p.ctx, ref)
	p.must(err)
	_, err = c.MachineType(p.ctx, p.id, p.zone, t.MachineType)
	p.must(err)
	_, err = c.Subnet(p.ctx, p.subnetRef())
	p.must(err)
	cr := p.order("plain", 2, t.With(p.machine("", "")))
	cr.Zones, err = c.Zones(p.ctx, p.id, p.region)
	p.must(err)
	cr.Zones = gce.UsualZones(cr.Zones)
	vms, failure := p.buy(c, cr)
	if failure != nil {
		p.Fatalf("refused: %v", failure)
	}
	p.must(c.List(p.ctx, vms[0].Location(), gce.Label{Key: testLabel, Value: p.prefix}, func(gce.Instance) {}))
	_, err = c.Leases(p.ctx, p.id, cr.Zones)
	p.must(err)
	p.must(c.Relabel(p.ctx, vms[0].Ref, map[string]string{"edited": "yes"}))
	if _, err := c.ConsoleTail(p.ctx, vms[0].Ref, 100); gce.ClassOf(err) == gce.Denied {
		p.Errorf("%v", err)
	}
	p.must(p.giveBack(p.ctx, c, cr, vms))
}

func groupUses() []iam.Use { return append(iam.LeastRole(), iam.Groups, iam.Policy, iam.Placement) }

func groupRole(p *project) {
	orders := []gce.Creation{p.flexOrder(), p.sliceOrder(p.tpuTemplate(), config.Spot)}
	if c := p.clientWith(append(groupUses(), iam.GroupsPerhaps, iam.SlicesPerhaps)...); c != nil {
		for _, cr := range orders {
			p.roundTrip(c, cr)
		}
		_, err := c.MIGs(p.ctx, p.id, p.region)
		p.must(err)
	}
}

func safetyGrants(p *project) {
	orders := []gce.Creation{p.flexOrder(), p.sliceOrder(p.tpuTemplate(), config.Spot)}
	c := p.clientWith(groupUses()...)
	for i := 0; c != nil && i < len(orders); i++ {
		what := []string{"flex-start", "a slice"}[i]
		vms, failure := p.buy(c, orders[i])
		switch {
		case failure == nil:
			p.found("%s needs none of them", what)
		case failure.Class == gce.Denied:
			p.found("%s needs more: %v", what, failure)
		default:
			p.cannotSettle("%s: %v", what, failure)
		}
		p.must(p.giveBack(p.ctx, p.client, orders[i], vms))
	}
}

// regionalBulk names a reservation that does not exist, so that no VM can come.
func regionalBulk(p *project) {
	t := p.template("plain", asItIs)
	for i, machineType := range []string{"a3-highgpu-8g", "a3-megagpu-8g", "a3-ultragpu-8g", "a4-highgpu-8g", "g2-standard-4", tpuType} {
		m := p.machine(machineType, "")
		m.Reservation = &config.ReservationRef{Project: p.id, Name: p.prefix}
		cr := p.order(string(rune('a'+i)), 1, t.With(m))
		cr.Zones = gce.UsualZones(p.zones)
		switch _, failure := p.buy(p.client, cr); {
		case failure == nil:
			p.Errorf("%s came from a reservation that does not exist", machineType)
		case failure.RefusesRegion():
			p.found("%s must be asked for by zone", machineType)
		case strings.Contains(strings.ToLower(failure.Message), "scope"):
			p.Errorf("%s is refused in words that the daemon does not know: %v", machineType, failure)
		default:
			p.found("%s is refused only for this: %v", machineType, failure)
		}
	}
}

// stockoutCodes asks for something scarce, since a stockout cannot be ordered.
func stockoutCodes(p *project) {
	b := p.template("plain", asItIs).With(p.machine("a2-highgpu-1g", config.Spot))
	for _, zone := range gce.UsualZones(p.zones) {
		cr := p.order(zone[len(p.region)+1:], 1, b)
		cr.Zones = []string{zone}
		accepted := false
		cr.Accepted = func(gce.Operation, []string) { accepted = true }
		vms, failure := p.buy(p.client, cr)
		p.must(p.giveBack(p.ctx, p.client, cr, vms))
		if failure != nil && failure.Class == gce.Stockout {
			p.found("%s, in %s", failure.Code, map[bool]string{true: "the operation", false: "the reply"}[accepted])
			return
		}
	}
	p.cannotSettle("no zone was short of Spot A100s, or the project has no quota for one")
}

func clearAction(p *project) {
	t := p.template("spot", func(vm *computepb.InstanceProperties) {
		vm.Scheduling = &computepb.Scheduling{
			ProvisioningModel: new("SPOT"), Preemptible: new(true), AutomaticRestart: new(false), OnHostMaintenance: new("TERMINATE"), InstanceTerminationAction: new("DELETE"),
		}
	})
	for _, vm := range p.roundTrip(p.client, p.order("standard", 1, t.With(p.machine("", config.Standard)))) {
		if vm.Spot {
			p.Errorf("the VM is a Spot VM")
		}
	}
}

func spotNotice(p *project) {
	p.roundTrip(p.client, p.order("noticed", 1, p.template("plain", asItIs).With(p.machine("", config.Spot))))
}

func tpuReservation(p *project) {
	if p.reservation == "" {
		p.cannotSettle("it takes GCE_TPU_RESERVATION")
		return
	}
	m, t := p.machine(tpuType, ""), p.tpuTemplate()
	m.Reservation = &config.ReservationRef{Project: p.id, Name: p.reservation}
	r, err := p.client.Reservation(p.ctx, p.tpuZone, *m.Reservation)
	p.must(err)
	for i, try := range []string{"first", "second"} {
		r.OtherModel = i > 0
		cr := p.grouped(try, p.tpuZone, t.With(m).Placed(twoHosts()).In(r), true)
		vms, failure := p.buy(p.client, cr)
		p.must(p.giveBack(p.ctx, p.client, cr, vms))
		switch {
		case failure == nil:
			p.found("with dense %t and calendar %t, the %s provisioning model is taken", r.Dense, r.Calendar, try)
			return
		case isShortage(failure):
			p.cannotSettle("%v", failure)
			return
		case r.OtherModel || !failure.RefusesModel():
			p.Fatalf("the %s try is refused: %v", try, failure)
		}
	}
}

func aiZones(p *project) {
	const region, zone = "us-south1", "us-south1-ai1b"
	zones, err := p.client.Zones(p.ctx, p.id, region)
	p.must(err)
	_, err = p.client.MachineType(p.ctx, p.id, zone, "e2-micro")
	switch listed := slices.Contains(zones, zone); {
	case listed:
		p.found("%s is listed", zone)
	case err == nil:
		p.found("%s answers, and is not listed", zone)
	default:
		p.cannotSettle("%s is not listed, and may be closed to the project: %v", zone, err)
	}
	for _, usual := range gce.UsualZones(zones) {
		if len(usual) != len(region+"-a") {
			p.Errorf("%s would be used without being named", usual)
		}
	}
}
