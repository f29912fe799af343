package slurmconf

import (
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// keepPartitions decides about those that the config has dropped. None is removed while slurmctld
// has it: a running job shows only its own partition, and still depends on all that it has named.
func (r *renderer) keepPartitions() {
	own := map[string]bool{}
	for line := range r.Site.linesOf("PartitionName") {
		if name := line.Settings[0].Value; !line.Generated && r.before.partition(name) != nil {
			own[name] = true
		}
	}
	var dropped []string
	for _, p := range r.before.partitions {
		if name := p[0].Value; r.Config.Partition(name) == nil && !own[name] && (r.Live == nil || r.Live.Partitions[name] != "") {
			dropped = append(dropped, name)
		}
	}
	inUse := map[string]bool{}
	if r.Live != nil {
		for _, job := range r.Live.Jobs {
			if confined(job, dropped) {
				for _, name := range job.Partitions {
					inUse[name] = true
				}
			}
		}
	}
	for _, name := range dropped {
		p := r.before.partition(name)
		state := slurm.PartitionState(strings.ToUpper(p.get("State")))
		if inUse[name] || r.Live == nil && (state == slurm.PartitionDrain || r.Wary && state != slurm.PartitionInactive) {
			r.kept.partitions, r.Waits.Partitions = append(r.kept.partitions, p), append(r.Waits.Partitions, name)
		} else {
			r.kept.retired = append(r.kept.retired, name)
		}
	}
}

// confined reports whether the job can run only in these partitions.
func confined(job slurm.Needs, partitions []string) bool {
	return len(job.Partitions) > 0 && !slices.ContainsFunc(job.Partitions, func(name string) bool { return !slices.Contains(partitions, name) })
}

// writeKeptPartitions has them take no new jobs, and run those that they have on the nodes that remain.
func (r *renderer) writeKeptPartitions() {
	for _, p := range r.kept.partitions {
		names, _ := hostlist.Expand(p.get("Nodes")) // then it has none
		var nodes []string
		for _, name := range names {
			if set, _ := r.Config.NodesetOf(name); set != nil || r.kept.nodes[name] != nil {
				nodes = append(nodes, name)
			} else if set := r.Config.Nodeset(name); set != nil {
				nodes = append(nodes, set.Nodes...)
			}
		}
		entry := slices.DeleteFunc(slices.Clone(p), func(s setting) bool { return canonical(s.Key) == "topology" || canonical(s.Key) == "suspendtime" })
		r.conf.WriteString("\n# This goes when its jobs have ended.\n")
		r.conf.WriteString(entry.with(pairs{{Key: "Nodes", Value: hostlist.Compress(nodes)}, {Key: "Default", Value: "NO"}, {Key: "State", Value: "DRAIN"}}).String())
	}
	if len(r.kept.retired) > 0 {
		r.conf.WriteString("\n# The config has dropped these. Slurm would end a job that was submitted to one of them and runs in another.\n")
	}
	for _, name := range r.kept.retired {
		r.conf.WriteString(append(line("PartitionName", name), parseSettings(`Nodes="" State=INACTIVE Hidden=YES Default=NO`)...).String())
	}
}
