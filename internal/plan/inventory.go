package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const maxReads = 16

// Inventory is what a cluster has in the regions that its config names.
type Inventory struct {
	VMs       []instance.VM // all with the cluster's name label, ours or not, by name
	Addresses []gce.Address // everybody's
	Notes     []string      // on what we may not read, and the config does not need
}

type region struct{ project, name string }

// need says how much the config depends on a region.
type need struct{ vms, addresses, policies bool }

func regionsOf(cfg *config.Config) map[region]need {
	top := region{cfg.Project, cfg.Region}
	regions := map[region]need{top: {}}
	for name, m := range machines(cfg) {
		r, set := region{m.Project, m.Region}, cfg.Nodeset(name)
		makesPolicies := set != nil && set.Placement != nil && set.Placement.Policy == ""
		regions[r] = need{vms: true, addresses: regions[r].addresses || m.ReserveIPs, policies: regions[r].policies || makesPolicies}
	}
	if len(regions) == 1 && !regions[top].vms {
		regions[top] = need{vms: true}
	}
	return regions
}

// TakeInventory lists every zone of the config's regions. One that cannot be
// listed is an error, since what is there is unknown and not absent.
func TakeInventory(ctx context.Context, cloud *gce.Client, cfg *config.Config) (*Inventory, error) {
	t := &taker{cloud: cloud, cfg: cfg}
	group, ctx := errgroup.WithContext(ctx)
	for r, needs := range regionsOf(cfg) {
		group.Go(func() error { return t.region(ctx, r, needs) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	slices.SortFunc(t.VMs, func(a, b instance.VM) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	t.VMs = slices.CompactFunc(t.VMs, func(a, b instance.VM) bool { return a.Ref == b.Ref }) // pages are no snapshot
	slices.SortFunc(t.Addresses, func(a, b gce.Address) int { return cmp.Or(a.IP.Compare(b.IP), cmp.Compare(a.Name, b.Name)) })
	slices.Sort(t.Notes)
	return &t.Inventory, nil
}

// ListPolicies returns the cluster's placement policies in the config's regions,
// by name, and notes as an Inventory's.
func ListPolicies(ctx context.Context, cloud *gce.Client, cfg *config.Config) (ours []gce.Policy, notes []string, err error) {
	t := &taker{}
	for r, needs := range regionsOf(cfg) {
		found, err := cloud.Policies(ctx, r.project, r.name)
		if err != nil && t.excuse(err, needs.policies) != nil {
			return nil, nil, err
		}
		ours = append(ours, slices.DeleteFunc(found, func(p gce.Policy) bool { return !p.IsOf(cfg) })...)
	}
	slices.SortFunc(ours, func(a, b gce.Policy) int { return cmp.Compare(a.Name, b.Name) })
	slices.Sort(t.Notes)
	return slices.Compact(ours), t.Notes, nil
}

// machines returns the nodesets' and groups' common part, by name.
func machines(cfg *config.Config) map[string]*config.Machine {
	all := map[string]*config.Machine{}
	for _, set := range cfg.Nodesets {
		all[set.Name] = &set.Machine
	}
	for _, group := range cfg.Groups {
		all[group.Name] = &group.Machine
	}
	return all
}

type taker struct {
	cloud *gce.Client
	cfg   *config.Config

	mu sync.Mutex
	Inventory
}

func (t *taker) region(ctx context.Context, r region, needs need) error {
	zones, err := t.cloud.Zones(ctx, r.project, r.name)
	if err != nil {
		return t.excuse(err, needs.vms)
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, zone := range zones {
		group.Go(func() error {
			return t.cloud.List(ctx, gce.Zone{Project: r.project, Name: zone}, instance.Cluster(t.cfg), func(read gce.Instance) {
				vm := instance.Read(t.cfg, read)
				vm.Listed = true
				t.mu.Lock()
				defer t.mu.Unlock()
				t.VMs = append(t.VMs, vm)
			})
		})
	}
	group.Go(func() error {
		addresses, err := t.cloud.Addresses(ctx, r.project, r.name)
		if err != nil {
			return t.excuse(err, needs.addresses)
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		t.Addresses = append(t.Addresses, addresses...)
		return nil
	})
	return group.Wait()
}

// excuse lets a site get by without rights that its config does not call for.
func (t *taker) excuse(err error, needed bool) error {
	if class := gce.ClassOf(err); needed || class != gce.Denied && class != gce.NotFound {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.Notes = append(t.Notes, "not looked at, and not needed by this config: "+err.Error())
	return nil
}

// Cluster is Slurm's nodes, and the jobs that hold each.
type Cluster struct {
	Nodes map[string]slurm.Node
	Jobs  map[string][]slurm.Job
}

// ReadCluster reads Slurm whole: a node whose line cannot be read is an error.
func ReadCluster(ctx context.Context, controller *slurm.Client) (*Cluster, error) {
	table, err := controller.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	if bad := table.Unreadable; len(bad) > 0 {
		return nil, fmt.Errorf(`%d lines of "scontrol show nodes" cannot be read, such as %q`, len(bad), bad[0])
	}
	jobs, err := controller.Jobs(ctx)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Nodes: table.Nodes, Jobs: map[string][]slurm.Job{}}
	for _, job := range jobs {
		for _, node := range job.Nodes {
			c.Jobs[node] = append(c.Jobs[node], job)
		}
	}
	return c, nil
}

// JobsOn returns the jobs that hold any of the nodes, in order.
func (c *Cluster) JobsOn(nodes []string) []slurm.JobID {
	var ids []slurm.JobID
	for _, node := range nodes {
		for _, job := range c.Jobs[node] {
			ids = append(ids, job.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// readSpecs returns what each nodeset's and group's VMs should be, by name.
func readSpecs(ctx context.Context, cloud *gce.Client, cfg *config.Config) (map[string]*instance.Spec, error) {
	templates := map[config.TemplateRef]*gce.Template{}
	for _, m := range machines(cfg) {
		templates[m.Template] = nil
	}
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxReads)
	for _, ref := range slices.Collect(maps.Keys(templates)) {
		group.Go(func() error {
			template, err := cloud.Template(ctx, ref)
			mu.Lock()
			defer mu.Unlock()
			templates[ref] = template
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	specs := map[string]*instance.Spec{}
	for _, set := range cfg.Nodesets {
		specs[set.Name] = instance.ForNodeset(cfg, set, templates[set.Template])
	}
	for _, g := range cfg.Groups {
		specs[g.Name] = instance.ForGroup(cfg, g, templates[g.Template])
	}
	return specs, nil
}
