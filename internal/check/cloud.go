package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

// Cloud is what a check reads of Compute Engine.
type Cloud interface {
	slurmconf.Catalog
	Subnet(ctx context.Context, ref gce.SubnetRef) (gce.Subnet, error)
}

// machine is what a nodeset's VMs have.
type machine struct {
	slurmconf.Hardware
	memoryMB int // before the kernel takes its share
}

// nodesetCheck checks one nodeset against the cloud.
type nodesetCheck struct {
	findings
	cloud   Cloud
	set     *config.Nodeset
	subject string
	machine *machine
	outage  error // the cloud as a whole failed, which is reported once
}

func checkCloud(ctx context.Context, cfg *config.Config, cloud Cloud) (findings, map[string]*machine) {
	checks := make([]nodesetCheck, len(cfg.Nodesets))
	var group errgroup.Group
	group.SetLimit(16)
	for i, set := range cfg.Nodesets {
		checks[i] = nodesetCheck{cloud: cloud, set: set, subject: "nodeset " + set.Name}
		group.Go(func() error {
			checks[i].run(ctx, cfg)
			return checks[i].outage
		})
	}
	var f findings
	if err := group.Wait(); gce.ClassOf(err) == gce.Credentials {
		f.fail("Compute Engine", err.Error(), "give this host a service account, or set compute.credentials_file")
	} else if err != nil {
		f.fail("Compute Engine", "cannot be reached: "+err.Error(), "check this host's network and compute.endpoint, or use --offline")
	}
	machines := map[string]*machine{}
	for _, c := range checks {
		f = append(f, c.findings...)
		machines[c.set.Name] = c.machine
	}
	return f, machines
}

// read reports whether a read worked, and otherwise records why not.
func (c *nodesetCheck) read(err error, permission, fixMissing string) bool {
	switch gce.ClassOf(err) {
	case "":
		return true
	case gce.NotFound, gce.Invalid:
		c.fail(c.subject, err.Error(), fixMissing)
	case gce.Denied:
		c.fail(c.subject, err.Error(), "enable the Compute Engine API in that project, and grant the daemon's account "+permission)
	default:
		c.outage = err
	}
	return false
}

func (c *nodesetCheck) run(ctx context.Context, cfg *config.Config) {
	zones := c.zones(ctx)
	if c.outage != nil {
		return
	}
	template, err := c.cloud.Template(ctx, c.set.Template)
	if !c.read(err, "compute.instanceTemplates.get", "correct instance_template; a regional template needs a link, regions/REGION/instanceTemplates/NAME") {
		return
	}
	c.machineType(ctx, template, zones)
	c.disks(template)
	for _, nic := range template.Interfaces {
		c.subnet(ctx, nic)
	}
	if n := len(instance.ForNodeset(cfg, c.set, template).Labels) + instance.SpareLabels; n > instance.MaxLabels {
		c.fail(c.subject, fmt.Sprintf("its VMs would have up to %d labels, and Compute Engine allows %d", n, instance.MaxLabels),
			fmt.Sprintf("remove %s from the template or the nodeset", count(n-instance.MaxLabels, "label")))
	}
}

// zones returns those of the nodeset's zones that exist.
func (c *nodesetCheck) zones(ctx context.Context) []string {
	all, err := c.cloud.Zones(ctx, c.set.Project, c.set.Region)
	if !c.read(err, "compute.regions.get", "correct project or region") || len(c.set.Zones) == 0 {
		return all
	}
	return slices.DeleteFunc(slices.Clone(c.set.Zones), func(zone string) bool {
		missing := !slices.Contains(all, zone)
		if missing {
			c.fail(c.subject, "there is no zone "+zone, "choose zones from "+strings.Join(all, ", "))
		}
		return missing
	})
}

func (c *nodesetCheck) machineType(ctx context.Context, template *gce.Template, zones []string) {
	name := cmp.Or(c.set.MachineType, template.MachineType)
	var offering, lacking []string
	for _, zone := range zones {
		found, err := slurmconf.MachineType(ctx, c.cloud, c.set.Project, zone, name)
		if gce.ClassOf(err) == gce.NotFound {
			lacking = append(lacking, zone)
			continue
		}
		if !c.read(err, "compute.machineTypes.get", "correct machine_type") {
			return
		}
		offering = append(offering, zone)
		c.machine = &machine{slurmconf.Describe(template, found), found.MemoryMB}
	}
	problem := fmt.Sprintf("the machine type %s is not offered in %s", name, strings.Join(lacking, ", "))
	narrow := `set zones = ["` + strings.Join(offering, `", "`) + `"]`
	switch {
	case len(lacking) == 0:
	case len(offering) == 0:
		c.fail(c.subject, problem, "choose another machine_type, or other zones")
	case len(c.set.Zones) > 0:
		c.fail(c.subject, problem, narrow)
	default:
		c.warn(c.subject, problem, narrow)
	}
}

func (c *nodesetCheck) disks(template *gce.Template) {
	i := slices.IndexFunc(template.Disks, func(d gce.Disk) bool { return d.Boot })
	switch {
	case i < 0:
		c.fail(c.subject, "the template has no boot disk", "use a template that makes one from an image")
	case !template.Disks[i].Created && len(c.set.Nodes) > 1:
		c.fail(c.subject, "the template boots from an existing disk, which only one VM can have", "use a template that makes its boot disk from an image")
	case template.Disks[i].Created && !template.Disks[i].AutoDelete:
		c.fail(c.subject, "the template's boot disk outlives its VM, so it is billed on and blocks the node's next VM", "use a template whose boot disk has autoDelete")
	}
}

func (c *nodesetCheck) subnet(ctx context.Context, nic gce.Interface) {
	ref, fix := nic.Subnet, "use a template with a subnetwork in "+c.set.Region+", or change the nodeset's region"
	if c.outage != nil || ref.Name == "" {
		return // Compute Engine picks the subnet of an auto-mode network
	}
	if ref.Region = cmp.Or(ref.Region, c.set.Region); ref.Region != c.set.Region {
		c.fail(c.subject, fmt.Sprintf("the template's subnetwork %s is in %s, and the VMs are in %s", ref.Name, ref.Region, c.set.Region), fix)
		return
	}
	_, err := c.cloud.Subnet(ctx, ref)
	if gce.ClassOf(err) == gce.Denied {
		// A Shared VPC host may grant the use of a subnet and not the reading of it.
		c.warn(c.subject, err.Error(), "grant compute.subnetworks.get, if it should be checked")
		return
	}
	c.read(err, "compute.subnetworks.get", fix)
}
