package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/report"
)

const watchInterval = time.Second

func newStatusCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show problems, and what each nodeset is doing", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	watch := cmd.Flags().Bool("watch", false, "show it again every second, until interrupted")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		out := cmd.OutOrStdout()
		show := func(status control.Status) error {
			if *asJSON {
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
