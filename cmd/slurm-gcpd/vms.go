package main

import (
	"io"
	"time"

	"github.com/spf13/cobra"
)

func newVMsCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "vms [NODESET-OR-LIST]",
		Short: "List the VMs, with their jobs and what they cost",
		Long:  "List the cluster's VMs as the daemon last saw them, or those of a nodeset, a partition or some nodes.",
		Args:  listArgs(false),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		list, err := a.daemon().VMs(cmd.Context(), listOf(args))
		switch out := cmd.OutOrStdout(); {
		case err != nil:
		case *asJSON:
			err = printJSON(out, list)
		default:
			_, err = io.WriteString(out, styleFor(out).VMs(list, time.Now()))
		}
		return err
	}
	return cmd
}
