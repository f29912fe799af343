package catalog

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
)

const (
	// PricesKeptFor is how often Google may change them.
	PricesKeptFor = 24 * time.Hour
	// A read that has failed is tried again after a pause that doubles between these.
	firstPriceRetry, longestPriceRetry = 10 * time.Second, time.Hour
)

// prices is what is known of Google's.
type prices struct {
	list     price.List
	table    price.Table
	err      error // of the latest read
	failures int
	triedAt  time.Time
	doubted  bool
}

// Regions returns those that a config buys VMs in.
func Regions(cfg *config.Config) (regions []string) {
	for _, m := range machines(cfg) {
		regions = append(regions, m.Region)
	}
	slices.Sort(regions)
	return slices.Compact(regions)
}

// PricesDue reports whether they are to be read.
func (c *Catalog) PricesDue(now time.Time) bool {
	p := &c.prices
	waits := p.err != nil && !p.doubted && now.Sub(p.triedAt) < min(firstPriceRetry<<min(p.failures-1, 10), longestPriceRetry)
	return !waits && len(c.regionNames) > 0 && (now.Sub(p.list.Read).Abs() >= PricesKeptFor || !p.list.Covers(c.regionNames))
}

// PricesRead takes a list, or keeps the last one. Build must follow.
func (c *Catalog) PricesRead(list price.List, err error, now time.Time) {
	p := &c.prices
	if p.err, p.triedAt, p.doubted = err, now, false; err != nil {
		p.failures++
		return
	}
	p.list, p.failures, p.table = list, 0, price.NewTable(list, c.cfg.Cost.Prices)
}

// Prices returns when Google's were read, and why the latest read failed.
func (c *Catalog) Prices() (read time.Time, err error) { return c.prices.list.Read, c.prices.err }

// PricesAnswered reports whether there is nothing more to wait for, for now.
func (c *Catalog) PricesAnswered() bool {
	return c.prices.err != nil || c.prices.list.Covers(c.regionNames)
}

// Rate prices some goods. The error says why that is not known.
func (c *Catalog) Rate(g price.Goods) (price.Rate, error) {
	rate, err := c.prices.table.Rate(g)
	if err != nil && !c.prices.list.Covers([]string{g.Region}) {
		err = cmp.Or(c.prices.err, fmt.Errorf("the prices of %s have not been read", g.Region))
	}
	return rate, err
}

func (c *Catalog) kindOf(g price.Goods, reservation string) *ledger.Kind {
	rate, _ := c.prices.table.Rate(g) // Unpriced says why
	return &ledger.Kind{Goods: g, Rate: rate, Reservation: reservation}
}

// GroupKind returns what a group's VMs are, or nil until its template has been read.
func (c *Catalog) GroupKind(group *config.Group) *ledger.Kind { return c.groupKinds[group.Name] }

func (c *Catalog) buildGroupKind(group *config.Group) *ledger.Kind {
	key, known := c.machineTypeOf(group)
	if !known {
		return nil
	}
	b := c.specs[group.Name].Blueprint
	return c.kindOf(b.Goods(group.Region, b.Provisioning(), entry(c.machineTypes, key).value), "")
}

// KindOf returns what a VM is that no order of ours accounts for. It has the disks of its table's
// template. If its machine type is none of the config's, that is read, and the next call knows more.
func (c *Catalog) KindOf(table string, vm gce.Ref, machineType string, bought config.Provisioning) *ledger.Kind {
	kinds, spec := []*ledger.Kind{c.groupKinds[table]}, c.specs[table]
	for _, r := range c.ladders[table] {
		if slices.Contains(r.Zones, vm.Zone) {
			kinds = append(kinds, r.Kind)
		}
	}
	for _, kind := range kinds {
		if kind != nil && kind.MachineType == machineType && kind.Provisioning == bought && kind.Region == vm.Region() {
			return kind
		}
	}
	if spec == nil && (c.cfg.Nodeset(table) != nil || slices.ContainsFunc(c.cfg.Groups, func(g *config.Group) bool { return g.Name == table })) {
		return c.kindOf(gce.MachineType{}.Goods(vm.Region(), machineType, bought), "") // its disks are not known yet
	}
	key := machineTypeKey{vm.Project, vm.Zone, machineType}
	read := entry(c.machineTypes, key)
	if !slices.Contains(c.strayTypes, key) {
		c.strayTypes = append(c.strayTypes, key)
	}
	goods := read.value.Goods(vm.Region(), machineType, bought)
	if spec != nil {
		goods.Disks = spec.Blueprint.Goods("", bought, read.value).Disks
	}
	return c.kindOf(goods, "")
}

