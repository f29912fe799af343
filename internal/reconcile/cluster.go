// Package reconcile is the one place that decides. Plan turns what has been observed into
// calls, for the daemon, a shadow and the plan command alike, and a Cluster's methods take
// what those calls find. It makes no call and reads no clock.
package reconcile

import (
	"maps"
	"slices"
	"sync"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/cost"
	"github.com/slurm-gcpd/slurm-gcpd/internal/drift"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/order"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
	"github.com/slurm-gcpd/slurm-gcpd/internal/spending"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
	"github.com/slurm-gcpd/slurm-gcpd/internal/upkeep"
	"github.com/slurm-gcpd/slurm-gcpd/internal/waiting"
)

// Cluster is all that is known in one spell in charge. It is not safe for concurrent use.
type Cluster struct {
	Fleet    *fleet.Fleet
	Catalog  *catalog.Catalog
	Orders   *order.Book
	Upkeep   *upkeep.Upkeep
	Meter    *cost.Meter
	Limits   *spending.Limits
	Waiting  *waiting.Board
	Problems *problem.Set

	newID     func() string
	isSync    bool                     // this turn has a sync's answers
	countable map[*config.Nodeset]bool // and all of these nodesets'
	listing   listing
	halt      halt
	files     *drift.Files
	pending   Pending
	shadowed  map[string]map[deed]bool // by node, since it was last powered up or down
}

// New takes a source of UUIDs.
func New(f *fleet.Fleet, cat *catalog.Catalog, problems *problem.Set, newID func() string) *Cluster {
	c := &Cluster{
		Fleet: f, Catalog: cat, Upkeep: upkeep.New(f, cat, problems), Problems: problems, newID: newID, files: &drift.Files{},
		listing: listing{discovered: map[gce.Zone]bool{}}, shadowed: map[string]map[deed]bool{}, countable: map[*config.Nodeset]bool{},
	}
	c.Meter = cost.New(f, cat)
	c.Limits = spending.New(f, cat, c.Meter, c.Upkeep, problems)
	c.Waiting = waiting.New(f, c.Upkeep, c.Limits)
	c.Orders = order.NewBook(f, cat, c.Upkeep, problems, newID)
	c.rebuilt(cat.Configure(f.Config, f.Registry.Identity()))
	return c
}

// CatalogRead follows each read for the catalog.
func (c *Cluster) CatalogRead() { c.rebuilt(c.Catalog.Build()) }

func (c *Cluster) rebuilt(reshaped []string) {
	f := c.Fleet
	for _, name := range reshaped {
		f.Reshaped(name)
	}
	f.Zones, f.ReservationEnds = map[string][]string{}, c.Catalog.ReservationEnds()
	for _, set := range f.Config.Nodesets {
		f.Zones[set.Name] = c.Catalog.Ladder(set.Name).Zones()
	}
	c.fitLadders()
	c.Meter.CatalogRead()
	c.Problems.Check(problem.Template, c.Catalog.Err())
	f.ReviewWaiting()
}

// Configure takes an edited config, or refuses it.
func (c *Cluster) Configure(cfg *config.Config) error {
	f := c.Fleet
	if err := upkeep.AddressConflicts(f.Config, cfg, f.VMs()); err != nil {
		return err
	}
	f.Registry.Configure(cfg)
	f.Configure(cfg)
	c.Upkeep.Edited()
	c.rebuilt(c.Catalog.Configure(cfg, f.Registry.Identity()))
	return nil
}

// Identified follows Slurm's word on which cluster this is. Nothing is made before it: without
// the records, nobody could tell whose that was.
func (c *Cluster) Identified() {
	c.Fleet.Identified()
	clear(c.listing.discovered)
	c.Upkeep.SweepSoon()
	c.rebuilt(c.Catalog.Configure(c.Fleet.Config, c.Fleet.Registry.Identity()))
}

// World returns what the rules need beside a node.
func (c *Cluster) World() *rules.World {
	f := c.Fleet
	w := &rules.World{World: &f.World, Failing: f.AnyFailure(), Tables: map[string]rules.Table{}}
	for _, set := range f.Config.Nodesets {
		state := f.Nodeset(set.Name)
		t := rules.Table{Table: c.Catalog.Nodeset(set), Rollout: state.Rollout, Breaker: state.Health.Breaker, Spares: state.Spares}
		t.Ready = t.Ready && (f.Mode == fleet.Preview || !c.Upkeep.Awaits(set))
		t.Resting = fleet.Resting(state.Health, f.Now) || c.Catalog.Ladder(set.Name).Dormant(f.Now)
		t.Open = !t.Resting && (f.Pauses != nil || f.Mode == fleet.Preview)
		w.Tables[set.Name] = t
	}
	if c.Limits.Apply() {
		purse := sync.OnceValue(c.Limits.Purse)
		w.Purse = func() rules.Purse { return purse() }
	}
	for _, group := range f.Config.Groups {
		w.Tables[group.Name] = rules.Table{Table: c.Catalog.Group(group)}
	}
	return w
}

// Unsaved returns the records that have changed.
func (c *Cluster) Unsaved() store.State {
	changes := store.NewState()
	c.Fleet.Unsaved(&changes)
	c.Orders.Unsaved(&changes)
	return changes
}

// Saved notes that they have been written.
func (c *Cluster) Saved() {
	c.Fleet.Saved()
	c.Orders.Saved()
}

// SaveAll has everything written again, and whatever else these records have dropped.
func (c *Cluster) SaveAll(old store.State) {
	c.Fleet.SaveAll(slices.Collect(maps.Keys(old.Nodes))...)
	c.Orders.SaveAll(slices.Collect(maps.Keys(old.Attempts))...)
}
