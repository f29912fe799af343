package cost

import (
	"cmp"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
)

type millis = ledger.Millis

const (
	// Google bills each run for at least this long.
	minimum = ledger.Minute
	// clockError is how far a time of the cloud's can be off, once it is put on our clock.
	clockError = 2 * ledger.Second
	// No VM is repaired or started, and runs again, in less than this.
	quickestStart = 20 * ledger.Second
)

// life turns what is seen of a VM into spans. What lies between two sightings that differ is charged at the
// lower level, and the higher is its bound.
type life struct {
	ledger.Life
	deleting bool   // by a call of ours, whose outcome will say when
	removed  bool   // by that
	resting  bool   // it has stopped, and will not start by itself
	misses   uint8  // lists in a row that have lacked it
	halted   millis // when it is seen to have stopped during that delete
	seenAt   millis // when the last read began whose word on its state was taken
	shownAt  millis // and the last that showed it at all
}

// known returns up to when it has spans.
func (l *life) known() millis {
	if len(l.Spans) == 0 {
		return l.Charged
	}
	return l.Spans[len(l.Spans)-1].Until
}

func (l *life) at(stamp gce.Stamp) millis {
	if stamp == 0 {
		return 0
	}
	return millis(stamp) - l.Lead
}

func (l *life) extend(until millis, low, level, high ledger.Level) {
	span, last := ledger.Span{Until: until, Low: low, Level: level, High: high}, len(l.Spans)-1
	if until <= l.known() {
		return
	}
	if last >= 0 && l.Spans[last] == (ledger.Span{Until: l.known(), Low: low, Level: level, High: high}) {
		l.Spans[last] = span
	} else {
		l.Spans = append(l.Spans, span)
	}
}

func (l *life) stay(until millis) { l.extend(until, l.Level, l.Level, l.Level) }

// cut takes back what a read has seemed to show beyond a time, as the clocks may differ.
func (l *life) cut(at millis) {
	if i := slices.IndexFunc(l.Spans, func(s ledger.Span) bool { return s.Until > at }); i >= 0 {
		l.Spans = l.Spans[:i+1]
		l.Spans[i].Until = max(at, l.Charged)
	}
}

func levelOf(status gce.Status) ledger.Level {
	switch status {
	case gce.Running, "PENDING_STOP":
		return ledger.Running
	case gce.Suspended, "SUSPENDING":
		return ledger.Suspended
	}
	return ledger.Stopped
}

// see takes a read that began at one time and has ended at another. It reports whether the VM has changed.
func (l *life) see(status gce.Status, usage gce.Usage, began, now millis) (changed bool) {
	level, started, stopped := levelOf(status), l.at(usage.Started), l.at(usage.Stopped)
	if level == ledger.Running {
		started = cmp.Or(started, l.Started, l.Created)
	} else if !status.Halted() && status != gce.Repairing {
		started = l.Started // it is about to start
	}
	if began >= l.shownAt {
		l.shownAt, l.misses = began, 0
	}
	missesTheStop := started == l.Started && l.Started < l.Stopped && stopped < l.Stopped
	if started < l.Started || missesTheStop || began < l.seenAt || usage.Started == 0 && level != ledger.Running && began < l.Started+clockError {
		return false // a later read has overtaken this one
	}
	changed = started > l.Started || level != l.Level || stopped > l.Stopped
	if l.seenAt, l.resting = began, status.Halted(); started > l.Started {
		l.start(started, stopped)
	}
	switch {
	case level == l.Level:
		l.stay(began)
	case level < l.Level && l.deleting && status != gce.Repairing: // which no delete causes
		if l.Level == ledger.Running && stopped > l.Started {
			l.halted = stopped
		}
		return false
	case l.Level == ledger.Running && stopped > l.Started:
		l.cut(stopped)
		l.endRun(stopped, stopped, stopped, level, false)
		l.extend(began, ledger.Stopped, level, ledger.Suspended)
	case l.Level == ledger.Running:
		l.endRun(l.known(), l.known(), now, level, false)
	default:
		l.extend(now, min(level, l.Level), min(level, l.Level), max(level, l.Level))
	}
	l.Level, l.Stopped = level, max(l.Stopped, stopped)
	return changed
}

// start begins a run. Only the last start and stop show, so a new stop may hide other runs.
func (l *life) start(started, stopped millis) {
	switch l.cut(started); {
	case l.Level == ledger.Running:
		l.endRun(l.known(), l.known(), started, ledger.Stopped, false)
		l.bill([3]millis{2: minimum})
	case stopped > l.Stopped:
		l.extend(started, ledger.Stopped, ledger.Stopped, ledger.Running)
		l.bill([3]millis{2: minimum})
	default:
		l.extend(started, min(l.Level, ledger.Stopped), l.Level, max(l.Level, ledger.Stopped))
	}
	l.Started, l.Level = started, ledger.Running
}

