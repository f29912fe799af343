package daemon

import (
	"maps"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// node returns the named node, which need not be in the config.
func (d *Daemon) node(name string) *node {
	n := d.nodes[name]
	if n == nil {
		n = &node{Node: reconcile.Node{Name: name}, rank: d.enrolled}
		d.nodes[name], d.roster, d.enrolled = n, append(d.roster, n), d.enrolled+1
	}
	return n
}

// bindConfig ties the nodes to the current config.
func (d *Daemon) bindConfig() {
	for _, n := range d.roster {
		n.Set, n.Group, n.Static = nil, nil, false
	}
	for _, group := range d.cfg.Groups {
		for i, name := range group.Names {
			n := d.node(name)
			n.Group, n.Index, n.NotBefore = group, i, time.Time{}
			n.Unsure = n.Unsure || len(n.VMs) == 0
			d.review(n)
		}
	}
	for _, set := range d.cfg.Nodesets {
		for i, name := range set.Nodes {
			n := d.node(name)
			n.Set, n.Index, n.Static = set, i, i < set.MinNodes
		}
	}
	d.bindMIGs()
}

// review has the planner look at a node in this turn.
func (d *Daemon) review(n *node) {
	if !n.inReview {
		n.inReview, d.toReview = true, append(d.toReview, n)
	}
}

// endReview files the nodes that the planner has looked at.
func (d *Daemon) endReview() {
	dropped := false
	for _, n := range d.toReview {
		n.Slurm, n.inReview = nil, false
		d.recordUnlisted(n)
		if n.Pending() || n.starting() {
			d.pending[n.Name] = n
		} else {
			delete(d.pending, n.Name)
		}
		if n.blank() && !n.dropped {
			delete(d.nodes, n.Name)
			n.dropped, dropped = true, true
		}
	}
	d.toReview = nil
	if dropped {
		d.roster = slices.DeleteFunc(d.roster, func(n *node) bool { return n.dropped })
	}
}

// touch notes a change that reads in progress know nothing of.
func (d *Daemon) touch(n *node) {
	n.touched, n.Slurm = d.epoch, nil
	d.review(n)
}

// beginRead returns the epoch of a read that is about to start.
func (d *Daemon) beginRead() uint64 {
	d.epoch++
	return d.epoch
}

func names(nodes []*node) []string {
	list := make([]string, len(nodes))
	for i, n := range nodes {
		list[i] = n.Name
	}
	return list
}

// inOrder makes the daemon's behaviour independent of map order.
func inOrder(nodes map[string]*node) []*node {
	return slices.SortedFunc(maps.Values(nodes), byRank)
}

func byRank(a, b *node) int { return a.rank - b.rank }

// groupBy splits items by key, keeping their order.
func groupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	index := map[K]int{}
	for _, item := range items {
		k := key(item)
		i, seen := index[k]
		if !seen {
			i, index[k] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}

func union(a, b []slurm.JobID) []slurm.JobID {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}
