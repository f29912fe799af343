package reconcile

import (
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Slice is nodes whose VMs live and die together, each with the action that
// Decide has given it.
type Slice struct {
	Hosts   []*Node
	Actions []Action
	// SuspendTime is how long all the hosts must idle. Slurm is kept from
	// suspending them, since it would do so singly.
	SuspendTime time.Duration
}

// ShareHolds makes one held or protected VM hold the others, since none can go
// without it. It comes before Decide.
func (s Slice) ShareHolds() {
	kept := s.find(func(n *Node) bool {
		return n.has(func(vm VM) bool { return vm.MIG.Whole() && (vm.Held && !vm.HeldForSlice || vm.Protected) })
	}) != nil
	for _, n := range s.Hosts {
		for i := range n.VMs {
			if vm := &n.VMs[i]; vm.MIG.Whole() && (!vm.Held || vm.HeldForSlice) {
				vm.HeldForSlice = kept && !vm.Protected
				vm.Held = vm.HeldForSlice
			}
		}
	}
}

// Couple changes the hosts' actions so that they act as one.
func (s Slice) Couple(w *World) {
	closed, _ := s.Closed()
	// A host cannot be made, or taken down for work, without the others.
	ready := !slices.ContainsFunc(s.Actions, func(a Action) bool { return a.Verb != Create })
	idle := s.find((*Node).mayRunAJob) == nil
	needsBirth := make([]bool, len(s.Hosts))
	for i, a := range s.Actions {
		needsBirth[i] = s.Hosts[i].Resuming() && (a.Verb == Create || a.Verb == Delete)
		takesDown := a.Verb == BeginWork || a.Verb == SendWork && !s.Hosts[i].Work.Taken()
		if a.Verb == Create && !ready || takesDown && !idle || a.Reason == MinNodes && closed {
			s.Actions[i] = Action{}
		}
		if a.Verb == Delete && a.Reason == FreshBoot && !s.Hosts[i].Resuming() {
			s.Actions[i] = Action{Verb: Fail, Reason: SliceBroken, Detail: "Slurm has refused the boot of a host, which cannot be made anew singly"}
		}
	}
	if !s.spareSpread() && !s.spreadFailure() && !s.gather(needsBirth) && !w.Watching {
		s.retire(w)
	}
}

// Closed reports whether the slice is to be kept from new jobs, because it is on
// its way out or cannot be made. That is known only if Slurm has shown every host.
func (s Slice) Closed() (closed, known bool) {
	known = s.find(func(n *Node) bool { return n.Slurm == nil }) == nil
	if s.find((*Node).live) == nil {
		return s.find((*Node).barsSlice) != nil, known
	}
	return s.find(func(n *Node) bool { return n.lost() || n.Slurm != nil && Draining(n.Slurm.Node) }) != nil, known
}

func (s Slice) find(match func(*Node) bool) *Node {
	if i := slices.IndexFunc(s.Hosts, match); i >= 0 {
		return s.Hosts[i]
	}
	return nil
}

// each gives the matching hosts an action, and reports whether there were any.
func (s Slice) each(match func(*Node) bool, action Action) (found bool) {
	for i, n := range s.Hosts {
		if match(n) {
			s.Actions[i], found = action, true
		}
	}
	return found
}

// live reports whether the host has been given a VM that Slurm has not given up.
func (n *Node) live() bool {
	v := n.Slurm
	// A DOWN node's VM is not taken over, so after lost records it has no Boot.
	given := n.Boot != nil || v != nil && v.Base == slurm.Down && len(n.Ours()) > 0
	return n.Request == nil && n.Failure == nil && given && (v == nil || v.active() && !v.leaving())
}

// lost reports whether the host is no longer part of the slice that runs.
func (n *Node) lost() bool {
	if n.Resuming() {
		return !n.CloudBusy && !n.Unsure && !n.has(func(vm VM) bool { return vm.alive() && !vm.Spent })
	}
	v := n.Slurm
	return n.Suspending() || v != nil && (v.Off() || v.leaving()) || !n.has(VM.alive) && (n.Boot != nil || v != nil && v.Base == slurm.Down)
}

// barsSlice reports whether the host is out of use, and must or will stay so.
func (n *Node) barsSlice() bool {
	_, obstacle := n.Obstacle()
	v := n.Slurm
	if n.Resuming() || v == nil {
		return false
	}
	down := v.Base == slurm.Down
	return !v.Known || n.adminHolds() && (v.Off() || down) || obstacle != "" && v.Off() && down
}

// mayRunAJob is false of a host whose job waits for the next slice.
func (n *Node) mayRunAJob() bool {
	return n.Slurm == nil || n.Slurm.Busy() && (!n.Resuming() || !n.Slurm.Booting())
}

func (n *Node) awaitsVM() bool { return n.Resuming() && n.Failure == nil }

// spreadFailure fails the whole slice at once, or a job would be requeued onto
// what is left of it.
func (s Slice) spreadFailure() bool {
	for _, origin := range s.Hosts {
		f := origin.Failure
		if f == nil || f.TellOnly || f.Reason == Rollback {
			continue
		}
		verdict := Action{Verb: Fail, Reason: f.Reason, OfSlice: true, Detail: fmt.Sprintf("%s, of the same slice: %s", origin.Name, f.Detail)}
		switch {
		case origin.Resuming():
			return s.each((*Node).awaitsVM, verdict)
		case slices.Contains([]Reason{Preempted, HostError, Stopped, Vanished}, f.Reason) && origin.Boot != nil:
			return s.each((*Node).live, verdict)
		}
	}
	return false
}

// spareSpread drops the verdicts that have spread from a host which has recovered.
func (s Slice) spareSpread() bool {
	if s.find(func(n *Node) bool {
		return n.lost() || n.Resuming() || n.SlurmBusy || n.Failure != nil && !n.Failure.OfSlice
	}) != nil {
		return false
	}
	return s.each(func(n *Node) bool { return n.Failure != nil && !n.Failure.TellOnly }, Action{Verb: Spare})
}

// gather has Slurm power up the other hosts of one that it has resumed. Slurm
// accepts only a boot that is later than its own resume call.
func (s Slice) gather(needsBirth []bool) bool {
	if s.find((*Node).awaitsVM) == nil {
		return false
	}
	if s.find(func(n *Node) bool { return n.awaitsVM() && !n.unwanted() }) == nil {
		return s.each((*Node).awaitsVM, Action{Verb: GiveUp, Reason: Withdrawn})
	}
	if !slices.Contains(needsBirth, true) {
		return false
	}
	if bar := s.find((*Node).barsSlice); bar != nil {
		return s.each((*Node).awaitsVM, Action{Verb: Fail, Reason: SliceBroken, Detail: bar.Name + ", of the same slice, is out of use"})
	}
	if busy := s.find(func(n *Node) bool { return n.live() && n.Slurm != nil && n.Slurm.Busy() }); busy != nil {
		detail := "a host cannot be made singly, and " + busy.Name + ", of the same slice, has a job"
		return s.each((*Node).awaitsVM, Action{Verb: Fail, Reason: SliceBroken, Detail: detail})
	}
	if s.find(func(n *Node) bool { return n.live() && n.Slurm != nil }) != nil {
		return false // the old slice must go first
	}
	for i, n := range s.Hosts {
		switch v := n.Slurm; {
		case n.Pending() || n.CloudBusy || n.SlurmBusy:
		case v == nil:
			s.Actions[i] = Action{Verb: AskSlurm}
		case v.Has(slurm.PoweredDown) && stateOf(v) == "" && !v.Has(slurm.PoweringUp|slurm.PoweringDown|slurm.PowerUpRequested|slurm.PowerDownRequested):
			s.Actions[i] = Action{Verb: Update, Reason: SliceUp, Steps: []slurm.Transition{slurm.SetPowerUp}}
		}
	}
	return true
}

// retire powers the slice down once it has no job, if it has lost a host or all
// have idled for long enough.
func (s Slice) retire(w *World) {
	if s.find(func(n *Node) bool { return n.live() && (n.Slurm == nil || n.Slurm.Busy()) }) != nil {
		return
	}
	reason := SliceBroken
	if s.find((*Node).lost) == nil {
		if reason = SliceIdle; s.find(func(n *Node) bool { return !n.idleFor(s.SuspendTime, w.Now) }) != nil {
			return
		}
	}
	for i, n := range s.Hosts {
		// A host that is lost to a fault is failed by its own rules.
		if a := s.Actions[i]; n.live() && n.Slurm.Up() && n.Work == nil && !n.SlurmBusy && !n.Approved && (a.Verb == Nothing || a.Verb == Report || a.Rollout) {
			s.Actions[i] = powerDown(reason)
		}
	}
}

func (n *Node) idleFor(d time.Duration, now time.Time) bool {
	if !n.live() || n.Static || n.Work != nil || !n.Slurm.Up() || n.Slurm.Has(slurm.RebootRequested|slurm.RebootIssued) {
		return false
	}
	return now.Sub(n.Slurm.LastBusy.Time()) >= d && (n.Boot == nil || now.Sub(n.Boot.Since) >= d)
}

// GivesUp reports whether a VM of the node may go with the others of its slice,
// although the node has not asked for that.
func (n *Node) GivesUp(vm VM) bool {
	v := n.Slurm
	unused := v != nil && (!v.Known || v.Off() && !v.Busy())
	return vm.Deletable() && !n.CloudBusy && n.Work == nil && (unused || vm.Status.Halted())
}

// MakeWay returns what a node does for a slice that waits to be deleted, and that
// the config no longer describes.
func (n *Node) MakeWay() (Action, bool) {
	v := n.Slurm
	return powerDown(SliceBroken), v != nil && v.Up() && !v.Busy() && !v.leaving() && !n.SlurmBusy && !n.CloudBusy && n.Failure == nil && n.Work == nil
}
