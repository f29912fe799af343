package main

import (
	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
)

func newReplaceCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "replace LIST",
		Short: "Replace these VMs, within the budget and without killing a job",
		Args:  nodeListArg,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.daemon().Replace(cmd.Context(), control.Replace{Nodes: args[0]}); err != nil {
				return err
			}
			return say(cmd, `Replacing; "slurm-gcpd status" shows the progress.`)
		},
	}
}
