package spending

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Never is in the words for a job that no wait can help.
const Never = "can never start"

// Only so many of the waiting jobs have nodes picked for them. The others share what those leave.
const mostWishes = 100

// Waiting takes the pending jobs that lack nodes, and Slurm's reservations. It returns the jobs that wait for a limit,
// and the jobs to hold: a heterogeneous one that can never start would keep Slurm from all behind it.
func (l *Limits) Waiting(waiters []slurm.Waiter, reservations []slurm.Reservation) (limited []slurm.JobID, held []slurm.Notice) {
	l.waiting, l.reserved = map[slurm.JobID]string{}, map[string][]string{}
	for _, r := range slices.DeleteFunc(reservations, slurm.Reservation.Ours) {
		for _, name := range r.Nodes {
			l.reserved[name] = append(l.reserved[name], r.Name)
		}
	}
	var p *Purse
	if l.Apply() && l.holdsBack {
		p = l.Purse()
	}
	if p == nil || !p.known {
		l.problems.Resolve(problem.SpendingLimit)
		return nil, nil
	}
	from := pools{p, map[string]*pool{}}
	waiters = slices.DeleteFunc(waiters, func(w slurm.Waiter) bool {
		why, least := from.judge(w)
		hopeless := least > max(0, p.ceiling)
		if why != "" && hopeless {
			why = fmt.Sprintf("job %s "+Never+": its VMs cost at least %s an hour, and max_per_hour leaves jobs %s", w.ID, least, max(0, p.ceiling))
		}
		for i := 0; why != "" && i < len(w.Needs); i++ {
			if job := w.Needs[i].Job; hopeless && len(w.Needs) > 1 {
				held = append(held, slurm.Notice{Job: job, Hold: true, Text: fleet.SlurmReason(fleet.SpendingLimit, why+"; it is held until "+slurm.ReleaseRemark)})
			} else {
				l.waiting[job] = why
			}
		}
		return why == "" || hopeless
	})
	l.plan(from, waiters)
	l.reportWaits(p)
	l.Review(false)
	return slices.Collect(maps.Keys(l.waiting)), held
}

// plan picks the jobs' nodes, and those that make way for the first which lacks money.
func (l *Limits) plan(from pools, waiters []slurm.Waiter) {
	now, before, t := l.fleet.Now, l.offers, from.till()
	for _, w := range l.wishes {
		before[w.job].note(w, now)
	}
	l.offers, l.wishes = map[slurm.JobID]*offers{}, nil
	var later []slurm.Waiter
	waiters = slices.DeleteFunc(waiters, func(w slurm.Waiter) bool {
		had := before[w.ID]
		if had != nil {
			l.offers[w.ID] = had
		}
		if had == nil || !now.Before(had.passedOver) {
			return false
		}
		later = append(later, w)
		return true
	})
	waiters = append(waiters, later...)

	var going []*fleet.Node
	saving := from.short != nil
	if saving && !from.stopped {
		going, _ = t.makeWay(&wish{nodes: from.short.nodes, spare: len(from.short.nodes)}, from.shortBy)
	}
	pick := picker{from, map[*fleet.Node]bool{}}
	for _, waiter := range waiters[:min(len(waiters), mostWishes)] {
		if l.offers[waiter.ID] == nil {
			l.offers[waiter.ID] = &offers{nodes: map[*fleet.Node]bool{}, sets: map[*config.Nodeset]int{}}
		}
		w, money := pick.wishOf(waiter, l.offers[waiter.ID]), t.money
		if len(w.nodes) == 0 {
			clear(l.offers[waiter.ID].nodes) // it has been offered them all
		}
		if lack := t.serve(w); lack > 0 && !saving && !from.stopped {
			if going, saving = t.makeWay(w, lack); !saving { // it must not keep the others waiting
				going, t.money = nil, money
				continue
			}
		}
		l.wishes = append(l.wishes, w)
	}
	l.vacate(going)
}

func (l *Limits) vacate(going []*fleet.Node) {
	goes := map[*fleet.Node]bool{}
	for _, n := range going {
		goes[n] = true
	}
	for _, n := range l.fleet.All() {
		n.Vacate(goes[n])
	}
}

func (l *Limits) reportWaits(p *Purse) {
	var lines, unbought []string
	for _, n := range l.fleet.All() {
		r := p.refused[n]
		if r != nil && (n.Static || n.Group != nil) {
			unbought = append(unbought, n.Name)
		}
		for i := 0; r != nil && i < len(n.Jobs()); i++ {
			l.waiting[n.Jobs()[i]] = r.why
		}
	}
	if len(l.waiting) > 0 {
		lines = append(lines, fmt.Sprintf("jobs that wait: %d; %s", len(l.waiting), p.why))
	}
	if len(unbought) > 0 {
		lines = append(lines, "the VMs named are not bought: "+p.refused[l.fleet.Node(unbought[0])].why)
	}
	if len(lines) == 0 {
		l.problems.Resolve(problem.SpendingLimit)
	} else {
		l.problems.RaiseFor(problem.SpendingLimit, hostlist.Sorted(unbought), strings.Join(lines, "\n"))
	}
}
