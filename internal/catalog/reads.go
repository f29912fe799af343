package catalog

import (
	"context"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inturn"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

const (
	readTimeout = 2 * time.Minute
	// However often it is asked for, nothing is read more than once in this time.
	leastAge = time.Second
	keptFor  = time.Hour // zones; a machine type never changes
)

// reading is the last good answer about something, and how the latest read went.
type reading[T any] struct {
	value T
	attempt
}

type attempt struct {
	err      error
	began    time.Time
	running  bool
	answered bool      // a read has ended, well or not
	doubted  bool      // it is to be read again
	taken    time.Time // when the read began that has given the value
}

// take keeps the answer of whichever read began last.
func (r *reading[T]) take(value T, err error, began time.Time) {
	if began.Before(r.taken) {
		return
	}
	if r.answered, r.err = true, err; err == nil {
		r.value, r.taken = value, began
	}
}

func entry[K comparable, T any](readings map[K]*reading[T], key K) *reading[T] {
	if readings[key] == nil {
		readings[key] = &reading[T]{}
	}
	return readings[key]
}

// Read is a call that may run on any goroutine. What it returns is for the catalog's own, before Build.
type Read func(context.Context, *gce.Client) (take func())

func due[T any](r *reading[T], now time.Time, maxAge time.Duration, read func(context.Context, *gce.Client) (T, error)) []Read {
	if r.running || !r.began.IsZero() && now.Sub(r.began) < maxAge {
		return nil
	}
	r.running, r.doubted, r.began = true, false, now
	return []Read{func(ctx context.Context, cloud *gce.Client) func() {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		value, err := read(ctx, cloud)
		return func() {
			r.running = false
			r.take(value, err, now)
		}
	}}
}

// Refresh begins to read what is missing or doubted. Each
// read stands alone, so a slow one holds up no other nodeset.
func (c *Catalog) Refresh(regions []ownership.Region, now time.Time) (reads []Read) {
	for _, r := range reservedRungs(c.cfg) {
		reads = append(reads, due(c.reservationOf(r), now, c.reservationOf(r).maxAge(), func(ctx context.Context, cloud *gce.Client) (*gce.ReservationInfo, error) {
			info, err := cloud.Reservation(ctx, r.Zones[0], *r.Reservation)
			return &info, err
		})...)
	}
	for _, m := range machines(c.cfg) {
		template := entry(c.templates, m.Template)
		reads = append(reads, due(template, now, template.maxAge(), func(ctx context.Context, cloud *gce.Client) (*gce.Template, error) {
			return cloud.Template(ctx, m.Template)
		})...)
	}
	for _, r := range regions {
		zones, maxAge := entry(c.regions, r), leastAge
		if len(zones.value) > 0 {
			maxAge = keptFor
		}
		reads = append(reads, due(zones, now, maxAge, func(ctx context.Context, cloud *gce.Client) ([]string, error) {
			return cloud.Zones(ctx, r.Project, r.Name)
		})...)
	}
	return reads
}

// MachineTypes begins the reads that the specs have made possible.
func (c *Catalog) MachineTypes(now time.Time) (reads []Read) {
	add := func(key machineTypeKey, read func(context.Context, *gce.Client) (gce.MachineType, error)) {
		last, maxAge := entry(c.machineTypes, key), forEver
		if last.err != nil {
			maxAge = time.Minute
		}
		reads = append(reads, due(last, now, maxAge, read)...)
	}
	inZones := c.strayTypes
	c.strayTypes = nil
	for _, group := range c.cfg.Groups {
		if key, ok := c.machineTypeOf(group); ok {
			inZones = append(inZones, key)
		}
	}
	for _, key := range inZones {
		add(key, func(ctx context.Context, cloud *gce.Client) (gce.MachineType, error) {
			return cloud.MachineType(ctx, key.project, key.zone, key.name)
		})
	}
	for _, set := range c.cfg.Nodesets {
		for _, r := range c.ladders[set.Name] {
			if r.Spec != nil && len(r.Zones) > 0 {
				key, zones := r.machineTypeKey(), r.Zones
				add(key, func(ctx context.Context, cloud *gce.Client) (gce.MachineType, error) {
					return slurmconf.FindMachineType(ctx, cloud, key.project, zones, key.name)
				})
			}
		}
	}
	return reads
}

// machineTypeKey has no zone, since any that offers the type will do.
func (r *Rung) machineTypeKey() machineTypeKey {
	return machineTypeKey{project: r.Offer.Project, name: r.Offer.MachineType}
}

// Load reads all that a config needs, for a command that does not wait for a second try.
func Load(ctx context.Context, cfg *config.Config, regions []ownership.Region, cloud *gce.Client) *Catalog {
	c := New(cfg)
	run := func(reads []Read) {
		takes := make([]func(), len(reads))
		inturn.Each(reads, func(i int, read Read) { takes[i] = read(ctx, cloud) })
		for _, take := range takes {
			take()
		}
		c.Build()
	}
	run(c.Refresh(regions, time.Now()))
	run(c.MachineTypes(time.Now()))
	return c
}
