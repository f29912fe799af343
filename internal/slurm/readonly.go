package slurm

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
)

// ErrReadOnly is a ReadOnly client's answer to a change.
var ErrReadOnly = errors.New("shadow mode changes nothing in Slurm")

// ReadOnly returns a client that runs no command that could change something,
// and tells refused of it.
func (c *Client) ReadOnly(refused func(command string)) *Client {
	return New(readOnly{c.runner, refused})
}

type readOnly struct {
	runner  Runner
	refused func(command string)
}

// Run implements Runner. It knows the harmless commands, so that one added later is refused.
func (r readOnly) Run(ctx context.Context, program string, args []string, stdin io.Reader, stdout io.Writer) error {
	verb := ""
	if i := slices.IndexFunc(args, func(arg string) bool { return arg != "-a" && arg != "-o" && arg != "-d" }); i >= 0 {
		verb = args[i]
	}
	if stdin == nil && (program == "squeue" || program == "scontrol" && slices.Contains([]string{"show", "ping", "--version"}, verb)) {
		return r.runner.Run(ctx, program, args, nil, stdout)
	}
	r.refused(strings.TrimSpace(program + " " + verb))
	return ErrReadOnly
}
