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

// conclusion is an order that has ended, with what its nodes' outcomes share.
type conclusion struct {
	*attempt
	made int
	// lost is set if an all-or-nothing order has failed in part. No minCount
	// spans several calls, so the VMs that were made are ours to give up.
	lost *gce.Error

	zones           func() jobZones
	policyIsLeaving func() bool
	hopeless        map[slurm.JobID]string
}

// conclude gives each node of an order its own outcome.
func (d *Daemon) conclude(a *attempt, outcomes map[string]gce.Outcome) {
	defer a.withdraw()
	defer delete(d.attempts, a.RequestID)
	d.journal.attempts[a.RequestID] = true

	c := &conclusion{
		attempt:         a,
		zones:           sync.OnceValue(func() jobZones { return d.jobZonesWithout(a) }),
		policyIsLeaving: sync.OnceValue(func() bool { return d.policyIsLeaving(a.Started) }),
		hopeless:        map[slurm.JobID]string{},
	}
	c.tally(outcomes)
	d.policiesUsed(a, c.made > 0)
	d.releaseMIGs(a, outcomes)
	d.dequeued(a, c.made > 0)
	var verdict *gce.Error
	var job slurm.JobID
	for _, name := range a.Names {
		n := d.nodes[name]
		if e := d.concludeNode(n, c, outcomes[name]); e != nil {
			verdict, job = e, d.multiNodeJob(n, a)
		}
	}

	switch health := d.health[a.Nodeset]; {
	case c.made > 0:
		d.setHealth(a.Nodeset, reconcile.AfterCreate(health))
	case verdict != nil && !isOneNodesTrouble(verdict) && verdict.Class != gce.Queued:
		d.setHealth(a.Nodeset, reconcile.AfterFailedCreate(health, d.cfg.Daemon, time.Now(), verdict, job))
	}
}

func (c *conclusion) tally(outcomes map[string]gce.Outcome) {
	var cause *gce.Error
	for _, name := range c.Names {
		switch outcome := outcomes[name]; {
		case outcome.VM != nil && c.MadeAny(*outcome.VM):
			c.made++
		case outcome.Err != nil && cause == nil && !transient(outcome.Err) && reconcile.Lasting(outcome.Err) && !outcome.Err.MayHaveApplied:
			cause = outcome.Err
		}
	}
	if c.Together && cause != nil && c.made > 0 {
		c.made, c.lost = 0, cause
	}
}

// concludeNode returns the error that has failed the node, if one has.
func (d *Daemon) concludeNode(n *node, c *conclusion, outcome gce.Outcome) *gce.Error {
	n.CloudBusy = false
	d.touch(n)
	var vm instance.VM
	isNew := outcome.VM != nil && c.MadeAny(*outcome.VM)
	if outcome.VM != nil {
		vm = d.read(*outcome.VM)
		d.remember(n, vm)
		// A spent VM goes when its node is tried elsewhere or powered down.
		n.change(vm.Ref, func(vm *reconcile.VM) { vm.Spent = vm.Spent || c.lost != nil })
	}
	n.Unsure = n.Unsure || outcome.Err != nil && outcome.Err.MayHaveApplied
	if !n.servedBy(c.attempt) {
		return nil
	}
	d.unlink(n)
	d.save(n)
	if isNew && c.lost == nil {
		d.note(note{reason: reconcile.Resume, message: "VMs created", detail: vm.Zone}, n)
		d.metrics.phase(c.Nodeset, phaseCreate, time.Since(c.Started))
		d.metrics.created(c.attempt, *outcome.VM)
		d.served(n, reconcile.VM{VM: vm}, c.Started)
		return nil
	}

	n.Request.Tries++
	if outcome.Err != nil && isOneNodesTrouble(outcome.Err) {
		// Slurm would give the job this same node again.
		n.benched, n.benchedFor, d.rests.outdated = time.Now().Add(d.cfg.Daemon.MaxBackoff), outcome.Err, true
	}
	e := cmp.Or(c.lost, outcome.Err)
	switch {
	case e != nil:
	case outcome.VM != nil:
		return nil // an older VM has the name, and the planner knows what to do about that
	case c.made > 0:
		return nil // the rest of a partial result; a call of its own gets the reason
	default:
		e = &gce.Error{Class: gce.Unknown, Message: "Compute Engine made no VM and gave no reason"}
	}
	if d.tryAgain(n, c, e) || d.tryOtherwise(n, c, e, isNew) {
		return nil
	}
	if isNew {
		// The rollback takes it once the job has been told, unless another job has come to it.
		d.served(n, reconcile.VM{VM: vm}, c.Started)
		return nil
	}
	d.failCreate(n, c, e)
	return e
}

