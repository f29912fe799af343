package slurm

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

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
	SetIdle           Transition = "idle"
	SetResume         Transition = "resume"
	SetPowerUp        Transition = "power_up"
	SetPowerDown      Transition = "power_down"
	SetPowerDownForce Transition = "power_down_force"
)

// maxReason keeps a reason well within the limit for one argument.
const maxReason = 32 << 10

// Updates are decided on a read that has just come. Sent after a wait, they could end a job that has started since.
const (
	liftTurn = 200 * time.Millisecond
	slowLift = 5 * time.Second
)

var errHeldUp = errors.New("updating nodes: held up for so long that the nodes must be read again")

// NodeUpdate is one change to some nodes.
type NodeUpdate struct {
	Nodes []string
	State Transition // empty only if Addrs are given
	Addrs []string   // a NodeAddr for each node, or none
	// Reason arrives as it is, so that an administrator's can be put back. Any text is safe, but
	// only plain text, such as CleanText makes of ASCII, shares a process with other updates.
	Reason string
}

// UpdateNodes applies the updates in order. If one is malformed, none is sent. If Slurm refuses
// one, the others are still made and the error names no node: read the nodes back.
func (c *Client) UpdateNodes(ctx context.Context, updates ...NodeUpdate) error {
	return c.UpdateNodesSparing(ctx, nil, updates...)
}

// UpdateNodesSparing is UpdateNodes, during which some jobs are without their --no-requeue. They
// must have been told that they are failing; after an error, call RestoreNoRequeue.
func (c *Client) UpdateNodesSparing(ctx context.Context, jobs []JobRef, updates ...NodeUpdate) error {
	for _, update := range updates {
		if err := update.check(); err != nil {
			return fmt.Errorf("updating nodes: %w", err)
		}
	}
	if len(jobs) > 0 {
		turn, cancel := context.WithTimeout(ctx, liftTurn)
		defer cancel()
		if c.lifting.Acquire(turn, 1) != nil {
			return errHeldUp
		}
		defer c.lifting.Release(1)
	}
	// The lift has a process of its own, since scontrol goes on after a line that has failed.
	var lift, steps updateSteps
	lift.setRequeue(jobs, "1")
	for _, update := range updates {
		steps.update(update)
	}
	steps.setRequeue(jobs, "0")

	var failures []error
	began := time.Now()
	for i, step := range slices.Concat(lift, steps) {
		if i > 0 && i == len(lift) && time.Since(began) > slowLift {
			return errHeldUp
		}
		var err error
		if step.args != nil {
			err = c.command(ctx, step.args...)
		} else {
			err = excuseJobState(c.script(ctx, step.script))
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

type updateSteps []updateStep

// line adds a command that can share a process with the one before.
func (s *updateSteps) line(args []string) {
	if len(*s) == 0 || (*s)[len(*s)-1].args != nil {
		*s = append(*s, updateStep{})
	}
	last := &(*s)[len(*s)-1]
	last.script = append(last.script, strings.Join(args, " "))
}

func (s *updateSteps) setRequeue(jobs []JobRef, value string) {
	for _, list := range jobLists(jobs) {
		s.line(updating("requeue=" + value)(list))
	}
}

func (s *updateSteps) update(u NodeUpdate) {
	reason := u.reason()
	plain := !strings.ContainsFunc(reason, func(r rune) bool { return !typable(r) })
	for from := 0; from < len(u.Nodes); from += batchSize {
		to := min(from+batchSize, len(u.Nodes))
		args := []string{"update", "nodename=" + hostlist.Compress(u.Nodes[from:to])}
		if len(u.Addrs) > 0 {
			args = append(args, "nodeaddr="+strings.Join(u.Addrs[from:to], ","))
		}
		if u.State != "" {
			args = append(args, "state="+string(u.State))
		}
		if reason != "" {
			// scontrol takes off one pair of quotes. Being last, an odd apostrophe swallows nothing.
			args = append(args, `reason="`+reason+`"`)
		}
		if plain {
			s.line(args)
		} else {
			*s = append(*s, updateStep{args: args})
		}
	}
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
	case SetUndrain, SetIdle, SetResume, SetPowerUp, SetPowerDown, SetPowerDownForce:
	default:
		if u.State != "" || len(u.Addrs) == 0 {
			return fmt.Errorf("unknown transition %q", u.State)
		}
	}
	if len(u.Addrs) > 0 && len(u.Addrs) != len(u.Nodes) {
		return fmt.Errorf("%d addresses for %d nodes", len(u.Addrs), len(u.Nodes))
	}
	for _, addr := range u.Addrs {
		if ip, err := netip.ParseAddr(addr); (err != nil || ip.Zone() != "") && checkName("host", addr) != nil {
			return fmt.Errorf("%q is no address", excerpt([]byte(addr)))
		}
	}
	return checkNodeNames(u.Nodes)
}
