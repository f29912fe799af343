package rules

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// powerDownPatience is several of the passes in which Slurm powers nodes down.
const powerDownPatience = time.Minute

// overlooked asks for a power-down that SuspendTime should have brought. Before 23.11 a reconfigure counts
// a suspended job twice, and Slurm then takes its nodes to be in use until slurmctld restarts.
func overlooked(w *World, n node) (Action, bool) {
	v, s := n.Slurm(), w.Slurm
	if s == nil || s.Version.AtLeast(23, 11) || n.Sliced() || v.Busy() || v.Has(slurm.PowerDownRequested) {
		return pass()
	}
	if !n.live() || !n.idleFor(s.SuspendTimeFor(v.Partitions)+powerDownPatience, w.Now) {
		return pass()
	}
	maySpare := s.SuspendRate != 0 || s.AlwaysSpared() != s.SuspendExcNodes || s.KeepsOn(n.Name, v.Partitions) != "" ||
		len(s.SuspendExcStates) > 0 && v.SetAside() != ""
	return powerDown(fleet.StuckOn), !maySpare
}

// isStuckOn reports whether Slurm has been asked to power the idle node down, and does not.
func (n node) isStuckOn(w *World) bool {
	since := n.Seen().LeavingSince
	return !since.IsZero() && w.Now.Sub(since) >= powerDownPatience && w.Slurm != nil && w.Slurm.SuspendRate == 0
}

// stuckOn stops paying for such a node. Only a restart of slurmctld brings it back.
func stuckOn(w *World, n node) (Action, bool) {
	if !n.isStuckOn(w) {
		return pass()
	}
	switch deletable := n.Those(fleet.VM.Deletable); {
	case n.Sliced(): // a host's VM cannot go alone
	case n.Slurm().SetAside() == "":
		return drain(w, n, Action{Reason: fleet.StuckOn, Text: fleet.SlurmReason(fleet.StuckOn, "Slurm does not power it down; restart slurmctld")})
	case len(deletable) > 0:
		return do(repair(w, n, Action{Verb: Delete, Reason: fleet.StuckOn, VMs: deletable}))
	}
	return do(Action{Verb: Report, Reason: fleet.StuckOn})
}
