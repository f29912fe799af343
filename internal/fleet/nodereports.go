package fleet

import (
	"slices"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// A node reports on its own VM through Slurm. The scripts in node/ write these:
//
//	slurm-gcpd: preempted: TEXT                     the reason of a drain
//	slurm-gcpd: unhealthy: TEXT                     likewise
//	slurm-gcpd: unfit: VM ID: TEXT [/slurm-gcpd]    its Comment while it boots, when a drain would end its job untold

// byHealthCheck reports whether a reason is that of our health check, or of one that replace.on_drain names.
func (n *Node) byHealthCheck(v *View) bool {
	if v.Reason == "" || v.ByUs() || n.Set == nil {
		return v.says(Unhealthy)
	}
	first, _, _ := strings.Cut(v.Reason, " : ") // Slurm appends its own
	return slices.ContainsFunc(n.Set.Replace.OnDrain, func(p config.Pattern) bool { return p.Matches(v.Reason) || p.Matches(first) })
}

// FailsHealthCheck reports whether a health check has drained the node.
func (v *View) FailsHealthCheck() bool { return v.Unhealthy && v.Has(slurm.Drain) }

// Finding returns a health check's own words.
func (v *View) Finding() string {
	return strings.TrimPrefix(v.Reason, slurm.OwnPrefix+string(Unhealthy)+": ")
}

// FindsUnfit returns why a VM will not start its slurmd. It names itself, since a Comment outlasts it.
func (v *View) FindsUnfit(vm gce.Ref) (finding string, unfit bool) {
	if v.Report == "" {
		return "", false
	}
	return strings.CutPrefix(v.Report, string(Unfit)+": VM "+strconv.FormatUint(vm.ID, 10)+": ")
}

// Counted reports whether the loss of the node's VM has been noted.
func (n *Node) Counted() bool { return n.History().lostVM == n.Boot().VM.ID }

// TakeNotice counts a preemption, and tells the jobs, as soon as the node has reported Google's notice.
func (n *Node) TakeNotice() {
	var jobs []slurm.JobID
	for _, job := range n.view.Jobs {
		jobs = append(jobs, job.ID)
	}
	const message = "Compute Engine has given notice that it takes back the Spot VM"
	n.fleet.entry(Note{Reason: Preempted, Message: message, Failure: true}).add(n.Name, jobs)
	n.fleet.Comment(jobs, Preempted, message+" of "+n.Name)
	n.countLoss(Cause{Reason: Preempted})
}
