package main

import (
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/zap/zapcore"

	"github.com/slurm-gcpd/slurm-gcpd/internal/logging"
	"github.com/slurm-gcpd/slurm-gcpd/internal/service"
)

// The daemon shares the controller's memory with Slurm, and has processor time to spare.
const gcPercent = 30

func newServeCommand(a *app) *cobra.Command {
	var shadow bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the daemon",
		Long:  "Run the daemon. SIGHUP reloads the config. Stopping it leaves VMs alone.",
		Args:  noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			reloads := make(chan os.Signal, 1)
			signal.Notify(reloads, syscall.SIGHUP)
			defer signal.Stop(reloads)
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
			defer stop()

			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(gcPercent)
			}
			cfg, err := a.loadConfig()
			if err != nil {
				return err
			}
			return service.Run(ctx, service.Options{
				Config:  cfg,
				Load:    a.loadConfig,
				Slurm:   connectSlurm(cfg),
				Log:     logging.New(cmd.ErrOrStderr(), zapcore.InfoLevel),
				Reloads: reloads,
				Shadow:  shadow,
			})
		},
	}
	cmd.Flags().BoolVar(&shadow, "shadow", false, "change nothing in the cloud or in Slurm, and log what would have been done")
	return cmd
}
