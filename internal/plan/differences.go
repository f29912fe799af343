package plan

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
)

func machineOf(n *fleet.Node) *config.Machine {
	if n.Set != nil {
		return &n.Set.Machine
	}
	return &n.Group.Machine
}

func whyStale(cause instance.Cause) string {
	switch cause {
	case instance.CauseTrigger:
		return whyTrigger
	case instance.CauseEdit:
		return whyEdit
	case instance.CauseTemplate:
		return whyTemplate
	}
	return `"slurm-gcpd replace" was run`
}

func replacement(n *fleet.Node, vm fleet.VM, spec *instance.Spec, cause instance.Cause) finding {
	f := finding{action: Replace, why: whyStale(cause), values: changed(
		Value{Name: "machine_type", Old: vm.MachineType, New: spec.Blueprint.MachineType},
		Value{Name: "provisioning", Old: string(vm.Provisioning()), New: string(spec.Blueprint.Provisioning())},
	)}
	if len(machineOf(n).StaticIPs) == 0 { // with them, every VM's fingerprint is its own
		f.shape = vm.Fingerprint
	}
	return f
}

// describeReplacement adds what takes a look at the whole batch, or at one of its VMs.
func (p *planner) describeReplacement(ctx context.Context, b *batch, change *Change) error {
	first := b.nodes[0]
	m := machineOf(first)
	var before, after []netip.Addr
	for _, n := range b.nodes {
		vm, _ := n.Current()
		have, err := netip.ParseAddr(vm.IP)
		if want, static := m.Address(n.Index); static && err == nil && have != want {
			before, after = append(before, have), append(after, want)
		}
	}
	change.Values = append(change.Values, changed(Value{Name: "address", Old: Ranges(before), New: Ranges(after)})...)

	sample, _ := first.Current()
	change.Values = append(change.Values, p.placementChange(first, sample.VM)...)
	differences, err := p.cloud.Differences(ctx, sample.Ref, p.catalog.Spec(b.table).Blueprint, m.Region)
	if gce.ClassOf(err) == gce.NotFound {
		return nil // a rollout has just taken it
	}
	change.Values = append(change.Values, differences...)
	return err
}

// obstacle says why the daemon's rules have not picked a stale VM.
func obstacle(n *fleet.Node, vm fleet.VM) string {
	switch {
	case vm.Held:
		return "it is held"
	case vm.Protected:
		return "it is protected against deletion"
	case vm.Status.Halted():
		return "it is stopped"
	case n.AdminHolds():
		return "an administrator has drained it or set it down"
	case n.AdminHoldsSlice():
		return "an administrator has drained a host of its slice or set it down"
	case n.LastView().Booting() || vm.Status != gce.Running:
		return "it is booting, and its turn comes afterwards"
	}
	return "it is rebooting or powering down"
}

// drift notes a VM that differs from the config and is not stale.
func drift(n *fleet.Node, vm fleet.VM, spec *instance.Spec) []finding {
	cause, kept := vm.Fingerprint.Stale(spec.FingerprintOf(n.Index), config.WhenChanged)
	have, want := vm.MachineType, spec.Blueprint.MachineType
	switch {
	case kept:
		return []finding{note("differs from the config (%s), and is kept because replace.when is %q", whyStale(cause), machineOf(n).Replace.When)}
	case have == want, n.Set != nil && fallbackMayGive(n.Set, spec, have):
		return nil
	case vm.Fingerprint == "":
		return []finding{note(`machine type %s, not %s; adoption replaces nothing, but "slurm-gcpd replace" does`, have, want)}
	}
	why := whyByHand
	if n.Set != nil {
		why += ", or it is from a fallback that has since been edited" // a VM does not record its rung
	}
	return []finding{note(`machine type %s, not %s: %s; that replaces nothing, but "slurm-gcpd replace" does`, have, want, why)}
}

// fallbackMayGive takes a fallback's own template, which is not read, to give any machine type.
func fallbackMayGive(set *config.Nodeset, spec *instance.Spec, machineType string) bool {
	return slices.ContainsFunc(set.Rungs[1:], func(r config.Rung) bool {
		return r.MachineType == "" && r.Template != set.Template || cmp.Or(r.MachineType, spec.Blueprint.Template.MachineType) == machineType
	})
}

func relabelling(n *fleet.Node, vm fleet.VM, spec *instance.Spec) finding {
	changes, byHand := spec.Relabel(vm.VM, n.Index)
	have, f := vm.Labels.Map(), finding{action: Update}
	whys := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		if key == instance.SpecLabel || key == instance.ManagedLabel {
			continue
		}
		old, had := have[key]
		if had && old == "" {
			old = gce.BlankLabel
		}
		f.values = append(f.values, Value{Name: "labels." + key, Old: old, New: changes[key]})
		_, inConfig := machineOf(n).Labels[key]
		_, inTemplate := spec.Blueprint.Template.Labels[key]
		switch {
		case changes[key] == "":
			whys[whyEdit+" or the template dropped a label"] = true
		case inTemplate && !inConfig && key != instance.ClusterLabel:
			whys[whyTemplate] = true
		default:
			whys[whyEdit] = true
		}
	}
	switch {
	case vm.Fingerprint == "":
		f.why = "it has no label of its settings, and gets the current one"
	case vm.Identity == "" && len(whys) == 0:
		f.why = "it has no identity label, and gets this cluster's"
	case byHand:
		f.why = whyByHand
	case len(whys) == 0:
		f.why = "the record of which labels slurm-gcpd has set, " + instance.ManagedLabel + ", is out of date"
	default:
		f.why = strings.Join(slices.Sorted(maps.Keys(whys)), "; ")
	}
	return f
}
