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
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

const (
	listTimeout     = 5 * time.Minute
	settingsKeptFor = time.Minute
	// A zone that cannot be listed makes every resume search first, which that
	// zone fails too. After this long the other zones are served without.
	zonePatience = 2 * time.Minute
)

// syncs is the periodic comparison of Slurm and the cloud.
type syncs struct {
	next            time.Time
	running         bool
	again           bool // as soon as this one ends
	waitingForZones bool
	fresh           bool              // this turn has a sync's answers
	hasListed       bool              // our picture of the cloud is good enough to create without searching
	unreadable      map[gce.Zone]bool // in the latest listing
	lastGood        time.Time
	alarmedSince    time.Time

	settings     *slurm.Settings
	settingsAt   time.Time
	liveTopology bool // the controller has our topology, and can move nodes in it
}

type zoneListing struct {
	zone gce.Zone
	vms  []instance.VM
	err  error
}

// startSync lists the VMs first and reads Slurm last, so that a VM is never
// judged by an older picture of Slurm.
func (d *Daemon) startSync() {
	s := &d.syncs
	if s.running {
		s.again = true
		return
	}
	if !s.waitingForZones {
		d.readCatalog()
	}
	s.waitingForZones = slices.ContainsFunc(machines(d.cfg), func(m config.Machine) bool {
		zones := d.catalog.regionOf(m)
		return zones.running && zones.err == nil && len(zones.value) == 0
	})
	if s.waitingForZones {
		return
	}
	s.running, s.again = true, false
	d.journal.probe = true

	cfg, zones, epoch := d.cfg, d.zonesToList(), d.beginRead()
	readSettings := time.Since(s.settingsAt) > settingsKeptFor
	d.spawn(func(ctx context.Context) func() {
		listings := listZones(ctx, d.opts.Cloud, cfg, zones)
		return func() {
			d.applyListings(listings, epoch)
			d.finishSync(readSettings, !slices.ContainsFunc(listings, func(l zoneListing) bool { return l.err != nil }))
		}
	})
}

func (d *Daemon) finishSync(readSettings, cloudWhole bool) {
	epoch, shared, booting := d.beginRead(), d.roles.shared, false
	for _, n := range d.nodes {
		booting = booting || n.Resuming() || n.Boot != nil && !n.Boot.Registered
	}
	d.spawn(func(ctx context.Context) func() {
		var (
			settings slurm.Settings
			answer   slurmAnswer
			live     bool
			err      error
		)
		if readSettings {
			if settings, err = d.opts.Slurm.Settings(ctx); err == nil && settings.Version.HasLiveTopology() {
				live, _ = d.opts.Slurm.HasTopology(ctx, slurmconf.TreeTopology) // asked again with the next settings
			}
		}
		if err == nil {
			answer, err = readSlurm(ctx, d.opts.Slurm, shared, booting)
		}
		return func() {
			if !d.stillInCharge(answer) {
				return
			}
			s := &d.syncs
			s.running, s.next = false, time.Now().Add(d.cfg.Daemon.SyncInterval-tick/2)
			if s.again {
				s.next = time.Now()
			}
			if !d.slurmAnswered(err) {
				return
			}
			if readSettings {
				s.settings, s.settingsAt, s.liveTopology = &settings, time.Now(), live
			}
			d.applySlurm(answer, epoch)
			if cloudWhole {
				s.lastGood = time.Now()
				d.metrics.lastSync.SetToCurrentTime()
			}
		}
	})
}

// zonesToList is every zone of the config's regions, not only those allowed
// today, and any other that a VM of ours is known to be in.
func (d *Daemon) zonesToList() []gce.Zone {
	zones := map[gce.Zone]bool{}
	for _, set := range d.cfg.Nodesets {
		for _, name := range d.catalog.zonesOf(set) {
			zones[gce.Zone{Project: set.Project, Name: name}] = true
		}
	}
	for _, m := range machines(d.cfg) {
		for _, name := range d.catalog.regionOf(m).value {
			zones[gce.Zone{Project: m.Project, Name: name}] = true
		}
	}
	for _, n := range d.nodes {
		for _, vm := range n.VMs {
			zones[vm.Location()] = true
		}
	}
	return slices.SortedFunc(maps.Keys(zones), func(a, b gce.Zone) int {
		return cmp.Or(cmp.Compare(a.Project, b.Project), cmp.Compare(a.Name, b.Name))
	})
}

func listZones(ctx context.Context, cloud *gce.Client, cfg *config.Config, zones []gce.Zone) []zoneListing {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	listings := make([]zoneListing, len(zones))
	each(zones, func(i int, zone gce.Zone) {
		l := &listings[i]
		l.zone = zone
		l.err = cloud.List(ctx, zone, instance.Cluster(cfg), func(read gce.Instance) {
			vm := instance.Read(cfg, read)
			vm.Listed = true
			l.vms = append(l.vms, vm)
		})
	})
	return listings
}

