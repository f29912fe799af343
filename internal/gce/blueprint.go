package gce

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/machine"
)

// Blueprint is a template with a config's overrides: all that a VM is made
// from, but for its name and labels.
type Blueprint struct {
	Template    *Template
	MachineType string

	project   string
	placement *config.Placement
	notice    bool
	// patch is what a request sends. An override that repeats the template is
	// left out, so that writing out a default changes nothing.
	patch *computepb.InstanceProperties
	// edits is the patch without what it resends of the template.
	edits *computepb.InstanceProperties
	// removals names what the config takes away, which edits cannot show.
	removals []string
}

// With applies a config's overrides to the template.
func (t *Template) With(m config.Machine) *Blueprint {
	b := &Blueprint{Template: t, MachineType: cmp.Or(m.MachineType, t.MachineType), project: m.Project, notice: m.PreemptionNotice, patch: &computepb.InstanceProperties{}}
	if b.MachineType != t.MachineType {
		b.patch.MachineType = &b.MachineType
	}
	if m.Reservation != nil && isSpot(t.properties.GetScheduling()) {
		m.Provisioning = config.Standard // Spot VMs cannot use a reservation
	}
	b.patch.ReservationAffinity = affinityFor(m)
	b.patch.Scheduling = schedulingPatch(t.properties.GetScheduling(), m.Provisioning, b.MachineType)
	if b.patch.MachineType != nil {
		b.suitMaintenance()
	}
	b.edits = proto.CloneOf(b.patch)
	b.patch.Metadata, b.edits.Metadata = metadataPatch(t.properties.GetMetadata(), m.Metadata), metadataPatch(nil, m.Metadata)
	b.patch.NetworkInterfaces, b.edits.NetworkInterfaces = nicsPatch(t.properties.GetNetworkInterfaces(), m), nicsPatch(nil, m)
	for i, nic := range append([]config.NIC{m.NIC}, m.AdditionalNICs...) {
		if nic.Access != nil && nic.Access.None {
			b.removals = append(b.removals, fmt.Sprintf("network_interfaces[%d].access_configs=none", i))
		}
		if nic.IPv6Access != nil && nic.IPv6Access.None {
			b.removals = append(b.removals, fmt.Sprintf("network_interfaces[%d].ipv6_access_configs=none", i))
		}
	}
	return b
}

// Resends reports whether a request repeats lists of the template's, in order to add to them.
func (b *Blueprint) Resends() bool {
	return b.patch.Metadata != nil || b.patch.NetworkInterfaces != nil
}

// Machine returns what is known of its machine type.
func (b *Blueprint) Machine() machine.Type { return machine.Of(b.MachineType) }

// effective merges as Compute Engine does: objects field by field, lists whole.
func (b *Blueprint) effective() *computepb.InstanceProperties {
	merged := proto.CloneOf(b.Template.properties)
	if b.patch.Metadata != nil {
		merged.Metadata = nil
	}
	if b.patch.NetworkInterfaces != nil {
		merged.NetworkInterfaces = nil
	}
	if b.patch.ReservationAffinity != nil {
		merged.ReservationAffinity = nil
	}
	if b.patch.ResourcePolicies != nil {
		merged.ResourcePolicies = nil
	}
	proto.Merge(merged, b.patch)
	return merged
}

// suitMaintenance replaces a maintenance behaviour that the template's machine
// type allows and the blueprint's does not.
func (b *Blueprint) suitMaintenance() {
	scheduling := b.effective().GetScheduling()
	switch terminates := scheduling.GetOnHostMaintenance() == "TERMINATE"; {
	case !terminates && !b.Machine().Migrates():
		forbidMigration(b.patch)
	case terminates && b.Machine().MustMigrate() && !isSpot(scheduling):
		b.patch.Scheduling = cmp.Or(b.patch.Scheduling, &computepb.Scheduling{})
		b.patch.Scheduling.OnHostMaintenance = new("MIGRATE")
	}
}

func forbidMigration(patch *computepb.InstanceProperties) {
	patch.Scheduling = cmp.Or(patch.Scheduling, &computepb.Scheduling{})
	patch.Scheduling.OnHostMaintenance = new("TERMINATE")
}

