package status

import (
	"maps"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

// split returns the nodes that match, and the others.
func split(nodes []*fleet.Node, match func(*fleet.Node) bool) (these, others []*fleet.Node) {
	for _, n := range nodes {
		if match(n) {
			these = append(these, n)
		} else {
			others = append(others, n)
		}
	}
	return these, others
}

// Replacing says what "replace" is about to do.
func Replacing(nodes []*fleet.Node) control.Outcome {
	unchanged, changed := split(nodes, func(n *fleet.Node) bool { return n.Has(n.Condemned) })
	hosts := map[*fleet.Node]bool{}
	for _, n := range nodes {
		for _, host := range n.Hosts() {
			hosts[host] = true
		}
	}
	waiting, _ := split(slices.Collect(maps.Keys(hosts)), (*fleet.Node).AdminHolds)
	return control.Outcome{Changed: listOf(changed), Unchanged: listOf(unchanged), Waiting: listOf(waiting)}
}

// Holding says what "hold" or "release" does, if it relabels some VMs.
func Holding(nodes []*fleet.Node, relabelled []gce.Ref, keep bool, grace time.Duration) control.Outcome {
	names := map[string]bool{}
	for _, vm := range relabelled {
		names[vm.Name] = true
	}
	changed, unchanged := split(nodes, func(n *fleet.Node) bool { return names[n.Name] })
	outcome := control.Outcome{Changed: listOf(changed), Unchanged: listOf(unchanged)}
	if leaving, _ := split(changed, func(n *fleet.Node) bool { return !keep && !n.InGroup() && n.LastView().Off() }); len(leaving) > 0 {
		outcome.Leaving, outcome.GraceSeconds = listOf(leaving), grace.Seconds()
	}
	return outcome
}
