package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// A follower first gets this many, unless it has said since when.
const eventsBeforeFollowing = 10

func newEventsCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "events [NODESET-OR-LIST]",
		Short: "Show what the daemon has done and seen, and follow it",
		Long:  "Show the daemon's history, the oldest first, or that of a nodeset, a partition or some nodes.\nWith --follow and --json, each event is one line.\n\n" + momentHelp,
		Args:  listArgs(false),
	}
	var since, until moment
	cmd.Flags().Var(&until, "until", "end just before `TIME` (default: now)")
	cmd.Flags().Var(&since, "since", "begin at `TIME` (default: with the oldest, or with --follow the latest ten)")
	follow, asJSON := cmd.Flags().BoolP("follow", "f", false, "go on to show new events, until interrupted"), jsonFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("until", "follow")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		q, out := control.EventQuery{Of: listOf(args)}, cmd.OutOrStdout()
		switch {
		case since.After(time.Now()):
			return wrongCall{errors.New("--since lies in the future")}
		case !until.IsZero() && !until.After(since.Time):
			return wrongCall{errors.New("--until must be later than --since")}
		case !since.IsZero():
			q.After = since.Add(-time.Nanosecond)
		case *follow:
			q.Limit = eventsBeforeFollowing
		}
		history, err := a.daemon().Events(cmd.Context(), q)
		history.Events = slices.DeleteFunc(history.Events, func(e store.Event) bool { return !until.IsZero() && !e.At.Before(until.Time) })
		switch {
		case err != nil:
			return err
		case *follow:
			return a.follow(cmd, q, history, func(events []store.Event) error { return printEvents(out, events, *asJSON) })
		case *asJSON:
			return printJSON(out, history)
		case len(history.Events) == 0:
			return say(cmd, "No events.")
		}
		return printEvents(out, history.Events, false)
	}
	return cmd
}

func printEvents(out io.Writer, events []store.Event, asJSON bool) (err error) {
	if !asJSON {
		_, err = io.WriteString(out, styleFor(out).Events(events))
		return err
	}
	encoder := json.NewEncoder(out)
	for i := 0; err == nil && i < len(events); i++ {
		err = encoder.Encode(events[i])
	}
	return err
}

// follow outlasts a restart of the daemon, and misses nothing that it has saved.
func (a *app) follow(cmd *cobra.Command, q control.EventQuery, history control.History, show func([]store.Event) error) error {
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	q.Limit, q.Follows = 0, true
	for away := false; ctx.Err() == nil; {
		if err := show(history.Events); err != nil {
			return err
		}
		if q.After = cmp.Or(history.Latest, q.After); history.Latest.After(time.Now()) {
			q.After = time.Now() // the clock was set back
		}
		pause(ctx, watchInterval)
		var err error
		if history, err = a.daemon().Events(ctx, q); err != nil && !away && !errors.Is(err, context.Canceled) {
			cmd.PrintErrln("slurm-gcpd:", err)
		}
		away = err != nil
	}
	return nil
}
