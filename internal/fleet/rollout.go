package fleet

import (
	"fmt"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
)

// Rollout is what has been learnt of a nodeset's current spec. It is not stored: the
// nodes that a rollout has taken out are, and they keep it from going on.
type Rollout struct {
	Proven bool   // a VM of this spec has registered
	Halted string // why a new VM did not come up
}

// Prove looks for a working VM of a nodeset's current spec, which may be nil.
func (f *Fleet) Prove(set *config.Nodeset, spec *instance.Spec) {
	r := &f.nodeset(set.Name).Rollout
	r.Proven = r.Proven || spec != nil && slices.ContainsFunc(f.In(set), func(n *Node) bool {
		vm, exists := n.Primary()
		return exists && n.Boot().Registered && vm.Fingerprint == spec.FingerprintOf(n.Index)
	})
	if r.Halted != "" && !slices.ContainsFunc(f.In(set), (*Node).Replacing) {
		r.Halted = ""
	}
}

// restartRollout forgets what has worked or failed, since that was another spec.
func (f *Fleet) restartRollout(nodeset string) {
	f.nodeset(nodeset).Rollout = Rollout{}
	for _, n := range f.inSet[nodeset] {
		mark(n, &n.record.ReplacementFailed, false)
	}
}

func (n *Node) haltRollout() {
	mark(n, &n.record.ReplacementFailed, true)
	r := &n.fleet.nodeset(n.Nodeset()).Rollout
	if r.Halted == "" {
		n.Warn(Stale, "rollout halted", n.failure.Text())
	}
	r.Halted = fmt.Sprintf("%s did not come up; %s: %s", n.Name, n.failure.Reason, n.failure.Detail)
}

// Replacing reports whether the node has a place in a rollout's budget.
func (n *Node) Replacing() bool { return n.record.Replacing }

// ReplacementFailed reports whether it has one, and a new VM of the current spec has not come up.
func (n *Node) ReplacementFailed() bool { return n.record.ReplacementFailed }

// SetReplacing gives it a place, or frees that.
func (n *Node) SetReplacing(replacing bool) {
	if replacing && !n.record.Replacing {
		n.fleet.Count(Replacements, n.Nodeset())
	}
	mark(n, &n.record.Replacing, replacing)
	mark(n, &n.record.ReplacementFailed, replacing && n.record.ReplacementFailed)
}

// Condemned reports whether a person has asked for a VM to be replaced.
func (n *Node) Condemned(vm VM) bool { return n.record.Replace != 0 && n.record.Replace == vm.ID }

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
	return nil
}