// Unpriced is a kind of VM whose price is not known.
type Unpriced struct {
	Table string // as in "nodeset gpu"
	price.Goods
	Why error
}

// Outlay is what a config costs for an hour, as far as that is known.
type Outlay struct {
	Standing price.Money // with no job: min_nodes, spares, login VMs and reservations
	Greatest price.Money // with every node on its dearest VM, within max_per_hour
	Fixed    price.Money // login VMs and reservations
	Unpriced []Unpriced
}

// Outlay returns that.
func (c *Catalog) Outlay(now time.Time) (o Outlay) {
	note := func(table string, kind *ledger.Kind) {
		if kind != nil && !kind.Rate.Known {
			_, why := c.Rate(kind.Goods)
			o.Unpriced = append(o.Unpriced, Unpriced{table, kind.Goods, why})
		}
	}
	for _, r := range c.Prepaid() {
		o.Fixed += price.Money(r.VMs) * (r.Rate.Running - r.Rate.Stopped)
	}
	for _, group := range c.cfg.Groups {
		if kind := c.groupKinds[group.Name]; kind != nil {
			o.Fixed += price.Money(len(group.Names)) * kind.Rate.Running
			note("instances "+group.Name, kind)
		}
	}
	o.Standing, o.Greatest = o.Fixed, o.Fixed
	for _, set := range c.cfg.Nodesets {
		ladder := c.ladders[set.Name]
		for _, r := range ladder {
			note("nodeset "+set.Name, r.Kind)
		}
		o.Standing += price.Money(max(set.MinNodes, set.Spares.At(now))) * ladder[0].Adds()
		o.Greatest += price.Money(len(set.Nodes)) * ladder.Dearest()
	}
	if limit := price.Dollars(c.cfg.Cost.MaxPerHour); limit > 0 {
		o.Greatest = min(o.Greatest, max(limit, o.Fixed))
	}
	return o
}

// Adds returns what one more of the rung's VMs adds to the hourly cost. In a reservation whose own cost is known, that is its disks.
func (r *Rung) Adds() price.Money {
	switch {
	case r.Kind == nil:
		return 0
	case r.Reservation != nil:
		return r.Kind.Rate.Stopped
	}
	return r.Kind.Rate.Running
}

// Dearest returns the most that a VM of any rung is known to add.
func (l Ladder) Dearest() (most price.Money) {
	for _, r := range l {
		most = max(most, r.Adds())
	}
	return most
}

// Prepaid is a reservation that the config names, in VMs.
type Prepaid struct {
	Nodeset    string
	VMs, InUse int
	ReadAt     time.Time
	Rate       price.Rate
}

// Prepaid returns those that have been read, by the name that a Kind has for them.
func (c *Catalog) Prepaid() map[string]Prepaid {
	all := map[string]Prepaid{}
	for _, set := range c.cfg.Nodesets {
		for i, r := range c.ladders[set.Name] {
			if r.Reservation == nil || r.Kind == nil || all[r.Kind.Reservation].Nodeset != "" {
				continue
			}
			vms, inUse := r.Reserved()
			all[r.Kind.Reservation] = Prepaid{set.Name, vms, inUse, c.reservationOf(set.Rungs[i]).taken, r.Kind.Rate}
		}
	}
	return all
}

// Reserved returns how many VMs the rung's reservation is billed for now, and how many were in it when it was read.
func (r *Rung) Reserved() (vms, inUse int) {
	info, size := r.Reservation, 1
	if _, chips := r.Spec.Blueprint.Machine().TPU(); info.TPUFamily != "" {
		size = max(1, chips)
	}
	if vms = info.Count; info.Calendar || !info.Ready() {
		vms = info.Assured
	}
	return vms / size, info.InUse / size
}

// LoadPrices follows Load. It takes the daemon's copy, if that can be read and is recent.
func (c *Catalog) LoadPrices(ctx context.Context, cloud *gce.Client) {
	patience := 20 * time.Second
	if c.cfg.Cost.Limited() {
		patience = time.Minute // more depends on them
	}
	if c.PricesRead(ledger.New(c.cfg.Daemon.StateDir).Prices(), nil, time.Now()); c.PricesDue(time.Now()) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		list, err := cloud.Prices(ctx, c.regionNames)
		c.PricesRead(list, err, time.Now())
	}
	c.Build()
}
