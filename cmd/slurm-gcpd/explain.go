package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

func newExplainCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "explain NODE-OR-JOB", Short: "Show what has happened to a node or a job, what comes next, and what to do", Args: cobra.ExactArgs(1)}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		explanation, err := a.daemon().Explain(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), explanation)
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), styleFor(cmd.OutOrStdout()).Explanation(explanation, time.Now()))
		return err
	}
	return cmd
}
