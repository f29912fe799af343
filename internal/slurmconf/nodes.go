package slurmconf

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// definition is a NodeName line.
type definition struct {
	nodes    []string
	settings pairs
	size     slurm.Size
	gres     []pairs // its lines in the gres file, without their NodeName
}

func define(nodes []string, settings pairs) *definition {
	atLeastOne := func(key string) int { return max(1, settings.number(key)) }
	cores := atLeastOne("Boards") * atLeastOne("Sockets") * atLeastOne("CoresPerSocket")
	return &definition{nodes: nodes, settings: settings, size: slurm.Size{
		CPUs: cmp.Or(settings.number("CPUs"), cores*atLeastOne("ThreadsPerCore")), Cores: cores,
		Memory: atLeastOne("RealMemory"), TmpDisk: settings.number("TmpDisk"),
	}.With(settings.get("Gres"))}
}

// perNodeKeys can have a value for each node, in order.
func perNodeKeys() []string { return []string{"NodeAddr", "NodeHostname", "BcastAddr", "Port"} }

// IsPerNode reports whether a key of a NodeName line is one of those.
func IsPerNode(key string) bool {
	return slices.ContainsFunc(perNodeKeys(), func(known string) bool { return strings.EqualFold(known, key) })
}

// only returns the definition of the nodes that match.
func (d *definition) only(match func(node string) bool) *definition {
	part := *d
	part.nodes = slices.DeleteFunc(slices.Clone(d.nodes), func(node string) bool { return !match(node) })
	for _, key := range perNodeKeys() {
		list := d.settings.get(key)
		if key == "Port" && !strings.Contains(list, "[") {
			list = "[" + list + "]"
		}
		values, _ := hostlist.Expand(list) // then it is one for all
		if len(part.nodes) == len(d.nodes) || len(values) < len(d.nodes) {
			continue
		}
		var chosen []string
		for i, node := range d.nodes {
			if match(node) {
				chosen = append(chosen, values[i])
			}
		}
		part.settings = part.settings.with(line(key, hostlist.Compress(chosen)))
	}
	return &part
}

// SizeOf returns what a nodeset's nodes are rendered as.
func SizeOf(set *config.Nodeset, hardware Hardware) slurm.Size { return describe(set, hardware).size }

// describe returns a nodeset's line as the config has it.
func describe(set *config.Nodeset, hardware Hardware) *definition {
	h := fit(hardware, set.NodeConf)
	node := line("State", "CLOUD")
	node.set("CPUs", strconv.Itoa(h.CPUs))
	node.set("Boards", "1")
	node.set("SocketsPerBoard", strconv.Itoa(h.Sockets))
	node.set("CoresPerSocket", strconv.Itoa(h.CoresPerSocket))
	node.set("ThreadsPerCore", strconv.Itoa(h.ThreadsPerCore))
	node.set("RealMemory", strconv.Itoa(h.RealMemory))
	// Slurm takes low weights first. A formula, unlike a rank, stays put as nodesets come and go.
	node.set("Weight", strconv.Itoa(cmp.Or(set.Weight, h.CPUs+h.RealMemory/1024+10000*h.GPUs)))
	if len(set.Features) > 0 {
		node.set("Features", strings.Join(set.Features, ","))
	}
	if gres := gresOf(set, h.GPUs); gres != "" {
		node.set("Gres", gres)
	}
	d := define(set.Nodes, node.with(set.NodeConf))
	d.gres = gresLines(d.settings.get("Gres"), set.GresConf)
	return d
}

// shielded undoes the site's NodeName=DEFAULT, which reaches this file. A port is the cluster's, and is kept.
func (r *renderer) shielded(settings pairs) pairs {
	defaults := r.site.nodeDefaults
	settings = slices.Clone(settings)
	for _, neutral := range parseSettings(`Features="" Gres="" TmpDisk=0 MemSpecLimit=0 CoreSpecCount=0 CpuSpecList="" CpuBind=none ` +
		`RestrictedCoresPerGPU=0 TRESWeights="" Parameters="" Topology=""`) {
		if defaults.has(neutral.Key) && !settings.has(neutral.Key) {
			settings = append(settings, neutral)
		}
	}
	// With both spellings, every command of Slurm's would print an error.
	for _, key := range []string{"Sockets", "CPUs", "Features"} {
		if theirs, ours := defaults.index(key), settings.index(key); theirs >= 0 && ours >= 0 && (key != "Sockets" || settings.number("Boards") <= 1) {
			settings[ours].Key = defaults[theirs].Key
		}
	}
	return settings
}

// writeNodes writes a definition, unless it has no nodes.
func (r *renderer) writeNodes(d *definition) {
	if len(d.nodes) > 0 {
		r.nodes.WriteString(line("NodeName", hostlist.Compress(d.nodes)).with(r.shielded(d.settings)).String())
		r.writeGres(d)
	}
}

func (r *renderer) nodeset(set *config.Nodeset) {
	r.nodes.WriteString("\n")
	// A node defined twice stops slurmctld.
	ours := r.wanted[set.Name].only(func(node string) bool { return !r.site.names[node] })
	if theirs := len(set.Nodes) - len(ours.nodes); theirs > 0 {
		r.note("nodeset %s: slurm.conf already defines %d of its nodes, which are left as they are", set.Name, theirs)
	}
	if len(ours.nodes) > 0 {
		r.Wanted[set.Name] = r.shielded(ours.settings)
	}
	r.writeNodes(ours.only(func(node string) bool { return r.kept.nodes[node] == nil }))
	if twin, _ := r.Config.NodesetOf(set.Name); twin == nil && !r.site.names[set.Name] && set.Name != "all" && set.Name != "default" {
		r.nodeSet(set.Name, set.Nodes)
	}
}

func (r *renderer) nodeSet(name string, nodes []string) {
	r.nodes.WriteString(line("NodeSet", name).with(line("Nodes", hostlist.Compress(nodes))).String())
}

// fit applies node_conf's sizes and makes the others agree with them. Slurm
// would otherwise discard a CPU count that is not sockets, cores and threads
// multiplied.
func fit(h Hardware, conf pairs) Hardware {
	h.RealMemory = cmp.Or(conf.number("RealMemory"), h.RealMemory)
	cpus, sockets, cores, threads := conf.number("CPUs"), conf.number("Sockets"), conf.number("CoresPerSocket"), conf.number("ThreadsPerCore")
	boards := cmp.Or(conf.number("Boards"), 1)
	if cpus+sockets+cores+threads == 0 && boards == 1 {
		return h
	}
	h.Sockets, h.ThreadsPerCore = cmp.Or(sockets, h.Sockets), cmp.Or(threads, h.ThreadsPerCore)
	if cores > 0 {
		h.CoresPerSocket, h.CPUs = cores, cmp.Or(cpus, boards*h.Sockets*cores*h.ThreadsPerCore)
		return h
	}
	if cpus == h.Sockets*h.CoresPerSocket && sockets+threads == 0 {
		h.CPUs = cpus // Slurm's way to schedule whole cores
		return h
	}
	h.CPUs = cmp.Or(cpus, h.CPUs)
	if h.CPUs%(boards*h.Sockets*h.ThreadsPerCore) != 0 {
		h.Sockets = cmp.Or(sockets, 1)
	}
	if h.CPUs%(boards*h.Sockets*h.ThreadsPerCore) != 0 {
		h.ThreadsPerCore = cmp.Or(threads, 1)
	}
	h.CoresPerSocket = max(1, h.CPUs/boards/h.Sockets/h.ThreadsPerCore)
	return h
}
