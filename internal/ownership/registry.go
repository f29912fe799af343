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

// Registry is what a cluster knows of its own. It is not safe for concurrent use.
type Registry struct {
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

// NewRegistry starts from the records, and does not yet know the identity.
func NewRegistry(cfg *config.Config, records store.State) *Registry {
	reg := &Registry{names: map[key]*name{}, places: map[store.Place]*place{}}
	// Without an estate, the records are the first release's and nothing has an identity.
	for _, k := range keysIn(records) {
		reg.names[k] = &name{saved: records.Estate == nil}
	}
	if estate := records.Estate; estate != nil {
		reg.stamp, reg.earlier = estate.Identity, estate.Earlier
		for _, k := range estate.Named {
			reg.names[key(k)] = &name{saved: true}
		}
		for _, held := range estate.Places {
			reg.places[held.Place] = &place{occupied: held.Occupied}
		}
	}
	reg.Configure(cfg)
	reg.expect(records)
	return reg
}

// Identity returns the cluster's, or none before Slurm has answered.
func (reg *Registry) Identity() gce.Identity { return reg.identity }

// Stamped reports whether the records say whose they are.
func (reg *Registry) Stamped() bool { return reg.stamp != "" }

// Trusted reports whether the records count. Those of a known cluster wait until
// Slurm has said that it is this one.
func (reg *Registry) Trusted() bool { return reg.stamp == reg.identity }

// Identify takes Slurm's word, and reports whether the records are this cluster's.
// denied matters only if they do not say whose they are: see Denies.
func (reg *Registry) Identify(id gce.Identity, denied bool) (ours bool) {
	if ours = reg.stamp == id || reg.stamp == "" && !denied; !ours {
		maps.DeleteFunc(reg.names, func(_ key, n *name) bool { return !n.proved || reg.identity != "" })
	}
	if reg.stamp != "" && !slices.Contains(reg.earlier, reg.stamp) {
		reg.earlier = append(slices.Clone(reg.earlier), reg.stamp)
	}
	reg.earlier = slices.DeleteFunc(slices.Clone(reg.earlier), func(other gce.Identity) bool { return other == id })
	reg.changed = reg.changed || reg.stamp != id
	reg.identity, reg.stamp = id, id
	return ours
}

// vouch keeps our word for something.
func (reg *Registry) vouch(k key) *name {
	n := reg.names[k]
	if n == nil {
		n = &name{}
		reg.names[k] = n
	}
	reg.changed = reg.changed || !n.saved
	n.saved, n.borne = true, true
	return n
}

func (reg *Registry) vouches(k key) bool {
	if n := reg.names[k]; n == nil || !n.proved && !reg.Trusted() {
		return false
	}
	reg.vouch(k)
	return true
}

// Tidy drops the names of what has long gone. Call it after a whole read of the cloud.
func (reg *Registry) Tidy(now time.Time) {
	maps.DeleteFunc(reg.names, func(_ key, n *name) bool {
		if n.borne || n.since.IsZero() {
			n.borne, n.since = false, now
		}
		// One that is not saved has only been taken from a node's record, in case its VM lacks the identity.
		gone := reg.Trusted() && (now.Sub(n.since) > namesKeptFor || !n.saved && now.After(n.since))
		reg.changed = reg.changed || gone && n.saved
		return gone
	})
}

// Changed reports whether the estate has changed since it was last Saved.
func (reg *Registry) Changed() bool { return reg.changed }

// Saved says whether the store has the estate.
func (reg *Registry) Saved(saved bool) { reg.changed = !saved }

// Estate returns what is to outlast a restart.
func (reg *Registry) Estate() *store.Estate {
	estate := &store.Estate{Identity: reg.stamp, Earlier: reg.earlier}
	for _, where := range slices.SortedFunc(maps.Keys(reg.places), comparePlaces) {
		estate.Places = append(estate.Places, store.Holding{Place: where, Occupied: reg.places[where].occupied})
	}
	for k, n := range reg.names {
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
		n.Boot, n.Member, n.Work, n.Replace, n.ReplaceAt = nil, nil, nil, 0, 0
		if n.Request != nil {
			n.Request.Attempt = ""
		}
	}
}
