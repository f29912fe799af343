package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// partitions compares the config's with those in cloud.conf.
func (p *planner) partitions(files *slurmFiles) {
	if !files.generated {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(files.now.Partitions)) {
		change := Change{Action: Update, Target: "partition." + name, Why: whyEdit + ", or its nodes changed", Kind: Partition, Count: 1}
		if files.partitions[name] == nil {
			change.Action, change.Why = Create, whyEdit
		}
		if change.Values = differences(files.partitions[name], byKey(files.now.Partitions[name])); len(change.Values) > 0 {
			p.add(change)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(files.partitions)) {
		takesNoJobs := strings.EqualFold(files.partitions[name]["State"], string(slurm.PartitionInactive))
		if p.cfg.Partition(name) == nil && !takesNoJobs && !strings.EqualFold(name, "DEFAULT") {
			p.add(Change{Action: Delete, Target: "partition." + name, Why: whyEdit, Kind: Partition, Count: 1})
		}
	}
}
