package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/rehearsal"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
)

const rehearsalGuide = `Rehearsing %s on a simulated Slurm and Compute Engine. Nothing is real, and nothing is billed.
A VM boots in %s, a requeued job waits %s, and the prices are made up.

  sbatch -N2 --wrap "sleep 60"    submit a job; also squeue, sinfo, scancel and scontrol
  stockout [ZONE]                 leave no capacity for new VMs, until "restock"
  preempt NODE                    take back a Spot VM
  slurm-gcpd status               also explain, vms, events, cost, pause, reset and more

The status page is at http://%s/
To join from another terminal, run: . %s
%s ends the rehearsal.
`

const rehearsalBoot, rehearsalRequeue = 3 * time.Second, 10 * time.Second

// rehearse opens a shell whose commands reach the rehearsal. With no input to read, it runs until a signal.
func (s simulation) rehearse(ctx context.Context, cmd *cobra.Command, a *app) (err error) {
	c, err := rehearsal.Start(ctx, rehearsal.Options{
		Load: a.loadConfig, MachineType: s.machineType, BootTime: rehearsalBoot,
		Cloud: gcesim.Options{RequestLatency: s.latency, InsertDuration: s.operationTime, DeleteDuration: s.operationTime, OperationDuration: s.operationTime},
		Slurm: slurmsim.Config{JobStartTick: time.Second, RequeueHold: rehearsalRequeue},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	if err := s.limitCapacity(c.Cloud, c.Zones); err != nil {
		return wrongCall{err}
	}
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	envFile, err := c.Open(ctx, binary)
	if err != nil {
		return err
	}
	shell, ending := rehearsal.Shell(ctx, envFile), `"exit"`
	if shell.Stdin, shell.Stdout, shell.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr(); isNull(shell.Stdin) {
		shell, ending = nil, "SIGINT or SIGTERM"
	}
	if _, err := fmt.Fprintf(cmd.OutOrStdout(), rehearsalGuide, c.Config.Path, rehearsalBoot, rehearsalRequeue, c.Port, envFile, ending); err != nil {
		return err
	}
	return attend(ctx, shell, c.Faults)
}

func isNull(in io.Reader) bool {
	file, isFile := in.(*os.File)
	if !isFile {
		return in == nil
	}
	given, err := file.Stat()
	null, _ := os.Stat(os.DevNull) // then it is the same as no file
	return err != nil || os.SameFile(given, null)
}

// attend waits for the shell, if there is one. A script's failure is the rehearsal's, and a person's last command is not.
func attend(ctx context.Context, shell *exec.Cmd, faults <-chan error) error {
	if shell == nil {
		select {
		case <-ctx.Done():
			return nil
		case err := <-faults:
			return err
		}
	}
	if err := shell.Start(); err != nil {
		return fmt.Errorf("the rehearsal's shell: %w", err)
	}
	ended := make(chan error, 1)
	go func() { ended <- shell.Wait() }()
	var err error
	select {
	case err = <-ended:
	case fault := <-faults:
		_ = shell.Cancel() // it may have ended meanwhile
		return fmt.Errorf("the rehearsal has broken: %w", fault)
	}
	if in, _ := shell.Stdin.(*os.File); ctx.Err() != nil || shell.ProcessState != nil && in != nil && isTerminal(in) {
		return nil
	} else if err != nil {
		return fmt.Errorf("the rehearsal's shell: %w", err)
	}
	return nil
}

func newRelayCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use: rehearsal.Relay, Hidden: true, DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			err := rehearsal.Send(cmd.Context(), a.rehearsal, args, cmd.OutOrStdout(), cmd.ErrOrStderr())
			if errors.Is(err, rehearsal.ErrRefused) {
				return errReported
			}
			return err
		},
	}
}
