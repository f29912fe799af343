package cost

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	// The books wait this long for the jobs, or for prices, and then go on without.
	patience = 5 * ledger.Minute
	// A VM that is not up yet is charged once it is known whether that was a boot or a failed start, or after this long.
	bootPatience = 15 * ledger.Minute
	maxJobsNamed = 20
)

// Settle charges each VM as far as it has been seen, up to shortly before a sync began: by the cloud's clock, a delete that follows may be earlier.
func (m *Meter) Settle(began time.Time) {
	if !m.Loaded() || !m.catalog.PricesAnswered() && m.fleet.Now.Sub(m.fleet.Listening) < patience.Duration() {
		return
	}
	through := ledger.At(began) - clockError
	if known := m.jobs.knownUntil(); m.NeedsJobs() && through-max(known, ledger.At(m.fleet.Listening)) < patience {
		through = min(through, known)
	}
	// A job that starts just now is dated from the start of its second.
	if through -= through % ledger.Second; through <= m.head.Through {
		return
	}
	if !m.resumed {
		m.boundOtherTerms(through)
	}
	m.chargeReservations(through)
	earliest := through
	for _, l := range m.lives {
		if len(l.Spans) > 0 {
			earliest = min(earliest, l.Charged)
		}
	}
	runs := m.jobs.byNode(earliest)
	for id, l := range m.lives {
		if l.Level != ledger.Gone || len(l.Spans) > 0 {
			m.settle(l, runs[l.VM.Name], through)
		} else if l.Charged < m.head.Listed-listLag-clockError { // until then a stale list could open it anew
			delete(m.lives, id)
			m.unsaved.lives[id] = true
		}
	}
	m.forgetOrders()
	m.jobs.forget(through - runsKeptFor)
	maps.DeleteFunc(m.days, func(day ledger.Day, _ ledger.Spend) bool {
		return day.Start < ledger.DayOf(through, -ledger.RecentDays)
	})
	m.count()
	// An idle cluster need not write at each sync. After a restart, the same is charged again from the last head.
	m.unsaved.settled = m.unsaved.settled || len(m.unsaved.charges) > 0 || through/ledger.Hour != m.head.Through/ledger.Hour || m.fleet.HasBackup
	m.head.Through, m.resumed = through, true
}

// boundOtherTerms allows for the VMs that another controller's daemon has made and deleted.
func (m *Meter) boundOtherTerms(through millis) {
	if !m.fleet.HasBackup || m.head.Through == m.head.Began && m.head.Sequence <= 1 && through-m.head.Began < ledger.Minute {
		return
	}
	for _, set := range m.fleet.Config.Nodesets {
		most := price.Money(len(set.Nodes)) * m.catalog.Ladder(set.Name).Dearest()
		eachHour(m.head.Through, through, func(from, until millis) {
			m.charge(ledger.Key{Period: ledger.HourOf(from), Nodeset: set.Name, Use: ledger.Unseen}, ledger.Amount{More: most.For((until - from).Duration())})
		})
	}
}

func eachHour(from, until millis, visit func(from, until millis)) {
	for from < until {
		end := min(until, ledger.HourOf(from)+ledger.Hour)
		visit(from, end)
		from = end
	}
}

