package status

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// outlook says what will happen to a node, and when. It puts the rules into words, and decides nothing.
func (s *Snapshot) outlook(n subject) []control.Step {
	steps := []control.Step{s.nextStep(n)}
	if limit := n.Seen().ResumeTimeout; n.Starting() && limit > 0 && !n.ResumedAt().IsZero() {
		steps = append(steps, control.Step{What: "ResumeTimeout is about to end, so a node that is not up by then fails", At: n.ResumedAt().Add(fleet.TimeToBoot(limit))})
	}
	steps = append(steps, windowSteps(n.Node)...)
	if state := stateOf(n.Node); state == control.Off || state == control.Down || state == control.Deleting {
		steps = append(steps, s.restSteps(n.Node)...)
	}
	return steps
}

func (s *Snapshot) nextStep(n subject) control.Step {
	step := func(what string, at time.Time) control.Step {
		if !at.After(s.now) {
			at = time.Time{}
		}
		return control.Step{What: what, At: at}
	}
	untimed := func(what string) control.Step { return control.Step{What: what} }
	calls, suspicion, concern := n.Calls(), n.Evidence().Suspicion, n.History().Concern
	switch state := stateOf(n.Node); {
	case n.HasFailure():
		return untimed("its jobs get the cause in their AdminComment, and Slurm powers the node down")
	case n.Work().Begun():
		return untimed("Compute Engine finishes its work on the host, and then the VM is replaced")
	case n.HasWork():
		return untimed("once the node is drained and its jobs have ended, Compute Engine is asked to work on its host")
	case calls.Cloud == fleet.Delete && n.Resuming():
		return untimed("Compute Engine deletes the old VM, and then a new one is ordered")
	case calls.Cloud == fleet.Delete:
		return untimed("Compute Engine finishes deleting the VM")
	case n.order != "":
		return untimed(n.order)
	case state == control.Creating && (n.tooSmall || n.Set == nil && n.Group == nil):
		return untimed(`the VM is ordered once the daemon's config agrees with Slurm, as after "slurm-gcpd apply"`)
	case state == control.Creating && n.Refusal() != "":
		return untimed("the VM is ordered once the spending limits allow; for now, " + n.Refusal())
	case state == control.Creating && calls.LastError != nil:
		return step("the create is tried again", calls.NotBefore)
	case state == control.Creating && n.Sliced():
		return step("the slice is ordered, once Slurm has powered up all its hosts", calls.NotBefore)
	case state == control.Creating:
		return step("the VM is ordered, once Slurm, the template and the zones have been read", calls.NotBefore)
	case n.Has(fleet.VM.Kept):
		vm, _ := n.Find(fleet.VM.Kept)
		return step("keep_failed lets its VM go, and the node takes jobs again", vm.KeptUntil.Time())
	case n.Has(isHeld) && state != control.Booting:
		return untimed("its VM is held, and stays until it is released, even when Slurm powers the node down")
	case state == control.Deleting && n.Sliced():
		return step("the slice is deleted, once none of its hosts has a job", calls.NotBefore)
	case state == control.Deleting:
		return step("the VM is deleted", calls.NotBefore)
	case suspicion.Reason == fleet.Orphan, suspicion.Reason == fleet.NodeRemoved:
		return step("the daemon deletes the VM, which Slurm does not use", suspicion.Since.Add(s.cfg.Daemon.OrphanGrace))
	case n.Fence().Deleting && state != control.Booting:
		return untimed("it takes no job until the daemon is sure that a VM which it was deleting has gone, or may stay")
	case state == control.Booting:
		return untimed("the VM finishes booting, and its slurmd registers with Slurm")
	case concern.Reason == fleet.NotInConfig:
		return untimed(`the config no longer has it, so its VM goes once its jobs have ended, and the next "slurm-gcpd apply" removes it from Slurm`)
	case concern.Reason != "" && concern.Reason != fleet.Held:
		return untimed("nothing happens until a person acts: " + concern.Detail)
	case n.AdminHolds() && n.stale:
		return untimed("its VM is out of date, but is not replaced until the administrator returns the node to use")
	case n.AdminHolds():
		return untimed("it takes no new job until the administrator returns it to use")
	case n.HasBoot() && n.LastView().DrainedFor(fleet.Preempted):
		return untimed("Compute Engine takes its Spot VM back within two minutes; its jobs are signalled, and requeued if they can be")
	case isUnhealthy(n.Node) && s.nodesets[n.Nodeset()].Health.Breaker:
		return untimed("a health check has drained it, but its VM is not replaced while the nodeset's breaker is open")
	case isUnhealthy(n.Node):
		return untimed("a health check has drained it, and its VM is replaced once its jobs have ended and replace.max_unavailable allows")
	case n.HasBoot() && n.Paused():
		return untimed("its nodeset is paused, so it takes no new job, and its VM goes once it is idle")
	case n.Vacates():
		return untimed("a job that waits needs the money, so it takes no new job, and its VM goes once it is idle")
	case n.HasBoot() && n.Unwanted() != "":
		return untimed("its definition in Slurm is changing, so it takes no new job, and its VM goes once it is idle")
	case n.Paused():
		return untimed(`its nodeset is paused, so it takes no job until "slurm-gcpd unpause"`)
	case n.Changing(), n.tooSmall:
		return untimed(`it takes no new job until its change is finished, as by "slurm-gcpd apply"`)
	case n.Capped() && state == control.Off:
		return untimed("it takes no job until the spending limits leave room for its VM")
	case n.Closed():
		return untimed("its slice takes no new jobs while one of its hosts is out of use, and is deleted once it has none")
	case n.stale && s.nodesets[n.Nodeset()].Rollout.Halted != "":
		return untimed("its VM is out of date, but stays while the rollout is halted")
	case n.stale && state != control.Draining && n.sliceHeld:
		return untimed("its VM is out of date, but is not replaced until the administrator returns all hosts of its slice to use")
	case n.stale && n.InGroup():
		return untimed("its VM is out of date, and is replaced when its turn comes")
	case n.stale && state == control.Draining:
		return untimed("its VM is replaced once its jobs have ended")
	case n.stale:
		return untimed("its VM is out of date, and is replaced once replace.max_unavailable allows and its jobs have ended")
	case state == control.Draining:
		return untimed("it takes no new job, and is powered down once its jobs have ended")
	case state == control.Down:
		return step("the daemon returns it to use, if it is off by then", n.nextSync)
	case state == control.Up && (n.Static || n.InGroup()):
		return untimed("it stays on")
	case state == control.Up && n.IsSpare():
		return untimed("it is a spare node, and stays on for the next job")
	case state == control.Up && n.neverIdle != "":
		return untimed("its VM runs on however long it idles, because " + n.neverIdle)
	case state == control.Up && n.Sliced():
		return untimed("its slice is powered down and deleted once all its hosts have been idle for " + suspendTimeOf(n.Set))
	case state == control.Up && n.Set != nil && n.Set.TimedByDaemon():
		return untimed("the daemon powers it down once it has been idle for " + suspendTimeOf(n.Set) + ", unless it is then needed as a spare")
	case state == control.Up:
		return untimed("Slurm powers it down once it has been idle for SuspendTime, and its VM is deleted")
	case n.Static:
		return step("the daemon powers it up, as it is one of min_nodes", n.nextSync)
	}
	return untimed("it gets a VM when Slurm gives it a job")
}

