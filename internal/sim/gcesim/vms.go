package gcesim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// ErrNoVM reports an id that no VM has, or has any longer.
var ErrNoVM = errors.New("gcesim: no such VM")

// VM is a copy of a VM's state, and the argument of AddVM.
type VM struct {
	Project, Zone, Name string
	ID                  uint64
	// IP is the first NIC's internal address.
	IP               string
	MachineType      string
	Status           Status
	Labels, Metadata map[string]string
	Tags             []string
	NICs             []NIC
	Disks            []Disk
	GPUs             []GPU
	Scheduling       Scheduling
	// Policy and Reservation are as in a Template.
	Policy, Reservation string
	Hostname            string
	Created             time.Time
	// RequestID is that of the call that created it.
	RequestID          string
	DeletionProtection bool
	// Deleting is set once it is on its way out.
	Deleting bool
	// Doomed is set if it is visible only until its insert fails.
	Doomed bool
	// MIG names its group, and Ends is when its run duration does.
	MIG  string
	Ends time.Time
	// Fault is "BEHAVIOR: description" once its host has been reported.
	Fault string
}

func (v *vm) snapshot() VM {
	s := v.spec
	sched := s.props.GetScheduling()
	out := VM{
		Project: v.zone.project.name, Zone: v.zone.name, Name: v.name, ID: v.id, MachineType: s.machine.name, Status: v.status,
		Labels: maps.Clone(v.labels), Tags: slices.Clone(s.props.GetTags().GetItems()), GPUs: s.gpus(),
		Scheduling: Scheduling{s.provisioning(), sched.GetInstanceTerminationAction(), sched.GetOnHostMaintenance(), time.Duration(sched.GetPreemptionNoticeDuration().GetSeconds()) * time.Second},
		Hostname:   v.hostname, Created: v.created, RequestID: v.requestID,
		DeletionProtection: v.protected, Deleting: v.deleting, Doomed: v.doomed, Ends: v.ends, Fault: v.fault,
	}
	if v.mig != nil {
		out.MIG = v.mig.name
	} else if v.group != nil {
		out.MIG = v.group.name
	}
	out.IP, _ = v.nicIPs(0)
	for _, item := range s.props.GetMetadata().GetItems() {
		if out.Metadata == nil {
			out.Metadata = map[string]string{}
		}
		out.Metadata[item.GetKey()] = item.GetValue()
	}
	for i, n := range s.nics {
		nic := NIC{
			Project: n.subnet.Project, Region: n.subnet.Region, Network: n.subnet.Network, Subnet: n.subnet.Name,
			Type: n.config.GetNicType(), StackType: n.config.GetStackType(), QueueCount: int(n.config.GetQueueCount()),
		}
		nic.IP, nic.ExternalIP = v.nicIPs(i)
		for _, access := range n.config.GetAccessConfigs() {
			nic.External, nic.NetworkTier = true, cmp.Or(access.GetNetworkTier(), premiumTier)
		}
		for _, alias := range n.config.GetAliasIpRanges() {
			nic.AliasRanges = append(nic.AliasRanges, alias.GetIpCidrRange())
		}
		out.NICs = append(out.NICs, nic)
	}
	for i, d := range s.props.GetDisks() {
		params := d.GetInitializeParams()
		out.Disks = append(out.Disks, Disk{
			Type: params.GetDiskType(), Image: params.GetSourceImage(), SizeGB: int(params.GetDiskSizeGb()),
			Labels: maps.Clone(v.labelsOfDisk(i)), LocalSSD: d.GetType() == "SCRATCH", Keep: !d.GetAutoDelete(),
		})
	}
	if s.policy != nil {
		out.Policy = s.policy.Name
	}
	if s.reservation != nil {
		out.Reservation = s.reservation.text
	}
	return out
}

// VMs returns every VM, listed yet or not, by project, zone and name. One that is PENDING is none yet.
func (c *Cloud) VMs() (all []VM) {
	c.do(func() {
		all = slices.Grow(all, len(c.vms))
		for _, p := range sortedValues(c.projects) {
			for _, z := range sortedValues(p.zones) {
				for _, v := range z.vms.all() {
					if v.status != StatusPending {
						all = append(all, v.snapshot())
					}
				}
			}
		}
	})
	return all
}

// FindVM returns a VM of that name, in any project and zone.
func (c *Cloud) FindVM(name string) (found VM, ok bool) {
	c.do(func() {
		for _, r := range c.allRegions() {
			if v := r.findVM(name); v != nil && v.status != StatusPending {
				found, ok = v.snapshot(), true
				return
			}
		}
	})
	return found, ok
}

