package upkeep

import (
	"maps"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// policies are the placement policies that we have made, or found with our mark.
type policies struct {
	known       map[string]*Policy // by name, which is unique to the cluster
	lastDeleted time.Time
}

// Policy is one of them.
type Policy struct {
	gce.Policy
	Ready     bool // a create has lately used it
	made      bool // it is known to have existed
	deleting  bool
	notBefore time.Time     // no delete until then
	pause     time.Duration // after the last one that was refused
}

// Policy returns a known one.
func (u *Upkeep) Policy(name string) (p Policy, known bool) {
	if found := u.policies.known[name]; found != nil {
		return *found, true
	}
	return p, false
}

// NeedPolicy returns one that an order is about to use, and may have to make.
func (u *Upkeep) NeedPolicy(set *config.Nodeset, name string) Policy {
	if u.policies.known[name] == nil {
		u.policies.known[name] = &Policy{Policy: gce.Policy{
			Project: set.Project, Region: set.Region, Name: name, Cluster: u.fleet.Config.Cluster, Nodeset: set.Name, Identity: u.fleet.Registry.Identity(),
		}}
	}
	return *u.policies.known[name]
}

// PolicyMade notes that one exists.
func (u *Upkeep) PolicyMade(name string) {
	if p := u.policies.known[name]; p != nil {
		p.made = true
	}
}

// PolicyUsed notes whether a create in one has worked.
func (u *Upkeep) PolicyUsed(name string, worked bool) {
	if p := u.policies.known[name]; p != nil {
		p.Ready = worked
	}
}

// PolicyUse adds the VMs that each policy has to those that are on order for it.
func (u *Upkeep) PolicyUse(ordered map[string]int) map[string]int {
	for _, n := range u.fleet.All() {
		for _, vm := range n.VMs() {
			if vm.Policy != "" {
				ordered[vm.Policy]++
			}
		}
	}
	return ordered
}

// PolicyIsLeaving reports whether quota for a policy is about to come free, or has since a time.
func (u *Upkeep) PolicyIsLeaving(since time.Time) bool {
	for _, p := range u.policies.known {
		if p.deleting && p.made {
			return true
		}
	}
	return !u.policies.lastDeleted.Before(since) || slices.ContainsFunc(u.fleet.All(), func(n *fleet.Node) bool {
		return n.Calls().Cloud == fleet.Delete && n.Has(func(vm fleet.VM) bool { return vm.Policy != "" })
	})
}

// emptyPolicies returns each policy whose last VM has gone. The cloud refuses to delete one that has a VM we do not know of.
func (u *Upkeep) emptyPolicies(ordered func() map[string]int) (empty []gce.Policy) {
	if len(u.policies.known) == 0 {
		return nil
	}
	f, use := u.fleet, u.PolicyUse(ordered())
	for _, name := range slices.Sorted(maps.Keys(u.policies.known)) {
		switch p := u.policies.known[name]; {
		case use[name] > 0 || p.deleting || f.Now.Before(p.notBefore):
		case f.Mode == fleet.Shadow:
			p.notBefore = f.Now.Add(slurm.Infinite)
			f.Count(fleet.Shadowed, "delete", string(fleet.Placement))
			f.Note(fleet.Note{Reason: fleet.Placement, Message: "would have acted", Detail: "delete " + name})
		case p.Toolkit && !f.MayTidy(): // its scripts may be about to use it
		default:
			p.Ready, p.deleting, empty = false, true, append(empty, p.Policy)
		}
	}
	return empty
}

// PolicyDeleted takes the outcome of that.
func (u *Upkeep) PolicyDeleted(name string, ordered map[string]int, err error) {
	p, f := u.policies.known[name], u.fleet
	p.deleting = false
	switch class := gce.ClassOf(err); {
	case class == gce.InUse, class == gce.Unavailable:
		p.pause = min(max(2*p.pause, time.Second), f.Config.Daemon.SyncInterval)
		p.notBefore = f.Now.Add(p.pause)
	case err != nil && class != gce.Protected:
		p.notBefore = u.nextSync()
		u.problems.Raise(problem.Policies, err.Error())
	case u.PolicyUse(ordered)[name] == 0: // else a create has been waiting to make it anew
		if delete(u.policies.known, name); p.made {
			u.policies.lastDeleted = f.Now
			f.Note(fleet.Note{Reason: fleet.Placement, Message: "placement policy deleted", Detail: name})
		}
	}
}

func (u *Upkeep) nextSync() time.Time { return u.fleet.Now.Add(u.fleet.Config.Daemon.SyncInterval / 2) }

// PoliciesFound ends a sweep.
func (u *Upkeep) PoliciesFound(answers []inventory.Found[gce.Policy]) {
	cfg := u.fleet.Config
	ours, doubted, err := sortOut(u, store.Policies, answers, u.fleet.Registry.Policy)
	u.leftovers.doubted.Policies = doubted
	for _, p := range ours {
		if u.policies.known[p.Name] == nil {
			// A call that a crash cut off may be about to use it.
			u.policies.known[p.Name] = &Policy{Policy: p, made: true, notBefore: p.Created.Add(cfg.Daemon.OrphanGrace)}
		}
	}
	// A site without placement need not grant the permission.
	wanted := slices.ContainsFunc(cfg.Nodesets, func(set *config.Nodeset) bool { return set.Placement != nil && set.Placement.Policy == "" })
	failed := err != nil && (wanted || gce.ClassOf(err) != gce.Denied)
	if failed {
		u.problems.Raise(problem.Policies, err.Error())
	}
	u.endSweep(store.Policies, failed, true)
}