func (d *Daemon) applyListings(listings []zoneListing, epoch uint64) {
	whole, unreadable := map[gce.Zone]bool{}, map[gce.Zone]bool{}
	var failure error
	for _, l := range listings {
		if whole[l.zone] = l.err == nil; l.err != nil {
			failure, unreadable[l.zone] = l.err, true
		}
	}
	if d.syncs.unreadable = unreadable; len(unreadable) == len(listings) {
		d.syncs.unreadable = nil // then it is no zone's fault
	}
	current := func(n *node) bool { return n.current(epoch) && !n.CloudBusy }
	for _, n := range d.nodes {
		for i := range n.VMs {
			n.VMs[i].Unlisted = current(n) && whole[n.VMs[i].Location()]
		}
	}
	answered := 0
	for _, l := range listings {
		if l.err != nil {
			continue
		}
		answered++
		for _, vm := range l.vms {
			if vm.Ours || vm.Group != "" || d.nodes[vm.Name] != nil {
				if n := d.node(vm.Name); current(n) {
					n.remember(vm)
				}
			}
		}
	}
	for _, n := range d.nodes {
		if n.InGroup() {
			d.review(n) // these need no word from Slurm
		}
	}
	d.steerAddresses()
	d.sweepPolicies()

	unknownZones := slices.ContainsFunc(d.cfg.Nodesets, func(set *config.Nodeset) bool { return len(d.catalog.zonesOf(set)) == 0 })
	complete := failure == nil && !unknownZones
	d.syncs.hasListed = d.syncs.hasListed || complete || answered > 0 && time.Since(d.listening) > zonePatience
	if failure == nil && unknownZones {
		for _, set := range d.cfg.Nodesets {
			failure = cmp.Or(failure, d.catalog.regionOf(set.Machine).err)
		}
	}
	d.cloudAnswered(failure, answered > 0)
}

func (d *Daemon) cloudAnswered(err error, inPart bool) {
	found := problemCloud
	switch {
	case err == nil:
		found = ""
	case gce.ClassOf(err) == gce.Credentials:
		found = problemCredentials
	case inPart:
		found = problemCloudInPart
	}
	for _, name := range []problemName{problemCloud, problemCredentials, problemCloudInPart} {
		if name == found {
			d.raise(name, err.Error())
		} else {
			d.resolve(name)
		}
	}
}

func (d *Daemon) applySlurm(answer slurmAnswer, epoch uint64) {
	if bad := answer.table.Unreadable; len(bad) > 0 {
		d.raise(problemUnreadableNodes, fmt.Sprintf("%d lines, such as %q", len(bad), bad[0]))
	} else {
		d.resolve(problemUnreadableNodes)
	}
	for _, n := range d.nodes {
		d.observe(n, answer, epoch)
	}
	d.syncs.fresh, d.rests.outdated = len(d.toReview) > 0, true
	d.dropUnsent()
	d.forgetJobs()
}

// noteFinding keeps what a sync has to carry over to the next, and to status.
func (d *Daemon) noteFinding(w *reconcile.World, n *node, action reconcile.Action) {
	switch {
	case action.Verb == reconcile.Suspect && n.Suspicion.Reason != action.Reason:
		n.Suspicion = reconcile.Suspicion{Reason: action.Reason, Since: w.Now}
	case action.Reason != n.Suspicion.Reason && action.Reason != reconcile.Unlisted && !n.CloudBusy:
		n.Suspicion = reconcile.Suspicion{}
	}
	if vm, exists := n.Current(); exists && n.Group != nil && !vm.Unlisted && action.Verb != reconcile.Create {
		_, stale := n.Stale(w)
		d.keepPlace(n, vm.VM, stale || !w.Groups[n.Group.Name].Ready)
	}
	if action.Verb != reconcile.Report {
		if action.Reason != reconcile.Unlisted {
			n.report = reconcile.Action{}
		}
		return
	}
	d.report(n, action)
}

func (d *Daemon) report(n *node, action reconcile.Action) {
	if n.report.Reason != action.Reason {
		d.note(note{reason: action.Reason, message: "needs attention", detail: cmp.Or(action.Detail, reportDetail(action.Reason))}, n)
	}
	n.report = action
}

// approve passes a sync's repairs through the guards.
func (d *Daemon) approve(w *reconcile.World, repairs []reconcile.Repair) []task {
	fleet := 0
	for _, n := range d.nodes {
		if n.Boot != nil || len(n.VMs) > 0 {
			fleet++
		}
	}
	s := &d.syncs
	verdict := reconcile.Guard(w, repairs, fleet, s.alarmedSince)
	if verdict.Alarming == 0 {
		s.alarmedSince = time.Time{}
	} else if s.alarmedSince.IsZero() {
		s.alarmedSince = w.Now
	}
	if verdict.Halted {
		d.raise(problemSyncHalted, fmt.Sprintf("the sync would delete or fail %d of the %d nodes that have a VM, and holds back until %s",
			verdict.Alarming, fleet, s.alarmedSince.Add(reconcile.HaltFor).Format(time.TimeOnly)))
	} else {
		d.resolve(problemSyncHalted)
	}
	tasks := make([]task, len(verdict.Approved))
	for i, r := range verdict.Approved {
		tasks[i] = task{d.nodes[r.Node.Name], r.Action}
	}
	return tasks
}
