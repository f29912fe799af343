package slurmsim

import (
	"cmp"
	"fmt"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Slurmd describes the slurmd on a machine.
type Slurmd struct {
	Addr     string    // becomes the NodeAddr
	BootTime time.Time // of the machine; default now
	// Invalid, if set, is why the machine does not match its node, such as
	// "gres/gpu count reported lower than configured (0 < 1)".
	Invalid string
	// EpilogFails drains the node at the end of each job.
	EpilogFails bool
}

// StartSlurmd starts a node's slurmd, in place of any other. It registers at once, or as soon as
// a controller is in charge.
func (s *Sim) StartSlurmd(name string, slurmd Slurmd) error {
	s.lock()
	defer s.unlockChanged()
	n := s.byName[name]
	if n == nil {
		return fmt.Errorf("slurmd: no node is named %q", name)
	}
	slurmd.BootTime = cmp.Or(slurmd.BootTime, s.now).Truncate(time.Second)
	n.slurmd, n.registered = &slurmd, false
	if s.active >= 0 {
		s.register(n)
	}
	return nil
}

// StopSlurmd ends a node's slurmd, if there is one, without a word to the controller.
func (s *Sim) StopSlurmd(name string) {
	s.lock()
	defer s.unlockChanged()
	if n := s.byName[name]; n != nil && n.slurmd != nil {
		n.slurmd, n.silentSince = nil, s.now
	}
}

func (s *Sim) register(n *node) {
	n.registered = true
	if n.Has(slurm.PoweringDown) {
		return
	}
	boot := n.slurmd.BootTime
	rebooted := !n.BootTime.IsZero() && boot.After(n.BootTime)
	n.Joined = slurm.StampOf(s.now)
	n.BootTime = boot // shown even if the registration goes no further
	awaited := n.Has(slurm.PoweringUp | slurm.RebootIssued)
	if awaited && boot.Unix() < n.bootAsked.Unix() {
		return
	}
	if n.Has(slurm.Cloud|slurm.Dynamic) && n.slurmd.Addr != "" && s.keepsAddresses() {
		n.Addr = n.slurmd.Addr
	}
	if n.Has(slurm.PoweredDown) && !s.habits.keepsReasons {
		n.Reason = "" // even that of a DOWN which stays
	}
	switch {
	case n.Has(slurm.RebootIssued):
		n.down = n.afterReboot == "down"
		if n.afterReboot == "resume" {
			n.clear(slurm.Drain)
		}
		s.tidyReason(n)
	case n.down:
		if s.cfg.ReturnToService == 2 || s.cfg.ReturnToService == 1 && n.Reason == string(CauseNotResponding) && !rebooted {
			n.down = false
			s.tidyReason(n)
		}
	case rebooted && !n.Has(off):
		s.rebootedUnasked(n)
	}
	if n.Has(off | slurm.RebootIssued) {
		n.idleSince = s.now
	}
	n.clear(off | slurm.PowerUpRequested | slurm.NotResponding | slurm.RebootIssued | slurm.InvalidReg)
	n.withheld = n.withheld && n.Has(slurm.PowerDownRequested)
	if why := n.slurmd.Invalid; why != "" {
		if !n.down && !n.Has(slurm.Drain) {
			s.setReason(n, why)
			n.set(slurm.Drain)
		}
		n.set(slurm.InvalidReg)
		s.failBootingJobs(n, CauseInvalid)
	}
}

func (s *Sim) rebootedUnasked(n *node) {
	if s.cfg.ReturnToService == 2 || !s.habits.oldest && n.Has(slurm.Drain) {
		s.failJobs(n, CauseRebooted)
		return
	}
	if n.Reason == "" {
		s.setReason(n, string(CauseRebooted))
	}
	s.setDown(n, CauseRebooted)
}

// watch is the controller's pinging, and its handling of reboots.
func (s *Sim) watch(n *node) {
	if !n.resumeAfter.IsZero() && s.reached(n.resumeAfter) {
		n.resumeAfter = time.Time{}
		s.resume(n)
	}
	if n.slurmd != nil && !n.registered {
		s.register(n)
	}
	switch {
	case n.Has(off):
	case n.Has(slurm.RebootIssued):
		if s.reached(n.bootAsked.Add(n.resumeTimeout)) {
			if n.clear(slurm.RebootIssued); s.habits.oldest {
				n.clear(slurm.Drain)
			}
			s.appendReason(n, "reboot timed out")
			n.silentSince, n.idleSince = s.now, s.now
		}
	case n.Has(slurm.RebootRequested) && n.idle():
		s.issueReboot(n)
	case n.slurmd != nil:
		if n.Has(slurm.NotResponding) {
			s.register(n)
		}
		if s.confirmEnds(n); n.Has(slurm.RebootRequested) && n.idle() {
			s.issueReboot(n)
		}
	case n.down:
	case s.reached(n.silentSince.Add(s.cfg.SlurmdTimeout)):
		n.set(slurm.NotResponding)
		if !s.habits.oldest || n.Reason == "" {
			s.appendReason(n, string(CauseNotResponding))
		}
		s.setDown(n, CauseNotResponding)
	case s.reached(n.silentSince.Add(s.cfg.SlurmdTimeout / 3)): // the first missed ping
		n.set(slurm.NotResponding)
	}
}

func (s *Sim) issueReboot(n *node) {
	n.clear(slurm.RebootRequested)
	n.set(slurm.RebootIssued)
	n.down, n.bootAsked = true, s.now
	s.appendReason(n, "reboot issued")
	s.passBy(s.now)
	if name := n.Name; s.cfg.OnReboot != nil {
		s.call(func() { s.cfg.OnReboot(name) })
	}
}

// keepsAddresses reports whether a registration sets a node's address, and a power-down resets it.
func (s *Sim) keepsAddresses() bool { return !s.habits.oldest || !s.cfg.CloudDNS }
