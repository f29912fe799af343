package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
)

func newHoldCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hold LIST",
		Short: "Keep these nodes' VMs for debugging, whatever Slurm asks",
		Long:  "Keep these nodes' VMs until \"release\", even when Slurm powers the nodes down. Such a node is then\nset DOWN, so that no job gets it. The VMs are billed meanwhile.",
	}
	return holding(a, cmd, true, "Held %s. The VMs stay, and are billed, until released.", "Already held: %s.")
}

func newReleaseCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "release LIST",
		Short: "Let held VMs go",
		Long:  "End a hold, or keep_failed's. A VM that Slurm does not use is then deleted after daemon.orphan_grace.",
	}
	return holding(a, cmd, false, "Released %s.", "Not held, so nothing was changed: %s.")
}

func holding(a *app, cmd *cobra.Command, keep bool, changed, unchanged string) *cobra.Command {
	asJSON := jsonFlag(cmd)
	cmd.Args = listArgs(true)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o, err := a.daemon().Hold(cmd.Context(), control.Hold{Nodes: listOf(args), Keep: keep})
		if err != nil {
			return err
		}
		grace := time.Duration(o.GraceSeconds * float64(time.Second))
		leaving := line{"Slurm has %s powered down, so the daemon deletes the VMs in about " + grace.String() + ".", o.Leaving}
		return printOutcome(cmd, *asJSON, o, line{changed, o.Changed}, leaving, line{unchanged, o.Unchanged}, skipped(o.Skipped))
	}
	return cmd
}
