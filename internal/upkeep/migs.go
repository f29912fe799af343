package upkeep

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// migs are the instance groups that we have made, or found with our mark.
type migs struct {
	known map[gce.MIGName]*MIG
	// strays are those that may yet make a VM for a node, by its name, and that no
	// order follows: a crash or another controller has left them.
	strays map[string][]*MIG
}

// MIG is one of them.
type MIG struct {
	gce.MIG
	followed  bool // by an order
	deleting  bool
	doomed    bool      // it is in the way of another order
	notBefore time.Time // no delete until then
}

// Leaving reports whether it is about to be deleted.
func (g *MIG) Leaving() bool { return g.doomed || g.deleting }

func (m *migs) add(found gce.MIG) *MIG {
	if m.known[found.Name] == nil {
		m.known[found.Name] = &MIG{MIG: found}
	}
	return m.known[found.Name]
}

// stray notes that a MIG may yet make these VMs; with none, that it will not.
func (m *migs) stray(g *MIG, names []string) {
	for _, name := range g.Names {
		if m.strays[name] = slices.DeleteFunc(m.strays[name], func(other *MIG) bool { return other == g }); len(m.strays[name]) == 0 {
			delete(m.strays, name)
		}
	}
	g.Names = names
	for _, name := range names {
		m.strays[name] = append(m.strays[name], g)
	}
}

// Strays returns the groups that may yet make a VM for a node, and that no order follows.
func (u *Upkeep) Strays(node string) []*MIG { return u.migs.strays[node] }

// Stray notes such a group.
func (u *Upkeep) Stray(m gce.MIG) { u.migs.stray(u.migs.add(m), m.Names) }

// Doom has one deleted, whatever it waits for.
func (u *Upkeep) Doom(g *MIG) {
	g.doomed = true
	u.news()
}

// Follow notes that an order is about to make a group, or takes it over.
func (u *Upkeep) Follow(m gce.MIG) {
	g := u.migs.add(m)
	u.migs.stray(g, nil)
	g.followed = true
}

// Release lets go of an order's group.
func (u *Upkeep) Release(m gce.MIG, outcomes map[string]gce.Outcome) {
	u.migs.add(m).followed = false
	if slices.ContainsFunc(m.Names, func(name string) bool { return outcomes[name].Err != nil && outcomes[name].Err.MayHaveApplied }) {
		u.Stray(m)
	} else if !slices.ContainsFunc(m.Names, func(name string) bool { return outcomes[name].Err == nil }) {
		delete(u.migs.known, m.Name) // it has cleared itself away
	}
}

// occupiedMIGs returns the groups that have a VM, and learns of those that are ours.
func (u *Upkeep) occupiedMIGs() map[gce.MIGName]bool {
	occupied := map[gce.MIGName]bool{}
	for _, n := range u.fleet.All() {
		for _, vm := range n.VMs() {
			if vm.MIG == "" || !vm.Ours {
				continue
			}
			// One of a nodeset that the config lacks is ours to delete only through its VMs.
			if occupied[vm.MIG] = true; n.Set != nil || n.HasBoot() {
				u.migs.add(gce.MIG{Name: vm.MIG, Project: vm.Project, Zone: vm.Zone, Cluster: u.fleet.Config.Cluster, Nodeset: vm.Nodeset})
			}
		}
	}
	return occupied
}

// emptyMIGs returns each group that has no VM and that no resume can use. The client
// refuses to delete one that has a VM we do not know of.
func (u *Upkeep) emptyMIGs() (empty []gce.MIG) {
	occupied := u.occupiedMIGs()
	for _, name := range slices.Sorted(maps.Keys(u.migs.known)) {
		g := u.migs.known[name]
		inUse := !g.doomed && (occupied[name] || slices.ContainsFunc(g.Names, u.mayResume))
		if g.Spans != "" { // the Toolkit's scripts may be about to use it
			inUse = len(g.Members) > 0 || !u.fleet.MayTidy()
		}
		if !g.followed && !g.deleting && !inUse && !u.fleet.Now.Before(g.notBefore) && u.fleet.Registry.Trusted() {
			g.deleting, empty = true, append(empty, g.MIG)
		}
	}
	return empty
}

