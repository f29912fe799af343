package slurmsim

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const powerDownASAP slurm.Transition = "power_down_asap"

// lookUp returns the nodes of a hostlist up to the first unknown name, and whether that is all of them.
func (s *Sim) lookUp(list string) ([]*node, bool) {
	if list == "ALL" {
		return s.nodes, true
	}
	names, err := hostlist.Expand(list)
	var nodes []*node
	for _, name := range names {
		if s.byName[name] == nil {
			return nodes, false
		}
		nodes = append(nodes, s.byName[name])
	}
	return nodes, err == nil
}

func (c Command) reason() string {
	return strings.TrimSuffix(strings.TrimPrefix(c.Value("reason"), `"`), `"`)
}

func (s *Sim) updateNodes(command Command, r *reply) {
	state, reason := slurm.Transition(strings.ToLower(command.Value("state"))), command.reason()
	if reason == "" && (state == slurm.SetDown || state == slurm.SetDrain || state == slurm.SetFail) {
		r.complain("You must specify a reason when DOWNING or DRAINING a node. Request denied")
		return
	}
	var resumeAfter time.Time
	if value := command.Value("resumeafter"); value != "" {
		seconds, err := strconv.Atoi(value)
		if err != nil || s.habits.oldest {
			r.complain("Update of this parameter is not supported: resumeafter=%s", value)
			return
		}
		resumeAfter = s.now.Add(time.Duration(seconds) * time.Second)
	}
	instanceType, topology := command.Value("instancetype"), command.Value("topology")
	if instanceType != "" && !s.cfg.Version.HasInstanceType() || topology != "" && !s.cfg.Version.HasLiveTopology() {
		r.complain("Update of this parameter is not supported: %s", command.Args[len(command.Args)-1])
		return
	}
	if name, _, _ := strings.Cut(topology, ":"); topology != "" && !slices.Contains(s.cfg.Topologies, name) {
		r.complain("slurm_update error: Requested topology configuration is not available")
		return
	}
	nodes, known := s.lookUp(command.Value("nodename"))
	addrs := strings.FieldsFunc(command.Value("nodeaddr"), func(c rune) bool { return c == ',' })
	if len(addrs) > 0 && len(addrs) != len(nodes) {
		nodes, known = nil, false
	}
	valid := true
	for i, n := range nodes {
		if len(addrs) > 0 {
			n.Addr = addrs[i]
		}
		n.InstanceType, n.Topology = cmp.Or(instanceType, n.InstanceType), cmp.Or(topology, n.Topology)
		n.comment = cmp.Or(command.Value("comment"), n.comment)
		if reason != "" {
			s.setReason(n, reason)
		}
		if state != "" {
			n.resumeAfter = resumeAfter
			valid = s.transition(n, state) && valid
			if state == slurm.SetPowerUp {
				s.tidyReason(n)
			}
		}
	}
	switch {
	case !known:
		r.complain("slurm_update error: Invalid node name specified")
	case !valid && s.habits.newest:
		r.complain("slurm_update error: Invalid node state transition")
	case !valid:
		r.complain("slurm_update error: Invalid node state specified")
	}
}

// transition reports whether Slurm allows the change.
func (s *Sim) transition(n *node, state slurm.Transition) bool {
	switch state {
	case slurm.SetDown:
		n.clear(slurm.Fail)
		s.setDown(n, CauseDown)
	case slurm.SetDrain, slurm.SetFail:
		if n.Has(slurm.PoweredDown | slurm.PoweringUp) {
			s.failJobs(n, CauseDrain)
		}
		n.clear(slurm.Drain | slurm.Fail)
		if state == slurm.SetDrain {
			n.set(slurm.Drain)
		} else {
			n.set(slurm.Fail)
		}
	case slurm.SetUndrain:
		if !n.Has(slurm.Drain) || n.Has(slurm.InvalidReg) {
			return false
		}
		n.clear(slurm.Drain)
		s.doubt(n)
		s.tidyReason(n)
	case slurm.SetIdle:
		if n.Has(slurm.InvalidReg) || n.usedCPUs > 0 {
			return false
		}
		n.down, n.idleSince = false, s.now
		n.withheld = n.withheld && !n.Has(slurm.PoweredDown)
		n.clear(slurm.Drain | slurm.Fail)
		s.tidyReason(n)
	case slurm.SetResume:
		return s.resume(n)
	case slurm.SetPowerUp:
		// On a node that is up or on its way down, the request succeeds and is dropped.
		if n.Has(slurm.PoweredDown | slurm.PoweringUp) {
			n.set(slurm.PowerUpRequested)
		}
	case slurm.SetPowerDown, slurm.SetPowerDownForce, powerDownASAP:
		s.requestPowerDown(n, state)
	default:
		return false
	}
	return true
}