// windowSteps says what is ahead of the node's VM.
func windowSteps(n *fleet.Node) (steps []control.Step) {
	vm, _ := n.Primary()
	if vm.Outlook == nil || n.HasRequest() {
		return nil
	}
	if m := vm.Outlook.Maintenance; m != nil && !m.Ongoing {
		steps = append(steps, control.Step{What: "the window for its host's maintenance opens", At: m.Start})
	}
	if ends, withReservation := n.Ends(); withReservation {
		steps = append(steps, control.Step{What: "its reservation ends, and its VM with it; Slurm starts no job that would outlast that", At: ends})
	} else if !ends.IsZero() {
		steps = append(steps, control.Step{What: "the run duration of its VM ends; Slurm starts no job that would outlast it", At: ends})
	}
	return steps
}

// nodesetSteps says when a nodeset that is kept from jobs takes them again.
func (s *Snapshot) nodesetSteps(name string) []control.Step {
	switch health := s.nodesets[name].Health; {
	case health.Breaker:
		return []control.Step{{What: "a test node of " + name + " is powered up; if it joins Slurm, the nodeset takes jobs again", At: health.Until}}
	case fleet.Resting(health, s.now):
		return []control.Step{{What: "the back-off of nodeset " + name + " ends, and it takes jobs again", At: health.Until}}
	}
	return nil
}

// restSteps is nodesetSteps for a node.
func (s *Snapshot) restSteps(n *fleet.Node) []control.Step {
	steps := s.nodesetSteps(n.Nodeset())
	if s.now.Before(n.History().BenchedUntil) {
		steps = append(steps, control.Step{What: "the node takes jobs again, in case its address or its disk's name is free by then", At: n.History().BenchedUntil})
	}
	return steps
}

// whyNeverIdle names the setting of Slurm's that keeps a node on, or returns "".
func whyNeverIdle(settings *slurm.Settings, n *fleet.Node) string {
	partitions := n.LastView().Partitions
	if n.Set.SuspendTime > 0 || n.Set.TimedByDaemon() && settings.SuspendTimeFor(partitions) < slurm.Infinite {
		return ""
	}
	return settings.KeepsOn(n.Name, partitions)
}

func suspendTimeOf(set *config.Nodeset) string {
	if set.SuspendTime > 0 {
		return set.SuspendTime.String()
	}
	return "SuspendTime"
}
