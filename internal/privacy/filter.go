package privacy

import (
	"regexp"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const hidden = "(hidden)"

// patterns find in free text, ours, Slurm's or Google's, what may be private.
type patterns struct {
	job, onNode, number, policy, reservation *regexp.Regexp
}

func newPatterns() patterns {
	return patterns{
		job:         regexp.MustCompile(`(?i)\b(?:(?:job|step|task)s?(?:[ _]?ids?)?|release)[ =:#]*\d+(?:[_+]\d+)?(?:(?:, ?| and | )\d+(?:[_+]\d+)?\b)*`),
		onNode:      regexp.MustCompile(`, (?:and runs|for) jobs? \d[\d_+]*(?:, \d[\d_+]*)*(?: and others)?`), // as status words a node
		number:      regexp.MustCompile(`\d+(?:[_+]\d+)?`),
		policy:      regexp.MustCompile(`-(\d+)-\d+-[0-9a-f]{10}\b`), // as placement.PolicyName ends
		reservation: regexp.MustCompile(`\bslurm-gcpd-(?:rest|limit|closed|expiry|maintenance)[\w-]*`),
	}
}

// filter takes from the daemon's answers what one user may not see. It changes none of what it is given.
type filter struct {
	Policy
	patterns
	owns func(slurm.JobID) bool
}

func (f filter) hides(job slurm.JobID) bool { return f.Jobs && !f.owns(job) }

func (f filter) hidesNumber(ref string) bool {
	name, isJob := slurm.ParseJobName(ref)
	return ref != "0" && (!isJob || f.hides(name.ID))
}

// text ends where it begins to speak of another's job, since the rest is about that job too.
func (f filter) text(text string) string {
	if f.Reservations {
		text = f.reservation.ReplaceAllString(text, hidden)
	}
	if !f.Jobs {
		return text
	}
	text = f.onNode.ReplaceAllStringFunc(text, func(jobs string) string {
		if strings.HasSuffix(jobs, "others") || slices.ContainsFunc(f.number.FindAllString(jobs, -1), f.hidesNumber) {
			return ""
		}
		return jobs
	})
	for _, at := range f.job.FindAllStringIndex(text, -1) {
		if slices.ContainsFunc(f.number.FindAllString(text[at[0]:at[1]], -1), f.hidesNumber) {
			text = text[:at[0]] + "(about another user's job)"
			break
		}
	}
	return f.policy.ReplaceAllStringFunc(text, func(end string) string {
		if f.hidesNumber(f.number.FindString(end)) {
			return "-" + hidden
		}
		return end
	})
}

// each returns a copy of a list with every item edited.
func each[T any](list []T, edit func(*T)) []T {
	list = slices.Clone(list)
	for i := range list {
		edit(&list[i])
	}
	return list
}

func (f filter) texts(list []string) []string {
	return each(list, func(text *string) { *text = f.text(*text) })
}

func (f filter) jobs(jobs []slurm.JobID) []slurm.JobID {
	return slices.DeleteFunc(slices.Clone(jobs), f.hides)
}

// refs goes by an array's or a heterogeneous job's first id, which has the same owner.
func (f filter) refs(jobs []slurm.JobRef) []slurm.JobRef {
	return slices.DeleteFunc(slices.Clone(jobs), func(ref slurm.JobRef) bool {
		name, _ := slurm.ParseJobName(string(ref)) // what is none is nobody's
		return f.hides(name.ID)
	})
}

func (f filter) vms(list control.VMList) control.VMList {
	list.Hidden, list.VMs = f.words(), each(list.VMs, func(vm *control.VM) {
		if vm.Jobs = f.refs(vm.Jobs); f.Usage {
			vm.PerHour = nil
		}
	})
	return list
}

func (f filter) events(events []store.Event) []store.Event {
	return each(events, func(e *store.Event) {
		if e.Jobs, e.JobNodes, e.Message = f.jobs(e.Jobs), nil, f.text(e.Message); f.Nodes {
			e.Nodes = "" // one event can be about the nodes of many jobs
		}
	})
}

// history is events for those that are not a job's own.
func (f filter) history(events []store.Event) []store.Event {
	if f.Nodes || f.Events {
		return []store.Event{}
	}
	return f.events(events)
}

func (f filter) problems(problems []control.Problem) []control.Problem {
	return each(problems, func(p *control.Problem) {
		p.Detail, p.Advice, p.Symptoms = f.text(p.Detail), f.text(p.Advice), f.texts(p.Symptoms)
		switch {
		case f.Nodes:
			*p = control.Problem{Name: p.Name, Detail: hidden, Since: p.Since, Blocking: p.Blocking}
		case (f.Jobs || f.Reservations) && quotesSlurm(p.Name), f.Usage && strings.HasPrefix(p.Name, "budget_"):
			p.Detail = hidden
		}
	})
}

// quotesSlurm matches the problems whose detail can be any line that Slurm has printed or a hook has brought.
func quotesSlurm(problem string) bool {
	return slices.Contains(strings.Fields("slurm_unreadable nodes_unreadable reservation_failed inbox_file_rejected"), problem)
}

func (f filter) status(s control.Status) control.Status {
	s.Hidden, s.Problems, s.Failures = f.words(), f.problems(s.Problems), f.history(s.Failures)
	if f.Nodes {
		s.Nodesets = []control.NodesetStatus{}
	}
	if f.Nodes || f.Usage {
		s.Cost = nil
	}
	s.Nodesets = each(s.Nodesets, func(set *control.NodesetStatus) {
		set.Rollout.Halted = f.text(set.Rollout.Halted)
		set.Queued = each(set.Queued, func(order *control.QueuedOrder) {
			order.Jobs, order.Obstacle = f.jobs(order.Jobs), f.text(order.Obstacle)
		})
	})
	return s
}

func (f filter) overview(o control.Overview) control.Overview {
	if o.Status, o.Events = f.status(o.Status), f.history(o.Events); f.Nodes {
		o.Maps = nil
	}
	if o.Cost == nil {
		o.Days = nil
	}
	return o
}

func (f filter) explanation(e control.Explanation, ofJob bool) control.Explanation {
	e.Hidden, e.Problems, e.Advice = f.words(), f.problems(e.Problems), f.texts(e.Advice)
	e.Answer, e.Groups = f.text(e.Answer), each(e.Groups, func(g *control.NodeGroup) { g.Answer = f.text(g.Answer) })
	e.Next = each(e.Next, func(step *control.Step) { step.What = f.text(step.What) })
	if ofJob {
		e.Events = f.events(e.Events)
	} else {
		e.Events = f.history(e.Events)
	}
	if f.Usage || f.Events {
		e.Lives = nil
	} else if f.Jobs {
		e.Lives = each(e.Lives, func(l *control.VMLife) { l.Jobs = nil })
	}
	if e.Node != nil {
		node := *e.Node
		node.SlurmReason, node.Waiting, node.Jobs = f.text(node.SlurmReason), f.text(node.Waiting), f.refs(node.Jobs)
		e.Node = &node
	}
	return e
}
