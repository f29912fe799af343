package upkeep

import (
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const maxConflictsShown = 5

// table is what nodesets and groups have in common.
type table struct {
	*config.Machine
	name string
	vms  []string
}

func tables(cfg *config.Config) []table {
	var all []table
	for _, set := range cfg.Nodesets {
		all = append(all, table{&set.Machine, set.Name, set.Nodes})
	}
	for _, group := range cfg.Groups {
		all = append(all, table{&group.Machine, group.Name, group.Names})
	}
	return all
}

// AddressConflicts refuses a config that gives the address of one of our VMs to
// another name. What the config before it did too, if there is one, is no news.
func AddressConflicts(before, after *config.Config, vms iter.Seq[instance.VM]) error {
	owners := map[netip.Addr]string{}
	for _, t := range tables(after) {
		for i, name := range t.vms {
			if addr, static := t.Address(i); static {
				owners[addr] = name
			}
		}
	}
	var conflicts []error
	for vm := range vms {
		addr, err := netip.ParseAddr(vm.IP)
		owner := owners[addr]
		if err != nil || owner == "" || owner == vm.Name || !vm.Ours && vm.Group == "" {
			continue
		}
		if before != nil {
			if old, _ := before.AddressOf(owner); old == addr {
				continue
			}
		}
		conflicts = append(conflicts, fmt.Errorf("static_ips gives %s to %s, but the VM of %s has it", addr, owner, vm.Name))
	}
	if len(conflicts) == 0 {
		return nil
	}
	return fmt.Errorf("%w\n%d such addresses in all; add new addresses at the end of static_ips, or power those nodes down first",
		errors.Join(conflicts[:min(len(conflicts), maxConflictsShown)]...), len(conflicts))
}

// AddressPlan is what reserve_ips calls for.
type AddressPlan struct {
	Reserve []gce.Address
	Release []gce.Address
	// Leftover are ours, for a table, a region or a name of the cluster that the config
	// lacks. The edit may be a slip, so only "destroy" releases them.
	Leftover []gce.Address
	// Partial is set if a subnet that is needed is not known yet.
	Partial bool
}

// PlanAddresses compares reserve_ips with the reservations that exist. A nodeset or a
// group whose template is unread is left alone.
func PlanAddresses(cfg *config.Config, registry *ownership.Registry, c *catalog.Catalog, existing, ours []gce.Address) AddressPlan {
	type place struct {
		subnet gce.SubnetRef
		ip     netip.Addr
	}
	reserved := map[place]bool{}
	for _, a := range existing {
		reserved[place{a.Subnet, a.IP}] = true
	}
	var plan AddressPlan
	wanted, configured, unknown := map[place]bool{}, map[string]bool{}, map[netip.Addr]bool{}
	for _, t := range tables(cfg) {
		configured[t.name] = true
		var subnet gce.SubnetRef
		known := c.Spec(t.name) != nil
		if known {
			subnet = c.Spec(t.name).Blueprint.Interfaces()[0].SubnetIn(t.Region)
		}
		for i := range t.vms {
			ip, static := t.Address(i)
			switch p := (place{subnet, ip}); {
			case !static || !t.ReserveIPs:
			case !known:
				unknown[ip], plan.Partial = true, true
			case !reserved[p]:
				plan.Reserve = append(plan.Reserve, gce.Address{Project: t.Project, Region: t.Region, IP: ip, Subnet: subnet, Cluster: cfg.Cluster, Owner: t.name, Identity: registry.Identity()})
			default:
				wanted[p] = true
			}
		}
	}
	for _, a := range ours {
		switch {
		case !a.IP.IsValid() || wanted[place{a.Subnet, a.IP}] || unknown[a.IP]:
		case !configured[a.Owner], registry.Left(ownership.PlaceOfAddress(a)):
			plan.Leftover = append(plan.Leftover, a)
		case len(a.Users) == 0: // one in use goes once its VM has
			plan.Release = append(plan.Release, a)
		}
	}
	return plan
}

// AddressesFound returns what is to be done about them.
func (u *Upkeep) AddressesFound(answers []inventory.Found[gce.Address]) (AddressPlan, error) {
	ours, doubted, err := sortOut(u, store.Addresses, answers, u.fleet.Registry.Address)
	if err != nil {
		return AddressPlan{}, err
	}
	u.leftovers.doubted.Addresses = doubted
	var existing []gce.Address
	for _, answer := range answers {
		existing = append(existing, answer.Items...)
	}
	return PlanAddresses(u.fleet.Config, u.fleet.Registry, u.catalog, existing, ours), nil
}

// AddressesDone ends a sweep.
func (u *Upkeep) AddressesDone(plan AddressPlan, err error) {
	if gce.ClassOf(err) == gce.Denied && !slices.ContainsFunc(tables(u.fleet.Config), func(t table) bool { return t.ReserveIPs }) {
		err = nil // a site that reserves nothing need not grant addresses.list
	}
	u.endSweep(store.Addresses, err == nil && plan.Partial || err != nil && !gce.AsError(err).Lasting(), true)
	if u.problems.Check(problem.Addresses, err); err != nil {
		return
	}
	if len(plan.Reserve)+len(plan.Release) > 0 {
		u.fleet.Note(fleet.Note{Reason: fleet.ReserveIPs, Message: "address reservations updated", Detail: fmt.Sprintf("%d reserved, %d released", len(plan.Reserve), len(plan.Release))})
	}
	if left := plan.Leftover; len(left) > 0 {
		u.problems.Raise(problem.LeftoverAddresses, fmt.Sprintf("%d addresses, such as %s, are reserved for what the config lacks: %s of %s",
			len(left), left[0].IP, left[0].Owner, ownership.Describe(ownership.PlaceOfAddress(left[0]))))
	} else {
		u.problems.Resolve(problem.LeftoverAddresses)
	}
}
