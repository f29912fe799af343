package destroy

import (
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/plan"
)

type policyKey struct{ project, region, name string }

func keyOf(p gce.Policy) policyKey { return policyKey{p.Project, p.Region, p.Name} }

// membersOf returns the names of each policy's VMs.
func membersOf(vms []instance.VM) map[policyKey][]string {
	members := map[policyKey][]string{}
	for _, vm := range vms {
		if vm.Policy != "" {
			key := policyKey{vm.Project, vm.Region(), vm.Policy}
			members[key] = append(members[key], vm.Name)
		}
	}
	return members
}

// choosePolicies takes the cluster's own, and follows chooseVMs.
func (l *Listing) choosePolicies(ours []gce.Policy, vms []instance.VM, s scope, agreed *Listing) {
	all, doomed := membersOf(vms), membersOf(l.VMs)
	for _, p := range ours {
		key := keyOf(p)
		switch {
		case !s.covers(p.Nodeset) && !s.leftBehind(ownership.PlaceOfPolicy(p)) && len(doomed[key]) == 0:
		case len(all[key]) > len(doomed[key]):
			staying := slices.DeleteFunc(all[key], func(name string) bool { return slices.Contains(doomed[key], name) })
			l.Kept = append(l.Kept, Kept{p.Name, "in use by " + plan.Hosts(staying)})
		case agreed != nil && !slices.Contains(agreed.Policies, p):
			l.Kept = append(l.Kept, Kept{p.Name, notAgreed})
		default:
			l.Policies = append(l.Policies, p)
		}
	}
}
