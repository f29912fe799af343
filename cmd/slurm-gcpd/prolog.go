package main

import (
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hook"
)

const prologCommand = "prolog"

func newPrologCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   prologCommand,
		Short: "Slurm's optional PrologSlurmctld: start a job the moment its nodes are up",
		Long: "Slurm's optional PrologSlurmctld: wait until the job's nodes have registered, which makes Slurm start the job at once " +
			"and not up to 30 seconds later. It always exits 0, since any other status would requeue or kill the job. " +
			"Switch it on with slurm.prolog in the config.",
		Args:               cobra.ArbitraryArgs,
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		Run: func(cmd *cobra.Command, _ []string) {
			signal.Ignore(syscall.SIGPIPE) // nobody may be reading
			if err := hook.Prolog(cmd.Context(), a.configPath()); err != nil {
				cmd.PrintErrln("slurm-gcpd: not waiting for the job's nodes:", err)
			}
		},
	}
}
