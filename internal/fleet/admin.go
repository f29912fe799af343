package fleet

import (
	"cmp"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// unexplained stands in for a reason that Slurm has wiped.
const unexplained = "set by an administrator"

// admin is what tells an administrator's state from ours and from Slurm's own.
type admin struct {
	ownReason   string // of a DOWN or DRAIN of ours, or of Slurm's
	staleReason string // one seen on the node while it explained nothing
	lifted      bool   // their state is gone, and only the DOWN beneath it remains
	dismissed   bool   // the power-down that is requested is ours or PowerDownOnIdle's
}

// Admin returns the DOWN, DRAIN or FAIL that is somebody else's.
func (n *Node) Admin() store.Admin { return valueOf(n.record.Admin) }

// AdminHolds reports whether somebody else keeps the node out of use.
func (n *Node) AdminHolds() bool { return n.record.Admin != nil && !n.admin.lifted }

// AdminHoldsSlice reports whether that is so of any of its hosts, which keeps them all from new VMs.
func (n *Node) AdminHoldsSlice() bool { return slices.ContainsFunc(n.Hosts(), (*Node).AdminHolds) }

// AdminStateOf is Admin for a node of which one answer is all that is known.
func AdminStateOf(v *View) store.Admin { return valueOf(new(Node).adminState(v)) }

// Restored notes that the administrator's state stands.
func (n *Node) Restored() {
	if n.record.Admin != nil {
		mark(n, &n.record.Admin.Restore, false)
	}
}

// dismiss notes a power-down of ours, which drops an administrator's state.
func (n *Node) dismiss(setsDown bool) {
	if n.admin.dismissed = true; n.AdminHolds() {
		theirs := n.record.Admin
		theirs.Restore, theirs.OverDown = true, theirs.State != slurm.SetDown && (setsDown || n.LastView().Base == slurm.Down)
		n.save()
	}
}

func (n *Node) observeAdmin(v *View) {
	n.recallOwnReason(v)
	before := n.Admin()
	n.admin.dismissed = n.admin.dismissed && v.Has(slurm.PowerDownRequested)
	if n.record.Admin = n.adminState(v); n.Admin() != before {
		n.save()
	}
	if v.Rebooting() && v.wordingOf(n.admin.staleReason).slurms {
		n.admin.staleReason = "" // it means something again, as with nextstate=down
	}
}

// recallOwnReason keeps a DOWN or DRAIN from seeming an administrator's when a registration has wiped
// its reason. Only a drain's is recorded, since a DOWN without a reason is nobody's.
func (n *Node) recallOwnReason(v *View) {
	wasDrained := n.record.Drained != "" || n.Admin().State == slurm.SetDrain
	fillsABlank := v.Reason == rebootedReason || v.Reason == silentReason && wasDrained
	if v.Base == slurm.Down && v.Has(slurm.Drain) && fillsABlank && n.Admin().Reason != v.Reason {
		v.Reason = "" // on their own, Slurm gives these only to a node with none
	}
	if v.SetAside() != "" && v.Reason == "" {
		v.Reason = cmp.Or(n.admin.ownReason, n.record.Drained)
	}
	v.Unhealthy = n.byHealthCheck(v)
	if n.admin.ownReason = ""; v.SetAside() != "" && (v.ByUs() || v.FailsHealthCheck() || v.Has(slurm.Drain) && n.SetBySlurm(v)) {
		n.admin.ownReason = v.Reason
	}
	if v.Has(slurm.Drain) {
		mark(n, &n.record.Drained, n.admin.ownReason)
	} else {
		mark(n, &n.record.Drained, "")
	}
}

func (n *Node) adminState(v *View) *store.Admin {
	before := n.record.Admin
	if before != nil && !before.Restore && before.State == slurm.SetDown && before.Reason == unexplained {
		before = nil // nobody's: scontrol takes no DOWN without a reason
	}
	if before != nil && before.Doomed && !v.Has(slurm.PowerDownRequested) && strings.HasPrefix(v.Reason, before.Reason) {
		// A power-down leaves the reason, and an administrator's "resume" mostly does not.
		before = &store.Admin{State: before.State, Reason: before.Reason, OverDown: before.OverDown, Restore: true}
	}
	restoring := before != nil && before.Restore
	n.admin.lifted = false
	state := v.SetAside()
	switch {
	case state == "":
		// A reason outlives its state, and Slurm appends its own to it.
		n.admin.staleReason = v.Reason
		if restoring {
			return before
		}
		return nil
	case v.Has(slurm.RebootRequested|slurm.RebootIssued) && n.setByReboot(v) && (before == nil || !endsInTimeout(v.Reason)):
		return before
	case v.ByUs(), v.FailsHealthCheck():
		if restoring {
			return before
		}
		return nil
	case before != nil && v.Reason != before.Reason && endsInTimeout(v.Reason),
		restoring && state != before.State && v.Reason == before.Reason+" : "+silentReason:
		// Slurm has overwritten it, and we would return the node to the pool.
		return &store.Admin{State: before.State, Reason: before.Reason, Restore: true, OverDown: before.State != slurm.SetDown}
	case before != nil && before.State == slurm.SetDrain && state == slurm.SetDrain && v.Reason != before.Reason && (v.BlamesVM() || v.Has(slurm.InvalidReg) && n.SetBySlurm(v)):
		// slurmstepd drains as a person would, and so overwrites the reason. So can an invalid registration.
		return &store.Admin{State: before.State, Reason: before.Reason, Restore: true, OverDown: before.OverDown}
	case v.Has(slurm.InvalidReg) && (v.Reason == "" || n.SetBySlurm(v)):
		if restoring || v.Reason == "" || before != nil && v.shows(before.State) {
			return before
		}
		return nil // theirs was lifted, and this drain is Slurm's
	case v.Reason == "" && before != nil:
		// 22.05 clears the reason when it powers a node up, and so does a late registration.
		if v.Booting() || restoring || before.State != state || before.Reason == unexplained {
			return before
		}
		return &store.Admin{State: before.State, Reason: before.Reason, Restore: true, OverDown: before.OverDown}
	case n.SetBySlurm(v), v.Reason == "" && state == slurm.SetDown:
		// A late registration wipes the reason, and so does a power-down that cancels a reboot.
		if restoring {
			return before
		}
		return nil
	case before != nil && before.Reason == v.Reason && (restoring || before.OverDown):
		n.admin.lifted = !restoring && state == slurm.SetDown
		return before
	case !restoring && state != slurm.SetDown && v.Has(slurm.PowerDownRequested):
		if (n.admin.dismissed || before != nil && before.Doomed) && v.Reason != "" && v.Reason != asapReason {
			return &store.Admin{State: state, Reason: v.Reason, Doomed: true}
		}
		return nil // they asked for the power-down that will drop it
	}
	return &store.Admin{State: state, Reason: cmp.Or(v.Reason, unexplained), Restore: restoring}
}
