package slurmconf

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// number returns a key's value, or 0 if it is absent or no number.
func (p pairs) number(key string) int {
	n, _ := strconv.Atoi(p.get(key))
	return max(n, 0)
}

// nodeset writes a nodeset's lines, and returns the memory of each of its CPUs.
func (r *renderer) nodeset(out *strings.Builder, set *config.Nodeset) int {
	h := fit(r.Hardware[set.Name], set.NodeConf)
	nodes := slices.DeleteFunc(slices.Clone(set.Nodes), func(node string) bool { return r.siteNames[node] })

	// Every size is spelled out, since the site's NodeName=DEFAULT reaches this file.
	node := line("NodeName", hostlist.Compress(nodes))
	node.set("State", "CLOUD")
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
	gres := r.gresLine(set, nodes, h.GPUs)
	if gres != "" {
		node.set("Gres", gres)
	}
	node.override(set.NodeConf)

	out.WriteString("\n")
	if len(nodes) < len(set.Nodes) {
		// A node defined twice stops slurmctld.
		r.note("nodeset %s: slurm.conf already defines %d of its nodes, which are left as they are", set.Name, len(set.Nodes)-len(nodes))
	}
	if len(nodes) > 0 {
		out.WriteString(node.String())
	}
	if twin, _ := r.Config.NodesetOf(set.Name); twin == nil && !r.siteNames[set.Name] && set.Name != "all" && set.Name != "default" {
		out.WriteString("NodeSet=" + set.Name + " " + line("Nodes", hostlist.Compress(set.Nodes)).String())
	}
	return (h.RealMemory - node.number("MemSpecLimit")) / max(h.CPUs, 1)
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

// gresLine writes the nodeset's line of the gres file, and returns the node's
// Gres. Slurm needs the two to agree, so an override of one shapes the other.
func (r *renderer) gresLine(set *config.Nodeset, nodes []string, count int) string {
	conf := pairs(set.GresConf)
	name, kind := cmp.Or(conf.get("Name"), "gpu"), conf.get("Type")
	if files, err := hostlist.Expand(conf.get("File")); err == nil {
		count = cmp.Or(conf.number("Count"), len(files), count)
	}
	gres := pairs(set.NodeConf).get("Gres")
	if gres == "" && count > 0 {
		gres = strings.Replace(fmt.Sprintf("%s:%s:%d", name, kind, count), "::", ":", 1)
	}
	if gres == "" || len(nodes) == 0 {
		return gres
	}
	for item := range strings.SplitSeq(gres, ",") {
		parts := slices.DeleteFunc(strings.Split(item, ":"), func(part string) bool { return part == "no_consume" })
		if len(parts) == 0 || parts[0] == "" {
			continue
		}
		r.gresTypes = append(r.gresTypes, parts[0])
		if parts[0] != name {
			continue
		}
		count := 1
		if n, err := strconv.Atoi(parts[len(parts)-1]); err == nil && len(parts) > 1 {
			count, parts = n, parts[:len(parts)-1]
		}
		if count < 1 {
			continue
		}
		entry := line("NodeName", hostlist.Compress(nodes))
		entry.set("Name", name)
		if len(parts) > 1 {
			entry.set("Type", parts[1])
		}
		if name == "gpu" && conf.get("MultipleFiles") == "" {
			entry.set("File", strings.Replace(fmt.Sprintf("/dev/nvidia[0-%d]", count-1), "[0-0]", "0", 1))
		}
		entry.override(conf)
		r.gres.WriteString(entry.String())
	}
	return gres
}

func (r *renderer) partition(p *config.Partition, memoryPerCPU map[string]int) {
	if place, defined := r.sitePartitions[p.Name]; defined {
		r.note("%s: partition %s is defined here, so [partition.%[2]s] is left out; remove one of the two", place, p.Name)
		return
	}
	var nodes []string
	var memory []int
	alwaysOn := false
	for _, name := range p.Nodesets {
		set := r.Config.Nodeset(name)
		nodes, memory = append(nodes, set.Nodes...), append(memory, memoryPerCPU[name])
		alwaysOn = alwaysOn || set.MinNodes > 0
	}
	entry := line("PartitionName", p.Name)
	entry.set("Nodes", hostlist.Compress(nodes))
	if p.Default {
		entry.set("Default", "YES")
	}
	if !r.siteDecidesMemory && !decidesMemory(p.Conf) {
		// Without a default, a job that names no memory takes all of its node's.
		entry.set("DefMemPerCPU", strconv.Itoa(max(100, slices.Min(memory))))
	}
	if p.Exclusive {
		entry.set("OverSubscribe", "EXCLUSIVE")
	}
	if plain := r.plainResumeTimeout(); r.Config.ResumeTimeoutOf(p.Nodesets, plain) > plain {
		entry.set("ResumeTimeout", seconds(r.Config.ResumeTimeoutOf(p.Nodesets, plain)))
	}
	// It would take single hosts from a slice.
	if p.Exclusive && r.Version.AtLeast(23, 2) && r.Config.SlicedNodeset(p) == nil {
		entry.set("PowerDownOnIdle", "YES")
		if alwaysOn {
			r.note("partition %s is exclusive, so its min_nodes too are powered down after each job, and then started again", p.Name)
		}
	}
	if topology := r.partitionTopology(p); topology != "" {
		entry.set("Topology", topology)
	}
	entry.override(p.Conf)
	r.conf.WriteString("\n" + entry.String())
}

// decidesMemory reports whether a line has a say on jobs' memory.
func decidesMemory(line pairs) bool {
	return slices.ContainsFunc([]string{"DefMemPerCPU", "DefMemPerNode", "MaxMemPerCPU", "MaxMemPerNode"}, func(key string) bool {
		value, _ := config.Lookup(line, key)
		return value != ""
	})
}
