// Package spending keeps to max_per_hour and monthly_budget. Slurm is kept from the nodes whose VMs there
// is no money for, so that jobs wait in its queue. What gets past that waits for its VM. It makes no call and reads no clock.
package spending

import (
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/cost"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/upkeep"
)

// The budget is near once this much of it is spent, or half as much if the forecast is above it.
const nearBudget, halfBudget = 0.8, 0.5

// Limits is what is known of them. It is not safe for concurrent use.
type Limits struct {
	fleet    *fleet.Fleet
	catalog  *catalog.Catalog
	meter    *cost.Meter
	upkeep   *upkeep.Upkeep
	problems *problem.Set

	unsureSince map[string]time.Time // whether a node has a VM
	holdsBack   bool                 // some node is capped, or waits for money
	due         bool                 // the waiting jobs are to be read
	wishes      []*wish              // of the first jobs that wait, in their order
	offers      map[slurm.JobID]*offers
	reserved    map[string][]string // the site's own reservations, by node
	waiting     map[slurm.JobID]string
}

// New has no node capped.
func New(f *fleet.Fleet, c *catalog.Catalog, m *cost.Meter, u *upkeep.Upkeep, problems *problem.Set) *Limits {
	return &Limits{fleet: f, catalog: c, meter: m, upkeep: u, problems: problems, unsureSince: map[string]time.Time{}}
}

// Apply reports whether there is a limit to keep to.
func (l *Limits) Apply() bool { return l.fleet.Config.Cost.Limited() && l.fleet.Mode != fleet.Preview }

// HoldsBack reports whether a job may be waiting for a limit.
func (l *Limits) HoldsBack() bool { return l.holdsBack }

// Why returns what a job was last found to wait for, or "".
func (l *Limits) Why(job slurm.JobID) string { return l.waiting[job] }

// TakeDue reports whether Waiting is to be called, which the caller then does.
func (l *Limits) TakeDue() (due bool) {
	due, l.due = l.due, false
	return due
}

// Review caps the nodes that there is no money for, and says why the others wait.
func (l *Limits) Review(isSync bool) {
	f := l.fleet
	if l.due = l.due || isSync; isSync {
		l.report()
	}
	if !l.Apply() && !l.holdsBack {
		return
	}
	p, capped := &Purse{}, map[*fleet.Node]bool{}
	if l.Apply() {
		if p = l.Purse(); !p.known {
			return
		}
		capped = p.capped()
	}
	holdsBack := len(capped)+len(p.refused) > 0
	if l.due = l.due || holdsBack && !l.holdsBack; !holdsBack || !l.Apply() {
		l.wishes = nil
		l.vacate(nil)
	}
	l.holdsBack, f.CapsKnown = holdsBack, true
	for _, n := range f.All() {
		var why *string
		if r := p.refused[n]; r != nil && (n.Resuming() || n.Group != nil) {
			why = &r.why
		}
		n.Cap(capped[n])
		l.due = n.SetRefusal(why) || l.due
	}
}

// report raises the problems that need no word of the jobs.
func (l *Limits) report() {
	var unpriced, near, spent error
	if l.Apply() && l.meter.Loaded() {
		budget, month := price.Dollars(l.fleet.Config.Cost.MonthlyBudget), l.meter.Month()
		share := float64(month.Spent) / float64(max(1, budget))
		switch standing := fmt.Errorf("this month has cost %s of monthly_budget's %s", month.Spent, budget); {
		case budget == 0:
		case share >= 1:
			spent = fmt.Errorf("%w, so no VM is bought until %s", standing, l.monthEnd())
		case share >= nearBudget, share >= halfBudget && month.Forecast > budget:
			near = fmt.Errorf("%w, and the forecast is %s", standing, month.Forecast)
		}
		if all := l.catalog.Outlay(l.fleet.Now).Unpriced; len(all) > 0 && l.catalog.PricesAnswered() && !slices.ContainsFunc(all, func(u catalog.Unpriced) bool { return u.CPUs == 0 }) {
			unpriced = fmt.Errorf("%s: %s", all[0].Table, l.noPrice(all[0].Goods))
		}
	}
	l.problems.Check(problem.Unpriced, unpriced)
	l.problems.Check(problem.BudgetNear, near)
	l.problems.Check(problem.BudgetSpent, spent)
}

func (l *Limits) monthEnd() string {
	year, month, _ := l.fleet.Now.Local().Date()
	return time.Date(year, month+1, 1, 0, 0, 0, 0, time.Local).Format(time.DateOnly)
}

func (l *Limits) noPrice(g price.Goods) string {
	if g.MachineType == "" {
		return "a price is not known, since the instance template has not been read"
	}
	_, why := l.catalog.Rate(g)
	return fmt.Sprintf("the price of a %s %s is not known: %v; [cost.prices] lacks %s", g.Provisioning, g.MachineType, why, g.Line())
}