// AddVM adds a VM at once, whatever the stock and quota, and returns it with its
// id. Project, Zone and Name are required. The rest defaults as in a Template,
// and to a VM created now and RUNNING, for which OnBoot is called.
func (c *Cloud) AddVM(want VM) (got VM, err error) {
	c.do(func() {
		z := c.findZone(want.Project, want.Zone)
		if z == nil {
			err = unknownPlace(want.Project, want.Zone)
			return
		}
		got, err = c.addVM(z, want)
	})
	return got, err
}

func (c *Cloud) addVM(z *zone, want VM) (VM, error) {
	group, err := z.region.joining(&want)
	if err != nil {
		return VM{}, err
	}
	nics := slices.Clone(want.NICs)
	if len(nics) == 0 {
		nics = []NIC{{}}
	}
	nics[0].IP = cmp.Or(want.IP, nics[0].IP)
	s, refused := c.newSpec(z.region, c.templateProperties(Template{
		Project: want.Project, Region: z.region.name, MachineType: want.MachineType, Labels: want.Labels, Metadata: want.Metadata,
		Tags: want.Tags, NICs: nics, Disks: want.Disks, GPUs: want.GPUs, Scheduling: want.Scheduling, Policy: want.Policy, Reservation: want.Reservation,
	}))
	if existing := z.vms.get(want.Name); existing != nil {
		refused = alreadyExists(existing.path())
	}
	if refused := cmp.Or(refused, checkName("name", want.Name)); refused != nil {
		return VM{}, errors.New("gcesim: " + refused.message)
	}
	v := c.newVM(s, z, want.Name)
	if f := c.seize(v); f != nil {
		return VM{}, errors.New("gcesim: " + f.message)
	}
	v.hostname, v.requestID, v.protected = want.Hostname, want.RequestID, want.DeletionProtection
	v.created, v.listedAt = cmp.Or(want.Created, c.now), time.Time{}
	if c.publish(v); group != nil {
		v.group, group.members[v.name] = group, v
	}
	if status := cmp.Or(want.Status, StatusRunning); status == StatusTerminated || status == StatusSuspended {
		c.halt(v, status)
	} else {
		c.setStatus(v, status)
	}
	if v.status == StatusRunning {
		v.started = v.created
	}
	return v.snapshot(), nil
}

// change calls f on a VM. If needs is set, the VM must have that status.
func (c *Cloud) change(id uint64, needs Status, f func(*vm)) (err error) {
	c.do(func() {
		switch v := c.vms[id]; {
		case v == nil:
			err = fmt.Errorf("%w: %d", ErrNoVM, id)
		case needs != "" && v.status != needs:
			err = fmt.Errorf("gcesim: VM %s is %s, not %s", v.name, v.status, needs)
		default:
			f(v)
		}
	})
	return err
}

// Preempt stops or deletes a running VM, as its termination action says, and
// leaves the system operation. It works on standard VMs too.
func (c *Cloud) Preempt(id uint64) error {
	return c.change(id, StatusRunning, func(v *vm) {
		c.systemEvent(v, "preempted", "Instance was preempted.")
		if v.account != nil {
			v.account.preempted = true
		}
		c.terminate(v)
	})
}

// HostError kills a running VM's guest. It is REPAIRING for a while, then boots again.
func (c *Cloud) HostError(id uint64, repair time.Duration) error {
	return c.change(id, StatusRunning, func(v *vm) {
		c.systemEvent(v, "hostError", "Instance terminated by Compute Engine.")
		c.setStatus(v, StatusRepairing)
		c.unlessChanged(v, repair, func() { c.setStatus(v, StatusRunning) })
	})
}

// Stop makes a running VM TERMINATED.
func (c *Cloud) Stop(id uint64) error {
	return c.change(id, StatusRunning, func(v *vm) { c.halt(v, StatusTerminated) })
}

// Suspend makes a running VM SUSPENDED.
func (c *Cloud) Suspend(id uint64) error {
	return c.change(id, StatusRunning, func(v *vm) { c.halt(v, StatusSuspended) })
}

// Remove makes a VM vanish at once, protected or not, and leaves no operation.
func (c *Cloud) Remove(id uint64) error { return c.change(id, "", c.remove) }

// SetDeletionProtection sets whether the API refuses to delete a VM.
func (c *Cloud) SetDeletionProtection(id uint64, on bool) error {
	return c.change(id, "", func(v *vm) { v.protected = on })
}

// SetLabels replaces a VM's labels, as someone else might.
func (c *Cloud) SetLabels(id uint64, labels map[string]string) error {
	return c.change(id, "", func(v *vm) { v.labels = maps.Clone(labels) })
}

// SetConsole sets the output of a VM's first serial port.
func (c *Cloud) SetConsole(id uint64, text string) error {
	return c.change(id, "", func(v *vm) { v.console = text })
}
