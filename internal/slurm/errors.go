package slurm

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrUnreachable matches a command that failed because no controller answered.
var ErrUnreachable = errors.New("slurmctld cannot be reached")

// CommandError is a command that ran and ended with a status other than 0.
type CommandError struct {
	Program  string
	ExitCode int // -1 if a signal ended it
	Stderr   string
}

func (e *CommandError) Error() string {
	// A script repeats a complaint for each command.
	const maxShown = 4
	var shown []string
	for line := range strings.Lines(e.Stderr) {
		line = CleanText(line)
		if line == "" || slices.Contains(shown, line) {
			continue
		}
		if len(shown) == maxShown {
			shown = append(shown, "...")
			break
		}
		shown = append(shown, line)
	}
	if len(shown) == 0 {
		return fmt.Sprintf("%s: exit status %d", e.Program, e.ExitCode)
	}
	return fmt.Sprintf("%s: exit status %d: %s", e.Program, e.ExitCode, strings.Join(shown, "; "))
}

// Is matches ErrUnreachable.
func (e *CommandError) Is(target error) bool {
	return target == ErrUnreachable && containsAny(e.Stderr,
		"Unable to contact slurm controller", "Socket timed out", "in standby mode",
		"Zero Bytes were transmitted", "Communication connection failure")
}

// excuse returns nil if a command failed only with the given complaints, else err.
func excuse(err error, complaints ...string) error {
	failure, ok := errors.AsType[*CommandError](err)
	if !ok || failure.ExitCode != 1 || errors.Is(err, ErrUnreachable) || !containsAny(failure.Stderr, complaints...) {
		return err
	}
	for line := range strings.Lines(failure.Stderr) {
		// Every command logs its remarks on slurm.conf under its own name.
		remark := strings.HasPrefix(line, failure.Program+": ") && !strings.Contains(line, "fatal:")
		if !remark && strings.TrimSpace(line) != "" && !containsAny(line, complaints...) {
			return err
		}
	}
	return nil
}

// refused reports whether the controller was there and said no, so that further commands are worth sending.
func refused(err error) bool {
	_, ran := errors.AsType[*CommandError](err)
	return ran && !errors.Is(err, ErrUnreachable)
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
