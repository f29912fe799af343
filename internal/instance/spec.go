package instance

import (
	"maps"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

// MaxLabels is how many labels Compute Engine allows on a VM.
const MaxLabels = 64

// SpareLabels is how many labels a VM may get beyond its Spec's: the request
// that made it, and a hold.
const SpareLabels = 2

// Spec is what the VMs of a nodeset or a group should be.
type Spec struct {
	Blueprint *gce.Blueprint
	// Labels are those that all the VMs have: the template's, the config's and
	// our marks. A create needs LabelsOf.
	Labels map[string]string
	// Fingerprint leaves out static addresses. A VM is compared with FingerprintOf.
	Fingerprint Fingerprint

	machine  *config.Machine
	interned Labels
}

// ForNodeset combines a nodeset with its template.
func ForNodeset(cfg *config.Config, set *config.Nodeset, template *gce.Template) *Spec {
	return newSpec(&set.Machine, template, map[string]string{ClusterLabel: cfg.Cluster, RoleLabel: computeRole, NodesetLabel: set.Name})
}

// ForGroup combines an [instances.NAME] table with its template.
func ForGroup(cfg *config.Config, group *config.Group, template *gce.Template) *Spec {
	return newSpec(&group.Machine, template, map[string]string{ClusterLabel: cfg.Cluster, RoleLabel: loginRole, GroupLabel: group.Name})
}

func newSpec(m *config.Machine, template *gce.Template, marks map[string]string) *Spec {
	spec := &Spec{Blueprint: template.With(*m), Labels: map[string]string{}, machine: m}
	spec.Fingerprint = fingerprintOf(m.ReplaceTrigger, spec.Blueprint)
	maps.Copy(spec.Labels, template.Labels)
	// A template made from one of our VMs must not pass on its marks or its hold.
	maps.DeleteFunc(spec.Labels, func(key, _ string) bool { return isMark(key) || strings.HasPrefix(key, ownPrefix) })
	maps.Copy(spec.Labels, m.Labels)
	maps.Copy(spec.Labels, marks)
	spec.Labels[ManagedLabel] = string(receiptFor(spec.Labels))
	spec.interned = labelsOf(spec.Labels)
	if len(m.StaticIPs) == 0 {
		spec.Labels[SpecLabel] = string(spec.Fingerprint)
	}
	return spec
}

// FingerprintOf returns the fingerprint of the VM at an index of its table.
func (s *Spec) FingerprintOf(index int) Fingerprint {
	if addr, static := s.machine.Address(index); static {
		return s.Fingerprint.at(addr)
	}
	return s.Fingerprint
}

// LabelsOf returns the labels to create the VM at an index with.
func (s *Spec) LabelsOf(index int) map[string]string {
	labels := maps.Clone(s.Labels)
	labels[SpecLabel] = string(s.FingerprintOf(index))
	return labels
}
