package cost

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	// A job that has ended is kept for VMs that are charged late.
	runsKeptFor = 20 * ledger.Minute
	// The books wait this long for a job that is COMPLETING to show all its nodes.
	completingPatience = 2 * ledger.Minute
)

// run is one stretch of time for which a job has had nodes.
type run struct {
	job        ledger.Job
	restarts   int
	start, end millis // the end is 0 while it runs
	seenAt     millis
	nodes      []string
	nodeCount  int
	total      slurm.Part
	parts      map[string]slurm.Part
	begun      bool // its script has, so its nodes were up
}

// launch is a prolog's word that a job starts, which is all that shows a run that is requeued between two reads.
type launch struct {
	at    millis
	nodes []string
}

// jobs is what has run lately.
type jobs struct {
	runs     map[inventory.RunKey]*run
	launches map[slurm.JobID][]launch
	readAt   millis
	since    millis // from then on, every run is known
}

func newJobs() jobs {
	return jobs{runs: map[inventory.RunKey]*run{}, launches: map[slurm.JobID][]launch{}}
}

// NeedsJobs reports whether some VM may have jobs to be charged to.
func (m *Meter) NeedsJobs() bool {
	for _, l := range m.lives {
		if l.Use != ledger.Login && (l.Level != ledger.Gone || len(l.Spans) > 0) {
			return true
		}
	}
	return false
}

// NodesetsWithGPUs returns the names of those.
func (m *Meter) NodesetsWithGPUs() map[string]bool {
	names := map[string]bool{}
	for _, set := range m.fleet.Config.Nodesets {
		nodes := m.fleet.In(set)
		names[set.Name] = len(nodes) > 0 && nodes[0].Seen().Size.GPUs > 0
	}
	return names
}

// Launched notes that a job's prolog has let it start.
func (m *Meter) Launched(job slurm.JobID, nodes []string) {
	if len(m.lives) > 0 && slices.ContainsFunc(nodes, func(name string) bool { return m.fleet.Node(name) != nil }) {
		m.jobs.launches[job] = append(m.jobs.launches[job], launch{m.now(), nodes})
	}
}

// JobsRead takes the jobs that Slurm remembers.
func (m *Meter) JobsRead(read inventory.Runs) {
	j, began, latest := &m.jobs, ledger.At(read.Began), make(map[slurm.JobID]*slurm.Run, len(read.Runs))
	if !m.Loaded() || m.fleet.Slurm == nil {
		return
	}
	interrupted := began-j.readAt > 3*millis(m.fleet.Config.Daemon.SyncInterval.Milliseconds())+ledger.Minute
	if remembered := began - millis(m.fleet.Slurm.MinJobAge.Milliseconds()); remembered > j.readAt {
		j.since = remembered
	}
	for i := range read.Runs {
		r := &read.Runs[i]
		if latest[r.ID] = r; interrupted && r.Restarts > 0 && ledger.At(r.Submitted) > j.readAt {
			j.since = max(j.since, ledger.At(r.Submitted)) // it may have run meanwhile, and Slurm no longer says where
		}
		if len(r.Nodes) > 0 && r.State != slurm.Configuring && !r.Start.IsZero() && r.Start.Before(m.fleet.Now.Add(time.Second)) {
			j.take(*r, read.Parts[inventory.KeyOf(*r)], began)
		}
	}
	j.endRequeued(latest, began)
	j.readAt = began
}

func (j *jobs) take(r slurm.Run, parts map[string]slurm.Part, began millis) {
	known := j.runs[inventory.KeyOf(r)]
	if known == nil {
		known = runOf(r, ledger.At(r.Start))
		j.runs[inventory.KeyOf(r)] = known
	}
	if r.State != slurm.JobCompleting || len(r.Nodes) >= len(known.nodes) {
		known.nodes, known.nodeCount, known.total = r.Nodes, r.NodeCount, r.Total
	}
	if known.seenAt, known.end = began, 0; !r.End.IsZero() {
		known.end = max(ledger.At(r.End), known.start+ledger.Second) // Slurm counts in whole seconds
	}
	if known.begun = known.begun || r.Working() || slices.Contains([]slurm.JobState{"COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY"}, r.State); parts != nil {
		known.parts = parts
	}
}

