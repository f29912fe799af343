package fleet

import (
	"maps"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Start says whether a job had to wait for a VM.
type Start string

// The starts.
const (
	Warm Start = "warm"
	Cold Start = "cold"
)

// starts counts each job once, whether its prolog, a hook or a read of Slurm shows it first.
type starts struct {
	seen   map[slurm.JobID]sighting
	primed bool // a sync has shown the jobs that began before our term
}

type sighting struct {
	last  time.Time
	waits bool // for a VM, and is counted when one registers: it may never get one
}

// sawJob counts a job under the node's nodeset, if it is new and warm.
func (n *Node) sawJob(job slurm.JobID, start Start) {
	f := n.fleet
	if n.Set == nil {
		return
	}
	s, known := f.starts.seen[job]
	if !known && start == Warm && f.starts.primed {
		f.Count(JobStarts, n.Set.Name, string(Warm))
	}
	f.starts.seen[job] = sighting{last: f.Now, waits: s.waits || !known && start == Cold}
}

// countColdStarts follows the node's registration.
func (n *Node) countColdStarts() {
	for _, job := range n.Boot().Jobs {
		if n.fleet.starts.seen[job].waits {
			n.fleet.Count(JobStarts, n.Nodeset(), string(Cold))
			n.fleet.starts.seen[job] = sighting{last: n.fleet.Now}
		}
	}
}

func (n *Node) observeStart(job slurm.Job) {
	_, known := n.fleet.starts.seen[job.ID]
	if !known && job.State == slurm.Configuring && slices.ContainsFunc(job.Nodes, func(name string) bool {
		other := n.fleet.nodes[name]
		return other != nil && other.Set != nil && !other.view.Up()
	}) {
		n.sawJob(job.ID, Cold)
	} else {
		n.sawJob(job.ID, Warm)
	}
}

// forgetStarts follows a sync. A job that is requeued starts anew.
func (f *Fleet) forgetStarts() {
	maps.DeleteFunc(f.starts.seen, func(_ slurm.JobID, s sighting) bool {
		return f.Now.Sub(s.last) > max(time.Minute, 3*f.Config.Daemon.SyncInterval)
	})
	f.starts.primed = true
}

// NotUp returns those of some nodes that are ours, and that we do not know to be up.
func (f *Fleet) NotUp(names []string) (nodes []*Node) {
	for _, name := range names {
		if n := f.nodes[name]; n != nil && n.Set != nil && (n.HasRequest() || !n.Boot().Registered) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// Allocated takes a prolog's word that a job has just been given some nodes.
func (f *Fleet) Allocated(job slurm.JobID, names []string) {
	notUp := f.NotUp(names)
	if i := slices.IndexFunc(notUp, func(n *Node) bool { return n.Phase() != Booting }); i >= 0 {
		notUp[i].sawJob(job, Cold)
	} else if len(notUp) > 0 {
		notUp[0].Ask(NodeAndJobs) // it may have registered since the last sync
	}
	taken := map[string]bool{}
	for _, name := range names {
		n := f.nodes[name]
		if n == nil || n.Set == nil {
			continue
		}
		if len(notUp) == 0 {
			n.sawJob(job, Warm)
		}
		if n.spare && !taken[n.Set.Name] {
			taken[n.Set.Name] = true
			f.recount(n.Set)
		}
		n.spare = false
	}
}
