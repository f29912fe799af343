package daemon

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/boltfile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const ledgerRetry = 10 * time.Second

// books is the work on prices and the ledger. All of it runs beside the loop, so that it delays no resume.
type books struct {
	file, prices, runs chore

	begun    bool // the saved prices have been read
	attached bool // the meter goes on from the ledger, and so may write to it
	parts    map[inventory.RunKey]map[string]slurm.Part
}

func (d *Daemon) keepBooks() {
	b := &d.books
	if b.file.free() && b.attached {
		d.writeLedger()
	} else if b.file.free() {
		d.loadLedger()
	}
	if b.begun && b.prices.free() && d.Catalog.PricesDue(time.Now()) {
		d.readPrices()
	}
}

// loadLedger has the meter work from memory for as long as the file cannot be opened.
func (d *Daemon) loadLedger() {
	var (
		state ledger.State
		saved price.List
	)
	b, begun := &d.books, d.books.begun
	d.begin(&b.file, ledgerRetry, func(context.Context) (err error) {
		if !begun {
			saved = d.opts.Ledger.Prices()
		}
		state, err = d.opts.Ledger.Load(ledger.At(time.Now()))
		return err
	}, func(err error) {
		if !b.begun {
			d.Catalog.PricesRead(saved, nil, time.Now())
			d.CatalogRead()
		}
		if b.attached = d.ledgerLost(err) || err == nil; b.attached || !b.begun {
			d.LedgerRead(state)
		}
		b.begun = true
	})
}

// ledgerLost reports whether the file has begun afresh.
func (d *Daemon) ledgerLost(err error) bool {
	_, lost := errors.AsType[*boltfile.LostError](err)
	if lost {
		d.problems.Raise(problem.LedgerLost, err.Error())
		err = nil
	}
	d.problems.Check(problem.LedgerUnwritable, err)
	return lost
}

// writeLedger leaves the disk to the records that a resume waits for, and so writes once in a tick.
func (d *Daemon) writeLedger() {
	if batch := d.Meter.Batch(); batch != nil {
		d.books.file.retryAt = time.Now().Add(tick)
		d.begin(&d.books.file, tick, func(context.Context) error { return d.opts.Ledger.Commit(batch) }, d.ledgerWritten)
	}
}

func (d *Daemon) ledgerWritten(err error) {
	if d.ledgerLost(err) {
		d.Meter.LedgerLost()
	} else if err == nil {
		d.Meter.Written()
	}
}

// closeBooks writes the batch that may be under way, and the next.
func (d *Daemon) closeBooks() {
	for range 2 {
		if batch := d.Meter.Batch(); batch != nil && d.books.attached {
			d.ledgerWritten(d.opts.Ledger.Commit(batch))
		}
	}
}

func (d *Daemon) readPrices() {
	var list price.List
	regions := catalog.Regions(d.cfg)
	d.begin(&d.books.prices, 0, func(ctx context.Context) (err error) {
		if list, err = d.opts.Cloud.Prices(ctx, regions); err != nil {
			return err
		}
		if err := d.opts.Ledger.SavePrices(list); err != nil {
			d.log.Warn("the prices will have to be read again at the next start", zap.Error(err))
		}
		return nil
	}, func(err error) {
		if _, before := d.Catalog.Prices(); err != nil && before == nil {
			d.log.Warn("could not read Google's prices", zap.Error(err))
		}
		d.Catalog.PricesRead(list, err, time.Now())
		d.syncs.catalogNews = true
	})
}

// settle charges the VMs up to when a sync began, once the jobs have been read.
func (d *Daemon) settle(began time.Time) {
	b := &d.books
	if !d.Meter.NeedsJobs() || !b.runs.free() {
		d.Meter.Settle(began)
		return
	}
	var read inventory.Runs
	known, cfg, withGPUs := b.parts, d.cfg, d.Meter.NodesetsWithGPUs()
	d.begin(&b.runs, 0, func(ctx context.Context) (err error) {
		read, err = inventory.ReadRuns(ctx, d.opts.Slurm, cfg, withGPUs, known)
		return err
	}, func(err error) {
		if err == nil { // the sync reports an outage
			b.parts = read.Parts
			d.Meter.JobsRead(read)
		}
		d.Meter.Settle(began)
	})
}
