package fleet

import (
	"cmp"
	"maps"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Job is what is known of a job that waits for VMs. It lasts while a node refers to it.
type Job struct {
	Size int    // nodes
	Zone string // of its running nodes, if they agree
	// whole is unset while only the nodes to resume are known, as from 22.05's resume file.
	whole bool
}

// Job returns what is known of one.
func (f *Fleet) Job(id slurm.JobID) Job { return f.jobs[id] }

// Jobs returns the jobs that wait for the node.
func (n *Node) Jobs() []slurm.JobID {
	switch {
	case n.Resuming():
		return n.record.Request.Jobs
	case n.Unregistered():
		return n.record.Boot.Jobs
	case n.History().mute != nil && n.Suspending():
		return n.History().mute.Jobs
	}
	return nil
}

// JobsOf returns the jobs that wait for any of the nodes, in order.
func JobsOf(nodes []*Node) (jobs []slurm.JobID) {
	for _, n := range nodes {
		jobs = append(jobs, n.Jobs()...)
	}
	return Union(jobs, nil)
}

// Union returns the jobs of two lists, in order.
func Union(a, b []slurm.JobID) []slurm.JobID {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}

func without(jobs []slurm.JobID, drop func(slurm.JobID) bool) []slurm.JobID {
	return slices.DeleteFunc(slices.Clone(jobs), drop)
}

// jobsByNode reads a resume file. A broken one loses the job data, not the resume.
func (f *Fleet) jobsByNode(file []byte) map[string][]slurm.JobID {
	if len(file) == 0 {
		return nil
	}
	jobs, err := slurm.ParseResumeFile(file)
	if err != nil {
		f.Note(Note{Reason: Resume, Message: "the resume file is unreadable, so nodes are not grouped by job", Detail: err.Error(), Failure: true})
		return nil
	}
	byNode := map[string][]slurm.JobID{}
	for _, job := range jobs {
		if job.Partition == "" {
			f.jobs[job.ID] = Job{Size: len(job.Nodes)} // 22.05 names only the nodes to resume
		} else {
			f.learnJob(job.ID, job.Allocated, job.Nodes)
		}
		for _, name := range job.Nodes {
			byNode[name] = append(byNode[name], job.ID)
		}
	}
	return byNode
}

// learnJob notes a job's nodes; resumed are those whose VMs, if any, are on their way out.
func (f *Fleet) learnJob(id slurm.JobID, allocated, resumed []string) {
	leaving := make(map[string]bool, len(resumed))
	for _, name := range resumed {
		leaving[name] = true
	}
	var zones []string
	for _, name := range allocated {
		if n := f.nodes[name]; n != nil && !leaving[name] && !n.HasRequest() && n.HasBoot() && !slices.Contains(n.Jobs(), id) {
			zones = append(zones, n.record.Boot.VM.Zone)
		}
	}
	f.jobs[id] = Job{Size: len(allocated), Zone: placement.Agreed(zones), whole: true}
}

// pinJobs binds the other VMs of a node's jobs to the zone of one that is there to stay.
func (n *Node) pinJobs(zone string) {
	for _, id := range n.Jobs() {
		job := n.fleet.jobs[id]
		job.Zone = cmp.Or(job.Zone, zone)
		n.fleet.jobs[id] = job
	}
}

// lacksJobData reports whether a read of Slurm is worth its delay before a
// node's create: it would tell the job's zone, its policy or its labels.
func (n *Node) lacksJobData(anyRunning bool) bool {
	switch set, jobs := n.Set, n.Jobs(); {
	case set == nil:
		return false
	case len(jobs) == 0:
		return set.Placement.PerJob() || set.JobLabels || set.Queues()
	default:
		matters := set.Placement.PerJob() || anyRunning && !set.SpreadOverZones && len(n.fleet.Zones[set.Name]) > 1
		return matters && slices.ContainsFunc(jobs, func(id slurm.JobID) bool { return !n.fleet.jobs[id].whole })
	}
}

// AnyRunning reports whether some node has a VM that serves it.
func (f *Fleet) AnyRunning() bool { return slices.ContainsFunc(f.roster, (*Node).HasBoot) }

// ObserveJobs takes the jobs that hold the node. Slurm gives a booting node further jobs without a
// hook, and has requeued them all by the time of resume-fail, which is too late to ask whom to tell.
func (n *Node) ObserveJobs(jobs []slurm.Job, read Read) {
	if n.Review(); !n.UnchangedSince(read) {
		return
	}
	var known *[]slurm.JobID
	switch {
	case n.Resuming() && (n.CloudBusy() || !n.calls.NotBefore.IsZero() || len(n.Jobs()) == 0):
		known = &n.record.Request.Jobs
	case !n.HasRequest() && n.Unregistered():
		known = &n.record.Boot.Jobs
	}
	for _, job := range jobs {
		// One that has been told of its failure shows until its node is DOWN, and so does one that was passed over.
		if known != nil && !slices.Contains(n.Failure().Told, job.ID) && !slices.Contains(n.Request().PassedOver, job.ID) && !slices.Contains(*known, job.ID) {
			*known = append(slices.Clone(*known), job.ID)
			n.save()
		}
		// A part of a heterogeneous job shows as RUNNING while another still waits for its VM.
		if n.observeStart(job); !slices.ContainsFunc(job.Whole(), func(part slurm.Job) bool { return !part.Started() }) {
			n.fleet.endStall(job.ID)
		}
		if n.Resuming() && !n.fleet.jobs[job.ID].whole {
			n.fleet.learnJob(job.ID, job.Nodes, nil)
		}
	}
	n.evidence.LacksJobData = false
}

// Tidy follows each sync.
func (f *Fleet) Tidy() {
	waiting := map[slurm.JobID]bool{}
	for _, n := range f.roster { // pending lacks the nodes of a hook that this turn has taken
		for _, id := range n.Jobs() {
			waiting[id] = true
		}
	}
	maps.DeleteFunc(f.jobs, func(id slurm.JobID, _ Job) bool { return !waiting[id] })
	f.forgetStarts()
	for _, set := range f.Config.Nodesets {
		f.nodeset(set.Name).burst = f.BurstBegan(set)
	}
}
