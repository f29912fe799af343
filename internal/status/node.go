package status

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// subject is a copy of a node, with what only the cluster knows of it.
type subject struct {
	*fleet.Node
	stale, tooSmall bool
	sliceHeld       bool   // by an administrator; a snapshot does not know its slice
	neverIdle       string // why Slurm does not power it down
	order           string // what its order waits for, if it has one
	nextSync        time.Time
}

func subjectOf(c *reconcile.Cluster, w *rules.World, n *fleet.Node, nextSync time.Time) subject {
	copied := subject{Node: n.Snapshot(), nextSync: nextSync, sliceHeld: n.AdminHoldsSlice()}
	if _, copied.stale = w.Stale(n); c.Orders.Of(n) != nil {
		copied.order = c.Orders.Of(n).Outlook()
	}
	if settings := c.Fleet.Slurm; n.Set != nil && settings != nil {
		copied.tooSmall, copied.neverIdle = w.Tables[n.Set.Name].TooSmallFor(n, settings), whyNeverIdle(settings, n)
	}
	return copied
}

func (s *Snapshot) explainNode(e *control.Explanation, n subject) {
	e.Node, e.Next = detailOf(n.Node), s.outlook(n)
	e.Answer = sentence(n.Name+" "+s.standing(n)) + " " + s.sentenceFor(s.firstStep(n))
	s.adviseOnNode(e, n)
	failure := lastFailure(e.Events)
	if state := e.Node.State; n.Calls().LastError == nil && (state == control.Up || state == control.Draining) {
		failure.Reason = ""
	}
	s.adviseOn(e, []subject{n}, failure.Reason)
	for i := range e.Advice { // the reader has just run that
		e.Advice[i] = strings.Replace(e.Advice[i], strings.Replace(readConsole, "NODE", n.Name, 1), "the timeline has the VM's console, for root; ", 1)
	}
}

// firstStep leads with the end of a back-off, since until then nothing else happens to a node that is off.
func (s *Snapshot) firstStep(n subject) control.Step {
	if rests := s.restSteps(n.Node); len(rests) > 0 && stateOf(n.Node) == control.Off && !n.Paused() && len(n.VMs()) == 0 {
		return rests[0]
	}
	return s.nextStep(n)
}

func (*Snapshot) adviseOnNode(e *control.Explanation, n subject) {
	if n.AdminHolds() {
		advise(e, fmt.Sprintf(`to return it to use, run "scontrol update nodename=%s state=resume"`, n.Name))
	}
	if vm, kept := n.Find(fleet.VM.Kept); kept {
		advise(e, fmt.Sprintf(`log in with "gcloud compute ssh %s --project %s --zone %s"; "slurm-gcpd release %[1]s" lets the VM go early`, n.Name, vm.Project, vm.Zone))
	} else if n.Has(isHeld) {
		advise(e, fmt.Sprintf(`"slurm-gcpd release %s" ends the hold`, n.Name))
	}
}

func isHeld(vm fleet.VM) bool { return vm.Held && (vm.Ours || vm.Group != "") }

// standing gives a node's state and its cause, as what follows its name.
func (s *Snapshot) standing(n subject) string {
	seen, jobs, failed := n.LastView(), someJobs(jobsOn(n.Node)), n.History().Failed
	with := func(text, lead string) string {
		if jobs == "" {
			return text
		}
		return text + lead + jobs
	}
	why := " (" + slurm.CleanText(strings.TrimPrefix(cmp.Or(n.Admin().Reason, seen.Reason, string(failed.Reason), "no reason is given"), slurm.OwnPrefix)) + ")"
	if n.AdminHolds() {
		why = " by an administrator" + why
	}
	switch state := stateOf(n.Node); {
	case state == control.Creating:
		return with("is waiting for its VM", ", for ")
	case state == control.Booting:
		return with("is booting", ", for ")
	case state == control.Up && n.InGroup():
		return "is running, and is no Slurm node"
	case state == control.Up && jobs == "":
		return "is up and idle"
	case state == control.Up:
		return with("is up", ", and runs ")
	case state == control.Draining && n.AdminHolds():
		return with("is being drained"+why, ", and runs ")
	case state == control.Draining:
		return with("is draining"+why, ", and runs ")
	case n.HasFailure() && n.Failure().Reason == fleet.Rollback:
		return "is being powered down, because " + n.Failure().Detail
	case n.HasFailure():
		return "has failed, because " + fleet.InWords(n.Failure().Reason)
	case state == control.Down && seen.SetAside() == slurm.SetDown:
		return "was set DOWN" + why
	case state == control.Down:
		return "was drained" + why
	case failed.Reason != "" && s.now.Sub(failed.At) < failureShownFor:
		return fmt.Sprintf("is %s; it failed at %s, because %s", offOrLeaving(state), s.clock(failed.At), fleet.InWords(failed.Reason))
	default:
		return "is " + offOrLeaving(state)
	}
}

func offOrLeaving(state control.State) string {
	if state == control.Deleting {
		return "powering down"
	}
	return "off"
}

func detailOf(n *fleet.Node) *control.NodeDetail {
	detail := &control.NodeDetail{Nodeset: n.Nodeset(), State: stateOf(n), VMs: []control.VMDetail{}, Jobs: jobsOn(n)}
	if seen := n.LastView(); seen.Known {
		detail.SlurmState, detail.SlurmRead = seen.State(), n.Seen().At.Time()
		if seen.SetAside() != "" {
			detail.SlurmReason = seen.Reason
		}
	}
	if detail.Waiting = n.Refusal(); detail.Waiting == "" && n.Calls().LastError != nil && n.HasRequest() {
		detail.Waiting = n.Calls().LastError.Error()
	}
	for _, vm := range n.VMs() {
		detail.VMs = append(detail.VMs, control.VMDetail{
			Zone: vm.Zone, ID: vm.ID, Status: string(vm.Status), MachineType: vm.MachineType, IP: vm.IP,
			Ours: vm.Ours || vm.Group != "", Held: vm.Held, Protected: vm.Protected,
		})
	}
	return detail
}