// endRun ends the present run at some time from earliest to latest, and charges it as if at counted.
func (l *life) endRun(earliest, counted, latest millis, after ledger.Level, byUs bool) {
	l.stay(earliest)
	l.extend(counted, min(after, ledger.Stopped), ledger.Running, ledger.Running)
	l.extend(latest, min(after, ledger.Stopped), min(after, ledger.Stopped), ledger.Running)
	rest := func(end millis) millis { return max(0, l.Started+minimum-end) }
	// A run that ends early is billed its minimum, and then may be suspended, which costs on top.
	extra := [3]millis{rest(earliest), rest(counted), rest(earliest)}
	if earliest != latest {
		extra[0], extra[2] = extra[0]-clockError, extra[2]+clockError
	}
	if l.mayBeFree(earliest) {
		l.waive(!byUs)
		if extra[0] = 0; !byUs {
			extra[1] = 0
		}
	}
	l.bill(extra)
}

// mayBeFree reports whether Google would bill nothing for the run, had it preempted the VM at some time.
func (l *life) mayBeFree(end millis) bool {
	return l.Kind.Provisioning == config.Spot && end < l.Started+minimum+clockError
}

// waive lowers the present run to its disks: as a bound, or as charged too.
func (l *life) waive(charged bool) {
	for i := range l.Spans {
		if s := &l.Spans[i]; s.Until > l.Started {
			if s.Low = min(s.Low, ledger.Stopped); charged {
				s.Level = min(s.Level, ledger.Stopped)
			}
		}
	}
}

func (l *life) bill(extra [3]millis) {
	if extra != [3]millis{} {
		l.Spans = append(l.Spans, ledger.Span{Until: l.known(), Extra: extra})
	}
}

// boundRun allows for the minimum of a run that has begun since the last sighting, if one can have.
// It returns the highest level that the VM can have had.
func (l *life) boundRun(until millis) ledger.Level {
	underWay := l.Level != ledger.Running && !l.resting
	if !underWay && until-max(l.known(), l.seenAt)+clockError < quickestStart {
		return l.Level
	}
	l.bill([3]millis{2: minimum})
	return ledger.Running
}

// vanish ends the life at some time since it was last seen.
func (l *life) vanish(now millis) {
	if high := l.boundRun(now); l.Level == ledger.Running {
		l.endRun(l.known(), l.known(), now, ledger.Gone, false)
	} else {
		l.extend(now, ledger.Gone, ledger.Gone, high)
	}
	l.end()
}

// unmade ends the life of a VM that lists have shown while the cloud tried in vain to make it.
func (l *life) unmade(now millis) {
	l.extend(now, ledger.Gone, ledger.Gone, ledger.Stopped)
	for i := range l.Spans {
		l.Spans[i].Level = ledger.Gone
	}
	l.end()
}

// end follows the last span. A VM that was never seen to run may never have had its disks.
func (l *life) end() {
	for i := 0; l.Started == 0 && i < len(l.Spans); i++ {
		l.Spans[i].Low = ledger.Gone
	}
	l.Level = ledger.Gone
}

// deleted ends the life by our delete. The VM is taken to have stayed as it was until that began.
func (l *life) deleted(t gce.Teardown, now millis) {
	began, ended := l.at(t.Began), l.at(t.Ended)
	switch {
	case l.Level == ledger.Running && l.halted != 0:
		began = min(l.halted, cmp.Or(began, now))
		l.cut(began)
		l.endRun(began, began, began, ledger.Stopped, began+ledger.Second > l.at(t.Began))
		l.extend(cmp.Or(l.at(t.Began), now), ledger.Gone, ledger.Stopped, ledger.Suspended)
	case began == 0:
		l.vanish(now)
		return
	case l.Level == ledger.Running:
		l.cut(began)
		l.boundRun(began)
		l.endRun(min(l.known(), began), began, began, ledger.Gone, true)
	case !l.resting:
		l.extend(began, ledger.Stopped, ledger.Stopped, l.boundRun(began))
	default:
		l.extend(began, ledger.Gone, l.Level, l.boundRun(began))
	}
	l.extend(ended, ledger.Gone, ledger.Stopped, ledger.Stopped)
	if ended == 0 {
		l.extend(now, ledger.Gone, ledger.Stopped, ledger.Stopped)
	}
	l.end()
}

// steady reports whether all that is not charged yet is certain, and at the present level.
func (l *life) steady() bool {
	return len(l.Spans) == 0 || len(l.Spans) == 1 && l.Spans[0] == ledger.Span{Until: l.known(), Low: l.Level, Level: l.Level, High: l.Level}
}

// amountOf prices some time at a span's levels.
func amountOf(rate price.Rate, s ledger.Span, length millis) (a ledger.Amount) {
	if s.Level == ledger.Running {
		a.Time = length
	}
	hourly := func(level ledger.Level) price.Money {
		return [...]price.Money{0, rate.Stopped, rate.Suspended, rate.Running}[min(level, ledger.Running)]
	}
	if !rate.Known && s.Level != ledger.Gone {
		a.Unpriced = length
	}
	a.Cost = hourly(s.Level).For(length.Duration())
	a.Less, a.More = a.Cost-hourly(s.Low).For(length.Duration()), hourly(s.High).For(length.Duration())-a.Cost
	return a
}
