package catalog

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

// rotation has the readings of one kind renewed in turn, so that the reads of an idle cluster do not grow with its nodesets.
type rotation struct {
	at    time.Time // of the last turn
	turns int
}

// longestTurn holds for a sync_interval of 15 seconds or more. Below that, every second sync has a turn.
const longestTurn = 30 * time.Second

// turn marks as doubted those whose turn has come. Every second turn is for those that VMs
// have been made from, since only there can a change start a rollout or move a deadline.
func (r *rotation) turn(all, inUse []*attempt, now time.Time, syncInterval time.Duration) {
	period := min(2*syncInterval, longestTurn)
	if oldest := now.Add(-period * time.Duration(len(all))); r.at.Before(oldest) || r.at.After(now) {
		r.at = oldest
	}
	for ; len(all) > 0 && now.Sub(r.at) >= period; r.at = r.at.Add(period) {
		var chosen *attempt
		if r.turns++; r.turns%2 == 0 {
			chosen = stalest(inUse)
		}
		if chosen == nil {
			chosen = stalest(all)
		}
		if chosen != nil {
			chosen.doubted = true
		}
	}
}

func stalest(list []*attempt) (found *attempt) {
	for _, a := range list {
		if !a.doubted && (found == nil || a.began.Before(found.began)) {
			found = a
		}
	}
	return found
}

// Rotate comes before each sync's Refresh. A template can be made anew under its name, and a reservation can change.
func (c *Catalog) Rotate(now time.Time, hasVMs func(*config.Nodeset) bool) {
	var templates, reservations, usedTemplates, usedReservations []*attempt
	for _, set := range c.cfg.Nodesets {
		firstTemplate, firstReservation := len(templates), len(reservations)
		for _, r := range set.Rungs {
			if templates = append(templates, &entry(c.templates, r.Template).attempt); r.Reservation != nil {
				read := c.reservationOf(r)
				reservations = append(reservations, &read.attempt)
				// Only a read shows that a calendar reservation has opened, and each minute of it is paid for.
				read.doubted = read.doubted || read.value != nil && read.value.Dormant(now) && (read.value.End.IsZero() || now.Before(read.value.End))
			}
		}
		if hasVMs(set) {
			usedTemplates, usedReservations = append(usedTemplates, templates[firstTemplate]), append(usedReservations, reservations[firstReservation:]...)
		}
	}
	for _, group := range c.cfg.Groups {
		usedTemplates = append(usedTemplates, &entry(c.templates, group.Template).attempt)
	}
	c.templateTurns.turn(slices.Concat(templates, usedTemplates), usedTemplates, now, c.cfg.Daemon.SyncInterval)
	c.reservationTurns.turn(reservations, usedReservations, now, c.cfg.Daemon.SyncInterval)
}

// Doubt has the next Refresh read every template and reservation. It follows a person's command, which may well follow their edit.
func (c *Catalog) Doubt() {
	c.prices.doubted = true
	for _, r := range c.templates {
		r.doubted = true
	}
	for _, r := range c.reservations {
		r.doubted = true
	}
}

// maxAge is how old a reading may get: for ever, while it is sound and has not had its turn.
func (a *attempt) maxAge() time.Duration {
	if a.doubted || !a.answered || a.err != nil {
		return leastAge
	}
	return forEver
}

const forEver = time.Duration(1<<63 - 1)
