package gce

import (
	"context"
	"fmt"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/googleapis/gax-go/v2"
)

// Outlook is what is known to be ahead of a VM.
type Outlook struct {
	Ends        time.Time // of its run duration; read only for the VMs of a MIG
	Maintenance *Maintenance
	// Reservation names the one that it runs in. Only a read of that tells whether the VM goes with it.
	Reservation string
}

// Maintenance is an announced window in which the VM's host is taken down. Its
// times are zero if none are given.
type Maintenance struct {
	Start, End time.Time
	Ongoing    bool
	Movable    bool // it can be started early
}

// outlookFields lie in resourceStatus, and most VMs have none of them.
const outlookFields = "scheduling(terminationTimestamp),reservationConsumptionInfo(consumedReservation)," +
	"upcomingMaintenance(windowStartTime,windowEndTime,maintenanceStatus,canReschedule)"

// outlookRecord is outlookFields as the API sends them.
type outlookRecord struct {
	Scheduling struct {
		TerminationTimestamp string `json:"terminationTimestamp"`
	} `json:"scheduling"`
	ReservationConsumptionInfo struct {
		ConsumedReservation string `json:"consumedReservation"`
	} `json:"reservationConsumptionInfo"`
	UpcomingMaintenance *struct {
		WindowStartTime   string `json:"windowStartTime"`
		WindowEndTime     string `json:"windowEndTime"`
		MaintenanceStatus string `json:"maintenanceStatus"`
		CanReschedule     bool   `json:"canReschedule"`
	} `json:"upcomingMaintenance"`
}

// outlook returns nil if nothing is ahead.
func (r *outlookRecord) outlook(inMIG bool) *Outlook {
	ends, upcoming := r.Scheduling.TerminationTimestamp, r.UpcomingMaintenance
	announced := upcoming != nil && (upcoming.WindowStartTime != "" || upcoming.MaintenanceStatus == "ONGOING")
	reservation := segmentAfter(r.ReservationConsumptionInfo.ConsumedReservation, "reservations")
	if !announced && (!inMIG || ends == "") && reservation == "" {
		return nil
	}
	outlook := &Outlook{Reservation: interned(reservation)}
	if inMIG {
		outlook.Ends = timeOf(ends)
	}
	if announced {
		outlook.Maintenance = &Maintenance{
			Start: timeOf(upcoming.WindowStartTime), End: timeOf(upcoming.WindowEndTime),
			Ongoing: upcoming.MaintenanceStatus == "ONGOING", Movable: upcoming.CanReschedule,
		}
	}
	return outlook
}

// timeOf returns zero for what is no time.
func timeOf(text string) time.Time {
	t, _ := time.Parse(time.RFC3339, text)
	return t.UTC()
}

// Fault is what is wrong with a host.
type Fault struct {
	Behavior    string `json:"behavior"` // in the API's spelling
	Description string `json:"description,omitempty"`
}

// HostWork is work on a VM's host, which takes the VM down.
type HostWork struct {
	VM        Ref    `json:"vm"`
	RequestID string `json:"request_id"`
	// Fault reports the host as faulty. Without one, its announced maintenance is started.
	Fault *Fault `json:"fault,omitempty"`
	// Operation is set once Compute Engine has taken the call.
	Operation *Operation `json:"operation,omitempty"`
}

// StartHostWork sends the call, which can be repeated. A precondition can call it off, and it then fails as Outdated.
func (c *Client) StartHostWork(ctx context.Context, w HostWork, precondition Precondition) (Operation, error) {
	vm, k := w.VM, call{method: "instances.performMaintenance", lane: updateLane, precondition: precondition}
	if w.Fault != nil {
		k.method = "instances.reportHostAsFaulty"
	}
	op, err := c.start(ctx, k, func(ctx context.Context) (sdkOperation, error) {
		if w.Fault == nil {
			return c.instances.PerformMaintenance(ctx, &computepb.PerformMaintenanceInstanceRequest{Project: vm.Project, Zone: vm.Zone, Instance: vm.id(), RequestId: &w.RequestID})
		}
		return c.instances.ReportHostAsFaulty(ctx, &computepb.ReportHostAsFaultyInstanceRequest{
			Project: vm.Project, Zone: vm.Zone, Instance: vm.id(), RequestId: &w.RequestID,
			InstancesReportHostAsFaultyRequestResource: &computepb.InstancesReportHostAsFaultyRequest{
				DisruptionSchedule: new("IMMEDIATE"),
				FaultReasons:       []*computepb.InstancesReportHostAsFaultyRequestFaultReason{{Behavior: &w.Fault.Behavior, Description: &w.Fault.Description}},
			},
		})
	})
	if err != nil {
		return Operation{}, fmt.Errorf("%s of %s: %w", k.method, vm.Name, err)
	}
	return Operation{Project: vm.Project, Zone: vm.Zone, Name: op.GetName()}, nil
}

// AwaitHostWork returns once work that was started has ended. Deleting the VM
// any sooner would fail a report.
func (c *Client) AwaitHostWork(ctx context.Context, w HostWork) error {
	op, err := c.await(ctx, *w.Operation, nil)
	if err != nil && ClassOf(err) != NotFound {
		return &Error{Class: Unavailable, Message: err.Error()} // the work goes on, whatever keeps us from seeing it
	}
	if e := operationError(op); e != nil {
		return e
	}
	// Maintenance can outlast the operation that started it.
	for began := time.Now(); w.Fault == nil; {
		vm, err := c.read(ctx, w.VM.Location(), w.VM.id())
		if ClassOf(err) == NotFound || err == nil && maintained(vm, time.Since(began)) {
			break
		}
		if gax.Sleep(ctx, c.pollPause(began)) != nil {
			return &Error{Class: Unavailable, Message: "the maintenance of " + w.VM.Name + " has not ended"}
		}
	}
	return nil
}

// maintained reports whether the maintenance that was started so long ago has ended. One
// that is announced and still has not begun is the next, which may be days away, or its VM has stopped.
func maintained(vm Instance, waited time.Duration) bool {
	const begunWithin = 5 * time.Minute
	if vm.Outlook == nil || vm.Outlook.Maintenance == nil {
		return true
	}
	return !vm.Outlook.Maintenance.Ongoing && vm.Status != Repairing && waited > begunWithin
}
