package gcesim

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

const (
	specificReservation = "SPECIFIC_RESERVATION"
	reservationKey      = "compute.googleapis.com/reservation-name"
)

// Reservation is capacity that VMs must name to use. It has a stock of its own.
type Reservation struct {
	// Project is the owner.
	Project, Zone, Name string
	// Count is of VMs, or of chips if TPUFamily is set.
	Count int
	// The shape that VMs must have. GPUs are those attached by hand.
	MachineType, MinCPUPlatform string
	GPUs                        []GPU
	LocalSSDs                   int
	// TPUFamily makes it an aggregate reservation, which has no machine type.
	// An example is VM_FAMILY_CLOUD_TPU_LITE_POD_SLICE_CT6E.
	TPUFamily string
	// Policy names the placement policy that VMs must use.
	Policy string
	// SharedWith lists the other projects that may use it.
	SharedWith []string
	// Unreadable answers get with 403; it can still be used.
	Unreadable bool
	Dense      bool
	// Binds has one that is neither dense nor calendar take only RESERVATION_BOUND VMs.
	Binds bool
	// Status defaults to READY.
	Status string
	// Before Start, assuredCount is 0 and no VM fits. End is deleteAtTime.
	Start, End time.Time
	// AutoDelete makes one with an End an ordinary reservation, not a calendar one.
	AutoDelete bool
}

type reservation struct {
	Reservation
	id    uint64
	cloud *Cloud
	zone  *zone
	used  int
}

// reservationRef is a spec's affinity, and the reservation it means in each zone.
type reservationRef struct {
	text, owner, name string
	byZone            map[string]*reservation
}

func (r *reservation) path() string { return r.zone.path + "/reservations/" + r.Name }

// AddReservation adds a reservation, or changes one and keeps its VMs. The
// owner needs AddRegion first.
func (c *Cloud) AddReservation(want Reservation) (err error) {
	want.Status = cmp.Or(want.Status, ready)
	want.GPUs, want.SharedWith = slices.Clone(want.GPUs), slices.Clone(want.SharedWith)
	c.do(func() {
		z := c.findZone(want.Project, want.Zone)
		if z == nil {
			err = unknownPlace(want.Project, want.Zone)
			return
		}
		if z.reservations[want.Name] == nil {
			z.reservations[want.Name] = &reservation{id: c.newID(), cloud: c, zone: z}
		}
		z.reservations[want.Name].Reservation = want
	})
	return err
}

func (c *Cloud) resolveAffinity(s *spec, r *region) *refusal {
	const field = "resource.reservationAffinity"
	affinity := s.props.GetReservationAffinity()
	values := affinity.GetValues()
	if affinity.GetConsumeReservationType() != specificReservation {
		if len(values) > 0 {
			return invalid(field, values[0], "Naming a reservation must use ReservationAffinity of SPECIFIC_RESERVATION.")
		}
		return nil
	}
	if affinity.GetKey() != reservationKey || len(values) != 1 {
		return invalid(field, affinity.GetKey(), "A specific reservation needs the key '"+reservationKey+"' and one value.")
	}
	ref := &reservationRef{text: values[0], owner: r.project.name, byZone: map[string]*reservation{}}
	parts := strings.Split(ref.text, "/")
	if len(parts) >= 4 && parts[0] == "projects" && parts[2] == "reservations" {
		ref.owner, parts = parts[1], parts[3:]
	}
	ref.name, parts = parts[0], parts[1:]
	for _, level := range []string{"reservationBlocks", "reservationSubBlocks"} {
		if len(parts) >= 2 && parts[0] == level {
			parts = parts[2:]
		}
	}
	if len(parts) > 0 {
		return invalid(field, ref.text, "Must be NAME or projects/OWNER/reservations/NAME.")
	}
	for _, z := range r.zones {
		if owner := c.findZone(ref.owner, z.name); owner != nil {
			if found := owner.reservations[ref.name]; found != nil && (owner == z || slices.Contains(found.SharedWith, r.project.name)) {
				ref.byZone[z.name] = found
			}
		}
	}
	s.reservation = ref
	return nil
}

func (s *spec) reservationIn(z *zone) *reservation {
	if s.reservation == nil {
		return nil
	}
	return s.reservation.byZone[z.name]
}

func (r *reservation) cost(s *spec) int {
	if r.TPUFamily != "" {
		return s.machine.tpuChips
	}
	return 1
}

// assured is how much is usable now.
func (r *reservation) assured() int {
	if now := r.cloud.now; now.Before(r.Start) || (!r.End.IsZero() && !now.Before(r.End)) {
		return 0
	}
	return r.Count
}

func (r *reservation) matches(s *spec) bool {
	ssds := 0
	for _, disk := range s.props.GetDisks() {
		if disk.GetType() == "SCRATCH" {
			ssds++
		}
	}
	return r.MachineType == s.machine.name && leastPlatform(r.MinCPUPlatform) == leastPlatform(s.props.GetMinCpuPlatform()) && r.LocalSSDs == ssds &&
		(s.machine.gpus > 0 || slices.Equal(r.GPUs, s.gpus()))
}

func leastPlatform(name string) string {
	if strings.EqualFold(name, "automatic") || name == "Any CPU Platform" {
		return ""
	}
	return name
}

