package status

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const (
	// MaxExplained is how many of a subject's events are shown.
	MaxExplained = 50
	// A job of thousands of nodes can have as many different next steps.
	maxNextSteps = 6
)

// Subject is a node or a job to explain.
type Subject struct {
	Name   string
	Events []store.Event // the oldest first
	Cost   *control.JobCost
	Lives  []ledger.Life // that have ended, to which Take adds the present
	job    slurm.JobID
	isJob  bool

	// These are from the loop.
	isNode   bool
	nodes    []subject // itself, or those that the job waits for, or else those that it has lost
	waits    bool
	limited  string // why the job waits for a spending limit
	nextSync time.Time
}

// subject is a copy of a node, with what only the cluster knows of it.
type subject struct {
	*fleet.Node
	stale, tooSmall bool
	neverIdle       string // why Slurm does not power it down
	order           string // what its order waits for, if it has one
}

// NewSubject takes what a person has typed.
func NewSubject(name string) *Subject {
	id, err := strconv.ParseUint(name, 10, 32)
	return &Subject{Name: name, job: slurm.JobID(id), isJob: err == nil}
}

// Job returns its id, or 0 if it is none.
func (sub *Subject) Job() slurm.JobID {
	if !sub.isJob {
		return 0
	}
	return sub.job
}

// Matches reports whether an event is about it.
func (sub *Subject) Matches(e store.Event) bool {
	if sub.isJob {
		return slices.Contains(e.Jobs, sub.job)
	}
	return hostlist.Contains(e.Nodes, sub.Name)
}

// Take copies the subject's nodes. It runs on the loop, once Events is set.
func (sub *Subject) Take(c *reconcile.Cluster, nextSync time.Time) {
	var nodes []*fleet.Node
	if n := c.Fleet.Node(sub.Name); n != nil {
		nodes, sub.isNode = append(nodes, n), true
		for _, vm := range n.VMs() {
			if life := c.Meter.Life(vm.Ref); life != nil && life.Level != ledger.Gone {
				sub.Lives = append(sub.Lives, *life)
			}
		}
	} else if sub.isJob {
		sub.limited = c.Limits.Why(sub.job)
		nodes = slices.DeleteFunc(slices.Clone(c.Fleet.All()), func(n *fleet.Node) bool { return !n.Starting() || !slices.Contains(n.Jobs(), sub.job) })
		if sub.waits = len(nodes) > 0; !sub.waits {
			lost, _ := hostlist.Expand(lastFailure(sub.Events).Nodes) // we wrote the list
			for _, name := range lost {
				nodes = append(nodes, c.Fleet.Node(name))
			}
		}
	}
	w := c.World()
	for _, n := range slices.DeleteFunc(nodes, func(n *fleet.Node) bool { return n == nil }) {
		copied := subject{Node: n.Snapshot()}
		if _, copied.stale = w.Stale(n); c.Orders.Of(n) != nil {
			copied.order = c.Orders.Of(n).Outlook()
		}
		if settings := c.Fleet.Slurm; n.Set != nil && settings != nil {
			copied.tooSmall, copied.neverIdle = w.Tables[n.Set.Name].TooSmallFor(n, settings), whyNeverIdle(settings, n)
		}
		sub.nodes = append(sub.nodes, copied)
	}
	sub.nextSync = nextSync
}

// Explain returns a subject's history, what happens next, and what a person can do.
func (s *Snapshot) Explain(sub *Subject) (control.Explanation, error) {
	e := control.Explanation{Subject: sub.Name, Events: sub.Events, Cost: sub.Cost, Lives: describeLives(sub.Lives), Problems: []control.Problem{}, Next: []control.Step{}, Advice: []string{}}
	switch inCharge := s.status.Role == control.Active; {
	case !inCharge && len(e.Events) == 0:
		return e, ErrNotInCharge
	case !inCharge:
		e.Advice = append(e.Advice, ErrNotInCharge.Error())
	case sub.isNode:
		s.explainNode(&e, sub)
	case sub.waits, sub.limited != "", sub.Cost != nil, sub.isJob && len(e.Events) > 0:
		s.explainJob(&e, sub)
	case len(e.Events) == 0:
		return e, unknownSubject(sub.Name, sub.isJob)
	}
	return e, nil
}

// ErrNotInCharge is the answer of a daemon that stands by.
var ErrNotInCharge = errors.New("this daemon is not in charge; ask on the controller that is")

func unknownSubject(subject string, isJob bool) error {
	next := `name one node, as "sinfo -N" does, or a job's number`
	if isJob {
		next = `Slurm may have asked for no VM for it: "squeue -j ` + subject + `" says why a job waits, and "slurm-gcpd status" whether a nodeset rests`
	} else if i := strings.IndexAny(subject, "_+."); i > 0 && strings.Trim(subject[:i], "0123456789") == "" {
		next = `for an array task, a step or a part of a job, give the JobId that "scontrol show job" shows`
	}
	return fmt.Errorf("%.100q is no node of the config, and no node or job in the daemon's history; %s", subject, next)
}

