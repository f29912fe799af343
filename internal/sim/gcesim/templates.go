package gcesim

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

// Provisioning is a provisioning model.
type Provisioning string

// The models that have stock of their own. Others draw on Standard's.
const (
	Standard  Provisioning = "STANDARD"
	Spot      Provisioning = "SPOT"
	FlexStart Provisioning = "FLEX_START"
)

// Template is an instance template.
type Template struct {
	// Region is empty for a global template.
	Project, Region, Name string
	// MachineType defaults to n2-standard-2.
	MachineType      string
	Labels, Metadata map[string]string
	Tags             []string
	ServiceAccount   string // an email address
	// NICs defaults to one on the default network.
	NICs []NIC
	// Disks defaults to one; the first is the boot disk.
	Disks                            []Disk
	GPUs                             []GPU
	ThreadsPerCore, VisibleCoreCount int
	MinCPUPlatform                   string
	Scheduling                       Scheduling
	NodeGroup                        string // of sole-tenant nodes
	// Policy names a placement policy; Reservation is NAME or projects/OWNER/reservations/NAME.
	Policy, Reservation string
}

// Scheduling holds the API's values. In a Template, empty ones get Google's defaults.
type Scheduling struct {
	Provisioning      Provisioning
	TerminationAction string        // STOP or DELETE
	OnHostMaintenance string        // MIGRATE or TERMINATE
	Notice            time.Duration // of a preemption
}

// NIC is a network interface. Network and Subnet are names.
type NIC struct {
	// Project and Region are the subnet's. In a Template they default to the
	// template's project and to the region where a subnet of that name was added.
	Project, Region string
	Network, Subnet string
	IP              string
	// External asks for an external address, which is ephemeral without ExternalIP.
	External                bool
	ExternalIP, NetworkTier string
	Type, StackType         string
	QueueCount              int
	AliasRanges             []string
}

// Disk is an attached disk.
type Disk struct {
	Type, Image, Snapshot string
	SizeGB                int
	Labels                map[string]string
	LocalSSD              bool
	// Keep turns autoDelete off.
	Keep bool
}

// GPU is a number of accelerators of one type, attached by hand.
type GPU struct {
	Type  string
	Count int
}

func templatePath(project, region, name string) string {
	if region == "" || region == "global" {
		return "projects/" + project + "/global/instanceTemplates/" + name
	}
	return "projects/" + project + "/regions/" + region + "/instanceTemplates/" + name
}

// AddTemplate adds a template, or replaces one under a new id. It is checked
// only when used, so it may be a broken one. Add its subnets first.
func (c *Cloud) AddTemplate(t Template) {
	c.do(func() {
		path := templatePath(t.Project, t.Region, t.Name)
		out := &computepb.InstanceTemplate{
			Kind: new("compute#instanceTemplate"), Id: new(c.newID()), Name: &t.Name, SelfLink: new(linkPrefix + path),
			CreationTimestamp: c.timestamp(c.now), Properties: c.templateProperties(t),
		}
		if t.Region != "" {
			out.Region = &c.ensureRegion(t.Project, t.Region).link
		}
		c.ensureProject(t.Project).templates[path] = out
	})
}

// RemoveTemplate removes a template, if it exists. Region is empty for a global one.
func (c *Cloud) RemoveTemplate(project, region, name string) {
	c.do(func() {
		if p := c.projects[project]; p != nil {
			delete(p.templates, templatePath(project, region, name))
		}
	})
}