// refuses gives Google's texts, since these errors have no codes of their own.
func (r *reservation) refuses(s *spec) *failure {
	var policy, why string
	if s.policy != nil {
		policy = s.policy.Name
	}
	// A dense reservation with no policy of its own takes the caller's.
	policyFits := policy == r.Policy || (r.Dense && r.Policy == "")
	switch tpu := r.TPUFamily != ""; {
	case r.Status != ready:
		why = "Cannot use reservation '" + r.Name + "', it requires reservation to be in READY state."
	case tpu && (s.machine.tpuChips == 0 || !strings.HasSuffix(r.TPUFamily, strings.ToUpper(s.machine.series))):
		why = "Incompatible AggregateReservation VMFamily: " + r.TPUFamily + "."
	case s.provisioning() == "RESERVATION_BOUND" && !r.Dense && !r.calendar() && !r.Binds:
		why = "Specified reservation '" + r.Name + "' cannot be used with RESERVATION_BOUND."
	case s.provisioning() != "RESERVATION_BOUND" && r.Binds:
		why = "The provisioning model " + string(s.provisioning()) + " cannot consume reservation '" + r.Name + "'."
	case !policyFits || (!tpu && !r.matches(s)):
		why = "No available resources in specified reservations."
	case r.used+r.cost(s) > r.assured():
		why = "Specified reservation '" + r.Name + "' does not have available resources for the request."
	default:
		return nil
	}
	return &failure{code: codeCondition, message: why, upFront: invalid("resource.reservationAffinity", s.reservation.text, why)}
}

func (c *Cloud) getReservation(k *call) (proto.Message, *refusal) {
	r := k.zone.reservations[k.name]
	if r == nil {
		return nil, notFound(k.zone.path + "/reservations/" + k.name)
	}
	if r.Unreadable {
		return nil, refuse(http.StatusForbidden, "forbidden", "Required 'compute.reservations.get' permission for '%s'", r.path())
	}
	if k.beta {
		return r.betaProto(), nil
	}
	out := &computepb.Reservation{
		Kind: new("compute#reservation"), Id: &r.id, Name: &k.name, SelfLink: new(linkPrefix + r.path()), Zone: &r.zone.link,
		Status: new(r.Status), SpecificReservationRequired: new(true), DeleteAtTime: c.timestamp(r.End),
		ShareSettings: &computepb.ShareSettings{ShareType: new("LOCAL"), ProjectMap: map[string]*computepb.ShareSettingsProjectConfig{}},
	}
	for _, project := range r.SharedWith {
		out.ShareSettings.ShareType = new("SPECIFIC_PROJECTS")
		out.ShareSettings.ProjectMap[project] = &computepb.ShareSettingsProjectConfig{ProjectId: &project}
	}
	if r.Dense {
		out.DeploymentType = new("DENSE")
	}
	if r.Policy != "" {
		out.ResourcePolicies = map[string]string{"policy": r.zone.region.link + "/resourcePolicies/" + r.Policy}
	}
	if r.TPUFamily != "" {
		out.AggregateReservation = &computepb.AllocationAggregateReservation{
			VmFamily: new(r.TPUFamily), WorkloadType: new("BATCH"), ReservedResources: r.chips(r.Count), InUseResources: r.chips(r.used),
		}
	} else {
		out.SpecificReservation = r.specificProto()
	}
	return out, nil
}

func (r *reservation) calendar() bool { return !r.End.IsZero() && !r.AutoDelete }

// betaProto has only the name and the field that v1 lacks.
func (r *reservation) betaProto() proto.Message {
	mode := "DEFAULT"
	if r.calendar() {
		mode = "CALENDAR"
	}
	return &structpb.Struct{Fields: map[string]*structpb.Value{"name": structpb.NewStringValue(r.Name), "reservationMode": structpb.NewStringValue(mode)}}
}

func (r *reservation) chips(count int) []*computepb.AllocationAggregateReservationReservedResourceInfo {
	kind := strings.ToLower(r.TPUFamily[strings.LastIndexByte(r.TPUFamily, '_')+1:])
	return []*computepb.AllocationAggregateReservationReservedResourceInfo{{
		Accelerator: &computepb.AllocationAggregateReservationReservedResourceInfoAccelerator{
			AcceleratorType: new(r.zone.path + "/acceleratorTypes/" + kind), AcceleratorCount: optional(int32(count)),
		},
	}}
}

func (r *reservation) specificProto() *computepb.AllocationSpecificSKUReservation {
	shape := &computepb.AllocationSpecificSKUAllocationReservedInstanceProperties{
		MachineType: new(r.MachineType), MinCpuPlatform: optional(r.MinCPUPlatform), GuestAccelerators: gpuProtos(r.GPUs),
	}
	if m, _ := lookUpMachineType(r.MachineType); m.gpus > 0 {
		shape.GuestAccelerators = gpuProtos([]GPU{{m.gpuType, m.gpus}})
	}
	for range r.LocalSSDs {
		shape.LocalSsds = append(shape.LocalSsds, &computepb.AllocationSpecificSKUAllocationAllocatedInstancePropertiesReservedDisk{
			DiskSizeGb: new(int64(375)), Interface: new("NVME"),
		})
	}
	return &computepb.AllocationSpecificSKUReservation{
		Count: new(int64(r.Count)), InUseCount: optional(int64(r.used)), AssuredCount: optional(int64(r.assured())), InstanceProperties: shape,
	}
}
