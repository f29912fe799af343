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
		for {
			status, err := a.daemon().Status(ctx)
			switch {
			case ctx.Err() != nil:
				return nil
			case err != nil:
			case *asJSON:
				err = printJSON(out, status)
			case *watch && isTerminal(out):
				_, err = fmt.Fprint(out, "\x1b[H\x1b[2J", report.Status(status, time.Now()))
			default:
				_, err = fmt.Fprint(out, report.Status(status, time.Now()))
			}
			if err != nil || !*watch {
				return err
			}
			pause(ctx, watchInterval)
		}
	}
	return cmd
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
