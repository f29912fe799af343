package slurmconf

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/machine"
	"github.com/slurm-gcpd/slurm-gcpd/internal/timelimit"
)

func (r *renderer) setsOf(p *config.Partition) (sets []*config.Nodeset) {
	for _, name := range p.Nodesets {
		sets = append(sets, r.Config.Nodeset(name))
	}
	return sets
}

func nodesOf(sets []*config.Nodeset) (nodes []string) {
	for _, set := range sets {
		nodes = append(nodes, set.Nodes...)
	}
	return nodes
}

// ownPartitions returns those of the config that the site does not define itself.
func (r *renderer) ownPartitions() []*config.Partition {
	return slices.DeleteFunc(slices.Clone(r.Config.Partitions), func(p *config.Partition) bool {
		_, twin := r.site.twins[p.Name]
		return twin
	})
}

func (r *renderer) partitions() {
	for _, p := range r.Config.Partitions {
		if place, twin := r.site.twins[p.Name]; twin {
			r.note("%s: partition %s is defined here, so [partition.%[2]s] is left out; remove one of the two", place, p.Name)
		} else {
			r.partition(p)
		}
	}
	r.writeKeptPartitions()
	r.powerPartition()
}

func (r *renderer) partition(p *config.Partition) {
	sets, defaults := r.setsOf(p), r.site.partitionDefaults
	r.conf.WriteString("\n")
	entry := line("PartitionName", p.Name)
	entry.set("Nodes", hostlist.Compress(nodesOf(sets)))
	if p.Default && !r.yieldsDefault(p) {
		entry.set("Default", "YES")
	} else if defaults.has("Default") {
		entry.set("Default", "NO")
	}
	entry = entry.with(r.jobDefaults(sets, p.Conf))
	if limit := defaultTime(sets, defaults.with(p.Conf)); limit != "" {
		entry.set("DefaultTime", limit)
	}
	if p.Exclusive || r.hasTPUs(sets) {
		entry.set("OverSubscribe", "EXCLUSIVE")
	}
	if plain := r.plainResumeTimeout(); r.Config.ResumeTimeoutOf(p.Nodesets, plain) > plain {
		entry.set("ResumeTimeout", seconds(r.Config.ResumeTimeoutOf(p.Nodesets, plain)))
	}
	if idle := r.partitionSuspendTime(p); idle != "" {
		entry.set("SuspendTime", idle)
	}
	// It would take single hosts from a slice.
	if sliced := r.Config.SlicedNodeset(p) != nil; p.Exclusive && r.Version.AtLeast(23, 2) && !sliced {
		entry.set("PowerDownOnIdle", "YES")
		if slices.ContainsFunc(sets, func(set *config.Nodeset) bool { return set.MinNodes > 0 }) {
			r.note("partition %s is exclusive, so its min_nodes too are powered down after each job, and then started again", p.Name)
		}
		for _, set := range sets {
			if set.SuspendTime > 0 {
				r.note("partition %s is exclusive, so the nodes of %s go down after each job; their suspend_time holds only for those that have had none", p.Name, set.Name)
			}
		}
	} else if sliced && defaults.has("PowerDownOnIdle") {
		entry.set("PowerDownOnIdle", "NO")
	}
	if topology := r.partitionTopology(p); topology != "" {
		entry.set("Topology", topology)
	}
	if entry = entry.with(p.Conf); r.hasTPUs(sets) && !isExclusive(entry) {
		r.find(Finding{Level: Edit, Place: r.Config.Path, Problem: "partition " + p.Name + " " + sharesChips, Fix: "remove OverSubscribe from its partition_conf"})
	}
	r.Partitions[p.Name] = entry[1:]
	r.conf.WriteString(entry.String())
	r.noteWeights(r.Config.Path, p.Name, sets)
}

// yieldsDefault leaves plain jobs where the site has them, unless they already go to this partition.
func (r *renderer) yieldsDefault(p *config.Partition) bool {
	theirs := r.site.defaultPartition
	if theirs == nil || isYes(r.before.partition(p.Name).get("Default")) && r.Site.IncludesOurs() {
		return false
	}
	r.find(Finding{
		Level: Edit, Place: theirs.Place.String(),
		Problem: "partition " + theirs.name() + " is the default, and stays so, though the config has default = true for " + p.Name,
		Fix:     "remove that from the config, or set Default=NO on this line",
	})
	return true
}

func isYes(value string) bool { return strings.EqualFold(value, "YES") }

const sharesChips = "has TPU hosts and is not exclusive, so two jobs can be given the same chips"

