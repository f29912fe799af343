package rules

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
)

// A rule returns its action and whether it matches.
type rule func(w *World, n node) (Action, bool)

func pass() (Action, bool)       { return Action{}, false }
func wait() (Action, bool)       { return Action{}, true }
func do(a Action) (Action, bool) { return a, true }

func askSlurm() (Action, bool) { return do(Action{Verb: AskSlurm}) }

func first(w *World, n node, rules ...rule) (Action, bool) {
	for _, r := range rules {
		if action, matches := r(w, n); matches {
			return action, true
		}
	}
	return pass()
}

// Decide returns the next action for a node.
func Decide(w *World, of *fleet.Node) Action {
	n := node{of}
	action, _ := first(w, n,
		slurmBusy,
		deliverFailure,
		restoreAdminState,
		undecided,
		serveWork,
		serveResume,
		serveSuspend,
		onlyWatch,
		keepGroup,
		keepInSync,
	)
	if action.Verb == Search && !action.Repair && n.searchedInVain() {
		action = Action{}
	}
	if action.Verb == Nothing && !n.Calls().Slurm {
		action, _ = first(w, n, keepAddress, doubtedDelete)
	}
	action.Node = of
	return action
}

func serveResume(w *World, n node) (Action, bool) {
	if !n.Resuming() {
		return pass()
	}
	return first(w, n,
		keepRunningJob,
		resumeDeadline,
		abandoned,
		pausedQueue,
		takenBack,
		cloudBusy,
		registeredMeanwhile,
		resumeWithdrawn,
		awaitsReload,
		unknownNode,
		nodesetUnread,
		searchFirst,
		adoptNewVM,
		mayYetRegister,
		nameBlocked,
		freshBoot,
		pausedResume,
		tooSmall,
		learnJobs,
		overLimit,
		create,
	)
}

func serveSuspend(w *World, n node) (Action, bool) {
	if !n.Suspending() {
		return pass()
	}
	return first(w, n,
		cloudBusy,
		suspendWithdrawn,
		registeredUnseen,
		assessAtSuspend,
		shutOutLateVM,
		keepFailed,
		deleteVMs,
		searchBeforeRelease,
		release,
	)
}

// onlyWatch keeps our picture true, and changes nothing.
func onlyWatch(w *World, n node) (Action, bool) {
	if w.Mode != fleet.Watching {
		return pass()
	}
	action, _ := first(w, n, notOurs, cloudBusy, needsSlurm, unlisted, forget, registered)
	return do(action)
}

func keepInSync(w *World, n node) (Action, bool) {
	return first(w, n,
		notOurs,
		bootDeadline,
		cloudBusy,
		needsSlurm,
		unlisted,
		replaced,
		unowned,
		earlierName,
		unknownToSlurm,
		orphan,
		forget,
		returnToPool,
		minNodes,
		spareNodes,
		stuckOn,
		duplicate,
		unfinishedFailure,
		missedResume,
		lostVM,
		unfit,
		turnedAway,
		overdue,
		overdueReboot,
		drainedBySlurm,
		invalidRegistration,
		slurmdDead,
		registered,
		outlastedAJob,
		givenNotice,
		billing,
		vacate,
		idle,
		unhealthy,
		expiring,
		forgottenWork,
		earlyMaintenance,
		finishDrain,
		stale,
		relabel,
		overlooked,
		needsAPerson,
	)
}

func slurmBusy(_ *World, n node) (Action, bool) { return Action{}, n.Calls().Slurm }

// cloudBusy orders a node's work: a resume during a delete waits for the
// delete, and a suspend during a create for the create.
func cloudBusy(_ *World, n node) (Action, bool) {
	return Action{}, n.Waits()
}

// patiently holds an action back until its rule has matched for a while.
func patiently(w *World, n node, patience time.Duration, a Action) (Action, bool) {
	if patience > 0 && w.Mode != fleet.Preview && (n.Evidence().Suspicion.Reason != a.Reason || w.Now.Sub(n.Evidence().Suspicion.Since) < patience) {
		return do(Action{Verb: Suspect, Reason: a.Reason, Detail: a.Detail})
	}
	return do(a)
}

// repair holds back a destructive action that Slurm did not ask for, until the
// sync's guards have approved it, the VMs have been read directly, and a later
// read of Slurm still calls for it.
func repair(w *World, n node, a Action) Action {
	a.Repair = true
	if !n.cleared(w) {
		a.Verb = Search
	}
	return a
}

// searchedInVain reports whether a search has just left the doubt that called for it, since the config gives
// it nowhere to look. Another would end at once, and call for the next.
func (n node) searchedInVain() bool {
	return n.Set == nil && n.Group == nil && n.Evidence().MayHaveVM && n.Searched()
}

func (n node) cleared(w *World) bool {
	return n.Searched() && (n.Evidence().Approved || w.Mode == fleet.Preview)
}
