package daemon

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// A resume gets this many calls that fail inside Google or give no reason.
const maxTries = 4

// conclude gives each node of a create call its own outcome.
func (d *Daemon) conclude(a *attempt, outcomes map[string]gce.Outcome) {
	made := 0
	for _, outcome := range outcomes {
		if outcome.VM != nil && a.Made(*outcome.VM) {
			made++
		}
	}
	var verdict *gce.Error
	for _, name := range a.Names {
		n, outcome := d.nodes[name], outcomes[name]
		n.CloudBusy = false
		d.touch(n)
		if outcome.VM != nil {
			n.remember(instance.Read(d.cfg, *outcome.VM))
		}
		n.Unsure = n.Unsure || outcome.Err != nil && outcome.Err.MayHaveApplied
		if !n.servedBy(a) {
			continue
		}
		d.unlink(n)
		d.save(n)
		if outcome.VM != nil && a.Made(*outcome.VM) {
			d.note(note{reason: reconcile.Resume, message: "VMs created", detail: outcome.VM.Zone}, n)
			d.metrics.phase(a.Nodeset, phaseCreate, time.Since(a.Started))
			d.served(n, reconcile.VM{VM: instance.Read(d.cfg, *outcome.VM)})
		} else if e := d.notCreated(n, a, outcome, made > 0); e != nil {
			verdict = e
		}
	}
	a.withdraw()
	delete(d.attempts, a.RequestID)
	d.journal.attempts[a.RequestID] = true

	switch health := d.health[a.Nodeset]; {
	case made > 0:
		d.setHealth(a.Nodeset, reconcile.AfterCreate(health))
	case verdict != nil:
		d.setHealth(a.Nodeset, reconcile.AfterFailedCreate(health, d.cfg.Daemon, time.Now(), verdict, a.Job))
	}
}

// notCreated has a node tried again or fails it, and returns the error if it fails.
func (d *Daemon) notCreated(n *node, a *attempt, outcome gce.Outcome, othersMade bool) *gce.Error {
	e := outcome.Err
	n.Request.Tries++
	switch {
	case outcome.VM != nil:
		return nil // an older VM has the name, and the planner knows what to do about that
	case e == nil && othersMade:
		return nil // the rest of a partial result; a call of its own gets the reason
	case e == nil:
		e = &gce.Error{Class: gce.Unknown, Message: "Compute Engine made no VM and gave no reason"}
	}
	transient := e.Class == gce.Internal || e.Class == gce.Unknown
	if !reconcile.Lasting(e) || transient && n.Setbacks+1 < maxTries || e.MayHaveApplied && a.Operation != nil || a.recovered {
		d.note(note{reason: reconcile.Reason(e.Class), message: "create failed, and will be tried again", detail: e.Error()}, n)
		n.setBack(e)
		return nil
	}
	if a.Together && len(n.Request.Jobs) > 1 {
		// Another job names the node too, and may fit where this one did not.
		n.Request.Jobs = slices.DeleteFunc(slices.Clone(n.Request.Jobs), func(job slurm.JobID) bool { return job == a.Job })
		return nil
	}
	d.fail(n, reconcile.Reason(e.Class), e.Error())
	return e
}
