package seed

import (
	"cmp"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/machine"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

// addReservations makes each reservation fit the first table that names it, and
// large enough for all that do.
func addReservations(cloud *gcesim.Cloud, tables []table, machineType string) {
	type place struct{ project, zone, name string }
	made := map[place]gcesim.Reservation{}
	for _, t := range tables {
		ref := t.Reservation
		if ref == nil {
			continue
		}
		at := place{ref.Project, t.Zones[0], ref.Name}
		r := made[at]
		r.Project, r.Zone, r.Name = at.project, at.zone, at.name
		r.MachineType = cmp.Or(r.MachineType, t.MachineType, machineType)
		// Only a dense one has blocks, or takes its VMs' policy.
		r.Dense = r.Dense || ref.Block != "" || t.placement != nil
		family, chips := machine.Of(r.MachineType).TPU()
		if r.Count += t.vms * max(chips, 1); chips > 0 {
			r.TPUFamily = "VM_FAMILY_CLOUD_TPU_" + family
		}
		if ref.Project != t.Project {
			r.SharedWith = append(r.SharedWith, t.Project)
		}
		made[at] = r
		cloud.AddRegion(r.Project, t.Region, r.Zone)
		_ = cloud.AddReservation(r) // only an unknown zone is refused
	}
}

// addPolicies adds those that nodesets name as existing.
func addPolicies(cloud *gcesim.Cloud, cfg *config.Config) {
	for _, set := range cfg.Nodesets {
		if set.Placement != nil && set.Placement.Policy != "" {
			// Only a repeat, from nodesets that share it, is refused.
			_ = cloud.AddPolicy(gcesim.Policy{Project: set.Project, Region: set.Region, Name: set.Placement.Policy})
		}
	}
}
