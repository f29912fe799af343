package ownership

import (
	"iter"
	"strconv"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// key names one thing in the cloud. Keys are stored, in store.Estate.Named.
type key string

func vmKey(id uint64) key       { return key("vm/" + strconv.FormatUint(id, 10)) }
func policyKey(name string) key { return key("policy/" + name) }

// orderKey names an order's VMs, and an instance group with its own.
func orderKey(order string) key { return key("order/" + order) }

// memberKey names a login VM, whose record has no id.
func memberKey(name, zone, ip string) key { return key("member/" + name + "/" + zone + "/" + ip) }

func addressKey(project, region, ip string) key {
	return key("address/" + project + "/" + region + "/" + ip)
}

// keysIn returns all that the records of nodes and orders name.
func keysIn(records store.State) (keys []key) {
	for name, n := range records.Nodes {
		if n.Boot != nil {
			keys = append(keys, vmKey(n.Boot.VM.ID))
		}
		if n.Work != nil {
			keys = append(keys, vmKey(n.Work.VM.ID))
		}
		if m := n.Member; m != nil {
			if keys = append(keys, memberKey(name, m.Zone, m.Address)); m.RequestID != "" {
				keys = append(keys, orderKey(gce.OrderOf(m.RequestID)))
			}
		}
	}
	for _, a := range records.Attempts {
		keys = append(keys, orderKey(gce.OrderOf(a.RequestID)))
		for _, m := range a.MIGs {
			keys = append(keys, orderKey(string(m.Name)))
		}
		for name := range a.Policies {
			keys = append(keys, policyKey(name))
		}
	}
	return keys
}

// Use is the policies, addresses and instance groups that some VMs have.
type Use map[key]bool

// UseOf returns what those of the VMs have that are ours.
func UseOf(vms iter.Seq[instance.VM]) Use {
	use := Use{}
	for vm := range vms {
		if vm.Standing == instance.Own {
			use[policyKey(vm.Policy)], use[orderKey(string(vm.MIG))], use[addressKey(vm.Project, vm.Region(), vm.IP)] = true, true, true
			use[vmKey(vm.ID)] = vm.Order == "" // a group of the Toolkit's knows its VMs only by id
		}
	}
	return use
}
