package slurmconf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/machine"
)

// Hardware is what slurmd will find on a nodeset's VMs.
type Hardware struct {
	CPUs, Sockets, CoresPerSocket, ThreadsPerCore int
	RealMemory                                    int // MB, less what the kernel keeps
	GPUs                                          int
	MachineType                                   string
}

// Catalog is the part of Compute Engine that describes machines.
type Catalog interface {
	Template(ctx context.Context, ref config.TemplateRef) (*gce.Template, error)
	Zones(ctx context.Context, project, region string) ([]string, error)
	MachineType(ctx context.Context, project, zone, name string) (gce.MachineType, error)
}

// Survey returns the hardware of each nodeset, by name.
func Survey(ctx context.Context, catalog Catalog, cfg *config.Config) (map[string]Hardware, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	found := make([]Hardware, len(cfg.Nodesets))
	failures := make([]error, len(cfg.Nodesets))
	var group errgroup.Group
	group.SetLimit(16)
	for i, set := range cfg.Nodesets {
		group.Go(func() (err error) {
			if found[i], err = survey(ctx, catalog, set); err != nil {
				failures[i] = fmt.Errorf("nodeset %s: %w", set.Name, err)
			}
			return err
		})
	}
	if group.Wait() != nil {
		return nil, fmt.Errorf("%w\n\"slurm-gcpd check\" says how to fix this", errors.Join(failures...))
	}
	hardware := map[string]Hardware{}
	for i, set := range cfg.Nodesets {
		hardware[set.Name] = found[i]
	}
	return hardware, nil
}

func survey(ctx context.Context, catalog Catalog, set *config.Nodeset) (Hardware, error) {
	template, err := catalog.Template(ctx, set.Template)
	if err != nil {
		return Hardware{}, err
	}
	zones := set.Zones
	if len(zones) == 0 {
		if zones, err = catalog.Zones(ctx, set.Project, set.Region); err != nil {
			return Hardware{}, err
		}
		zones = gce.UsualZones(zones)
	}
	t, err := FindMachineType(ctx, catalog, set.Project, zones, cmp.Or(set.MachineType, template.MachineType))
	if err != nil {
		return Hardware{}, err
	}
	return Describe(template, t), nil
}

// FindMachineType is MachineType in the first of the zones that offers it.
func FindMachineType(ctx context.Context, catalog Catalog, project string, zones []string, name string) (gce.MachineType, error) {
	var failure error = &gce.Error{Class: gce.NotFound, Message: fmt.Sprintf("none of the zones %s offers the machine type %q", strings.Join(zones, ", "), name)}
	for _, zone := range zones {
		t, err := MachineType(ctx, catalog, project, zone, name)
		if err == nil {
			return t, nil
		} else if gce.ClassOf(err) != gce.NotFound {
			failure = err
		}
	}
	return gce.MachineType{}, failure
}

// MachineType reads a custom type from its name, and asks the zone about any other.
func MachineType(ctx context.Context, catalog Catalog, project, zone, name string) (gce.MachineType, error) {
	cpus, memory, like, isCustom := machine.Of(name).Custom()
	if !isCustom {
		return catalog.MachineType(ctx, project, zone, name)
	}
	var t gce.MachineType
	var err error
	if like != "" {
		t, err = catalog.MachineType(ctx, project, zone, like)
	}
	t.Name, t.CPUs, t.MemoryMB = name, cpus, memory
	return t, err
}

// Describe derives the hardware. The formula for memory is Cluster Toolkit's, so that its nodes keep their sizes.
func Describe(template *gce.Template, t gce.MachineType) Hardware {
	cpus := machine.Of(t.Name).CPUs(machine.Size{
		VCPUs: t.CPUs, Arm: t.Architecture == "ARM64", ThreadsPerCore: template.ThreadsPerCore, VisibleCoreCount: template.VisibleCoreCount,
	})
	h := Hardware{
		MachineType: t.Name, RealMemory: t.MemoryMB - 400 - 30*(t.MemoryMB/1024),
		CPUs: cpus.Count(), Sockets: cpus.Sockets, CoresPerSocket: cpus.CoresPerSocket, ThreadsPerCore: cpus.ThreadsPerCore,
	}
	accelerators := t.Accelerators
	if len(accelerators) == 0 {
		accelerators = template.Accelerators
	}
	for _, a := range accelerators {
		if strings.HasPrefix(a.Type, "nvidia-") {
			h.GPUs += a.Count
		}
	}
	return h
}
