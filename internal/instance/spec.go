package instance

import (
	"maps"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

// MaxLabels is how many labels Compute Engine allows on a VM.
const MaxLabels = 64

// SpareLabels is how many labels a VM may get beyond its Spec's: the request
// that made it, and a hold.
const SpareLabels = 2

// Spec is what a nodeset's VMs should be.
type Spec struct {
	Blueprint   *gce.Blueprint
	Labels      map[string]string // the template's, the config's and our marks
	Fingerprint Fingerprint
}

// ForNodeset combines a nodeset with its template.
func ForNodeset(cfg *config.Config, set *config.Nodeset, template *gce.Template) *Spec {
	spec := &Spec{Blueprint: template.With(set.Machine), Labels: map[string]string{}}
	spec.Fingerprint = fingerprintOf("", spec.Blueprint)
	maps.Copy(spec.Labels, template.Labels)
	maps.Copy(spec.Labels, set.Labels)
	// A template made from a held VM must not hold every VM made from it.
	delete(spec.Labels, HoldLabel)
	spec.Labels[ClusterLabel] = cfg.Cluster
	spec.Labels[RoleLabel] = computeRole
	spec.Labels[NodesetLabel] = set.Name
	spec.Labels[SpecLabel] = string(spec.Fingerprint)
	return spec
}
