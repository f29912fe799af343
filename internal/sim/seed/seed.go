// Package seed sets up a simulated Compute Engine for a config: the resources
// that the config names, and the commands that stand in for the VMs' guests.
package seed

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/machine"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

// DefaultMachineType is small, so that a slurmd on any real host can pass for it.
const DefaultMachineType = "n2-standard-2"

// table is a group, or one rung of a nodeset.
type table struct {
	config.Rung
	vms       int
	placement *config.Placement
}

func tablesOf(cfg *config.Config) (tables []table) {
	for _, set := range cfg.Nodesets {
		for _, rung := range set.Rungs {
			tables = append(tables, table{rung, len(set.Nodes), set.Placement})
		}
	}
	for _, group := range cfg.Groups {
		tables = append(tables, table{Rung: config.Rung{Machine: group.Machine, Zones: strings.Fields(group.Zone)}, vms: len(group.Names)})
	}
	return tables
}

// Cloud adds all that the config names: projects, regions, zones, templates,
// networks, external addresses, reservations and policies. It returns the zones,
// sorted. A config does not say what its templates hold, so all have the given
// machine type.
func Cloud(cloud *gcesim.Cloud, cfg *config.Config, machineType string) []string {
	var all []string
	addRegion := func(project, region string, named []string) {
		zones := append([]string{region + "-a", region + "-b", region + "-c"}, named...)
		cloud.AddRegion(project, region, zones...)
		all = append(all, zones...)
	}
	addRegion(cfg.Project, cfg.Region, nil)
	tables := tablesOf(cfg)
	for _, t := range tables {
		addRegion(t.Project, t.Region, t.Zones)
		cloud.AddRegion(t.Template.Project, t.Region) // for the template's network
		cloud.AddTemplate(gcesim.Template{
			Project: t.Template.Project, Region: t.Template.Region, Name: t.Template.Name, MachineType: machineType,
			Scheduling: gcesim.Scheduling{OnHostMaintenance: maintenance(tables, t.Template, machineType)},
		})
	}
	addNetworks(cloud, tables)
	addReservations(cloud, tables, machineType)
	addPolicies(cloud, cfg)
	slices.Sort(all)
	return slices.Compact(all)
}

// maintenance suits the machines made from a template: GPUs cannot migrate, and
// only E2 has to.
func maintenance(tables []table, template config.TemplateRef, machineType string) string {
	if slices.ContainsFunc(tables, func(t table) bool {
		return t.Template == template && !machine.Of(cmp.Or(t.MachineType, machineType)).MustMigrate()
	}) {
		return "TERMINATE"
	}
	return "MIGRATE"
}

// CheckMachineType refuses a machine type that the simulator does not have.
func CheckMachineType(name string) error {
	scratch := gcesim.New(gcesim.Options{})
	defer scratch.Close()
	scratch.AddRegion("scratch", "us-central1")
	probe := gcesim.VM{Project: "scratch", Zone: "us-central1-a", Name: "probe", MachineType: name, Scheduling: gcesim.Scheduling{Provisioning: gcesim.Spot}}
	if _, err := scratch.AddVM(probe); err != nil || name == "" { // every type can be Spot
		return fmt.Errorf("the simulator has no machine type %q; try one such as %s", name, DefaultMachineType)
	}
	return nil
}
