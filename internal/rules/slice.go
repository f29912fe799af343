package rules

import (
	"fmt"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// slice is nodes whose VMs live and die together, each with its action.
type slice struct {
	Hosts   []node
	Actions []Action
}

func sliceOf(hosts []*fleet.Node) slice {
	s := slice{Hosts: make([]node, len(hosts))}
	for i, n := range hosts {
		s.Hosts[i] = node{n}
	}
	return s
}

// Couple changes the actions that Decide has given a slice's hosts, so that they act as one.
func Couple(w *World, hosts []*fleet.Node, actions []Action) {
	s := sliceOf(hosts)
	s.Actions = actions
	s.couple(w)
	for i, n := range hosts {
		actions[i].Node = n
	}
}

func (s slice) couple(w *World) {
	closed, _ := s.closed()
	// A host cannot be made, or taken down for work, without the others.
	ready := !slices.ContainsFunc(s.Actions, func(a Action) bool { return a.Verb != Create })
	idle := !s.some(node.mayRunAJob)
	needsBirth := make([]bool, len(s.Hosts))
	for i, a := range s.Actions {
		needsBirth[i] = s.Hosts[i].Resuming() && (a.Verb == Create || a.Verb == Delete)
		takesDown := a.Verb == BeginWork || a.Verb == SendWork && !s.Hosts[i].Work().Taken()
		if a.Verb == Create && !ready || takesDown && !idle || (a.Reason == fleet.MinNodes || a.Reason == fleet.SpareNodes) && closed {
			s.Actions[i] = Action{}
		}
		if a.Verb == Delete && a.Reason == fleet.FreshBoot && !s.Hosts[i].Resuming() {
			s.Actions[i] = Action{Verb: Fail, Reason: fleet.SliceBroken, Detail: "Slurm has refused the boot of a host, which cannot be made anew singly"}
		}
	}
	if !s.spareSpread() && !s.spreadFailure() && !s.gather(needsBirth) && w.Mode != fleet.Watching {
		s.retire(w)
	}
}

// Closed reports whether the slice is to be kept from new jobs, because it is on
// its way out or cannot be made. That is known only if Slurm has shown every host.
func Closed(hosts []*fleet.Node) (closed, known bool) { return sliceOf(hosts).closed() }

func (s slice) closed() (closed, known bool) {
	known = !s.some(func(n node) bool { return n.Slurm() == nil })
	if !s.some(node.live) {
		return s.some(node.barsSlice), known
	}
	return s.some(func(n node) bool {
		return n.lost() || n.Slurm() != nil && (n.Slurm().DrainedFor(fleet.Stale) || n.Slurm().DrainedFor(fleet.Preempted))
	}), known
}

func (s slice) find(match func(node) bool) (node, bool) {
	if i := slices.IndexFunc(s.Hosts, match); i >= 0 {
		return s.Hosts[i], true
	}
	return node{}, false
}

func (s slice) some(match func(node) bool) bool { return slices.ContainsFunc(s.Hosts, match) }

// each gives the matching hosts an action, and reports whether there were any.
func (s slice) each(match func(node) bool, action Action) (found bool) {
	for i, n := range s.Hosts {
		if match(n) {
			s.Actions[i], found = action, true
		}
	}
	return found
}

// live reports whether the host has been given a VM that Slurm has not given up.
func (n node) live() bool {
	v := n.Slurm()
	// A DOWN node's VM is not taken over, so after lost records it has no Boot.
	given := n.HasBoot() || v != nil && v.Base == slurm.Down && len(n.Ours()) > 0
	return (!n.HasRequest() && given || n.runsOn()) && !n.HasFailure() && (v == nil || v.Active() && !v.Leaving())
}

// runsOn reports whether Slurm waits for the host's boot, although a job runs on its VM.
func (n node) runsOn() bool { return n.Resuming() && n.Seen().Stranded && n.Has(fleet.VM.Alive) }

// lost reports whether the host is no longer part of the slice that runs.
func (n node) lost() bool {
	if n.Resuming() {
		return !n.runsOn() && !n.CloudBusy() && !n.Evidence().MayHaveVM && !n.Has(func(vm fleet.VM) bool { return vm.Alive() && !vm.Spent })
	}
	v := n.Slurm()
	return n.Suspending() || v != nil && (v.Off() || v.Leaving()) || !n.Has(fleet.VM.Alive) && (n.HasBoot() || v != nil && v.Base == slurm.Down)
}

// barsSlice reports whether the host is out of use, and must or will stay so.
func (n node) barsSlice() bool {
	_, obstacle := n.Obstacle()
	v := n.Slurm()
	if n.Resuming() || v == nil {
		return false
	}
	down := v.Base == slurm.Down
	return !v.Known || n.AdminHolds() && (v.Off() || down) || obstacle != "" && v.Off() && down
}

// mayRunAJob is false of a host whose job waits for the next slice.
func (n node) mayRunAJob() bool {
	return n.Slurm() == nil || n.Slurm().Started() || n.Slurm().Busy() && (!n.Resuming() || !n.Slurm().Booting())
}

func (n node) awaitsVM() bool { return n.Resuming() && !n.HasFailure() && !n.runsOn() }

// spreadFailure fails the whole slice at once, or a job would be requeued onto
// what is left of it.
func (s slice) spreadFailure() bool {
	for _, origin := range s.Hosts {
		f := origin.Failure()
		if origin.Phase() != fleet.Failing || f.Reason == fleet.Rollback {
			continue
		}
		failure := Action{Verb: Fail, Reason: f.Reason, OfSlice: true, Detail: fmt.Sprintf("%s, of the same slice: %s", origin.Name, f.Detail)}
		switch {
		case origin.Resuming():
			return s.each(node.awaitsVM, failure)
		case slices.Contains([]fleet.Reason{fleet.Preempted, fleet.HostError, fleet.Stopped, fleet.Vanished}, f.Reason) && origin.HasBoot():
			return s.each(node.live, failure)
		}
	}
	return false
}

// spareSpread drops the failures that have spread from a host which has recovered.
func (s slice) spareSpread() bool {
	if s.some(func(n node) bool {
		return n.lost() || n.Resuming() || n.Calls().Slurm || n.HasFailure() && !n.Failure().OfSlice
	}) {
		return false
	}
	return s.each(func(n node) bool { return n.Phase() == fleet.Failing }, Action{Verb: Spare})
}

// gather has Slurm power up the other hosts of one that it has resumed. Slurm
// accepts only a boot that is later than its own resume call.
func (s slice) gather(needsBirth []bool) bool {
	if !s.some(node.awaitsVM) {
		return false
	}
	if !s.some(func(n node) bool { return n.awaitsVM() && !n.unwanted() }) {
		return s.each(node.awaitsVM, Action{Verb: GiveUp, Reason: fleet.Withdrawn})
	}
	if !slices.Contains(needsBirth, true) {
		return false
	}
	if bar, found := s.find(node.barsSlice); found {
		return s.each(node.awaitsVM, Action{Verb: Fail, Reason: fleet.SliceBroken, Detail: bar.Name + ", of the same slice, is out of use"})
	}
	if busy, found := s.find(func(n node) bool { return n.live() && n.Slurm() != nil && n.Slurm().Busy() }); found {
		detail := "a host cannot be made singly, and " + busy.Name + ", of the same slice, has a job"
		return s.each(node.awaitsVM, Action{Verb: Fail, Reason: fleet.SliceBroken, Detail: detail})
	}
	if s.some(func(n node) bool { return n.live() && n.Slurm() != nil }) {
		return false // the old slice must go first
	}
	for i, n := range s.Hosts {
		switch v := n.Slurm(); {
		case n.Pending() || n.CloudBusy() || n.Calls().Slurm:
		case v == nil:
			s.Actions[i] = Action{Verb: AskSlurm}
		case v.Has(slurm.PoweredDown) && v.SetAside() == "" && !v.Has(slurm.PoweringUp|slurm.PoweringDown|slurm.PowerUpRequested|slurm.PowerDownRequested):
			s.Actions[i] = Action{Verb: Update, Reason: fleet.SliceUp, Steps: []slurm.Transition{slurm.SetPowerUp}}
		}
	}
	return true
}

// retire powers the slice down once it has no job, if it has lost a host or all
// have idled for long enough.
func (s slice) retire(w *World) {
	if s.some(func(n node) bool { return n.live() && (n.Slurm() == nil || n.Slurm().Busy()) }) {
		return
	}
	reason := fleet.SliceBroken
	if unwanted, found := s.find(func(n node) bool { return n.Unwanted() != "" }); found {
		reason = unwanted.Unwanted()
	} else if !s.some(node.lost) {
		if reason = fleet.SliceIdle; s.some(func(n node) bool { return !n.live() || !n.idleFor(n.suspendTime(w), w.Now) }) {
			return
		}
	}
	for i, n := range s.Hosts {
		// A host that is lost to a fault is failed by its own rules.
		if a := s.Actions[i]; n.live() && n.Slurm().Up() && !n.HasWork() && !n.Calls().Slurm && !n.Evidence().Approved && (a.Verb == Nothing || a.Verb == Report || a.Rollout) {
			s.Actions[i] = powerDown(reason)
		}
	}
}

// GivesUp reports whether a VM of the node may go with the others of its slice,
// although the node has not asked for that.
func GivesUp(n *fleet.Node, vm fleet.VM) bool {
	v := n.Slurm()
	unused := v != nil && (!v.Known || v.Off() && !v.Busy())
	return vm.Deletable() && !n.CloudBusy() && !n.HasWork() && (unused || vm.Status.Halted())
}

// MakeWay returns what a node does for a slice that waits to be deleted, and that
// the config no longer describes.
func MakeWay(n *fleet.Node) (Action, bool) {
	v, action := n.Slurm(), powerDown(fleet.SliceBroken)
	action.Node = n
	return action, v != nil && v.Up() && !v.Busy() && !v.Leaving() && !n.Calls().Slurm && !n.CloudBusy() && !n.HasFailure() && !n.HasWork()
}