func (s *Sim) resume(n *node) bool {
	const undone = slurm.Drain | slurm.Fail | slurm.RebootRequested | slurm.RebootIssued
	if !n.Has(slurm.PoweringDown) && (n.Has(slurm.InvalidReg) || !n.down && !n.Has(undone)) {
		return false
	}
	if n.Has(slurm.PoweringDown) {
		s.finishPowerDown(n)
	}
	if n.down {
		n.down, n.idleSince = false, s.now
		n.withheld = n.Has(slurm.PoweringUp) || n.withheld && !n.Has(slurm.PoweredDown)
		s.doubt(n)
	} else if n.Has(slurm.Drain | slurm.Fail) {
		s.doubt(n)
	}
	n.clear(undone)
	s.tidyReason(n)
	return true
}

// doubt makes a node that returns to service register again. Older releases ask that of one that is off, too.
func (s *Sim) doubt(n *node) {
	if !s.habits.newest || !n.Has(slurm.PoweredDown|slurm.PoweringDown) {
		n.set(slurm.NotResponding)
		n.BootTime, n.silentSince = time.Time{}, s.now
	}
}

func (s *Sim) requestPowerDown(n *node, state slurm.Transition) {
	if n.Has(slurm.PoweringDown) {
		return
	}
	if n.Has(slurm.RebootRequested | slurm.RebootIssued) { // it is cancelled
		n.down, n.Reason = n.down && !n.Has(slurm.RebootIssued), ""
		n.clear(slurm.RebootRequested | slurm.RebootIssued)
	}
	switch {
	case state == slurm.SetPowerDownForce:
		s.failJobs(n, CausePowerDown)
		n.clear(slurm.PoweringUp | slurm.PowerUpRequested)
		n.withheld, n.silentSince = true, s.now
	case state == powerDownASAP:
		n.set(slurm.Drain)
		s.setReason(n, cmp.Or(n.Reason, "POWER_DOWN_ASAP"))
	case n.down:
		n.clear(slurm.PoweringUp)
	}
	n.set(slurm.PowerDownRequested)
}

// reboot is "scontrol reboot [asap] [nextstate=resume|down] [reason=R] LIST".
func (s *Sim) reboot(command Command, r *reply) {
	words := command.words()
	nodes, known := s.lookUp(words[len(words)-1])
	if !known {
		r.complain("scontrol_reboot_nodes error: Invalid node name specified")
		return
	}
	asap := slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(word, "asap") })
	for _, n := range nodes {
		if n.Has(slurm.PoweredDown | slurm.PoweringDown | slurm.PowerDownRequested | slurm.RebootIssued) {
			continue
		}
		if !n.Has(slurm.RebootRequested) {
			n.afterReboot = ""
		}
		n.set(slurm.RebootRequested)
		n.afterReboot = cmp.Or(strings.ToLower(command.Value("nextstate")), n.afterReboot)
		reason := "reboot requested"
		if asap {
			if !n.Has(slurm.Drain) {
				n.afterReboot = cmp.Or(n.afterReboot, "resume")
			}
			n.set(slurm.Drain)
			reason = "Reboot ASAP"
		}
		s.setReason(n, cmp.Or(command.reason(), n.Reason, reason))
	}
}
