package reconcile

import (
	"fmt"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

const (
	// A node is failed this long before ResumeTimeout, while its job can still
	// be told why.
	deadlineMargin = 5 * time.Second
	// Slurm acts on ResumeTimeout within a power-saving pass or two.
	deadlineSlack = 30 * time.Second
)

func fail(reason Reason, detail string) (Action, bool) {
	return do(Action{Verb: Fail, Reason: reason, Detail: detail})
}

// Lasting reports whether waiting within one resume cannot cure an error.
func Lasting(e *gce.Error) bool { return e.Class != gce.RateLimit && e.Class != gce.Unavailable }

func resumeDeadline(w *World, n *Node) (Action, bool) {
	age, limit := w.Now.Sub(n.Request.At), n.ResumeTimeout
	switch {
	case !n.nearTimeout(n.Request.At, w.Now):
		return pass()
	case n.Slurm == nil:
		return askSlurm()
	case !n.Slurm.Booting():
		return pass()
	case age-deadlineSlack > limit:
		// Slurm has started over since, by a restart or a resume we never saw.
		return do(Action{Verb: Expect, Reason: MissedResume})
	case n.LastError != nil:
		return fail(Reason(n.LastError.Class), "no VM within ResumeTimeout: "+n.LastError.Error())
	case n.Unsure && n.Request.Tries == 0:
		return pass() // another controller's daemon may have served it
	}
	return fail(Timeout, "Compute Engine did not deliver the VM within ResumeTimeout")
}

// registeredMeanwhile keeps a VM that Slurm has accepted, even one that we meant
// to give up with the rest of its order: Slurm would not wait for another.
func registeredMeanwhile(_ *World, n *Node) (Action, bool) {
	v, alive := n.Slurm, n.vms(func(vm VM) bool { return vm.alive() && !vm.Unread() && !n.serves(vm) })
	return Action{Verb: Adopt, Reason: Adopted, VMs: alive}, v != nil && v.Up() && !v.leaving() && n.Request.Tries > 0 && len(alive) == 1
}

func resumeWithdrawn(w *World, n *Node) (Action, bool) {
	switch v := n.Slurm; {
	case !n.waited(w.Now):
		return pass()
	case v == nil:
		return askSlurm()
	case v.Up() && !v.leaving() && n.Request.Tries > 0 && len(n.VMs) == 0 && n.Set != nil:
		// During a rollback a VM can boot, register and vanish. Without a nodeset
		// there is nowhere to look for it.
		if n.Unsure || !n.confirmed(w.Now) {
			return do(Action{Verb: Verify, Reason: Resume})
		}
		return fail(Vanished, "the VM that registered has been deleted")
	}
	return do(Action{Verb: Finish, Reason: Withdrawn, Detail: "Slurm no longer waits for the node"})
}

func unknownNode(w *World, n *Node) (Action, bool) {
	if n.Set != nil {
		return pass()
	}
	return fail(UnknownNode, "no nodeset in "+w.Config.Path+" has this node")
}

func nodesetUnread(w *World, n *Node) (Action, bool) {
	switch set := w.Nodesets[n.Set.Name]; {
	case set.Ready:
		return pass()
	case set.Err != nil && Lasting(set.Err) && !set.ReadAt.Before(n.Request.At):
		return fail(Reason(set.Err.Class), set.Err.Error())
	}
	return do(Action{Verb: ReadSpec})
}

// searchFirst keeps a node from getting two VMs. Names are unique only within a
// zone, so the cloud would not stop us.
func searchFirst(w *World, n *Node) (Action, bool) {
	if !n.Unsure && (len(n.VMs) == 0 || n.confirmed(w.Now)) {
		return pass()
	}
	if e := n.LastError; e != nil && (e.Class == gce.Denied || e.Class == gce.Credentials) && n.Setbacks > 1 {
		if action, matches := stillBooting(n); matches {
			return do(action)
		}
		return fail(Reason(e.Class), e.Error())
	}
	return do(Action{Verb: Verify, Reason: Resume})
}

// adoptNewVM accepts a VM that boots, or has booted, after Slurm's call.
func adoptNewVM(_ *World, n *Node) (Action, bool) {
	earliest := n.Request.At.Add(-time.Second) // the cloud gives its time of day in seconds
	if n.Request.Missed {
		earliest = earliest.Add(-n.ResumeTimeout)
	}
	vms := n.vms(func(vm VM) bool {
		fits := n.Set.SliceSize <= 1 || vm.MIG.Whole() // a lone VM has no links to the other hosts
		ordered := vm.Order != "" && vm.Order == gce.OrderOf(n.Request.Attempt)
		return fits && vm.alive() && !vm.Spent && (ordered || vm.Status != gce.Running || !vm.Created.Before(earliest))
	})
	return Action{Verb: Adopt, Reason: Adopted, VMs: vms}, len(vms) > 0
}

func nameBlocked(_ *World, n *Node) (Action, bool) {
	vm, reason := n.Obstacle()
	if reason == "" {
		return pass()
	}
	if reason != NameTaken {
		// The VM may be serving a job, if somebody ran the hook by hand.
		if action, matches := stillBooting(n); matches {
			return do(action)
		}
	}
	return fail(reason, obstacleDetail(vm, reason))
}

func obstacleDetail(vm VM, reason Reason) string {
	switch reason {
	case Held:
		return fmt.Sprintf(`the VM in %s is held; "slurm-gcpd release" lets it go`, vm.Zone)
	case Protected:
		return fmt.Sprintf("the VM in %s has deletion protection; remove that to let it go", vm.Zone)
	}
	if vm.doubted() {
		return doubtDetail(vm)
	}
	return fmt.Sprintf("a VM in %s that is not this cluster's has the node's name; rename or delete it", vm.Zone)
}

// stillBooting matches unless Slurm has just confirmed that it waits for a boot.
func stillBooting(n *Node) (Action, bool) {
	switch {
	case n.Slurm == nil:
		return askSlurm()
	case !n.Slurm.Booting():
		return do(Action{Verb: Finish, Reason: Withdrawn, Detail: "the node has a VM, and Slurm does not wait for another"})
	}
	return pass()
}

// freshBoot clears away our own VM, stopped, suspended or left running.
func freshBoot(_ *World, n *Node) (Action, bool) {
	if len(n.VMs) == 0 {
		return pass()
	}
	if action, matches := stillBooting(n); matches {
		return do(action)
	}
	return do(Action{Verb: Delete, Reason: FreshBoot, VMs: n.Ours()})
}

// learnJobs waits a moment for what the resume file did not say. A policy
// for each job is worth any wait: without the job its VMs would get none.
func learnJobs(w *World, n *Node) (Action, bool) {
	return Action{Verb: AskSlurm, OnlyJobs: true}, n.LacksJobData && (n.Set.Placement.PerJob() && len(n.Request.Jobs) == 0 || w.Now.Sub(n.Checked) < hookPatience)
}

func create(*World, *Node) (Action, bool) { return do(Action{Verb: Create, Reason: Resume}) }
