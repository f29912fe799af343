package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

const maxAnswer = 256

// question is what a command asks before it changes the cloud.
type question struct {
	warning string
	undone  string // as in "nothing was deleted"
	skip    bool
	asJSON  bool
}

// outcome is the result of a change.
type outcome interface {
	fmt.Stringer
	Failed() bool
}

// carryOut shows a list, asks, makes the change and prints its result.
func carryOut[T outcome](cmd *cobra.Command, listing fmt.Stringer, q question, change func(context.Context) (T, error)) error {
	// Whoever is asked must see the list, wherever the result goes.
	listTo := cmd.OutOrStdout()
	if q.asJSON || !q.skip && isTerminal(cmd.ErrOrStderr()) {
		listTo = cmd.ErrOrStderr()
	}
	if _, err := io.WriteString(listTo, listing.String()); err != nil {
		return err
	}
	if !q.skip {
		if err := q.ask(cmd); err != nil {
			return err
		}
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	result, err := change(ctx)
	switch {
	case err != nil:
	case q.asJSON:
		err = printJSON(cmd.OutOrStdout(), result)
	default:
		_, err = io.WriteString(cmd.OutOrStdout(), result.String())
	}
	if err == nil && result.Failed() {
		return errReported
	}
	return err
}

func (q question) ask(cmd *cobra.Command) error {
	cmd.PrintErr(q.warning + ` Type "yes" to go on: `)
	answer, err := bufio.NewReader(io.LimitReader(cmd.InOrStdin(), maxAnswer)).ReadString('\n')
	switch answer = strings.ToLower(strings.TrimSpace(answer)); {
	case answer == "yes" || answer == "y":
		return nil
	case answer == "" && err != nil:
		cmd.PrintErrln()
		return fmt.Errorf("nobody answered, so nothing was %s; without a terminal, give --yes", q.undone)
	}
	return fmt.Errorf(`the answer was not "yes", so nothing was %s`, q.undone)
}
