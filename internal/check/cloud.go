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
	AutoMode(ctx context.Context, network string) (bool, error)
	Addresses(ctx context.Context, project, region string) ([]gce.Address, error)
	Leases(ctx context.Context, project string, zones []string) ([]gce.Lease, error)
	Policy(ctx context.Context, project, region, name string) (gce.Policy, error)
	Reservation(ctx context.Context, zone string, ref config.ReservationRef) (gce.ReservationInfo, error)
	Allowances(ctx context.Context, project, region string) (map[string]gce.Allowance, error)
	Lacking(ctx context.Context, r gce.Resource, permissions []string) ([]string, error)
}

// hardware is what a nodeset's VMs have.
type hardware struct {
	slurmconf.Hardware
	kind gce.MachineType
}

// tableCheck checks a group, or one rung of a nodeset, against the cloud.
type tableCheck struct {
	findings
	*config.Machine
	cloud    Cloud
	cluster  string
	name     string
	subject  string
	vms      []string
	zones    []string // as configured
	zonesFix func(zones []string) string
	spec     func(*gce.Template) *instance.Spec

	set           *config.Nodeset // nil for a group
	placement     *config.Placement
	alwaysOn      int // how many of the VMs
	hasOtherRungs bool
	primary       *tableCheck // set for a fallback rung

	template    *gce.Template
	regionZones []string
	reserved    gce.ReservationInfo
	machine     *hardware
	outage      error // the cloud as a whole failed, which is reported once
}

func tableChecks(cfg *config.Config) (checks []*tableCheck) {
	for _, set := range cfg.Nodesets {
		for i, rung := range set.Rungs {
			c := &tableCheck{
				Machine: &rung.Machine, name: set.Name, subject: "nodeset " + set.Name, vms: set.Nodes, zones: rung.Zones,
				set: set, placement: set.Placement, alwaysOn: set.MinNodes, hasOtherRungs: len(set.Rungs) > 1,
				zonesFix: func(zones []string) string { return `set zones = ["` + strings.Join(zones, `", "`) + `"]` },
				spec:     func(t *gce.Template) *instance.Spec { return instance.ForNodeset(cfg, set, t) },
			}
			if i > 0 {
				c.subject, c.primary = fmt.Sprintf("%s, fallback %d", c.subject, i), checks[len(checks)-i]
			}
			checks = append(checks, c)
		}
	}
	for _, group := range cfg.Groups {
		checks = append(checks, &tableCheck{
			Machine: &group.Machine, name: group.Name, subject: "instances." + group.Name, vms: group.Names, zones: strings.Fields(group.Zone),
			alwaysOn: len(group.Names),
			zonesFix: func(zones []string) string { return `set zone = "` + zones[0] + `"` },
			spec:     func(t *gce.Template) *instance.Spec { return instance.ForGroup(cfg, group, t) },
		})
	}
	return checks
}

// checkCloud also returns the machines of each table's rungs; nil for one that is unknown.
func checkCloud(ctx context.Context, cfg *config.Config, cloud Cloud) (findings, map[string][]*hardware) {
	checks := tableChecks(cfg)
	var group errgroup.Group
	group.SetLimit(16)
	for _, c := range checks {
		c.cloud, c.cluster = cloud, cfg.Cluster
		group.Go(func() error {
			c.run(ctx)
			return c.outage
		})
	}
	var f findings
	err := group.Wait()
	if gce.ClassOf(err) == gce.Credentials {
		f.fail("Compute Engine", err.Error(), "give this host a service account, or set compute.credentials_file")
	} else if err != nil {
		f.fail("Compute Engine", "cannot be reached: "+err.Error(), "check this host's network and compute.endpoint, or use --offline")
	}
	machines := map[string][]*hardware{}
	type fault struct{ table, problem string }
	reported := map[fault]bool{} // rungs inherit most of their faults
	for _, c := range checks {
		c.compareWithPrimary()
		for _, finding := range c.findings {
			if key := (fault{c.name, finding.Problem}); !reported[key] {
				reported[key], f = true, append(f, finding)
			}
		}
		machines[c.name] = append(machines[c.name], c.machine)
	}
	if err == nil {
		f = slices.Concat(f, checkPermissions(ctx, cloud, checks), checkQuotas(ctx, cloud, checks))
	}
	return f, machines
}

