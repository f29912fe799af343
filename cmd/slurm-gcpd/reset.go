package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
)

func newResetCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reset NODESET | --sync",
		Short: "End a nodeset's back-off or close its breaker",
		Long:  "Let a nodeset start VMs again at once, after you have fixed what made them fail.\nWith --sync, let the daemon make the deletes that it has held back as too many.",
		Args:  oneArg("a nodeset", false),
	}
	sync, asJSON := cmd.Flags().Bool("sync", false, "let a halted sync go on with its deletes and DOWNs"), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *sync == (len(args) == 1) {
			return wrongCall{errors.New("name one nodeset, or give --sync")}
		}
		result, err := a.daemon().Reset(cmd.Context(), control.Reset{Sync: *sync, Nodeset: listOf(args)})
		switch {
		case err != nil:
			return err
		case len(result.Ended) > 0 || *asJSON:
			return printOutcome(cmd, *asJSON, result, line{"Reset: %s.", strings.Join(result.Ended, ", and ")})
		case *sync:
			return say(cmd, "The sync is not halted, so there was nothing to reset.")
		}
		return say(cmd, "Nodeset "+args[0]+" is not in back-off and its breaker is closed, so there was nothing to reset.")
	}
	return cmd
}
