package destroy

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strings"
	"syscall"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// refuseRecreated asks the daemon, whose config may be older than the file.
func (d *Destroyer) refuseRecreated(ctx context.Context, s scope) error {
	status, err := d.Daemon.Status(ctx)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return nil
	case err != nil:
		return fmt.Errorf("cannot tell what the daemon would make again, so nothing was deleted; stop it first, or fix this: %w", err)
	case status.Cluster != d.Config.Cluster:
		return nil
	case len(status.Nodesets)+len(status.Groups) == 0 && status.Role != control.Active:
		// It lists nothing until it is in charge, and another controller's daemon may be.
		status, s.vms = statusOf(d.Config), nil
	}
	claimed := claimedTables(s, status.Problems)
	var again []string
	next := `the config file no longer calls for that, so run "slurm-gcpd apply" first`
	// VMs that are named one by one have already left the file.
	add := func(what, edit string, inFile bool) {
		if inFile {
			what, next = what+" ("+edit+")", `edit the config and run "slurm-gcpd apply" first`
		}
		again = append(again, what)
	}
	for _, set := range status.Nodesets {
		file := d.Config.Nodeset(set.Name)
		if set.MinNodes > 0 && (s.covers(set.Name) || claimed[set.Name]) {
			add("the min_nodes of nodeset."+set.Name, "remove min_nodes", s.covers(set.Name) && file != nil && file.MinNodes > 0)
		}
		if set.Spares != nil && (s.covers(set.Name) || claimed[set.Name]) {
			add("the spare nodes of nodeset."+set.Name, "remove spare_nodes and schedule", s.covers(set.Name) && file != nil && file.Spares.Any())
		}
		if set.ReservesIPs && s.covers(set.Name) {
			add("the reserve_ips addresses of nodeset."+set.Name, "remove reserve_ips", file != nil && file.ReserveIPs)
		}
	}
	for _, group := range status.Groups {
		file := d.Config.Group(group.Name)
		if group.Running+group.Stopped+group.Missing > 0 && (s.covers(group.Name) || claimed[group.Name]) {
			add("the VMs of instances."+group.Name, "remove the section", s.covers(group.Name) && file != nil && len(file.Names) > 0)
		}
	}
	if len(again) == 0 {
		return nil
	}
	return fmt.Errorf("the running daemon would recreate %s; %s, or stop the daemon", strings.Join(again, " and "), next)
}

// statusOf returns what a daemon with this config would keep in being.
func statusOf(cfg *config.Config) (status control.Status) {
	for _, set := range cfg.Nodesets {
		status.Nodesets = append(status.Nodesets, control.NodesetStatus{Name: set.Name, MinNodes: set.MinNodes, Spares: control.SparesOf(set, time.Now()), ReservesIPs: set.ReserveIPs})
	}
	for _, group := range cfg.Groups {
		status.Groups = append(status.Groups, control.GroupStatus{Name: group.Name, Missing: len(group.Names)})
	}
	return status
}

// claimedTables returns the tables of those VMs, named one by one, that the
// daemon does not report as left over.
func claimedTables(s scope, problems []control.Problem) map[string]bool {
	vms := maps.Clone(s.vms)
	for _, problem := range problems {
		switch fleet.Reason(problem.Name) {
		case fleet.Dropped, fleet.Unclaimed, fleet.NotInConfig, "leftover_vms":
			names, _ := hostlist.Expand(problem.Nodes) // the daemon wrote the list
			for _, name := range names {
				delete(vms, name)
			}
		}
	}
	tables := map[string]bool{}
	for _, vm := range vms {
		tables[tableOf(vm)] = tables[tableOf(vm)] || isOurs(vm)
	}
	return tables
}
