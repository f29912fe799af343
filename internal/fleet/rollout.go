package fleet

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// Rollout is what has been learnt of a nodeset's current spec. It is not stored: the
// nodes that a rollout has taken out are, with their halts, and they keep it from going on.
type Rollout struct {
	Proven bool   // a VM of this spec has registered
	Halted string // why a new VM did not come up
}

// Prove looks for a working VM of a nodeset's current spec, which may be nil. While "replace"
// has VMs still to go, only a new VM is proof: the spec's image family may have moved on.
func (f *Fleet) Prove(set *config.Nodeset, spec *instance.Spec) {
	r := &f.nodeset(set.Name).Rollout
	r.Proven = r.Proven || spec != nil && f.condemnedIn(set) == 0 && slices.ContainsFunc(f.In(set), func(n *Node) bool {
		vm, exists := n.Primary()
		return exists && n.Boot().Registered && vm.Fingerprint == spec.FingerprintOf(n.Index)
	})
	if f.nodeset(set.Name).spec = spec; spec != nil && f.Listed && slices.ContainsFunc(f.In(set), (*Node).ReplacementFailed) {
		f.recallHalts(set, spec)
	}
	if r.Halted != "" && !slices.ContainsFunc(f.In(set), (*Node).Replacing) {
		r.Halted = ""
	}
}

// recallHalts drops the recorded halts that are about another spec, or that protect no old VM. The others stand.
func (f *Fleet) recallHalts(set *config.Nodeset, spec *instance.Spec) {
	protects := !f.ListIsWhole || slices.ContainsFunc(f.In(set), func(n *Node) bool {
		vm, exists := n.Current()
		return exists && (n.Condemned(vm) || vm.Fingerprint != spec.FingerprintOf(n.Index))
	})
	r := &f.nodeset(set.Name).Rollout
	for _, n := range f.In(set) {
		if halt := n.record.Halt; n.ReplacementFailed() && protects && halt.Spec == string(spec.FingerprintOf(n.Index)) {
			r.Halted = cmp.Or(r.Halted, halt.Why)
		} else {
			mark(n, &n.record.Halt, store.Halt{})
		}
	}
}

// proveRollout follows the registration of a new VM that is up to date.
func (f *Fleet) proveRollout(nodeset string) {
	r := &f.nodeset(nodeset).Rollout
	if r.Halted != "" {
		for _, n := range f.inSet[nodeset] {
			mark(n, &n.record.Halt, store.Halt{})
		}
	}
	*r = Rollout{Proven: true}
}

func (n *Node) haltRollout() {
	set := n.fleet.nodeset(n.Nodeset())
	if set.Rollout.Halted == "" {
		n.Warn(Stale, "rollout halted", n.failure.Text())
	}
	set.Rollout.Halted = fmt.Sprintf("%s did not come up; %s: %s", n.Name, n.failure.Reason, n.failure.Detail)
	if vm, _ := n.Primary(); set.spec != nil {
		failed := cmp.Or(vm.Fingerprint, set.spec.FingerprintOf(n.Index)) // the config may have changed during its boot
		mark(n, &n.record.Halt, store.Halt{Spec: string(failed), Why: set.Rollout.Halted})
	}
}

// Replacing reports whether the node has a place in a rollout's budget.
func (n *Node) Replacing() bool { return n.record.Replacing }

// ReplacementFailed reports whether it has one, and its new VM has halted the rollout.
func (n *Node) ReplacementFailed() bool { return n.record.Halt != store.Halt{} }

// SetReplacing gives it a place, or frees that.
func (n *Node) SetReplacing(replacing bool) {
	if replacing && !n.record.Replacing {
		n.fleet.Count(Replacements, n.Nodeset())
	}
	if mark(n, &n.record.Replacing, replacing); !replacing {
		mark(n, &n.record.Halt, store.Halt{})
	}
}

// Condemned reports whether a person has asked for a VM to be replaced.
func (n *Node) Condemned(vm VM) bool { return n.record.Replace != 0 && n.record.Replace == vm.ID }

func (f *Fleet) condemnedIn(set *config.Nodeset) (count int) {
	for _, n := range f.In(set) {
		if n.Has(n.Condemned) {
			count++
		}
	}
	return count
}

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
		n.Note(Stale, "replacement requested", "")
	}
	for _, set := range f.Config.Nodesets {
		// With only one, a trial would save no other.
		if f.condemnedIn(set) > 1 && slices.ContainsFunc(nodes, func(n *Node) bool { return n.Set == set }) {
			f.nodeset(set.Name).Rollout.Proven = false
		}
	}
	return nil
}
