package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rehearsal"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
	"github.com/slurm-gcpd/slurm-gcpd/internal/startup"
	"github.com/slurm-gcpd/slurm-gcpd/internal/version"
)

const (
	exitFailure   = 1
	exitWrongCall = 2
)

// errReported fails a command that has already printed why.
var errReported = errors.New("reported")

// wrongCall marks a mistake in the command line that a command finds itself.
type wrongCall struct{ error }

// app holds what every command shares.
type app struct {
	configFlag string
	rehearsal  string // its directory, in the shell of "simulate --cluster"
	asHook     bool   // it was called by one of the names that Slurm uses
	started    bool   // the command line was accepted
}

func newRootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:           "slurm-gcpd",
		Short:         "Turn Slurm's power-saving calls into Compute Engine VMs",
		Long:          rootHelp,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := cmd.ValidateFlagGroups()
			a.started = err == nil
			if !isHook(cmd.Name()) {
				startup.Done()
			}
			return err
		},
	}
	root.PersistentFlags().StringVar(&a.configFlag, "config", "", "config `FILE` (default $SLURM_GCPD_CONFIG, else "+config.DefaultPath+")")
	addTasks(root, tasks(a))
	root.AddCommand(newVersionCommand(), newManCommand(), newRelayCommand(a))
	a.complete(root)
	return root
}

// refuseUnknownTopics makes a slip after "help" or "completion" a wrong call.
// Cobra would print the usage and succeed.
func refuseUnknownTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{rehearsal: os.Getenv(rehearsal.Variable), asHook: len(argsForName(args)) == len(args)}
	root := newRootCommand(a)
	root.SetArgs(argsForName(args))
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	refuseUnknownTopics(root)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if !errors.Is(err, errReported) {
		root.PrintErrln("slurm-gcpd:", err)
	}
	if _, wrong := errors.AsType[wrongCall](err); wrong || !a.started {
		root.PrintErrf("Try \"%s --help\".\n", cmd.CommandPath())
		return exitWrongCall
	}
	return exitFailure
}

func (a *app) configPath() string { return config.Locate(a.configFlag) }

// loadConfig is for the commands that reach the cloud or Slurm themselves, which in a rehearsal would be the real ones.
func (a *app) loadConfig() (*config.Config, error) {
	if a.rehearsal != "" {
		return nil, errors.New(`this command does not work in a rehearsal; run it in another terminal, or type "exit" first`)
	}
	return config.Load(a.configPath())
}

// connectCloud returns a client for a one-off command. The caller closes it.
func connectCloud(ctx context.Context, cfg *config.Config) (*gce.Client, error) {
	return gce.New(ctx, cfg.Compute, gce.Options{UserAgent: version.UserAgent()})
}

func slurmCommands(cfg *config.Config) slurm.Exec {
	return slurm.Exec{BinDir: cfg.Slurm.BinDir, Conf: cfg.Slurm.Conf}
}

func connectSlurm(cfg *config.Config) *slurm.Client { return slurm.New(slurmCommands(cfg)) }

// daemon finds the socket as a hook does, so that a broken config does not hide
// the daemon that still runs on the old one. A config that was named and is missing is a slip, though.
func (a *app) daemon() control.Client {
	if a.rehearsal != "" {
		client := control.Client{Socket: rehearsal.Socket(a.rehearsal)}
		if own := config.Locate(""); a.configFlag != "" && !slurmconf.SameFile(a.configFlag, own) {
			client.Err = fmt.Errorf(`the rehearsal runs on %s; leave --config out, or type "exit" first`, own)
		}
		return client
	}
	_, socket, _ := config.HookPaths(a.configPath())
	client := control.Client{Socket: socket}
	if _, err := os.Stat(a.configPath()); errors.Is(err, fs.ErrNotExist) && a.configPath() != config.DefaultPath {
		client.Err = fmt.Errorf("cannot read the config that --config or $SLURM_GCPD_CONFIG names: %w", err)
	}
	return client
}

func say(cmd *cobra.Command, result string) error {
	_, err := fmt.Fprintln(cmd.OutOrStdout(), result)
	return err
}

// jsonFlag adds --json to a command that reports.
func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON")
}

func printJSON[T any](out io.Writer, report T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(report); err != nil {
		return fmt.Errorf("print the result: %w", err)
	}
	return nil
}
