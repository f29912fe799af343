package status

import (
	"cmp"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/cost"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
)

// spendingOf is nil until the ledger has been read.
func spendingOf(c *reconcile.Cluster) *control.Spending {
	if !c.Meter.Loaded() {
		return nil
	}
	cfg, hourly, month, outlay := c.Fleet.Config, c.Meter.Hourly(), c.Meter.Month(), c.Catalog.Outlay(c.Fleet.Now)
	s := &control.Spending{
		Currency: price.Currency, PerHour: hourly.Total.Dollars(), Tables: map[string]float64{}, UnpricedVMs: hourly.Unpriced, Caveat: price.Caveat,
		Month: month.Spent.Dollars(), Forecast: month.Forecast.Dollars(), MaxPerHour: cfg.Cost.MaxPerHour, MonthlyBudget: cfg.Cost.MonthlyBudget,
		Outlay: control.Outlay{Standing: outlay.Standing.Dollars(), Greatest: outlay.Greatest.Dollars(), Partial: len(outlay.Unpriced) > 0},
	}
	for _, set := range cfg.Nodesets {
		s.Tables[set.Name] = 0
	}
	for name, amount := range hourly.Nodesets {
		s.Tables[name] = amount.Dollars()
	}
	var err error
	if s.PricesRead, err = c.Catalog.Prices(); err != nil {
		s.PricesError = err.Error()
	}
	return s
}

// Days returns what the last ones have cost, in order, for the page.
func Days(m *cost.Meter) (days []control.DaySpend) {
	for day, spend := range m.Days() {
		days = append(days, control.DaySpend{Day: day.Start.Time(), Nodeset: day.Nodeset, Cost: spend.Cost.Dollars(), NoJob: (spend.Cost - spend.Jobs).Dollars()})
	}
	slices.SortFunc(days, func(a, b control.DaySpend) int {
		return cmp.Or(a.Day.Compare(b.Day), cmp.Compare(a.Nodeset, b.Nodeset))
	})
	return days
}

func describeLives(lives []ledger.Life) (described []control.VMLife) {
	for _, l := range lives {
		if l.Level == ledger.Gone && l.Started == 0 && l.Spent.Cost == 0 {
			continue // a list has shown it while its create was failing
		}
		d := control.VMLife{
			Zone: l.VM.Zone, MachineType: l.Kind.MachineType, Provisioning: string(l.Kind.Provisioning), Created: l.Created.Time(), Cost: l.Spent.Cost.Dollars(), Jobs: l.Jobs,
		}
		if l.Level == ledger.Gone {
			d.Ended = l.Charged.Time()
		}
		if l.Kind.Rate.Known {
			d.PerHour = new(l.Kind.Rate.Running.Dollars())
		}
		described = append(described, d)
	}
	return described
}
