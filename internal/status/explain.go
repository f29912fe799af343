package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// A job of thousands of nodes can have as many different next steps.
const maxNextSteps = 6

func newExplanation(subject string, events []store.Event) control.Explanation {
	return control.Explanation{Subject: subject, Events: events, Problems: []control.Problem{}, Next: []control.Step{}, Advice: []string{}}
}

// standingBy has only the history of earlier terms.
func standingBy(e control.Explanation) (control.Explanation, error) {
	if len(e.Events) == 0 {
		return e, ErrNotInCharge
	}
	e.Answer, e.Advice = "This daemon is not in charge, and knows only what happened while it was.", []string{ErrNotInCharge.Error()}
	return e, nil
}

func addSteps(e *control.Explanation, steps []control.Step) {
	for _, step := range steps {
		if len(e.Next) < maxNextSteps && !slices.ContainsFunc(e.Next, func(known control.Step) bool { return known.What == step.What }) {
			e.Next = append(e.Next, step)
		}
	}
}

// sortSteps puts what is under way first, and the rest by their times.
func sortSteps(steps []control.Step) {
	slices.SortStableFunc(steps, func(a, b control.Step) int { return a.At.Compare(b.At) })
}

// sentence keeps the case of a text that begins with a node's name.
func sentence(text string) string {
	for _, word := range []string{"a ", "an ", "it ", "its ", "the ", "once ", "nodeset ", "nothing", "partition "} {
		if strings.HasPrefix(text, word) {
			return strings.ToUpper(text[:1]) + text[1:] + "."
		}
	}
	return text + "."
}

func (s *Snapshot) sentenceFor(step control.Step) string {
	if step.At.IsZero() {
		return sentence(step.What)
	}
	return "At " + s.clock(step.At) + ", " + step.What + "."
}

// clock gives the day too, unless that is today.
func (s *Snapshot) clock(t time.Time) string {
	if t.Local().Format(time.DateOnly) == s.now.Local().Format(time.DateOnly) {
		return t.Local().Format(time.TimeOnly)
	}
	return t.Local().Format(time.DateTime)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// someJobs names the first few, or returns "".
func someJobs(jobs []slurm.JobRef) (text string) {
	const most = 5
	for i, job := range jobs[:min(len(jobs), most)] {
		text += []string{"job" + strings.Repeat("s", min(1, len(jobs)-1)) + " ", ", "}[min(i, 1)] + string(job)
	}
	if len(jobs) > most {
		text += " and others"
	}
	return text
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

// adviseOn adds the problems that bear on some nodes and their latest failure, and what to do about them.
func (s *Snapshot) adviseOn(e *control.Explanation, nodes []subject, failure fleet.Reason) {
	reasons, nodesets := []fleet.Reason{failure}, map[string]bool{}
	for _, n := range nodes {
		state, reason := stateOf(n.Node), n.History().Concern.Reason
		nodesets[n.Nodeset()] = nodesets[n.Nodeset()] || state != control.Up && state != control.Draining || n.Paused() || n.stale
		if n.Refusal() != "" {
			reason = fleet.SpendingLimit
		} else if n.Calls().LastError != nil {
			reason = fleet.Reason(n.Calls().LastError.Class)
		}
		if !slices.Contains(reasons, reason) && reason != fleet.Held {
			reasons = append(reasons, reason)
		}
	}
	for _, f := range s.findings() {
		explains := slices.ContainsFunc(f.Explains, func(r fleet.Reason) bool { return slices.Contains(reasons, r) })
		// A problem that lists nodes would only repeat the timeline.
		if f.Nodes == "" && (f.Blocking || nodesets[f.nodeset] && f.nodeset != "" || f.nodeset == "" && explains) {
			addProblem(e, f)
		}
	}
	for _, reason := range reasons {
		advise(e, adviceFor(reason))
	}
	for i := 0; i < len(e.Advice) && len(nodes) > 0; i++ {
		e.Advice[i] = strings.ReplaceAll(e.Advice[i], "explain NODE", "explain "+nodes[0].Name)
	}
}

func addProblem(e *control.Explanation, f finding) {
	if !slices.ContainsFunc(e.Problems, func(p control.Problem) bool { return p.Name == f.Name && p.Detail == f.Detail }) {
		e.Problems = append(e.Problems, f.Problem)
		advise(e, f.Advice)
	}
}

func advise(e *control.Explanation, advice string) {
	if advice != "" && !slices.ContainsFunc(e.Advice, func(given string) bool { return strings.Contains(given, advice) }) {
		e.Advice = append(e.Advice, advice)
	}
}
