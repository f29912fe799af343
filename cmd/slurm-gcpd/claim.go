package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/claim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

func newClaimCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "claim [IDENTITY]",
		Short: "Mark VMs and addresses as this cluster's, as after a move of its controller",
		Long: "Give this cluster's identity to what has its name and no identity, or one whose VMs work for this Slurm.\n" +
			"With IDENTITY, as status shows it, claim what has that one. No VM is stopped or replaced.\n" +
			"It lists what it would do and asks, and needs root or SlurmUser.",
		Args: oneArg("an identity", false),
	}
	yes := cmd.Flags().Bool("yes", false, "do not ask")
	force := cmd.Flags().Bool("force", false, "go on although running VMs do not work for this cluster's Slurm")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var from gce.Identity
		if len(args) > 0 {
			if from, _ = gce.Unstamp(gce.Identity(args[0]).Stamp("")); from == "" || string(from) != args[0] {
				return wrongCall{fmt.Errorf(`%.100q is no identity, which is %d letters and digits; "slurm-gcpd status" shows it`, args[0], gce.IdentityLength)}
			}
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
		c := &claim.Claimer{Config: cfg, Cloud: cloud, Slurm: connectSlurm(cfg), From: from, Force: *force}
		listing, err := c.List(cmd.Context())
		if err != nil {
			return err
		}
		question := question{warning: "Any other cluster that has these will lose them.", undone: "claimed", skip: *yes || listing.Empty(), asJSON: *asJSON}
		return carryOut(cmd, listing, question, func(ctx context.Context) (*claim.Result, error) {
			result := c.Run(ctx, listing)
			_, _ = a.daemon().Review(ctx, control.Review{Sync: true}) // so that status agrees at once; the daemon may be stopped
			return result, nil
		})
	}
	return cmd
}
