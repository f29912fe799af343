package toolkit

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// Kind says why a nodeset is left alone.
type Kind string

// The kinds of nodeset that are not ours.
const (
	Dynamic Kind = "dynamic"
	GKE     Kind = "GKE"
	TPU     Kind = "TPU"
)

func (k Kind) consequence() string {
	switch k {
	case Dynamic:
		return "something else makes and deletes its VMs, which go on registering by themselves"
	case GKE:
		return "its nodes are pods, which GKE goes on running"
	default:
		return "it uses the older Cloud TPU API; its running TPUs stay usable, but nothing starts, restarts or deletes them any more"
	}
}

type nodeset struct {
	source        *value
	name          string
	kind          Kind // empty for an ordinary one
	static, count int
	region        string
	zones         []string
	partitions    []*partition
}

func (s *nodeset) isOurs() bool { return s.kind == "" && s.count > 0 }

// nodes returns the hostlist of a nodeset's first n nodes.
func (im *importer) nodes(set *nodeset, n int) string {
	if n == 1 {
		return fmt.Sprintf("%s-%s-0", im.cluster, set.name)
	}
	return fmt.Sprintf("%s-%s-[0-%d]", im.cluster, set.name, n-1)
}

func (im *importer) readNodesets() {
	for _, v := range im.table(im.root.get("nodeset")).fields {
		if v.get("gke_nodepool").isSet() {
			im.readNodeset(v, GKE)
		} else {
			im.readNodeset(v, "")
		}
	}
	for _, v := range im.table(im.root.get("nodeset_dyn")).fields {
		im.readNodeset(v, Dynamic)
		v.skip(dynamicKeys)
		im.noteUnknown(v)
	}
	for _, v := range im.table(im.root.get("nodeset_tpu")).fields {
		im.readNodeset(v, TPU)
		v.skip(tpuKeys)
		im.noteUnknown(v)
	}
	total := 0
	for _, set := range im.nodesets {
		if total += set.count; total > hostlist.MaxNames {
			im.fail(set.source, "brings the cluster to %d nodes, and Slurm allows %d", total, hostlist.MaxNames)
			break
		}
	}
}

func (im *importer) readNodeset(v *value, kind Kind) {
	set := &nodeset{source: v, name: im.entryName(v, "nodeset_name"), kind: kind, static: im.number(v.get("node_count_static"))}
	if twin := im.byName[set.name]; twin != nil {
		im.fail(v, "has the name of %s; a nodeset is of one kind", twin.source.path())
	}
	set.count = set.static + im.number(v.get("node_count_dynamic_max"))
	if kind == TPU {
		set.zones = im.list(v.get("zone"))
	} else {
		set.zones = im.list(v.get("zone_policy_allow"))
	}
	slices.Sort(set.zones)
	set.region = linkPart(im.text(v.get("subnetwork")), "regions")
	if set.region == "" && len(set.zones) > 0 {
		zone := path.Base(set.zones[0])
		set.region = zone[:max(strings.LastIndexByte(zone, '-'), 0)]
	}
	set.region = cmp.Or(set.region, linkPart(im.text(v.get("instance_template")), "regions"))

	im.nodesets, im.byName[set.name] = append(im.nodesets, set), set
	if kind != "" {
		im.LeftAlone = append(im.LeftAlone, LeftAlone{set.name, kind, kind.consequence()})
	} else if set.count == 0 {
		im.note(v, "has no nodes, so it is left out")
	}
}

// linkPart returns what follows a collection's name in a link, or "".
func linkPart(link, collection string) string {
	_, rest, _ := strings.Cut("/"+link, "/"+collection+"/")
	part, _, _ := strings.Cut(rest, "/")
	return part
}

// shortLink drops a link's host and API version.
func shortLink(link string) string {
	if _, rest, found := strings.Cut(link, "/projects/"); found {
		return "projects/" + rest
	}
	return link
}

func (im *importer) convertNodeset(set *nodeset) {
	v := set.source
	v.skip(nodeBootKeys + " " + templateKeys)
	s := im.section(v, "nodeset", set.name)
	s.comment = "The nodes " + im.nodes(set, set.count)

	template := v.get("instance_template")
	if !template.isSet() {
		im.fail(template, "is missing, so no VM could be made")
	}
	s.set("instance_template", str(shortLink(template.text)), template)
	s.set("max_nodes", literal(strconv.Itoa(set.count)), v)
	if set.static > 0 {
		s.set("min_nodes", literal(strconv.Itoa(set.static)), v.get("node_count_static")).comment = "these stay on"
	}
	if set.region == "" {
		im.fail(v.get("subnetwork"), "names no region, and neither zone_policy_allow nor the template does; give its link")
	} else if set.region != im.region {
		s.set("region", str(set.region), v.get("subnetwork"))
	}
	if len(set.zones) > 0 {
		s.set("zones", strs(set.zones), v.get("zone_policy_allow"))
	}
	im.convertNetwork(set, s)
	im.convertCapacity(set, s)
	s.set("replace.when", str("trigger"), v).comment = "a running VM is replaced only when you say so"

	conf := im.settings(v.get("node_conf"))
	if conf.get("Weight") == "" {
		// Else a computed weight could turn the order of nodesets round.
		s.set("weight", "1", v).comment = "Slurm's default; without it, smaller machines go first"
	}
	for _, setting := range conf {
		if !strings.EqualFold(setting.key+"="+setting.text, "State=CLOUD") {
			s.setIn("node_conf", setting.key, setting.text, setting.source)
		}
	}
	im.loseUnknown(v)
}
