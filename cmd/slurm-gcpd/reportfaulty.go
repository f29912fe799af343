package main

import (
	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
)

func newReportFaultyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report-faulty LIST",
		Short: "Report these nodes' hosts to Google as faulty",
		Long: "Drain the nodes, report each one's host once its jobs have ended, wait for Google's repair,\n" +
			"and return the node to service with a new VM.",
		Args: listArgs(true),
	}
	var report control.ReportFaulty
	cmd.Flags().StringVar(&report.Reason, "reason", "unspecified", "the `KIND` of fault: "+control.FaultReasons)
	cmd.Flags().StringVar(&report.Description, "description", "", "`TEXT` for Google")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if _, err := report.Behavior(); err != nil {
			return wrongCall{err}
		}
		report.Nodes = listOf(args)
		o, err := a.daemon().ReportFaulty(cmd.Context(), report)
		if err != nil {
			return err
		}
		draining := line{`Draining %s. Each host is reported once its node is idle; "slurm-gcpd explain NODE" shows Google's answer.`, o.Changed}
		return printOutcome(cmd, *asJSON, o, draining, skipped(o.Skipped))
	}
	return cmd
}
