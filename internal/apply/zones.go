package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/plan"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// acrossZones are jobs that a restart of slurmctld would break. Before 23.11 it then forgets where their nodes are,
// so a later srun looks the names up, and by default Google's DNS answers only for a VM's own zone.
type acrossZones []slurm.Job

func (jobs acrossZones) String() string {
	var names []slurm.JobRef
	for _, job := range jobs {
		names = append(names, job.Name())
	}
	return fmt.Sprintf("%s that may have nodes in several zones: %s", plan.Count(len(jobs), "job"), plan.Some(names))
}

func (jobs acrossZones) Error() string {
	return "the change is not made, because after a restart of slurmctld, Slurm before 23.11 can fail the next srun of " + jobs.String() +
		"; --wait waits until that risk is over; --force takes it, and cancels only jobs that need a node or partition as it was"
}

// refusal says why slurmctld may not be restarted now.
func (jobs acrossZones) refusal(force bool) error {
	if force || len(jobs) == 0 {
		return nil
	}
	return jobs
}

// remain reports whether any is still in the way. One that was booting is judged afresh when it has all its VMs.
func (jobs acrossZones) remain(now []slurm.Needs) bool {
	was := map[slurm.JobID]slurm.JobState{}
	for _, job := range jobs {
		was[job.ID] = job.State
	}
	return slices.ContainsFunc(now, func(job slurm.Needs) bool {
		before, awaited := was[job.ID]
		return awaited && len(job.Held) > 0 && (before != slurm.Configuring || job.State == slurm.Configuring)
	})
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
	return spanning(a.Config, jobs, zonesOf(s.input.Live.Nodes, found)), nil
}

// zonesOf returns where each node that exists may be. The site's own nodes count as a zone of their own.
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

// spanning returns one part of a heterogeneous job: the first that boots, or else the first.
func spanning(cfg *config.Config, jobs []slurm.Job, zonesOf map[string][]string) (across acrossZones) {
	for _, job := range jobs {
		parts := slices.DeleteFunc(job.Whole(), func(part slurm.Job) bool { return part.State == slurm.JobCompleting })
		slices.SortFunc(parts, func(a, b slurm.Job) int { return cmp.Compare(a.ID, b.ID) })
		if len(parts) == 0 || parts[max(0, slices.IndexFunc(parts, func(part slurm.Job) bool { return !part.Started() }))].ID != job.ID {
			continue
		}
		nodes, zones := 0, map[string]bool{}
		for _, part := range parts {
			nodes += len(part.Nodes)
			addZones(zones, cfg, part, zonesOf)
		}
		if nodes > 1 && len(zones) > 1 {
			across = append(across, job)
		}
	}
	return across
}

// addZones makes up a zone for each choice that is still open. A job's new VMs join
// its others in their nodeset, unless that is spread over zones or no longer allows theirs.
// Even a nodeset of one zone is an open choice: the VM may have been ordered under another config.
func addZones(zones map[string]bool, cfg *config.Config, job slurm.Job, zonesOf map[string][]string) {
	joinable, open := map[string]bool{}, map[string]bool{}
	for _, node := range job.Nodes {
		set, _ := cfg.NodesetOf(node)
		choice := "node " + node
		if set != nil && !set.SpreadOverZones {
			choice = "nodeset " + set.Name
		}
		if len(zonesOf[node]) == 0 {
			open[choice] = true
		}
		for _, zone := range zonesOf[node] {
			zones[zone], joinable[choice] = true, joinable[choice] || set != nil && allows(set, zone)
		}
	}
	for choice := range open {
		if !joinable[choice] {
			zones[job.ID.String()+" "+choice] = true
		}
	}
}

func allows(set *config.Nodeset, zone string) bool {
	return slices.ContainsFunc(set.Rungs, func(rung config.Rung) bool {
		if len(rung.Zones) == 0 {
			return gce.Ref{Zone: zone}.Region() == rung.Region && !gce.ForAI(zone)
		}
		return slices.Contains(rung.Zones, zone)
	})
}
