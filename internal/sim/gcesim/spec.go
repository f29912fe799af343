package gcesim

import (
	"cmp"
	"encoding/base64"
	"hash/fnv"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	terminate       = "TERMINATE"
	maxMetadataSize = 512 << 10
	maxRunSeconds   = 7 * 24 * 60 * 60
)

// spec is a checked description of a VM. It never changes, so the VMs of a bulk
// call and all replies about them share one.
type spec struct {
	props       *computepb.InstanceProperties
	machine     machineType
	nics        []nicSpec
	policy      *policy
	reservation *reservationRef
}

func (s *spec) provisioning() Provisioning {
	if s.props.GetScheduling().GetPreemptible() {
		return Spot
	}
	return Provisioning(cmp.Or(s.props.GetScheduling().GetProvisioningModel(), string(Standard)))
}

// merged lays a request's properties over its template, if it names one.
func (c *Cloud) merged(k *call, templateLink string, override *computepb.InstanceProperties) (*computepb.InstanceProperties, *refusal) {
	const field = "sourceInstanceTemplate"
	props := &computepb.InstanceProperties{}
	if templateLink != "" {
		at, ok := parseRef(templateLink, k.Project, "instanceTemplates", "global", "regions")
		if !ok {
			return nil, malformedURL(field, templateLink)
		}
		t, refused := c.findTemplate(at.project, at.where, at.name)
		if refused != nil {
			return nil, refused
		}
		if at.where != "global" && at.where != k.region.name {
			return nil, invalid(field, templateLink, "A regional instance template can only be used in its own region.")
		}
		if refused := c.require(templatePath(at.project, at.where, at.name), "instanceTemplates.useReadOnly"); refused != nil {
			return nil, refused
		}
		props = proto.CloneOf(t.GetProperties())
	}
	mergePatch(props.ProtoReflect(), override.ProtoReflect())
	return props, nil
}

// mergePatch merges objects field by field, and replaces lists and maps whole.
func mergePatch(dst, patch protoreflect.Message) {
	for f, value := range patch.Range {
		if f.Message() != nil && !f.IsList() && !f.IsMap() {
			mergePatch(dst.Mutable(f).Message(), value.Message())
		} else {
			dst.Set(f, value)
		}
	}
}

// newSpec checks properties in the template's format, where references are bare names.
func (c *Cloud) newSpec(r *region, props *computepb.InstanceProperties) (*spec, *refusal) {
	s := &spec{props: props}
	var ok bool
	if s.machine, ok = lookUpMachineType(props.GetMachineType()); !ok {
		return nil, invalid("resource.machineType", props.GetMachineType(), "Machine type does not exist.")
	}
	refused := cmp.Or(checkLabels("resource.labels", props.GetLabels()), checkMetadata(props.GetMetadata()),
		checkDisks(props.GetDisks()), s.checkShape(), s.checkScheduling(), c.resolveAffinity(s, r))
	if refused != nil {
		return nil, refused
	}
	for _, tag := range props.GetTags().GetItems() {
		if refused := checkName("resource.tags.items", tag); refused != nil {
			return nil, refused
		}
	}
	if s.nics, refused = c.resolveNICs(r, props.GetNetworkInterfaces()); refused != nil {
		return nil, refused
	}
	return s, s.resolvePolicy(r)
}

// checkZone refuses a zone that lacks the machine type or the reservation.
func (c *Cloud) checkZone(s *spec, z *zone) *refusal {
	if !c.offers(z, s.machine.name) {
		return notFound(z.path + "/machineTypes/" + s.machine.name)
	}
	if z.forAI() && len(s.gpus())+s.machine.tpuChips == 0 {
		return invalid("zone", z.name, "An AI zone takes only instances with accelerators.")
	}
	if s.reservation != nil && s.reservationIn(z) == nil {
		return invalid("resource.reservationAffinity", s.reservation.text, "Specified reservation '"+s.reservation.name+"' does not exist.")
	}
	return nil
}

func onlyOf(s, extra string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && !strings.ContainsRune(extra, r)
	})
}

func startsWithLetter(s string) bool { return s != "" && s[0] >= 'a' && s[0] <= 'z' }

func checkName(field, name string) *refusal {
	if len(name) > 63 || !startsWithLetter(name) || !onlyOf(name, "-") || strings.HasSuffix(name, "-") {
		return invalid(field, name, "Must be a match of regex '(?:[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?)'")
	}
	return nil
}

func checkHostname(hostname string) *refusal {
	parts := strings.Split(hostname, ".")
	bad := slices.ContainsFunc(parts, func(part string) bool { return checkName("", part) != nil })
	if hostname != "" && (bad || len(parts) < 2 || len(hostname) > 253) {
		return invalid("resource.hostname", hostname, "Must be a fully qualified domain name with at least two labels.")
	}
	return nil
}

func checkLabels(field string, labels map[string]string) *refusal {
	if len(labels) > 64 {
		return invalid(field, "", "At most 64 labels are allowed.")
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if len(key) > 63 || !startsWithLetter(key) || !onlyOf(key, "_-") {
			return invalid(field, "", "Label key '"+key+"' violates format constraints.")
		}
		if value := labels[key]; len(value) > 63 || !onlyOf(value, "_-") {
			return invalid(field, "", "Label value '"+value+"' violates format constraints.")
		}
	}
	return nil
}

