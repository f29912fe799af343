package daemon

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

const settingsKeptFor = time.Minute

// syncs is the periodic comparison of Slurm and the cloud.
type syncs struct {
	next            time.Time
	running         bool
	again           bool // as soon as this one ends
	waitingForZones bool
	fresh           bool                  // this turn has a sync's answers
	hasListed       bool                  // our picture of the cloud is good enough to create without searching
	listings        int                   // so far
	unreadable      map[gce.Zone]bool     // in the latest listing
	overdue         map[listKey]*zoneList // lists that it has not waited for
	discovered      map[gce.Zone]bool     // where we have looked under other names of the cluster
	searches        context.Context       // ends when a zone becomes unreadable
	endSearches     context.CancelFunc
	lastGood        time.Time
	halt            reconcile.Halt

	settings     *slurm.Settings
	settingsAt   time.Time
	liveTopology bool // the controller has our topology, and can move nodes in it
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

	readSettings := time.Since(s.settingsAt) > settingsKeptFor
	d.listZones(func(lists []*zoneList) { d.finishSync(readSettings, d.applyListings(lists)) })
}

func (d *Daemon) finishSync(readSettings, cloudWhole bool) {
	epoch, shared, withJobs := d.beginRead(), d.roles.shared, jobsMatter(d.roster)
	nodes, timer := slices.Clone(d.roster), d.masters.timer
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
			timer = d.timerActive(ctx, timer)
			answer, err = readSlurm(ctx, d.opts.Slurm, nodes, shared, withJobs)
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
			if id := identityIn(settings); id != "" && id != d.ledger.Identity() {
				s.next = time.Now() // until it is settled whose the VMs are, this answer may be about another cluster's nodes
				d.askIdentity()
				return
			}
			if readSettings {
				s.settings, s.settingsAt, s.liveTopology = &settings, time.Now(), live
			}
			d.countMasters(timer, s.settings)
			d.applySlurm(answer, epoch)
			if cloudWhole {
				s.lastGood = time.Now()
				d.metrics.synced(d.catalog.ladders)
			}
		}
	})
}

func (d *Daemon) applySlurm(answer slurmAnswer, epoch uint64) {
	if bad := answer.unreadable; len(bad) > 0 {
		d.raise(problemUnreadableNodes, fmt.Sprintf("%d lines, such as %q", len(bad), bad[0]))
	} else {
		d.resolve(problemUnreadableNodes)
	}
	d.observeAll(answer, epoch)
	d.syncs.fresh, d.rests.outdated = len(d.toReview) > 0, true
	d.syncLimits()
	d.reportDoubted()
	d.dropUnsent()
	d.forgetJobs()
	d.tidyRecent()
}
