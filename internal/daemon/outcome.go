package daemon

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// A resume gets this many calls that fail inside Google or give no reason.
const maxTries = 4

// conclude gives each node of a create call its own outcome.
func (d *Daemon) conclude(a *attempt, outcomes map[string]gce.Outcome) {
	defer a.withdraw()
	defer delete(d.attempts, a.RequestID)
	d.journal.attempts[a.RequestID] = true

	made, cause := a.tally(outcomes)
	if a.Together && cause != nil && made > 0 {
		// No minCount spans several calls. The VMs that were made are spent,
		// and go when their nodes are tried elsewhere or powered down.
		made = 0
	} else {
		cause = nil
	}
	d.policiesUsed(a, made > 0)
	zones := sync.OnceValue(func() jobZones { return d.jobZonesWithout(a) })
	var verdict *gce.Error
	var spreadJob slurm.JobID
	for _, name := range a.Names {
		n, outcome := d.nodes[name], outcomes[name]
		n.CloudBusy = false
		d.touch(n)
		isNew := outcome.VM != nil && a.MadeAny(*outcome.VM)
		if outcome.VM != nil {
			n.remember(instance.Read(d.cfg, *outcome.VM))
			n.change(outcome.VM.Ref, func(vm *reconcile.VM) { vm.Spent = vm.Spent || cause != nil })
		}
		n.Unsure = n.Unsure || outcome.Err != nil && outcome.Err.MayHaveApplied
		if !n.servedBy(a) {
			continue
		}
		d.unlink(n)
		d.save(n)
		if isNew && cause == nil {
			d.note(note{reason: reconcile.Resume, message: "VMs created", detail: outcome.VM.Zone}, n)
			d.metrics.phase(a.Nodeset, phaseCreate, time.Since(a.Started))
			d.metrics.created(a, *outcome.VM)
			d.served(n, reconcile.VM{VM: instance.Read(d.cfg, *outcome.VM)})
			continue
		}
		if outcome.Err != nil && isOneNodesTrouble(outcome.Err) {
			// Slurm would give the job this same node again.
			n.benched, n.benchedFor, d.rests.outdated = time.Now().Add(d.cfg.Daemon.MaxBackoff), outcome.Err, true
		}
		if cause != nil {
			outcome = gce.Outcome{Err: cause}
		}
		if e := d.notCreated(n, a, outcome, made > 0, zones()); e != nil {
			n.Failure.WithJob = isNew
			if verdict = e; n.Set != nil && n.Set.SpreadOverZones && len(n.Failure.Jobs) > 0 && d.jobs[n.Failure.Jobs[0]].size > 1 {
				spreadJob = n.Failure.Jobs[0] // its own VMs may be what has used up the stock
			}
		}
	}

	switch health := d.health[a.Nodeset]; {
	case made > 0:
		d.setHealth(a.Nodeset, reconcile.AfterCreate(health))
	case verdict != nil && !isOneNodesTrouble(verdict):
		d.setHealth(a.Nodeset, reconcile.AfterFailedCreate(health, d.cfg.Daemon, time.Now(), verdict, cmp.Or(a.Job, spreadJob)))
	}
}

// tally counts the VMs that a call made, and returns an error that sending the
// rest again would not cure.
func (a *attempt) tally(outcomes map[string]gce.Outcome) (made int, cause *gce.Error) {
	for _, name := range a.Names {
		switch outcome := outcomes[name]; {
		case outcome.VM != nil && a.MadeAny(*outcome.VM):
			made++
		case outcome.Err != nil && cause == nil && !transient(outcome.Err) && reconcile.Lasting(outcome.Err) && !outcome.Err.MayHaveApplied:
			cause = outcome.Err
		}
	}
	return made, cause
}

// isOneNodesTrouble matches a taken address, and a leftover disk of the node's name.
func isOneNodesTrouble(e *gce.Error) bool {
	return e.Class == gce.AddressInUse || e.Class == gce.Exists
}

func transient(e *gce.Error) bool { return e.Class == gce.Internal || e.Class == gce.Unknown }

// notCreated has a node tried again or fails it, and returns the error if it fails.
func (d *Daemon) notCreated(n *node, a *attempt, outcome gce.Outcome, othersMade bool, zones jobZones) *gce.Error {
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
	policyMayBeGone := a.trustedPolicy && (e.Class == gce.NotFound || e.Class == gce.Invalid)
	if !reconcile.Lasting(e) || transient(e) && n.Setbacks+1 < maxTries || e.MayHaveApplied && a.accepted || a.recovered ||
		policyMayBeGone || isPolicyQuota(e) && d.policyIsLeaving() {
		d.note(note{reason: reconcile.Reason(e.Class), message: "create failed, and will be tried again", detail: e.Error()}, n)
		n.setBack(e)
		return nil
	}
	hopeless := d.neverFits(n.Set, a, e)
	n.mayFit = n.mayFit || hopeless == ""
	if e.Class == gce.Stockout {
		d.metrics.stockouts.WithLabelValues(a.Nodeset, cmp.Or(placement.Agreed(e.Zones), "several")).Inc()
	}
	switch {
	case d.climb(n, a, e, zones):
		d.note(note{reason: reconcile.Reason(e.Class), message: "create failed, so another zone or fallback is tried", detail: e.Error()}, n)
		n.LastError = e
		return nil
	case a.Together && len(n.Request.Jobs) > 1 && !isOneNodesTrouble(e):
		// Another job names the node too, and may fit where this one did not.
		n.Request.Jobs = slices.DeleteFunc(slices.Clone(n.Request.Jobs), func(job slurm.JobID) bool { return job == a.Job })
		n.Request.Tried, n.mayFit = nil, false
		return nil
	case !n.mayFit:
		d.fail(n, reconcile.Reason(e.Class), hopeless)
		n.Failure.Hold = a.Job
	default:
		d.fail(n, reconcile.Reason(e.Class), e.Error())
	}
	return e
}