func isSpot(s *computepb.Scheduling) bool {
	return s.GetProvisioningModel() == "SPOT" || s.GetPreemptible()
}

// confirmSpot overrides the "preemptible: false" of a standard template, which
// Compute Engine refuses beside SPOT. It is for requests: in the patch it would
// change the fingerprints of running VMs.
func confirmSpot(s *computepb.Scheduling) {
	if s.GetProvisioningModel() == "SPOT" {
		s.Preemptible = new(true)
	}
}

// noticeSeconds is the only notice that Google gives, other than none.
const noticeSeconds = 120

// askNotice is for requests, as confirmSpot is. A template's own notice can be set to none, but not taken away.
func (b *Blueprint) askNotice(request *computepb.InstanceProperties) {
	template, seconds := b.Template.properties.GetScheduling(), int64(0)
	if b.notice && cmp.Or(request.GetScheduling().GetProvisioningModel(), template.GetProvisioningModel()) == "SPOT" {
		seconds = noticeSeconds
	}
	if seconds != template.GetPreemptionNoticeDuration().GetSeconds() {
		request.Scheduling = cmp.Or(request.Scheduling, &computepb.Scheduling{})
		request.Scheduling.PreemptionNoticeDuration = &computepb.Duration{Seconds: &seconds}
	}
}

const noAction = "INSTANCE_TERMINATION_ACTION_UNSPECIFIED"

// ClearsAction reports whether a request has to undo the termination action of a Spot template. Google may not take that.
func (b *Blueprint) ClearsAction() bool {
	return b.patch.GetScheduling().GetInstanceTerminationAction() == noAction
}

func schedulingPatch(template *computepb.Scheduling, want config.Provisioning, machineType string) *computepb.Scheduling {
	switch {
	case want == config.Spot && template.GetProvisioningModel() != "SPOT":
		// A Spot VM can neither migrate nor restart. Google's default is to
		// stop it, which leaves its disks on the bill.
		return &computepb.Scheduling{
			ProvisioningModel:         new("SPOT"),
			AutomaticRestart:          new(false),
			OnHostMaintenance:         new("TERMINATE"),
			InstanceTerminationAction: new(cmp.Or(template.GetInstanceTerminationAction(), "DELETE")),
		}
	case want == config.FlexStart:
		// The run duration is each order's own.
		return &computepb.Scheduling{
			ProvisioningModel: new(flexStart), Preemptible: new(false), AutomaticRestart: new(false),
			OnHostMaintenance: new("TERMINATE"), InstanceTerminationAction: new("DELETE"),
		}
	case want == config.Standard && (isSpot(template) || cmp.Or(template.GetProvisioningModel(), "STANDARD") != "STANDARD"):
		patch := &computepb.Scheduling{ProvisioningModel: new("STANDARD"), Preemptible: new(false)}
		if template.GetInstanceTerminationAction() != "" && template.GetMaxRunDuration() == nil && template.GetTerminationTime() == "" {
			// Only a VM that can be ended may have the action, and the SDK cannot send null.
			patch.InstanceTerminationAction = new(noAction)
		}
		if machine.Of(machineType).MustMigrate() {
			patch.OnHostMaintenance = new("MIGRATE") // E2 allows TERMINATE only with Spot
		}
		return patch
	}
	return nil
}

// metadataPatch resends the template's items with ours: the list is replaced
// whole, so one added key would otherwise drop the startup script.
func metadataPatch(template *computepb.Metadata, added map[string]string) *computepb.Metadata {
	values := map[string]string{}
	for _, item := range template.GetItems() {
		values[item.GetKey()] = item.GetValue()
	}
	merged := maps.Clone(values)
	maps.Copy(merged, added)
	if maps.Equal(merged, values) {
		return nil
	}
	patch := &computepb.Metadata{}
	for _, key := range slices.Sorted(maps.Keys(merged)) {
		patch.Items = append(patch.Items, &computepb.Items{Key: new(key), Value: new(merged[key])})
	}
	return patch
}
