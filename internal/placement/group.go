// Package placement decides which nodes are created together, and where.
package placement

import (
	"cmp"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Node is a node that is ready for its VM.
type Node struct {
	Name    string
	Nodeset string
	Jobs    []slurm.JobID
	// Unsent is the requestId of a call that a crash interrupted. Its nodes
	// stay together, so that the call can be sent again as it was.
	Unsent string
	// Tried stands for the zones that have failed it. Only nodes that have the
	// same zones left share a call.
	Tried string
	// Alone is set if sharing a call would save nothing, as with single inserts.
	Alone bool
}

// Group is the nodes of one create call.
type Group struct {
	Nodeset string
	// Job is the job that needs all of the nodes or none. Without one, the call
	// takes what capacity there is.
	Job    slurm.JobID
	Unsent string
	Nodes  []string
	// Split is set if the job has further calls, which must go to the same zone.
	Split bool
}

// Groups gives each job with several nodes in a nodeset a call of its own, and
// merges a nodeset's other nodes. A node that several jobs name goes with the
// largest.
func Groups(nodes []Node) []Group {
	type share struct {
		nodeset string
		job     slurm.JobID
	}
	sizes := map[share]int{}
	for _, n := range nodes {
		for _, job := range n.Jobs {
			sizes[share{n.Nodeset, job}]++
		}
	}

	type key struct {
		share
		unsent string
		apart  string
	}
	members := map[key][]string{}
	for _, n := range nodes {
		best, size := share{nodeset: n.Nodeset}, 1
		for _, job := range n.Jobs {
			if s := (share{n.Nodeset, job}); sizes[s] > size {
				best, size = s, sizes[s]
			}
		}
		k := key{share: best, unsent: n.Unsent}
		if best.job == 0 && n.Alone {
			k.apart = n.Name
		} else if best.job == 0 {
			k.apart = n.Tried
		}
		members[k] = append(members[k], n.Name)
	}

	var groups []Group
	for k, names := range members {
		hostlist.Sort(names)
		for chunk := range slices.Chunk(names, gce.MaxBulk) {
			groups = append(groups, Group{Nodeset: k.nodeset, Job: k.job, Unsent: k.unsent, Nodes: chunk, Split: len(chunk) < sizes[k.share]})
		}
	}
	slices.SortFunc(groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(a.Job, b.Job), cmp.Compare(a.Nodes[0], b.Nodes[0]))
	})
	return groups
}
