package slurmconf

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// A global SuspendTime holds for every node, those that are added later too. So ours is set on partitions.

func isFinite(seconds string) bool {
	n, err := strconv.Atoi(seconds)
	return err == nil && n >= 0
}

func (r *renderer) suspendTime() string {
	if theirs, _ := r.Site.Value("SuspendTime"); isFinite(theirs) && !r.Config.Slurm.Explicit.SuspendTime {
		return theirs
	}
	return seconds(r.Config.Slurm.SuspendTime)
}

// timing is the nodes of ours that somebody has given a SuspendTime. Of several, the largest would win.
type timing struct {
	touched, whole map[*config.Nodeset]bool
	single         map[string]bool
}

func (r *renderer) readTiming() {
	t := timing{map[*config.Nodeset]bool{}, map[*config.Nodeset]bool{}, map[string]bool{}}
	add := func(m members) {
		for _, set := range m.sets {
			t.touched[set] = true
		}
		for _, set := range m.whole {
			t.whole[set] = true
		}
		for _, node := range m.single {
			t.single[node] = true
		}
	}
	for _, p := range r.site.partitions {
		if isFinite(p.inForce().get("SuspendTime")) {
			add(p.members)
		}
	}
	for _, p := range r.ownPartitions() {
		if pairs(p.Conf).has("SuspendTime") || isFinite(r.site.partitionDefaults.get("SuspendTime")) {
			add(members{sets: r.setsOf(p), whole: r.setsOf(p)})
		}
	}
	r.timed = t
}

func (r *renderer) partitionSuspendTime(p *config.Partition) string {
	inherited := r.site.partitionDefaults.get("SuspendTime")
	if slices.ContainsFunc(r.setsOf(p), func(set *config.Nodeset) bool { return r.timed.touched[set] }) && (inherited == "" || isFinite(inherited)) {
		return ""
	}
	return r.suspendTime()
}

// powerPartition carries SuspendTime to the nodes that get it from no other partition.
func (r *renderer) powerPartition() {
	untimed := slices.DeleteFunc(slices.Clone(r.Config.Nodesets), func(set *config.Nodeset) bool { return r.timed.whole[set] })
	for _, p := range r.ownPartitions() {
		if r.partitionSuspendTime(p) != "" {
			untimed = slices.DeleteFunc(untimed, func(set *config.Nodeset) bool { return slices.Contains(p.Nodesets, set.Name) })
		}
	}
	nodes := slices.DeleteFunc(nodesOf(untimed), func(node string) bool { return r.timed.single[node] })
	nodes = append(nodes, r.keptNodes(true)...)
	if len(nodes) == 0 {
		return
	}
	entry := append(line("PartitionName", slurm.PowerPartition), parseSettings("Nodes=- State=INACTIVE Hidden=YES RootOnly=YES Default=NO")...)
	entry.set("Nodes", hostlist.Compress(nodes))
	entry.set("SuspendTime", r.suspendTime())
	if r.site.partitionDefaults.has("PowerDownOnIdle") {
		entry.set("PowerDownOnIdle", "NO")
	}
	r.conf.WriteString("\n# This takes no jobs. It gives SuspendTime to these nodes, and to no others.\n" + entry.String())
}

// suspending keeps power saving from the site's machines, and from nothing else that should have it.
func (r *renderer) suspending() {
	program, ownProgram := r.Site.Value("SuspendProgram")
	ourHooks := ownProgram == nil || r.Config.Slurm.HookDir != "" || strings.HasPrefix(filepath.Base(program), hookPrefix)
	theirs, own := r.Site.Value("SuspendTime")
	reachesSite := isFinite(theirs)
	// Cloud nodes of its own, or a program of its own, show that the site has a use for its SuspendTime.
	if reachesSite && ourHooks && len(r.site.permanent) == len(r.site.nodes) {
		r.scalar("SuspendTime", "INFINITE", true)
		reachesSite = own.Late
	}
	reachesSite = reachesSite || r.site.suspends

	spared := r.exemptPartitions()
	if !reachesSite {
		spared = nil
	} else if ourHooks {
		spared = slices.Concat(spared, r.site.permanent) // our hooks could never wake them
	}
	hostlist.Sort(spared)
	spared = slices.Compact(spared)
	for _, set := range r.Config.Nodesets {
		if set.TimedByDaemon() {
			spared = append(spared, set.Nodes...)
		} else {
			spared = append(spared, set.Nodes[:set.MinNodes]...)
		}
	}
	if list, _ := r.Site.Value("SuspendExcNodes"); strings.Contains(list, ":") {
		r.extend("SuspendExcNodes", hostlist.Ranges(spared)...) // beside a count, a comma within brackets crashes slurmctld
	} else if len(spared) > 0 {
		r.extend("SuspendExcNodes", hostlist.Compress(spared))
	}
	r.endlessPartitions()
}

// exemptPartitions takes those with our nodes out of SuspendExcParts, and returns the site's nodes that were exempt by them.
func (r *renderer) exemptPartitions() (nodes []string) {
	theirs, own := r.Site.Value("SuspendExcParts")
	var remaining, freed []string
	for name := range strings.SplitSeq(theirs, ",") {
		i := slices.IndexFunc(r.site.partitions, func(p *sitePartition) bool { return p.name() == name })
		if _, twin := r.site.twins[name]; i < 0 && (twin || r.Config.Partition(name) == nil) {
			remaining = append(remaining, name)
		} else if freed = append(freed, name); i >= 0 {
			nodes = append(nodes, r.site.partitions[i].others...)
		}
	}
	if len(freed) > 0 {
		r.scalar("SuspendExcParts", strings.Join(remaining, ","), true)
		r.note("%s: SuspendExcParts would keep the idle VMs of %.200s for ever, so it now spares only your own nodes there; min_nodes keeps cloud nodes on", own.Place, strings.Join(freed, ", "))
	}
	return nodes
}

func (r *renderer) endlessPartitions() {
	const problem = "has no finite SuspendTime, which wins over any other, so the idle VMs of its cloud nodes run for ever"
	for _, p := range r.site.partitions {
		idles := slices.ContainsFunc(p.sets, func(set *config.Nodeset) bool { return set.MinNodes < len(set.Nodes) && set.SuspendTime == 0 })
		switch value := p.inForce().get("SuspendTime"); {
		case value == "" || isFinite(value) || !idles || r.undecided(p):
		case p.defaults.has("SuspendTime") && !isFinite(p.defaults.get("SuspendTime")):
			r.edit(p, problem, line("SuspendTime", r.suspendTime()))
		default:
			r.edit(p, problem, line("SuspendTime", ""))
		}
	}
}
