// Package waiting works out which pending jobs wait on our account, and what each is to be told. It makes no call and reads no clock.
package waiting

import (
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/spending"
	"github.com/slurm-gcpd/slurm-gcpd/internal/upkeep"
)

// Wait is why a job waits for us. The zero value is that it does not.
type Wait struct {
	Reason  fleet.Reason
	Text    string // for the job's owner, who may not see what Google has said
	Nodeset string
}

// comment leaves out the names that would tell a job's owner nothing.
func (w Wait) comment() string {
	if slices.Contains([]problem.Name{problem.Resting, problem.Breaker, problem.Benched, problem.Dormant}, problem.Name(w.Reason)) || w.Reason == fleet.Stale {
		return w.Text
	}
	return string(w.Reason) + ": " + w.Text
}

// Board keeps the jobs' comments true. It is not safe for concurrent use.
type Board struct {
	fleet  *fleet.Fleet
	upkeep *upkeep.Upkeep
	limits *spending.Limits
	told   bool // some job's comment may say that it waits for us
	// reserved are the nodes of the site's reservations, as last read. Ours keep those jobs off too.
	reserved map[string]map[string]bool
}

// New allows for comments that an earlier term has left.
func New(f *fleet.Fleet, u *upkeep.Upkeep, limits *spending.Limits) *Board {
	return &Board{fleet: f, upkeep: u, limits: limits, told: true}
}

// Due reports whether Read is to be called, which the caller then does, and whether that needs the jobs.
func (b *Board) Due() (due, needsJobs bool) {
	due = b.limits.TakeDue() && b.fleet.Mode != fleet.Shadow
	return due, due && (b.limits.HoldsBack() || len(b.upkeep.Bars()) > 0 || slices.ContainsFunc(b.fleet.All(), setAside))
}

// Comments is what the jobs are to be told. All others' comments are to lose what they say of a wait.
type Comments struct {
	Texts map[slurm.JobID]string
	Held  []slurm.Notice
}

// Read takes the pending jobs that lack nodes, and Slurm's reservations. It returns nil if no comment can be wrong.
func (b *Board) Read(waiters []slurm.Waiter, reservations []slurm.Reservation) *Comments {
	b.reserved = map[string]map[string]bool{}
	for _, r := range slices.DeleteFunc(slices.Clone(reservations), slurm.Reservation.Ours) {
		b.reserved[r.Name] = make(map[string]bool, len(r.Nodes))
		for _, node := range r.Nodes {
			b.reserved[r.Name][node] = true
		}
	}
	c, census := &Comments{Texts: map[slurm.JobID]string{}}, b.Census()
	barred := map[slurm.JobID]Wait{}
	for _, w := range waiters {
		if wait := census.barred(w); wait.Reason != "" {
			for _, need := range w.Needs {
				barred[need.Job] = wait
			}
		}
	}
	var limited []slurm.JobID
	limited, c.Held = b.limits.Waiting(waiters, reservations)
	for _, job := range limited {
		barred[job] = b.orLimit(job, barred[job])
	}
	for job, wait := range barred {
		c.Texts[job] = wait.comment()
	}
	if len(c.Texts)+len(c.Held) == 0 && !b.told {
		return nil
	}
	return c
}

// Told takes whether any comment may still speak of a wait.
func (b *Board) Told(some bool) { b.told = some }

// orLimit prefers a spending limit to all but a pause, which no money would end.
func (b *Board) orLimit(job slurm.JobID, barred Wait) Wait {
	if why := b.limits.Why(job); why != "" && barred.Reason != fleet.Paused {
		return Wait{Reason: fleet.SpendingLimit, Text: why}
	}
	return barred
}