func runOf(r slurm.Run, start millis) *run {
	r.User = cmp.Or(r.User, strconv.Itoa(int(r.UID)))
	return &run{job: ledger.Job{ID: r.ID, Ref: r.Ref, Submitter: r.Submitter}, restarts: r.Restarts, start: start, nodeCount: r.NodeCount, total: r.Total}
}

// endRequeued ends the runs that Slurm no longer shows. It dates a job's submission from its last requeue.
func (j *jobs) endRequeued(latest map[slurm.JobID]*slurm.Run, began millis) {
	lastStart := map[slurm.JobID]millis{}
	for _, r := range j.runs {
		next := latest[r.job.ID]
		if r.end == 0 && next != nil && next.State == slurm.JobCompleting && ledger.At(next.Submitted) <= r.start {
			r.seenAt = began // it has yet to leave its nodes, and only then gets its new date
		} else if r.end == 0 && r.seenAt < began {
			if r.end = r.seenAt; next != nil && next.Restarts > r.restarts {
				r.end = max(r.end, min(ledger.At(next.Submitted), began))
			}
		}
		if j.launches[r.job.ID] != nil && (r.end != 0 || latest[r.job.ID] == nil || r.start < ledger.At(latest[r.job.ID].Submitted)) {
			lastStart[r.job.ID] = max(lastStart[r.job.ID], r.start)
		}
	}
	for id, launches := range j.launches {
		next := latest[id]
		for i, l := range launches {
			if next == nil || next.Restarts == 0 || l.at >= ledger.At(next.Submitted) || l.at-clockError <= lastStart[id] && lastStart[id] < ledger.At(next.Submitted) {
				continue
			}
			r := runOf(*next, l.at)
			if r.nodes, r.end = l.nodes, ledger.At(next.Submitted); i+1 < len(launches) {
				r.end = min(r.end, launches[i+1].at)
			}
			j.runs[inventory.RunKey{Job: id, Start: int64(l.at / ledger.Second)}] = r
		}
		if j.launches[id] = slices.DeleteFunc(launches, func(l launch) bool { return l.at < began }); len(j.launches[id]) == 0 {
			delete(j.launches, id)
		}
	}
}

// knownUntil returns up to when every job's nodes are known.
func (j *jobs) knownUntil() millis {
	until := j.readAt
	for _, r := range j.runs {
		if len(r.nodes) < r.nodeCount && r.seenAt == j.readAt && j.readAt-r.end < completingPatience {
			until = min(until, r.start)
		}
	}
	return until
}

// byNode returns the runs that have not ended before a time.
func (j *jobs) byNode(since millis) map[string][]*run {
	runs := map[string][]*run{}
	for _, r := range j.runs {
		for i := 0; (r.end == 0 || r.end > since) && i < len(r.nodes); i++ {
			runs[r.nodes[i]] = append(runs[r.nodes[i]], r)
		}
	}
	return runs
}

func (j *jobs) forget(before millis) {
	maps.DeleteFunc(j.runs, func(_ inventory.RunKey, r *run) bool { return r.end != 0 && r.end < before && r.seenAt < j.readAt })
	maps.DeleteFunc(j.launches, func(_ slurm.JobID, launches []launch) bool { return launches[len(launches)-1].at < before })
	j.since = max(j.since, before)
}

// shareOf returns the largest of the run's shares of a node, which is its whole if the node's size is not known.
func (r *run) shareOf(node string, size slurm.Part) float64 {
	part, count := r.parts[node], 1
	if part == (slurm.Part{}) {
		part, count = r.total, r.nodeCount
	}
	if size.CPUs == 0 {
		return 1
	}
	share := 0.0
	for _, of := range [...][2]int{{part.CPUs, size.CPUs}, {part.GPUs, size.GPUs}, {part.Memory, size.Memory}} {
		if of[1] > 0 {
			share = max(share, float64(of[0])/float64(of[1]*count))
		}
	}
	return min(1, share)
}
