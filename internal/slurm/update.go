package slurm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// Transition is a value for scontrol's "state=".
type Transition string

// The transitions. SetDown, SetDrain and SetFail need a reason.
const (
	SetDown           Transition = "down"
	SetDrain          Transition = "drain"
	SetFail           Transition = "fail"
	SetUndrain        Transition = "undrain"
	SetResume         Transition = "resume"
	SetPowerUp        Transition = "power_up"
	SetPowerDown      Transition = "power_down"
	SetPowerDownForce Transition = "power_down_force"
)

// maxReason keeps a reason well within the limit for one argument.
const maxReason = 32 << 10

// NodeUpdate is one change to some nodes.
type NodeUpdate struct {
	Nodes []string
	State Transition
	// Reason arrives as it is, so that an administrator's can be put back. Any text is safe, but
	// only plain text, such as CleanText makes of ASCII, shares a process with other updates.
	Reason string
}

// UpdateNodes applies the updates in order. If one is malformed, none is sent. If Slurm refuses
// one, the others are still made and the error names no node: read the nodes back.
func (c *Client) UpdateNodes(ctx context.Context, updates ...NodeUpdate) error {
	for _, update := range updates {
		if err := update.check(); err != nil {
			return fmt.Errorf("updating nodes: %w", err)
		}
	}
	var failures []error
	for _, step := range updateSteps(updates) {
		var err error
		if step.args != nil {
			err = c.command(ctx, step.args...)
		} else {
			err = c.script(ctx, step.script)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("updating nodes: %w", err))
			if !refused(err) {
				break
			}
		}
	}
	return errors.Join(failures...)
}

// updateStep is one scontrol process: a command in its arguments, or a script on its input.
type updateStep struct {
	args, script []string
}

func updateSteps(updates []NodeUpdate) []updateStep {
	var steps []updateStep
	for _, update := range updates {
		reason := update.reason()
		plain := !strings.ContainsFunc(reason, func(r rune) bool { return !typable(r) })
		for nodes := range slices.Chunk(update.Nodes, batchSize) {
			args := []string{"update", "nodename=" + hostlist.Compress(nodes), "state=" + string(update.State)}
			if reason != "" {
				// scontrol takes off one pair of quotes. Being last, an odd apostrophe swallows nothing.
				args = append(args, `reason="`+reason+`"`)
			}
			switch last := len(steps) - 1; {
			case !plain:
				steps = append(steps, updateStep{args: args})
			case last >= 0 && steps[last].args == nil:
				steps[last].script = append(steps[last].script, strings.Join(args, " "))
			default:
				steps = append(steps, updateStep{script: []string{strings.Join(args, " ")}})
			}
		}
	}
	return steps
}

// reason is Reason less what no argument can hold.
func (u NodeUpdate) reason() string {
	return strings.ReplaceAll(u.Reason[:min(len(u.Reason), maxReason)], "\x00", "")
}

func (u NodeUpdate) check() error {
	switch u.State {
	case SetDown, SetDrain, SetFail:
		if u.reason() == "" {
			return fmt.Errorf("state=%s needs a reason", u.State)
		}
	case SetUndrain, SetResume, SetPowerUp, SetPowerDown, SetPowerDownForce:
	default:
		return fmt.Errorf("unknown transition %q", u.State)
	}
	return checkNodeNames(u.Nodes)
}
