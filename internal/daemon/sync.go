package daemon

import (
	"context"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/drift"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const settingsKeptFor = time.Minute

// syncs is the periodic comparison of Slurm and the cloud.
type syncs struct {
	next, lastGood  time.Time
	begun, ended    int // counts; one that has failed does not end
	running         bool
	again           bool // as soon as this one ends
	waitingForZones bool
	catalogNews     bool
	settingsAt      time.Time
	toolkitTimer    bool // slurmcmd.timer is active

	lister      *inventory.Lister
	searches    context.Context // ends when a zone becomes unreadable
	endSearches context.CancelFunc
}

func (d *Daemon) readCatalog() {
	d.runReads(d.Catalog.Refresh(d.Fleet.Registry.Regions(store.VMs), time.Now()))
}

func (d *Daemon) runReads(reads []catalog.Read) {
	for _, read := range reads {
		d.spawn(func(ctx context.Context) func() {
			take := read(ctx, d.opts.Cloud)
			return func() {
				take()
				d.syncs.catalogNews = true
			}
		})
	}
}

// takeCatalogNews rebuilds the catalog once for all the reads that a turn has taken.
func (d *Daemon) takeCatalogNews() {
	if !d.syncs.catalogNews {
		return
	}
	d.syncs.catalogNews = false
	d.CatalogRead()
	if d.runReads(d.Catalog.MachineTypes(time.Now())); d.syncs.waitingForZones {
		d.startSync()
	}
}

// syncAfterCommand also reads every template again, and Slurm's settings.
func (d *Daemon) syncAfterCommand() {
	d.Catalog.Doubt()
	d.syncs.settingsAt = time.Time{}
	d.startSync()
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
		d.Catalog.Rotate(time.Now(), d.Fleet.HasVMs)
		d.readCatalog()
	}
	if s.waitingForZones = d.Catalog.AwaitsZones(); s.waitingForZones {
		return
	}
	s.running, s.again, d.history.probe = true, false, true
	s.begun++
	cfg, keys, read, look, began := d.cfg, d.ListKeys(), d.Fleet.BeginRead(), d.lookAtDisk(), time.Now()
	d.spawn(func(ctx context.Context) func() {
		lists, diskRead := s.lister.List(ctx, cfg, keys, read), look()
		return func() {
			readSettings := diskRead() || time.Since(s.settingsAt) > settingsKeptFor
			before := d.Fleet.Unreadable
			whole := d.Listed(lists)
			for zone := range d.Fleet.Unreadable {
				if !before[zone] { // the searches that can do without it need not wait for it
					s.endSearches()
					s.searches, s.endSearches = context.WithCancel(d.ctx)
				}
			}
			d.runReads(d.Catalog.MachineTypes(time.Now())) // of VMs that the config does not account for
			d.finishSync(began, readSettings, whole)
		}
	})
}

// lookAtDisk returns a task's part, which returns the loop's.
func (d *Daemon) lookAtDisk() func() func() (readSettings bool) {
	q := drift.Question{Config: d.cfg, Hardware: d.Catalog.Hardware()}
	if d.Fleet.Slurm != nil {
		q.Version = d.Fleet.Slurm.Version
	}
	return func() func() bool {
		if d.opts.Disk == nil {
			return func() bool { return false }
		}
		disk := d.opts.Disk(q)
		return func() bool { return q.Config == d.cfg && d.DiskRead(disk) }
	}
}

func (d *Daemon) finishSync(began time.Time, readSettings, cloudWhole bool) {
	s, q := &d.syncs, d.question(d.Fleet.All())
	timer := s.toolkitTimer
	d.spawn(func(ctx context.Context) func() {
		var (
			settings slurm.Settings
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
			err = q.ask(ctx, d.opts.Slurm)
		}
		return func() {
			if s.running, s.next = false, time.Now().Add(d.cfg.Daemon.SyncInterval-tick/2); s.again {
				s.next = time.Now()
			}
			if !d.answered(q, err) {
				if d.term != nil {
					d.Meter.Settle(began)
				}
				return
			}
			if id := identityIn(settings); id != "" && id != d.Fleet.Registry.Identity() {
				s.next = time.Now() // until it is settled whose the VMs are, this answer may be about another cluster's nodes
				d.askIdentity()
				return
			}
			before := d.Fleet.Slurm
			if s.toolkitTimer = timer; readSettings {
				d.Fleet.Slurm, d.Fleet.LiveTopology, s.settingsAt = &settings, live, time.Now()
			}
			if before != nil && before.Version != d.Fleet.Slurm.Version {
				s.next = time.Now() // the files on disk have been judged for the old release
				return
			}
			s.ended = s.begun
			d.Synced(q.nodes, q.answer, q.read, timer)
			if d.settle(began); cloudWhole {
				s.lastGood = time.Now()
				d.opts.Metrics.Synced(d.cfg, d.Catalog)
			}
		}
	})
}

// timerActive keeps to what was last known if systemd does not answer.
func (d *Daemon) timerActive(ctx context.Context, last bool) bool {
	if d.opts.ToolkitSyncs == nil {
		return false
	}
	if active, err := d.opts.ToolkitSyncs(ctx); err == nil {
		return active
	}
	return last
}
