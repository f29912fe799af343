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
		"; --wait waits for their end, and --force takes the risk, and also cancels any job that holds the change up"
}

// refusal says why slurmctld may not be restarted now.
func (jobs acrossZones) refusal(force bool) error {
	if force || len(jobs) == 0 {
		return nil
	}
	return jobs
}

// jobsAcrossZones takes the site's own nodes for a zone of their own.
func (a *Apply) jobsAcrossZones(ctx context.Context, s *state) (jobs acrossZones, err error) {
	if s.input.Live == nil || !s.slurmHasWork() || s.mayReconfigure() || s.input.Site.CloudDNS() {
		return nil, nil
	}
	if !slices.ContainsFunc(s.input.Live.Jobs, func(job slurm.Needs) bool { return len(job.Held) > 1 }) {
		return nil, nil
	}
	found, err := inventory.Take(ctx, a.Config, a.Cloud, a.slurm())
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether the jobs would survive a restart of slurmctld: %w", err)
	}
	zoneOf := map[string]string{}
	for _, vm := range found.VMs {
		zoneOf[vm.Name] = vm.Zone
	}
	for _, job := range s.input.Live.Jobs {
		var zones []string
		for _, name := range job.Held {
			if zone := zoneOf[name]; (zone != "" || !s.input.Live.Nodes[name].Has(slurm.Cloud)) && !slices.Contains(zones, zone) {
				zones = append(zones, zone)
			}
		}
		if len(zones) > 1 && job.State != slurm.JobCompleting {
			jobs = append(jobs, job.Job)
		}
	}
	return jobs, nil
}
