package rules

import (
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// billing keeps a VM's job labels on the job that runs there. An idle VM stays
// with its last job, which is why it runs.
func billing(w *World, n node) (Action, bool) {
	v := n.Slurm()
	if n.Set == nil || !n.Set.JobLabels || !v.Up() || w.Mode == fleet.Preview { // no config changes these
		return pass()
	}
	vm, exists := n.Primary()
	jobs := slices.DeleteFunc(slices.Clone(v.Jobs), func(job slurm.Job) bool { return job.State != slurm.Running && job.State != slurm.Configuring })
	if !exists || vm.Status != gce.Running || vm.Labels == (instance.Labels{}) || len(jobs) == 0 {
		return pass()
	}
	var payer slurm.JobID
	if len(jobs) == 1 {
		payer = jobs[0].ID
	}
	due := vm.BilledTo() != payer
	if last := n.Billing(); last.VM == vm.ID && last.Job == payer {
		// Its labels may rightly be none: only Slurm knows whether the job has the node to itself.
		due = !last.RetryAt.IsZero() && !w.Now.Before(last.RetryAt)
	}
	if !due {
		return pass()
	}
	return do(Action{Verb: Relabel, Reason: fleet.JobLabels, VMs: []fleet.VM{vm}, Jobs: []slurm.JobID{payer}})
}
