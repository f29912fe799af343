package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

// consolePermission is the one that the daemon can do without.
const consolePermission = "compute.instances.getSerialPortOutput"

// needs returns the permissions that the daemon takes for a table's VMs.
func (c *tableCheck) needs() (needs []gce.Need) {
	add := func(wanted bool, permissions ...string) {
		if wanted {
			for _, permission := range permissions {
				needs = append(needs, gce.Need{Permission: "compute." + permission, Project: c.Project})
			}
		}
	}
	add(true, "instances.create", "instances.delete", "instances.get", "instances.list", "instances.setLabels", "instances.getSerialPortOutput",
		"machineTypes.get", "regions.get", "regionOperations.get", "regionOperations.list", "zoneOperations.get", "zoneOperations.list")
	add(c.jobLabels, "disks.get", "disks.setLabels")
	add(len(c.StaticIPs) > 0, "addresses.list", "addresses.useInternal")
	add(c.ReserveIPs, "addresses.createInternal", "addresses.deleteInternal", "addresses.get")
	add(c.Reservation != nil && c.Reservation.Project == c.Project, "reservations.get")
	add(c.set != nil && c.set.Maintenance == config.StartEarly, "instances.performMaintenance")
	add(c.usesMIGs(), "instanceGroupManagers.create", "instanceGroupManagers.delete", "instanceGroupManagers.get", "instanceGroupManagers.update",
		"instanceTemplates.create", "instanceTemplates.delete", "instanceTemplates.list", "resourcePolicies.get")
	if p := c.placement; p != nil {
		add(true, "resourcePolicies.use")
		add(p.Policy == "", "resourcePolicies.create", "resourcePolicies.delete", "resourcePolicies.get", "resourcePolicies.list")
	}
	if c.template != nil {
		needs = append(needs, c.template.With(*c.Machine).Needs(c.Region)...)
	}
	return needs
}

// checkPermissions asks Google which of the needed permissions the caller lacks.
func checkPermissions(ctx context.Context, cloud Cloud, tables []*tableCheck) (f findings) {
	byProject := map[string][]gce.Need{}
	for _, c := range tables {
		if len(c.regionZones) == 0 {
			continue // the project or region is wrong, as a finding says
		}
		for _, need := range c.needs() {
			if !slices.Contains(byProject[need.Project], need) {
				byProject[need.Project] = append(byProject[need.Project], need)
			}
		}
	}
	for _, project := range slices.Sorted(maps.Keys(byProject)) {
		f.permissions(ctx, cloud, project, byProject[project])
	}
	return f
}

func (f *findings) permissions(ctx context.Context, cloud Cloud, project string, needs []gce.Need) {
	whole := gce.ProjectResource(project)
	var asked []string
	for _, need := range needs {
		asked = append(asked, need.Permission)
	}
	slices.Sort(asked)
	lacking, err := cloud.Lacking(ctx, whole, slices.Compact(asked))
	if err != nil {
		f.warn("IAM", "was not checked: "+err.Error(),
			"enable cloudresourcemanager.googleapis.com and give this host the cloud-platform scope, or try a node with --smoke")
		return
	}
	// What the project does not grant, the template, subnetwork or account itself may.
	open := map[gce.Resource][]string{}
	for _, need := range needs {
		switch {
		case !slices.Contains(lacking, need.Permission):
		case need.Permission == consolePermission:
			f.warn("IAM", fmt.Sprintf("%s is not granted on %s, so explain cannot show why a VM did not boot", need.Permission, whole), "add it to the daemon's role")
		case need.On == "":
			open[whole] = append(open[whole], need.Permission)
		default:
			open[need.On] = append(open[need.On], need.Permission)
		}
	}
	for _, resource := range slices.Sorted(maps.Keys(open)) {
		missing := slices.Sorted(slices.Values(open[resource]))
		if resource != whole {
			unproven := strings.Join(missing, ", ")
			if missing, err = cloud.Lacking(ctx, resource, missing); err != nil {
				f.warn("IAM", fmt.Sprintf("%s does not grant %s, and %s could not be asked: %v", whole, unproven, resource, gce.AsError(err)),
					"grant that on one of the two, unless --smoke passes")
				continue
			}
		}
		if len(missing) > 0 {
			f.fail("IAM", fmt.Sprintf("not granted on %s: %s", resource, strings.Join(missing, ", ")), grantFix(missing))
		}
	}
}

func grantFix(missing []string) string {
	if slices.Equal(missing, []string{"iam.serviceAccounts.actAs"}) {
		return "grant the daemon's account roles/iam.serviceAccountUser on it"
	}
	return `grant that to the daemon's account there; "gcloud iam roles update ROLE --add-permissions=` + strings.Join(missing, ",") + `" extends a custom role`
}
