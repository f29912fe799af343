package slurmconf

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Live is what the running controller has.
type Live struct {
	Version      slurm.Version
	Files        slurm.Files
	Nodes        map[string]slurm.Node
	Partitions   map[string]slurm.PartitionState
	Reservations []slurm.Reservation // the site's
	Jobs         []slurm.Needs
}

// ReadLive reads the jobs last, so that one which has just been given a node is seen.
func ReadLive(ctx context.Context, controller *slurm.Client) (*Live, error) {
	settings, err := controller.Settings(ctx)
	if err != nil {
		return nil, err
	}
	table, err := controller.Nodes(ctx)
	if err != nil && !errors.Is(err, slurm.ErrNoNodes) {
		return nil, err
	}
	live := &Live{Version: settings.Version, Files: settings.Files, Nodes: table.Nodes, Partitions: map[string]slurm.PartitionState{}}
	for _, p := range settings.Partitions {
		live.Partitions[p.Name] = p.State
	}
	if live.Reservations, err = controller.Reservations(ctx); err != nil {
		return nil, err
	}
	live.Reservations = slices.DeleteFunc(live.Reservations, slurm.Reservation.Ours)
	if live.Jobs, err = controller.Needs(ctx); err != nil {
		return nil, err
	}
	return live, nil
}

// ClosedByHand returns the partitions that slurmctld would open if it read the site's files.
func (l *Live) ClosedByHand(site *Site) map[string]slurm.PartitionState {
	closed, defaults := map[string]slurm.PartitionState{}, pairs{}
	for line := range site.linesOf("PartitionName") {
		settings := pairs(line.Settings)
		if isDefault(settings) {
			defaults = defaults.with(settings[1:])
		} else if now := l.Partitions[settings[0].Value]; !strings.EqualFold(defaults.with(settings).get("State"), string(now)) {
			closed[settings[0].Value] = now
		}
	}
	maps.DeleteFunc(closed, func(_ string, now slurm.PartitionState) bool { return now == "" || now == slurm.PartitionUp })
	return closed
}
