package ownership

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
)

// Things is what a cluster has in the cloud besides VMs.
type Things struct {
	Policies  []gce.Policy
	Addresses []gce.Address
	MIGs      []gce.MIG
}

// Empty reports whether there are none.
func (t Things) Empty() bool { return len(t.Policies)+len(t.Addresses)+len(t.MIGs) == 0 }

// Sort returns those of the things that are ours, and those that are doubted.
func (reg *Registry) Sort(all Things, use Use) (ours, doubted Things) {
	ours.Policies, doubted.Policies = split(all.Policies, use, reg.Policy)
	ours.Addresses, doubted.Addresses = split(all.Addresses, use, reg.Address)
	ours.MIGs, doubted.MIGs = split(all.MIGs, use, reg.MIG)
	return ours, doubted
}

func split[T any](items []T, use Use, judge func(T, Use) instance.Standing) (ours, doubted []T) {
	for _, item := range items {
		if standing := judge(item, use); standing == instance.Own {
			ours = append(ours, item)
		} else if standing.Doubted() {
			doubted = append(doubted, item)
		}
	}
	return ours, doubted
}

// Thing is any one of the Things, as people are told of it.
type Thing struct {
	Name     string // for an address, the IP
	Table    string // the nodeset or group that it is for
	Identity gce.Identity
}

// All returns the things, policies first.
func (t Things) All() (all []Thing) {
	for _, p := range t.Policies {
		all = append(all, Thing{p.Name, p.Nodeset, p.Identity})
	}
	for _, a := range t.Addresses {
		all = append(all, Thing{a.IP.String(), a.Owner, a.Identity})
	}
	for _, m := range t.MIGs {
		all = append(all, Thing{string(m.Name), m.Nodeset, m.Identity})
	}
	return all
}

// String counts doubted things, names one of each kind, and says which identities they have.
func (t Things) String() string {
	var kinds, identities []string
	all, first := t.All(), 0
	for _, kind := range []struct {
		count     int
		one, many string
	}{
		{len(t.Policies), "the placement policy", "placement policies"},
		{len(t.Addresses), "the address", "addresses"},
		{len(t.MIGs), "the instance group", "instance groups"},
	} {
		if kind.count == 1 {
			kinds = append(kinds, kind.one+" "+all[first].Name)
		} else if kind.count > 1 {
			kinds = append(kinds, fmt.Sprintf("%d %s such as %s", kind.count, kind.many, all[first].Name))
		}
		first += kind.count
	}
	for _, thing := range all {
		identities = append(identities, Spell(thing.Identity))
	}
	slices.Sort(identities)
	return "labelled with this cluster's name and " + strings.Join(slices.Compact(identities), " or ") + ", and left alone: " + strings.Join(kinds, ", ")
}

// Spell words an identity.
func Spell(id gce.Identity) string {
	if id == "" {
		return "no identity"
	}
	return "the identity " + string(id)
}