func checkMetadata(m *computepb.Metadata) *refusal {
	size, seen := 0, map[string]bool{}
	for _, item := range m.GetItems() {
		key := item.GetKey()
		if key == "" || len(key) > 128 || !onlyOf(strings.ToLower(key), "_-") || seen[key] {
			return invalid("resource.metadata.items", key, "Keys must be unique and match '[a-zA-Z0-9-_]{1,128}'.")
		}
		seen[key] = true
		size += len(key) + len(item.GetValue())
	}
	if size >= maxMetadataSize {
		return invalid("resource.metadata", "", "Metadata must total less than 512 KB.")
	}
	return nil
}

func checkDisks(disks []*computepb.AttachedDisk) *refusal {
	if len(disks) == 0 || !disks[0].GetBoot() {
		return invalid("resource.disks", "", "The first disk must be a boot disk.")
	}
	if disks[0].GetSource() == "" && disks[0].GetInitializeParams().GetSourceImage()+disks[0].GetInitializeParams().GetSourceSnapshot() == "" {
		return invalid("resource.disks[0]", "", "A boot disk needs a source, an image or a snapshot.")
	}
	for _, d := range disks {
		params := d.GetInitializeParams()
		if strings.Contains(params.GetDiskType(), "/") {
			return invalid("resource.disks.initializeParams.diskType", params.GetDiskType(), "Must be a name, not a URL.")
		}
		if refused := checkLabels("resource.disks.initializeParams.labels", params.GetLabels()); refused != nil {
			return refused
		}
	}
	return nil
}

func (s *spec) checkShape() *refusal {
	for _, gpu := range s.props.GetGuestAccelerators() {
		kind := gpu.GetAcceleratorType()
		if strings.Contains(kind, "/") || gpu.GetAcceleratorCount() < 1 {
			return invalid("resource.guestAccelerators", kind, "Must be a name, not a URL, with a positive count.")
		}
		if s.machine.series != "n1" && kind != s.machine.gpuType {
			return refuse(http.StatusBadRequest, "badRequest", "[%s, %s] features are not compatible for creating instance.", s.machine.name, kind)
		}
	}
	features := s.props.GetAdvancedMachineFeatures()
	if n := int(features.GetThreadsPerCore()); n < 0 || n > 2 {
		return invalid("resource.advancedMachineFeatures.threadsPerCore", strconv.Itoa(n), "Must be 1 or 2.")
	}
	if n := int(features.GetVisibleCoreCount()); n < 0 || n > s.machine.cpus {
		return invalid("resource.advancedMachineFeatures.visibleCoreCount", strconv.Itoa(n), "The machine type has fewer cores.")
	}
	return nil
}

func (s *spec) checkScheduling() *refusal {
	sched, model := s.props.GetScheduling(), s.provisioning()
	migrates := sched.GetOnHostMaintenance() == "MIGRATE"
	affinity := s.props.GetReservationAffinity().GetConsumeReservationType()
	notice := sched.GetPreemptionNoticeDuration().GetSeconds()
	var why string
	switch seconds := sched.GetMaxRunDuration().GetSeconds(); {
	case model == Spot && (migrates || sched.GetAutomaticRestart()):
		why = "Preemptible instances must have onHostMaintenance TERMINATE and automaticRestart false."
	case model == Spot && sched.Preemptible != nil && !sched.GetPreemptible():
		why = "preemptible=false and provisioning_model=SPOT is contradicting."
	case notice != 0 && (notice != 120 || sched.GetProvisioningModel() != string(Spot)):
		why = "preemptionNoticeDuration is 0 or 120 seconds, and only for Spot VMs."
	case model == Spot && affinity == specificReservation:
		why = "Preemptible instances cannot consume reservations."
	case migrates && s.machine.gpus+s.machine.tpuChips+len(s.props.GetGuestAccelerators()) > 0:
		why = "Instances with guest accelerators do not support live migration."
	case migrates && !s.machine.migrates():
		why = s.machine.name + " instances do not support live migration."
	case s.machine.series == "e2" && model != Spot && sched.GetOnHostMaintenance() == terminate:
		why = "e2 instances do not support onHostMaintenance=TERMINATE unless they are preemptible."
	case model == "RESERVATION_BOUND" && affinity != specificReservation:
		why = "RESERVATION_BOUND must use ReservationAffinity of SPECIFIC_RESERVATION."
	case model == FlexStart && (seconds <= 0 || seconds > maxRunSeconds || sched.GetInstanceTerminationAction() == "" ||
		sched.GetOnHostMaintenance() != terminate || affinity == specificReservation):
		why = "FLEX_START needs a maxRunDuration of at most 7 days, instanceTerminationAction, onHostMaintenance TERMINATE and no reservation."
	default:
		return nil
	}
	return invalid("resource.scheduling", string(model), why)
}

func fingerprint(parts ...string) string {
	h := fnv.New64a()
	_, _ = h.Write([]byte(strings.Join(parts, "\x00"))) // a hash never fails
	return base64.StdEncoding.EncodeToString(h.Sum(nil))
}

func labelFingerprint(labels map[string]string) string {
	parts := make([]string, 0, 2*len(labels))
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		parts = append(parts, key, labels[key])
	}
	return fingerprint(parts...)
}
