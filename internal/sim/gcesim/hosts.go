package gcesim

import (
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

// Maintenance is a window in which a VM's host will be taken down.
type Maintenance struct {
	Start, End time.Time
	// Fixed keeps it from being started early.
	Fixed bool
}

type maintenance struct {
	Maintenance
	ongoing bool
}

// AnnounceMaintenance gives a running VM a window in place of any other; the zero
// value calls it off. As the window opens, the VM is REPAIRING for
// Options.RepairDuration, and then boots again.
func (c *Cloud) AnnounceMaintenance(id uint64, window Maintenance) error {
	return c.change(id, StatusRunning, func(v *vm) {
		if v.maintenance = nil; window.Start.IsZero() {
			return
		}
		m := &maintenance{Maintenance: window}
		v.maintenance = m
		c.after(max(0, window.Start.Sub(c.now)), func() { c.maintain(v, m) })
	})
}

func (c *Cloud) maintain(v *vm, m *maintenance) {
	if v.maintenance != m || m.ongoing {
		return
	} else if v.status != StatusRunning {
		v.maintenance = nil // it has left that host
		return
	}
	m.ongoing = true
	c.systemEvent(v, "terminateOnHostMaintenance", "Instance terminated during Compute Engine maintenance.")
	c.repair(v)
}

// repair gives a VM a sound host, which needs no maintenance.
func (c *Cloud) repair(v *vm) {
	c.setStatus(v, StatusRepairing)
	c.unlessChanged(v, c.opts.RepairDuration, func() {
		v.maintenance = nil
		c.setStatus(v, StatusRunning)
	})
}

// performMaintenance ends its operation as the maintenance begins.
func (c *Cloud) performMaintenance(k *call) (proto.Message, *refusal) {
	v, refused := c.target(k)
	if refused != nil {
		return nil, refused
	}
	m := v.maintenance
	if m == nil || m.Fixed || m.ongoing || v.status != StatusRunning {
		return nil, invalidUsage("The instance has no maintenance that can be started now")
	}
	f := k.fault.failure()
	if f == nil {
		c.observe(MutationMaintain, k, v)
	}
	return c.finishLater(c.startOperation(k, "performMaintenance", v.path(), v.id), f, func() { c.maintain(v, m) })
}

// reportHostAsFaulty runs until the VM is back, and fails if it is deleted meanwhile.
func (c *Cloud) reportHostAsFaulty(k *call) (proto.Message, *refusal) {
	body := k.body.(*computepb.InstancesReportHostAsFaultyRequest)
	v, refused := c.target(k)
	switch {
	case refused != nil:
		return nil, refused
	case body.GetDisruptionSchedule() != "IMMEDIATE" || len(body.GetFaultReasons()) == 0:
		return nil, invalid("disruptionSchedule", body.GetDisruptionSchedule(), "Must be IMMEDIATE, with at least one fault reason.")
	case v.status != StatusRunning:
		return nil, invalidUsage("INSTANCE_SHOULD_BE_RUNNING")
	case v.reservation == nil || len(v.spec.gpus())+v.spec.machine.tpuChips == 0:
		return nil, invalidUsage("Only the host of a reserved accelerator VM can be reported")
	}
	op := c.startOperation(k, "reportHostAsFaulty", v.path(), v.id)
	if f := k.fault.failure(); f != nil {
		return c.finishLater(op, f, nil)
	}
	v.fault = body.GetFaultReasons()[0].GetBehavior() + ": " + body.GetFaultReasons()[0].GetDescription()
	c.observe(MutationReportFaulty, k, v)
	c.repair(v)
	c.after(c.opts.RepairDuration, func() {
		if v.deleting || v.gone {
			c.finish(op, &failure{code: codeInternal, message: "The instance was deleted during its repair."})
		} else {
			c.finish(op)
		}
	})
	return c.operationProto(op), nil
}

// outlook adds what is ahead of a VM to its status.
func (c *Cloud) outlook(v *vm, out *computepb.ResourceStatus) *computepb.ResourceStatus {
	if !v.ends.IsZero() {
		out.Scheduling = &computepb.ResourceStatusScheduling{TerminationTimestamp: c.timestamp(v.ends)}
	}
	if m := v.maintenance; m != nil {
		out.UpcomingMaintenance = &computepb.UpcomingMaintenance{
			Type: new("SCHEDULED"), MaintenanceStatus: new("PENDING"), CanReschedule: new(!m.Fixed),
			WindowStartTime: c.timestamp(m.Start), WindowEndTime: c.timestamp(m.End), LatestWindowStartTime: c.timestamp(m.Start),
		}
		if m.ongoing {
			out.UpcomingMaintenance.MaintenanceStatus = new("ONGOING")
		}
	}
	return out
}
