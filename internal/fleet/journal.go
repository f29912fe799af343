package fleet

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// journal is what has happened since the loop last took it.
type journal struct {
	nodes, health map[string]bool // whose records have changed
	entries       []*Entry
	index         map[Note]*Entry
	samples       []Sample
	comments      []slurm.Notice
}

func newJournal() journal {
	return journal{nodes: map[string]bool{}, health: map[string]bool{}, index: map[Note]*Entry{}}
}

// Note is something that happened.
type Note struct {
	Reason  Reason
	Message string // constant; what varies goes in Detail
	Detail  string
	Console string
	Nodeset string // if it is about a whole one
	Failure bool
}

// Entry is equal notes as one line of the log and one event, however many nodes they are about.
type Entry struct {
	Note
	At    time.Time
	Nodes []string
	Jobs  []slurm.JobID
	// JobNodes says which of a failure's nodes were each job's.
	JobNodes map[slurm.JobID][]string
}

func (e *Entry) add(node string, jobs []slurm.JobID) {
	if e.Nodes, e.Jobs = append(e.Nodes, node), append(e.Jobs, jobs...); !e.Failure {
		return
	}
	if e.JobNodes == nil {
		e.JobNodes = map[slurm.JobID][]string{}
	}
	for _, job := range jobs {
		e.JobNodes[job] = append(e.JobNodes[job], node)
	}
}

// Event returns the entry as the history has it.
func (e *Entry) Event() store.Event {
	event := store.Event{
		At: e.At, Nodeset: e.Nodeset, Nodes: hostlist.Sorted(e.Nodes), Jobs: Union(e.Jobs, nil), Reason: e.Reason, Message: e.Message, Console: e.Console, Failure: e.Failure,
	}
	if e.Detail != "" {
		event.Message += ": " + slurm.CleanText(e.Detail)
	}
	if len(e.JobNodes) > 1 && len(e.JobNodes) <= MaxJobNodes {
		event.JobNodes = map[slurm.JobID]string{}
		for job, nodes := range e.JobNodes {
			event.JobNodes[job] = hostlist.Sorted(nodes)
		}
	}
	return event
}

// MaxJobNodes bounds the size of an event.
const MaxJobNodes = 512

// Note notes something of some nodes, or of none.
func (f *Fleet) Note(what Note, nodes ...*Node) {
	e := f.entry(what)
	for _, n := range nodes {
		if n.failure == nil {
			e.add(n.Name, n.Jobs())
		} else {
			e.add(n.Name, Union(n.Jobs(), Union(n.failure.Jobs, n.failure.Told)))
		}
	}
}

func (f *Fleet) entry(what Note) *Entry {
	j := &f.journal
	e := j.index[what]
	if e == nil {
		e = &Entry{Note: what, At: f.Now}
		j.index[what], j.entries = e, append(j.entries, e)
	}
	return e
}

// Note notes something of the node.
func (n *Node) Note(reason Reason, message, detail string) {
	n.fleet.Note(Note{Reason: reason, Message: message, Detail: detail}, n)
}

// Warn is Note for a failure.
func (n *Node) Warn(reason Reason, message, detail string) {
	n.fleet.Note(Note{Reason: reason, Message: message, Detail: detail, Failure: true}, n)
}

// TakeEntries returns the notes so far.
func (f *Fleet) TakeEntries() []*Entry {
	entries := f.journal.entries
	f.journal.entries = nil
	clear(f.journal.index)
	return entries
}

// Comment tells jobs something that is no failure.
func (f *Fleet) Comment(jobs []slurm.JobID, reason Reason, text string) {
	for _, job := range jobs {
		f.journal.comments = append(f.journal.comments, slurm.Notice{Job: job, Text: SlurmReason(reason, text)})
	}
}

// EndQueueing takes from jobs the comment that says that they are in Google's queue.
func (f *Fleet) EndQueueing(jobs []slurm.JobID, text string) {
	for _, job := range jobs {
		f.journal.comments = append(f.journal.comments, slurm.Notice{Job: job, Text: SlurmReason(Resume, text), Ends: SlurmReason(Reason(gce.Queued), "")})
	}
}

// TakeComments returns those so far, the oldest first.
func (f *Fleet) TakeComments() (comments []slurm.Notice) {
	comments, f.journal.comments = f.journal.comments, nil
	return comments
}

// Metric is something that is counted or timed. docs/metrics.md has the labels of each.
type Metric uint8

// The metrics.
const (
	Resumes Metric = iota
	Suspends
	Creates
	Stockouts
	Deletes
	Fallbacks
	Losses
	Preemptions
	Rests
	Trips
	Replacements
	Shadowed
	UnknownErrors
	JobStarts
	SpareTime
	Cost
	UnpricedTime
	StageTime
	DeleteTime
	OrderSize
)

// Stage is a part of a resume that is timed.
type Stage string

// The stages.
const (
	StageQueued    Stage = "queued"
	StagePlacement Stage = "placement"
	StageCreate    Stage = "create"
	StageBoot      Stage = "boot"
)

// Sample is one step of a counter, or one value of a histogram.
type Sample struct {
	Metric Metric
	Labels []string
	Value  float64
	Again  int // how many more times it was taken
}

// The nodes of an order give the same few samples in turn.
const recentSamples = 4

// Measure adds a sample.
func (f *Fleet) Measure(m Metric, value float64, labels ...string) {
	recent := f.journal.samples[max(0, len(f.journal.samples)-recentSamples):]
	if i := slices.IndexFunc(recent, func(s Sample) bool { return s.Metric == m && s.Value == value && slices.Equal(s.Labels, labels) }); i >= 0 {
		recent[i].Again++
		return
	}
	f.journal.samples = append(f.journal.samples, Sample{Metric: m, Labels: slices.Clone(labels), Value: value})
}

// Count adds one to a counter.
func (f *Fleet) Count(m Metric, labels ...string) { f.Measure(m, 1, labels...) }

func (n *Node) count(m Metric, reason Reason) { n.fleet.Count(m, n.Nodeset(), string(reason)) }

// Took times a stage that ends now.
func (f *Fleet) Took(nodeset string, stage Stage, began time.Time) {
	f.Measure(StageTime, max(0, f.Now.Sub(began).Seconds()), nodeset, string(stage))
}

// TakeSamples returns those so far.
func (f *Fleet) TakeSamples() (samples []Sample) {
	samples, f.journal.samples = f.journal.samples, nil
	return samples
}
