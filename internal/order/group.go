package order

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// While a nodeset's latest call for single nodes is unanswered, more such nodes
// gather for the next one; but a silent connection holds them no longer than this.
const gatherLimit = 2 * time.Second

// neighbourPatience allows for a delete and a sync.
const neighbourPatience = 3 * time.Minute

// groups sorts the nodes that are ready into orders.
func (b *Book) groups(isReady func(*fleet.Node) bool) []placement.Group {
	gathering := map[string]bool{}
	for _, o := range b.all() {
		if !o.Together && o.stage == sent && !o.Single && b.fleet.Now.Sub(o.Started) < gatherLimit {
			gathering[o.Nodeset] = true
		}
	}
	groups := placement.Groups(b.wholeSlices(b.scarceFirst(b.jobsFirst(b.wholeJobs(isReady)))), func(id slurm.JobID) int { return b.fleet.Job(id).Size })
	return slices.DeleteFunc(groups, func(g placement.Group) bool { return g.Job == 0 && gathering[g.Nodeset] })
}

// wholeJobs leaves out the nodes of a job that has one still waiting, as for a delete: they could only idle.
func (b *Book) wholeJobs(isReady func(*fleet.Node) bool) []placement.Node {
	incomplete := map[share]bool{}
	var ready []*fleet.Node
	for _, n := range b.fleet.All() {
		switch {
		case !n.Resuming() || n.Set == nil || b.Of(n) != nil:
		case isReady(n) && b.awaitsNeighbours(n):
		case isReady(n):
			ready = append(ready, n)
		default:
			for _, job := range n.Jobs() {
				incomplete[share{n.Set.Name, job}] = true
			}
		}
	}
	nodes := make([]placement.Node, 0, len(ready))
	for _, n := range ready {
		r := n.Request()
		if slices.ContainsFunc(r.Jobs, func(job slurm.JobID) bool { return incomplete[share{n.Set.Name, job}] }) {
			continue
		}
		node := placement.Node{Name: n.Name, Nodeset: n.Set.Name, Jobs: r.Jobs, Unsent: r.Attempt, Kind: strings.Join(r.Tried, " ")}
		// A job that has come to nodes in the queue must not split their group.
		if n.Set.SpreadOverZones || staysTogether(n) && len(b.upkeep.Strays(n.Name)) > 0 {
			node.Jobs = nil // it stays all or nothing through the rollback
		}
		switch {
		case len(n.Set.StaticIPs) > 0:
			node.Kind = n.Name // sharing an order would save no call
		case n.OnlySpare():
			node.Kind += " spare" // of a shared order that is filled in part, it could get a job's VM
		case n.Set.JobLabels:
			node.Kind += fmt.Sprint(r.Jobs)
		}
		nodes = append(nodes, node)
	}
	return nodes
}

// awaitsNeighbours keeps one of min_nodes back while others are about to be powered up, as after they have all expired.
func (b *Book) awaitsNeighbours(n *fleet.Node) bool {
	if !staysTogether(n) || len(n.Jobs()) > 0 || b.fleet.Now.Sub(n.Request().At) > neighbourPatience {
		return false
	}
	return slices.ContainsFunc(b.fleet.In(n.Set)[:n.Set.MinNodes], func(other *fleet.Node) bool {
		return !other.AdminHolds() && (other.Phase() == fleet.Leaving || other.Phase() == fleet.Off && other.LastView().Known && !other.LastView().Up())
	})
}

// scarceFirst keeps a stalled job's other nodes back until the nodeset that it last lacked
// has delivered. Their VMs would most likely be bought in vain again.
func (b *Book) scarceFirst(ready []placement.Node) []placement.Node {
	awaited := map[slurm.JobID]string{}
	for _, set := range b.fleet.Config.Nodesets {
		stalls := b.fleet.Nodeset(set.Name).Health.Stalls
		if len(stalls) == 0 {
			continue
		}
		waiting := fleet.JobsOf(slices.DeleteFunc(slices.Clone(b.fleet.In(set)), func(n *fleet.Node) bool { return !n.Resuming() }))
		for _, stall := range stalls {
			if slices.ContainsFunc(stall.Jobs, func(job slurm.JobID) bool { _, found := slices.BinarySearch(waiting, job); return found }) {
				for _, job := range stall.Jobs {
					awaited[job] = set.Name
				}
			}
		}
	}
	return slices.DeleteFunc(ready, func(r placement.Node) bool {
		jobs := b.fleet.Node(r.Name).Jobs()
		return len(jobs) > 0 && !slices.ContainsFunc(jobs, func(job slurm.JobID) bool { return awaited[job] == "" || awaited[job] == r.Nodeset })
	})
}

// wholeSlices keeps only the slices whose hosts are all ready, and gives each
// host the jobs of all, so that they stay in one order.
func (b *Book) wholeSlices(ready []placement.Node) []placement.Node {
	counts, jobs := map[*fleet.Node]int{}, map[*fleet.Node][]slurm.JobID{}
	for _, r := range ready {
		if n := b.fleet.Node(r.Name); n.Sliced() {
			first := n.Hosts()[0]
			counts[first], jobs[first] = counts[first]+1, fleet.Union(jobs[first], r.Jobs)
		}
	}
	whole := ready[:0]
	for _, r := range ready {
		if n := b.fleet.Node(r.Name); n.Sliced() {
			first := n.Hosts()[0]
			if r.Jobs, r.Kind, r.Unsent = jobs[first], strconv.Itoa(first.Index), ""; counts[first] < n.Set.SliceSize {
				continue
			}
		}
		whole = append(whole, r)
	}
	return whole
}

// share is a job's part of a nodeset, or with no nodeset the whole job.
type share struct {
	nodeset string
	job     slurm.JobID
}

// jobZones says where each job's new VMs are, or are being made.
type jobZones map[share][]string

func (b *Book) jobZones() jobZones {
	zones := jobZones{}
	for _, n := range b.fleet.All() {
		if n.Phase() == fleet.Booting && !n.HasFailure() {
			for _, job := range n.Jobs() {
				zones.add(n.Boot().Nodeset, job, n.Boot().VM.Zone)
			}
		}
	}
	for _, o := range b.all() {
		if o.Job != 0 && len(o.Zones) == 1 && o.isAwaited() {
			zones.add(o.Nodeset, o.Job, o.Zones[0])
		}
	}
	return zones
}

func (z jobZones) add(nodeset string, job slurm.JobID, zone string) {
	for _, s := range []share{{nodeset, job}, {job: job}} {
		if !slices.Contains(z[s], zone) {
			z[s] = append(z[s], zone)
		}
	}
}
