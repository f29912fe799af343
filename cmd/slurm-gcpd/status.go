package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/report"
)

const watchInterval = time.Second

func newStatusCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [NODESET...]",
		Short: "Show problems, and what each nodeset is doing",
		Long: "Show the problems, each with its next step, and count each nodeset's nodes by state:\n\n" +
			"  off       it has no VM, and costs nothing\n" +
			"  creating  Slurm waits for it, and its VM is being created\n" +
			"  booting   its VM runs, and slurmd has yet to register\n" +
			"  up        it runs jobs, or is idle\n" +
			"  draining  it takes no new job, and finishes those that it has\n" +
			"  deleting  its VM is being deleted\n" +
			"  down      it has failed, or an administrator keeps it out of use\n\n" +
			"The exit status is 0 with or without problems.",
	}
	asJSON := jsonFlag(cmd)
	watch := cmd.Flags().Bool("watch", false, "show it again every second, until interrupted")
	cmd.RunE = func(cmd *cobra.Command, nodesets []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		out := cmd.OutOrStdout()
		show := func(status control.Status) error {
			if err := keepTo(&status, nodesets); err != nil {
				return err
			} else if *asJSON {
				return printJSON(out, status)
			}
			return draw(out, styleFor(out).Status(status, time.Now()), *watch)
		}
		for first := true; ; first = false {
			status, err := a.daemon().Status(ctx)
			switch {
			case ctx.Err() != nil:
				return nil
			case err == nil:
				err = show(status)
			case !first: // a watch outlasts a restart of the daemon
				err = draw(cmd.ErrOrStderr(), fmt.Sprintln("slurm-gcpd:", err), true)
			}
			if err != nil || !*watch {
				return err
			}
			pause(ctx, watchInterval)
		}
	}
	return cmd
}

// keepTo drops the rows of all but some nodesets. Problems stay, since one elsewhere can be their cause.
func keepTo(status *control.Status, nodesets []string) error {
	for _, name := range nodesets {
		if !slices.ContainsFunc(status.Nodesets, func(set control.NodesetStatus) bool { return set.Name == name }) && len(status.Nodesets) > 0 {
			return fmt.Errorf(`the config has no nodeset %.100q; "slurm-gcpd status" lists them, and "slurm-gcpd explain" takes a node or a job`, name)
		}
	}
	if len(nodesets) > 0 {
		status.Groups = status.Groups[:0]
		status.Nodesets = slices.DeleteFunc(status.Nodesets, func(set control.NodesetStatus) bool { return !slices.Contains(nodesets, set.Name) })
	}
	return nil
}

// draw prints text. On a terminal, a frame of a watch takes the place of the last.
func draw(out io.Writer, text string, isFrame bool) error {
	if width, height, ok := screenOf(out); isFrame && ok {
		text = report.Frame(text, width, height)
	} else if isFrame {
		text += "\n"
	}
	_, err := io.WriteString(out, text)
	return err
}

// screenOf returns the size of a terminal that understands escape sequences.
func screenOf(out io.Writer) (width, height int, ok bool) {
	file, ok := out.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return 0, 0, false
	}
	width, height, err := term.GetSize(int(file.Fd()))
	return width, height, err == nil
}

func styleFor(out io.Writer) report.Style {
	width, _, ok := screenOf(out)
	return report.Style{Colour: ok && os.Getenv("NO_COLOR") == "", Width: width}
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
