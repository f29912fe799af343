package cost

import (
	"maps"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
)

// Hourly is what is being spent now.
type Hourly struct {
	Nodesets map[string]price.Money // and [instances.*] tables
	Total    price.Money
	Unpriced int // VMs
}

// adds returns what a VM adds to the hourly cost. One that is about to run counts as if it did.
func (m *Meter) adds(kind *ledger.Kind, level ledger.Level) price.Money {
	if _, reserved := m.head.Reservations[kind.Reservation]; reserved {
		level = min(level, ledger.Stopped)
	}
	return amountOf(kind.Rate, ledger.Span{Level: level}, ledger.Hour).Cost
}

func (l *life) committed() ledger.Level {
	if l.resting || l.Level == ledger.Gone {
		return l.Level
	}
	return ledger.Running
}

// Hourly counts the VMs that exist, and the reservations.
func (m *Meter) Hourly() Hourly {
	h := Hourly{Nodesets: map[string]price.Money{}}
	for _, l := range m.lives {
		if level := l.committed(); level != ledger.Gone && !l.Kind.Rate.Known {
			h.Unpriced++
		} else if level != ledger.Gone {
			h.Nodesets[l.Nodeset] += m.adds(l.Kind, level)
		}
	}
	for _, r := range m.head.Reservations {
		h.Nodesets[r.Nodeset] += price.Money(r.VMs) * (r.Rate.Running - r.Rate.Stopped)
	}
	for _, cost := range h.Nodesets {
		h.Total += cost
	}
	return h
}

// Committed is Hourly with the VMs that are on order, for a limit. It lacks what has no price, of which it returns a kind.
func (m *Meter) Committed() (total price.Money, unpriced *ledger.Kind) {
	total = m.Hourly().Total
	for _, l := range m.lives {
		if !l.Kind.Rate.Known && l.Kind.Reservation == "" && l.committed() == ledger.Running && (unpriced == nil || l.Kind.MachineType < unpriced.MachineType) {
			unpriced = l.Kind
		}
	}
	for _, o := range m.expected {
		if o.open {
			total += m.adds(o.Kind, ledger.Running)
		}
	}
	return total, unpriced
}

// Adds returns a VM's part of that.
func (m *Meter) Adds(vm gce.Ref) price.Money {
	if l := m.lives[vm.ID]; l != nil {
		return m.adds(l.Kind, l.committed())
	}
	return 0
}

// PerHour returns what a VM costs, with its share of a reservation, which it names.
func (m *Meter) PerHour(vm gce.Ref) (_ price.Money, reservation string, priced bool) {
	l := m.lives[vm.ID]
	if l == nil || !l.Kind.Rate.Known {
		return 0, "", false
	}
	return amountOf(l.Kind.Rate, ledger.Span{Level: l.committed()}, ledger.Hour).Cost, l.Kind.Reservation[strings.LastIndexByte(l.Kind.Reservation, '/')+1:], true
}

// Knows reports whether Committed allows for a VM.
func (m *Meter) Knows(vm gce.Ref) bool { return m.lives[vm.ID] != nil }

// Awaits reports whether it has an order for a name.
func (m *Meter) Awaits(name string) bool { return m.expected[name] != nil && m.expected[name].open }

// MayCost returns what the VM adds that an order which has ended may have left under a name.
func (m *Meter) MayCost(name string) price.Money {
	if o := m.expected[name]; o != nil {
		return m.adds(o.Kind, ledger.Running)
	}
	return 0
}

// Unused returns how many more VMs a reservation has room for, if that is known.
func (m *Meter) Unused(reservation string) (room int, known bool) {
	r, known := m.head.Reservations[reservation]
	return max(0, r.VMs-m.inReservation(reservation, m.now()+2*ledger.Minute)), known
}

// Life returns a copy of a VM's, or nil.
func (m *Meter) Life(vm gce.Ref) *ledger.Life { return m.lives[vm.ID].record() }

// Days returns a copy of what the last days have cost.
func (m *Meter) Days() map[ledger.Day]ledger.Spend { return maps.Clone(m.days) }

// Month is what this month has cost so far, and will have at its end.
type Month struct{ Spent, Forecast price.Money }

// Month forecasts from the last seven days. With less than one to go by, it takes the present hourly cost.
func (m *Meter) Month() (month Month) {
	now, recent := m.now(), price.Money(0)
	start, week := ledger.MonthOf(now, 0), max(ledger.DayOf(now, -7), m.head.Began)
	for day, spend := range m.days {
		if day.Start >= start {
			month.Spent += spend.Cost
		}
		if day.Start >= ledger.DayOf(week, 0) {
			recent += spend.Cost
		}
	}
	hours := (m.head.Through - week).Hours()
	if hours < 24 {
		recent, hours = m.Hourly().Total, 1
	}
	month.Forecast = month.Spent + price.Money(float64(recent)/hours*(ledger.MonthOf(now, 1)-now).Hours())
	return month
}
