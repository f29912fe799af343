// Package demo runs the real daemon between the two simulators, and narrates
// what it sees. The demo only submits jobs and changes the cloud's stock; every
// line with a time on it reports something that was observed.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

// Run tells the story to out. It fails if any part of it does not happen.
func Run(ctx context.Context, out io.Writer) (err error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	voice := &narrator{out: out, began: time.Now(), unheard: stop}
	voice.text("slurm-gcpd creates a Compute Engine VM when Slurm needs a node, and deletes it when the node is idle.\n" +
		"In this demo the daemon and Google's SDK are real. Slurm and the cloud are SIMULATED in this process,\n" +
		"with waits of seconds where the real ones take minutes. Nothing leaves this machine, and nothing is billed.")
	c, err := startCluster(ctx, voice)
	if err != nil {
		return fmt.Errorf("set up the demo: %w", cmp.Or(context.Cause(ctx), err))
	}
	defer func() { err = errors.Join(err, c.close()) }()
	return c.tell(ctx)
}

// narrator prints for the story and for the simulators' callbacks.
type narrator struct {
	began   time.Time
	unheard func(error) // ends the demo

	mu  sync.Mutex
	out io.Writer
}

func (n *narrator) text(text string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, err := fmt.Fprintln(n.out, text); err != nil {
		n.unheard(err)
	}
}

// actor is whose doing an event is.
type actor string

const (
	byUser   actor = "user"
	bySlurm  actor = "slurm"
	byDaemon actor = "daemon"
	byCloud  actor = "cloud"
)

func (n *narrator) event(who actor, what string) {
	n.text(fmt.Sprintf("  %4.1fs  %-6s  %s", time.Since(n.began).Seconds(), who, what))
}

// quote shows a command and its output.
func (n *narrator) quote(command, output string) {
	n.text("\n    $ " + command + "\n" + fold("    | ", output))
}

// fold indents text and breaks its long lines: the cloud's messages are wider than a terminal.
func fold(margin, text string) string {
	const width, hang = 100, "      "
	var lines []string
	for line := range strings.SplitSeq(strings.TrimRight(text, "\n"), "\n") {
		for len(line) > width {
			at := strings.LastIndexByte(line[:width], ' ')
			if at <= len(hang) {
				break
			}
			lines, line = append(lines, margin+line[:at]), hang+line[at+1:]
		}
		lines = append(lines, strings.TrimRight(margin+line, " "))
	}
	return strings.Join(lines, "\n")
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