// isOneNodesTrouble matches a taken address, and a leftover disk of the node's name.
func isOneNodesTrouble(e *gce.Error) bool {
	return e.Class == gce.AddressInUse || e.Class == gce.Exists
}

func transient(e *gce.Error) bool { return e.Class == gce.Internal || e.Class == gce.Unknown }

// tryAgain reports whether the same order may yet work, and if so delays it.
func (d *Daemon) tryAgain(n *node, c *conclusion, e *gce.Error) bool {
	switch {
	case !reconcile.Lasting(e):
	case transient(e) && n.Mishaps+1 < maxTries:
		n.Mishaps++
	case e.MayHaveApplied && c.accepted, c.recovered:
	case c.trustedPolicy && (e.Class == gce.NotFound || e.Class == gce.Invalid):
	case isPolicyQuota(e) && c.policyIsLeaving():
	case e.MismatchesReservation() && d.dropPolicyFor(n, c.attempt):
	default:
		return false
	}
	d.note(note{reason: reconcile.Reason(e.Class), message: "create failed, and will be tried again", detail: placed(e)}, n)
	n.setBack(e)
	return true
}

// tryOtherwise reports whether another order could serve the node.
func (d *Daemon) tryOtherwise(n *node, c *conclusion, e *gce.Error, hasVM bool) bool {
	n.Request.MayFit = n.Request.MayFit || d.neverFits(n, c, e) == ""
	if e.Class == gce.Stockout {
		d.metrics.stockouts.WithLabelValues(c.Nodeset, cmp.Or(placement.Agreed(e.Zones), severalZones)).Inc()
	}
	switch {
	case d.climb(n, c.attempt, e, c.zones()):
		d.note(note{reason: reconcile.Reason(e.Class), message: "create failed, so another zone or fallback is tried", detail: placed(e)}, n)
		d.metrics.fallbacks.WithLabelValues(c.Nodeset, string(e.Class)).Inc()
		n.LastError = e
	case c.Together && len(n.Request.Jobs) > 1 && !hasVM && !isOneNodesTrouble(e):
		// Another job names the node too, and may fit where this one did not.
		n.Request.Jobs = slices.DeleteFunc(slices.Clone(n.Request.Jobs), func(job slurm.JobID) bool { return job == c.Job })
		n.Request.Tried, n.Request.MayFit = nil, false
		if c.Job != 0 {
			n.Request.PassedOver = union(n.Request.PassedOver, []slurm.JobID{c.Job})
		}
	default:
		return false
	}
	return true
}

func (d *Daemon) failCreate(n *node, c *conclusion, e *gce.Error) {
	if n.Request.MayFit {
		d.fail(n, reconcile.Reason(e.Class), e.Error())
		return
	}
	d.fail(n, reconcile.Reason(e.Class), d.neverFits(n, c, e))
	// In a slice, that job may wait for another host.
	n.Failure.Hold = d.multiNodeJob(n, c.attempt)
	n.Failure.Jobs = union(n.Failure.Jobs, []slurm.JobID{n.Failure.Hold})
}

// multiNodeJob returns the job that needs a node with others, if there is one.
// With spread_over_zones its orders do not say so.
func (d *Daemon) multiNodeJob(n *node, a *attempt) slurm.JobID {
	if jobs := n.jobs(); a.Job == 0 && len(jobs) == 1 && d.jobs[jobs[0]].size > 1 {
		return jobs[0]
	}
	return a.Job
}
