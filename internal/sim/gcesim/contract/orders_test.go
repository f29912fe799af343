package contract

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

const (
	plainImage = "projects/debian-cloud/global/images/family/debian-13"
	tpuImage   = "projects/ubuntu-os-accelerator-images/global/images/family/ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e"
	tpuType    = "ct6e-standard-4t"
	queueWait  = 5 * time.Minute
)

// template makes a regional template of the tests' usual VM, and reads it as the daemon does.
func (p *project) template(short string, edit func(*computepb.InstanceProperties)) *gce.Template {
	p.Helper()
	properties := p.bulkBody(1, short).InstanceProperties
	edit(properties)
	p.done(p.note(p.templates.Insert(p.ctx, &computepb.InsertRegionInstanceTemplateRequest{
		Project: p.id, Region: p.region, InstanceTemplateResource: &computepb.InstanceTemplate{Name: new(p.name(short)), Properties: properties},
	})))
	t, err := p.client.Template(p.ctx, config.TemplateRef{Project: p.id, Region: p.region, Name: p.name(short)})
	p.must(err)
	return t
}

func asItIs(*computepb.InstanceProperties) {}

// order is the daemon's order for some VMs in the test's zone.
func (p *project) order(short string, count int, b *gce.Blueprint) gce.Creation {
	cr := gce.Creation{
		Order:     gce.Order{RequestID: newID(), Project: p.id, Region: p.region, Zones: []string{p.zone}, Together: true},
		Blueprint: b, Labels: map[string]string{testLabel: p.prefix},
	}
	for i := range count {
		cr.Names = append(cr.Names, p.name(short+"-"+strconv.Itoa(i)))
	}
	return cr
}

// grouped is an order for two VMs through an instance group.
func (p *project) grouped(short, zone string, b *gce.Blueprint, whole bool) gce.Creation {
	cr := p.order(short, 2, b)
	cr.MIG = &gce.MIG{Name: gce.NewMIGName(newID(), whole), Project: p.id, Zone: zone, Cluster: p.prefix, Nodeset: "test"}
	cr.RequestID, cr.Zones = string(cr.MIG.Name), []string{zone}
	if b.Queues() {
		cr.Queue = &gce.Queue{RunFor: config.ShortestRun, MaxWait: queueWait, Waiting: func(_ time.Time, why *gce.Error) {
			p.found("%s waits: %s", short, cmp.Or(why, &gce.Error{Message: "no reason is given"}))
		}}
	}
	p.groups = append(p.groups, cr)
	return cr
}

func (p *project) machine(machineType string, provisioning config.Provisioning) config.Machine {
	return config.Machine{Project: p.id, Region: p.region, MachineType: machineType, Provisioning: provisioning, PreemptionNotice: true}
}

func (p *project) flexOrder() gce.Creation {
	return p.grouped("flex", p.zone, p.template("flex", asItIs).With(p.machine("g2-standard-4", config.FlexStart)), false)
}

func (p *project) tpuTemplate() *gce.Template {
	return p.template("tpu", func(vm *computepb.InstanceProperties) {
		vm.MachineType, vm.Scheduling = new(tpuType), &computepb.Scheduling{OnHostMaintenance: new("TERMINATE")}
		vm.Disks[0].InitializeParams.SourceImage = new(tpuImage)
	})
}

func twoHosts() *config.Placement { return &config.Placement{Type: config.Compact, TPUTopology: "2x4"} }

func (p *project) sliceOrder(t *gce.Template, provisioning config.Provisioning) gce.Creation {
	return p.grouped(string(provisioning), p.tpuZone, t.With(p.machine(tpuType, provisioning)).Placed(twoHosts()), true)
}

// buy sends an order, and returns its VMs and the first failure.
func (p *project) buy(c *gce.Client, cr gce.Creation) (vms []gce.Instance, failure *gce.Error) {
	outcomes := c.Create(p.ctx, cr)
	for _, name := range cr.Names {
		if failure = cmp.Or(failure, outcomes[name].Err); outcomes[name].VM != nil {
			vms = append(vms, *outcomes[name].VM)
		}
	}
	if failure == nil && len(vms) != len(cr.Names) {
		p.Fatalf("%d of %d VMs have come, and no error", len(vms), len(cr.Names))
	}
	if failure.Unrecognised() {
		p.Errorf("this code is new to the daemon: %v", failure)
	}
	return vms, failure
}

// giveBack deletes as the daemon does, and returns the first failure.
func (p *project) giveBack(ctx context.Context, c *gce.Client, cr gce.Creation, vms []gce.Instance) error {
	var doomed []gce.Doomed
	for _, vm := range vms {
		doomed = append(doomed, gce.Doomed{Ref: vm.Ref, MIG: vm.MIG})
	}
	results := make([]error, len(doomed))
	c.Delete(ctx, gce.Label{Key: testLabel, Value: p.prefix}, doomed, func(vm gce.Ref, err error) {
		results[slices.IndexFunc(doomed, func(d gce.Doomed) bool { return d.Ref == vm })] = err
	})
	if err := cmp.Or(results...); err != nil || cr.MIG == nil {
		return err
	}
	return c.DeleteMIG(ctx, *cr.MIG)
}

// isShortage reports whether a failure is about the project or the day, and not about what we sent.
func isShortage(e *gce.Error) bool {
	return e != nil && (e.Class == gce.Stockout || e.Class == gce.Quota || e.Class == gce.Queued || strings.Contains(e.Message, "machineTypes/"))
}

// roundTrip wants an order's VMs to come and go, and returns what they were.
func (p *project) roundTrip(c *gce.Client, cr gce.Creation) []gce.Instance {
	p.Helper()
	vms, failure := p.buy(c, cr)
	if isShortage(failure) {
		p.cannotSettle("the request was taken, and no VM came: %v", failure)
	} else if failure != nil {
		p.Errorf("refused: %v", failure)
	}
	p.must(p.giveBack(p.ctx, c, cr, vms))
	return vms
}