func (m *Meter) settle(l *life, runs []*run, through millis) {
	n, until, before := m.fleet.Node(l.VM.Name), through, l.Charged
	m.noteUp(l, n, runs)
	use := m.useOf(l, n)
	starting := l.Up == 0 && use != ledger.Login && use != ledger.Held && l.Level != ledger.Gone && (through-l.Created < bootPatience || n != nil && n.Starting())
	unread := !l.Kind.Rate.Known && l.Kind.CPUs == 0 && through-l.Charged < bootPatience // its machine type, that is
	if starting = starting || unread; starting {
		until = l.Charged
	} else if l.Level == ledger.Running && l.mayBeFree(l.known()) {
		until = min(until, l.Started)
	} else if l.Level == ledger.Running {
		until = min(until, l.known()-clockError)
	}
	if l.Spent == (ledger.Amount{}) {
		l.Use = use
	}
	for len(l.Spans) > 0 && !starting {
		span := l.Spans[0]
		eachHour(l.Charged, min(span.Until, until), func(from, until millis) { m.chargeSpan(l, n, runs, span, from, until) })
		if l.Charged = max(l.Charged, min(span.Until, until)); span.Until > until {
			break
		}
		m.chargeExtra(l, span)
		l.Spans = l.Spans[1:]
	}
	if l.Level == ledger.Gone && len(l.Spans) == 0 {
		l.Spans, m.unsaved.ended = nil, append(m.unsaved.ended, l.record())
		m.changed(l)
		return
	}
	if m.reprice(l); use != l.Use {
		l.Use = use
		m.changed(l)
	}
	follows := l.Charged == through && l.steady()
	if follows != l.Follows || !follows && l.Charged != before {
		l.Follows, m.unsaved.lives[l.VM.ID] = follows, true
	}
}

// noteUp takes the earliest sign that the VM has joined Slurm.
func (m *Meter) noteUp(l *life, n *fleet.Node, runs []*run) {
	if l.Up != 0 || l.Started == 0 {
		return
	}
	var signs []millis
	for _, r := range runs {
		if r.begun {
			signs = append(signs, r.start)
		}
	}
	if n != nil && n.LastView().Joined != 0 && !n.LastView().Booting() {
		signs = append(signs, ledger.At(n.LastView().Joined.Time()))
	}
	signs = slices.DeleteFunc(signs, func(at millis) bool { return at < l.Started-clockError || l.Level != ledger.Running && at > l.known() })
	if len(signs) == 0 && n != nil && n.Boot().VM == l.VM && n.Boot().Registered {
		signs = append(signs, max(m.head.Through, l.Charged))
	}
	if len(signs) > 0 {
		l.Up = slices.Min(signs)
		m.changed(l)
	}
}

// useOf says what a VM's time is for when no job has it.
func (m *Meter) useOf(l *life, n *fleet.Node) ledger.Use {
	switch {
	case l.Use == ledger.Login, l.Level == ledger.Gone, n == nil:
		return l.Use
	case n.Has(func(vm fleet.VM) bool { return vm.Ref == l.VM && (vm.Held || vm.Protected) }) && !n.LastView().Active():
		return ledger.Held
	case n.IsSpare() && !n.Static:
		return ledger.Spare
	}
	return ledger.Idle
}

// chargeSpan charges a part of a span that lies within one hour.
func (m *Meter) chargeSpan(l *life, n *fleet.Node, runs []*run, span ledger.Span, from, until millis) {
	for _, edge := range [...]millis{l.Up, m.jobs.since, m.jobs.readAt} {
		if from < edge && edge < until {
			m.chargeSpan(l, n, runs, span, from, edge)
			m.chargeSpan(l, n, runs, span, edge, until)
			return
		}
	}
	key, rest := ledger.Key{Period: ledger.HourOf(from), Nodeset: l.Nodeset, Use: m.useAt(l, from)}, amountOf(l.Kind.Rate, span, until-from)
	if l.Kind.Rate.Whole && span.Level != ledger.Running && span.Level != ledger.Gone && key.Use == ledger.Held {
		rest.Unpriced = until - from // the config prices only a VM that runs
	}
	if prepaid, reserved := m.head.Reservations[l.Kind.Reservation]; reserved && from >= prepaid.Since {
		m.takeFromReservation(prepaid, l, span, from, until, &rest)
	}
	if span.Level == ledger.Running && l.Up != 0 && from >= l.Up && len(runs) > 0 {
		whole, claims := rest, make([]claim, len(runs))
		for i, r := range runs {
			if r.start >= l.Up-clockError { // or else it only waited for the VM
				claims[i] = claim{r.start, cmp.Or(r.end, m.jobs.readAt), r.shareOf(l.VM.Name, m.sizeOf(n))}
			}
		}
		for i, part := range divide(claims, from, until) {
			if part <= 0 {
				continue
			}
			share := ledger.Amount{
				Cost: min(rest.Cost, price.Money(math.Round(float64(whole.Cost)*part))),
				Time: min(rest.Time, millis(math.Round(float64(whole.Time)*part))), Unpriced: min(rest.Unpriced, millis(math.Round(float64(whole.Unpriced)*part))),
			}
			rest.Cost, rest.Time, rest.Unpriced = rest.Cost-share.Cost, rest.Time-share.Time, rest.Unpriced-share.Unpriced
			m.chargeVM(l, ledger.Key{Period: key.Period, Nodeset: l.Nodeset, Job: runs[i].job}, share)
			if ref := runs[i].job.Ref; len(l.Jobs) < maxJobsNamed && !slices.Contains(l.Jobs, ref) {
				l.Jobs = append(l.Jobs, ref)
				m.changed(l)
			}
		}
	}
	m.chargeVM(l, key, rest)
}

