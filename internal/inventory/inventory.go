// Package inventory reads what the cloud and Slurm hold: part by part for the daemon, and whole
// for the commands that work without it.
package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// Inventory is what a cluster has in the regions that its config names, and in
// those that the daemon's records remember.
type Inventory struct {
	Registry *ownership.Registry
	VMs      []instance.VM // ours, and all others with the cluster's name, by name
	// Working are those of the VMs whose slurmd has registered with this Slurm.
	Working map[gce.Ref]bool
	// Ours has the Names that each instance group still waits for.
	Ours, Doubted ownership.Things
	Addresses     []gce.Address // everybody's
	Notes         []string      // on what we may not read
	Unneeded      []string      // the same, where the least role is meant to be so

	Cluster  *Cluster // nil if Slurm cannot be read
	SlurmErr error

	cfg     *config.Config
	siteErr error
}

// Take reads the cloud, and then Slurm, so that no VM is judged by an older picture
// of that. A zone that cannot be listed is an error, since what is there is
// unknown and not absent.
func Take(ctx context.Context, cfg *config.Config, cloud *gce.Client, controller *slurm.Client) (*Inventory, error) {
	inv := &Inventory{cfg: cfg, Working: map[gce.Ref]bool{}}
	records, err := store.Peek(cfg.Daemon.StateDir)
	if err != nil {
		inv.Notes = append(inv.Notes, "the daemon's records cannot be read, so what only they know of is left out: "+err.Error())
	}
	inv.Registry = ownership.NewRegistry(cfg, records)
	all, err := survey(ctx, cfg, cloud, inv.Registry)
	if err != nil {
		return nil, err
	}
	inv.Addresses, inv.Notes, inv.Unneeded = all.Addresses, append(inv.Notes, all.notes...), all.unneeded

	var site Site
	site, inv.siteErr = ReadSite(ctx, cfg, controller)
	inv.Cluster, inv.SlurmErr = ReadCluster(ctx, controller)
	if site.Identity != "" && !inv.Registry.Identify(site.Identity, inv.Cluster != nil && ownership.Denies(inv.Cluster.Nodes, ownership.Registered(records))) {
		ownership.Disown(records)
	}
	inv.judge(all.vms, records)
	inv.Ours, inv.Doubted = inv.Registry.Sort(all.Things, ownership.UseOf(slices.Values(inv.VMs)))
	for i := 0; i < len(inv.Ours.MIGs) && err == nil; i++ {
		inv.Ours.MIGs[i].Names, err = cloud.Awaited(ctx, inv.Ours.MIGs[i])
	}
	return inv, err
}

// judge takes the VMs in the order of their names.
func (inv *Inventory) judge(vms []instance.VM, records store.State) {
	// A VM of ours can show an earlier name, under which others are then doubted.
	for _, vm := range vms {
		inv.Registry.VM(vm)
	}
	for _, vm := range vms {
		if vm = inv.Registry.VM(vm); vm.Standing != instance.Stranger || vm.Cluster == inv.cfg.Cluster {
			inv.VMs = append(inv.VMs, vm)
		}
	}
	if inv.Cluster == nil {
		return
	}
	for rest := inv.VMs; len(rest) > 0; {
		name := rest[0].Name
		count := cmp.Or(slices.IndexFunc(rest, func(vm instance.VM) bool { return vm.Name != name })+1, len(rest)+1) - 1
		var recorded gce.Ref
		if n := records.Nodes[name]; n != nil && n.Boot != nil {
			recorded = n.Boot.VM
		}
		if i := ownership.Worker(inv.cfg, inv.Cluster.Nodes[name], rest[:count], recorded); i >= 0 {
			rest[i], inv.Working[rest[i].Ref] = inv.Registry.Works(rest[i]), true
		}
		rest = rest[count:]
	}
}

// Decided returns an error if there is something of which it cannot be told whose it is.
func (inv *Inventory) Decided() error {
	if inv.Registry.Identity() != "" || inv.Doubted.Empty() && !slices.ContainsFunc(inv.VMs, func(vm instance.VM) bool { return vm.Standing.Doubted() }) {
		return nil
	}
	return fmt.Errorf("cannot tell this cluster's VMs from another's without its ClusterName and SlurmctldHost; start slurmctld, or point slurm.conf in the config at its file: %w",
		cmp.Or(inv.siteErr, errors.New("slurm.conf sets no ClusterName")))
}

// Reserves reports whether the config calls for a reservation, under whichever name it was made.
func (inv *Inventory) Reserves(a gce.Address) bool {
	wants := func(m config.Machine) bool {
		return m.ReserveIPs && m.Project == a.Project && m.Region == a.Region && slices.Contains(m.StaticIPs, a.IP)
	}
	return slices.ContainsFunc(inv.cfg.Nodesets, func(set *config.Nodeset) bool { return wants(set.Machine) }) ||
		slices.ContainsFunc(inv.cfg.Groups, func(group *config.Group) bool { return wants(group.Machine) })
}
