package upkeep

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// waitingJobs is the search for pending jobs that need a time limit to get into a reservation that ends.
type waitingJobs struct {
	running bool
	limited bool // some may have one of ours
}

func (u *Upkeep) dueLimits() map[string]time.Time {
	w := &u.waitingJobs
	if w.running || !u.fleet.MayTidy() {
		return nil
	}
	ends := u.partitionEnds()
	if len(ends) == 0 && !w.limited || !u.knowsWindows() {
		return nil
	}
	w.running, w.limited = true, len(ends) > 0
	return ends
}

func (u *Upkeep) dueNudges() []slurm.JobID {
	if !u.fleet.MayTidy() {
		return nil
	}
	return u.fleet.StalledHeterogeneous()
}

// JobsLimited ends that search.
func (u *Upkeep) JobsLimited(err error) {
	u.waitingJobs = waitingJobs{limited: u.waitingJobs.limited || err != nil}
}

// partitionEnds has the partitions of which every node goes with a reservation, and when the last does.
func (u *Upkeep) partitionEnds() map[string]time.Time {
	f, ends := u.fleet, map[string]time.Time{}
	endOf := func(n *fleet.Node) time.Time {
		if n == nil || n.Set == nil {
			return time.Time{}
		} else if at, withReservation := n.Ends(); withReservation {
			return at
		}
		return u.catalog.Ladder(n.Set.Name).LastEnd(f.Now)
	}
	for i := 0; len(f.ReservationEnds) > 0 && i < len(f.Slurm.Partitions); i++ {
		p := f.Slurm.Partitions[i]
		names, _ := hostlist.Expand(p.Nodes) // one that cannot be read has no end
		for _, name := range names {
			if end := endOf(f.Node(name)); end.IsZero() {
				delete(ends, p.Name)
				break
			} else if end.After(ends[p.Name]) {
				ends[p.Name] = end
			}
		}
	}
	return ends
}
