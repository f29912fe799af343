package slurmsim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// off is the flags under which Slurm expects nothing of a node's slurmd.
const off = slurm.PoweredDown | slurm.PoweringUp | slurm.PoweringDown

type node struct {
	slurm.Node // Base is derived: see snapshot

	down bool
	// withheld nodes look usable but get no jobs until they register or have been suspended.
	withheld     bool
	jobs         []*job // configuring or running here
	completing   []*job // waiting for this node to confirm their end
	usedCPUs     int
	parts        []*partition
	reserved     bool
	reservedFrom time.Time // by the next reservation that has not begun

	slurmd     *Slurmd // nil if none is running
	registered bool    // the controller has heard from this slurmd

	reasonAt    time.Time
	comment     string
	bootAsked   time.Time // when resume or reboot was called
	suspendedAt time.Time
	idleSince   time.Time
	silentSince time.Time
	afterReboot string // the reboot's nextstate
	resumeAfter time.Time

	resumeTimeout, suspendTimeout, suspendTime time.Duration
}

type partition struct {
	slurm.Partition
	names map[string]bool // nil for ALL
	nodes []*node
}

func newPartition(spec slurm.Partition) (*partition, error) {
	if spec.Nodes == "ALL" {
		return &partition{Partition: spec}, nil
	}
	names, err := nameSet(spec.Nodes)
	if err != nil {
		return nil, fmt.Errorf("partition %s: %w", spec.Name, err)
	}
	return &partition{Partition: spec, names: names}, nil
}

func (n *node) set(flags slurm.Flags)   { n.Flags |= flags }
func (n *node) clear(flags slurm.Flags) { n.Flags &^= flags }
func (n *node) idle() bool              { return len(n.jobs) == 0 && len(n.completing) == 0 }

func (n *node) snapshot() slurm.Node {
	view := n.Node
	switch {
	case n.down:
		view.Base = slurm.Down
	case n.usedCPUs >= n.CPUs:
		view.Base = slurm.Allocated
	case n.usedCPUs > 0:
		view.Base = slurm.Mixed
	default:
		view.Base = slurm.Idle
	}
	if len(n.completing) > 0 {
		view.Flags |= slurm.Completing
	}
	if n.reserved {
		view.Flags |= slurm.Reserved
	}
	return view
}

// AddNodes defines more nodes, as a reconfiguration or "scontrol create" does. They join the
// partitions that name them or take ALL.
func (s *Sim) AddNodes(spec NodeSpec) error {
	names, err := hostlist.Expand(spec.Names)
	if err != nil {
		return fmt.Errorf("adding nodes: %w", err)
	}
	s.lock()
	defer s.unlockChanged()
	for _, name := range names {
		if s.byName[name] != nil {
			return fmt.Errorf("node %s is defined twice", name)
		}
		n := &node{idleSince: s.now, Node: slurm.Node{
			Name: name, Addr: name, Flags: slurm.Cloud | slurm.PoweredDown,
			CPUs: cmp.Or(spec.CPUs, 1), RealMemory: cmp.Or(spec.RealMemory, 1), Gres: spec.Gres,
		}}
		if spec.Static {
			n.Flags, n.BootTime = 0, s.now.Truncate(time.Second)
			n.slurmd, n.registered = &Slurmd{BootTime: n.BootTime}, true
		}
		if spec.Dynamic {
			n.set(slurm.Dynamic)
		}
		for _, p := range s.partitions {
			if p.names == nil || p.names[name] {
				p.nodes, n.parts, n.Partitions = append(p.nodes, n), append(n.parts, p), append(n.Partitions, p.Name)
			}
		}
		n.resumeTimeout = n.largest(s.cfg.ResumeTimeout, func(p *partition) *time.Duration { return p.ResumeTimeout })
		n.suspendTimeout = n.largest(s.cfg.SuspendTimeout, func(p *partition) *time.Duration { return p.SuspendTimeout })
		n.suspendTime = n.largest(s.cfg.SuspendTime, func(p *partition) *time.Duration { return p.SuspendTime })
		s.nodes, s.byName[name] = append(s.nodes, n), n
	}
	return nil
}

// largest is the greatest value that the node's partitions set, or else the global one.
func (n *node) largest(global time.Duration, setting func(*partition) *time.Duration) time.Duration {
	largest := time.Duration(-1)
	for _, p := range n.parts {
		if d := setting(p); d != nil {
			largest = max(largest, *d)
		}
	}
	if largest < 0 {
		return global
	}
	return largest
}

// RemoveNodes takes a hostlist out of slurm.conf. Jobs there fail, and no hook is called.
func (s *Sim) RemoveNodes(list string) error {
	gone, err := nameSet(list)
	if err != nil {
		return fmt.Errorf("removing nodes: %w", err)
	}
	s.lock()
	defer s.unlockChanged()
	isGone := func(n *node) bool { return gone[n.Name] }
	for _, n := range s.nodes {
		if isGone(n) {
			s.setDown(n, CauseRemoved)
			delete(s.byName, n.Name)
		}
	}
	s.nodes = slices.DeleteFunc(s.nodes, isGone)
	for _, p := range s.partitions {
		p.nodes = slices.DeleteFunc(p.nodes, isGone)
	}
	return nil
}

// Node returns one node as it is now, whether or not a controller is up.
func (s *Sim) Node(name string) (slurm.Node, bool) {
	s.lock()
	defer s.unlock()
	if n := s.byName[name]; n != nil {
		return n.snapshot(), true
	}
	return slurm.Node{}, false
}

// Nodes returns all nodes, in the order they were defined.
func (s *Sim) Nodes() []slurm.Node {
	s.lock()
	defer s.unlock()
	views := make([]slurm.Node, len(s.nodes))
	for i, n := range s.nodes {
		views[i] = n.snapshot()
	}
	return views
}

func (s *Sim) setDown(n *node, cause Cause) {
	if !n.down && n.idle() {
		n.idleSince = s.now
	}
	n.down = true
	s.failJobs(n, cause)
	s.confirmEnds(n)
}

func (s *Sim) setReason(n *node, reason string) { n.Reason, n.reasonAt = reason, s.now }

// appendReason is how Slurm adds its own words to a reason, however stale that is.
func (s *Sim) appendReason(n *node, reason string) {
	if n.Reason == "" {
		s.setReason(n, reason)
	} else if !strings.Contains(n.Reason, reason) {
		s.setReason(n, n.Reason+" : "+reason)
	}
}

// tidyReason drops a reason that explains nothing any more, on releases that do.
func (s *Sim) tidyReason(n *node) {
	if !s.habits.keepsReasons && !n.down && !n.Has(slurm.Drain|slurm.Fail) {
		n.Reason = ""
	}
}

// Schedulable reports whether a node can take a job, which its state does not always show.
func (s *Sim) Schedulable(name string) bool {
	s.lock()
	defer s.unlock()
	n := s.byName[name]
	return n != nil && n.available()
}
