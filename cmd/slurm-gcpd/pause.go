package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/plan"
)

func newPauseCommand(a *app) *cobra.Command {
	pause := &control.Pause{Paused: true}
	cmd := pausing(a, pause, &cobra.Command{
		Use:   "pause NODESET | --all",
		Short: "Start no more VMs, and let the running ones go",
		Long: "Start no more of a nodeset's VMs. Idle ones go, min_nodes too, and the others when their jobs end. Held ones stay.\n" +
			"New jobs wait until \"unpause\". A pause outlasts a restart and a takeover.",
	})
	cmd.Flags().BoolVar(&pause.Requeue, "now", false, "requeue the running jobs that can be requeued")
	return cmd
}

func newUnpauseCommand(a *app) *cobra.Command {
	return pausing(a, &control.Pause{}, &cobra.Command{Use: "unpause NODESET | --all", Short: "Let a paused nodeset take jobs again"})
}

func pausing(a *app, pause *control.Pause, cmd *cobra.Command) *cobra.Command {
	all, asJSON := cmd.Flags().Bool("all", false, "every nodeset"), jsonFlag(cmd)
	cmd.Args = oneArg("a nodeset", false)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if pause.Nodeset = strings.Join(args, ""); *all == (pause.Nodeset != "") || *all && len(args) > 0 {
			return wrongCall{errors.New("name one nodeset, or give --all")}
		}
		result, err := a.daemon().Pause(cmd.Context(), *pause)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), result)
		}
		return say(cmd, describePause(*pause, result))
	}
	return cmd
}

func describePause(pause control.Pause, result control.Paused) string {
	names := strings.Join(result.Nodesets, ", ")
	var lines []string
	switch {
	case pause.Paused && names == "":
		lines = append(lines, "Already paused.")
	case pause.Paused:
		lines = append(lines, "Paused "+names+`. Idle VMs go, and new jobs wait until "slurm-gcpd unpause".`)
	case names == "":
		lines = append(lines, "Not paused, so nothing was changed.")
	default:
		lines = append(lines, "Unpaused "+names+".")
	}
	if jobs := result.Requeued; len(jobs) > 0 {
		lines = append(lines, "Requeued "+plan.Count(len(jobs), "job")+": "+plan.Some(jobs))
	}
	if jobs := result.Running; len(jobs) > 0 && pause.Requeue {
		lines = append(lines, "VMs stay for "+plan.Count(len(jobs), "job")+" that cannot be requeued: "+plan.Some(jobs))
	} else if len(jobs) > 0 {
		lines = append(lines, "VMs stay for "+plan.Count(len(jobs), "job")+": "+plan.Some(jobs))
	}
	if len(result.Held) > 0 {
		lines = append(lines, "VMs stay that are held or protected against deletion: "+hostlist.Sorted(result.Held))
	}
	return strings.Join(lines, "\n")
}
