package reconcile

import (
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/drift"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Pending says which steps of a change have yet to be taken.
type Pending struct{ Reload, Files, Slurmctld, Jobs bool }

// Pending is as of the last sync.
func (c *Cluster) Pending() Pending { return c.pending }

// DiskRead takes a look at the files, which comes before the read of Slurm that is judged by it. It
// reports whether Slurm's settings should be read too, to learn whether slurmctld has taken them.
func (c *Cluster) DiskRead(disk drift.Disk) (readSettings bool) {
	changed := disk.Files != c.files
	if c.Fleet.ConfigEdited, c.files = disk.ConfigEdited, disk.Files; changed && disk.Err == nil {
		c.Fleet.Define(disk.Nodes)
	}
	return changed || c.pending.Slurmctld
}

// fitLadders follows each change of Slurm's nodes, or of the catalog.
func (c *Cluster) fitLadders() {
	for _, set := range c.Fleet.Config.Nodesets {
		nodes := c.Fleet.In(set)
		if i := slices.IndexFunc(nodes, func(n *fleet.Node) bool { return n.LastView().Known && !n.Changing() }); i >= 0 {
			c.Catalog.Ladder(set.Name).Fit(nodes[i], c.Fleet.Slurm)
		}
	}
}

func (c *Cluster) reportPending() {
	f, files := c.Fleet, c.files
	var barred, tooSmall []string
	for _, n := range f.All() {
		switch {
		case n.Changing():
			barred = append(barred, n.Name)
		case n.Set != nil && c.Catalog.Ladder(n.Set.Name)[0].Capacity.TooSmallFor(n, f.Slurm):
			barred, tooSmall = append(barred, n.Name), append(tooSmall, n.Set.Name)
		}
	}
	c.pending = Pending{
		Reload: f.ConfigEdited, Files: len(files.Outdated)+len(tooSmall) > 0 || files.Err != nil,
		Slurmctld: f.Slurm.Files == slurm.FilesDiffer, Jobs: files.Waits.Any(),
	}
	if lines := describePending(f.Config, c.pending, files, slices.Compact(tooSmall)); len(lines) == 0 {
		c.Problems.Resolve(problem.ChangePending)
	} else {
		if len(barred) > 0 {
			lines = append(lines, "the nodes named take no new jobs meanwhile")
		}
		c.Problems.RaiseFor(problem.ChangePending, hostlist.Sorted(barred), strings.Join(lines, "\n"))
	}
}

func describePending(cfg *config.Config, p Pending, files *drift.Files, tooSmall []string) (lines []string) {
	add := func(holds bool, line string) {
		if holds {
			lines = append(lines, line)
		}
	}
	add(p.Reload, cfg.Path+" has been edited since the daemon read it")
	add(len(files.Outdated) > 0, "the daemon's config would render these differently: "+strings.Join(files.Outdated, ", "))
	if files.Err != nil {
		lines = append(lines, "Slurm's files cannot be compared with the config: "+files.Err.Error())
	}
	add(len(tooSmall) > 0, "Slurm defines larger nodes than the VMs that the daemon would buy for "+strings.Join(tooSmall, ", "))
	add(p.Slurmctld, "slurm.conf, or a file that it includes, has changed since slurmctld read it")
	add(p.Jobs, "a change was put off for the sake of jobs, and is finished by the first apply after they have ended")
	return lines
}