// sizeOf returns what jobs can have of a node.
func (m *Meter) sizeOf(n *fleet.Node) (size slurm.Part) {
	if n == nil {
		return size
	}
	seen := n.Seen().Size
	if size = (slurm.Part{CPUs: seen.CPUs - int(n.LastView().SpecCPUs), GPUs: seen.GPUs}); m.fleet.Slurm.SchedulesMemory {
		size.Memory = seen.Memory
	}
	return size
}

func (m *Meter) useAt(l *life, at millis) ledger.Use {
	switch {
	case l.Use == ledger.Login, l.Use == ledger.Held:
		return l.Use
	case at < l.Up:
		return ledger.Boot
	case at < m.jobs.since, at >= m.jobs.readAt:
		return ledger.Unseen
	case l.Up == 0:
		return ledger.FailedStart
	}
	return l.Use
}

// chargeExtra bills a minimum, which a reservation has not.
func (m *Meter) chargeExtra(l *life, span ledger.Span) {
	if _, reserved := m.head.Reservations[l.Kind.Reservation]; span.Extra == [3]millis{} || reserved {
		return
	}
	cost := func(length millis) price.Money {
		return (l.Kind.Rate.Running - l.Kind.Rate.Stopped).For(length.Duration())
	}
	least, charged, most := cost(span.Extra[0]), cost(span.Extra[1]), cost(span.Extra[2])
	m.chargeVM(l, ledger.Key{Period: ledger.HourOf(span.Until), Nodeset: l.Nodeset, Use: m.useAt(l, span.Until-1)}, ledger.Amount{Cost: charged, Less: charged - least, More: most - charged})
}

func (m *Meter) chargeVM(l *life, key ledger.Key, a ledger.Amount) {
	l.Spent = l.Spent.Plus(a)
	m.charge(key, a)
}

func (m *Meter) charge(key ledger.Key, a ledger.Amount) {
	if a == (ledger.Amount{}) {
		return
	}
	if key.Use != ledger.Unseen && a.Cost == 0 && a.Time == 0 && a.Unpriced == 0 {
		key.Use, key.Job = ledger.Unseen, ledger.Job{} // it is only a bound
	}
	m.unsaved.charges[key] = m.unsaved.charges[key].Plus(a)
	if key.Job = (ledger.Job{}); m.uncounted == nil {
		m.uncounted = map[ledger.Key]ledger.Amount{}
	}
	m.uncounted[key] = m.uncounted[key].Plus(a)
}

// count passes a settlement's charges on to the days and the metrics.
func (m *Meter) count() {
	for key, a := range m.uncounted {
		day := ledger.Day{Start: ledger.DayOf(key.Period, 0), Nodeset: key.Nodeset}
		m.days[day] = m.days[day].Plus(key.Use, a.Cost)
		if m.owed[[2]string{key.Nodeset, key.Use.String()}] += a.Cost; a.Unpriced > 0 {
			m.fleet.Measure(fleet.UnpricedTime, a.Unpriced.Duration().Seconds(), key.Nodeset)
		}
	}
	for labels, cost := range m.owed {
		if cost > 0 {
			m.fleet.Measure(fleet.Cost, cost.Dollars(), labels[:]...)
			delete(m.owed, labels)
		}
	}
	m.uncounted = nil
}
