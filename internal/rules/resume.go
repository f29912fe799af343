package rules

import (
	"fmt"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

// Slurm acts on ResumeTimeout within a power-saving pass or two.
const deadlineSlack = 30 * time.Second

func fail(reason fleet.Reason, detail string) (Action, bool) {
	return do(Action{Verb: Fail, Reason: reason, Detail: detail})
}

func resumeDeadline(w *World, n node) (Action, bool) {
	age, limit := w.Now.Sub(n.Request().At), n.Seen().ResumeTimeout
	switch {
	case !n.nearTimeout(n.Request().At, w.Now):
		return pass()
	case n.Slurm() == nil:
		return askSlurm()
	case !n.Slurm().Booting():
		return pass()
	case age-deadlineSlack > limit:
		// Slurm has started over since, by a restart or a resume we never saw.
		return do(Action{Verb: Expect, Reason: fleet.MissedResume})
	case n.Refusal() != "":
		return fail(fleet.SpendingLimit, "no VM within ResumeTimeout: "+n.Refusal())
	case n.Calls().LastError != nil:
		return fail(fleet.Reason(n.Calls().LastError.Class), "no VM within ResumeTimeout: "+n.Calls().LastError.Error())
	case n.Set != nil && n.mayBeBooting() && !w.Tables[n.Set.Name].Ready && w.Tables[n.Set.Name].Err != nil:
		return fail(fleet.Reason(w.Tables[n.Set.Name].Err.Class), "no VM within ResumeTimeout: "+w.Tables[n.Set.Name].Err.Error())
	case n.Set == nil && n.Request().Tries == 0:
		return unknownNode(w, n)
	case n.Set != nil && w.Tables[n.Set.Name].TooSmallFor(n.Node, w.Slurm):
		return fail(fleet.Redefined, `Slurm defines a larger node than the VM that the config gives it; run "slurm-gcpd apply"`)
	case n.Evidence().MayHaveVM && n.Request().Tries == 0:
		return pass() // another controller's daemon may have served it
	}
	return fail(fleet.Timeout, "Compute Engine did not deliver the VM within ResumeTimeout")
}

// registeredMeanwhile keeps a VM that Slurm has accepted, even one that we meant
// to give up with the rest of its order: Slurm would not wait for another.
func registeredMeanwhile(_ *World, n node) (Action, bool) {
	v, alive := n.Slurm(), n.Those(func(vm fleet.VM) bool { return vm.Alive() && !vm.Unread() && !n.Serves(vm) })
	return Action{Verb: Adopt, Reason: fleet.Adopted, VMs: alive}, v != nil && v.Up() && !v.Leaving() && n.Request().Tries > 0 && len(alive) == 1
}

// resumeWithdrawn also asks about a node that neither Slurm nor a whole listing has shown: it may be up.
func resumeWithdrawn(w *World, n node) (Action, bool) {
	switch v := n.Slurm(); {
	case !n.HasWaited() && (n.LastView().Known || len(w.Unreadable) == 0 || w.Slurm != nil):
		return pass()
	case v == nil:
		return askSlurm()
	case v.Up() && !v.Leaving() && n.Request().Tries > 0 && len(n.VMs()) == 0 && n.Set != nil:
		// During a rollback a VM can boot, register and vanish. Without a nodeset
		// there is nowhere to look for it.
		if n.Evidence().MayHaveVM || !n.Searched() || n.BootedSinceSearch() {
			return do(Action{Verb: Search, Reason: fleet.Resume})
		}
		return fail(fleet.Vanished, "the VM that registered has been deleted")
	}
	return do(Action{Verb: Finish, Reason: fleet.Withdrawn, Detail: "Slurm no longer waits for the node"})
}

func unknownNode(w *World, n node) (Action, bool) {
	if n.Set != nil {
		return pass()
	}
	return fail(fleet.UnknownNode, "no nodeset in "+w.Config.Path+" has this node")
}

func nodesetUnread(w *World, n node) (Action, bool) {
	switch set := w.Tables[n.Set.Name]; {
	case set.Ready:
		return pass()
	case set.Err != nil && set.Err.Lasting() && !set.ReadAt.Before(n.Request().At):
		if n.mayBeBooting() {
			return wait()
		}
		return fail(fleet.Reason(set.Err.Class), set.Err.Error())
	}
	return do(Action{Verb: ReadSpec})
}

// searchFirst keeps a node from getting two VMs. Names are unique only within a
// zone, so the cloud would not stop us.
func searchFirst(_ *World, n node) (Action, bool) {
	if !n.Evidence().MayHaveVM && (len(n.VMs()) == 0 || n.Searched()) {
		return pass()
	}
	if e := n.Calls().LastError; e != nil && (e.Class == gce.Denied || e.Class == gce.Credentials) && n.Calls().Retries[fleet.Search] > 1 && !n.mayBeBooting() {
		if action, matches := stillBooting(n); matches {
			return do(action)
		}
		return fail(fleet.Reason(e.Class), e.Error())
	}
	return do(Action{Verb: Search, Reason: fleet.Resume})
}

// adoptNewVM accepts a VM that boots, or has booted, after Slurm's call.
func adoptNewVM(_ *World, n node) (Action, bool) {
	earliest := n.Request().At.Add(-time.Second) // the cloud gives its time of day in seconds
	if n.Request().Missed {
		earliest = earliest.Add(-n.Seen().ResumeTimeout)
	}
	vms := n.Those(func(vm fleet.VM) bool {
		fits := n.Set.SliceSize <= 1 || vm.MIG.Whole() // a lone VM has no links to the other hosts
		ordered := vm.Order != "" && vm.Order == gce.OrderOf(n.Request().Attempt)
		return fits && vm.Alive() && !vm.Spent && (ordered || vm.Status != gce.Running || !vm.Created.Before(earliest))
	})
	return Action{Verb: Adopt, Reason: fleet.Adopted, VMs: vms}, len(vms) > 0
}

func nameBlocked(_ *World, n node) (Action, bool) {
	vm, reason := n.Obstacle()
	if reason == "" {
		return pass()
	}
	if reason != fleet.NameTaken {
		// The VM may be serving a job, if somebody ran the hook by hand.
		if action, matches := stillBooting(n); matches {
			return do(action)
		}
	}
	return fail(reason, obstacleDetail(vm, reason))
}

func obstacleDetail(vm fleet.VM, reason fleet.Reason) string {
	switch {
	case reason == fleet.Held && vm.Kept():
		return fmt.Sprintf(`the VM in %s did not join Slurm, and keep_failed holds it until %s`, vm.Zone, vm.KeptUntil.Time().Local().Format(time.DateTime))
	case reason == fleet.Held:
		return fmt.Sprintf(`the VM in %s is held; "slurm-gcpd release" lets it go`, vm.Zone)
	case reason == fleet.Protected:
		return fmt.Sprintf("the VM in %s has deletion protection; remove that to let it go", vm.Zone)
	}
	if vm.Doubted() {
		return doubtDetail(vm)
	}
	return fmt.Sprintf("a VM in %s that is not this cluster's has the node's name; rename or delete it", vm.Zone)
}

// stillBooting matches unless Slurm has just confirmed that it waits for a boot.
func stillBooting(n node) (Action, bool) {
	switch {
	case n.Slurm() == nil:
		return askSlurm()
	case !n.Slurm().Booting():
		return do(Action{Verb: Finish, Reason: fleet.Withdrawn, Detail: "the node has a VM, and Slurm does not wait for another"})
	}
	return pass()
}

// freshBoot clears away our own VM, stopped, suspended or left running.
func freshBoot(_ *World, n node) (Action, bool) {
	if len(n.VMs()) == 0 {
		return pass()
	}
	if action, matches := stillBooting(n); matches {
		return do(action)
	} else if n.mayHaveComeUp() {
		return askSlurm()
	}
	return do(Action{Verb: Delete, Reason: fleet.FreshBoot, VMs: n.Ours()})
}

// learnJobs waits a moment for what the resume file did not say. A policy
// for each job is worth any wait: without the job its VMs would get none.
func learnJobs(w *World, n node) (Action, bool) {
	return Action{Verb: AskSlurm, OnlyJobs: true}, n.Evidence().LacksJobData && (n.Set.Placement.PerJob() && len(n.Request().Jobs) == 0 || w.Now.Sub(n.Evidence().SlurmAgreedAt) < hookPatience)
}

func create(*World, node) (Action, bool) { return do(Action{Verb: Create, Reason: fleet.Resume}) }
