package apply

import (
	"context"
	"fmt"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/plan"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// acrossZones are jobs that a restart of slurmctld would break. Before 23.11 it then forgets where their nodes are,
// so a later srun looks the names up, and by default Google's DNS answers only for a VM's own zone.
type acrossZones []slurm.JobRef

func (jobs acrossZones) String() string {
	return fmt.Sprintf("%s with nodes in several zones: %s", plan.Count(len(jobs), "job"), plan.Some(jobs))
}

func (jobs acrossZones) Error() string {
	return "the change is not made, because after a restart of slurmctld, Slurm before 23.11 can fail the next srun of " + jobs.String() +
		"; --wait waits for their end; --force takes that risk, and cancels only jobs that use a node or partition which changes"
}

// refusal says why slurmctld may not be restarted now.
func (jobs acrossZones) refusal(force bool) error {
	if force || len(jobs) == 0 {
		return nil
	}
	return jobs
}

// awaited are all on their nodes.
func (jobs acrossZones) awaited() awaited {
	all := awaited{}
	for _, job := range jobs {
		all[job] = true
	}
	return all
}

// jobsAcrossZones reads the jobs afresh, and last, so that few can start unseen.
func (a *Apply) jobsAcrossZones(ctx context.Context, s *state) (acrossZones, error) {
	if s.input.Live == nil || !s.slurmHasWork() || s.mayReconfigure() || s.input.Site.CloudDNS() {
		return nil, nil
	}
	jobs, err := a.slurm().Jobs(ctx)
	if err == nil && !slices.ContainsFunc(jobs, func(job slurm.Job) bool { return len(job.Nodes)+len(job.Parts) > 1 }) {
		return nil, nil
	}
	var found *inventory.Inventory
	if err == nil {
		found, err = inventory.Take(ctx, a.Config, a.Cloud, a.slurm())
	}
	if err == nil {
		jobs, err = a.slurm().Jobs(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether the jobs would survive a restart of slurmctld: %w", err)
	}
	return spanning(jobs, zonesOf(s.input.Live.Nodes, found)), nil
}

// zonesOf returns where each node may be. The site's own nodes count as a zone of their own.
func zonesOf(nodes map[string]slurm.Node, found *inventory.Inventory) map[string][]string {
	zones := map[string][]string{}
	for _, vm := range found.VMs {
		zones[vm.Name] = append(zones[vm.Name], vm.Zone)
	}
	for vm := range found.Working {
		zones[vm.Name] = []string{vm.Zone}
	}
	for name, node := range nodes {
		if !node.Has(slurm.Cloud) {
			zones[name] = []string{"the site's own"}
		}
	}
	return zones
}

// spanning names a heterogeneous job by its first part.
func spanning(jobs []slurm.Job, zonesOf map[string][]string) (across acrossZones) {
	for _, job := range jobs {
		if job.State == slurm.JobCompleting || slices.ContainsFunc(job.Parts, func(part slurm.Job) bool { return part.ID < job.ID && part.State != slurm.JobCompleting }) {
			continue
		}
		nodes, zones := 0, map[string]bool{}
		for _, part := range job.Whole() {
			nodes += len(part.Nodes)
			for _, node := range part.Nodes {
				for _, zone := range zonesOf[node] {
					zones[zone] = true
				}
			}
		}
		if nodes > 1 && len(zones) > 1 {
			across = append(across, job.Name())
		}
	}
	return across
}
