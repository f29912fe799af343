package fleet

import (
	"cmp"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Slurm's own reasons. It joins them with " : ".
const (
	resumeTimeoutReason = "ResumeTimeout reached"
	rebootAskedReason   = "reboot requested"
	rebootIssuedReason  = "reboot issued"
	rebootTimeoutReason = "reboot timed out"
	rebootedReason      = "Node unexpectedly rebooted"
	silentReason        = "Not responding"
	asapReason          = "POWER_DOWN_ASAP"
)

// wording is what a node's reason says, if all of it is Slurm's.
type wording struct {
	slurms bool // all of it is
	failed bool // it says that the VM has failed
	drains bool // it explains a DRAIN too
}

// wordingOf skips a stale reason that Slurm has appended to, unless that is Slurm's too, and may have been set anew.
func (n *Node) wordingOf(v *View) wording {
	return cmp.Or(v.wordingOf(v.Reason), v.wordingOf(strings.TrimPrefix(v.Reason, n.admin.staleReason+" : ")))
}

func (v *View) wordingOf(reason string) wording {
	w := wording{slurms: true}
	for part := range strings.SplitSeq(reason, " : ") {
		switch part {
		case resumeTimeoutReason, rebootTimeoutReason, silentReason, rebootedReason:
			w.failed = true
		case "Reboot ASAP", rebootAskedReason, rebootIssuedReason:
			w.failed, w.drains = w.failed || v.drainedBeforeAReboot(), true
		default:
			if !isInvalidRegistration(part, v.Has(slurm.InvalidReg)) && !isJobFault(part) {
				return wording{}
			}
			w.failed, w.drains = true, true
		}
	}
	return w
}

// SetBySlurm recognises a DOWN or DRAIN that only says that the VM has failed.
func (n *Node) SetBySlurm(v *View) bool {
	w := n.wordingOf(v)
	if v.SetAside() == slurm.SetDown {
		rebootedUnasked := w.slurms && v.Reason == n.admin.staleReason                         // Slurm gives its reason for that only to a node with none
		return w.failed || rebootedUnasked || strings.HasSuffix(v.Reason, rebootTimeoutReason) // whatever reason the reboot was given
	}
	return w.failed && w.drains
}

// endsInTimeout allows for a reboot that waited for the boot, and is issued then.
func endsInTimeout(reason string) bool {
	return strings.HasSuffix(strings.TrimSuffix(reason, " : "+rebootIssuedReason), resumeTimeoutReason) || strings.HasSuffix(reason, rebootTimeoutReason)
}

// setByReboot recognises the DOWN and the drain of "scontrol reboot". A drain with a
// reason of the administrator's is taken as theirs, though it may have come with the reboot.
func (n *Node) setByReboot(v *View) bool {
	down := v.SetAside() == slurm.SetDown && (!v.Has(slurm.RebootIssued) || strings.HasSuffix(v.Reason, rebootIssuedReason))
	return down || v.Reason == "" || n.wordingOf(v).slurms
}

// isInvalidRegistration knows Slurm's texts, since their drain outlasts the
// INVALID_REG flag. An administrator's reason may well begin like one.
func isInvalidRegistration(reason string, flagged bool) bool {
	if strings.HasPrefix(reason, "gres/") {
		return flagged || strings.Contains(reason, " count reported lower than configured (")
	}
	for finding := range strings.SplitSeq(reason, ", ") {
		text, _, _ := strings.Cut(finding, " (reported")
		if !slices.Contains([]string{"Low RealMemory", "Low socket*core*thread count", "Low CPUs", "Low TmpDisk"}, text) {
			return false
		}
	}
	return true
}

// isJobFault knows the drains that Slurm sets when a node fails around a job. 26.05 adds
// the job's id in brackets; any other ending is an administrator's.
func isJobFault(reason string) bool {
	text, _, _ := strings.Cut(reason, " (JobId=")
	return slices.Contains([]string{
		"Prolog error", "Epilog error", "Prolog/Epilog failure", "Job env setup error", "Duplicate jobid",
		"batch job complete failure", "SlurmdSpoolDir is full", "Kill task failed",
	}, text)
}

// BlamesVM reports whether the node's reason is such a drain's.
func (v *View) BlamesVM() bool {
	return slices.ContainsFunc(strings.Split(v.Reason, " : "), isJobFault) || v.drainedBeforeAReboot()
}

// drainedBeforeAReboot knows such a drain under a past reboot's reason, which Slurm does not
// overwrite. That kind of reboot drains nothing itself, and an administrator would give a reason.
func (v *View) drainedBeforeAReboot() bool {
	return v.Has(slurm.Drain) && !v.Rebooting() && strings.TrimSuffix(v.Reason, " : "+rebootIssuedReason) == rebootAskedReason
}
