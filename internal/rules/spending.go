package rules

import (
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
)

// Purse says whether the spending limits allow a VM.
type Purse interface {
	// Allows is about one that a node waits for. If not, hopeless says that no wait would help.
	Allows(n *fleet.Node) (allowed, hopeless bool, why string)
	// AllowsAnother is about the one that would replace a group's.
	AllowsAnother(n *fleet.Node) bool
}

// overLimit has a node wait for money, until ResumeTimeout. Its job was given it before it could be capped.
func overLimit(w *World, n node) (Action, bool) {
	if w.Purse == nil {
		return pass()
	}
	switch allowed, hopeless, why := w.Purse().Allows(n.Node); {
	case allowed:
		return pass()
	case hopeless: // the job may fit on other nodes, and is told if not
		return fail(fleet.SpendingLimit, why)
	case why != "" && !n.Sliced() && (n.unwanted() || n.OnlySpare() && n.Slurm() != nil && !n.Slurm().Busy() && !n.AdminHolds()):
		return do(Action{Verb: GiveUp, Reason: fleet.Withdrawn})
	}
	return wait()
}

func (w *World) affords(n node) bool {
	if w.Purse == nil {
		return true
	}
	allowed, _, _ := w.Purse().Allows(n.Node)
	return allowed
}