func (s *Snapshot) explainNode(e *control.Explanation, sub *Subject) {
	n := sub.nodes[0]
	e.Node, e.Next = detailOf(n.Node), s.outlook(n, sub.nextSync)
	if state := n.Admin().State; state != "" {
		advise(e, fmt.Sprintf(`an administrator has set the node to %s; "scontrol update nodename=%s state=resume" ends that`, state, n.Name))
	}
	if e.Node.State != control.Up || n.Calls().LastError != nil {
		s.adviseOn(e, sub.nodes, lastFailure(e.Events))
	} else {
		advise(e, adviceFor(n.History().Concern.Reason))
	}
}

func (s *Snapshot) explainJob(e *control.Explanation, sub *Subject) {
	failure := lastFailure(e.Events)
	switch {
	case sub.waits:
		byState := map[control.State][]string{}
		for _, n := range sub.nodes {
			byState[stateOf(n.Node)] = append(byState[stateOf(n.Node)], n.Name)
		}
		e.Waiting = map[control.State]string{}
		for state, names := range byState {
			e.Waiting[state] = hostlist.Sorted(names)
		}
	case sub.limited != "":
		e.Next = append(e.Next, control.Step{What: "the job waits in Slurm's queue: " + sub.limited})
		advise(e, adviceFor(fleet.SpendingLimit))
		return
	case failure.Reason == "":
		e.Next = append(e.Next, control.Step{What: "nothing: the daemon is starting no node for this job"})
		return
	case wasHeld(e.Events):
		e.Next = append(e.Next, control.Step{What: "the job stays held until somebody releases it"})
		remedy := "ask for fewer nodes, or get more quota"
		if failure.Reason == fleet.Expiring {
			remedy = "lower the job's time limit"
		}
		advise(e, fmt.Sprintf(`%s and run "scontrol release %d"`, remedy, sub.job))
		return
	default:
		e.Next = append(e.Next, s.requeueStep(failure))
	}
	for _, n := range sub.nodes {
		steps := s.restSteps(n.Node)
		if sub.waits {
			steps = s.outlook(n, sub.nextSync)
		}
		for _, step := range steps {
			if len(e.Next) < maxNextSteps && !slices.ContainsFunc(e.Next, func(known control.Step) bool { return known.What == step.What }) {
				e.Next = append(e.Next, step)
			}
		}
	}
	s.adviseOn(e, sub.nodes, failure)
}

func (s *Snapshot) requeueStep(failure store.Event) control.Step {
	const slurmsHold = 2 * time.Minute
	step := control.Step{What: "Slurm may start the job again, if it is a batch job that can be requeued; an srun has ended"}
	if at := failure.At.Add(slurmsHold); failure.Reason != fleet.Preempted && failure.Reason != fleet.HostError && s.now.Before(at) {
		step.At = at
	}
	return step
}

// lastFailure returns the latest failure, unless a later try has brought a node up.
func lastFailure(events []store.Event) (failure store.Event) {
	triedAgain := false
	for _, e := range events {
		switch {
		case e.Failure:
			failure, triedAgain = e, false
		case e.Reason == fleet.Resume:
			triedAgain = true
		case e.Reason == fleet.Registered && triedAgain:
			failure = store.Event{}
		}
	}
	return failure
}

// wasHeld reports whether the latest try among a job's events has ended with our hold.
func wasHeld(events []store.Event) bool {
	for _, e := range slices.Backward(events) {
		if e.Failure && strings.Contains(e.Message, slurm.ReleaseRemark) {
			return true
		}
		if e.Reason == fleet.Resume && strings.HasPrefix(e.Message, fleet.HookCalled) {
			break
		}
	}
	return false
}

// adviseOn adds the problems that bear on some nodes, and what to do about them.
func (s *Snapshot) adviseOn(e *control.Explanation, nodes []subject, failure store.Event) {
	reasons, nodesets := []fleet.Reason{failure.Reason}, map[string]bool{}
	for _, n := range nodes {
		nodesets[n.Nodeset()] = true
		reason := n.History().Concern.Reason
		if n.Refusal() != "" {
			reason = fleet.SpendingLimit
		} else if n.Calls().LastError != nil {
			reason = fleet.Reason(n.Calls().LastError.Class)
		}
		if !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
		}
	}
	for _, f := range s.findings() {
		explains := slices.ContainsFunc(f.Explains, func(r fleet.Reason) bool { return slices.Contains(reasons, r) })
		// A problem that lists nodes would only repeat the timeline.
		if f.Nodes == "" && (f.Blocking || nodesets[f.nodeset] && f.nodeset != "" || f.nodeset == "" && explains) {
			e.Problems = append(e.Problems, f.Problem)
			advise(e, f.Advice)
		}
	}
	for _, reason := range reasons {
		advise(e, adviceFor(reason))
	}
	for i := 0; i < len(e.Advice) && len(nodes) > 0; i++ {
		e.Advice[i] = strings.ReplaceAll(e.Advice[i], "explain NODE", "explain "+nodes[0].Name)
	}
}

func advise(e *control.Explanation, advice string) {
	if advice != "" && !slices.ContainsFunc(e.Advice, func(given string) bool { return strings.Contains(given, advice) }) {
		e.Advice = append(e.Advice, advice)
	}
}

func detailOf(n *fleet.Node) *control.NodeDetail {
	detail := &control.NodeDetail{Nodeset: n.Nodeset(), State: stateOf(n), VMs: []control.VMDetail{}}
	if seen := n.LastView(); seen.Known {
		detail.SlurmState = seen.State()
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
