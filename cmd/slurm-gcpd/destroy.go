package main

import (
	"bufio"
	"errors"
	"io"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/destroy"
)

const maxAnswer = 256

func newDestroyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "destroy {NAME | --all}",
		Short: "Delete what a nodeset, a group or the cluster owns, after asking",
		Long: "Delete the VMs, address reservations and placement policies of a nodeset or a group, even a dropped one.\n" +
			"NAME can also be a hostlist of VMs that the config no longer names. Held and protected VMs are kept.\n" +
			"It refuses what the running daemon would make again.",
		Args: cobra.MaximumNArgs(1),
	}
	all := cmd.Flags().Bool("all", false, "destroy all that the cluster owns")
	yes := cmd.Flags().Bool("yes", false, "do not ask")
	force := cmd.Flags().Bool("force", false, "go on although nodes have jobs, or Slurm cannot be read")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name := strings.Join(args, "")
		if *all && len(args) > 0 || !*all && name == "" {
			return wrongCall{errors.New("name one nodeset or group, or give --all")}
		}
		cfg, err := a.loadConfig()
		if err != nil {
			return err
		}
		cloud, err := connectCloud(cmd.Context(), cfg)
		if err != nil {
			return err
		}
		defer cloud.Close()
		d := &destroy.Destroyer{Config: cfg, Cloud: cloud, Slurm: connectSlurm(cfg), Daemon: a.daemon(), Name: name, Force: *force}
		return runDestroy(cmd, d, *yes, *asJSON)
	}
	return cmd
}

func runDestroy(cmd *cobra.Command, d *destroy.Destroyer, yes, asJSON bool) error {
	listing, err := d.List(cmd.Context())
	if err != nil {
		return err
	}
	// Whoever is asked must see the list, wherever the result goes.
	listTo := cmd.OutOrStdout()
	if asJSON || !yes && isTerminal(cmd.ErrOrStderr()) {
		listTo = cmd.ErrOrStderr()
	}
	if _, err := io.WriteString(listTo, listing.String()); err != nil {
		return err
	}
	if !yes && !listing.Empty() {
		if err := confirm(cmd); err != nil {
			return err
		}
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	result, err := d.Run(ctx, listing)
	switch {
	case err != nil:
	case asJSON:
		err = printJSON(cmd.OutOrStdout(), result)
	default:
		_, err = io.WriteString(cmd.OutOrStdout(), result.String())
	}
	if err == nil && len(result.Failures) > 0 {
		return errReported
	}
	return err
}

func confirm(cmd *cobra.Command) error {
	cmd.PrintErr("This cannot be undone. Type \"yes\" to go on: ")
	answer, err := bufio.NewReader(io.LimitReader(cmd.InOrStdin(), maxAnswer)).ReadString('\n')
	switch answer = strings.ToLower(strings.TrimSpace(answer)); {
	case answer == "yes" || answer == "y":
		return nil
	case answer == "" && err != nil:
		cmd.PrintErrln()
		return errors.New("nobody answered, so nothing was deleted; without a terminal, give --yes")
	}
	return errors.New(`the answer was not "yes", so nothing was deleted`)
}
