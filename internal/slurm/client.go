// Package slurm reads and changes a Slurm cluster through scontrol and squeue.
//
// It uses their plain text, which every supported release prints alike and which
// costs a twentieth of their JSON.
package slurm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// callTimeout is well above the ten seconds that Slurm spends on an absent controller.
	callTimeout = time.Minute
	// commandTimeout is added for each command of a script.
	commandTimeout = 100 * time.Millisecond
	// maxLine holds the longest list of nodes that Slurm can print.
	maxLine = 8 << 20
	// batchSize keeps a list of nodes or jobs below Linux's 128 KiB for one argument.
	batchSize = 1000
)

// ErrCutOutput means that a command's output ended in the middle of a line.
var ErrCutOutput = errors.New("the output was cut short")

// Runner runs one of Slurm's commands. A command that ran and failed is a *CommandError.
type Runner interface {
	Run(ctx context.Context, program string, args []string, stdin io.Reader, stdout io.Writer) error
}

// Client talks to one cluster. It is safe for concurrent use, and every call has a time limit.
type Client struct {
	runner Runner
	// telling guards the read and the write of jobs' comments, and lifting the time in which
	// a job's --no-requeue is off. Unlike a mutex, they let a wait end with its context.
	telling, lifting *semaphore.Weighted
}

// New returns a client that runs its commands with runner.
func New(runner Runner) *Client {
	return &Client{runner: runner, telling: semaphore.NewWeighted(1), lifting: semaphore.NewWeighted(1)}
}

func (c *Client) run(ctx context.Context, limit time.Duration, program string, args []string, stdin io.Reader, stdout io.Writer) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit,
		fmt.Errorf("no answer in %s: %w", limit, context.DeadlineExceeded))
	defer cancel()
	return c.runner.Run(ctx, program, args, stdin, stdout)
}

// read passes each line of a command's output to each, which must not keep the bytes.
func (c *Client) read(ctx context.Context, each func(line []byte), program string, args ...string) error {
	lines := lineWriter{each: each}
	if err := c.run(ctx, callTimeout, program, args, nil, &lines); err != nil {
		return err
	}
	if len(lines.partial) > 0 {
		return fmt.Errorf("%s: %w", program, ErrCutOutput)
	}
	return nil
}

// command runs one scontrol command, whose arguments may hold any text.
func (c *Client) command(ctx context.Context, args ...string) error {
	return c.run(ctx, callTimeout, "scontrol", args, nil, io.Discard)
}

// script runs commands in one scontrol process, which carries on after one that fails.
func (c *Client) script(ctx context.Context, commands []string) error {
	if len(commands) == 0 {
		return nil
	}
	limit := callTimeout + time.Duration(len(commands))*commandTimeout
	return c.run(ctx, limit, "scontrol", nil, strings.NewReader(strings.Join(commands, "\n")+"\n"), io.Discard)
}

// lineWriter splits a stream into lines, copying only those that span two writes.
type lineWriter struct {
	each    func(line []byte)
	partial []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		line, after, whole := bytes.Cut(rest, []byte{'\n'})
		rest = after
		if !whole || len(w.partial) > 0 {
			if len(w.partial)+len(line) > maxLine {
				return 0, fmt.Errorf("a line of output is longer than %d bytes", maxLine)
			}
			w.partial = append(w.partial, line...)
			line = w.partial
		}
		if whole {
			w.each(line)
			w.partial = w.partial[:0]
		}
	}
	return len(p), nil
}

// field returns the first value of key in a line of key=value words.
func field(line, key string) string {
	for word := range strings.FieldsSeq(line) {
		if name, value, _ := strings.Cut(word, "="); name == key {
			return orEmpty(value)
		}
	}
	return ""
}

// orEmpty drops Slurm's way of printing an unset value.
func orEmpty(value string) string {
	if value == "(null)" {
		return ""
	}
	return value
}

// splitList splits a comma-separated value. It is clipped, as nodes share one list.
func splitList(value string) []string {
	if value == "" {
		return nil
	}
	return slices.Clip(strings.Split(value, ","))
}

// excerpt shortens a line for an error message.
func excerpt(line []byte) string { return string(line[:min(len(line), 80)]) }
