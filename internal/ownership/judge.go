package ownership

import (
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// standing judges one thing by its marks, and notes where it is unless it is a stranger's.
func (reg *Registry) standing(where store.Place, id gce.Identity, vouched func() bool) instance.Standing {
	s := instance.Stranger
	switch {
	case where.Cluster == "":
	case id != "" && id == reg.identity, vouched():
		s = instance.Own
	case !reg.hasHad(where.Cluster):
	case reg.identity == "":
		s = instance.Undecided
	case id == "":
		s = instance.Unmarked
	case where.Cluster == reg.cfg.Cluster || slices.Contains(reg.earlier, id):
		s = instance.Foreign
	}
	if s != instance.Stranger {
		reg.found(where)
	}
	return s
}

// VM says whose a VM is, as far as its marks and our records tell.
func (reg *Registry) VM(vm instance.VM) instance.VM {
	if vm.Role == (instance.Role{}) {
		return vm
	}
	vm.Standing = reg.standing(PlaceOfVM(vm), vm.Identity, func() bool {
		return vm.Identity == "" && (reg.vouches(vmKey(vm.ID)) || vm.Order != "" && reg.vouches(orderKey(vm.Order)) || reg.vouches(memberKey(vm.Name, vm.Zone, vm.IP)))
	})
	if vm.Standing != instance.Own {
		return vm
	}
	if vm.MIG != "" {
		reg.found(store.Place{Kind: store.MIGs, Cluster: vm.Cluster, Project: vm.Project, Region: vm.Region()})
	}
	return vm.Claimed()
}

// Works takes note that a VM is its node's Worker. If it has no identity, that makes it ours.
func (reg *Registry) Works(vm instance.VM) instance.VM {
	if vm.Identity != "" || !vm.Standing.Doubted() {
		return vm
	}
	reg.vouch(vmKey(vm.ID)).proved = true
	return vm.Claimed()
}

// used is whether a VM of ours has the thing now, or our records name it. Such a
// thing may have an earlier identity, as its description outlasts a claim.
func (reg *Registry) used(cluster string, k key, use Use) func() bool {
	return func() bool {
		if !reg.hasHad(cluster) {
			return false // a template or a reservation may bring a VM another cluster's policy
		} else if use[k] {
			reg.vouch(k)
		}
		return use[k] || reg.vouches(k)
	}
}

// Policy says whose a policy is.
func (reg *Registry) Policy(p gce.Policy, use Use) instance.Standing {
	// The Toolkit may still use those of a nodeset that the config lacks. One that the config names is the site's.
	borrowed := slices.ContainsFunc(reg.cfg.Nodesets, func(set *config.Nodeset) bool { return set.Placement != nil && set.Placement.Policy == p.Name })
	if borrowed || p.Toolkit && reg.cfg.Nodeset(p.Nodeset) == nil {
		return instance.Stranger
	}
	return reg.standing(PlaceOfPolicy(p), p.Identity, reg.used(p.Cluster, policyKey(p.Name), use))
}

// MIG says whose an instance group is.
func (reg *Registry) MIG(m gce.MIG, use Use) instance.Standing {
	k := orderKey(string(m.Name))
	if set := reg.cfg.Nodeset(m.Nodeset); m.Spans != "" && (set == nil || !set.Queues()) {
		return instance.Stranger // the Toolkit may still use it, if it is the Toolkit's at all
	} else if slices.ContainsFunc(m.Members, func(id uint64) bool { return use[vmKey(id)] }) {
		use = Use{k: true}
	}
	return reg.standing(PlaceOfMIG(m), m.Identity, reg.used(m.Cluster, k, use))
}

// Address says whose a reservation is. Any VM can take one that is free, so that
// is no reason to think that another cluster's is ours.
func (reg *Registry) Address(a gce.Address, use Use) instance.Standing {
	used := reg.used(a.Cluster, addressKey(a.Project, a.Region, a.IP.String()), use)
	return reg.standing(PlaceOfAddress(a), a.Identity, func() bool { return a.Identity == "" && used() })
}

// Doubt says why something with this standing and identity is left alone, and what to do if it is ours.
func Doubt(s instance.Standing, id gce.Identity) string {
	switch s {
	case instance.Foreign:
		return `labelled as another cluster's, with the identity ` + string(id) + `; if that was this one before its controller moved, run "slurm-gcpd claim ` + string(id) + `"`
	case instance.Undecided:
		return "Slurm has not said which cluster this is"
	}
	return `labelled with this cluster's name but no identity, and neither Slurm nor the daemon's records show that it is this cluster's; if it is, run "slurm-gcpd claim"`
}
