package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/spending"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
	"github.com/slurm-gcpd/slurm-gcpd/internal/waiting"
)

const maxJobsListed = 100

// Job is one to explain, or an array's tasks, or the parts of a heterogeneous job.
type Job struct {
	Subject  string
	Name     slurm.JobName
	Facts    []slurm.JobFacts // none if Slurm does not know it
	SlurmErr error
	Charges  ledger.Report
	Events   []store.Event // the oldest first

	// These are from the loop, and are about the one that most needs explaining.
	focus    slurm.JobFacts
	failure  store.Event // its latest, with only its own nodes
	starting []lot       // the nodes that it waits for
	nodes    []lot       // or else those that it has, or has lost
	wait     waiting.Wait
	origin   string // a sentence on its VMs, with a blank before it
}

func (j *Job) ids() map[slurm.JobID]bool {
	ids := map[slurm.JobID]bool{}
	for _, facts := range j.Facts {
		ids[facts.ID] = true
	}
	for _, id := range j.Charges.Jobs {
		ids[id] = true
	}
	if id := j.Name.PlainID(); id != 0 && len(j.Facts) == 0 {
		ids[id] = true
	}
	return ids
}

// Matcher returns whether an event is about it.
func (j *Job) Matcher() func(store.Event) bool {
	ids := j.ids()
	return func(e store.Event) bool {
		return slices.ContainsFunc(e.Jobs, func(id slurm.JobID) bool { return ids[id] })
	}
}

// urgency puts first what somebody most likely asks about.
func urgency(f slurm.JobFacts) int {
	return slices.Index([]bool{f.State == slurm.Configuring, f.State == slurm.Pending && f.Restarts > 0, f.State == slurm.Pending, f.State == "NODE_FAIL", !f.Ended(), true}, true)
}

// Take copies the job's nodes. It runs on the loop, once the rest is set.
func (j *Job) Take(c *reconcile.Cluster, nextSync time.Time) {
	ids := j.ids()
	if len(j.Facts) > 0 {
		j.focus = slices.MinFunc(j.Facts, func(a, b slurm.JobFacts) int { return urgency(a) - urgency(b) })
	} else if len(ids) > 0 {
		j.focus.ID = slices.Min(slices.Collect(maps.Keys(ids)))
	}
	j.failure = lastFailure(slices.DeleteFunc(slices.Clone(j.Events), func(e store.Event) bool { return !slices.Contains(e.Jobs, j.focus.ID) }))
	if len(j.failure.Jobs) > 1 && j.failure.JobNodes != nil || len(j.failure.Jobs) > fleet.MaxJobNodes {
		j.failure.Nodes = j.failure.JobNodes[j.focus.ID]
	}
	waitsFor := func(n *fleet.Node) bool {
		return n.Starting() && slices.ContainsFunc(n.Jobs(), func(id slurm.JobID) bool { return ids[id] })
	}
	if j.SlurmErr != nil || j.focus.State == slurm.Configuring {
		j.starting = lotsOf(c, slices.DeleteFunc(slices.Clone(c.Fleet.All()), func(n *fleet.Node) bool { return !waitsFor(n) }), nextSync)
	}
	names := j.focus.Nodes
	j.origin = originOf(known(c.Fleet, names), j.focus.ID)
	if lost, _ := hostlist.Expand(j.failure.Nodes); len(names) == 0 { // we wrote the list
		names = lost
	}
	if j.nodes = lotsOf(c, known(c.Fleet, names), nextSync); j.focus.State == slurm.Pending && !j.focus.Held {
		j.wait = c.Waiting.Census().Why(j.focus.ID, j.focus.Waiter)
	}
}

// originOf is silent if the daemon has not seen all the nodes boot.
func originOf(nodes []*fleet.Node, job slurm.JobID) string {
	switch {
	case slices.ContainsFunc(nodes, func(n *fleet.Node) bool { return slices.Contains(n.Boot().Jobs, job) }):
		return " VMs were started for it."
	case slices.ContainsFunc(nodes, func(n *fleet.Node) bool { return n.Boot().Asked.IsZero() }):
		return ""
	}
	return " It needed no new VM."
}

