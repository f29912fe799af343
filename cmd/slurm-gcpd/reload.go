package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

func newReloadCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reload",
		Short: "Make the daemon read its config again, and say what has changed",
		Long:  "Make the daemon read its config and its instance templates again. It does not change Slurm's files;\n\"slurm-gcpd apply\" does that too. A config that is refused changes nothing.",
		Args:  noArgs,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		result, err := a.daemon().Reload(cmd.Context())
		if err != nil {
			return fmt.Errorf("not reloaded: %w", err)
		} else if len(result.Changed) == 0 && !*asJSON {
			return say(cmd, "Reloaded. The config has not changed; the instance templates are read again.")
		}
		return printOutcome(cmd, *asJSON, result, line{"Reloaded. Changed: %s.", strings.Join(result.Changed, ", ")})
	}
	return cmd
}
