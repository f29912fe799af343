package slurmsim

import (
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

type controller struct {
	host string
	up   bool
}

// Active returns the controller in charge, or "" if none is.
func (s *Sim) Active() string {
	s.lock()
	defer s.unlock()
	if s.active < 0 {
		return ""
	}
	return s.controllers[s.active].host
}

// StopController stops a slurmctld. If it was in charge, a backup takes over after SlurmctldTimeout.
func (s *Sim) StopController(host string) error { return s.setController(host, false) }

// StartController starts a slurmctld. It takes charge at once from one that is later in the list.
func (s *Sim) StartController(host string) error { return s.setController(host, true) }

func (s *Sim) setController(host string, up bool) error {
	s.lock()
	defer s.unlockChanged()
	i := slices.IndexFunc(s.controllers, func(c controller) bool { return c.host == host })
	if i < 0 {
		return fmt.Errorf("no controller is named %q", host)
	}
	if s.controllers[i].up == up {
		return nil
	}
	s.controllers[i].up = up
	switch {
	case !up && i == s.active:
		s.active, s.takeoverAt = -1, s.now.Add(s.cfg.SlurmctldTimeout)
	case up && (i == 0 || i < s.active):
		s.takeCharge(i)
	}
	return nil
}

// elect lets the first controller that is up take over, once it has waited long enough.
func (s *Sim) elect() {
	if i := s.firstUp(); s.active < 0 && i >= 0 && s.reached(s.takeoverAt) {
		s.takeCharge(i)
	}
}

func (s *Sim) firstUp() int {
	return slices.IndexFunc(s.controllers, func(c controller) bool { return c.up })
}

// takeCharge resumes from the saved state: no hook is repeated, and silent nodes get a fresh timeout.
func (s *Sim) takeCharge(i int) {
	s.active, s.takeoverAt = i, time.Time{}
	for _, n := range s.nodes {
		n.silentSince = s.now
	}
	s.rebuild()
}

// rebuild works out anew which nodes can take jobs. One that does not respond cannot, and
// if it is off, nothing will ever make it respond.
func (s *Sim) rebuild() {
	for _, n := range s.nodes {
		n.withheld = n.withheld || n.Has(slurm.PoweredDown) && n.Has(slurm.NotResponding)
	}
}

// Rewind makes a node POWERING_UP again and leaves its jobs alone, as when slurmctld
// comes back with a node_state from before the registration.
func (s *Sim) Rewind(name string) {
	s.lock()
	defer s.unlockChanged()
	if n := s.byName[name]; n != nil && !n.Has(off) && !n.down {
		n.set(slurm.PoweringUp | slurm.NotResponding)
		n.Addr, n.BootTime, n.withheld = n.Name, time.Time{}, true
		// Only seconds of state are lost, so the boot cannot be overdue.
		n.bootAsked = slices.MaxFunc([]time.Time{n.bootAsked, s.now.Add(-30 * time.Second)}, time.Time.Compare)
	}
}
