// Package rules decides what to do next about a node, or a slice of them. It is a pure function
// of what has been observed: an ordered table of named rules, of which the first that matches wins.
package rules

import (
	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// World is what holds for all nodes in one turn.
type World struct {
	*fleet.World
	Failing bool // some node is about to be failed
	// Tables are the nodesets and the groups, by name.
	Tables map[string]Table
	// Purse is nil without a spending limit.
	Purse func() Purse
}

// Table is what is known of a nodeset, or of a group.
type Table struct {
	catalog.Table
	fleet.Rollout
	Resting bool
	Breaker bool // it rests until a trial has registered
	Open    bool // it neither rests, nor may be paused without our knowing
	Spares  fleet.Spares
	Counted bool // its spares have been, in this turn
}

// node lets the rules' own questions about a node be methods.
type node struct{ *fleet.Node }

// mayHaveComeUp reports whether the node could be running a job that Slurm's
// answer is too old to show.
func (n node) mayHaveComeUp() bool {
	return n.Slurm().Age > fleet.LateAnswer && (n.Evidence().MayHaveVM || n.CloudBusy() || n.Has(fleet.VM.MayRun))
}

// mayBeBooting reports whether a create for this resume may have made a VM that no read has shown.
// That VM needs none of our reads to register, so one that is refused is no reason to give it up.
func (n node) mayBeBooting() bool {
	return n.Evidence().MayHaveVM && (n.Request().Attempt != "" || n.Request().Tries > 0)
}

// sidelined reports whether the node is DOWN or drained, and we may undo that.
func (n node) sidelined() bool {
	v := n.Slurm()
	return v.SetAside() != "" && !n.AdminHolds() && !v.Rebooting() && !v.Has(slurm.PowerDownRequested)
}
