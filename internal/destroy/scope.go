package destroy

import (
	"cmp"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// scope is what a name stands for.
type scope struct {
	found     *inventory.Inventory
	all       bool
	leftovers bool
	table     string                 // a nodeset or group
	vms       map[string]instance.VM // else VMs that the config does not name
}

func (s scope) empty() bool { return !s.all && !s.leftovers && s.table == "" && len(s.vms) == 0 }

func (s scope) covers(table string) bool { return s.all || s.table != "" && s.table == table }

func (s scope) leftBehind(place store.Place) bool { return s.leftovers && s.found.Registry.Left(place) }

func (s scope) has(vm instance.VM) bool { return isOurs(vm) && s.wouldHave(vm) }

// wouldHave is has for a VM that may not be ours.
func (s scope) wouldHave(vm instance.VM) bool {
	_, named := s.vms[vm.Name]
	return named || s.covers(tableOf(vm)) || s.leftBehind(ownership.PlaceOfVM(vm))
}

func isOurs(vm instance.VM) bool { return vm.Standing == instance.Own }

func tableOf(vm instance.VM) string { return cmp.Or(vm.Role.Group, vm.Nodeset) }

// scope also gives each configured node's VM its nodeset, whatever its label says.
func (d *Destroyer) scope(found *inventory.Inventory) scope {
	cfg, dropped := d.Config, map[string]instance.VM{}
	known := cfg.Nodeset(d.Name) != nil || cfg.Group(d.Name) != nil ||
		slices.ContainsFunc(slices.Concat(found.Ours.All(), found.Doubted.All()), func(thing ownership.Thing) bool { return thing.Table == d.Name })
	for i := range found.VMs {
		vm := &found.VMs[i]
		if vm.Standing == instance.Stranger {
			continue
		}
		set, _ := cfg.NodesetOf(vm.Name)
		if group, _ := cfg.GroupOf(vm.Name); set != nil {
			vm.Nodeset = set.Name
		} else if group == nil && !isOurs(dropped[vm.Name]) {
			dropped[vm.Name] = *vm
		}
		known = known || tableOf(*vm) == d.Name
	}
	if d.Name == "" || known {
		return scope{found: found, all: d.Name == "" && !d.Leftovers, leftovers: d.Leftovers, table: d.Name}
	}
	s := scope{found: found, vms: map[string]instance.VM{}}
	names, _ := hostlist.Expand(d.Name) // what is no hostlist names nothing
	for _, name := range names {
		if vm, left := dropped[name]; left {
			s.vms[name] = vm
		}
	}
	return s
}
