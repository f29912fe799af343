package main

import (
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/early"
)

const prologCommand = "prolog"

func newPrologCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   prologCommand,
		Short: "Slurm's PrologSlurmctld: start a job the moment its nodes are up",
		Long: "Slurm's PrologSlurmctld: wait until the job's nodes have registered, which makes Slurm start the job at once " +
			"and not up to 30 seconds later. It always exits 0, since any other status would requeue or kill the job.",
		Args:               cobra.ArbitraryArgs,
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		Run: func(cmd *cobra.Command, _ []string) {
			signal.Ignore(syscall.SIGPIPE) // nobody may be reading
			_, socket, _ := config.HookPaths(a.configPath())
			if err := early.Prolog(socket); err != nil {
				cmd.PrintErrln("slurm-gcpd: not waiting for the job's nodes:", err)
			}
		},
	}
}
