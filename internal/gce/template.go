package gce

import (
	"context"
	"fmt"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

// Template is an instance template. It can be deleted and made again under its
// name, so only its ID identifies its contents.
type Template struct {
	Ref              config.TemplateRef
	ID               uint64
	Created          time.Time
	MachineType      string
	Labels           map[string]string
	Accelerators     []Accelerator // those attached by hand; a machine type's own are not here
	ThreadsPerCore   int           // 0 if unset
	VisibleCoreCount int           // 0 if unset
	Disks            []Disk
	Interfaces       []Interface

	properties *computepb.InstanceProperties
}

// Disk is one of a template's disks.
type Disk struct {
	Boot       bool
	AutoDelete bool
	Created    bool // made with the VM, not an existing disk that is attached
}

// Template reads a global or regional instance template.
func (c *Client) Template(ctx context.Context, ref config.TemplateRef) (*Template, error) {
	method := "instanceTemplates.get"
	if ref.Region != "" {
		method = "regionInstanceTemplates.get"
	}
	reply, err := invoke(ctx, c, call{method: method, lane: readLane}, func(ctx context.Context) (*computepb.InstanceTemplate, error) {
		if ref.Region == "" {
			return c.templates.Get(ctx, &computepb.GetInstanceTemplateRequest{Project: ref.Project, InstanceTemplate: ref.Name}, noRetry())
		}
		return c.regionTemplates.Get(ctx, &computepb.GetRegionInstanceTemplateRequest{Project: ref.Project, Region: ref.Region, InstanceTemplate: ref.Name}, noRetry())
	})
	if err == nil && reply.GetProperties() == nil {
		err = &Error{Class: Unavailable, Message: "the answer has no properties"}
	}
	if err != nil {
		return nil, fmt.Errorf("read instance template %s: %w", ref, err)
	}

	p := reply.GetProperties()
	t := &Template{
		Ref:              ref,
		ID:               reply.GetId(),
		Created:          c.transport.clock.past(reply.GetCreationTimestamp()),
		MachineType:      lastSegment(p.GetMachineType()),
		Labels:           p.GetLabels(),
		ThreadsPerCore:   int(p.GetAdvancedMachineFeatures().GetThreadsPerCore()),
		VisibleCoreCount: int(p.GetAdvancedMachineFeatures().GetVisibleCoreCount()),
		Accelerators:     acceleratorsOf(p.GetGuestAccelerators()),
		properties:       p,
	}
	for _, d := range p.GetDisks() {
		t.Disks = append(t.Disks, Disk{Boot: d.GetBoot(), AutoDelete: d.GetAutoDelete(), Created: d.GetSource() == ""})
	}
	for _, nic := range p.GetNetworkInterfaces() {
		t.Interfaces = append(t.Interfaces, interfaceOf(nic, ref.Project))
	}
	return t, nil
}
