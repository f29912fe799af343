package daemon

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inturn"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const migTimeout = 5 * time.Minute

// migs are the instance groups that we have made, or found with our mark.
type migs struct {
	configured bool // some nodeset uses them
	known      map[gce.MIGName]*mig
	// strays are those that may yet make a VM for a node, by its name, and that no
	// order follows: a crash or another controller has left them.
	strays map[string][]*mig

	outdated  bool // one may have lost its last user
	swept     bool // the strays are known, as far as they can be
	sweeping  bool
	nextSweep time.Time
}

type mig struct {
	gce.MIG
	followed  bool // by an order
	deleting  bool
	doomed    bool // it is in the way of another order
	struck    bool
	notBefore time.Time // no delete until then
}

func (m *migs) add(found gce.MIG) *mig {
	if m.known == nil {
		m.known, m.strays = map[gce.MIGName]*mig{}, map[string][]*mig{}
	}
	if m.known[found.Name] == nil {
		m.known[found.Name] = &mig{MIG: found}
	}
	return m.known[found.Name]
}

// stray notes that a MIG may yet make these VMs; with none, that it will not.
func (m *migs) stray(g *mig, names []string) {
	for _, name := range g.Names {
		if m.strays[name] = slices.DeleteFunc(m.strays[name], func(other *mig) bool { return other == g }); len(m.strays[name]) == 0 {
			delete(m.strays, name)
		}
	}
	g.Names = names
	for _, name := range names {
		m.strays[name] = append(m.strays[name], g)
	}
}

func (d *Daemon) bindMIGs() {
	d.migs.configured, d.migs.nextSweep = slices.ContainsFunc(d.cfg.Nodesets, (*config.Nodeset).UsesMIGs), time.Time{}
	for _, n := range d.windows.nodes() {
		n.Closed = n.Closed && n.sliced()
	}
}

// awaitsSweep reports whether a create now could duplicate a queued one, or miss its policy.
func (d *Daemon) awaitsSweep(set *config.Nodeset) bool {
	return set.UsesMIGs() && !d.migs.swept && time.Since(d.listening) < zonePatience || d.awaitsPolicies(set)
}

// recoverMIGs takes over those of the orders that a crash interrupted.
func (d *Daemon) recoverMIGs() {
	for _, record := range d.unsent {
		for _, m := range record.MIGs {
			d.migs.stray(d.migs.add(m), m.Names)
		}
	}
}

// releaseMIGs lets go of an order's MIGs.
func (d *Daemon) releaseMIGs(a *attempt, outcomes map[string]gce.Outcome) {
	for _, m := range a.MIGs {
		g := d.migs.add(m)
		g.followed, d.migs.outdated = false, true
		if slices.ContainsFunc(m.Names, func(name string) bool { return outcomes[name].Err != nil && outcomes[name].Err.MayHaveApplied }) {
			d.migs.stray(g, m.Names)
		} else if !slices.ContainsFunc(m.Names, func(name string) bool { return outcomes[name].Err == nil }) {
			delete(d.migs.known, m.Name) // it has cleared itself away
		}
	}
}

// holdings returns the VMs that each MIG has.
func (d *Daemon) holdings() map[gce.MIGName][]holding {
	all := map[gce.MIGName][]holding{}
	for _, n := range d.windows.nodes() {
		for _, vm := range n.VMs {
			if vm.MIG != "" {
				all[vm.MIG] = append(all[vm.MIG], holding{n, vm})
			}
		}
	}
	return all
}

// steerMIGs deletes each MIG that has no VM and that no resume can use. The
// client refuses one that has a VM we do not know of.
func (d *Daemon) steerMIGs() {
	if !d.migs.outdated || len(d.migs.known) == 0 || !d.ledger.Trusted() {
		return
	}
	d.migs.outdated = false
	holdings := d.holdings()
	for _, name := range slices.Sorted(maps.Keys(d.migs.known)) {
		g := d.migs.known[name]
		if g.followed || g.deleting || time.Now().Before(g.notBefore) || !g.doomed && (len(holdings[name]) > 0 || slices.ContainsFunc(g.Names, d.mayResume)) {
			continue
		}
		target := g.MIG
		g.deleting = true
		d.spawn(func(ctx context.Context) func() {
			ctx, cancel := context.WithTimeout(ctx, migTimeout)
			defer cancel()
			err := d.opts.Cloud.DeleteMIG(ctx, target)
			return func() { d.migDeleted(g, err) }
		})
	}
}

