package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/iam"
)

// need is one permission that a table's VMs call for.
type need struct {
	Permission, Project string
	On                  gce.Resource
	without             string // what is lost, if the daemon can do without it
}

func (c *tableCheck) needs() (needs []need) {
	var uses []gce.Need
	for _, use := range iam.Of(c.Machine, c.set) {
		uses = append(uses, gce.Need{Use: use, Project: c.Project})
	}
	if c.template != nil {
		uses = append(uses, c.template.With(*c.Machine).In(c.reserved).Needs(c.Region)...)
	}
	table := iam.Table()
	for _, use := range uses {
		for _, permission := range table[use.Use].Permissions {
			needs = append(needs, need{permission, use.Project, use.On, table[use.Use].Without})
		}
	}
	return needs
}

// checkPermissions asks Google which of the needed permissions the caller lacks.
func checkPermissions(ctx context.Context, cloud Cloud, tables []*tableCheck) (f findings) {
	byProject := map[string][]need{}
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

func (f *findings) permissions(ctx context.Context, cloud Cloud, project string, needs []need) {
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
		case need.without != "":
			f.warn("IAM", fmt.Sprintf("%s is not granted on %s, so %s", need.Permission, whole, need.without), "add it to the daemon's role")
		case need.On == "":
			open[whole] = append(open[whole], need.Permission)
		default:
			open[need.On] = append(open[need.On], need.Permission)
		}
	}
	for _, resource := range slices.Sorted(maps.Keys(open)) {
		missing := slices.Compact(slices.Sorted(slices.Values(open[resource])))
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
