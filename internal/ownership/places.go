package ownership

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// Region is a region of a project.
type Region struct{ Project, Name string }

// RegionOf returns where a place is.
func RegionOf(p store.Place) Region { return Region{p.Project, p.Region} }

// place is what is known of a store.Place.
type place struct {
	occupied bool // at the last look
	seen     bool // since the last Searched
}

// PlaceOfVM returns where a VM is, and under which name.
func PlaceOfVM(vm instance.VM) store.Place {
	return store.Place{Kind: store.VMs, Cluster: vm.Cluster, Project: vm.Project, Region: vm.Region()}
}

// PlaceOfPolicy is PlaceOfVM for a policy.
func PlaceOfPolicy(p gce.Policy) store.Place {
	return store.Place{Kind: store.Policies, Cluster: p.Cluster, Project: p.Project, Region: p.Region}
}

// PlaceOfAddress is PlaceOfVM for an address.
func PlaceOfAddress(a gce.Address) store.Place {
	return store.Place{Kind: store.Addresses, Cluster: a.Cluster, Project: a.Project, Region: a.Region}
}

// PlaceOfMIG is PlaceOfVM for an instance group.
func PlaceOfMIG(m gce.MIG) store.Place {
	return store.Place{Kind: store.MIGs, Cluster: m.Cluster, Project: m.Project, Region: m.Region()}
}

// Describe words a place.
func Describe(p store.Place) string {
	return fmt.Sprintf("cluster %q in %s of project %s", p.Cluster, p.Region, p.Project)
}

func comparePlaces(a, b store.Place) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Project, b.Project), cmp.Compare(a.Region, b.Region), cmp.Compare(a.Cluster, b.Cluster))
}

// Configure takes a config. The places of earlier ones stay until they are found empty.
func (reg *Registry) Configure(cfg *config.Config) {
	reg.cfg, reg.configured = cfg, map[store.Place]bool{}
	add := func(m config.Machine, kinds ...store.Kind) {
		for _, kind := range kinds {
			where := store.Place{Kind: kind, Cluster: cfg.Cluster, Project: m.Project, Region: m.Region}
			reg.configured[where] = true
			reg.add(where)
		}
	}
	for _, set := range cfg.Nodesets {
		if add(set.Machine, store.VMs, store.Policies, store.Addresses); set.UsesMIGs() {
			add(set.Machine, store.MIGs)
		}
	}
	for _, group := range cfg.Groups {
		add(group.Machine, store.VMs, store.Policies, store.Addresses)
	}
}

// expect adds the regions that the first release's records point to. They do not say under which name.
func (reg *Registry) expect(records store.State) {
	if records.Estate != nil {
		return
	}
	add := func(kind store.Kind, project, region string) {
		reg.add(store.Place{Kind: kind, Cluster: reg.cfg.Cluster, Project: project, Region: region})
	}
	for _, n := range records.Nodes {
		if n.Boot != nil {
			add(store.VMs, n.Boot.VM.Project, n.Boot.VM.Region())
		} else if n.Member != nil && n.Member.Zone != "" {
			add(store.VMs, reg.cfg.Project, gce.Ref{Zone: n.Member.Zone}.Region())
		}
	}
	for _, a := range records.Attempts {
		if add(store.VMs, a.Project, a.Region); len(a.MIGs) > 0 {
			add(store.MIGs, a.Project, a.Region)
		}
	}
}

// add makes a place one to look at. Where VMs have been, their policies and addresses may be.
func (reg *Registry) add(where store.Place) *place {
	if reg.places[where] == nil {
		reg.places[where], reg.changed = &place{}, true
		if where.Kind == store.VMs {
			for _, kind := range []store.Kind{store.Policies, store.Addresses} {
				reg.add(store.Place{Kind: kind, Cluster: where.Cluster, Project: where.Project, Region: where.Region})
			}
		}
	}
	return reg.places[where]
}

func (reg *Registry) found(where store.Place) {
	p := reg.add(where)
	reg.changed = reg.changed || !p.occupied
	p.occupied, p.seen = true, true
}

// hasHad reports whether the cluster has this name, or a place is still watched under it.
func (reg *Registry) hasHad(cluster string) bool {
	if cluster == reg.cfg.Cluster {
		return true
	}
	for where := range reg.places {
		if where.Cluster == cluster {
			return true
		}
	}
	return false
}

// Places returns where to look for a kind of thing.
func (reg *Registry) Places(kind store.Kind) (places []store.Place) {
	for where := range reg.places {
		if where.Kind == kind {
			places = append(places, where)
		}
	}
	slices.SortFunc(places, comparePlaces)
	return places
}

// Regions returns the regions of the Places.
func (reg *Registry) Regions(kind store.Kind) (regions []Region) {
	for _, where := range reg.Places(kind) {
		regions = append(regions, RegionOf(where))
	}
	return slices.Compact(regions)
}

// Configured reports whether the config has something of a kind in a region.
func (reg *Registry) Configured(kind store.Kind, r Region) bool {
	return reg.configured[store.Place{Kind: kind, Cluster: reg.cfg.Cluster, Project: r.Project, Region: r.Name}]
}

// Left reports whether the config has left a place behind, by an edit of cluster, project or region.
func (reg *Registry) Left(where store.Place) bool {
	where.Kind = store.VMs
	return where.Cluster != "" && !reg.configured[where]
}

// Occupied reports whether a region had something of a kind at the last look.
func (reg *Registry) Occupied(kind store.Kind, r Region) bool {
	return slices.ContainsFunc(reg.Places(kind), func(where store.Place) bool { return RegionOf(where) == r && reg.places[where].occupied })
}

// Searched follows a look at a region, once all that it showed has been judged;
// err is why it was not whole. settled says that nothing which an earlier config
// ordered can still appear, so that an empty place may be let go.
func (reg *Registry) Searched(kind store.Kind, r Region, err error, settled bool) {
	for _, where := range reg.Places(kind) {
		if RegionOf(where) != r {
			continue
		}
		p, class := reg.places[where], gce.ClassOf(err)
		// A project that has been deleted, or never was, is as likely to be forbidden as not found.
		empty := !p.seen && (err == nil || class == gce.NotFound || class == gce.Denied && !p.occupied)
		if p.seen = false; !empty {
			continue
		}
		if reg.changed, p.occupied = reg.changed || p.occupied, false; settled && !reg.configured[where] {
			delete(reg.places, where)
			reg.changed = true
		}
	}
}
