package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/apply"
)

func newApplyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Show the plan, ask, and carry it out in Slurm and the daemon",
		Long: "Render Slurm's files, try them on a test slurmctld, have Slurm take them, and reload the daemon.\n" +
			"If a step fails, the old files are put back. No job is ended: what a job depends on stays as it is,\n" +
			"and a later apply finishes the change. The exit status is 0 also then.",
		Args: noArgs,
	}
	var run apply.Apply
	yes, asJSON := cmd.Flags().Bool("yes", false, "do not ask"), jsonFlag(cmd)
	cmd.Flags().BoolVar(&run.Wait, "wait", false, "stay until the jobs that hold the change up have ended, and finish it")
	cmd.Flags().BoolVar(&run.Force, "force", false, "cancel the jobs that need a node or partition as it was, and restart an old slurmctld even under jobs across zones")
	cmd.Flags().StringVar(&run.Dir, "out", "", "the `DIR` of cloud.conf (default: where slurm.conf includes it from, else slurm.conf's)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if run.Config, err = a.loadConfigToChange(cmd.Context()); err != nil {
			return err
		}
		if run.Cloud, err = connectCloud(cmd.Context(), run.Config); err != nil {
			return err
		}
		defer run.Cloud.Close()
		run.Slurm, run.Daemon, run.Progress = slurmCommands(run.Config), a.daemon(), progressTo(cmd)

		ctx, cancel := context.WithTimeout(cmd.Context(), planTimeout)
		defer cancel()
		preview, err := run.Preview(ctx)
		switch {
		case err != nil:
			return err
		case preview.Refusal() != nil:
			return preview.Refusal()
		case preview.Idle() && *asJSON:
			return printJSON(cmd.OutOrStdout(), preview.Result())
		case preview.Idle():
			_, err = io.WriteString(cmd.OutOrStdout(), preview.Result().String())
			return err
		}
		q := question{warning: "No job is ended.", undone: "changed", skip: *yes, asJSON: *asJSON}
		if run.Force {
			q.warning = "A job is cancelled if its partition or a node that it needs goes, or if a node that it runs on changes size."
		}
		return carryOut(cmd, preview, q, run.Run)
	}
	return cmd
}

func progressTo(cmd *cobra.Command) func(string) {
	return func(text string) { cmd.PrintErrln("...", text) }
}
