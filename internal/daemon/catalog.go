package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const (
	catalogTimeout = 2 * time.Minute
	zonesKeptFor   = time.Hour
)

// reading is the last good answer about something, and the latest error.
type reading[T any] struct {
	value    T
	err      error
	began    time.Time
	running  bool
	answered bool // a read has ended, well or not
}

// catalog holds templates and zones, so that a resume needs no read of the cloud.
type catalog struct {
	templates     map[config.TemplateRef]*reading[*gce.Template]
	regions       map[ownership.Region]*reading[[]string]
	specs         map[string]*instance.Spec // by nodeset
	groupSpecs    map[string]*instance.Spec
	ladders       map[string][]*rung // by nodeset
	takesNoPolicy map[string]bool    // by reservation, of those that cannot be read
	reservations  map[reservationKey]*reading[*gce.ReservationInfo]
	machineTypes  map[machineTypeKey]*reading[gce.MachineType]
	identified    bool // the specs have the cluster's identity
}

func newCatalog() catalog {
	return catalog{
		templates:     map[config.TemplateRef]*reading[*gce.Template]{},
		regions:       map[ownership.Region]*reading[[]string]{},
		takesNoPolicy: map[string]bool{},
		reservations:  map[reservationKey]*reading[*gce.ReservationInfo]{},
		machineTypes:  map[machineTypeKey]*reading[gce.MachineType]{},
	}
}

func entry[K comparable, T any](readings map[K]*reading[T], key K) *reading[T] {
	if readings[key] == nil {
		readings[key] = &reading[T]{}
	}
	return readings[key]
}

func (c *catalog) regionOf(m config.Machine) *reading[[]string] {
	return entry(c.regions, ownership.Region{Project: m.Project, Name: m.Region})
}

// zonesOfGroup is the whole region, since a VM stays where it is when its zone is edited.
func (c *catalog) zonesOfGroup(group *config.Group) []string { return c.regionOf(group.Machine).value }

// machines returns the machine of each rung and group.
func machines(cfg *config.Config) []config.Machine {
	var all []config.Machine
	for _, set := range cfg.Nodesets {
		for _, r := range set.Rungs {
			all = append(all, r.Machine)
		}
	}
	for _, group := range cfg.Groups {
		all = append(all, group.Machine)
	}
	return all
}

