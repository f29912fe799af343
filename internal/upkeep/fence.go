package upkeep

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	fenceName = "slurm-gcpd-fence"
	// fenceLease outlasts a restart, and a delete that is on its way. It is renewed each minute.
	fenceLease = 3 * time.Minute
)

// fence keeps Slurm's reservation in step with the nodes' fences. It has calls of its own, since
// failures wait for it: no other reservation may hold it up, or hide whether Slurm has taken it.
type fence struct {
	running   bool
	mayExist  bool
	sent      uint64    // the fleet's count of changes to the fences, at the last call
	end       time.Time // that it had
	err       error     // of that call
	pause     time.Duration
	notBefore time.Time
}

func (u *Upkeep) dueFence() *Reservations {
	f, s := u.fleet, &u.fence
	end := f.Now.Truncate(time.Minute).Add(fenceLease)
	unchanged := s.sent == f.FenceChanges() && s.err == nil && (!s.mayExist || s.end.Equal(end))
	if unchanged || s.running || f.Now.Before(s.notBefore) || f.Pauses == nil { // until then, one may be there to inherit
		return nil
	}
	s.running, s.sent, s.end = true, f.FenceChanges(), end
	next, nodes := &Reservations{ofFence: true}, slices.DeleteFunc(f.Fenced(), func(n *fleet.Node) bool { return !n.MayBeFenced() })
	if len(nodes) > 0 {
		next.Wanted = []slurm.Reservation{{Name: fenceName, Nodes: fleet.Names(nodes), End: end, Strict: true}}
	}
	return next
}

func (u *Upkeep) fenced(sent *Reservations, err error) {
	s := &u.fence
	if s.running, s.mayExist, s.err = false, len(sent.Wanted) > 0, err; err != nil {
		s.pause = fleet.NextPause(s.pause)
		s.notBefore = u.fleet.Now.Add(s.pause)
		return
	}
	s.pause = 0
	for _, n := range u.fencedBy(sent.Wanted) {
		n.FenceStands()
	}
}

func (u *Upkeep) inheritFence(listed []slurm.Reservation) {
	u.fence.mayExist = slices.ContainsFunc(listed, isFence)
	for _, n := range u.fencedBy(listed) {
		n.InheritFence()
	}
}

func isFence(r slurm.Reservation) bool { return r.Name == fenceName }

func (u *Upkeep) fencedBy(list []slurm.Reservation) (nodes []*fleet.Node) {
	if i := slices.IndexFunc(list, isFence); i >= 0 {
		for _, name := range list[i].Nodes {
			if n := u.fleet.Node(name); n != nil {
				nodes = append(nodes, n)
			}
		}
	}
	return nodes
}
