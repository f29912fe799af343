package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

func newHoldCommand(a *app) *cobra.Command {
	return holdCommand(a, true, "hold LIST", "Keep these nodes' VMs for debugging, whatever Slurm asks", "Held, and billed until released.")
}

func newReleaseCommand(a *app) *cobra.Command {
	return holdCommand(a, false, "release LIST", "Let held VMs go", "Released. VMs that Slurm does not want go after daemon.orphan_grace.")
}

func holdCommand(a *app, keep bool, use, short, done string) *cobra.Command {
	return &cobra.Command{
		Use:   use,
		Short: short,
		Args:  nodeListArg,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.daemon().Hold(cmd.Context(), control.Hold{Nodes: args[0], Keep: keep}); err != nil {
				return err
			}
			return say(cmd, done)
		},
	}
}

func nodeListArg(cmd *cobra.Command, args []string) error {
	if err := cobra.ExactArgs(1)(cmd, args); err != nil {
		return err
	}
	names, err := hostlist.Expand(args[0])
	if err == nil && len(names) == 0 {
		return errors.New("the node list is empty")
	}
	return err
}
