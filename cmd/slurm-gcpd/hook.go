package main

import (
	"errors"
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

func hooks(a *app) []entry {
	return []entry{
		like(newHookCommand(a, inbox.Resume, "ResumeProgram", "power_up")),
		like(newHookCommand(a, inbox.Suspend, "SuspendProgram", "power_down")),
		like(newHookCommand(a, inbox.ResumeFail, "ResumeFailProgram", "power_down")),
		like(newPrologCommand(a)),
	}
}

func newHookCommand(a *app, kind inbox.Kind, setting, state string) *cobra.Command {
	return &cobra.Command{
		Use:   string(kind) + " LIST",
		Short: "Slurm's " + setting + ": hand a list of nodes to the daemon",
		Long:  "Slurm's " + setting + ", which hands a list of nodes to the daemon.\nBy hand, use \"scontrol update nodename=LIST state=" + state + "\" instead.",
		Args: func(cmd *cobra.Command, args []string) error {
			// For "sbatch --reboot", Slurm may add the job's features.
			if len(args) == 2 {
				return nil
			}
			return oneArg("a list of nodes such as hpc-cpu-[0-3]", true)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			call := hook.Call{Kind: kind, Nodes: args[0], At: time.Now(), ConfigPath: a.configPath(), Stderr: cmd.ErrOrStderr()}
			if err := call.Validate(); err != nil {
				return wrongCall{err}
			} else if a.rehearsal != "" {
				return errors.New(`in a rehearsal, use "scontrol update nodename=LIST state=` + state + `"`)
			} else if a.asHook || hook.SlurmIsParent() {
				return call.Deliver(cmd.Context())
			} else if err := call.Slip(); err != nil {
				return wrongCall{err}
			} else if err := call.Deliver(cmd.Context()); err != nil {
				return err
			}
			return call.Objection(cmd.Context(), connectSlurm)
		},
	}
}
