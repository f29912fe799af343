// Package claim gives a cluster's identity to what is its own and does not show
// it: after its controller has moved, or where nothing vouches for what an earlier
// release made. It works through the cloud, where every controller's daemon sees it.
package claim

import (
	"context"
	"fmt"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/plan"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Claimer claims what has the cluster's name and another identity, or none.
type Claimer struct {
	Config *config.Config
	Cloud  *gce.Client
	Slurm  *slurm.Client

	// From is the identity to claim from. Without one, that is none, and any whose VMs work for this Slurm.
	From  gce.Identity
	Force bool // go on although running VMs do not work for this Slurm
}

// Listing is what would be claimed.
type Listing struct {
	Identity gce.Identity // this cluster's
	VMs      []instance.VM
	// Things are the addresses to label, and the policies and instance groups to delete. Those
	// two cannot be marked anew: they are ours while they have a VM of ours, and are made on demand.
	ownership.Things
	Notes []string
}

// Empty reports whether there is nothing to claim.
func (l *Listing) Empty() bool { return len(l.VMs) == 0 && l.Things.Empty() }

// List finds what would be claimed, or refuses. It changes nothing.
func (c *Claimer) List(ctx context.Context) (*Listing, error) {
	found, err := inventory.Take(ctx, c.Config, c.Cloud, c.Slurm)
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read the cloud whole, so nothing was claimed: %w", err)
	case found.Cluster == nil:
		return nil, fmt.Errorf("cannot tell which VMs work for this cluster, so nothing was claimed; start slurmctld first: %w", found.SlurmErr)
	}
	if err := found.Decided(); err != nil {
		return nil, fmt.Errorf("nothing was claimed: %w", err)
	}
	from, others := c.sources(found)
	l := &Listing{Identity: found.Registry.Identity(), Notes: slices.Concat(found.Notes, found.Unneeded)}
	for _, id := range others {
		l.Notes = append(l.Notes, "some are left, being "+ownership.Doubt(standingOf(id), id))
	}
	for _, vm := range found.VMs {
		if vm.Standing.Doubted() && from[vm.Identity] {
			l.VMs = append(l.VMs, vm)
		}
	}
	l.choose(found, from)
	if c.From != "" && c.From != l.Identity && l.Empty() {
		return nil, fmt.Errorf(`nothing of cluster %q has the identity %s; "slurm-gcpd claim" lists those that there are`, c.Config.Cluster, c.From)
	}
	return l, c.refuseOthers(found, l)
}

func standingOf(id gce.Identity) instance.Standing {
	if id == "" {
		return instance.Unmarked
	}
	return instance.Foreign
}

// sources returns the identities to claim from, and the other doubted ones.
func (c *Claimer) sources(found *inventory.Inventory) (from map[gce.Identity]bool, others []gce.Identity) {
	from = map[gce.Identity]bool{c.From: true}
	for _, vm := range found.VMs {
		if vm.Standing.Doubted() {
			others, from[vm.Identity] = append(others, vm.Identity), from[vm.Identity] || c.From == "" && found.Working[vm.Ref]
		}
	}
	for _, thing := range found.Doubted.All() {
		others = append(others, thing.Identity)
	}
	slices.Sort(others)
	return from, slices.DeleteFunc(slices.Compact(others), func(id gce.Identity) bool { return from[id] })
}

func (l *Listing) choose(found *inventory.Inventory, from map[gce.Identity]bool) {
	policies, migs := map[string]bool{}, map[gce.MIGName]bool{}
	for _, vm := range found.VMs {
		policies[vm.Policy], migs[vm.MIG] = true, true
	}
	doubted := found.Doubted
	l.Addresses = slices.DeleteFunc(doubted.Addresses, func(a gce.Address) bool { return !from[a.Identity] })
	l.Policies = slices.DeleteFunc(doubted.Policies, func(p gce.Policy) bool { return !from[p.Identity] || policies[p.Name] })
	l.MIGs = slices.DeleteFunc(doubted.MIGs, func(m gce.MIG) bool { return !from[m.Identity] || migs[m.Name] || len(m.Members) > 0 })
}

// refuseOthers takes a running VM that this Slurm has no use for as a sign of another
// cluster that is alive. Once claimed, it would be deleted as an orphan.
func (c *Claimer) refuseOthers(found *inventory.Inventory, l *Listing) error {
	var others []string
	for _, vm := range l.VMs {
		if vm.Role.Node && !vm.Status.Halted() && !found.Working[vm.Ref] {
			others = append(others, vm.Name)
		}
	}
	if len(others) == 0 {
		return nil
	}
	if !c.Force {
		return fmt.Errorf("%s run and do not work for this cluster's Slurm, so they may be another cluster's and nothing was claimed; "+
			"wait for any that boot, or give --force if you are sure", plan.Hosts(others))
	}
	l.Notes = append(l.Notes, plan.Hosts(others)+" do not work for this cluster's Slurm; the daemon deletes the VM of a node that is off")
	return nil
}
