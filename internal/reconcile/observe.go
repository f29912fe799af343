package reconcile

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// unexplained stands in for a reason that Slurm has wiped.
const unexplained = "set by an administrator"

// Observe takes in Slurm's answer, and reports whether the stored part of the
// node has changed.
func (n *Node) Observe(v *View, now time.Time) (changed bool) {
	n.Slurm = v
	if n.Resuming() && v.Booting() || n.Suspending() && v.Off() {
		n.Checked = now
	}
	n.Nowhere, n.Stranded = slurm.IsNowhere(v.Addr), v.Booting() && v.Started()
	n.Released = v.Has(slurm.PoweringDown) || n.Released && !v.active()
	if i := slices.IndexFunc(v.Jobs, slurm.Job.Started); i >= 0 && n.Job == 0 {
		n.Job = v.Jobs[i].ID
	}
	if v.Off() || v.Up() || n.Stranded {
		for i := range n.VMs {
			n.VMs[i].Spent = n.VMs[i].Spent || n.VMs[i].Status == gce.Running
		}
	}
	if !v.Known {
		return false
	}
	n.recallOwnReason(v)
	before := n.Admin
	n.Dismissed = n.Dismissed && v.Has(slurm.PowerDownRequested)
	n.Admin = n.adminState(v)
	if n.Admin == nil || before == nil {
		return n.Admin != before
	}
	return *n.Admin != *before
}

// recallOwnReason keeps a DOWN or DRAIN ours when a registration has wiped its reason.
func (n *Node) recallOwnReason(v *View) {
	if stateOf(v) != "" && v.Reason == "" {
		v.Reason = n.OwnReason
	}
	if n.OwnReason = ""; stateOf(v) != "" && strings.HasPrefix(v.Reason, reasonPrefix) {
		n.OwnReason = v.Reason
	}
}

// adminState returns the DOWN, DRAIN or FAIL that is somebody else's.
func (n *Node) adminState(v *View) *store.Admin {
	before := n.Admin
	if before != nil && !before.Restore && before.State == slurm.SetDown && before.Reason == unexplained {
		before = nil // nobody's: scontrol takes no DOWN without a reason
	}
	if before != nil && before.Doomed && !v.Has(slurm.PowerDownRequested) && strings.HasPrefix(v.Reason, before.Reason) {
		// A power-down leaves the reason, and an administrator's "resume" mostly does not.
		before = &store.Admin{State: before.State, Reason: before.Reason, OverDown: before.OverDown, Restore: true}
	}
	restoring := before != nil && before.Restore
	n.AdminLifted = false
	state := stateOf(v)
	switch {
	case state == "":
		// A reason outlives its state, and Slurm appends its own to it.
		n.StaleReason = v.Reason
		if restoring {
			return before
		}
		return nil
	case v.Has(slurm.RebootRequested|slurm.RebootIssued) && n.setByReboot(v) && (before == nil || !endsInTimeout(v.Reason)):
		return before
	case strings.HasPrefix(v.Reason, reasonPrefix):
		if restoring {
			return before
		}
		return nil
	case before != nil && v.Reason != before.Reason && endsInTimeout(v.Reason),
		restoring && state != before.State && v.Reason == before.Reason+" : Not responding":
		// Slurm has overwritten it, and we would return the node to the pool.
		return &store.Admin{State: before.State, Reason: before.Reason, Restore: true, OverDown: before.State != slurm.SetDown}
	case before != nil && before.State == slurm.SetDrain && state == slurm.SetDrain && v.Reason != before.Reason && v.blamesVM():
		// slurmstepd drains as a person would, and so overwrites the reason.
		return &store.Admin{State: before.State, Reason: before.Reason, Restore: true, OverDown: before.OverDown}
	case v.Has(slurm.InvalidReg) && (v.Reason == "" || n.setBySlurm(v)):
		return before
	case v.Reason == "" && before != nil:
		// 22.05 clears the reason when it powers a node up, and so does a late registration.
		if v.Booting() || restoring || before.State != state || before.Reason == unexplained {
			return before
		}
		return &store.Admin{State: before.State, Reason: before.Reason, Restore: true, OverDown: before.OverDown}
	case n.setBySlurm(v), v.Reason == "" && state == slurm.SetDown:
		// A late registration wipes the reason, and so does a power-down that cancels a reboot.
		if restoring {
			return before
		}
		return nil
	case before != nil && before.Reason == v.Reason && (restoring || before.OverDown):
		n.AdminLifted = !restoring && state == slurm.SetDown
		return before
	case !restoring && state != slurm.SetDown && v.Has(slurm.PowerDownRequested):
		if (n.Dismissed || before != nil && before.Doomed) && v.Reason != "" && v.Reason != asapReason {
			return &store.Admin{State: state, Reason: v.Reason, Doomed: true}
		}
		return nil // they asked for the power-down that will drop it
	}
	return &store.Admin{State: state, Reason: cmp.Or(v.Reason, unexplained), Restore: restoring}
}

func stateOf(v *View) slurm.Transition {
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

// adminHolds reports whether somebody else keeps the node out of use.
func (n *Node) adminHolds() bool { return n.Admin != nil && !n.AdminLifted }

// sidelined reports whether the node is DOWN or drained, and we may undo that.
func (n *Node) sidelined() bool {
	return stateOf(n.Slurm) != "" && !n.adminHolds() && !n.Slurm.rebooting() && !n.Slurm.Has(slurm.PowerDownRequested)
}

func (n *Node) downByUs() bool {
	return n.Slurm.Base == slurm.Down && strings.HasPrefix(n.Slurm.Reason, reasonPrefix)
}