func (c *catalog) describe(m config.Machine, spec *instance.Spec, ownZones []string) reconcile.Nodeset {
	template, zones := entry(c.templates, m.Template), c.regionOf(m)
	known := reconcile.Nodeset{Spec: spec, Ready: spec != nil && len(ownZones)+len(zones.value) > 0 && c.identified}
	err, began, running := template.err, template.began, template.running
	if err == nil && len(ownZones) == 0 {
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

// describeGroup also doubts a machine type that is unread or does not exist. A
// group's old VM is deleted first, and people may have no other.
func (c *catalog) describeGroup(group *config.Group) reconcile.Nodeset {
	known := c.describe(group.Machine, c.groupSpecs[group.Name], nil)
	if key, ok := c.machineTypeOf(group); ok && known.Err == nil {
		if read := entry(c.machineTypes, key); !read.answered {
			known.Ready = false
		} else if gce.ClassOf(read.err) == gce.NotFound {
			known.Err = &gce.Error{Class: gce.NotFound, Message: read.err.Error()}
		}
	}
	return known
}

func (c *catalog) machineTypeOf(group *config.Group) (machineTypeKey, bool) {
	spec, zones := c.groupSpecs[group.Name], c.zonesOfGroup(group)
	if spec == nil || len(zones) == 0 {
		return machineTypeKey{}, false
	}
	return machineTypeKey{group.Project, cmp.Or(group.Zone, zones[0]), spec.Blueprint.MachineType}, true
}

// readCatalog reads each template again, since one can be made anew under its
// name. Each read stands alone, so a slow one holds up no other nodeset.
func (d *Daemon) readCatalog() {
	for _, set := range d.cfg.Nodesets {
		d.readReservations(set)
	}
	for _, m := range machines(d.cfg) {
		refresh(d, entry(d.catalog.templates, m.Template), tick, func(ctx context.Context) (*gce.Template, error) {
			return d.opts.Cloud.Template(ctx, m.Template)
		})
	}
	for _, r := range d.ledger.Regions(store.VMs) {
		zones, maxAge := entry(d.catalog.regions, r), tick
		if len(zones.value) > 0 {
			maxAge = zonesKeptFor
		}
		refresh(d, zones, maxAge, func(ctx context.Context) ([]string, error) {
			return d.opts.Cloud.Zones(ctx, r.Project, r.Name)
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
			if r.running, r.answered, r.err = false, true, err; err == nil {
				r.value = value
			}
			d.buildSpecs(false)
			if d.syncs.waitingForZones {
				d.startSync()
			}
		}
	})
}

// buildSpecs brings each spec up to date with its template, and after a reload
// with the config and the identity.
func (d *Daemon) buildSpecs(reloaded bool) {
	c := &d.catalog
	c.identified = d.ledger.Identity() != ""
	var faults []error
	update := func(what string, m config.Machine, zones []string, spec *instance.Spec, build func(*gce.Template) *instance.Spec) *instance.Spec {
		if e := c.describe(m, spec, zones).Err; e != nil {
			faults = append(faults, fmt.Errorf("%s: %w", what, e))
		}
		switch template := entry(c.templates, m.Template).value; {
		case template == nil:
			return nil
		case spec == nil || spec.Blueprint.Template.ID != template.ID || reloaded:
			return build(template).Stamped(d.ledger.Identity())
		}
		return spec
	}
	specs, groupSpecs := map[string]*instance.Spec{}, map[string]*instance.Spec{}
	for _, set := range d.cfg.Nodesets {
		before := c.specs[set.Name]
		after := update("nodeset "+set.Name, set.Machine, set.Zones, before, func(t *gce.Template) *instance.Spec { return instance.ForNodeset(d.cfg, set, t) })
		if specs[set.Name] = after; before != nil && (after == nil || after.Fingerprint != before.Fingerprint) {
			// What has failed, or worked, was something else.
			d.setHealth(set.Name, store.Health{})
			delete(d.rollouts, set.Name)
		}
	}
	for _, group := range d.cfg.Groups {
		groupSpecs[group.Name] = update("instances "+group.Name, group.Machine, nil, c.groupSpecs[group.Name], func(t *gce.Template) *instance.Spec {
			return instance.ForGroup(d.cfg, group, t)
		})
	}
	c.specs, c.groupSpecs, c.ladders = specs, groupSpecs, map[string][]*rung{}
	for _, set := range d.cfg.Nodesets {
		c.ladders[set.Name] = c.buildLadder(set, specs[set.Name])
		for _, r := range set.Rungs[1:] {
			if err := entry(c.templates, r.Template).err; err != nil && r.Template != set.Template {
				faults = append(faults, fmt.Errorf("a fallback of nodeset %s: %w", set.Name, err))
			}
		}
		for _, r := range c.ladders[set.Name] {
			if r.spec != nil && len(r.zones) > 0 {
				d.readMachineType(machineTypeKey{r.offer.Project, r.zones[0], r.offer.MachineType})
			}
		}
	}
	for _, group := range d.cfg.Groups {
		if key, ok := c.machineTypeOf(group); ok {
			if d.readMachineType(key); gce.ClassOf(c.machineTypes[key].err) == gce.NotFound {
				faults = append(faults, fmt.Errorf("instances %s: %w", group.Name, c.machineTypes[key].err))
			}
		}
	}
	if err := errors.Join(faults...); err != nil {
		d.raise(problemTemplate, err.Error())
	} else {
		d.resolve(problemTemplate)
	}
	for _, n := range d.pending {
		if (n.Resuming() || n.Group != nil) && !n.CloudBusy {
			d.review(n)
		}
	}
}
