package upkeep

import (
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Rest is the Reason of a Bar for a back-off, an open breaker, a benched node or a reservation's dates.
const Rest fleet.Reason = "rest"

// Bar is a block, with its cause.
type Bar struct {
	slurm.Reservation
	Reason  fleet.Reason
	Dormant bool
}

// Bars returns the blocks as they were last worked out, apart from that of the spending limits, which have their own words.
func (u *Upkeep) Bars() (bars []Bar) {
	for _, block := range u.blocks {
		bar := Bar{Reservation: block}
		switch nodeset, rests := strings.CutPrefix(block.Name, restPrefix); {
		case rests && u.fleet.Config.Nodeset(nodeset) != nil:
			bar.Reason, bar.Dormant = Rest, u.catalog.Ladder(nodeset).Dormant(u.fleet.Now)
		case strings.HasPrefix(block.Name, pausePrefix):
			bar.Reason = fleet.Paused
		case strings.HasPrefix(block.Name, maintenancePrefix):
			bar.Reason = fleet.Maintenance
		case strings.HasPrefix(block.Name, expiryPrefix):
			bar.Reason = fleet.Expiring
		default:
			bar.Reason = map[string]fleet.Reason{changingName: fleet.Redefined, strandedName: fleet.Stranded, closedName: fleet.SliceBroken}[block.Name]
		}
		if bar.Reason != "" && block.End.After(u.fleet.Now) {
			bars = append(bars, bar)
		}
	}
	// Any other fence goes in a moment.
	if nodes := slices.DeleteFunc(u.fleet.Fenced(), func(n *fleet.Node) bool { return !n.Fence().Deleting }); len(nodes) > 0 {
		bars = append(bars, Bar{Reservation: slurm.Reservation{Name: fenceName, Nodes: fleet.Names(nodes)}, Reason: fleet.Orphan})
	}
	return bars
}
