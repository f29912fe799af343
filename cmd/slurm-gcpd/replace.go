package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

func newReplaceCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replace LIST",
		Short: "Replace these VMs, a few at a time and without ending a job",
		Long: "Drain these nodes, and give each a new VM once its jobs have ended. At most replace.max_unavailable\n" +
			"are out of use at once. A login VM has no jobs to wait for, so at a terminal it asks first.",
		Args: listArgs(true),
	}
	yes, asJSON := cmd.Flags().Bool("yes", false, "do not ask"), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if in, isFile := cmd.InOrStdin().(*os.File); isFile && isTerminal(in) && !*yes {
			if err := a.askAboutLogins(cmd, listOf(args)); err != nil {
				return err
			}
		}
		o, err := a.daemon().Replace(cmd.Context(), control.Replace{Nodes: listOf(args)})
		if err != nil {
			return err
		}
		return printOutcome(cmd, *asJSON, o,
			line{`Marked %s for replacement; "slurm-gcpd status" shows the progress.`, o.Changed},
			line{"Already marked: %s.", o.Unchanged},
			line{`An administrator has drained %s, or set it DOWN. That waits until you run "scontrol update nodename=%[1]s state=resume".`, o.Waiting},
			skipped(o.Skipped))
	}
	return cmd
}

func (a *app) askAboutLogins(cmd *cobra.Command, list string) error {
	all, err := a.daemon().VMs(cmd.Context(), list)
	var logins []string
	for _, vm := range all.VMs {
		if vm.Login {
			logins = append(logins, vm.Node)
		}
	}
	if len(logins) == 0 {
		return err
	}
	warning := fmt.Sprintf("This deletes the login VM %s, and ends the sessions of whoever works there.", hostlist.Sorted(logins))
	return question{warning: warning, undone: "replaced"}.ask(cmd)
}
