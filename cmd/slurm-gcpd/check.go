package main

import (
	"context"
	"errors"
	"io"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/check"
	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/version"
)

func newCheckCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Validate the config, then the cloud and Slurm against it",
		Long: "Validate the config, then the cloud and Slurm against it, and say how to fix each finding.\n" +
			"That includes the IAM permissions that the config needs, and the quotas. The exit status is 1\n" +
			"if there is an error, and 0 with warnings only.\n\n" +
			"It changes nothing, unless --smoke has it power one node up and down, timing each step.\n" +
			"That makes a real VM, and needs the running daemon and root or SlurmUser.",
		Args: noArgs,
	}
	offline := cmd.Flags().Bool("offline", false, "validate only the config file")
	smoke := cmd.Flags().Bool("smoke", false, "then take one real node through create, register and delete")
	node := cmd.Flags().String("node", "", "the `NODE` for --smoke (default: the smallest that is off)")
	cmd.MarkFlagsMutuallyExclusive("offline", "smoke")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("node") && (!*smoke || *node == "") {
			return wrongCall{errors.New("--node needs a node's name, and --smoke")}
		}
		if cfg, err := a.loadConfig(); err == nil && *smoke { // else the report says why
			if err := checkCaller(cmd.Context(), cfg); err != nil {
				return err
			}
		}
		cfg, report, err := a.runChecks(cmd.Context(), *offline)
		if err != nil {
			return err
		}
		if *smoke && cfg != nil {
			report = a.runSmoke(cmd, cfg, *node, report)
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

// runChecks returns no config if it cannot be loaded; the report then has an error.
func (a *app) runChecks(ctx context.Context, offline bool) (*config.Config, check.Report, error) {
	cfg, err := a.loadConfig()
	if err != nil && a.rehearsal != "" {
		return nil, check.Report{}, err
	} else if err != nil {
		return nil, check.Unloadable(a.configPath(), err), nil
	}
	if offline {
		return cfg, check.Offline(cfg), nil
	}
	cloud, err := gce.New(ctx, cfg.Compute, gce.Options{UserAgent: version.UserAgent(), TestsPermissions: true})
	if err != nil {
		return nil, check.Report{}, err
	}
	defer cloud.Close()
	return cfg, check.All(ctx, cfg, cloud, connectSlurm(cfg)), nil
}

func (a *app) runSmoke(cmd *cobra.Command, cfg *config.Config, node string, report check.Report) check.Report {
	// A signal ends the waiting, and the node is still powered down.
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	return check.Smoke{
		Config: cfg, Slurm: connectSlurm(cfg), Daemon: a.daemon(), Node: node,
		Progress: func(text string) { cmd.PrintErrln("smoke test:", text) },
	}.Run(ctx, report)
}
