package daemon

import (
	"fmt"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// A node passes through such states on its way back to the pool, and a sync may have to help.
const unusableAfterSyncs = 4

// unusableFindings lists the nodes that Slurm will give no job, whether or not a rule knows why.
func (d *Daemon) unusableFindings() (list []finding) {
	var stuck, aside, stranded []*node
	for _, n := range d.roster {
		switch {
		case n.Stranded && n.Set != nil:
			stranded = append(stranded, n)
		case n.unusableSince.IsZero() || n.report.Reason != "" || time.Since(n.unusableSince) < unusableAfterSyncs*d.cfg.Daemon.SyncInterval:
		case n.Admin != nil:
			aside = append(aside, n)
		default:
			stuck = append(stuck, n)
		}
	}
	add := func(name problemName, nodes []*node, detail, advice string) {
		if len(nodes) == 0 {
			return
		}
		first, seen := nodes[0], nodes[0].lastSeen.view()
		if detail += fmt.Sprintf("; %s is %s", first.Name, seen.State()); seen.Reason != "" {
			detail += ": " + slurm.CleanText(seen.Reason)
		}
		list = append(list, finding{Problem: control.Problem{
			Name: string(name), Nodes: hostlist.Sorted(names(nodes)), Detail: detail, Advice: advice, Since: first.unusableSince,
		}})
	}
	add(problemUnusable, stuck, "these nodes are off, and cannot take a job",
		`see that a partition has them, and run "scontrol update nodename=NODE state=power_down"; if that helps, please report it as a bug`)
	add(problemSetAside, aside, "these nodes are off, and somebody else's DOWN or DRAIN keeps jobs from them",
		`if that is not meant, run "scontrol update nodename=NODE state=resume"`)
	add(problemStranded, stranded, "Slurm has lost track of these nodes' boots while jobs run on them",
		`their VMs stay until those jobs end; one that hangs needs "scontrol requeue"`)
	return list
}
