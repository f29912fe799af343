package destroy

import (
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/plan"
)

const migNoun = "instance group"

// keepWholeSlices follows chooseVMs. No host can be deleted from a slice that keeps another.
func (l *Listing) keepWholeSlices(vms []instance.VM) {
	doomed, staying := membersOfMIGs(l.VMs), map[gce.MIGName]bool{}
	for name, members := range membersOfMIGs(vms) {
		staying[name] = name.Whole() && len(members) > len(doomed[name])
	}
	var kept []string
	l.VMs = slices.DeleteFunc(l.VMs, func(vm instance.VM) bool {
		if staying[vm.MIG] {
			l.spared[vm.Name], kept = true, append(kept, vm.Name)
		}
		return staying[vm.MIG]
	})
	if len(kept) > 0 {
		l.Kept = append(l.Kept, Kept{plan.Hosts(kept), "another host of the slice is kept"})
	}
}

func membersOfMIGs(vms []instance.VM) map[gce.MIGName][]string {
	members := map[gce.MIGName][]string{}
	for _, vm := range vms {
		if vm.MIG != "" {
			members[vm.MIG] = append(members[vm.MIG], vm.Name)
		}
	}
	return members
}

// chooseMIGs takes those that will be left with no VM, and those that wait for theirs.
func (l *Listing) chooseMIGs(ours []gce.MIG, vms []instance.VM, s scope, agreed *Listing) {
	all, doomed := membersOfMIGs(vms), membersOfMIGs(l.VMs)
	for _, m := range ours {
		switch {
		case !s.covers(m.Nodeset) && !s.leftBehind(ownership.PlaceOfMIG(m)) && len(doomed[m.Name]) == 0:
		case len(all[m.Name]) > len(doomed[m.Name]):
			l.Kept = append(l.Kept, Kept{string(m.Name), "it has a VM that is kept"})
		case agreed != nil && !slices.ContainsFunc(agreed.MIGs, func(other gce.MIG) bool { return other.Name == m.Name }):
			l.Kept = append(l.Kept, Kept{string(m.Name), notAgreed})
		default:
			l.MIGs = append(l.MIGs, m)
		}
	}
}

// queuedNodes returns the nodes whose VMs are still to come.
func (l *Listing) queuedNodes() (names []string) {
	for _, m := range l.MIGs {
		names = append(names, m.Names...)
	}
	return names
}