// read reports whether a read worked, and otherwise records why not.
func (c *tableCheck) read(err error, permission, fixMissing string) bool {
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

func (c *tableCheck) run(ctx context.Context) {
	zones := c.existingZones(ctx)
	if c.outage != nil {
		return
	}
	template, err := c.cloud.Template(ctx, c.Template)
	if !c.read(err, "compute.instanceTemplates.get", "correct instance_template; a regional template needs a link, regions/REGION/instanceTemplates/NAME") {
		return
	}
	c.machineType(ctx, template, zones)
	c.disks(template)
	c.template = template
	blueprint := template.With(*c.Machine)
	if c.primary == nil || c.primary.Template != c.Template {
		c.networks(ctx, blueprint.Interfaces())
	}
	c.policy(ctx, blueprint.MachineType)
	c.migs(blueprint)
	if blueprint.ClearsAction() && !c.usesMIGs() {
		c.warn(c.subject, "standard VMs are made from a Spot template, and Google may refuse the request that clears its termination action",
			`use a standard template, and provisioning = "spot" where Spot VMs are wanted`)
	}
	if c.Reservation != nil && c.machine != nil && c.outage == nil {
		c.reservation(ctx, blueprint.ShapeOn(c.machine.kind))
	}
	if c.primary == nil {
		c.labels(c.spec(template))
	}
}

// compareWithPrimary checks what a fallback rung takes from its nodeset, once both are read.
func (c *tableCheck) compareWithPrimary() {
	if c.primary == nil || c.primary.template == nil || c.template == nil {
		return
	}
	c.sameArchitecture(c.primary.machine)
	c.labels(c.spec(c.primary.template).Rung(*c.Machine, c.template))
}

func (c *tableCheck) labels(spec *instance.Spec) {
	if n := spec.MostLabels(); n > instance.MaxLabels {
		c.fail(c.subject, fmt.Sprintf("its VMs would have up to %d labels, and Compute Engine allows %d", n, instance.MaxLabels),
			fmt.Sprintf("remove %s from the template or the config", count(n-instance.MaxLabels, "label")))
	}
}

// existingZones returns those of the table's zones that exist.
func (c *tableCheck) existingZones(ctx context.Context) []string {
	all, err := c.cloud.Zones(ctx, c.Project, c.Region)
	c.regionZones = all
	if !c.read(err, "compute.regions.get", "correct project or region") || len(c.zones) == 0 {
		return gce.UsualZones(all)
	}
	return slices.DeleteFunc(slices.Clone(c.zones), func(zone string) bool {
		switch {
		case slices.Contains(all, zone):
			return false
		case gce.ForAI(zone):
			c.warn(c.subject, "the region does not list the AI zone "+zone, "see that the project has it, unless --smoke passes")
		default:
			c.fail(c.subject, "there is no zone "+zone, "choose zones from "+strings.Join(all, ", "))
		}
		return !gce.ForAI(zone)
	})
}

func (c *tableCheck) machineType(ctx context.Context, template *gce.Template, zones []string) {
	name := cmp.Or(c.MachineType, template.MachineType)
	var offering, lacking []string
	for _, zone := range zones {
		found, err := slurmconf.MachineType(ctx, c.cloud, c.Project, zone, name)
		if gce.ClassOf(err) == gce.NotFound {
			lacking = append(lacking, zone)
			continue
		}
		if !c.read(err, "compute.machineTypes.get", "correct machine_type") {
			return
		}
		offering = append(offering, zone)
		c.machine = &hardware{slurmconf.Describe(template, found), found}
	}
	problem := fmt.Sprintf("the machine type %s is not offered in %s", name, strings.Join(lacking, ", "))
	switch {
	case len(lacking) == 0:
	case len(offering) == 0:
		c.fail(c.subject, problem, "choose another machine_type, or other zones")
	case len(c.zones) > 0:
		c.fail(c.subject, problem, c.zonesFix(offering))
	default:
		c.warn(c.subject, problem, c.zonesFix(offering))
	}
}

func (c *tableCheck) disks(template *gce.Template) {
	i := slices.IndexFunc(template.Disks, func(d gce.Disk) bool { return d.Boot })
	switch {
	case i < 0:
		c.fail(c.subject, "the template has no boot disk", "use a template that makes one from an image")
	case !template.Disks[i].Created && len(c.vms) > 1:
		c.fail(c.subject, "the template boots from an existing disk, which only one VM can have", "use a template that makes its boot disk from an image")
	case template.Disks[i].Created && !template.Disks[i].AutoDelete:
		c.fail(c.subject, "the template's boot disk outlives its VM, so it is billed on and blocks the next VM of that name", "use a template whose boot disk has autoDelete")
	}
	report := c.fail
	if c.set == nil {
		report = c.warn // a login VM is seldom deleted, and its disk may be meant to stay
	}
	for i, disk := range template.Disks {
		if !disk.Boot && disk.Created && !disk.AutoDelete {
			report(c.subject, fmt.Sprintf("the template's disk %d outlives its VM, so it is billed on and blocks the next VM of that name", i+1),
				"use a template whose disks all have autoDelete; keep lasting data on a disk that the template does not make, or on a file server")
		}
	}
}
