package cost

import (
	"cmp"
	"maps"
	"math"

	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
)

// chargeReservations charges each in full, as it last stood. Its VMs then take their part from it.
func (m *Meter) chargeReservations(through millis) {
	next := map[string]ledger.Prepaid{}
	if !m.catalog.ReservationsKnown() {
		maps.Copy(next, m.head.Reservations)
	}
	for name, r := range m.catalog.Prepaid() {
		others := max(0, r.InUse-m.inReservation(name, ledger.At(r.ReadAt)))
		next[name] = ledger.Prepaid{Nodeset: r.Nodeset, Since: cmp.Or(m.head.Reservations[name].Since, m.head.Through), VMs: max(0, r.VMs-others), Rate: r.Rate}
	}
	for name, r := range next {
		if before, known := m.head.Reservations[name]; known && before.Rate.Known {
			r = before
		}
		eachHour(m.head.Through, through, func(from, until millis) { m.chargeUnused(r, r.Rate, from, millis(r.VMs)*(until-from)) })
	}
	m.head.Reservations = next
}

func (m *Meter) chargeUnused(r ledger.Prepaid, rate price.Rate, at, length millis) {
	a := ledger.Amount{Cost: price.Money(math.Round(float64(rate.Running-rate.Stopped) * length.Hours())), Time: length}
	if !rate.Known {
		a.Unpriced = length
	}
	m.charge(ledger.Key{Period: ledger.HourOf(at), Nodeset: r.Nodeset, Use: ledger.Reservation}, a)
}

// takeFromReservation also drops the VM's bounds: whether it ran changes nothing of the total.
func (m *Meter) takeFromReservation(r ledger.Prepaid, l *life, span ledger.Span, from, until millis, a *ledger.Amount) {
	disks := amountOf(price.Rate{Known: true, Running: l.Kind.Rate.Stopped, Suspended: l.Kind.Rate.Stopped, Stopped: l.Kind.Rate.Stopped}, span, until-from)
	if a.Less, a.More = disks.Less, disks.More; span.Level == ledger.Running {
		m.chargeUnused(r, l.Kind.Rate, from, from-until)
	}
}

// inReservation counts our VMs that a read of a reservation at some time may have counted.
func (m *Meter) inReservation(name string, at millis) (count int) {
	for _, l := range m.lives {
		if l.Kind.Reservation == name && l.Created <= at+ledger.Minute && (l.Level != ledger.Gone || l.known() >= at-ledger.Minute) {
			count++
		}
	}
	for _, o := range m.expected {
		if o.Kind.Reservation == name {
			count++
		}
	}
	return count
}