// mayResume reports whether a node waits for a VM, or Slurm has yet to say.
func (u *Upkeep) mayResume(name string) bool {
	n := u.fleet.Node(name)
	return n != nil && n.Set != nil && (n.Resuming() || u.fleet.Slurm == nil || !n.HasRequest() && !n.HasBoot() && n.LastView().Booting())
}

// MIGDeleted takes the outcome of that.
func (u *Upkeep) MIGDeleted(name gce.MIGName, err error) {
	g := u.migs.known[name]
	if g.deleting, g.notBefore = false, u.nextSync(); g.doomed { // a resume waits
		g.notBefore = u.fleet.Now.Add(time.Second)
	}
	if class := gce.ClassOf(err); class != "" && class != gce.InUse {
		u.problems.Raise(problem.MIGs, err.Error())
		return
	}
	for _, name := range g.Names {
		if n := u.fleet.Node(name); n != nil && err != nil {
			n.Unaccounted() // its VM has come after all
		}
	}
	u.migs.stray(g, nil)
	if g.doomed = false; err == nil {
		delete(u.migs.known, name)
		u.fleet.Note(fleet.Note{Reason: fleet.InstanceGroup, Message: "instance group deleted", Detail: string(name)})
	}
}

// MIGsListed returns those of ours that are new to us. It remains to read what they wait for.
func (u *Upkeep) MIGsListed(answers []inventory.Found[gce.MIG]) (unknown []gce.MIG, failure error) {
	ours, doubted, failure := sortOut(u, store.MIGs, answers, u.fleet.Registry.MIG)
	u.leftovers.doubted.MIGs = doubted
	for _, m := range ours {
		if g := u.migs.known[m.Name]; g != nil {
			g.Cluster, g.Members = m.Cluster, m.Members // one that a VM has told of may have an earlier name
		} else if !u.fleet.Recorded || u.fleet.HasBackup || !u.fleet.Unreadable[gce.Zone{Project: m.Project, Name: m.Zone}] {
			unknown = append(unknown, m) // else the records would have it if it were queued
		}
	}
	return unknown, failure
}

// RunningSlices returns the groups whose slices have VMs.
func (u *Upkeep) RunningSlices() (running []gce.MIG) {
	for _, name := range slices.Sorted(maps.Keys(u.occupiedMIGs())) {
		if g := u.migs.known[name]; g != nil && name.Whole() {
			running = append(running, g.MIG)
		}
	}
	return running
}

// MIGsFound ends a sweep.
func (u *Upkeep) MIGsFound(found []gce.MIG, err error) {
	var leftover []gce.MIG
	for _, m := range found {
		switch {
		case u.migs.known[m.Name] != nil:
		case u.fleet.Config.Nodeset(m.Nodeset) == nil, u.fleet.Registry.Left(ownership.PlaceOfMIG(m)):
			leftover = append(leftover, m) // the edit may be a slip, and a place in a queue is hard to get back
		case len(m.Names) > 0:
			u.Stray(m)
		default:
			u.migs.add(m).notBefore = m.Created.Add(u.fleet.Config.Daemon.OrphanGrace) // a call that a crash cut off may be about to use it
		}
	}
	if len(leftover) > 0 {
		u.problems.Raise(problem.LeftoverMIGs, fmt.Sprintf("%d instance groups, such as %s, are for what the config lacks: %s of %s",
			len(leftover), leftover[0].Name, leftover[0].Nodeset, ownership.Describe(ownership.PlaceOfMIG(leftover[0]))))
	} else if err == nil {
		u.problems.Resolve(problem.LeftoverMIGs)
	}
	if err != nil {
		u.problems.Raise(problem.MIGs, err.Error())
	}
	u.endSweep(store.MIGs, err != nil, err == nil || gce.ClassOf(err) == gce.Denied)
}
