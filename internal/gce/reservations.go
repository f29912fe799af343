package gce

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

// Shape is what a VM and its reservation must agree on.
type Shape struct {
	MachineType    string
	MinCPUPlatform string
	Accelerators   []Accelerator
	LocalSSDs      int
	// These say, of a VM, that the machine type brings them along.
	BundledGPUs, BundledSSDs bool
}

// ReservationInfo is what a zone says about a reservation as a whole.
type ReservationInfo struct {
	Ref    config.ReservationRef
	Zone   string
	Status string
	// Shape is zero for an aggregate reservation, which has a TPUFamily instead,
	// such as VM_FAMILY_CLOUD_TPU_LITE_POD_SLICE_CT6E.
	Shape
	TPUFamily string
	// The counts are of VMs, or with a TPUFamily of chips. Assured is how many
	// are usable now, those in use included.
	Count, InUse, Assured int
	// ByName is set if VMs must name it. One that any VM may use cannot be named.
	ByName   bool
	Dense    bool
	Calendar bool
	End      time.Time // when it is deleted; zero for never
	// OtherModel is set once it has refused the provisioning model that its kind suggests.
	OtherModel bool
	Policies   []string // the names of its own placement policies
}

// Ready reports whether the reservation's status lets VMs use it.
func (r ReservationInfo) Ready() bool { return r.Status == statusReady }

// Dormant reports whether it is a calendar reservation outside its window. It
// does not show its start, so only a fresh read tells that the window has opened.
func (r ReservationInfo) Dormant(now time.Time) bool {
	return r.Calendar && (r.Assured == 0 || (!r.End.IsZero() && !now.Before(r.End)))
}

// binds reports whether its VMs are made to live and die with it.
func (r ReservationInfo) binds() bool { return (r.Dense || r.Calendar) != r.OtherModel }

// EndOfVMs returns when Compute Engine deletes its VMs, or zero. Those of an
// ordinary reservation outlast it.
func (r ReservationInfo) EndOfVMs() time.Time {
	if r.binds() || r.Calendar {
		return r.End
	}
	return time.Time{}
}

// TakesOurPolicy reports whether its VMs can be given a placement policy. They
// must match it in that too, unless it is dense and has none of its own.
func (r ReservationInfo) TakesOurPolicy() bool { return r.Dense && len(r.Policies) == 0 }

// Reservation reads a reservation in its owner's project, which may deny that
// to a project that can use it.
func (c *Client) Reservation(ctx context.Context, zone string, ref config.ReservationRef) (ReservationInfo, error) {
	reply, err := invoke(ctx, c, call{method: "reservations.get", lane: readLane}, func(ctx context.Context) (*computepb.Reservation, error) {
		return c.reservations.Get(ctx, &computepb.GetReservationRequest{Project: ref.Project, Zone: zone, Reservation: ref.Name}, noRetry())
	})
	r := reservationOf(zone, ref, reply)
	if err == nil && !r.End.IsZero() {
		r.Calendar, err = c.isCalendar(ctx, r)
	}
	if err != nil {
		return ReservationInfo{}, fmt.Errorf("read reservation %s in %s: %w", ref, zone, err)
	}
	return r, nil
}

// isCalendar tells a calendar reservation from an ordinary one with an end,
// which only the beta API can.
func (c *Client) isCalendar(ctx context.Context, r ReservationInfo) (bool, error) {
	calendar, err := invoke(ctx, c, call{method: "reservations.get", lane: readLane}, func(ctx context.Context) (bool, error) {
		reply, err := c.beta(ctx, http.MethodGet, "projects/"+r.Ref.Project+"/zones/"+r.Zone+"/reservations/"+r.Ref.Name, nil)
		if err != nil {
			return false, err
		}
		var read struct {
			Mode string `json:"reservationMode"`
		}
		err = json.Unmarshal(reply, &read)
		return read.Mode == "CALENDAR", err
	})
	if err != nil && !ClassOf(err).passing() {
		return r.Dense, nil // the best guess where the beta API is barred
	}
	return calendar, err
}