// mayResume reports whether a node waits for a VM, or Slurm has yet to say.
func (d *Daemon) mayResume(name string) bool {
	n := d.nodes[name]
	return n != nil && n.Set != nil && (n.Resuming() || d.syncs.settings == nil || n.Request == nil && n.Boot == nil && n.lastSeen.view().Booting())
}

func (d *Daemon) migDeleted(g *mig, err error) {
	g.deleting = false
	if class := gce.ClassOf(err); class != "" && class != gce.InUse {
		g.notBefore = time.Now().Add(tick)
		d.raise(problemMIGs, err.Error())
		return
	}
	for _, name := range g.Names {
		if n := d.nodes[name]; n != nil && err != nil {
			n.Unsure, n.precaution = true, false // its VM has come after all
		}
	}
	d.migs.stray(g, nil)
	if g.doomed = false; err != nil {
		g.notBefore = time.Now().Add(tick)
		return
	}
	delete(d.migs.known, g.Name)
	d.note(note{reason: reconcile.InstanceGroup, message: "instance group deleted", detail: string(g.Name)})
}

// sweepMIGs finds the MIGs that a crash or another controller has left. A
// cluster that has never had any makes no call.
func (d *Daemon) sweepMIGs() {
	s, regions := &d.migs, d.ledger.Regions(store.MIGs)
	if s.outdated = true; len(regions) == 0 || s.sweeping || time.Now().Before(s.nextSweep) {
		return
	}
	s.sweeping, s.nextSweep = true, time.Now().Add(sweepInterval)
	d.spawn(func(ctx context.Context) func() {
		ctx, cancel := context.WithTimeout(ctx, migTimeout)
		defer cancel()
		answers := listRegions(regions, func(project, region string) ([]gce.MIG, error) { return d.opts.Cloud.MIGs(ctx, project, region) })
		return func() { d.migsListed(answers) }
	})
}

// migsListed goes on to read what those of ours that are new to us wait for.
func (d *Daemon) migsListed(answers []found[gce.MIG]) {
	ours, doubted, failure := sortOut(d, store.MIGs, answers, d.ledger.MIG)
	d.leftovers.doubted.MIGs = doubted
	var unknown []gce.MIG
	for _, m := range ours {
		if g := d.migs.known[m.Name]; g != nil {
			g.Cluster = m.Cluster // one that a VM has told of may have an earlier name
		} else if !d.recorded || d.roles.shared || !d.syncs.unreadable[gce.Zone{Project: m.Project, Name: m.Zone}] {
			unknown = append(unknown, m) // else the records would have it if it were queued
		}
	}
	d.spawn(func(ctx context.Context) func() {
		ctx, cancel := context.WithTimeout(ctx, migTimeout)
		defer cancel()
		faults := make([]error, len(unknown))
		inturn.Each(unknown, func(i int, m gce.MIG) { unknown[i].Names, faults[i] = d.opts.Cloud.Awaited(ctx, m) })
		var read []gce.MIG
		for i, m := range unknown {
			if failure = cmp.Or(failure, faults[i]); faults[i] == nil {
				read = append(read, m)
			}
		}
		return func() { d.migsFound(read, failure) }
	})
}

func (d *Daemon) migsFound(found []gce.MIG, err error) {
	s := &d.migs
	s.sweeping, s.outdated = false, true
	var leftover []gce.MIG
	for _, m := range found {
		switch {
		case s.known[m.Name] != nil:
		case d.cfg.Nodeset(m.Nodeset) == nil, d.ledger.Left(ownership.PlaceOfMIG(m)):
			leftover = append(leftover, m) // the edit may be a slip, and a place in a queue is hard to get back
		case len(m.Names) > 0:
			s.stray(s.add(m), m.Names)
		default:
			s.add(m).notBefore = m.Created.Add(d.cfg.Daemon.OrphanGrace) // a call that a crash cut off may be about to use it
		}
	}
	if len(leftover) > 0 {
		d.raise(problemLeftoverMIGs, fmt.Sprintf("%d instance groups, such as %s, are for what the config lacks: %s of %s",
			len(leftover), leftover[0].Name, leftover[0].Nodeset, ownership.Describe(ownership.PlaceOfMIG(leftover[0]))))
	} else if err == nil {
		d.resolve(problemLeftoverMIGs)
	}
	if err != nil {
		s.nextSweep = time.Time{}
		d.raise(problemMIGs, err.Error())
	}
	if !s.swept && (err == nil || gce.ClassOf(err) == gce.Denied) {
		s.swept = true
		d.reviewPending()
	}
}
