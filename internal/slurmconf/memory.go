package slurmconf

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

const (
	leastShare = 100 // MB
	// perCPUFlag is MEM_PER_CPU of slurm.h. Slurm ignores DefMemPerCPU where DefMemPerNode has ever been
	// set, but takes a DefMemPerNode with this bit as one for each CPU.
	perCPUFlag        = 1 << 63
	perCPUFlagComment = "# This is DefMemPerCPU=%d, in the one spelling that wins over the DefMemPerNode of slurm.conf.\n"
)

// memory is what a job gets if it asks for none. Without either, that is all of its node's.
type memory struct{ perCPU, perNode int }

func memoryOf(settings pairs) memory {
	if settings.has("DefMemPerNode") {
		return memory{perNode: settings.number("DefMemPerNode")}
	}
	return memory{perCPU: settings.number("DefMemPerCPU")}
}

// usable returns the memory that jobs can have.
func (d *definition) usable() int { return d.size.Memory - d.settings.number("MemSpecLimit") }

// fills reports whether plain jobs can use all of a node's CPUs.
func (m memory) fills(d *definition) bool {
	return m != memory{} && m.perCPU*d.size.CPUs+m.perNode*d.size.Cores <= d.usable()
}

// works reports whether a plain job fits a node, and can share it where it should.
func (m memory) works(d *definition, exclusive, counted bool) bool {
	jobs, cpus := min(2, d.size.Cores), max(1, d.size.CPUs/d.size.Cores)
	if exclusive {
		cpus = d.size.CPUs
	}
	if exclusive || !counted {
		jobs = 1
	}
	return (m != memory{} || jobs == 1) && (m.perCPU*cpus+m.perNode)*jobs <= d.usable()
}

// share returns the most for each CPU that fills all the nodes, and keeps to the limits in force.
func (r *renderer) share(sets []*config.Nodeset, inForce pairs) int {
	least := 0
	for _, set := range sets {
		d := r.wanted[set.Name]
		for _, most := range []int{max(leastShare, d.usable()/d.size.CPUs), inForce.number("MaxMemPerNode") / d.size.CPUs, inForce.number("MaxMemPerCPU"), memoryOf(inForce).perCPU} {
			if most > 0 && (least == 0 || most < least) {
				least = most
			}
		}
	}
	return least
}

// globals returns the site's settings for jobs' defaults that hold wherever a partition has none.
func (r *renderer) globals() (settings pairs, late bool) {
	for _, key := range []string{"DefMemPerCPU", "DefMemPerNode", "MaxMemPerCPU", "MaxMemPerNode", "DefMemPerGPU", "DefCpuPerGPU"} {
		if value, own := r.Site.Value(key); own != nil {
			settings.set(key, value)
			late = late || own.Late && (key == "DefMemPerCPU" || key == "DefMemPerNode")
		}
	}
	return settings, late
}

// inherit adds the global settings that a partition's leave open.
func inherit(globals, partition pairs) pairs {
	if memoryOf(partition) != (memory{}) {
		globals = slices.DeleteFunc(slices.Clone(globals), func(s setting) bool { return s.Key == "DefMemPerCPU" || s.Key == "DefMemPerNode" })
	}
	return globals.with(partition)
}

func (r *renderer) all(sets []*config.Nodeset, holds func(*definition) bool) bool {
	return !slices.ContainsFunc(sets, func(set *config.Nodeset) bool { return !holds(r.wanted[set.Name]) })
}

// perCPU returns the setting for a default, given those that it has to win over.
func (r *renderer) perCPU(share int, rivals pairs) pairs {
	if rivals.has("DefMemPerNode") {
		fmt.Fprintf(&r.conf, perCPUFlagComment, share)
		return line("DefMemPerNode", strconv.FormatUint(perCPUFlag|uint64(share), 10))
	}
	return line("DefMemPerCPU", strconv.Itoa(share))
}

// countsMemory reports whether Slurm keeps jobs apart by their memory.
func (r *renderer) countsMemory(partition pairs) bool {
	plugin, _ := r.Site.Value("SelectType")
	parameters, _ := r.Site.Value("SelectTypeParameters")
	if parameters = cmp.Or(parameters, partition.get("SelectTypeParameters")); parameters != "" {
		return strings.Contains(strings.ToLower(parameters), "memory")
	}
	return strings.Contains(plugin, "cons_") || plugin == "" && r.Version.AtLeast(23, 11)
}

// defaultMemory serves the site's partitions that hold our nodes. Only a global default reaches
// those, so there is one if it reaches none of the site's machines.
func (r *renderer) defaultMemory() {
	globals, late := r.globals()
	var served []*config.Nodeset
	mayOverride := !late && !r.site.inheritsMemory
	for _, p := range r.site.partitions {
		own := p.inForce()
		m := memoryOf(inherit(globals, own))
		switch {
		case r.undecided(p):
		case mayOverride && memoryOf(own) == memory{} && !r.all(p.sets, m.fills):
			served = append(served, p.sets...)
		case !r.all(p.sets, func(d *definition) bool { return m.works(d, isExclusive(own), r.countsMemory(own)) }):
			r.askForMemory(p, m, r.share(p.sets, inherit(globals, own)))
		}
	}
	if r.overridesMemory = len(served) > 0; r.overridesMemory {
		r.conf.WriteString(r.perCPU(r.share(served, globals), globals).String())
	}
}

func (r *renderer) askForMemory(p *sitePartition, m memory, share int) {
	problem := "gives a job that names no memory more than lets it fit or share a cloud node"
	if m == (memory{}) {
		problem = "gives a job that names no memory all of a cloud node's, so each such job, or each task, buys a VM"
	}
	switch {
	case p.mixed:
		r.find(Finding{
			Level: Cost, Place: p.Place.String(), Problem: "partition " + p.name() + " " + problem + ", and another default would change what your own nodes give a job",
			Fix: fmt.Sprintf("put the cloud nodes in a partition of their own, have jobs ask for memory, or set DefMemPerCPU=%d on this one", share),
		})
	case p.defaults.has("DefMemPerNode"):
		r.find(Finding{
			Level: Edit, Place: p.Place.String(), Problem: "partition " + p.name() + " " + problem,
			Fix: fmt.Sprintf("move DefMemPerNode from PartitionName=DEFAULT to the lines that are to have it, and set DefMemPerCPU=%d on this one", share),
		})
	default:
		r.edit(p, problem, pairs{{Key: "DefMemPerNode"}, {Key: "DefMemPerCPU", Value: strconv.Itoa(share)}})
	}
}

// jobDefaults returns what a partition of ours needs so that plain jobs fill its nodes.
func (r *renderer) jobDefaults(sets []*config.Nodeset, conf pairs) (settings pairs) {
	globals, _ := r.globals()
	inForce := inherit(globals, r.site.partitionDefaults.with(conf))
	if !conf.has("DefMemPerCPU") && !conf.has("DefMemPerNode") && (r.overridesMemory || !r.all(sets, memoryOf(inForce).fills)) {
		settings = r.perCPU(r.share(sets, inForce), r.site.partitionDefaults)
	}
	for _, set := range sets {
		d := r.wanted[set.Name]
		for key, total := range map[string]int{"DefMemPerGPU": d.usable(), "DefCpuPerGPU": d.size.CPUs} {
			if gpus := d.size.GPUs; gpus > 0 && inForce.number(key) > total/gpus {
				inForce.set(key, strconv.Itoa(max(1, total/gpus)))
				settings.set(key, inForce.get(key))
			}
		}
	}
	slices.SortFunc(settings, func(a, b setting) int { return cmp.Compare(b.Key, a.Key) })
	return settings
}
