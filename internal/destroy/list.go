package destroy

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/plan"
)

const notAgreed = "not on the list that was agreed to"

// Listing is what would be destroyed.
type Listing struct {
	VMs       []instance.VM
	Addresses []gce.Address
	Policies  []gce.Policy
	MIGs      []gce.MIG
	Kept      []Kept
	Notes     []string

	spared  map[string]bool    // names of the cluster's VMs that stay
	cluster *inventory.Cluster // nil if Slurm has no part in it, or cannot be read
}

// Empty reports whether there is nothing to delete.
func (l *Listing) Empty() bool { return len(l.VMs)+len(l.Addresses)+len(l.Policies)+len(l.MIGs) == 0 }

// nodes returns the nodes that would be left without a VM.
func (l *Listing) nodes() []string {
	return slices.DeleteFunc(l.nodeVMs(), func(name string) bool { return l.spared[name] })
}

// nodeVMs returns the nodes whose VMs go, or will now not come.
func (l *Listing) nodeVMs() []string {
	names := l.queuedNodes()
	for _, vm := range l.VMs {
		if vm.Ours {
			names = append(names, vm.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// List finds what would be destroyed, or refuses. It changes nothing.
func (d *Destroyer) List(ctx context.Context) (*Listing, error) { return d.list(ctx, nil) }

// list keeps to what was agreed, unless that is nil.
func (d *Destroyer) list(ctx context.Context, agreed *Listing) (*Listing, error) {
	found, err := inventory.Take(ctx, d.Config, d.Cloud, d.Slurm)
	if err != nil {
		return nil, fmt.Errorf("cannot read the cloud whole, so nothing was deleted: %w", err)
	}
	if err := found.Decided(); err != nil {
		return nil, fmt.Errorf("nothing was deleted: %w", err)
	}
	s := d.scope(found)
	if s.empty() && agreed == nil {
		return nil, d.whyNothing()
	}
	if err := d.refuseRecreated(ctx, s); err != nil {
		return nil, err
	}
	l := &Listing{Kept: []Kept{}, Notes: slices.Concat(found.Notes, found.Unneeded), spared: map[string]bool{}}
	l.chooseVMs(found.VMs, s, agreed)
	l.keepWholeSlices(found.VMs)
	l.chooseMIGs(found.Ours.MIGs, found.VMs, s, agreed)
	l.chooseAddresses(found.Ours.Addresses, s, agreed)
	l.choosePolicies(found.Ours.Policies, found.VMs, s, agreed)
	l.keepDoubted(found.Doubted, s)

	nodes := l.nodeVMs()
	if len(nodes) == 0 {
		return l, nil
	}
	switch l.cluster, err = found.Cluster, found.SlurmErr; {
	case err != nil && !d.Force:
		return nil, fmt.Errorf("cannot tell whether jobs are running on %s: %w; fix that, or go on regardless with --force", plan.Hosts(nodes), err)
	case err != nil:
		l.Notes = append(l.Notes, "Slurm cannot be read, so jobs may be running, and it will not be told: "+err.Error())
		return l, nil
	}
	if jobs := l.cluster.JobsOn(nodes); len(jobs) > 0 {
		l.Notes = append(l.Notes, fmt.Sprintf("%s will lose nodes: %s", plan.Count(len(jobs), "job"), plan.Some(jobs)))
	}
	if err := d.refuseJobs(l.cluster, nodes); err != nil {
		return nil, err
	}
	return l, nil
}

// whyNothing explains a name that stands for nothing to destroy.
func (d *Destroyer) whyNothing() error {
	names, _ := hostlist.Expand(d.Name) // what is no hostlist names nothing
	for _, name := range names {
		if group, _ := d.Config.GroupOf(name); group != nil {
			return fmt.Errorf(`%s is still configured, in instances.%s; to be rid of it, lower num_instances or shorten static_ips, `+
				`run "slurm-gcpd apply" and then this again; for a fresh VM, run "slurm-gcpd replace %[1]s"`, name, group.Name)
		}
		if set, _ := d.Config.NodesetOf(name); set != nil {
			return fmt.Errorf(`%s is still configured, in nodeset.%s; to delete its VM, run "scontrol update nodename=%[1]s state=power_down"`, name, set.Name)
		}
	}
	return fmt.Errorf(`%q is no nodeset or group of the config, and nothing in its regions is labelled as that; "slurm-gcpd plan" shows what is left over`, d.Name)
}

func (l *Listing) chooseVMs(vms []instance.VM, s scope, agreed *Listing) {
	listed := map[gce.Ref]bool{}
	if agreed != nil {
		for _, vm := range agreed.VMs {
			listed[vm.Ref] = true
		}
	}
	kept := map[string][]string{}
	for _, vm := range vms {
		why := ""
		switch {
		case vm.Standing.Doubted() && s.wouldHave(vm):
			why = ownership.Doubt(vm.Standing, vm.Identity)
			kept[why] = append(kept[why], vm.Name)
			continue
		case !s.has(vm):
			l.spared[vm.Name] = l.spared[vm.Name] || !vm.Standing.Doubted()
			continue
		case vm.Held:
			why = "held; remove the hold with \"slurm-gcpd release\", or the label " + instance.HoldLabel
		case vm.Protected:
			why = "protected against deletion"
		case agreed != nil && !listed[vm.Ref]:
			why = notAgreed
		default:
			l.VMs = append(l.VMs, vm)
			continue
		}
		l.spared[vm.Name], kept[why] = true, append(kept[why], vm.Name)
	}
	for _, why := range slices.Sorted(maps.Keys(kept)) {
		l.Kept = append(l.Kept, Kept{hostlist.Sorted(kept[why]), why})
	}
}

func (l *Listing) chooseAddresses(addresses []gce.Address, s scope, agreed *Listing) {
	type identity struct{ project, region, name string }
	listed, doomed := map[identity]bool{}, map[string]bool{}
	if agreed != nil {
		for _, a := range agreed.Addresses {
			listed[identity{a.Project, a.Region, a.Name}] = true
		}
	}
	for _, vm := range l.VMs {
		doomed[vm.Name] = true
	}
	for _, a := range addresses {
		switch staying := slices.DeleteFunc(usersOf(a), func(user string) bool { return doomed[user] }); {
		case !s.covers(a.Owner) && (!s.leftBehind(ownership.PlaceOfAddress(a)) || s.found.Reserves(a)):
		case len(staying) > 0:
			l.Kept = append(l.Kept, Kept{a.IP.String(), "in use by " + strings.Join(staying, ", ")})
		case agreed != nil && !listed[identity{a.Project, a.Region, a.Name}]:
			l.Kept = append(l.Kept, Kept{a.IP.String(), notAgreed})
		default:
			l.Addresses = append(l.Addresses, a)
		}
	}
}

func (l *Listing) keepDoubted(doubted ownership.Things, s scope) {
	kept := map[gce.Identity][]string{}
	for _, thing := range doubted.All() {
		if s.covers(thing.Table) {
			kept[thing.Identity] = append(kept[thing.Identity], thing.Name)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(kept)) {
		standing := instance.Foreign
		if id == "" {
			standing = instance.Unmarked
		}
		l.Kept = append(l.Kept, Kept{strings.Join(kept[id], ","), ownership.Doubt(standing, id)})
	}
}

func usersOf(a gce.Address) []string {
	names := make([]string, len(a.Users))
	for i, link := range a.Users {
		names[i] = path.Base(link)
	}
	return names
}
