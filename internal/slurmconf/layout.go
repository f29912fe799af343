package slurmconf

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
)

const siteSwitch = "gcpd_site"

// unit is a switch or a block. It has children or nodes.
type unit struct {
	name            string
	children, nodes []string
}

// blocks is a block topology: all the whole slices of one size.
type blocks struct {
	size  int
	units []unit
}

func blockTopology(size int) string { return fmt.Sprintf("%s-slices-of-%d", TreeTopology, size) }

// unitName keeps to Slurm's 64 characters.
func unitName(set *config.Nodeset, suffix string) string {
	const room, kept = 48, 32
	name := set.Name
	if len(name) > room {
		name = name[:kept] + "_" + digest(name)
	}
	return "gcpd_" + name + "_" + suffix
}

// policySize returns how many consecutive nodes of the set share a policy. Where a node's index
// does not decide that, it is all of them.
func (r *renderer) policySize(set *config.Nodeset) int {
	if set.SliceSize > 1 {
		return set.SliceSize
	}
	if set.Placement == nil || set.Placement.PerJob() || set.SliceSize == 1 {
		return max(len(set.Nodes), 1)
	}
	return placement.PolicySize(*set.Placement, r.Hardware[set.Name].MachineType)
}

func (r *renderer) policies(set *config.Nodeset) []unit {
	var units []unit
	for nodes := range slices.Chunk(set.Nodes, r.policySize(set)) {
		units = append(units, unit{name: unitName(set, fmt.Sprint("p", len(units))), nodes: nodes})
	}
	return units
}

// tree returns the switches, the root first. Slurm runs no job on a node that is under no switch,
// nor across nodes that share none, so everything hangs under one root.
func (r *renderer) tree(siteNodes []string) []unit {
	units := []unit{{name: rootSwitch}}
	addBranch := func(top unit, below ...unit) {
		units[0].children = append(units[0].children, top.name)
		for _, leaf := range below {
			top.children = append(top.children, leaf.name)
		}
		units = append(append(units, top), below...)
	}
	for _, set := range r.Config.Nodesets {
		if policies := r.policies(set); len(policies) > 1 {
			addBranch(unit{name: unitName(set, "all")}, policies...)
		} else {
			addBranch(unit{name: unitName(set, "all"), nodes: set.Nodes})
		}
	}
	if len(siteNodes) > 0 {
		addBranch(unit{name: siteSwitch, nodes: siteNodes})
	}
	return units
}

// sliceSize returns the size of the set's slices if they can be blocks, else 0. Slurm gives a job
// no more blocks than it would fill, so with short slices some jobs could never run.
func (r *renderer) sliceSize(set *config.Nodeset) int {
	if size := r.policySize(set); isSliced(set) && len(set.Nodes)%size == 0 {
		return size
	}
	return 0
}

// blockSize returns the size of the partition's blocks, or 0 if it has a node that is in none of that size.
func (r *renderer) blockSize(p *config.Partition) int {
	var sizes []int
	for _, name := range p.Nodesets {
		sizes = append(sizes, r.sliceSize(r.Config.Nodeset(name)))
	}
	if sizes = slices.Compact(sizes); len(sizes) != 1 {
		return 0
	}
	return sizes[0]
}

func (r *renderer) blocks() []blocks {
	var all []blocks
	for _, set := range r.Config.Nodesets {
		size := r.sliceSize(set)
		if size == 0 {
			continue
		}
		i := slices.IndexFunc(all, func(b blocks) bool { return b.size == size })
		if i < 0 {
			i, all = len(all), append(all, blocks{size: size})
		}
		all[i].units = append(all[i].units, r.policies(set)...)
	}
	return all
}

// topologyConf spells a tree as topology.conf does.
func topologyConf(tree []unit) string {
	var out strings.Builder
	for _, u := range tree {
		entry := line("SwitchName", u.name)
		if len(u.children) > 0 {
			entry.set("Switches", hostlist.Compress(u.children))
		} else {
			entry.set("Nodes", hostlist.Compress(u.nodes))
		}
		out.WriteString(entry.String())
	}
	return out.String()
}

func flatYAML(name string) string {
	return "- topology: " + name + "\n  cluster_default: true\n  flat: true\n"
}

// topologyYAML spells topologies as topology.yaml does, where "topology" must be each one's first key.
func topologyYAML(tree []unit, isDefault bool, sliced []blocks) string {
	out := fmt.Appendf(nil, "- topology: %s\n  cluster_default: %t\n  tree:\n    switches:\n", TreeTopology, isDefault)
	list := func(kind string, units []unit) {
		for _, u := range units {
			key, names := "nodes", u.nodes
			if len(u.children) > 0 {
				key, names = "children", u.children
			}
			out = fmt.Appendf(out, "      - %s: %s\n        %s: %q\n", kind, u.name, key, hostlist.Compress(names))
		}
	}
	list("switch", tree)
	for _, b := range sliced {
		out = fmt.Appendf(out, "- topology: %s\n  cluster_default: false\n  block:\n    block_sizes: [%d]\n    blocks:\n", blockTopology(b.size), b.size)
		list("block", b.units)
	}
	return string(out)
}
