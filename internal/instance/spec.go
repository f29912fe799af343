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

	machine   *config.Machine
	placement *config.Placement
	jobLabels bool
	interned  Labels
}

// ForNodeset combines a nodeset with its template.
func ForNodeset(cfg *config.Config, set *config.Nodeset, template *gce.Template) *Spec {
	spec := newSpec(&set.Machine, set.Placement, template, map[string]string{ClusterLabel: cfg.Cluster, RoleLabel: computeRole, NodesetLabel: set.Name})
	spec.jobLabels = set.JobLabels
	return spec
}

// ForGroup combines an [instances.NAME] table with its template.
func ForGroup(cfg *config.Config, group *config.Group, template *gce.Template) *Spec {
	return newSpec(&group.Machine, nil, template, map[string]string{ClusterLabel: cfg.Cluster, RoleLabel: loginRole, GroupLabel: group.Name})
}

func newSpec(m *config.Machine, placement *config.Placement, template *gce.Template, marks map[string]string) *Spec {
	spec := &Spec{Blueprint: template.With(*m).Placed(placement), Labels: inherited(template), machine: m, placement: placement}
	spec.Fingerprint = fingerprintOf(m.ReplaceTrigger, spec.Blueprint, placement)
	maps.Copy(spec.Labels, m.Labels)
	maps.Copy(spec.Labels, marks)
	spec.Labels[ManagedLabel] = string(receiptFor(spec.Labels))
	spec.interned = labelsOf(spec.Labels)
	if len(m.StaticIPs) == 0 {
		spec.Labels[SpecLabel] = string(spec.Fingerprint)
	}
	return spec
}

// Stamped returns the spec for the VMs of a cluster with this identity.
func (s *Spec) Stamped(id gce.Identity) *Spec {
	stamped := *s
	stamped.Labels = maps.Clone(s.Labels)
	stamped.Labels[ManagedLabel] = id.Stamp(s.Labels[ManagedLabel])
	stamped.interned = labelsOf(stamped.Labels)
	return &stamped
}

// inherited returns a template's labels. One made from a VM of ours must not
// pass on its marks, its hold or its job.
func inherited(template *gce.Template) map[string]string {
	labels := map[string]string{}
	for key, value := range template.Labels {
		if !isMark(key) && !strings.HasPrefix(key, ownPrefix) && !config.IsJobLabel(key) {
			labels[key] = value
		}
	}
	return labels
}

// Rung returns the spec of a fallback rung, given its machine and template. It
// keeps this spec's fingerprint and labels, so that its VMs are neither stale
// nor relabelled. The rung's template only adds labels.
func (s *Spec) Rung(m config.Machine, t *gce.Template) *Spec {
	rung := *s
	rung.Blueprint, rung.Labels = t.With(m).Placed(s.placement), inherited(t)
	maps.Copy(rung.Labels, s.Labels)
	return &rung
}

// MostLabels returns how many labels one of the spec's VMs may come to have.
func (s *Spec) MostLabels() int {
	n := len(s.LabelsOf(0)) + SpareLabels
	if s.jobLabels {
		n += config.JobLabelCount
	}
	return n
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
