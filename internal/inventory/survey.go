package inventory

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// need says how much the config depends on a region.
type need struct {
	vms, addresses, policies, migs bool
	clusters                       []string // the names that VMs there may have
	occupied                       bool     // by what an earlier config made
}

func needsOf(cfg *config.Config, registry *ownership.Registry) map[ownership.Region]*need {
	top := ownership.Region{Project: cfg.Project, Name: cfg.Region}
	needs := map[ownership.Region]*need{top: {vms: len(cfg.Nodesets)+len(cfg.Groups) == 0}}
	for _, kind := range []store.Kind{store.VMs, store.Addresses, store.Policies, store.MIGs} {
		for _, place := range registry.Places(kind) {
			r := ownership.RegionOf(place)
			n := cmp.Or(needs[r], &need{})
			n.vms, n.migs = registry.Configured(store.VMs, r), registry.Configured(store.MIGs, r)
			n.clusters, n.occupied = append(n.clusters, place.Cluster), n.occupied || registry.Occupied(kind, r)
			needs[r] = n
		}
	}
	add := func(m config.Machine, policies bool) {
		n := needs[ownership.Region{Project: m.Project, Name: m.Region}]
		n.addresses, n.policies = n.addresses || m.ReserveIPs, n.policies || policies
	}
	for _, set := range cfg.Nodesets {
		add(set.Machine, set.Placement != nil && set.Placement.Policy == "")
	}
	for _, group := range cfg.Groups {
		add(group.Machine, false)
	}
	for _, n := range needs {
		n.clusters = slices.Compact(slices.Sorted(slices.Values(append(n.clusters, cfg.Cluster))))
	}
	return needs
}

// findings is what the regions hold, whoever's it is.
type findings struct {
	ownership.Things
	vms             []instance.VM
	notes, unneeded []string
}

type surveyor struct {
	cloud *gce.Client
	cfg   *config.Config

	mu sync.Mutex
	findings
}

func survey(ctx context.Context, cfg *config.Config, cloud *gce.Client, registry *ownership.Registry) (findings, error) {
	s := &surveyor{cloud: cloud, cfg: cfg}
	group, ctx := errgroup.WithContext(ctx)
	for r, needs := range needsOf(cfg, registry) {
		group.Go(func() error { return s.region(ctx, r, needs) })
	}
	if err := group.Wait(); err != nil {
		return findings{}, err
	}
	slices.SortFunc(s.vms, func(a, b instance.VM) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	s.vms = slices.CompactFunc(s.vms, func(a, b instance.VM) bool { return a.Ref == b.Ref }) // pages are no snapshot
	slices.SortFunc(s.Addresses, func(a, b gce.Address) int { return cmp.Or(a.IP.Compare(b.IP), cmp.Compare(a.Name, b.Name)) })
	slices.SortFunc(s.Policies, func(a, b gce.Policy) int { return cmp.Compare(a.Name, b.Name) })
	s.Policies = slices.Compact(s.Policies)
	slices.SortFunc(s.MIGs, func(a, b gce.MIG) int { return cmp.Compare(a.Name, b.Name) })
	slices.Sort(s.notes)
	slices.Sort(s.unneeded)
	return s.findings, nil
}

// region reads the VMs last, so that those of each policy and instance group are known.
func (s *surveyor) region(ctx context.Context, r ownership.Region, needs *need) error {
	zones, err := s.cloud.Zones(ctx, r.Project, r.Name)
	if err != nil {
		return s.excuse(err, needs.vms, needs)
	}
	policies, policiesErr := s.cloud.Policies(ctx, r.Project, r.Name)
	addresses, addressesErr := s.cloud.Addresses(ctx, r.Project, r.Name)
	migs, migsErr := s.cloud.MIGs(ctx, r.Project, r.Name)
	if !needs.migs && excusable(migsErr) {
		migsErr = nil // few sites have any
	}
	if err := cmp.Or(s.excuse(policiesErr, needs.policies, needs), s.excuse(addressesErr, needs.addresses, needs), migsErr); err != nil {
		return err
	}
	s.mu.Lock()
	s.Policies, s.Addresses, s.MIGs = append(s.Policies, policies...), append(s.Addresses, addresses...), append(s.MIGs, migs...)
	s.mu.Unlock()

	group, ctx := errgroup.WithContext(ctx)
	for _, name := range zones {
		zone := gce.Zone{Project: r.Project, Name: name}
		group.Go(func() error {
			err := list(ctx, s.cloud, s.cfg, Key{Zone: zone}, s.add)
			for i := 0; i < len(needs.clusters) && err == nil; i++ {
				err = list(ctx, s.cloud, s.cfg, Key{zone, needs.clusters[i]}, s.add)
			}
			return s.excuse(err, needs.vms, needs)
		})
	}
	return group.Wait()
}

func (s *surveyor) add(vm instance.VM) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.vms = append(s.vms, vm)
}

func excusable(err error) bool {
	return gce.ClassOf(err) == gce.Denied || gce.ClassOf(err) == gce.NotFound
}

// excuse lets a site get by without rights that its config does not call for.
func (s *surveyor) excuse(err error, needed bool, needs *need) error {
	if needed || !excusable(err) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if needs.occupied && !needs.vms {
		s.notes = append(s.notes, "not looked at, and an earlier config has left something there: "+err.Error())
	} else {
		s.unneeded = append(s.unneeded, "not looked at, and not needed by this config: "+err.Error())
	}
	return nil
}
