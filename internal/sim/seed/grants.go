package seed

import (
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/iam"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

// Uses returns the least role, and the extras that the manual lists for a config's keys and for the commands.
func Uses(cfg *config.Config) []iam.Use {
	uses := append(iam.LeastRole(), iam.ReportFaulty, iam.ClaimAddresses, iam.NetworkCheck)
	add := func(m *config.Machine, set *config.Nodeset) {
		uses = append(uses, iam.Of(m, set)...)
		if m.Reservation != nil {
			uses = append(uses, iam.Reservation) // in its owner's project too
		}
		for _, nic := range append([]config.NIC{m.NIC}, m.AdditionalNICs...) {
			if nic.Access != nil || nic.IPv6Access != nil {
				uses = append(uses, iam.ExternalOnSubnet, iam.ExternalOnNetwork, iam.FixedExternal)
			}
		}
	}
	for _, set := range cfg.Nodesets {
		for _, rung := range set.Rungs {
			add(&rung.Machine, set)
		}
	}
	for _, group := range cfg.Groups {
		add(&group.Machine, nil)
	}
	return append(uses, iam.Network) // a simulated template names no subnetwork unless it is told to
}

// Grant lets the cloud's caller have some uses, and nothing else.
func Grant(cloud *gcesim.Cloud, uses ...iam.Use) {
	granted := iam.Permissions(uses...)
	cloud.SetGrants(func(_, permission string) bool {
		_, found := slices.BinarySearch(granted, permission)
		return found
	})
}
