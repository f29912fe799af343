package gcesim

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

// Metrics for SetQuota. "CPUS" is only E2's and N1's. The next series have their own, such as "C2_CPUS", and later
// ones a pool such as "CPUS_PER_VM_FAMILY/C4" or "GPUS_PER_GPU_FAMILY/nvidia-h100-80gb", which a region does not show.
const (
	QuotaCPUs      = "CPUS_ALL_REGIONS"
	QuotaInstances = "INSTANCES"
	QuotaSSD       = "SSD_TOTAL_GB"
	QuotaPolicies  = "AFFINITY_GROUPS"
)

type project struct {
	name, path string
	regions    map[string]*region
	zones      map[string]*zone
	templates  map[string]*computepb.InstanceTemplate // by path
	networks   map[string]uint64                      // ids by name
	autoMode   map[string]bool                        // by network
	requests   map[string]*operation                  // by requestId
}

// scope is what zones and regions have in common.
type scope struct {
	name, path, link string
	zonal            bool
	project          *project
	region           *region // a region's is itself
	operations       table[*operation]
}

type region struct {
	scope
	id            uint64
	zones         []*zone
	subnets       table[*subnet]
	addresses     table[*address]
	policies      table[*policy]
	groups        table[*regionalGroup]
	quota, usage  map[string]int
	busyTemplates map[string]bool // by path, while being made or deleted
	running       map[string]int  // operations by type
	creating      int             // VMs
}

type zone struct {
	scope
	vms           table[*vm]
	migs          table[*mig]
	leftoverDisks map[string]bool
	reservations  map[string]*reservation
}

// forAI is true of a zone such as us-south1-ai1b.
func (z *zone) forAI() bool { return strings.HasPrefix(z.name, z.region.name+"-ai") }

func regionOf(zone string) string { return zone[:max(0, strings.LastIndexByte(zone, '-'))] }

// AddRegion adds a region, and its project if that is new. Zones are full names
// and default to -a, -b and -c. The region gets the auto-mode network and subnet
// "default", in 127.0.0.0/8. A second call adds zones.
func (c *Cloud) AddRegion(project, region string, zones ...string) {
	if len(zones) == 0 {
		zones = []string{region + "-a", region + "-b", region + "-c"}
	}
	c.do(func() {
		r := c.ensureRegion(project, region)
		for _, name := range zones {
			if r.project.zones[name] != nil {
				continue
			}
			z := &zone{scope: r.project.newScope("zones", name), leftoverDisks: map[string]bool{}, reservations: map[string]*reservation{}}
			z.region = r
			r.project.zones[name] = z
			r.zones = append(r.zones, z)
		}
		if r.subnets.get(defaultNetwork) == nil {
			first := netip.AddrFrom4([4]byte{127, byte(128 + 2*(c.regionCount%64)), 0, 0})
			c.regionCount++
			c.putSubnet(r, Subnet{Name: defaultNetwork, Network: defaultNetwork}, netip.PrefixFrom(first, 15))
		}
	})
}

func (p *project) newScope(kind, name string) scope {
	path := p.path + "/" + kind + "/" + name
	return scope{name: name, path: path, link: linkPrefix + path, zonal: kind == "zones", project: p}
}

func (c *Cloud) ensureProject(name string) *project {
	if c.projects[name] == nil {
		c.projects[name] = &project{
			name: name, path: "projects/" + name,
			regions: map[string]*region{}, zones: map[string]*zone{}, networks: map[string]uint64{}, autoMode: map[string]bool{},
			templates: map[string]*computepb.InstanceTemplate{}, requests: map[string]*operation{},
		}
	}
	return c.projects[name]
}

func (c *Cloud) ensureRegion(project, name string) *region {
	p := c.ensureProject(project)
	if p.regions[name] == nil {
		r := &region{
			scope: p.newScope("regions", name), id: c.newID(),
			quota: map[string]int{}, usage: map[string]int{}, running: map[string]int{}, busyTemplates: map[string]bool{},
		}
		r.region = r
		p.regions[name] = r
	}
	return p.regions[name]
}

func (c *Cloud) findRegion(project, name string) *region {
	if p := c.projects[project]; p != nil {
		return p.regions[name]
	}
	return nil
}

func (c *Cloud) findZone(project, name string) *zone {
	if p := c.projects[project]; p != nil {
		return p.zones[name]
	}
	return nil
}

func unknownPlace(project, name string) error {
	return fmt.Errorf("gcesim: project %q has no %q; call AddRegion first", project, name)
}

func sortedValues[V any](m map[string]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

func (c *Cloud) allRegions() []*region {
	var all []*region
	for _, p := range sortedValues(c.projects) {
		all = append(all, sortedValues(p.regions)...)
	}
	return all
}

func (c *Cloud) getRegion(k *call) (proto.Message, *refusal) {
	r := k.region
	out := &computepb.Region{Kind: new("compute#region"), Id: &r.id, Name: &r.name, SelfLink: &r.link, Status: new("UP")}
	for _, z := range r.zones {
		if !z.forAI() || !c.opts.HideAIZones {
			out.Zones = append(out.Zones, z.link)
		}
	}
	for _, metric := range slices.Sorted(maps.Keys(r.quota)) {
		if strings.Contains(metric, "/") {
			continue
		}
		out.Quotas = append(out.Quotas, &computepb.Quota{
			Metric: &metric, Limit: new(float64(r.quota[metric])), Usage: new(float64(r.usage[metric])),
		})
	}
	return out, nil
}

// ref is a full or partial URL of a resource.
type ref struct {
	project string
	where   string // a zone, a region or "global"
	name    string
}

// parseRef reads a link into collection, whose scope must be one of scopes.
// A bare name is no link.
func parseRef(link, project, collection string, scopes ...string) (ref, bool) {
	if strings.HasPrefix(link, "https://") {
		_, link, _ = strings.Cut(link, "/projects/")
		link = "projects/" + link
	}
	parts := strings.Split(strings.TrimPrefix(link, "/"), "/")
	if len(parts) > 2 && parts[0] == "projects" {
		project, parts = parts[1], parts[2:]
	}
	length := 4
	if parts[0] == "global" {
		length = 3
	}
	if len(parts) != length || !slices.Contains(scopes, parts[0]) || parts[length-2] != collection {
		return ref{}, false
	}
	return ref{project, parts[length-3], parts[length-1]}, true
}

func malformedURL(field, link string) *refusal { return invalid(field, link, "The URL is malformed.") }
