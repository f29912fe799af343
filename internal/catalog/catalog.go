// Package catalog holds templates, zones, machine types and reservations, and makes each
// nodeset's spec and ladder of them. With it, a resume needs no read of the cloud.
package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
)

// Catalog is what has been read for a config. It is not safe for concurrent use.
type Catalog struct {
	cfg      *config.Config
	identity gce.Identity

	templates    map[config.TemplateRef]*reading[*gce.Template]
	regions      map[ownership.Region]*reading[[]string]
	reservations map[reservationKey]*reading[*gce.ReservationInfo]
	machineTypes map[machineTypeKey]*reading[gce.MachineType]

	templateTurns, reservationTurns rotation
	rechecks                        map[config.TemplateRef]*recheck

	specs   map[string]*instance.Spec // by nodeset or group
	ladders map[string]Ladder

	prices      prices
	regionNames []string
	groupKinds  map[string]*ledger.Kind
	strayTypes  []machineTypeKey // of VMs that the config does not account for

	// What refusals have taught us, by reservation.
	takesNoPolicy, otherModel map[string]bool
}

type reservationKey struct {
	zone string
	ref  config.ReservationRef
}

type machineTypeKey struct{ project, zone, name string }

// New returns a catalog that has read nothing.
func New(cfg *config.Config) *Catalog {
	c := &Catalog{
		templates: map[config.TemplateRef]*reading[*gce.Template]{}, regions: map[ownership.Region]*reading[[]string]{},
		reservations: map[reservationKey]*reading[*gce.ReservationInfo]{}, machineTypes: map[machineTypeKey]*reading[gce.MachineType]{},
		rechecks: map[config.TemplateRef]*recheck{},
	}
	c.Configure(cfg, "")
	return c
}

// Configure takes a config, and the cluster's identity if that is known. It returns what Build does.
func (c *Catalog) Configure(cfg *config.Config, id gce.Identity) (reshaped []string) {
	c.cfg, c.identity, c.takesNoPolicy, c.otherModel = cfg, id, map[string]bool{}, map[string]bool{}
	c.regionNames, c.prices.table = Regions(cfg), price.NewTable(c.prices.list, cfg.Cost.Prices)
	return c.build(true)
}

// Build brings each spec up to date with its template, and returns the nodesets whose VMs are now others.
func (c *Catalog) Build() (reshaped []string) { return c.build(false) }

func (c *Catalog) build(anew bool) (reshaped []string) {
	before := c.specs
	c.specs, c.ladders, c.groupKinds = map[string]*instance.Spec{}, map[string]Ladder{}, map[string]*ledger.Kind{}
	update := func(name string, m config.Machine, build func(*gce.Template) *instance.Spec) {
		switch spec, template := before[name], entry(c.templates, m.Template).value; {
		case template == nil:
		case spec == nil || spec.Blueprint.Template.ID != template.ID || anew:
			c.specs[name] = build(template).Stamped(c.identity)
		default:
			c.specs[name] = spec
		}
	}
	for _, set := range c.cfg.Nodesets {
		update(set.Name, set.Machine, func(t *gce.Template) *instance.Spec { return instance.ForNodeset(c.cfg, set, t) })
		if was, is := before[set.Name], c.specs[set.Name]; was != nil && (is == nil || is.Fingerprint != was.Fingerprint) {
			reshaped = append(reshaped, set.Name)
		}
		c.ladders[set.Name] = c.buildLadder(set)
	}
	for _, group := range c.cfg.Groups {
		update(group.Name, group.Machine, func(t *gce.Template) *instance.Spec { return instance.ForGroup(c.cfg, group, t) })
		c.groupKinds[group.Name] = c.buildGroupKind(group)
	}
	return reshaped
}

// Spec returns what a nodeset's or a group's VMs should be, or nil until its template has been read.
func (c *Catalog) Spec(name string) *instance.Spec { return c.specs[name] }

// Ladder returns a nodeset's, or none for one that the config lacks.
func (c *Catalog) Ladder(nodeset string) Ladder { return c.ladders[nodeset] }

// Table says whether a nodeset's or a group's VMs can be ordered.
type Table struct {
	Capacity // of a nodeset's own machine type
	Spec     *instance.Spec
	Ready    bool       // all that an order needs has been read
	Err      *gce.Error // why the latest read failed
	ReadAt   time.Time  // when that read began
}

func (c *Catalog) describe(name string, m config.Machine, ownZones []string) Table {
	template, zones := entry(c.templates, m.Template), c.regionOf(m)
	t := Table{Spec: c.specs[name], Ready: c.specs[name] != nil && len(ownZones)+len(zones.value) > 0 && c.identity != ""}
	last := template.attempt
	if last.err == nil && len(ownZones) == 0 {
		last = zones.attempt
	}
	if last.err != nil {
		if t.Err = (&gce.Error{Class: gce.ClassOf(last.err), Message: last.err.Error()}); !last.running {
			t.ReadAt = last.began
		}
	}
	return t
}

