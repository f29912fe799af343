package ownership

import (
	"maps"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// A name is dropped when nothing has borne it for this long.
const namesKeptFor = 24 * time.Hour

// Ledger is what a cluster knows of its own. It is not safe for concurrent use.
type Ledger struct {
	cfg      *config.Config
	identity gce.Identity // as Slurm has said it; empty until then
	stamp    gce.Identity // whose the records are
	earlier  []gce.Identity

	names      map[key]*name
	places     map[store.Place]*place
	configured map[store.Place]bool
	changed    bool
}

// name is our word for something that lacks the identity.
type name struct {
	proved bool // by this Slurm, so that it holds whoever's the records are
	saved  bool // it belongs in the estate
	borne  bool // since the last Tidy
	since  time.Time
}

// NewLedger starts from the records, and does not yet know the identity.
func NewLedger(cfg *config.Config, records store.State) *Ledger {
	l := &Ledger{names: map[key]*name{}, places: map[store.Place]*place{}}
	// Without an estate, the records are the first release's and nothing has an identity.
	for _, k := range keysIn(records) {
		l.names[k] = &name{saved: records.Estate == nil}
	}
	if estate := records.Estate; estate != nil {
		l.stamp, l.earlier = estate.Identity, estate.Earlier
		for _, k := range estate.Named {
			l.names[key(k)] = &name{saved: true}
		}
		for _, held := range estate.Places {
			l.places[held.Place] = &place{occupied: held.Occupied}
		}
	}
	l.Configure(cfg)
	l.expect(records)
	return l
}

// Identity returns the cluster's, or none before Slurm has answered.
func (l *Ledger) Identity() gce.Identity { return l.identity }

// Stamped reports whether the records say whose they are.
func (l *Ledger) Stamped() bool { return l.stamp != "" }

// Trusted reports whether the records count. Those of a known cluster wait until
// Slurm has said that it is this one.
func (l *Ledger) Trusted() bool { return l.stamp == l.identity }

// Identify takes Slurm's word, and reports whether the records are this cluster's.
// denied matters only if they do not say whose they are: see Denies.
func (l *Ledger) Identify(id gce.Identity, denied bool) (ours bool) {
	if ours = l.stamp == id || l.stamp == "" && !denied; !ours {
		maps.DeleteFunc(l.names, func(_ key, n *name) bool { return !n.proved || l.identity != "" })
	}
	if l.stamp != "" && !slices.Contains(l.earlier, l.stamp) {
		l.earlier = append(slices.Clone(l.earlier), l.stamp)
	}
	l.earlier = slices.DeleteFunc(slices.Clone(l.earlier), func(other gce.Identity) bool { return other == id })
	l.changed = l.changed || l.stamp != id
	l.identity, l.stamp = id, id
	return ours
}

// vouch keeps our word for something.
func (l *Ledger) vouch(k key) *name {
	n := l.names[k]
	if n == nil {
		n = &name{}
		l.names[k] = n
	}
	l.changed = l.changed || !n.saved
	n.saved, n.borne = true, true
	return n
}

func (l *Ledger) vouches(k key) bool {
	if n := l.names[k]; n == nil || !n.proved && !l.Trusted() {
		return false
	}
	l.vouch(k)
	return true
}

// Tidy drops the names of what has long gone. Call it after a whole read of the cloud.
func (l *Ledger) Tidy(now time.Time) {
	maps.DeleteFunc(l.names, func(_ key, n *name) bool {
		if n.borne || n.since.IsZero() {
			n.borne, n.since = false, now
		}
		// One that is not saved has only been taken from a node's record, in case its VM lacks the identity.
		gone := l.Trusted() && (now.Sub(n.since) > namesKeptFor || !n.saved && now.After(n.since))
		l.changed = l.changed || gone && n.saved
		return gone
	})
}

// Changed reports whether the estate has changed since it was last Saved.
func (l *Ledger) Changed() bool { return l.changed }

// Saved says whether the store has the estate.
func (l *Ledger) Saved(saved bool) { l.changed = !saved }

// Estate returns what is to outlast a restart.
func (l *Ledger) Estate() *store.Estate {
	estate := &store.Estate{Identity: l.stamp, Earlier: l.earlier}
	for _, where := range slices.SortedFunc(maps.Keys(l.places), comparePlaces) {
		estate.Places = append(estate.Places, store.Holding{Place: where, Occupied: l.places[where].occupied})
	}
	for k, n := range l.names {
		if n.saved {
			estate.Named = append(estate.Named, string(k))
		}
	}
	slices.Sort(estate.Named)
	return estate
}

// Disown takes out of another cluster's records all that names something in the cloud.
func Disown(records store.State) {
	clear(records.Attempts)
	for _, n := range records.Nodes {
		n.Boot, n.Member, n.Work, n.Replace = nil, nil, nil, 0
		if n.Request != nil {
			n.Request.Attempt = ""
		}
	}
}
