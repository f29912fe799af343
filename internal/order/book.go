// Package order is the life of one order for VMs: which nodes go together, the way down the
// ladder of zones and fallbacks, the outcome for each node, and recovery after a crash. It makes
// no call and reads no clock.
package order

import (
	"maps"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
	"github.com/slurm-gcpd/slurm-gcpd/internal/upkeep"
)

// Book is the orders in progress. It is not safe for concurrent use.
type Book struct {
	fleet    *fleet.Fleet
	catalog  *catalog.Catalog
	upkeep   *upkeep.Upkeep
	problems *problem.Set
	newID    func() string

	open      []*Order
	byID      map[string]*Order
	unsent    map[string]*store.Attempt // recorded before a crash, perhaps never sent
	transit   transit
	unsaved   map[string]bool
	shortages placement.Shortages
	zonal     map[string]bool // machine types that a regional call was refused
	limits    limits
	respites  map[string]respite // by the nodeset whose jobs spares have made way for in vain
}

// NewBook takes a source of UUIDs.
func NewBook(f *fleet.Fleet, c *catalog.Catalog, u *upkeep.Upkeep, problems *problem.Set, newID func() string) *Book {
	return &Book{
		fleet: f, catalog: c, upkeep: u, problems: problems, newID: newID,
		byID: map[string]*Order{}, unsent: map[string]*store.Attempt{}, unsaved: map[string]bool{}, zonal: map[string]bool{}, respites: map[string]respite{},
	}
}

// Order is one in progress.
type Order struct {
	*store.Attempt
	nodes []*fleet.Node
	stage stage
	queue *queue // nil unless it may wait for capacity
	// trustedPolicy is set if a policy was not read, since it had lately worked.
	trustedPolicy bool
	otherModel    bool     // it has the provisioning model that its reservation does not suggest
	unrecognised  []string // the codes that have been counted
	resent        bool     // a call that may have taken effect was sent again
	unwanted      bool     // it is to be called off
	withdrawn     bool     // and has been
}

type stage uint8

const (
	sent     stage = iota
	accepted       // by the cloud
	// recovered is accepted in an earlier term. Its outcome may be long out of date.
	recovered
)

// awaiting returns the nodes whose resume still waits for the order.
func (o *Order) awaiting() []*fleet.Node {
	return slices.DeleteFunc(slices.Clone(o.nodes), func(n *fleet.Node) bool { return !n.Awaits(o.RequestID) })
}

func (o *Order) isAwaited() bool {
	return slices.ContainsFunc(o.nodes, func(n *fleet.Node) bool { return n.Awaits(o.RequestID) })
}

func (b *Book) add(o *Order) { b.open, b.byID[o.RequestID] = append(b.open, o), o }

// all returns those in progress, the oldest first. The ones that have ended go together.
func (b *Book) all() []*Order {
	if len(b.open) > len(b.byID) {
		b.open = slices.DeleteFunc(b.open, func(o *Order) bool { return b.byID[o.RequestID] != o })
	}
	return b.open
}

// Of returns the order that a node waits for, or nil.
func (b *Book) Of(n *fleet.Node) *Order { return b.byID[n.Request().Attempt] }

// IDs returns the requestIds of the orders in progress.
func (b *Book) IDs() map[string]bool {
	ids := make(map[string]bool, len(b.byID))
	for _, o := range b.all() {
		ids[o.RequestID] = true
	}
	return ids
}

// Records returns those of the orders in progress, and of those that a crash has cut off.
func (b *Book) Records() (open, unsent []*store.Attempt) {
	for _, o := range b.all() {
		open = append(open, o.Attempt)
	}
	for _, id := range slices.Sorted(maps.Keys(b.unsent)) {
		unsent = append(unsent, b.unsent[id])
	}
	return open, unsent
}

// MayTakeBack reports whether the cloud may have run a VM for the order, although its outcome has none.
func (o *Order) MayTakeBack() bool {
	return o.resent || o.stage == recovered || o.stage == accepted && (o.Together || len(o.MIGs) > 0)
}

// InPolicies counts the VMs that are on order for each placement policy.
func (b *Book) InPolicies() map[string]int {
	use := map[string]int{}
	for _, o := range b.all() {
		for name, count := range o.Policies {
			use[name] += count
		}
	}
	return use
}

// Withdrawals returns the orders that are not to be sent again, since nobody waits for them. One
// that was accepted runs on: operations cannot be cancelled.
func (b *Book) Withdrawals() (orders []*Order) {
	for _, o := range b.all() {
		// An instance group makes all its VMs or none, so the rest are ordered anew.
		if !o.withdrawn && (o.unwanted || !o.isAwaited() || len(o.MIGs) > 0 && len(o.awaiting()) < len(o.nodes)) {
			o.withdrawn, orders = true, append(orders, o)
		}
	}
	return orders
}

// ForgetShortages has every zone asked again.
func (b *Book) ForgetShortages() { b.shortages = placement.Shortages{} }

// Recover continues from the records, and returns the orders whose operations are to be followed.
func (b *Book) Recover(records map[string]*store.Attempt) (follow []*Order) {
	for _, id := range slices.Sorted(maps.Keys(records)) {
		o := &Order{Attempt: records[id], stage: recovered}
		for _, name := range o.Names {
			o.nodes = append(o.nodes, b.fleet.Enrol(name))
		}
		if o.Operation != nil {
			for _, n := range o.nodes {
				n.Begin(fleet.Create)
			}
			b.add(o)
			follow = append(follow, o)
			continue
		}
		b.unsent[id] = o.Attempt
		b.transit.add(o.Attempt, b.fleet.Now)
		for _, n := range o.nodes {
			n.Unaccounted()
		}
		for _, m := range o.MIGs {
			b.upkeep.Stray(m)
		}
	}
	return follow
}

// OrderedAt returns when the interrupted order for a node was recorded, or zero.
func (b *Book) OrderedAt(n *fleet.Node) time.Time {
	if record := b.unsent[n.Request().Attempt]; record != nil {
		return record.Started
	}
	return time.Time{}
}

// Synced follows each sync.
func (b *Book) Synced() {
	for id, record := range b.unsent {
		if !slices.ContainsFunc(record.Names, func(name string) bool { n := b.fleet.Node(name); return n != nil && n.Awaits(id) }) {
			delete(b.unsent, id)
			b.unsaved[id] = true
		}
	}
	// Slurm gives a booting node further jobs without a hook.
	queued := b.Queued()
	for _, o := range queued {
		b.tellQueued(o)
		b.boundPartialWait(o)
	}
	b.limits.due = b.limits.due || len(queued) > 0 || slices.ContainsFunc(b.fleet.All(), func(n *fleet.Node) bool { ends, _ := n.Ends(); return !ends.IsZero() })
}

// SaveAll has every record written again, and these others dropped.
func (b *Book) SaveAll(others ...string) {
	for _, id := range slices.Concat(others, slices.Collect(maps.Keys(b.byID)), slices.Collect(maps.Keys(b.unsent))) {
		b.unsaved[id] = true
	}
}

// Unsaved adds the records that have changed to a commit. A nil one is to be dropped.
func (b *Book) Unsaved(changes *store.State) {
	for id := range b.unsaved {
		if changes.Attempts[id] = b.unsent[id]; b.byID[id] != nil {
			changes.Attempts[id] = b.byID[id].Attempt
		}
	}
}

// Saved notes that they have been written.
func (b *Book) Saved() { clear(b.unsaved) }
