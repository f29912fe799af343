package main

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hook"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
)

func isHook(command string) bool {
	return slices.Contains([]inbox.Kind{inbox.Resume, inbox.Suspend, inbox.ResumeFail}, inbox.Kind(command))
}

// argsForName turns a call as "slurm-gcpd-resume" into the subcommand: Slurm
// gives a hook no argument of ours.
func argsForName(args []string) []string {
	name := strings.TrimPrefix(filepath.Base(args[0]), "slurm-gcpd-")
	if name == prologCommand || isHook(name) {
		return append([]string{name}, args[1:]...)
	}
	return args[1:]
}

func newHookCommand(a *app, kind inbox.Kind, setting string) *cobra.Command {
	return &cobra.Command{
		Use:   string(kind) + " LIST",
		Short: "Slurm's " + setting + ": hand a list of nodes to the daemon",
		// For "sbatch --reboot", Slurm may add the job's features.
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			call := hook.Call{Kind: kind, Nodes: args[0], At: time.Now(), ConfigPath: a.configPath(), Stderr: cmd.ErrOrStderr()}
			if err := call.Validate(); err != nil {
				return wrongCall{err}
			}
			return call.Deliver(cmd.Context())
		},
	}
}
