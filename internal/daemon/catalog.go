package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const (
	catalogTimeout = 2 * time.Minute
	zonesKeptFor   = time.Hour
)

type region struct{ project, name string }

// reading is the last good answer about something, and the latest error.
type reading[T any] struct {
	value   T
	err     error
	began   time.Time
	running bool
}

// catalog holds templates and zones, so that a resume needs no read of the cloud.
type catalog struct {
	templates map[config.TemplateRef]*reading[*gce.Template]
	regions   map[region]*reading[[]string]
	specs     map[string]*instance.Spec // by nodeset
}

func newCatalog() catalog {
	return catalog{
		templates: map[config.TemplateRef]*reading[*gce.Template]{},
		regions:   map[region]*reading[[]string]{},
		specs:     map[string]*instance.Spec{},
	}
}

func entry[K comparable, T any](readings map[K]*reading[T], key K) *reading[T] {
	if readings[key] == nil {
		readings[key] = &reading[T]{}
	}
	return readings[key]
}

func (c *catalog) regionOf(m config.Machine) *reading[[]string] {
	return entry(c.regions, region{m.Project, m.Region})
}

// zonesOf returns the zones that a nodeset may use, or none if they are unknown.
func (c *catalog) zonesOf(set *config.Nodeset) []string {
	if len(set.Zones) > 0 {
		return set.Zones
	}
	return c.regionOf(set.Machine).value
}

func (c *catalog) describe(set *config.Nodeset) reconcile.Nodeset {
	template, zones := entry(c.templates, set.Template), c.regionOf(set.Machine)
	known := reconcile.Nodeset{Ready: c.specs[set.Name] != nil && len(c.zonesOf(set)) > 0}
	err, began, running := template.err, template.began, template.running
	if err == nil && len(set.Zones) == 0 {
		err, began, running = zones.err, zones.began, zones.running
	}
	if err != nil {
		known.Err = &gce.Error{Class: gce.ClassOf(err), Message: err.Error()}
		if !running {
			known.ReadAt = began
		}
	}
	return known
}

// readCatalog reads each template again, since one can be made anew under its
// name. Each read stands alone, so a slow one holds up no other nodeset.
func (d *Daemon) readCatalog() {
	for _, set := range d.cfg.Nodesets {
		refresh(d, entry(d.catalog.templates, set.Template), tick, func(ctx context.Context) (*gce.Template, error) {
			return d.opts.Cloud.Template(ctx, set.Template)
		})
		zones, maxAge := d.catalog.regionOf(set.Machine), tick
		if len(zones.value) > 0 {
			maxAge = zonesKeptFor
		}
		refresh(d, zones, maxAge, func(ctx context.Context) ([]string, error) {
			return d.opts.Cloud.Zones(ctx, set.Project, set.Region)
		})
	}
}

func refresh[T any](d *Daemon, r *reading[T], maxAge time.Duration, read func(context.Context) (T, error)) {
	if r.running || time.Since(r.began) < maxAge {
		return
	}
	r.running, r.began = true, time.Now()
	d.spawn(func(ctx context.Context) func() {
		ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
		defer cancel()
		value, err := read(ctx)
		return func() {
			if r.running, r.err = false, err; err == nil {
				r.value = value
			}
			d.buildSpecs(false)
			if d.syncs.waitingForZones {
				d.startSync()
			}
		}
	})
}

// buildSpecs brings each nodeset's spec up to date with its template, and after
// a reload with the config.
func (d *Daemon) buildSpecs(reloaded bool) {
	var faults []error
	specs := make(map[string]*instance.Spec, len(d.cfg.Nodesets))
	for _, set := range d.cfg.Nodesets {
		template, before := entry(d.catalog.templates, set.Template).value, d.catalog.specs[set.Name]
		switch {
		case template == nil:
		case before != nil && before.Blueprint.Template.ID == template.ID && !reloaded:
			specs[set.Name] = before
		default:
			specs[set.Name] = instance.ForNodeset(d.cfg, set, template)
		}
		if after := specs[set.Name]; before != nil && (after == nil || after.Fingerprint != before.Fingerprint) {
			d.setHealth(set.Name, store.Health{}) // what failed has been changed
		}
	}
	d.catalog.specs = specs
	for _, set := range d.cfg.Nodesets {
		if e := d.catalog.describe(set).Err; e != nil {
			faults = append(faults, fmt.Errorf("nodeset %s: %w", set.Name, e))
		}
	}
	if err := errors.Join(faults...); err != nil {
		d.raise(problemTemplate, err.Error())
	} else {
		d.resolve(problemTemplate)
	}
	for _, n := range d.pending {
		if n.Resuming() && !n.CloudBusy {
			d.review(n)
		}
	}
}

// each runs f for every item at once.
func each[T any](items []T, f func(int, T)) {
	var all sync.WaitGroup
	for i, item := range items {
		all.Go(func() { f(i, item) })
	}
	all.Wait()
}