// ExplainJob says how it stands, why, what happens next, and what a person can do.
func (s *Snapshot) ExplainJob(j *Job) (control.Explanation, error) {
	e, ref := newExplanation(j.Subject, ownNodes(j.Events, j.ids())), j.Name.Ref()
	if e.Cost = control.JobCostIn(j.Charges); e.Cost != nil && len(j.Charges.Rows) > 1 {
		e.Cost.Job = string(ref)
	}
	for _, f := range j.Facts[:min(len(j.Facts), maxJobsListed)] {
		e.Jobs = append(e.Jobs, control.JobDetail{Job: f.Ref, ID: f.ID, State: f.State, Reason: reasonOf(f), Nodes: hostlist.Sorted(f.Nodes), Restarts: f.Restarts})
	}
	switch remembered := len(j.Events) > 0 || e.Cost != nil; {
	case s.status.Role != control.Active:
		return standingBy(e)
	case len(j.Facts) > 1:
		e.Answer = overview(ref, j.Facts) + " " + s.aboutJob(&e, j)
	case len(j.Facts) == 1:
		e.Answer = s.aboutJob(&e, j)
	case j.SlurmErr != nil && !remembered:
		return e, fmt.Errorf(`the daemon remembers no job %s, and could not ask Slurm: %w; try "scontrol ping"`, ref, j.SlurmErr)
	case j.SlurmErr != nil && len(j.starting) > 0:
		e.Answer = fmt.Sprintf("Slurm does not answer. When it last did, job %s %s", ref, s.configuring(&e, j))
	case j.SlurmErr != nil:
		e.Answer = fmt.Sprintf("Slurm does not answer, so the state of job %s is not known.%s", ref, s.lastLoss(&e, j))
	case !remembered:
		return e, fmt.Errorf(`Slurm has no job %s, and the daemon remembers none; Slurm forgets a job minutes after its end, but "sacct -j %[1]s" may know it`, ref) //nolint:staticcheck // a name
	default:
		e.Answer = fmt.Sprintf("Job %s has ended, and Slurm has forgotten it.%s", ref, s.lastLoss(&e, j))
	}
	s.adviseOn(&e, nil, "")
	sortSteps(e.Next)
	return e, nil
}

func reasonOf(f slurm.JobFacts) string {
	if f.Reason == "None" {
		return ""
	}
	return f.Reason
}

// ownNodes leaves in each failure only the nodes of some jobs.
func ownNodes(events []store.Event, ids map[slurm.JobID]bool) []store.Event {
	events = slices.Clone(events)
	for i, e := range events {
		var own []string
		for job, list := range e.JobNodes {
			if names, _ := hostlist.Expand(list); ids[job] { // we wrote the list
				own = append(own, names...)
			}
		}
		if len(own) > 0 {
			events[i].Nodes, events[i].JobNodes = hostlist.Sorted(slices.Compact(slices.Sorted(slices.Values(own)))), nil
		}
	}
	return events
}

func overview(ref slurm.JobRef, all []slurm.JobFacts) string {
	noun, total := "task", 0
	if strings.Contains(string(all[0].Ref), "+") {
		noun = "part"
	}
	var parts []string
	for _, alike := range fleet.GroupBy(all, func(f slurm.JobFacts) slurm.JobState { return f.State }) {
		sum := 0
		for _, f := range alike {
			sum += f.Count
		}
		parts, total = append(parts, fmt.Sprint(sum, " ", alike[0].State)), total+sum
	}
	return fmt.Sprintf("Job %s has %s (%s).", ref, count(total, noun), strings.Join(parts, ", "))
}

// aboutJob adds the next steps and the advice, and returns the answer.
func (s *Snapshot) aboutJob(e *control.Explanation, j *Job) string {
	f := j.focus
	lead, nodes := "Job "+string(f.Ref)+" ", hostlist.Sorted(f.Nodes)
	switch {
	case f.State == slurm.Configuring:
		return lead + s.configuring(e, j)
	case f.State == slurm.Pending:
		return lead + s.pending(e, j)
	case f.State == slurm.JobCompleting:
		return lead + "is COMPLETING: Slurm is clearing it from its nodes." + s.lastLoss(e, j)
	case f.State == "NODE_FAIL" && j.failure.Reason != "":
		text := lead + "has ended as NODE_FAIL, and will not run again." + s.lastLoss(e, j)
		advise(e, "submit it again once that is fixed; Slurm requeues only batch jobs that allow it")
		return text
	case f.State == "FAILED" && j.failure.Reason == "":
		return lead + `has ended as FAILED. The daemon knows of no node that it lost in its last run, so look at its output, and at its ExitCode in "scontrol show job ` + f.ID.String() + `".`
	case f.Ended():
		return fmt.Sprintf("%shas ended as %s.%s", lead, f.State, s.lastLoss(e, j))
	case len(j.nodes) == 0:
		return fmt.Sprintf("%sis %s%s, which slurm-gcpd does not manage.", lead, f.State, on(nodes))
	}
	for _, l := range j.nodes {
		if state := stateOf(l.Node); state != control.Up && state != control.Booting { // the daemon may have yet to see it register
			addSteps(e, []control.Step{about(l, s.nextStep(l.subject))})
		}
		addSteps(e, windowSteps(l.Node))
	}
	return fmt.Sprintf("%sis %s%s.%s", lead, f.State, on(nodes), j.origin)
}

func on(nodes string) string {
	if nodes == "" {
		return ""
	}
	return fmt.Sprintf(" on %.200s", nodes)
}

func about(l lot, step control.Step) control.Step {
	step.What = fmt.Sprintf("%.200s: %s", hostlist.Sorted(l.names), step.What)
	return step
}

