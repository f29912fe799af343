package fleet

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// View is Slurm's answer about a node.
type View struct {
	slurm.Node
	Age      time.Duration // since the read began
	Jobs     []slurm.Job   // those that hold the node
	JobsRead bool
	Known    bool // Slurm has the node
	// Unhealthy is set if its reason, which can outlast a drain, is a health check's.
	Unhealthy bool
}

// Busy is the one definition of "in use". A node's state does not tell: a
// suspended job leaves it IDLE.
func (v *View) Busy() bool { return v.Working() || len(v.Jobs) > 0 }

// Started reports whether a job has begun on the node, and has not ended.
func (v *View) Started() bool { return slices.ContainsFunc(v.Jobs, slurm.Job.Started) }

// Booting reports whether Slurm waits for the node's slurmd.
func (v *View) Booting() bool { return v.Has(slurm.PoweringUp) }

// Off reports whether Slurm wants no VM for the node.
func (v *View) Off() bool { return !v.Booting() && v.Has(slurm.PoweredDown|slurm.PoweringDown) }

// Up reports whether Slurm believes that the node has a VM.
func (v *View) Up() bool { return v.Known && v.Base != slurm.Future && !v.Booting() && !v.Off() }

// Active reports whether Slurm has the node up or booting.
func (v *View) Active() bool { return v.Booting() || v.Up() }

// Rebooting reports whether "scontrol reboot" is under way. Its flags can stick
// to a node that has timed out while it booted.
func (v *View) Rebooting() bool { return v.Has(slurm.RebootRequested|slurm.RebootIssued) && !v.Off() }

// Leaving reports whether Slurm is about to call the suspend hook. It waits for a
// boot first, as when PowerDownOnIdle has marked a node whose job has gone.
func (v *View) Leaving() bool { return v.Has(slurm.PowerDownRequested) && !v.Busy() && !v.Booting() }

// SetAside returns the DOWN, DRAIN or FAIL that keeps jobs from the node, or "".
func (v *View) SetAside() slurm.Transition {
	switch {
	case v.Has(slurm.Drain):
		return slurm.SetDrain
	case v.Has(slurm.Fail):
		return slurm.SetFail
	case v.Base == slurm.Down:
		return slurm.SetDown
	}
	return ""
}

// shows reports whether the node is in such a state, whatever others it has.
func (v *View) shows(state slurm.Transition) bool {
	return state == slurm.SetDrain && v.Has(slurm.Drain) || state == slurm.SetFail && v.Has(slurm.Fail) || state == slurm.SetDown && v.Base == slurm.Down
}

// ByUs reports whether the node's reason is ours.
func (v *View) ByUs() bool { return strings.HasPrefix(v.Reason, slurm.OwnPrefix) }

// DownByUs reports whether we have set the node DOWN.
func (v *View) DownByUs() bool { return v.Base == slurm.Down && v.ByUs() }

// DrainedFor reports whether we have drained the node for a reason.
func (v *View) DrainedFor(reason Reason) bool { return v.Has(slurm.Drain) && v.says(reason) }

func (v *View) says(reason Reason) bool {
	return v.ByUs() && strings.HasPrefix(v.Reason[len(slurm.OwnPrefix):], string(reason)+":")
}

// Basis is the part of an answer that a delete was decided on.
type Basis struct {
	addr                          string
	known, up, down, poweringDown bool
}

// Basis returns that.
func (v *View) Basis() Basis {
	return Basis{v.Addr, v.Known, v.Up(), v.Base == slurm.Down, v.Has(slurm.PoweringDown)}
}

// LateAnswer is how long an answer of Slurm's may take before it can miss a node that has come up and got a job.
const LateAnswer = 5 * time.Second

// Lapsed returns an error if the delete has waited, and is to be called off.
func (b *Basis) Lapsed(now *View) error {
	cameUp := now.Up() && (!b.up || now.Addr != b.addr)
	// A job does not matter to the duplicate beside the VM that it runs on.
	newJob := now.Started() && (!b.up || b.down)
	// Slurm takes registrations again, so the delete now needs a fence.
	exposed := b.poweringDown && now.Off() && !now.Has(slurm.PoweringDown)
	if now.Known != b.known || cameUp || newJob || exposed {
		return errors.New("the node has changed in Slurm since the delete was decided")
	}
	return nil
}