// hasTPUs matters since chips are no Gres: two jobs on one host would both take them all.
func (r *renderer) hasTPUs(sets []*config.Nodeset) bool {
	return slices.ContainsFunc(sets, func(set *config.Nodeset) bool {
		_, chips := machine.Of(r.Hardware[set.Name].MachineType).TPU()
		return set.SliceSize > 0 || chips > 0
	})
}

func isExclusive(partition pairs) bool {
	return strings.EqualFold(partition.get("OverSubscribe"), "EXCLUSIVE") || isYes(partition.get("ExclusiveTopo")) ||
		slices.Contains([]string{"NODE", "TOPO"}, strings.ToUpper(partition.get("Exclusive")))
}

// defaultTime returns the DefaultTime that a partition lacks, or "". A job without a limit gets no
// flex-start VM that already runs. With this one it fits for the first half of the VM's life.
func defaultTime(sets []*config.Nodeset, inForce pairs) string {
	limit := ParseLimit(inForce.get("MaxTime")) // which is the default for the default
	shortest := limit
	for _, set := range sets {
		if set.Provisioning == config.FlexStart {
			shortest = min(shortest, timelimit.LongestRun(set)/2)
		}
	}
	if shortest == limit || inForce.has("DefaultTime") {
		return ""
	}
	return strconv.Itoa(int(shortest / time.Minute))
}

// undecided reports whether a partition has taken in our nodes without anybody saying that it should.
func (r *renderer) undecided(p *sitePartition) bool {
	return p.all && !slices.Contains(r.Config.Slurm.SharedPartitions, p.name())
}

// sitePartitions finds what only an edit of those lines can fix.
func (r *renderer) sitePartitions() {
	for _, p := range r.site.partitions {
		if r.undecided(p) {
			r.askWhoseNodes(p)
			continue
		}
		if limit := defaultTime(p.sets, p.inForce()); limit != "" {
			r.editUnlessMixed(p, "has flex-start nodes and no DefaultTime, so a job without a limit waits until their VMs have expired", line("DefaultTime", limit))
		}
		if r.hasTPUs(p.sets) && !isExclusive(p.inForce()) {
			r.editUnlessMixed(p, sharesChips, line("OverSubscribe", "EXCLUSIVE"))
		}
		r.noteWeights(p.Place.String(), p.name(), p.sets)
	}
	for _, name := range r.Config.Slurm.SharedPartitions {
		if !slices.ContainsFunc(r.site.partitions, func(p *sitePartition) bool { return p.all && p.name() == name }) && r.Site.Path != "" {
			r.note("slurm.shared_partitions names %s, and slurm.conf has no such partition with Nodes=ALL; remove it", name)
		}
	}
}

func (r *renderer) askWhoseNodes(p *sitePartition) {
	r.find(Finding{
		Level: Blocker, Place: p.Place.String(),
		Problem: "partition " + p.name() + " has all nodes, so whoever may use it can buy VMs, whatever the cloud nodes' own partitions allow",
		Fix:     fmt.Sprintf("if that is meant, put shared_partitions = [%q] under [slurm] in the config; if not, make the line read", p.name()),
		Line:    pairs(p.Settings).with(line("Nodes", hostlist.Compress(r.site.nodes))).text(),
	})
}

// editUnlessMixed asks for no setting that would hold for the site's own machines too.
func (r *renderer) editUnlessMixed(p *sitePartition, problem string, changes pairs) {
	if !p.mixed {
		r.edit(p, problem, changes)
		return
	}
	r.find(Finding{
		Level: Edit, Place: p.Place.String(), Problem: "partition " + p.name() + " " + problem,
		Fix: "move those nodes to a partition of their own, or set " + changes.text() + ", which holds for your own nodes too",
	})
}

// noteWeights is for 22.05, which gives all nodes that are off the same weight. No setting changes that.
func (r *renderer) noteWeights(place, name string, sets []*config.Nodeset) {
	if r.Version.AtLeast(23, 2) || len(sets) < 2 {
		return
	}
	weight := func(set *config.Nodeset) int { return r.wanted[set.Name].settings.number("Weight") }
	byWeight := func(a, b *config.Nodeset) int { return cmp.Compare(weight(a), weight(b)) }
	if light, heavy := slices.MinFunc(sets, byWeight), slices.MaxFunc(sets, byWeight); weight(light) < weight(heavy) {
		r.find(Finding{
			Level: Cost, Place: place,
			Problem: fmt.Sprintf("Slurm before 23.02 ignores the weights of nodes that are off, so in partition %s a job that fits nodeset %s can buy a VM of nodeset %s, and pay for that", name, light.Name, heavy.Name),
			Fix:     "give each of them a partition of its own, or upgrade Slurm",
		})
	}
}
