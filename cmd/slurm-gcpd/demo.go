package main

import (
	"errors"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/demo"
)

func newDemoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Watch the daemon serve jobs on a simulated Slurm and cloud",
		Long: "Watch the daemon serve jobs on a simulated Slurm and a simulated Compute Engine.\n" +
			"It takes half a minute, needs no config, Slurm or root, and leaves nothing behind.",
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			signal.Ignore(syscall.SIGPIPE) // so that "demo | head" cleans up too
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			err := demo.Run(ctx, cmd.OutOrStdout())
			if err != nil && ctx.Err() != nil {
				return errors.New("the demo was interrupted")
			}
			return err
		},
	}
}
