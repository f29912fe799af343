// Package placement decides which nodes are created together, and where.
package placement

import (
	"cmp"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Node is a node that is ready for its VM.
type Node struct {
	Name    string
	Nodeset string
	Jobs    []slurm.JobID
	// Unsent is the requestId of an order that a crash interrupted. Its nodes
	// stay together, so that it can be sent again as it was.
	Unsent string
	// Kind keeps single nodes apart that cannot share a call, as when other
	// zones have failed them or their labels differ.
	Kind string
}

// Group is the nodes of one order.
type Group struct {
	Nodeset string
	// Job is the job that needs all of the nodes or none. Without one, the order
	// takes what capacity there is.
	Job    slurm.JobID
	Unsent string
	Nodes  []string
	// Spans is set if the job has nodes in another group too.
	Spans bool
}

// Groups gives each multi-node job an order of its own in each nodeset, and
// merges a nodeset's other nodes. A node that several jobs name goes with the
// largest. known gives a job's size where that may be more than is ready here.
func Groups(nodes []Node, known func(slurm.JobID) int) []Group {
	ready := map[slurm.JobID]int{}
	for _, n := range nodes {
		for _, job := range n.Jobs {
			ready[job]++
		}
	}
	type key struct {
		nodeset, unsent, kind string
		job                   slurm.JobID
	}
	members := map[key][]string{}
	for _, n := range nodes {
		k, largest := key{nodeset: n.Nodeset, unsent: n.Unsent, kind: n.Kind}, 1
		for _, job := range n.Jobs {
			if size := max(ready[job], known(job)); size > largest {
				k.job, k.kind, largest = job, "", size
			}
		}
		members[k] = append(members[k], n.Name)
	}

	var groups []Group
	for k, names := range members {
		hostlist.Sort(names)
		groups = append(groups, Group{Nodeset: k.nodeset, Job: k.job, Unsent: k.unsent, Nodes: names, Spans: len(names) < ready[k.job]})
	}
	slices.SortFunc(groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(a.Job, b.Job), cmp.Compare(a.Nodes[0], b.Nodes[0]))
	})
	return groups
}
