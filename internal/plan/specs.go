package plan

import (
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
)

const maxReads = 16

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
