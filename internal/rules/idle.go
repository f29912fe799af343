package rules

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// idle stands in for Slurm's timer, where that is kept from a nodeset. A slice's hosts go together.
func idle(w *World, n node) (Action, bool) {
	if n.Set == nil || n.Sliced() || !n.Set.TimedByDaemon() || n.Slurm().Has(slurm.PowerDownRequested) {
		return pass()
	}
	return powerDown(fleet.Idle), n.idleFor(n.suspendTime(w), w.Now)
}

// suspendTime is how long a node that the daemon times may idle.
func (n node) suspendTime(w *World) time.Duration {
	switch {
	case n.Set.Spares.Any() && !w.Tables[n.Set.Name].Counted: // it may be the next spare
	case slices.ContainsFunc(n.Hosts(), (*fleet.Node).Yields):
		return 0
	case n.Set.SuspendTime > 0:
		return n.Set.SuspendTime
	case w.Slurm != nil:
		return w.Slurm.SuspendTimeFor(n.LastView().Partitions)
	}
	return slurm.Infinite
}

func (n node) idleFor(d time.Duration, now time.Time) bool {
	v := n.Slurm()
	if d >= slurm.Infinite || n.Static || n.IsSpare() || n.HasWork() || !v.Up() || v.Busy() || v.Rebooting() {
		return false
	}
	return now.Sub(v.LastBusy.Time()) >= d && (!n.HasBoot() || now.Sub(n.Boot().Since) >= d)
}
