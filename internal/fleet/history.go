package fleet

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// History is what has lately happened to a node. It is not stored.
type History struct {
	Failed        Failed
	Concern       Concern   // what the last sync found that needs a person
	UnusableSince time.Time // zero while it can take a job
	UncalledSince time.Time // Slurm has given it a job, and has not powered it up
	BenchedUntil  time.Time // until then it is kept from jobs, for a fault of its own
	BenchedFor    *gce.Error
	Sick          Sick

	yieldsUntil time.Time
	mute        *store.Boot // the one that did not register, from its failure until its VM has gone
	lostVM      uint64      // the id of the last VM that was counted as lost
	struck      gce.MIGName // the slice that has counted against the breaker
}

// Sick is the last VM that has failed a health check. Its console has the evidence.
type Sick struct {
	VM     gce.Ref
	Reason Reason
}

// Concern is something that is wrong with a node.
type Concern struct {
	Reason Reason
	Detail string
}

// Failed is a node's latest failure, until it comes up.
type Failed struct {
	Concern
	At time.Time
}

// History returns the node's.
func (n *Node) History() History { return valueOf(n.history) }

// noted returns the history, to be changed. It is a new copy, since a snapshot may hold the old one.
func (n *Node) noted() *History {
	n.history = new(n.History())
	return n.history
}

// setHistory costs nothing if nothing has changed, and keeps no empty history.
func (n *Node) setHistory(h History) {
	switch h {
	case History{}:
		n.history = nil
	case n.History():
	default:
		*n.noted() = h
	}
}

// forget clears a part of the history, if there is one.
func (n *Node) forget(part func(*History)) {
	if n.history != nil {
		h := n.History()
		part(&h)
		n.setHistory(h)
	}
}

// Report notes what only a person can fix. The zero Concern ends it.
func (n *Node) Report(c Concern) {
	if c.Reason != "" && c.Reason != n.History().Concern.Reason {
		n.Note(c.Reason, "needs attention", c.Detail)
	}
	if c != n.History().Concern {
		n.noted().Concern = c
	}
}

// Bench keeps jobs from a node whose own trouble would fail them again.
func (n *Node) Bench(e *gce.Error) {
	h := n.noted()
	h.BenchedUntil, h.BenchedFor = n.fleet.Now.Add(n.fleet.Config.Daemon.MaxBackoff), e
	n.fleet.blocksChanged()
}
