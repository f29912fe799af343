package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
)

// costGauges are absent until the daemon is in charge, and has read its ledger.
type costGauges struct{ hourly, unpriced, month, forecast, limit, prices *prometheus.Desc }

func newCostGauges() costGauges {
	return costGauges{
		hourly:   describe("cost_dollars_per_hour", "Estimated hourly cost of the VMs and reservations that exist now.", "nodeset"),
		unpriced: describe("unpriced_vms", "VMs whose price is not known, and which the costs leave out."),
		month:    describe("cost_month_dollars", "Estimated cost of this month so far."),
		forecast: describe("cost_month_forecast_dollars", "What this month will have cost if it goes on like the last seven days."),
		limit:    describe("cost_limit_dollars", "The limits in the config; 0 is none.", "limit"),
		prices:   describe("prices_last_success_timestamp_seconds", "When Google's prices were last read; 0 is never."),
	}
}

func (g costGauges) all() []*prometheus.Desc {
	return []*prometheus.Desc{g.hourly, g.unpriced, g.month, g.forecast, g.limit, g.prices}
}

func (g costGauges) collect(c *control.Spending, gauge func(*prometheus.Desc, float64, ...string)) {
	if c == nil {
		return
	}
	for name, cost := range c.Tables {
		gauge(g.hourly, cost, name)
	}
	gauge(g.unpriced, float64(c.UnpricedVMs))
	gauge(g.month, c.Month)
	gauge(g.forecast, c.Forecast)
	gauge(g.limit, c.MaxPerHour, "max_per_hour")
	gauge(g.limit, c.MonthlyBudget, "monthly_budget")
	gauge(g.prices, float64(max(0, c.PricesRead.Unix())))
}
