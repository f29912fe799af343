package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
)

func newResetCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "reset NODESET | --sync", Short: "End a nodeset's back-off or close its breaker", Args: cobra.MaximumNArgs(1)}
	sync := cmd.Flags().Bool("sync", false, "let a halted sync go on with its deletes and DOWNs")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *sync == (len(args) == 1) {
			return wrongCall{errors.New("name one nodeset, or give --sync")}
		}
		reset := control.Reset{Sync: *sync}
		if !*sync {
			reset.Nodeset = args[0]
		}
		if err := a.daemon().Reset(cmd.Context(), reset); err != nil {
			return err
		}
		return say(cmd, "Reset.")
	}
	return cmd
}
