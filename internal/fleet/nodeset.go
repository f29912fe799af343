package fleet

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// Nodeset is how a nodeset is doing.
type Nodeset struct {
	Health  store.Health
	Rollout Rollout
	Spares  Spares
	burst   time.Time
	keeper  *Node // whose VM keep_failed has last kept

	spec   *instance.Spec // as of the last sync
	marked slurm.Stamp    // by the latest "replace" that has a VM still to go
}

// Nodeset returns that for one.
func (f *Fleet) Nodeset(name string) Nodeset { return valueOf(f.nodesets[name]) }

func (f *Fleet) nodeset(name string) *Nodeset {
	if f.nodesets[name] == nil {
		f.nodesets[name] = &Nodeset{}
	}
	return f.nodesets[name]
}

func (n *Node) health() store.Health { return n.fleet.Nodeset(n.Nodeset()).Health }

// SetHealth gives a nodeset its next health.
func (f *Fleet) SetHealth(name string, health store.Health) {
	before := f.Nodeset(name).Health
	if reflect.DeepEqual(before, health) {
		return
	}
	f.nodeset(name).Health, f.journal.health[name] = health, true
	f.blocksChanged()
	switch was, is := Resting(before, f.Now), Resting(health, f.Now); {
	case health.Breaker && !before.Breaker:
		f.Note(Note{Reason: health.Cause, Nodeset: name, Message: "breaker opened", Detail: "nodeset " + name, Failure: true})
		f.Count(Trips, name)
	case is && !was:
		f.Note(Note{Reason: health.Cause, Nodeset: name, Message: "nodeset is in back-off", Detail: fmt.Sprintf("%s, for %s", name, health.Until.Sub(f.Now).Round(time.Second)), Failure: true})
		f.Count(Rests, name)
	case was && !is:
		f.Note(Note{Reason: before.Cause, Nodeset: name, Message: "nodeset is back in use", Detail: name})
	}
}

// Reset lets all of a nodeset's nodes take jobs again, and says what that has ended.
func (f *Fleet) Reset(set *config.Nodeset) (ended []string) {
	switch state := f.Nodeset(set.Name); {
	case state.Health.Breaker:
		ended = append(ended, "closed the breaker")
	case Resting(state.Health, f.Now):
		ended = append(ended, "ended the back-off")
	case f.Now.Before(state.Spares.NotBefore):
		ended = append(ended, "ended the back-off of the spare nodes")
	}
	if len(f.Nodeset(set.Name).Health.Stalls) > 0 {
		ended = append(ended, "cleared the count of failed starts")
	}
	f.SetHealth(set.Name, store.Health{})
	f.retrySpares(set.Name)
	var benched []string
	for _, n := range f.In(set) {
		if f.Now.Before(n.History().BenchedUntil) {
			benched = append(benched, n.Name)
		}
		n.forget(func(h *History) { h.BenchedUntil = time.Time{} })
	}
	if f.blocksChanged(); len(benched) > 0 {
		ended = append(ended, "returned "+hostlist.Sorted(benched)+" to use")
	}
	return ended
}

// Reshaped notes that a nodeset's VMs are now others. What has failed, or worked, was something else.
func (f *Fleet) Reshaped(name string) {
	f.SetHealth(name, store.Health{})
	f.retrySpares(name)
	f.nodeset(name).Rollout = Rollout{}
}

// BurstBegan returns since when some node of a nodeset has always been starting, or zero if none is.
func (f *Fleet) BurstBegan(set *config.Nodeset) (since time.Time) {
	for _, n := range f.In(set) {
		if n.Starting() {
			since = Earlier(Earlier(since, n.ResumedAt()), f.Nodeset(set.Name).burst)
		}
	}
	return since
}

// HasVMs reports whether one of a nodeset's nodes has.
func (f *Fleet) HasVMs(set *config.Nodeset) bool {
	return slices.ContainsFunc(f.In(set), (*Node).HasBoot)
}

// Earlier takes the zero time for "none".
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
