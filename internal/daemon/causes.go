package daemon

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// finding is a problem, with what tells whether it is only another's symptom.
type finding struct {
	control.Problem
	nodeset string           // empty if it is not about one
	cause   reconcile.Reason // of the failures that led to it, if any did
	symptom string           // how a problem that explains it mentions it
}

// hideSymptoms folds each finding into the first before it that explains it.
func hideSymptoms(all []finding) []finding {
	var shown []finding
	for _, f := range all {
		i := slices.IndexFunc(shown, func(other finding) bool {
			return slices.Contains(other.Explains, f.cause) && (other.nodeset == "" || other.nodeset == f.nodeset)
		})
		if i < 0 {
			shown = append(shown, f)
		} else {
			shown[i].Symptoms = append(shown[i].Symptoms, f.symptom)
		}
	}
	return shown
}

// failureFindings groups the nodes that have lately failed. Losing a Spot VM is
// the price of Spot, and no problem.
func (d *Daemon) failureFindings() []finding {
	type kind struct {
		nodeset string
		reason  reconcile.Reason
	}
	groups := map[kind][]*node{}
	for name, v := range d.recent.failed {
		if n := d.nodes[name]; n != nil && v.fresh() && v.reason != reconcile.Preempted {
			k := kind{n.nodeset(), v.reason}
			groups[k] = append(groups[k], n)
		}
	}
	var list []finding
	for _, k := range slices.SortedFunc(maps.Keys(groups), func(a, b kind) int {
		return cmp.Or(cmp.Compare(a.nodeset, b.nodeset), cmp.Compare(a.reason, b.reason))
	}) {
		nodes := groups[k]
		slices.SortFunc(nodes, func(a, b *node) int {
			if a.Index != b.Index {
				return a.Index - b.Index
			}
			return cmp.Compare(a.Name, b.Name)
		})
		f, latest := finding{nodeset: k.nodeset, cause: k.reason, symptom: countNodes(len(nodes))}, verdict{}
		for _, n := range nodes {
			v := d.recent.failed[n.Name]
			if f.Since = earlier(f.Since, v.at); v.at.After(latest.at) {
				latest = v
			}
		}
		if k.nodeset != "" {
			f.symptom += " of " + k.nodeset
		}
		f.symptom += " failed"
		f.Name, f.Nodes, f.Advice = string(problemNodesFailed), hostlist.Compress(names(nodes)), adviceFor(k.reason)
		f.Detail, f.Explains = fmt.Sprintf("%s; %s: %s", f.symptom, k.reason, slurm.CleanText(latest.detail)), []reconcile.Reason{k.reason}
		list = append(list, f)
	}
	return list
}

func countNodes(n int) string {
	if n == 1 {
		return "1 node"
	}
	return fmt.Sprintf("%d nodes", n)
}
