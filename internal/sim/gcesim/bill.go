package gcesim

import (
	"cmp"
	"time"
)

// account is a VM's bill. It is kept from the VM's own states, and knows nothing of the catalog's SKUs.
type account struct {
	id        uint64
	name      string
	labels    map[string]string // as it was made
	spans     []billed
	meteredAt time.Time
	preempted bool
	ran       bool      // it was running when a call deleted it
	doomed    time.Time // by that call
	runs      int
	gone      bool
}

// billed is an amount that was run up evenly, or at once if it has no length.
type billed struct {
	from, until time.Time
	dollars     float64
	compute     bool
}

// Charge is what one VM has cost.
type Charge struct {
	ID      uint64
	Name    string
	Labels  map[string]string
	Dollars float64
	// Deleted is set if it ran once, until a call deleted it, and has gone.
	Deleted bool
	Doomed  time.Time // by that call
	Until   time.Time // it was billed
}

func machinePrice(m machineType, gpus []GPU) (dollars float64) {
	if m.tpuChips > 0 {
		return float64(m.tpuChips) * tpuPrice
	}
	for _, gpu := range gpus {
		dollars += float64(gpu.Count) * gpuPrices()[gpu.Type].price
	}
	if m.series == "a4" { // its GPUs' price has the rest
		return dollars
	}
	cores := float64(m.cpus)
	if m.sharedCPU {
		cores = float64(m.memoryMB) / 4096
	}
	return dollars + cores*corePrice + float64(m.memoryMB)/1024*gibPrice
}

// hourly returns what a VM costs in a state, beyond a reservation that it is in.
func (c *Cloud) hourly(v *vm, status Status) (compute, disks float64) {
	for _, d := range v.spec.props.GetDisks() {
		dollars, _ := monthlyDiskPrice(d.GetInitializeParams().GetDiskType())
		if d.GetType() == "SCRATCH" {
			compute += 375 * dollars / monthHours
		} else if d.GetSource() == "" {
			gb := cmp.Or(d.GetInitializeParams().GetDiskSizeGb(), imageGB)
			if disks += float64(gb) * dollars / monthHours; d.GetInitializeParams().GetDiskType() == hyperdisk {
				// By default it has 6 IOPS and 1.5 MB/s for each GiB on top of the free ones, up to its limits.
				disks += (float64(min(6*gb, 157000))*iopsPrice + float64(min(3*gb/2, 2260))*mbpsPrice) / monthHours
			}
		}
	}
	switch share := c.shareOf(v.spec.provisioning()); {
	case status == StatusSuspended && v.spec.machine.tpuChips == 0:
		return share * float64(v.spec.machine.memoryMB) / 1024 * gibPrice, disks
	case status == StatusRunning && v.reservation == nil:
		return share * (compute + machinePrice(v.spec.machine, v.spec.gpus())), disks
	}
	return 0, disks
}

// meter brings a VM's bill up to now. Call it before the VM's state or price changes.
func (c *Cloud) meter(v *vm) {
	a := v.account
	if a == nil || a.gone {
		return
	}
	compute, disks := c.hourly(v, v.status)
	hours := c.now.Sub(a.meteredAt).Hours()
	a.spans, a.meteredAt = append(a.spans, billed{a.meteredAt, c.now, compute * hours, true}, billed{a.meteredAt, c.now, disks * hours, false}), c.now
}

// endRun bills the rest of a first minute, unless Google has preempted a Spot VM in it, which is then free.
func (c *Cloud) endRun(v *vm) {
	a, short := v.account, time.Minute-c.now.Sub(v.started)
	switch compute, _ := c.hourly(v, StatusRunning); {
	case a == nil || short <= 0:
	case a.preempted && v.spec.provisioning() == Spot:
		for i, span := range a.spans {
			if span.compute && !span.from.Before(v.started) {
				a.spans[i].dollars = 0
			}
		}
	default:
		a.spans = append(a.spans, billed{c.now, c.now, compute * short.Hours(), true})
	}
}

// Bill returns what each VM has cost between two times, gone or not. What reservations cost is not in it.
func (c *Cloud) Bill(from, until time.Time) (charges []Charge) {
	c.do(func() {
		for _, v := range c.vms {
			c.meter(v)
		}
		for _, a := range c.accounts {
			charge := Charge{ID: a.id, Name: a.name, Labels: a.labels, Deleted: a.ran && a.runs == 1 && a.gone, Doomed: a.doomed, Until: a.meteredAt}
			for _, span := range a.spans {
				if length := span.until.Sub(span.from); length > 0 {
					outside := max(0, from.Sub(span.from)) + max(0, span.until.Sub(until))
					charge.Dollars += span.dollars * max(0, 1-float64(outside)/float64(length))
				} else if !span.from.Before(from) && !span.from.After(until) {
					charge.Dollars += span.dollars
				}
			}
			charges = append(charges, charge)
		}
	})
	return charges
}

// PerHour returns what the VMs that match cost, with those that are about to run as if they did.
func (c *Cloud) PerHour(match func(Charge) bool) (dollars float64) {
	c.do(func() {
		for _, a := range c.accounts {
			if v := c.vms[a.id]; v != nil && match(Charge{ID: a.id, Name: a.name, Labels: a.labels}) {
				status := v.status
				if status == StatusProvisioning || status == StatusStaging || status == StatusRepairing {
					status = StatusRunning
				}
				compute, disks := c.hourly(v, status)
				dollars += compute + disks
			}
		}
	})
	return dollars
}
