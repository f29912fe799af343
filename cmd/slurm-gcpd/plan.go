package main

import (
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/plan"
)

const planTimeout = 5 * time.Minute

func newPlanCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what this config file would change, and why",
		Long: "Compare the config with the cloud and Slurm, and show what the daemon would do about it.\n" +
			"It changes nothing and needs no daemon. The exit status is 0 with or without changes.",
		Args: noArgs,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := a.loadConfig()
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), planTimeout)
		defer cancel()
		cloud, err := connectCloud(ctx, cfg)
		if err != nil {
			return err
		}
		defer cloud.Close()
		result, err := plan.Make(ctx, cfg, cloud, connectSlurm(cfg))
		if err == nil {
			result.Daemon = plan.AskDaemon(ctx, a.daemon(), cfg)
		}
		switch {
		case err != nil:
		case *asJSON:
			err = printJSON(cmd.OutOrStdout(), result)
		default:
			_, err = io.WriteString(cmd.OutOrStdout(), result.String())
		}
		return err
	}
	return cmd
}
