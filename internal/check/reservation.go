package check

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/machine"
)

// reservation compares the table's reservation with the VMs that would use it.
func (c *tableCheck) reservation(ctx context.Context, vm gce.Shape) {
	r, ok := c.readReservation(ctx)
	if !ok {
		return
	}
	c.reserved = r
	name := "reservation " + c.Reservation.Name
	if mismatches := compareShapes(r, vm); len(mismatches) > 0 {
		c.fail(c.subject, name+" does not match the VMs: "+strings.Join(mismatches, "; "), "change machine_type or the template to match, or name another reservation")
		return
	}
	if !r.ByName {
		c.fail(c.subject, name+" is open to any matching VM, and such a one cannot be named", "remove reservation; the VMs will use it by themselves")
	}
	if r.Dormant(time.Now()) {
		c.warn(c.subject, name+" is a calendar reservation outside its window, so it gives no VMs now", "wait for its start; if it has ended, name another")
	} else if !r.Ready() {
		c.warn(c.subject, name+" is "+r.Status+", so it gives no VMs now", "wait until it is READY")
	}
	c.reservedCount(r, vm)
	switch {
	case c.placement == nil || c.placement.TPUTopology != "" || r.TakesOurPolicy():
	case len(r.Policies) == 0:
		c.warn(c.subject, name+" is not dense and has no placement policy, so VMs in it get none", "remove placement, or use a reservation that was made with a policy")
	case r.Policies[0] != c.placement.Policy:
		c.warn(c.subject, name+" has its own placement policy, "+r.Policies[0]+", which its VMs get instead", "remove placement, unless fallback entries need it")
	}
}

func (c *tableCheck) readReservation(ctx context.Context) (_ gce.ReservationInfo, ok bool) {
	ref, zone := *c.Reservation, c.zones[0]
	r, err := c.cloud.Reservation(ctx, zone, ref)
	if ref.Project != c.Project && c.mayNotRead(err, "compute.reservations.get in "+ref.Project) {
		return r, false
	}
	if gce.ClassOf(err) == gce.NotFound {
		for _, other := range c.regionZones {
			if _, err := c.cloud.Reservation(ctx, other, ref); err == nil {
				c.fail(c.subject, fmt.Sprintf("reservation %s is in %s, and the VMs are in %s", ref.Name, other, zone), c.zonesFix([]string{other}))
				return r, false
			}
		}
	}
	return r, c.read(err, "compute.reservations.get", "correct reservation; a shared one is projects/OWNER/reservations/NAME")
}

// compareShapes shows both sides of each difference.
func compareShapes(r gce.ReservationInfo, vm gce.Shape) (mismatches []string) {
	differ := func(what, reserved, wanted string) {
		if reserved != wanted {
			mismatches = append(mismatches, fmt.Sprintf("%s: it has %s, they have %s", what, cmp.Or(reserved, "none"), cmp.Or(wanted, "none")))
		}
	}
	// An aggregate reservation has no machine type, only a family.
	if r.TPUFamily != "" {
		if family, chips := machine.Of(vm.MachineType).TPU(); chips == 0 || !strings.HasSuffix(r.TPUFamily, "_"+family) {
			differ("TPU family", r.TPUFamily, cmp.Or(family, "none")+" ("+vm.MachineType+")")
		}
		return mismatches
	}
	differ("machine type", r.MachineType, vm.MachineType)
	// A reservation may leave out what comes with its machine type.
	if len(r.Accelerators) > 0 || !vm.BundledGPUs {
		differ("GPUs", describeGPUs(r.Accelerators), describeGPUs(vm.Accelerators))
	}
	if r.LocalSSDs > 0 || !vm.BundledSSDs {
		differ("local SSDs", strconv.Itoa(r.LocalSSDs), strconv.Itoa(vm.LocalSSDs))
	}
	platform := func(name string) string {
		if strings.EqualFold(name, "Automatic") || strings.EqualFold(name, "Any CPU Platform") {
			return ""
		}
		return name
	}
	differ("minimum CPU platform", platform(r.MinCPUPlatform), platform(vm.MinCPUPlatform))
	return mismatches
}

func describeGPUs(gpus []gce.Accelerator) string {
	var kinds []string
	for _, gpu := range gpus {
		kinds = append(kinds, fmt.Sprintf("%d %s", gpu.Count, gpu.Type))
	}
	return strings.Join(kinds, " and ")
}

// reservedCount reports a reservation that is too small, unless a later rung takes the rest.
func (c *tableCheck) reservedCount(r gce.ReservationInfo, vm gce.Shape) {
	fit, holds := r.Count, count(r.Count, "VM")
	if _, chips := machine.Of(vm.MachineType).TPU(); r.TPUFamily != "" {
		fit = r.Count / chips
		holds = fmt.Sprintf("%s, which is %s of %s", count(r.Count, "chip"), count(fit, "VM"), count(chips, "chip"))
	}
	problem := fmt.Sprintf("reservation %s holds %s, and there are %d", r.Ref.Name, holds, len(c.vms))
	switch {
	case fit >= len(c.vms):
	case fit == 0, c.set != nil && fit < c.set.SliceSize:
		c.fail(c.subject, problem, "enlarge the reservation, or name another")
	case c.hasOtherRungs:
	case fit < c.alwaysOn:
		c.fail(c.subject, fmt.Sprintf("%s, of which %d stay on", problem, c.alwaysOn), "keep fewer VMs on, or enlarge the reservation")
	default:
		c.warn(c.subject, problem, "lower max_nodes, or add a fallback for the rest")
	}
}