func (c *Cloud) templateProperties(t Template) *computepb.InstanceProperties {
	p := &computepb.InstanceProperties{
		MachineType: new(cmp.Or(t.MachineType, "n2-standard-2")), MinCpuPlatform: optional(t.MinCPUPlatform),
		Labels: maps.Clone(t.Labels), Metadata: &computepb.Metadata{Kind: new("compute#metadata")},
		Tags: &computepb.Tags{Items: slices.Clone(t.Tags)}, GuestAccelerators: gpuProtos(t.GPUs),
	}
	for _, key := range slices.Sorted(maps.Keys(t.Metadata)) {
		p.Metadata.Items = append(p.Metadata.Items, &computepb.Items{Key: &key, Value: new(t.Metadata[key])})
	}
	if t.ServiceAccount != "" {
		p.ServiceAccounts = []*computepb.ServiceAccount{{Email: &t.ServiceAccount}}
	}
	if len(t.NICs) == 0 {
		t.NICs = []NIC{{}}
	}
	for _, nic := range t.NICs {
		nic.Project, nic.Region = cmp.Or(nic.Project, t.Project), cmp.Or(nic.Region, t.Region)
		p.NetworkInterfaces = append(p.NetworkInterfaces, c.templateNIC(nic))
	}
	if len(t.Disks) == 0 {
		t.Disks = []Disk{{}}
	}
	for i, d := range t.Disks {
		p.Disks = append(p.Disks, d.proto(i))
	}
	if t.ThreadsPerCore != 0 || t.VisibleCoreCount != 0 {
		p.AdvancedMachineFeatures = &computepb.AdvancedMachineFeatures{
			ThreadsPerCore: optional(int32(t.ThreadsPerCore)), VisibleCoreCount: optional(int32(t.VisibleCoreCount)),
		}
	}
	spot, maintenance := t.Scheduling.Provisioning == Spot, "MIGRATE"
	if m, _ := lookUpMachineType(t.MachineType); spot || !m.migrates() || len(t.GPUs) > 0 {
		maintenance = terminate
	}
	p.Scheduling = &computepb.Scheduling{
		ProvisioningModel: new(string(cmp.Or(t.Scheduling.Provisioning, Standard))), Preemptible: &spot, AutomaticRestart: new(!spot),
		OnHostMaintenance: new(cmp.Or(t.Scheduling.OnHostMaintenance, maintenance)), InstanceTerminationAction: optional(t.Scheduling.TerminationAction),
	}
	if t.Scheduling.Notice > 0 {
		p.Scheduling.PreemptionNoticeDuration = &computepb.Duration{Seconds: new(int64(t.Scheduling.Notice.Seconds()))}
	}
	if t.NodeGroup != "" {
		p.Scheduling.NodeAffinities = []*computepb.SchedulingNodeAffinity{
			{Key: new("compute.googleapis.com/node-group-name"), Operator: new("IN"), Values: []string{t.NodeGroup}},
		}
	}
	if t.Policy != "" {
		p.ResourcePolicies = []string{t.Policy}
	}
	if t.Reservation != "" {
		p.ReservationAffinity = &computepb.ReservationAffinity{
			ConsumeReservationType: new(specificReservation), Key: new(reservationKey), Values: []string{t.Reservation},
		}
	}
	return p
}

func gpuProtos(gpus []GPU) []*computepb.AcceleratorConfig {
	var out []*computepb.AcceleratorConfig
	for _, g := range gpus {
		out = append(out, &computepb.AcceleratorConfig{AcceleratorType: &g.Type, AcceleratorCount: new(int32(g.Count))})
	}
	return out
}

func (c *Cloud) templateNIC(n NIC) *computepb.NetworkInterface {
	out := &computepb.NetworkInterface{
		NetworkIP: optional(n.IP), NicType: optional(n.Type), StackType: optional(n.StackType), QueueCount: optional(int32(n.QueueCount)),
	}
	if n.Subnet != "" {
		for _, r := range c.allRegions() {
			if s := r.subnets.get(n.Subnet); s != nil && r.project.name == n.Project && cmp.Or(n.Region, r.name) == r.name {
				n.Region, n.Network = r.name, cmp.Or(n.Network, s.Network)
			}
		}
		out.Subnetwork = new(linkPrefix + "projects/" + n.Project + "/regions/" + cmp.Or(n.Region, "unknown") + "/subnetworks/" + n.Subnet)
	}
	out.Network = new(linkPrefix + networkPath(n.Project, cmp.Or(n.Network, defaultNetwork)))
	if n.External || n.ExternalIP != "" {
		out.AccessConfigs = []*computepb.AccessConfig{{
			Type: new("ONE_TO_ONE_NAT"), Name: new("external-nat"), NatIP: optional(n.ExternalIP), NetworkTier: optional(n.NetworkTier),
		}}
	}
	for _, alias := range n.AliasRanges {
		out.AliasIpRanges = append(out.AliasIpRanges, &computepb.AliasIpRange{IpCidrRange: &alias})
	}
	return out
}

func (d Disk) proto(index int) *computepb.AttachedDisk {
	kind := "PERSISTENT"
	if d.LocalSSD {
		kind, d.Type = "SCRATCH", "local-ssd"
	}
	if index == 0 && d.Snapshot == "" {
		d.Image = cmp.Or(d.Image, "projects/debian-cloud/global/images/family/debian-12")
	}
	return &computepb.AttachedDisk{
		Index: new(int32(index)), Boot: new(index == 0), AutoDelete: new(!d.Keep), Type: &kind, Mode: new("READ_WRITE"),
		InitializeParams: &computepb.AttachedDiskInitializeParams{
			DiskType: new(cmp.Or(d.Type, "pd-balanced")), SourceImage: optional(d.Image), SourceSnapshot: optional(d.Snapshot),
			DiskSizeGb: optional(int64(d.SizeGB)), Labels: maps.Clone(d.Labels),
		},
	}
}

func (c *Cloud) findTemplate(project, region, name string) (*computepb.InstanceTemplate, *refusal) {
	path := templatePath(project, region, name)
	if p := c.projects[project]; p != nil && p.templates[path] != nil {
		return p.templates[path], nil
	}
	return nil, notFound(path)
}

func (c *Cloud) getTemplate(k *call) (proto.Message, *refusal) {
	return c.findTemplate(k.Project, k.Region, k.name)
}
