package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// line is a sentence about some nodes, which is left out if there are none.
type line struct{ format, nodes string }

// printOutcome prints what a command has done, as JSON or as sentences.
func printOutcome[T any](cmd *cobra.Command, asJSON bool, outcome T, lines ...line) error {
	if asJSON {
		return printJSON(cmd.OutOrStdout(), outcome)
	}
	var said []string
	for _, l := range lines {
		if l.nodes != "" {
			said = append(said, fmt.Sprintf(l.format, l.nodes))
		}
	}
	return say(cmd, strings.Join(said, "\n"))
}

func skipped(nodes string) line {
	return line{"Skipped %s: no VM, or one that is being deleted.", nodes}
}
