package slurmsim

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Reservations returns the reservations in force.
func (s *Sim) Reservations() []slurm.Reservation {
	s.lock()
	defer s.unlock()
	views := slices.Clone(s.reservations)
	for i := range views {
		views[i].Nodes = slices.Clone(views[i].Nodes)
	}
	return views
}

// reserve creates, updates or deletes a reservation. Its times are "now" or "now+SECONDS".
func (s *Sim) reserve(command Command, r *reply) {
	defer s.markReserved()
	name, verb := command.Value("reservationname"), command.verb()
	i := slices.IndexFunc(s.reservations, func(v slurm.Reservation) bool { return v.Name == name })
	nodes, known := s.lookUp(command.Value("nodes"))
	seconds, err := strconv.Atoi(strings.TrimPrefix(command.Value("endtime"), "now+"))
	wanted := slurm.Reservation{Name: name, Nodes: namesOf(nodes), End: time.Unix(s.now.Unix()+int64(seconds), 0)}
	if delay, err := strconv.Atoi(strings.TrimPrefix(command.Value("starttime"), "now+")); err == nil {
		wanted.Start = time.Unix(s.now.Unix()+int64(delay), 0)
	} else if verb == "update" && i >= 0 {
		wanted.Start = s.reservations[i].Start
	}
	flags := strings.ToLower(command.Value("flags"))
	busy := func(n *node) bool {
		return n.reserved && !strings.Contains(flags, "overlap") || !n.idle() && !strings.Contains(flags, "ignore_jobs")
	}
	switch {
	case verb == "create" && i >= 0:
		r.complain("Error creating the reservation: Duplicate reservation name")
	case verb != "create" && i < 0:
		r.complain("slurm_update error: Requested reservation is invalid")
	case verb == "delete":
		s.reservations = slices.Delete(s.reservations, i, i+1)
	case !known || len(nodes) == 0:
		r.complain("slurm_update error: Invalid node name specified")
	case err != nil || seconds <= 0 || !wanted.End.After(wanted.Start):
		r.complain("slurm_update error: Invalid time specified")
	case verb == "update":
		s.reservations[i] = wanted
	case slices.ContainsFunc(nodes, busy):
		r.complain("Error creating the reservation: Requested nodes are busy")
	default:
		s.reservations = append(s.reservations, wanted)
	}
}

func (s *Sim) expireReservations() {
	before := len(s.reservations)
	s.reservations = slices.DeleteFunc(s.reservations, func(v slurm.Reservation) bool { return s.reached(v.End) })
	if len(s.reservations) != before || slices.ContainsFunc(s.reservations, func(v slurm.Reservation) bool { return !v.Start.IsZero() }) {
		s.markReserved()
	}
}

func (s *Sim) markReserved() {
	for _, n := range s.nodes {
		n.reserved, n.reservedFrom = false, time.Time{}
	}
	for _, v := range s.reservations {
		for _, name := range v.Nodes {
			switch n := s.byName[name]; {
			case n == nil:
			case s.reached(v.Start):
				n.reserved = true
			case n.reservedFrom.IsZero() || v.Start.Before(n.reservedFrom):
				n.reservedFrom = v.Start
			}
		}
	}
}
