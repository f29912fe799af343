package daemon

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
)

// outlook says what will happen to a node, and when. It puts the planner's rules
// into words, and decides nothing.
func (d *Daemon) outlook(w *reconcile.World, n *node) []control.Step {
	steps := []control.Step{d.nextStep(w, n)}
	if n.starting() && n.ResumeTimeout > 0 && !n.resumedAt().IsZero() {
		steps = append(steps, control.Step{What: "ResumeTimeout ends: a node that is not up by then fails, and its jobs are told", At: n.resumedAt().Add(n.ResumeTimeout)})
	}
	steps = append(steps, n.windowSteps()...)
	if state := n.state(); state == control.Off || state == control.Down || state == control.Deleting {
		steps = append(steps, d.restSteps(n)...)
	}
	return steps
}

func (d *Daemon) nextStep(w *reconcile.World, n *node) control.Step {
	step := func(what string, at time.Time) control.Step {
		if !at.After(w.Now) {
			at = time.Time{}
		}
		return control.Step{What: what, At: at}
	}
	untimed := func(what string) control.Step { return control.Step{What: what} }
	_, stale := n.Stale(w)
	switch state := n.state(); {
	case n.Failure != nil:
		return untimed("its jobs are told why, and Slurm powers the node down")
	case n.Work != nil && n.Work.Begun():
		return untimed("Compute Engine finishes its work on the host, and then the VM is replaced")
	case n.Work != nil:
		return untimed("once the node is drained and its jobs have ended, Compute Engine is asked to work on its host")
	case n.deleting > 0 && n.Resuming():
		return untimed("Compute Engine deletes the old VM, and then a new one is ordered")
	case n.deleting > 0:
		return untimed("Compute Engine finishes deleting the VM")
	case n.Resuming() && d.attempts[n.Request.Attempt] != nil:
		return untimed(d.attempts[n.Request.Attempt].outlook())
	case state == control.Creating && n.LastError != nil:
		return step("the create is tried again", n.NotBefore)
	case state == control.Creating && n.sliced():
		return step("the slice is ordered, once Slurm has powered up all its hosts", n.NotBefore)
	case state == control.Creating:
		return step("the VM is ordered, once Slurm, the template and the zones have been read", n.NotBefore)
	case state == control.Deleting && n.sliced():
		return step("the slice is deleted, once none of its hosts has a job", n.NotBefore)
	case state == control.Deleting:
		return step("the VM is deleted", n.NotBefore)
	case n.Suspicion.Reason == reconcile.Orphan, n.Suspicion.Reason == reconcile.NodeRemoved:
		return step("a sync deletes the VM, which Slurm does not use", n.Suspicion.Since.Add(d.cfg.Daemon.OrphanGrace))
	case state == control.Booting:
		return step("the next sync looks whether slurmd has registered", d.syncs.next)
	case n.report.Reason != "":
		return untimed("nothing, until a person acts: " + n.complaint())
	case n.Admin != nil:
		return untimed("nothing: an administrator's DOWN or DRAIN is left as it is")
	case n.Closed:
		return untimed("its slice takes no new jobs while one of its hosts is out of use, and is deleted once it has none")
	case stale && d.rollouts[n.nodeset()].halted != "":
		return untimed("its VM is out of date, but stays while the rollout is halted")
	case stale:
		return untimed("its VM is out of date, and is replaced once the rollout has room and its jobs have ended")
	case state == control.Down:
		return step("a sync returns the node to the pool once it is off", d.syncs.next)
	case state == control.Up && (n.Static || n.InGroup()):
		return untimed("nothing: it stays on")
	case state == control.Up && n.sliced():
		return untimed("its slice is powered down and deleted once all its hosts have been idle for SuspendTime")
	case state == control.Up:
		return untimed("Slurm powers it down once it has been idle for SuspendTime, and its VM is deleted")
	case n.Static:
		return step("a sync powers it up, as it is one of min_nodes", d.syncs.next)
	}
	return untimed("it gets a VM when Slurm gives it a job")
}

func (a *attempt) outlook() string {
	switch {
	case a.isQueued():
		return "Compute Engine makes all the VMs at once when it can; they are " + a.describeQueue()
	case a.Operation != nil:
		return "Compute Engine finishes " + describeOperation(*a.Operation)
	case a.accepted:
		return "Compute Engine finishes creating the VMs"
	}
	return "the create call is sent until Compute Engine takes it"
}

// restSteps says when a node that is kept from jobs takes them again.
func (d *Daemon) restSteps(n *node) (steps []control.Step) {
	now := time.Now()
	switch health := d.health[n.nodeset()]; {
	case health.Breaker:
		steps = append(steps, control.Step{What: "a trial node of " + n.nodeset() + " is powered up; if it registers, the nodeset takes jobs again", At: health.Until})
	case reconcile.Resting(health, now):
		steps = append(steps, control.Step{What: "nodeset " + n.nodeset() + " ends its rest, and takes jobs again", At: health.Until})
	}
	if now.Before(n.benched) {
		steps = append(steps, control.Step{What: "the node leaves the bench, and takes jobs again", At: n.benched})
	}
	return steps
}
