package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

func newReloadCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "reload",
		Short: "Make the daemon read its config again, and report the outcome",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.daemon().Reload(cmd.Context()); err != nil {
				return fmt.Errorf("not reloaded: %w", err)
			}
			return say(cmd, "Reloaded.")
		},
	}
}
