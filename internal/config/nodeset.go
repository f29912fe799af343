package config

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

func (c *Config) readNodesets(tables *table) {
	c.nodes = map[string]nodePosition{}
	for _, name := range tables.names() {
		if name == "" || !isLabelValue(name) {
			tables.fail(name, "a nodeset's name is a label and part of its VMs' names; use at most 63 lower-case letters, digits and hyphens")
		}
		if _, ok := tables.value(name).(map[string]any); !ok {
			tables.fail(name, "must be a table: a nodeset's keys go under a heading such as [nodeset.compute]")
			continue
		}
		t := tables.table(name)
		set := &Nodeset{
			Machine:   c.readMachine(t),
			Name:      name,
			MinNodes:  t.integer("min_nodes", 0, 0, hostlist.MaxNames),
			Features:  t.list("features", parseFeature),
			Weight:    t.integer("weight", 0, 1, math.MaxInt32),
			NodeConf:  readSettings(t.table("node_conf"), nodeKeys, "NodeName", "State"),
			JobLabels: t.boolean("job_labels"),
			GresConf:  readSettings(t.table("gres_conf"), gresKeys, "NodeName"),
		}
		set.Replace = readNodesetReplace(t.table("replace"))
		set.PreemptionNotice = !t.has("preemption_notice") || t.boolean("preemption_notice")
		c.readNodes(t, set)
		requireAddresses(t, &set.Machine, len(set.Nodes))
		c.readNetworks(t, &set.Machine, len(set.Nodes))
		readCapacity(t, set)
		readSlices(t, set)
		readQueueing(t, set)
		readSpares(t, set)
		if set.KeepFailed = t.duration("keep_failed", 0, 0, 7*day); set.KeepFailed > 0 && set.SliceSize > 1 {
			t.fail("keep_failed", `cannot go with a slice of several hosts, since all its VMs would stay; use "slurm-gcpd hold" while they boot`)
		}
		set.Maintenance = cmp.Or(choice(t, "maintenance", Reserve, StartEarly, Ignore), Reserve)
		if key := set.PerJobKey(); key != "" && set.MinNodes > 0 {
			t.fail("min_nodes", "keeps VMs on between jobs, and %s needs new VMs for each job; move those nodes to a nodeset of their own", key)
		}
		if room := maxLabels - JobLabelCount; set.JobLabels && len(set.Labels) > room {
			t.fail("labels", "has %d labels; with job_labels a VM has room for %d", len(set.Labels), room)
		}
		if len(set.Nodes) > 0 && set.MinNodes > len(set.Nodes) {
			t.fail("min_nodes", "is %d, but the nodeset has only %d nodes", set.MinNodes, len(set.Nodes))
		}
		t.require("instance_template", "name the template that this nodeset's VMs are made from")
		c.Nodesets = append(c.Nodesets, set)
	}
}

// readNodes names a nodeset's nodes and enters them in the index.
func (c *Config) readNodes(t *table, set *Nodeset) {
	count := t.integer("max_nodes", 0, 1, hostlist.MaxNames)
	key, expr := "nodes", strings.Join(t.items("nodes"), ",")
	if !t.has("nodes") {
		if !t.has("max_nodes") {
			count = len(set.StaticIPs)
		}
		if count == 0 && !t.faulty["static_ips"] {
			t.require("max_nodes", `say how many nodes there are, or name them with nodes = "gpu[001-064]"`)
		}
		if count == 0 || t.parent.faulty[set.Name] {
			return
		}
		key, expr = "max_nodes", cmp.Or(c.Cluster, "cluster")+"-"+set.Name+"-[0-"+strconv.Itoa(count-1)+"]"
	}
	if len(t.doc.report.Problems) == maxProblems {
		return // the file is refused anyway, and expanding is what takes time
	}
	nodes, err := hostlist.Expand(expr)
	switch {
	case err != nil:
		t.fail(key, "%v", err)
		return
	case len(nodes) == 0:
		t.fail(key, `names no node; write them as "gpu[001-064]"`)
	case count > 0 && count != len(nodes):
		t.fail("max_nodes", "is %d, but nodes names %d; keep one of the two", count, len(nodes))
	case len(c.nodes)+len(nodes) > hostlist.MaxNames:
		t.fail(key, "brings the cluster to %d nodes, and Slurm allows %d", len(c.nodes)+len(nodes), hostlist.MaxNames)
		return
	}
	set.Nodes = nodes
	for i, node := range nodes {
		switch other := c.nodes[node].set; {
		case !isName(node) && key == "max_nodes":
			t.parent.fail(set.Name, "the node %s cannot be a VM's name, which has %s; rename the nodeset or set nodes", quote(node), nameRule)
		case !isName(node):
			t.fail(key, "%s cannot be a VM's name, which has %s", quote(node), nameRule)
		case node == "default" || node == "all":
			t.fail(key, "%q is a keyword in slurm.conf; use another name", node)
		case other == set:
			t.fail(key, "names %s twice", node)
		case other != nil:
			t.fail(key, "%s is also in nodeset %s; a node belongs to one nodeset", node, other.Name)
		default:
			c.nodes[node] = nodePosition{set, i}
			continue
		}
		return
	}
}

func (c *Config) readPartitions(tables *table) {
	var nodesets []string
	for _, set := range c.Nodesets {
		nodesets = append(nodesets, set.Name)
	}
	defaultName := ""
	for _, name := range tables.names() {
		if strings.EqualFold(name, "default") {
			tables.fail(name, "DEFAULT is a keyword in slurm.conf; use another name, with default = true")
		} else if name == "" || !madeOf(name, letters+digits+"_.-") {
			tables.fail(name, "a partition's name may hold letters, digits and _.- only")
		}
		if _, ok := tables.value(name).(map[string]any); !ok {
			tables.fail(name, "must be a table: a partition's keys go under a heading such as [partition.batch]")
			continue
		}
		t := tables.table(name)
		p := &Partition{
			Name:      name,
			Nodesets:  t.list("nodesets", func(text string) (string, error) { return text, nil }),
			Default:   t.boolean("default"),
			Exclusive: t.boolean("exclusive"),
			Conf:      readSettings(t.table("partition_conf"), partitionKeys, "PartitionName", "Nodes"),
		}
		t.require("nodesets", `list the partition's nodesets, such as nodesets = ["compute"]`)
		if t.has("nodesets") && len(p.Nodesets) == 0 {
			t.fail("nodesets", "is empty; list at least one nodeset")
		}
		for _, set := range p.Nodesets {
			if _, found := slices.BinarySearch(nodesets, set); !found {
				t.suggest("nodesets", "there is no nodeset "+quote(set), func() string { return nearest(set, nodesets) })
			}
		}
		c.requireExclusive(t, p)
		c.requireWholeSlices(t, p)
		if p.Default && defaultName != "" {
			t.fail("default", "partition %s is the default too; choose one", defaultName)
		} else if p.Default {
			defaultName = name
		}
		c.Partitions = append(c.Partitions, p)
	}
}
