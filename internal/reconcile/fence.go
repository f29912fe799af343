package reconcile

import (
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
)

// fence holds back whatever could cost a new job, until Slurm keeps those off the node and has been read again.
func fence(w *rules.World, todo agenda, due []*fleet.Node) {
	needed, waits, slicesThatWait := map[*fleet.Node]bool{}, map[*fleet.Node]bool{}, map[gce.MIGName]bool{}
	for _, verb := range [...]rules.Verb{rules.Update, rules.Delete} {
		for _, a := range todo[verb] {
			if !a.NeedsFence() {
				continue
			}
			if a.Node.RaiseFence(); verb == rules.Delete {
				a.Node.DeleteBehindFence()
			}
			needed[a.Node], waits[a.Node] = true, a.AwaitsFence(w)
			for _, vm := range a.VMs {
				slicesThatWait[vm.MIG] = slicesThatWait[vm.MIG] || vm.MIG.Whole() && waits[a.Node]
			}
		}
	}
	for _, verb := range [...]rules.Verb{rules.Update, rules.Delete} {
		if len(needed) > 0 {
			todo[verb] = slices.DeleteFunc(todo[verb], func(a rules.Action) bool {
				held := waits[a.Node] || slices.ContainsFunc(a.VMs, func(vm fleet.VM) bool { return slicesThatWait[vm.MIG] })
				if held && a.Repair {
					a.Node.Approve(true) // the sync has let it through
				}
				return held
			})
		}
	}
	for _, n := range due {
		tendFence(w, n, needed[n])
	}
}

// tendFence lifts a node's fence once an answer of Slurm's shows that it has served.
func tendFence(w *rules.World, n *fleet.Node, needed bool) {
	switch {
	case n.Phase() == fleet.Failing:
		n.RaiseFence() // it then stands by the time that the jobs have been told
	case !n.HasFence(), needed, n.Calls().Slurm, rules.OutlastsDelete(w, n):
	case n.Slurm() == nil, n.Fence().AsksAgain: // as for a slice's delete, which needs an answer about all its hosts
		n.Ask(fleet.NodeAndJobs)
	default:
		n.LiftFence()
	}
}
