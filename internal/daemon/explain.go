package daemon

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const (
	maxExplained = 50
	// A job of thousands of nodes can have as many different next steps.
	maxNextSteps = 6
)

// Explain returns the latest history of a node or job, what happens next, and
// what a person can do.
func (d *Daemon) Explain(ctx context.Context, subject string) (control.Explanation, error) {
	id, err := strconv.ParseUint(subject, 10, 32)
	job, isJob := slurm.JobID(id), err == nil
	e := control.Explanation{Subject: subject, Problems: []control.Problem{}, Next: []control.Step{}, Advice: []string{}}
	e.Events, err = d.history(ctx, maxExplained, func(event store.Event) bool {
		if isJob {
			return slices.Contains(event.Jobs, job)
		}
		return hostlist.Contains(event.Nodes, subject)
	})
	if err != nil {
		return control.Explanation{}, err
	}
	slices.Reverse(e.Events)
	return onLoop(ctx, d, func() (control.Explanation, error) {
		switch {
		case d.term == nil && len(e.Events) == 0:
			return e, errNotInCharge
		case d.term == nil:
			e.Advice = append(e.Advice, errNotInCharge.Error())
		case d.nodes[subject] != nil:
			d.explainNode(&e, d.nodes[subject])
		case isJob:
			d.explainJob(&e, job)
		}
		if e.Node == nil && len(e.Events)+len(e.Waiting) == 0 {
			return e, unknownSubject(subject, isJob)
		}
		return e, nil
	})
}

func unknownSubject(subject string, isJob bool) error {
	next := `name one node, as "sinfo -N" does, or a job's number`
	if isJob {
		next = `Slurm may have asked for no VM for it: "squeue -j ` + subject + `" says why a job waits, and "slurm-gcpd status" whether a nodeset rests`
	} else if i := strings.IndexAny(subject, "_+."); i > 0 && strings.Trim(subject[:i], "0123456789") == "" {
		next = `for an array task, a step or a part of a job, give the JobId that "scontrol show job" shows`
	}
	return fmt.Errorf("%.100q is no node of the config, and no node or job in the daemon's history; %s", subject, next)
}

// history returns the latest events that match, newest first. It reads the disk off the loop.
func (d *Daemon) history(ctx context.Context, limit int, match func(store.Event) bool) ([]store.Event, error) {
	unsaved, err := onLoop(ctx, d, func() ([]store.Event, error) { return slices.Clone(d.journal.events), nil })
	if err != nil {
		return nil, err
	}
	events := []store.Event{}
	visit := func(e store.Event) bool {
		if match(e) {
			events = append(events, e)
		}
		return len(events) < limit && ctx.Err() == nil
	}
	for _, e := range slices.Backward(unsaved) {
		if !visit(e) {
			return events, nil
		}
	}
	savedSince := len(unsaved) > 0
	err = d.opts.Store.Events(func(e store.Event) bool {
		savedSince = savedSince && !e.At.Before(unsaved[0].At)
		return savedSince || visit(e)
	})
	return events, err
}

func (d *Daemon) explainNode(e *control.Explanation, n *node) {
	e.Node = n.detail()
	e.Next = append(e.Next, d.outlook(d.world(), n)...)
	if n.Admin != nil {
		advise(e, fmt.Sprintf(`an administrator has set the node to %s; "scontrol update nodename=%s state=resume" ends that`, n.Admin.State, n.Name))
	}
	if e.Node.State != control.Up || n.LastError != nil {
		d.adviseOn(e, []*node{n}, lastFailure(e.Events))
	} else {
		advise(e, adviceFor(n.report.Reason))
	}
}

func (d *Daemon) explainJob(e *control.Explanation, job slurm.JobID) {
	waiting := map[string]*node{}
	for name, n := range d.nodes {
		if n.starting() && slices.Contains(n.jobs(), job) {
			waiting[name] = n
		}
	}
	nodes, failure := inOrder(waiting), lastFailure(e.Events)
	switch {
	case len(nodes) > 0:
		e.Waiting = map[control.State]string{}
		for _, alike := range groupBy(nodes, (*node).state) {
			e.Waiting[alike[0].state()] = hostlist.Sorted(names(alike))
		}
	case len(e.Events) == 0:
		return
	case failure.Reason == "":
		e.Next = append(e.Next, control.Step{What: "nothing: the daemon is starting no node for this job"})
		return
	case wasHeld(e.Events):
		e.Next = append(e.Next, control.Step{What: "the job stays held until somebody releases it"})
		remedy := "ask for fewer nodes, or get more quota"
		if failure.Reason == reconcile.Expiring {
			remedy = "lower the job's time limit"
		}
		advise(e, fmt.Sprintf(`%s and run "scontrol release %d"`, remedy, job))
		return
	default:
		e.Next = append(e.Next, requeueStep(failure))
		lost, _ := hostlist.Expand(failure.Nodes) // we wrote the list
		for _, name := range lost {
			if n := d.nodes[name]; n != nil {
				nodes = append(nodes, n)
			}
		}
	}
	w := d.world()
	for _, n := range nodes {
		steps := d.restSteps(n)
		if len(waiting) > 0 {
			steps = d.outlook(w, n)
		}
		for _, step := range steps {
			if len(e.Next) < maxNextSteps && !slices.ContainsFunc(e.Next, func(known control.Step) bool { return known.What == step.What }) {
				e.Next = append(e.Next, step)
			}
		}
	}
	d.adviseOn(e, nodes, failure)
}

func requeueStep(failure store.Event) control.Step {
	const slurmsHold = 2 * time.Minute
	step := control.Step{What: "Slurm may start the job again, if it is a batch job that can be requeued; an srun has ended"}
	if at := failure.At.Add(slurmsHold); failure.Reason != reconcile.Preempted && failure.Reason != reconcile.HostError && time.Now().Before(at) {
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
		case e.Reason == reconcile.Resume:
			triedAgain = true
		case e.Reason == reconcile.Registered && triedAgain:
			failure = store.Event{}
		}
	}
	return failure
}

// adviseOn adds the problems that bear on some nodes, and what to do about them.
func (d *Daemon) adviseOn(e *control.Explanation, nodes []*node, failure store.Event) {
	reasons, nodesets := []reconcile.Reason{failure.Reason}, map[string]bool{}
	for _, n := range nodes {
		nodesets[n.nodeset()] = true
		reason := n.report.Reason
		if n.LastError != nil {
			reason = reconcile.Reason(n.LastError.Class)
		}
		if !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
		}
	}
	for _, f := range d.findings() {
		explains := slices.ContainsFunc(f.Explains, func(r reconcile.Reason) bool { return slices.Contains(reasons, r) })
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

func (n *node) detail() *control.NodeDetail {
	detail := &control.NodeDetail{Nodeset: n.nodeset(), State: n.state(), VMs: []control.VMDetail{}}
	if seen := n.lastSeen.view(); seen.Known {
		detail.SlurmState = seen.State()
		if seen.Base == slurm.Down || seen.Has(slurm.Drain|slurm.Fail) {
			detail.SlurmReason = seen.Reason
		}
	}
	if n.LastError != nil && n.Request != nil {
		detail.Waiting = n.LastError.Error()
	}
	for _, vm := range n.VMs {
		detail.VMs = append(detail.VMs, control.VMDetail{
			Zone: vm.Zone, ID: vm.ID, Status: string(vm.Status), MachineType: vm.MachineType, IP: vm.IP,
			Ours: vm.Ours || vm.Group != "", Held: vm.Held, Protected: vm.Protected,
		})
	}
	return detail
}