func (s *Snapshot) configuring(e *control.Explanation, j *Job) string {
	switch {
	case len(j.starting) == 0 && slices.ContainsFunc(j.nodes, func(l lot) bool { return l.HasFailure() }):
		return "is CONFIGURING, but is about to lose its nodes." + s.lastLoss(e, j)
	case slices.ContainsFunc(j.nodes, func(l lot) bool { return s.isUncalled(l.Node) }):
		for _, f := range s.ofUncalled() {
			addProblem(e, f)
		}
		return "is CONFIGURING, but Slurm has not asked for its VMs. It waits until an administrator has switched Slurm's power saving back on."
	case len(j.starting) == 0:
		return "is CONFIGURING: Slurm has just given it its nodes, or they have just come up. Slurm starts it once it sees them all up."
	}
	byState := map[control.State][]string{}
	for _, l := range j.starting {
		byState[stateOf(l.Node)] = append(byState[stateOf(l.Node)], l.names...)
		addSteps(e, s.outlook(l.subject))
	}
	var parts []string
	e.Waiting = map[control.State]string{}
	for _, state := range control.States() {
		if names := byState[state]; len(names) > 0 {
			e.Waiting[state], parts = hostlist.Sorted(names), append(parts, fmt.Sprint(len(names), " ", state))
		}
	}
	s.adviseOn(e, subjectsOf(j.starting), j.failure.Reason)
	slowest := slices.MinFunc(j.starting, func(a, b lot) int { return cmp.Compare(a.Phase(), b.Phase()) })
	return fmt.Sprintf("is CONFIGURING: it waits for its nodes (%s), and starts once they have joined Slurm. %s", strings.Join(parts, ", "), s.sentenceFor(s.nextStep(slowest.subject)))
}

func subjectsOf(lots []lot) []subject {
	subjects := make([]subject, len(lots))
	for i, l := range lots {
		subjects[i] = l.subject
	}
	return subjects
}

func (s *Snapshot) pending(e *control.Explanation, j *Job) string {
	f := j.focus
	switch delayed := f.Reason == "BeginTime" && f.Eligible.After(s.now); {
	case f.Held && wasHeld(j.Events):
		remedy := "ask for fewer nodes, or get more quota"
		if j.failure.Reason == fleet.Expiring {
			remedy = "lower the job's time limit"
		}
		advise(e, fmt.Sprintf(`%s and run "scontrol release %s"`, remedy, f.Ref))
		return fmt.Sprintf("is PENDING: slurm-gcpd has held it, because %s. It stays held until somebody releases it.", fleet.InWords(j.failure.Reason))
	case f.Held:
		advise(e, fmt.Sprintf(`"scontrol show job %s" has its AdminComment, and "scontrol release %[1]s" ends the hold`, f.ID))
		return fmt.Sprintf("is PENDING: it is held (%s). It stays held until somebody releases it.", f.Reason)
	case delayed && f.Restarts > 0:
		addSteps(e, []control.Step{{What: "Slurm's delay after a requeue ends", At: f.Eligible}})
		text := "is PENDING: Slurm has requeued it." + s.lastLoss(e, j) + " Slurm lets it start again from " + s.clock(f.Eligible)
		if s.explainWait(e, j); j.wait.Reason != "" {
			return text + ". Also, " + j.wait.Text + "."
		}
		return text + "."
	case f.LacksNodes() && j.wait.Reason != "":
		s.explainWait(e, j)
		return "is PENDING: " + j.wait.Text + ". It keeps its place in Slurm's queue."
	}
	switch {
	case strings.HasPrefix(f.Reason, "Partition"):
		return fmt.Sprintf(`is PENDING because of its partition (%s). It waits until the job or the partition is changed; "sinfo" shows the partition's limits and state.`, f.Reason)
	case f.Reason == "BeginTime" && f.Eligible.After(s.now):
		return "is PENDING, and slurm-gcpd is not holding it back: it may not begin before " + s.clock(f.Eligible) + " (BeginTime)."
	case reasonOf(f) == "":
		return "is PENDING, and slurm-gcpd is not holding it back: Slurm has yet to look at it."
	}
	return "is PENDING, and slurm-gcpd is not holding it back: Slurm's reason is " + f.Reason + "."
}

func (s *Snapshot) explainWait(e *control.Explanation, j *Job) {
	if strings.Contains(j.wait.Text, spending.Never) {
		advise(e, `ask for fewer or cheaper nodes, or have an administrator raise max_per_hour and run "slurm-gcpd apply"`)
		return
	}
	if addSteps(e, s.nodesetSteps(j.wait.Nodeset)); j.wait.Reason == fleet.SpendingLimit {
		addSteps(e, []control.Step{{What: "it gets its VMs once the spending limits allow; for now, " + j.wait.Text}})
	}
	for _, f := range s.findings() {
		if j.wait.Reason != "" && f.Name == string(j.wait.Reason) && (f.nodeset == "" || f.nodeset == j.wait.Nodeset) {
			addProblem(e, f)
		}
	}
	advise(e, adviceFor(j.wait.Reason))
}

// lastLoss is a sentence on the job's latest failure, with a blank before it, or "".
func (s *Snapshot) lastLoss(e *control.Explanation, j *Job) string {
	if j.failure.Reason == "" {
		return ""
	}
	s.adviseOn(e, subjectsOf(j.nodes), j.failure.Reason)
	return fmt.Sprintf(" It lost %.200s at %s, because %s.", cmp.Or(j.failure.Nodes, "its nodes"), s.clock(j.failure.At), fleet.InWords(j.failure.Reason))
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
