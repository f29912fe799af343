package daemon

import (
	"context"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// masters is what is known of Cluster Toolkit's scripts on this controller. Two
// masters would each undo the other's work, so while those act the sync only watches.
type masters struct {
	timer bool // slurmcmd.timer is active
	other bool // that, or Slurm calls their hooks
}

// timerActive keeps to what was last known if systemd does not answer.
func (d *Daemon) timerActive(ctx context.Context, last bool) bool {
	if d.opts.ToolkitSyncs == nil {
		return false
	}
	if active, err := d.opts.ToolkitSyncs(ctx); err == nil {
		return active
	}
	return last
}

func (d *Daemon) countMasters(timer bool, settings *slurm.Settings) {
	var signs []string
	if timer {
		signs = append(signs, "slurmcmd.timer is active")
	}
	if program := settings.ResumeProgram; slices.Contains([]string{"resume_wrapper.sh", "resume.py"}, filepath.Base(program)) {
		signs = append(signs, "ResumeProgram is "+program)
	}
	d.masters = masters{timer: timer, other: len(signs) > 0 && !d.opts.Shadow}
	if !d.masters.other {
		d.resolve(problemTwoMasters)
		return
	}
	d.raise(problemTwoMasters, "Cluster Toolkit's scripts still act, so the sync leaves nodes alone: "+strings.Join(signs, ", and "))
}

// mayTidy reports whether the daemon is known to be the only master.
func (d *Daemon) mayTidy() bool { return d.syncs.settings != nil && !d.masters.other && !d.opts.Shadow }

// adoptedPolicy returns the Toolkit's policy that holds a neighbour in the zone.
// With one of ours, a new VM would stand apart from those that were taken over.
func (d *Daemon) adoptedPolicy(set *config.Nodeset, part, size int, zone string) string {
	for _, name := range set.Nodes[part*size : min((part+1)*size, len(set.Nodes))] {
		n := d.nodes[name]
		vm, _ := n.Primary()
		p := d.policies.known[vm.Policy]
		if p == nil || !p.Toolkit || vm.Zone != zone || !strings.HasSuffix(p.Name, "-0-"+strconv.Itoa(part)) {
			continue
		}
		// After a change of the config, the policy's settings may no longer fit.
		if vm.Fingerprint == "" || vm.Fingerprint == d.catalog.specs[set.Name].FingerprintOf(n.Index) {
			return p.Name
		}
	}
	return ""
}
