package fleet

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// Seen is what Slurm's answers have shown, for the turns that have none.
type Seen struct {
	ResumeTimeout time.Duration // 0 until Slurm's settings have been read
	Nowhere       bool          // its NodeAddr leads nowhere
	Stranded      bool          // a job runs on it, and Slurm waits for its boot
	Released      bool          // Slurm has powered it down since it was last up
	Size          slurm.Size
	JoblessSince  time.Time   // the answers have had it allocated, and no job on it
	LeavingSince  time.Time   // the answers have had it up and idle, with a power-down requested
	NotBootingAt  time.Time   // the latest answer that had it wait for no boot
	At            slurm.Stamp // of the latest answer
	Job           slurm.JobID // one that was seen running on it, until Assess
}

// Seen returns the node's.
func (n *Node) Seen() Seen { return n.seen }

// Slurm returns this turn's answer about the node, or nil. Whatever changes Slurm, or deletes unasked, needs one.
func (n *Node) Slurm() *View {
	if n.fresh {
		return &n.view
	}
	return nil
}

// LastView returns the latest answer, however old.
func (n *Node) LastView() *View { return &n.view }

// SlurmAnswered follows each read of Slurm.
func (f *Fleet) SlurmAnswered(well bool) { f.SlurmSince = heldSince(f.SlurmSince, f.Now, well) }

// Observe takes Slurm's answer, unless the node has changed since the read began.
func (n *Node) Observe(v *View, read Read) (taken bool) {
	f := n.fleet
	if f.nodes[n.Name] != n {
		return false
	}
	if n.Review(); !n.UnchangedSince(read) || n.calls.Slurm {
		return false
	}
	n.judgeDoubted(v)
	n.observeFence(v, read)
	n.view, n.fresh = *v, true
	v = &n.view
	if f.changes++; f.Slurm != nil {
		n.seen.ResumeTimeout = f.Slurm.ResumeTimeoutFor(v.Partitions)
		n.admin.dismissed = n.admin.dismissed || v.Has(slurm.Drain|slurm.Fail) && f.Slurm.PowersDownOnIdle(v.Partitions)
	}
	n.prove(v)
	if n.Resuming() && v.Booting() || n.Suspending() && v.Off() {
		n.evidence.SlurmAgreedAt = f.Now
	} else if n.Resuming() && v.Up() {
		n.evidence.SlurmAgreedAt = time.Time{} // however recent the hook
	}
	n.seen.take(v, f.Now)
	n.observeSize(v)
	if v.Off() || v.Up() || n.seen.Stranded {
		for i, vm := range n.vms.list {
			n.vms.list[i].Spent = vm.Spent || vm.Status == gce.Running
		}
	}
	if v.Known {
		n.observeAdmin(v)
	}
	h := n.History()
	if v.Busy() || v.Has(slurm.PoweredDown) {
		h.yieldsUntil = time.Time{} // it was no spare after all, or has made way
	}
	h.UnusableSince, h.UncalledSince = heldSince(h.UnusableSince, f.Now, n.unusable(v)), heldSince(h.UncalledSince, f.Now, n.uncalled(v))
	n.setHistory(h)
	if v.JobsRead {
		n.ObserveJobs(v.Jobs, read)
	}
	return true
}

// heldSince returns since when a condition has held without a break, or zero if it does not.
func heldSince(before, now time.Time, holds bool) time.Time {
	if !holds {
		return time.Time{}
	}
	return cmp.Or(before, now)
}

func (s *Seen) take(v *View, now time.Time) {
	s.JoblessSince = heldSince(s.JoblessSince, now, v.JobsRead && (v.Base == slurm.Allocated || v.Base == slurm.Mixed) && len(v.Jobs) == 0)
	s.LeavingSince = heldSince(s.LeavingSince, now, v.Up() && v.Leaving() && !v.Rebooting())
	if s.At = slurm.StampOf(now); !v.Booting() {
		s.NotBootingAt = now.Add(-v.Age)
	}
	s.Nowhere, s.Stranded = slurm.IsNowhere(v.Addr), v.Booting() && v.Started()
	s.Released = v.Has(slurm.PoweringDown) || v.Off() && v.Base == slurm.Down && endsInTimeout(v.Reason) || s.Released && !v.Active()
	if i := slices.IndexFunc(v.Jobs, slurm.Job.Started); i >= 0 && s.Job == 0 {
		s.Job = v.Jobs[i].ID
	}
}

// unusable reports whether a node of ours is off and cannot take a job, whatever the cause.
func (n *Node) unusable(v *View) bool {
	const barred = slurm.NotResponding | slurm.InvalidReg | slurm.PoweringDown | slurm.PowerDownRequested | slurm.RebootIssued
	if n.Set == nil || !v.Known || v.Busy() || len(n.vms.list) > 0 || v.Booting() {
		return false
	}
	return v.SetAside() != "" || v.Base == slurm.Future || v.Has(barred) || !v.InAPartition()
}

// uncalled reports whether a job waits for Slurm to call ResumeProgram, which takes a moment unless a rate holds it up.
func (n *Node) uncalled(v *View) bool {
	limited := n.fleet.Slurm == nil || n.fleet.Slurm.ResumeRate != 0
	return n.Set != nil && !limited && (v.Base == slurm.Allocated || v.Base == slurm.Mixed) && v.Has(slurm.PoweredDown) && !v.Has(slurm.PoweringUp|slurm.PoweringDown)
}

// Available reports whether the node is off and could be powered up.
func (n *Node) Available() bool {
	v := n.Slurm()
	return v != nil && n.Set != nil && !n.closed && !n.Paused() && !n.Changing() && !n.Capped() && n.fleet.CapsKnown && !n.Pending() && !n.Busy() && len(n.vms.list) == 0 &&
		v.Base == slurm.Idle && v.Has(slurm.PoweredDown) &&
		!v.Has(slurm.PoweringUp|slurm.PoweringDown|slurm.PowerUpRequested|slurm.PowerDownRequested|slurm.Drain|slurm.Fail)
}

// Presume gives a node the records of a daemon that had been running all along, for a Preview.
func (n *Node) Presume(v *View) {
	n.evidence = Evidence{SearchedAt: n.fleet.Now}
	if vm, exists := n.Primary(); exists && v.Known {
		n.record.Boot = &store.Boot{VM: vm.Ref, Spot: vm.Spot, Since: vm.Created, Registered: v.Up()}
		if v.DrainedFor(Stale) && strings.Contains(v.Reason, "slurm-gcpd replace") {
			n.record.Replace = vm.ID // the command is in the daemon's records, and shows only here
		}
	}
}
