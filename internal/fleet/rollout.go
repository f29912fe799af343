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

// Prove looks for a working VM of a nodeset's current spec, which may be nil.
func (f *Fleet) Prove(set *config.Nodeset, spec *instance.Spec) {
	f.reviewMarks(set)
	r := &f.nodeset(set.Name).Rollout
	r.Proven = r.Proven || spec != nil && slices.ContainsFunc(f.In(set), func(n *Node) bool {
		vm, exists := n.Primary()
		return exists && n.Boot().Registered && n.trusted(vm) && vm.Fingerprint == spec.FingerprintOf(n.Index)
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
			mark(n, &n.record.Halt, nil)
		}
	}
}

// proveRollout follows the registration of a new VM that is up to date.
func (f *Fleet) proveRollout(nodeset string) {
	r := &f.nodeset(nodeset).Rollout
	if r.Halted != "" {
		for _, n := range f.inSet[nodeset] {
			mark(n, &n.record.Halt, nil)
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
		mark(n, &n.record.Halt, &store.Halt{Spec: string(failed), Why: set.Rollout.Halted})
	}
}

// Replacing reports whether the node has a place in a rollout's budget.
func (n *Node) Replacing() bool { return n.record.Replacing }

// ReplacementFailed reports whether it has one, and its new VM has halted the rollout.
func (n *Node) ReplacementFailed() bool { return n.record.Halt != nil }

// SetReplacing gives it a place, or frees that.
func (n *Node) SetReplacing(replacing bool) {
	if replacing && !n.record.Replacing {
		n.fleet.Count(Replacements, n.Nodeset())
	}
	if mark(n, &n.record.Replacing, replacing); !replacing {
		mark(n, &n.record.Halt, nil)
	}
}
