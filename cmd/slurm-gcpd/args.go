package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 && strings.HasSuffix(args[0], ".toml") {
		return fmt.Errorf("%s takes no argument; to name the config, write --config %.200s", cmd.Name(), args[0])
	} else if len(args) > 0 {
		return fmt.Errorf("%s takes no argument, and was given %.100q", cmd.Name(), args[0])
	}
	return nil
}

// oneArg is for a command that takes at most one, and perhaps needs it.
func oneArg(what string, needed bool) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) > 1:
			return fmt.Errorf("%s takes one argument, %s, and was given %d", cmd.Name(), what, len(args))
		case len(args) == 0 && needed:
			return fmt.Errorf("%s needs %s", cmd.Name(), what)
		}
		return nil
	}
}

// listOf takes several arguments as one hostlist.
func listOf(args []string) string { return strings.Join(args, ",") }

// listArgs is for a command that takes nodes, in one argument or in several.
func listArgs(needed bool) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 && needed {
			return fmt.Errorf(`%s needs one or more nodes, as in "%s hpc-cpu-[0-3]"`, cmd.Name(), cmd.CommandPath())
		}
		names, err := hostlist.Expand(strings.ReplaceAll(listOf(args), "*", ""))
		if err == nil && len(names) == 0 && len(args) > 0 {
			return errors.New("the node list is empty")
		}
		return err
	}
}
