package slurmconf

import (
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

const (
	// maxExpanded allows for Slurm's largest cluster, both in the site's lines and in a cloud.conf that is replaced.
	maxExpanded = 3 * hostlist.MaxNames
	// maxListed is for the lines that name nodes again, as partitions do.
	maxListed = 16 * hostlist.MaxNames
	// maxPartitions is how many of the site's partitions with our nodes are looked into.
	maxPartitions = 1000
)

// holdings is what the site's own lines hold.
type holdings struct {
	names     map[string]bool // of its nodes and NodeSets, which share a namespace
	nodes     []string        // those that are in no nodeset of ours
	permanent []string        // those of them that are not in the cloud
	features  map[string]bool // of those
	unlisted  *Place          // a line that allows nodes beside those

	nodeSets map[string]pairs
	// The DEFAULT lines that are in force where cloud.conf is included.
	nodeDefaults, partitionDefaults pairs

	partitions       []*sitePartition // those that hold nodes of ours
	defaultPartition *sitePartition
	twins            map[string]Place // those that the config has too
	mentioned        map[string]bool  // what the config has dropped, and the site's lines still name
	// What holds for some partition that has machines of the site's.
	inheritsMemory, suspends bool
	namesTopology            bool

	expanded, listed int
}

// hasMachines reports whether the site has, or allows for, nodes beside ours.
func (h *holdings) hasMachines() bool { return len(h.nodes) > 0 || h.unlisted != nil }

// sitePartition is a PartitionName line of the site's.
type sitePartition struct {
	Line
	members
	defaults pairs // the DEFAULT lines above it
}

// members is what a list of nodes holds.
type members struct {
	sets   []*config.Nodeset
	whole  []*config.Nodeset // those that it names as such
	single []string          // the nodes of ours that it names
	others []string          // the site's own nodes
	mixed  bool              // it has those, or may get some
	all    bool              // it takes in whatever is defined
}

func (p *sitePartition) name() string { return p.Settings[0].Value }

// inForce returns its settings, with those that it inherits.
func (p *sitePartition) inForce() pairs { return p.defaults.with(p.Settings) }

func isDefault(settings pairs) bool { return strings.EqualFold(settings[0].Value, "DEFAULT") }

// expand is hostlist.Expand under one limit for all the lines that define nodes.
func (r *renderer) expand(list string) ([]string, error) {
	return expandWithin(list, &r.site.expanded, maxExpanded)
}

func expandWithin(list string, spent *int, limit int) ([]string, error) {
	if *spent > limit {
		return nil, hostlist.ErrTooMany
	}
	names, err := hostlist.Expand(list)
	*spent += len(names)
	return names, err
}

// readNodes is the first pass over the lines.
func (r *renderer) readNodes() {
	h := &r.site
	h.names, h.features, h.nodeSets = map[string]bool{}, map[string]bool{}, map[string]pairs{}
	var defaults pairs
	for line := range r.Site.linesOf("NodeName", "NodeSet") {
		switch settings := pairs(line.Settings); {
		case line.Generated:
		case settings.is("NodeSet") && len(h.nodeSets) < hostlist.MaxNames:
			h.names[settings[0].Value], h.nodeSets[settings[0].Value] = true, settings
		case settings.is("NodeSet"):
		case isDefault(settings):
			if defaults = defaults.with(settings[1:]); !line.Late {
				h.nodeDefaults = defaults
			}
		default:
			r.readNodeLine(line, defaults)
		}
	}
	if _, dynamic := r.Site.Value("MaxNodeCount"); dynamic != nil {
		h.unlisted = &dynamic.Place
	}
}

func (r *renderer) readNodeLine(line Line, defaults pairs) {
	h := &r.site
	nodes, err := r.expand(line.Settings[0].Value)
	if err != nil {
		r.noteLine(line, "these nodes could not be read, so they are in no topology that is rendered")
		h.unlisted = &line.Place
		return
	}
	settings, before := defaults.with(line.Settings), len(h.nodes)
	h.namesTopology = h.namesTopology || namesTopology(settings)
	for _, node := range nodes {
		h.names[node] = true
		if set, _ := r.Config.NodesetOf(node); set != nil {
			continue
		}
		if h.nodes = append(h.nodes, node); !strings.EqualFold(settings.get("State"), "CLOUD") {
			h.permanent = append(h.permanent, node)
		}
	}
	for feature := range strings.SplitSeq(settings.get("Features"), ",") {
		h.features[feature] = h.features[feature] || len(h.nodes) > before
	}
}

// readPartitions is the second, when it is known what each name stands for.
func (r *renderer) readPartitions() {
	h := &r.site
	h.twins, h.mentioned = map[string]Place{}, map[string]bool{}
	var defaults pairs
	for line := range r.Site.linesOf("PartitionName", "NodeSet", "DownNodes") {
		switch settings := pairs(line.Settings); {
		case line.Generated:
		case !settings.is("PartitionName"):
			r.membersOf(settings.get("Nodes")+","+settings.get("DownNodes"), false)
		case isDefault(settings):
			if defaults = defaults.with(settings[1:]); !line.Late {
				h.partitionDefaults = defaults
			}
			h.namesTopology = h.namesTopology || namesTopology(settings)
		default:
			r.readPartition(&sitePartition{Line: line, defaults: defaults})
		}
	}
}

func (r *renderer) readPartition(p *sitePartition) {
	h, settings := &r.site, p.inForce()
	if _, seen := h.twins[p.name()]; !seen && r.Config.Partition(p.name()) != nil {
		h.twins[p.name()] = p.Place
	}
	if isYes(settings.get("Default")) {
		h.defaultPartition = p
	}
	p.members = r.membersOf(settings.get("Nodes"), true)
	h.namesTopology = h.namesTopology || namesTopology(settings)
	h.inheritsMemory = h.inheritsMemory || p.mixed && memoryOf(settings) == memory{}
	h.suspends = h.suspends || p.mixed && isFinite(settings.get("SuspendTime"))
	if len(p.sets) > 0 && len(h.partitions) < maxPartitions {
		h.partitions = append(h.partitions, p)
	}
}

// membersOf reads a list of nodes, which for a partition may name NodeSets too.
func (r *renderer) membersOf(list string, withNodeSets bool) (m members) {
	h := &r.site
	if strings.EqualFold(strings.Trim(list, ","), "ALL") {
		return members{sets: r.Config.Nodesets, whole: r.Config.Nodesets, others: h.nodes, mixed: h.hasMachines(), all: true}
	}
	names, err := expandWithin(list, &h.listed, maxListed)
	m.mixed = err != nil
	for _, name := range names {
		switch set, _ := r.Config.NodesetOf(name); {
		case set != nil:
			m.add(set)
			m.single = append(m.single, name)
		case h.nodeSets[name] != nil && withNodeSets:
			m.join(r.membersOfNodeSet(h.nodeSets[name]))
		case h.names[name]:
			m.others, m.mixed = append(m.others, name), true
		case r.Config.Nodeset(name) != nil:
			m.addWhole(r.Config.Nodeset(name))
		case r.before.nodes[name] != nil || r.before.nodeSets[name]:
			h.mentioned[name] = true
		}
	}
	return m
}

func (r *renderer) membersOfNodeSet(settings pairs) members {
	m, feature := r.membersOf(settings.get("Nodes"), false), settings.get("Feature")
	if feature == "" {
		return m
	}
	_, dynamic := r.Site.Value("MaxNodeCount")
	m.mixed = m.mixed || r.site.features[feature] || dynamic != nil
	for _, set := range r.Config.Nodesets {
		if slices.Contains(strings.Split(r.wanted[set.Name].settings.get("Features"), ","), feature) {
			m.addWhole(set)
		}
	}
	return m
}

func (m *members) add(set *config.Nodeset) {
	if last := len(m.sets) - 1; (last < 0 || m.sets[last] != set) && !slices.Contains(m.sets, set) {
		m.sets = append(m.sets, set)
	}
}

func (m *members) addWhole(set *config.Nodeset) {
	if m.add(set); !slices.Contains(m.whole, set) {
		m.whole = append(m.whole, set)
	}
}

func (m *members) join(more members) {
	for _, set := range more.whole {
		m.addWhole(set)
	}
	m.single = append(m.single, more.single...)
	for _, set := range more.sets {
		m.add(set)
	}
	m.others, m.mixed, m.all = append(m.others, more.others...), m.mixed || more.mixed, m.all || more.all
}
