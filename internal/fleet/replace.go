package fleet

import (
	"fmt"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Replace marks the VMs of some nodes, which each have one, as stale, so that they go the way of a rollout.
func (f *Fleet) Replace(nodes []*Node) error {
	for _, n := range nodes {
		switch vm, _ := n.Current(); {
		case n.Set == nil && n.Group == nil:
			return fmt.Errorf("nothing was changed, because the config no longer has %s", n.Name)
		case vm.Held || vm.Protected:
			return fmt.Errorf("nothing was changed, because the VM of %s is held or protected against deletion", n.Name)
		}
	}
	for _, n := range nodes {
		vm, _ := n.Current()
		mark(n, &n.record.Replace, vm.ID)
		mark(n, &n.record.ReplaceAt, slurm.StampOf(f.Now))
		n.Note(Stale, "replacement requested", "")
	}
	for _, set := range f.Config.Nodesets {
		// With only one slice to go, a trial would save no other.
		if slices.ContainsFunc(nodes, func(n *Node) bool { return n.Set == set }) && f.reviewMarks(set) > 1 {
			f.nodeset(set.Name).Rollout.Proven = false
		}
	}
	return nil
}

// Condemned reports whether a person has asked for a VM to be replaced.
func (n *Node) Condemned(vm VM) bool { return n.record.Replace != 0 && n.record.Replace == vm.ID }

func (n *Node) dropMark() {
	mark(n, &n.record.Replace, 0)
	mark(n, &n.record.ReplaceAt, 0)
}

// reviewMarks dates the latest mark in a nodeset, and counts the slices that have one.
func (f *Fleet) reviewMarks(set *config.Nodeset) int {
	var latest slurm.Stamp
	marked := map[*Node]bool{}
	for _, n := range f.In(set) {
		if n.Has(n.Condemned) {
			marked[n.Hosts()[0]], latest = true, max(latest, n.record.ReplaceAt)
		}
	}
	f.nodeset(set.Name).marked = latest
	return len(marked)
}

// trusted reports whether a VM can show that new ones work. One from before
// a "replace" cannot: the spec's image family may have moved on since.
func (n *Node) trusted(vm VM) bool {
	marked := n.fleet.nodeset(n.Nodeset()).marked
	return !n.Condemned(vm) && (marked == 0 || slurm.StampOf(n.born(vm)) > marked)
}
