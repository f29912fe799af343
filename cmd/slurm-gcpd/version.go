package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/version"
)

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print this binary's release", Args: noArgs}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report := struct {
			Version string `json:"version"`
			Go      string `json:"go"`
		}{version.String(), runtime.Version()}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), report)
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "slurm-gcpd %s (%s)\n", report.Version, report.Go)
		return err
	}
	return cmd
}
