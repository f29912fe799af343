package destroy

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strings"
	"syscall"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
)

// refuseRecreated asks the daemon, whose config may be older than the file.
func (d *Destroyer) refuseRecreated(ctx context.Context, s scope) error {
	status, err := d.Daemon.Status(ctx)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return nil
	case err != nil:
		return fmt.Errorf("cannot tell what the daemon would make again, so nothing was deleted; stop it first, or mend this: %w", err)
	case status.Cluster != d.Config.Cluster:
		return nil
	case len(status.Nodesets)+len(status.Groups) == 0 && status.Role != control.Active:
		// It lists nothing until it is in charge, and another controller's daemon may be.
		status, s.vms = statusOf(d.Config), nil
	}
	claimed := claimedTables(s, status.Problems)
	var again []string
	for _, set := range status.Nodesets {
		if set.MinNodes > 0 && (s.covers(set.Name) || claimed[set.Name]) {
			again = append(again, fmt.Sprintf("the min_nodes of nodeset.%s (remove min_nodes)", set.Name))
		}
		if set.ReservesIPs && s.covers(set.Name) {
			again = append(again, fmt.Sprintf("the address reservations of nodeset.%s (remove reserve_ips)", set.Name))
		}
	}
	for _, group := range status.Groups {
		if group.Running+group.Stopped+group.Missing > 0 && (s.covers(group.Name) || claimed[group.Name]) {
			again = append(again, fmt.Sprintf("the VMs of instances.%s (remove the table)", group.Name))
		}
	}
	if len(again) == 0 {
		return nil
	}
	return fmt.Errorf(`the running daemon would recreate %s; edit the config and run "slurm-gcpd reload" first, or stop the daemon`, strings.Join(again, " and "))
}

// statusOf returns what a daemon with this config would keep in being.
func statusOf(cfg *config.Config) (status control.Status) {
	for _, set := range cfg.Nodesets {
		status.Nodesets = append(status.Nodesets, control.NodesetStatus{Name: set.Name, MinNodes: set.MinNodes, ReservesIPs: set.ReserveIPs})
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
		switch reconcile.Reason(problem.Name) {
		case reconcile.Dropped, reconcile.Unclaimed, reconcile.NotInConfig:
			names, _ := hostlist.Expand(problem.Nodes) // the daemon wrote the list
			for _, name := range names {
				delete(vms, name)
			}
		}
	}
	tables := map[string]bool{}
	for _, vm := range vms {
		tables[tableOf(vm)] = true
	}
	return tables
}