// Nodeset describes one. It waits for a reservation's first read, which decides how its VMs are asked for.
func (c *Catalog) Nodeset(set *config.Nodeset) Table {
	t := c.describe(set.Name, set.Machine, set.Zones)
	t.Capacity = c.ladders[set.Name][0].Capacity
	t.Ready = t.Ready && (set.Reservation == nil || c.reservationOf(set.Rungs[0]).answered)
	return t
}

// Group describes one. It also doubts a machine type that is unread or does not exist: a
// group's old VM is deleted first, and people may have no other.
func (c *Catalog) Group(group *config.Group) Table {
	t := c.describe(group.Name, group.Machine, nil)
	if key, ok := c.machineTypeOf(group); ok && t.Err == nil {
		if read := entry(c.machineTypes, key); !read.answered {
			t.Ready = false
		} else if gce.ClassOf(read.err) == gce.NotFound {
			t.Err = &gce.Error{Class: gce.NotFound, Message: read.err.Error()}
		}
	}
	return t
}

func (c *Catalog) machineTypeOf(group *config.Group) (machineTypeKey, bool) {
	spec, zones := c.specs[group.Name], c.ZonesOfGroup(group)
	if spec == nil || len(zones) == 0 {
		return machineTypeKey{}, false
	}
	return machineTypeKey{group.Project, cmp.Or(group.Zone, zones[0]), spec.Blueprint.MachineType}, true
}

// Err says what cannot be read.
func (c *Catalog) Err() error {
	var faults []error
	for _, set := range c.cfg.Nodesets {
		if e := c.Nodeset(set).Err; e != nil {
			faults = append(faults, fmt.Errorf("nodeset %s: %w", set.Name, e))
		}
		for _, r := range set.Rungs[1:] {
			if err := entry(c.templates, r.Template).err; err != nil && r.Template != set.Template {
				faults = append(faults, fmt.Errorf("a fallback of nodeset %s: %w", set.Name, err))
			}
		}
	}
	for _, group := range c.cfg.Groups {
		if e := c.Group(group).Err; e != nil {
			faults = append(faults, fmt.Errorf("instances %s: %w", group.Name, e))
		}
	}
	return errors.Join(faults...)
}

func (c *Catalog) regionOf(m config.Machine) *reading[[]string] {
	return entry(c.regions, ownership.Region{Project: m.Project, Name: m.Region})
}

// Zones returns a region's, and why the latest read of them failed.
func (c *Catalog) Zones(r ownership.Region) ([]string, error) {
	read := entry(c.regions, r)
	return read.value, read.err
}

// ZonesOfGroup is the whole region, since a VM stays where it is when its zone is edited.
func (c *Catalog) ZonesOfGroup(group *config.Group) []string {
	zones := c.regionOf(group.Machine).value
	if len(zones) > 0 && gce.ForAI(group.Zone) && !slices.Contains(zones, group.Zone) {
		return append(slices.Clip(zones), group.Zone)
	}
	return zones
}

// AwaitsZones reports whether the first read of some region of the config is running.
func (c *Catalog) AwaitsZones() bool {
	return slices.ContainsFunc(machines(c.cfg), func(m config.Machine) bool {
		zones := c.regionOf(m)
		return zones.running && zones.err == nil && len(zones.value) == 0
	})
}

func (c *Catalog) reservationOf(r config.Rung) *reading[*gce.ReservationInfo] {
	return entry(c.reservations, reservationKey{r.Zones[0], *r.Reservation})
}

// ReservationEnds returns when VMs go with their reservations, by zone and name. One that has
// left the config is still known until a restart.
func (c *Catalog) ReservationEnds() map[[2]string]time.Time {
	ends := map[[2]string]time.Time{}
	for key, read := range c.reservations {
		if read.value != nil {
			ends[[2]string{key.zone, key.ref.Name}] = c.asLearnt(read.value, key.ref.String()).EndOfVMs()
		}
	}
	return ends
}

// ReservationsKnown reports whether each in the config has been read, or cannot be.
func (c *Catalog) ReservationsKnown() bool {
	return !slices.ContainsFunc(reservedRungs(c.cfg), func(r config.Rung) bool {
		read := c.reservationOf(r)
		return read.value == nil && (read.err == nil || !gce.AsError(read.err).Lasting())
	})
}

func reservedRungs(cfg *config.Config) (rungs []config.Rung) {
	for _, set := range cfg.Nodesets {
		rungs = append(rungs, set.Rungs...)
	}
	return slices.DeleteFunc(rungs, func(r config.Rung) bool { return r.Reservation == nil })
}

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
