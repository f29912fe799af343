package fleet

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

// yieldFor outlasts the pause between two tries of the job that is made way for.
const yieldFor = time.Minute

// Lack is a shortage that a call for a job has met.
type Lack struct {
	Rung  int
	Zones []string
	Err   *gce.Error
}

// Contest is what a resume has lacked, and spares may hold.
type Contest struct {
	Lacks   []Lack // on its present way down the ladder
	Awaited bool   // some were still to go when its last try ended
	Begun   bool   // some have been given up for it
}

// Contest notes that.
func (n *Node) Contest(c Contest) { n.calls.Contest = c }

// CouldYield returns the VM of a nodeset with spares, if no job is known to use it and it may be given up.
func (n *Node) CouldYield() (VM, bool) {
	vm, exists := n.Primary()
	return vm, exists && vm.Deletable() && n.Set != nil && n.Set.Spares.Any() && !n.Static && len(n.Jobs()) == 0 && !n.view.Busy()
}

// Yields reports whether the node is to go as soon as it is idle, for a job's sake.
func (n *Node) Yields() bool { return n.fleet.Now.Before(n.History().yieldsUntil) }

// Yield has it do so. No spare of its nodeset is started meanwhile.
func (n *Node) Yield(lack Reason, needy string) {
	f, detail := n.fleet, "a job of nodeset "+needy+" needs what spares take"
	if !n.Yields() && !n.Suspending() {
		n.Note(lack, "making way for a job", detail)
		f.recount(n.Set)
	}
	n.noted().yieldsUntil = f.Now.Add(yieldFor)
	if s := &f.nodeset(n.Set.Name).Spares; s.NotBefore.Before(n.History().yieldsUntil) {
		s.NotBefore, s.Setback = n.History().yieldsUntil, Concern{lack, detail}
	}
}
