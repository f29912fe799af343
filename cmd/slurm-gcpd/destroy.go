package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/destroy"
)

func newDestroyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "destroy {NAME | --leftovers | --all}",
		Short: "Delete what a nodeset, a group or the cluster owns, after asking",
		Long: "Delete the VMs, address reservations and placement policies of a nodeset or a group, even a dropped one.\n" +
			"NAME can also be a hostlist of VMs that the config no longer names. Held and protected VMs are kept.\n" +
			"It refuses what the running daemon would make again, and needs root or SlurmUser.",
		Args: oneArg("a nodeset or an [instances] section", false),
	}
	all := cmd.Flags().Bool("all", false, "destroy all that the cluster owns")
	leftovers := cmd.Flags().Bool("leftovers", false, "destroy what an edit of cluster, project or region has left behind")
	cmd.MarkFlagsMutuallyExclusive("all", "leftovers")
	yes := cmd.Flags().Bool("yes", false, "do not ask")
	force := cmd.Flags().Bool("force", false, "go on although nodes have jobs, or Slurm cannot be read")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name := strings.Join(args, "")
		if whole := *all || *leftovers; whole && len(args) > 0 || !whole && name == "" {
			return wrongCall{errors.New("name one nodeset or group, or give --all or --leftovers")}
		}
		cfg, err := a.loadConfigToChange(cmd.Context())
		if err != nil {
			return err
		}
		cloud, err := connectCloud(cmd.Context(), cfg)
		if err != nil {
			return err
		}
		defer cloud.Close()
		d := &destroy.Destroyer{Config: cfg, Cloud: cloud, Slurm: connectSlurm(cfg), Daemon: a.daemon(), Name: name, Leftovers: *leftovers, Force: *force}
		return runDestroy(cmd, d, *yes, *asJSON)
	}
	return cmd
}

func runDestroy(cmd *cobra.Command, d *destroy.Destroyer, yes, asJSON bool) error {
	listing, err := d.List(cmd.Context())
	if err != nil {
		return err
	}
	question := question{warning: "This cannot be undone.", undone: "deleted", skip: yes || listing.Empty(), asJSON: asJSON}
	return carryOut(cmd, listing, question, func(ctx context.Context) (*destroy.Result, error) { return d.Run(ctx, listing) })
}