func reservationOf(zone string, ref config.ReservationRef, p *computepb.Reservation) ReservationInfo {
	end, _ := time.Parse(time.RFC3339, p.GetDeleteAtTime()) // most have none
	specific := p.GetSpecificReservation()
	shape := specific.GetInstanceProperties()
	r := ReservationInfo{
		Ref: ref, Zone: zone, Status: p.GetStatus(), ByName: p.GetSpecificReservationRequired(),
		Dense: p.GetDeploymentType() == "DENSE", End: end.UTC(),
		Count: int(specific.GetCount()), InUse: int(specific.GetInUseCount()), Assured: int(specific.GetAssuredCount()),
		Shape: Shape{
			MachineType: lastSegment(shape.GetMachineType()), MinCPUPlatform: shape.GetMinCpuPlatform(),
			Accelerators: acceleratorsOf(shape.GetGuestAccelerators()), LocalSSDs: len(shape.GetLocalSsds()),
		},
	}
	if aggregate := p.GetAggregateReservation(); aggregate != nil {
		r.TPUFamily, r.Count, r.InUse = aggregate.GetVmFamily(), chips(aggregate.GetReservedResources()), chips(aggregate.GetInUseResources())
		if r.Ready() {
			r.Assured = r.Count // it has no such field
		}
	}
	for _, link := range p.GetResourcePolicies() {
		r.Policies = append(r.Policies, lastSegment(link))
	}
	slices.Sort(r.Policies)
	return r
}

func chips(resources []*computepb.AllocationAggregateReservationReservedResourceInfo) (n int) {
	for _, resource := range resources {
		n += int(resource.GetAccelerator().GetAcceleratorCount())
	}
	return n
}

func affinityFor(m config.Machine) *computepb.ReservationAffinity {
	if m.Provisioning == config.FlexStart {
		return &computepb.ReservationAffinity{ConsumeReservationType: new("NO_RESERVATION")}
	}
	if m.Reservation == nil {
		return nil
	}
	return &computepb.ReservationAffinity{
		ConsumeReservationType: new("SPECIFIC_RESERVATION"),
		Key:                    new("compute.googleapis.com/reservation-name"),
		Values:                 []string{m.Reservation.From(m.Project)},
	}
}

// In returns the blueprint with what only a read of its reservation can tell.
// The result is for creating VMs, and not for fingerprints.
func (b *Blueprint) In(r ReservationInfo) *Blueprint {
	bound := *b
	bound.patch = proto.CloneOf(b.patch)
	if len(r.Policies) > 0 {
		bound.patch.ResourcePolicies = slices.Clone(r.Policies)
		forbidMigration(bound.patch)
	}
	if r.binds() {
		forbidMigration(bound.patch)
		bound.patch.Scheduling.ProvisioningModel = new("RESERVATION_BOUND")
		bound.patch.Scheduling.InstanceTerminationAction = new("DELETE")
	}
	return &bound
}

// ShapeOn returns the shape of the blueprint's VMs, given their machine type.
func (b *Blueprint) ShapeOn(t MachineType) Shape {
	shape := Shape{MachineType: b.MachineType, MinCPUPlatform: b.Template.properties.GetMinCpuPlatform(), Accelerators: t.Accelerators}
	shape.BundledGPUs, shape.BundledSSDs = len(t.Accelerators) > 0, t.LocalSSDs > 0
	if !shape.BundledGPUs {
		shape.Accelerators = b.Template.Accelerators
	}
	for _, disk := range b.Template.properties.GetDisks() {
		if isLocalSSD(disk) {
			shape.LocalSSDs++
		}
	}
	shape.LocalSSDs = cmp.Or(t.LocalSSDs, shape.LocalSSDs)
	return shape
}
