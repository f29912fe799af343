package slurmconf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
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
		return nil, fmt.Errorf("%w\n\"slurm-gcpd check\" says how to mend this", errors.Join(failures...))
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
	}
	machine, err := FindMachineType(ctx, catalog, set.Project, zones, cmp.Or(set.MachineType, template.MachineType))
	if err != nil {
		return Hardware{}, err
	}
	return Describe(template, machine), nil
}

// FindMachineType is MachineType in the first of the zones that offers it.
func FindMachineType(ctx context.Context, catalog Catalog, project string, zones []string, name string) (gce.MachineType, error) {
	var failure error = &gce.Error{Class: gce.NotFound, Message: fmt.Sprintf("none of the zones %s offers the machine type %q", strings.Join(zones, ", "), name)}
	for _, zone := range zones {
		machine, err := MachineType(ctx, catalog, project, zone, name)
		if err == nil {
			return machine, nil
		} else if gce.ClassOf(err) != gce.NotFound {
			failure = err
		}
	}
	return gce.MachineType{}, failure
}

// MachineType reads a custom type from its name, [family-]custom-CPUS-MB[-ext],
// and asks the zone about any other.
func MachineType(ctx context.Context, catalog Catalog, project, zone, name string) (gce.MachineType, error) {
	if _, size, custom := strings.Cut(strings.TrimSuffix(name, "-ext"), "custom-"); custom {
		cpuText, memoryText, _ := strings.Cut(size, "-")
		cpus, cpuErr := strconv.Atoi(cpuText)
		memory, memoryErr := strconv.Atoi(memoryText)
		if cpuErr == nil && memoryErr == nil && cpus > 0 && memory > 0 {
			return gce.MachineType{Name: name, CPUs: cpus, MemoryMB: memory}, nil
		}
	}
	return catalog.MachineType(ctx, project, zone, name)
}

// Describe derives the hardware, since the API tells of neither sockets nor
// threads. The formulas are Cluster Toolkit's, so that its nodes keep their sizes.
func Describe(template *gce.Template, machine gce.MachineType) Hardware {
	family, _, _ := strings.Cut(machine.Name, "-") // to the Toolkit, N1's custom-96-98304 is no n1
	h := Hardware{
		MachineType:    machine.Name,
		CPUs:           machine.CPUs,
		Sockets:        sockets(family, machine),
		ThreadsPerCore: 1,
		RealMemory:     machine.MemoryMB - 400 - 30*(machine.MemoryMB/1024),
	}
	if machine.CPUs > 1 && !slices.Contains([]string{"t2a", "t2d", "h3", "h4d", "c4a"}, family) {
		if h.ThreadsPerCore = cmp.Or(template.ThreadsPerCore, 2); h.ThreadsPerCore == 1 {
			h.CPUs /= 2
		}
	}
	if template.VisibleCoreCount > 0 {
		h.CPUs = template.VisibleCoreCount * h.ThreadsPerCore
	}
	h.CoresPerSocket = max(1, h.CPUs/h.ThreadsPerCore/h.Sockets)

	accelerators := machine.Accelerators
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

func sockets(family string, machine gce.MachineType) int {
	// The most vCPUs that one socket has.
	most, known := map[string]int{
		"a3": 0, "h3": 0, "h4d": 0,
		"c2": 30, "c2d": 56, "c3": 44, "c3d": 180, "c4": 48, "c4d": 192, "n1": 64, "n2": 31, "n2d": 64,
	}[family]
	if strings.HasPrefix(machine.Name, "n2d-highmem-") {
		most = 23
	}
	switch {
	case !known || machine.CPUs <= most:
		return 1
	case (family == "c3" || family == "c4") && machine.CPUs > 2*most:
		return 4
	}
	return 2
}
