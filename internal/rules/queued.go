package rules

import (
	"fmt"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/timelimit"
)

// abandoned withdraws an order that no job waits for. Slurm calls no hook for
// that, and the VMs could come hours later. A slice's hosts are judged together.
func abandoned(_ *World, n node) (Action, bool) {
	if n.Set == nil || !n.Set.Queues() || n.Set.SliceSize > 1 {
		return pass()
	}
	return Action{Verb: GiveUp, Reason: fleet.Withdrawn}, n.unwanted()
}

// takenBack fails a node whose VM has registered while its order still waits, and has gone again. A resize request
// can do that, and Slurm would end the job for it, now or at the next VM's boot.
func takenBack(_ *World, n node) (Action, bool) {
	if n.Set == nil || !n.Set.Queues() || n.Phase() != fleet.Ordered || !n.fellSilent() {
		return pass()
	}
	return fail(fleet.Vanished, "Compute Engine made this VM, and took it back since the others of the order did not follow")
}

// fellSilent reports whether a slurmd has registered, and then ceased to answer before any job began.
func (n node) fellSilent() bool {
	v := n.Slurm()
	return v != nil && v.Up() && v.Has(slurm.NotResponding) && v.JobsRead && !v.Started()
}

// unwanted reports whether Slurm waits for the node only for a job that has gone,
// or because we had it powered up. Without its hook, a job is the likely cause.
func (n node) unwanted() bool {
	v := n.Slurm()
	return v != nil && v.Booting() && !v.Busy() && len(v.Jobs) == 0 && !n.Static && !n.IsSpare() && !n.AdminHolds() && (n.Summoned() || n.Request().Missed || len(n.Request().Jobs) > 0)
}

// overdue does for a VM what a ResumeTimeout that allows for a queue cannot.
func overdue(w *World, n node) (Action, bool) {
	if n.Set == nil || n.Set.BootLimit == 0 || !n.Unregistered() {
		return pass()
	}
	if !n.Slurm().Booting() || w.Now.Sub(n.bootingSince()) < n.Set.BootLimit {
		return pass()
	}
	return failUnasked(w, n, fleet.Unregistered, fmt.Sprintf("the VM was created, but its slurmd did not register within %s", n.Set.BootLimit))
}

// bootingSince dates the boot of a VM that may have been found late. Such a VM keeps half of the
// limit, since slurmctld may have been away for as long as the daemon.
func (n node) bootingSince() time.Time {
	found := n.Boot().Since
	vm, _ := n.Primary()
	if vm.Usage.Started == 0 {
		return found
	}
	unseen := found.Sub(vm.Usage.Started.Time(vm.Usage.Lead))
	return found.Add(-min(max(unseen, 0), n.Set.BootLimit/2))
}

// overdueReboot is overdue for "scontrol reboot", which ResumeTimeout bounds too.
func overdueReboot(w *World, n node) (Action, bool) {
	if n.Set == nil || n.Set.BootLimit == 0 || !n.Slurm().Has(slurm.RebootIssued) || !n.Slurm().Up() {
		return pass()
	}
	action, _ := failUnasked(w, n, fleet.Unregistered, fmt.Sprintf("its slurmd did not register within %s of a reboot", n.Set.BootLimit))
	return patiently(w, n, n.Set.BootLimit, action)
}

// expiring powers an idle node down before its VM is taken away.
func expiring(w *World, n node) (Action, bool) {
	if n.Set == nil {
		return pass()
	}
	ends, _ := n.Ends()
	if v := n.Slurm(); ends.IsZero() || ends.Sub(w.Now) > timelimit.ExpiryMargin+time.Minute || !v.Up() || v.Busy() || v.Leaving() {
		return pass()
	}
	return do(powerDown(fleet.Expiring))
}

// powerDown is not forced: a job may be given the node at any moment.
func powerDown(reason fleet.Reason) Action {
	return Action{Verb: Update, Reason: reason, Steps: []slurm.Transition{slurm.SetPowerDown}}
}
