package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/check"
)

func newCheckCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Validate the config, then the cloud and Slurm against it",
		Long: "Validate the config, then the cloud and Slurm against it, and say how to mend each finding.\n" +
			"It changes nothing. The exit status is 1 if there is an error, and 0 with warnings only.",
		Args: cobra.NoArgs,
	}
	offline := cmd.Flags().Bool("offline", false, "validate only the config file")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report, err := a.runChecks(cmd.Context(), *offline)
		if err != nil {
			return err
		}
		if *asJSON {
			err = printJSON(cmd.OutOrStdout(), report)
		} else {
			_, err = io.WriteString(cmd.OutOrStdout(), report.String())
		}
		if err == nil && report.Errors > 0 {
			return errReported
		}
		return err
	}
	return cmd
}

func (a *app) runChecks(ctx context.Context, offline bool) (check.Report, error) {
	cfg, err := a.loadConfig()
	if err != nil {
		return check.Unloadable(a.configPath(), err), nil
	}
	if offline {
		return check.Offline(cfg), nil
	}
	cloud, err := connectCloud(ctx, cfg)
	if err != nil {
		return check.Report{}, err
	}
	defer cloud.Close()
	return check.All(ctx, cfg, cloud, connectSlurm(cfg)), nil
}
