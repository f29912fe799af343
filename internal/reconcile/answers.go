package reconcile

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
)

// Answered takes a read of Slurm about some nodes.
func (c *Cluster) Answered(nodes []*fleet.Node, answer inventory.Answer, read fleet.Read) {
	for i, n := range nodes {
		view, before := &answer.Views[i], *n.LastView()
		view.Age = c.Fleet.Now.Sub(answer.Began)
		// An unknown node may be the one whose line was unreadable.
		if (view.Known || len(answer.Unreadable) == 0) && n.Observe(view, read) && c.Fleet.Mode == fleet.Shadow {
			c.shadowHook(n, &before, view)
		}
	}
	c.noteWholeNodesets(nodes)
}

// Synced is Answered for the read that ends a sync. toolkitTimer says that slurmcmd.timer is active.
func (c *Cluster) Synced(nodes []*fleet.Node, answer inventory.Answer, read fleet.Read, toolkitTimer bool) {
	c.watchToolkit(toolkitTimer)
	if bad := answer.Unreadable; len(bad) > 0 {
		c.Problems.Raise(problem.UnreadableNodes, fmt.Sprintf("%d lines, such as %q", len(bad), bad[0]))
	} else {
		c.Problems.Resolve(problem.UnreadableNodes)
	}
	c.Answered(nodes, answer, read)
	c.fitLadders()
	c.reportPending()
	c.isSync = true
	c.Orders.Synced()
	c.Fleet.Tidy()
}

// watchToolkit has the sync only watch while Cluster Toolkit's scripts act. Two masters would each undo the other's work.
func (c *Cluster) watchToolkit(timer bool) {
	var signs []string
	if timer {
		signs = append(signs, "slurmcmd.timer is active")
	}
	if program := c.Fleet.Slurm.ResumeProgram; slices.Contains([]string{"resume_wrapper.sh", "resume.py"}, filepath.Base(program)) {
		signs = append(signs, "ResumeProgram is "+program)
	}
	switch f := c.Fleet; {
	case f.Mode == fleet.Shadow:
	case len(signs) > 0:
		f.Mode = fleet.Watching
		c.Problems.Raise(problem.TwoMasters, "Cluster Toolkit's scripts still act, so the sync leaves nodes alone: "+strings.Join(signs, ", and "))
	default:
		f.Mode = fleet.Acting
		c.Problems.Resolve(problem.TwoMasters)
	}
}
