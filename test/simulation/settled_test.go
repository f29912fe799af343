package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// unsettled returns what a cluster without faults or work would not have.
func (j *judge) unsettled() (invariant int, what string) {
	w := j.w
	for _, job := range w.slurm.Jobs() {
		if !job.Ended() {
			return 1, fmt.Sprintf("job %d is %s", job.ID, job.State)
		}
	}
	vms := map[string][]gcesim.VM{}
	for _, vm := range w.nodeVMs() {
		vms[vm.Name] = append(vms[vm.Name], vm)
	}
	for _, set := range w.config().Nodesets {
		spares, invariant, what := j.unsettledSpares(set)
		if invariant != 0 {
			return invariant, what
		}
		for i, name := range set.Nodes {
			if invariant, what := j.unsettledNode(w.node(name), i < set.MinNodes || slices.Contains(spares, name), vms[name]); invariant != 0 {
				return invariant, what
			}
			delete(vms, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(vms)) {
		if !j.reported(name) {
			return 3, name + " has a VM and is in no nodeset"
		}
	}
	for _, group := range w.config().Groups {
		if logins := w.logins(); len(logins) != len(group.Names) {
			return ifElse(len(logins) < len(group.Names), 1, 2), fmt.Sprintf("%s has %d VMs", group.Name, len(logins))
		}
	}
	for _, p := range w.cloud.Policies() {
		if p.VMs == 0 && p.Name != strangersPolicy && !slices.ContainsFunc(w.cloud.MIGs(), func(g gcesim.MIG) bool { return g.Name == p.Name }) {
			return 3, "policy " + p.Name + " remains"
		}
	}
	if left := w.leftoverMIGs(); len(left) > 0 {
		return 3, left[0] + " remains"
	}
	left := slices.DeleteFunc(w.slurm.Reservations(), func(r slurm.Reservation) bool {
		vm, _ := w.cloud.FindVM(r.Nodes[0])
		return strings.Contains(r.Name, "expiry") && !vm.Ends.IsZero()
	})
	if len(left) > 0 && !j.everyNodeHeld(left) {
		return 3, "reservation " + left[0].Name + " remains"
	}
	return 0, ""
}

// unsettledSpares returns the nodes that are ready for a job. They must be as many as the config
// calls for, unless no other can be started, and no more than that or min_nodes.
func (j *judge) unsettledSpares(set *config.Nodeset) (ready []string, invariant int, what string) {
	if !set.Spares.Any() {
		return nil, 0, ""
	}
	startable, always := 0, 0
	for i, name := range set.Nodes {
		switch {
		case j.sliceSidelined(name):
		case !j.w.node(name).Has(slurm.PoweredDown):
			ready, always = append(ready, name), always+ifElse(i < set.MinNodes, 1, 0)
		case !slices.ContainsFunc(j.w.cloud.VMs(), func(vm gcesim.VM) bool { return slices.Contains(j.w.sliceOf(name), vm.Name) }):
			startable++
		}
	}
	wanted := set.Spares.At(time.Now())
	if len(ready) > max(wanted, always) {
		return nil, 3, fmt.Sprintf("%v are up and idle, for %d spares", ready, wanted)
	} else if len(ready) < wanted && startable > 0 {
		return nil, 1, fmt.Sprintf("%s has %v for %d spares: %+v", set.Name, ready, wanted, j.w.spares(set.Name))
	}
	return ready, 0, ""
}

func (j *judge) everyNodeHeld(reservations []slurm.Reservation) bool {
	return !slices.ContainsFunc(reservations, func(r slurm.Reservation) bool {
		return slices.ContainsFunc(r.Nodes, func(name string) bool { return !j.sliceSidelined(name) })
	})
}

func (j *judge) sliceSidelined(name string) bool {
	return slices.ContainsFunc(j.w.sliceOf(name), func(host string) bool { return sidelined(j.w.node(host)) })
}

func sidelined(n slurm.Node) bool { return n.Base == slurm.Down || n.Has(slurm.Drain) }

func (j *judge) unsettledNode(n slurm.Node, always bool, vms []gcesim.VM) (int, string) {
	kept := len(vms) > 0 && slices.ContainsFunc(j.w.nodeVMs(), func(vm gcesim.VM) bool {
		return slices.Contains(j.w.sliceOf(n.Name), vm.Name) && (vm.DeletionProtection || isHeld(vm))
	})
	blocked := slices.ContainsFunc(j.w.cloud.VMs(), func(vm gcesim.VM) bool { return vm.Name == n.Name && vm.Labels[strangerLabel] != "" })
	// 24.11 leaves an old reason on a node, which makes Slurm's own DOWN theirs.
	// So does their power_up on 22.05, which wipes the reason.
	var touched bool
	// A late registration wipes it too, and then only the records say whose the drain is.
	j.note(func() { touched = j.touched[n.Name] || len(j.forgotAt) > 0 && n.Has(slurm.Drain) })
	// Their reboot then gives the drain a reason of its own.
	unexplained := n.Reason == "" || n.Has(slurm.Drain) && strings.HasPrefix(n.Reason, "Reboot ASAP") && j.wasHeld(n.Name)
	byAdmin := sidelined(n) && (unexplained && touched || strings.Contains(n.Reason, "do not use") || strings.Contains(n.Reason, "administrator"))
	off := n.Has(slurm.PoweredDown)
	switch {
	case n.Has(slurm.PoweringUp):
		return 1, n.Name + " is still " + n.State()
	case kept && off && !j.reported(n.Name):
		return 3, n.Name + " has a held or protected VM that is not reported"
	case kept:
		return 0, ""
	case len(vms) > 1:
		return 2, n.Name + " has two VMs"
	case len(vms) == 1 && (!always || off):
		return 3, n.Name + " is " + n.State() + " and has a VM"
	case byAdmin || blocked, !sidelined(n) && off && j.sliceSidelined(n.Name):
		return 0, ""
	case off && !sidelined(n) && !j.w.slurm.Schedulable(n.Name), off && n.Has(slurm.NotResponding), off && n.Addr != n.Name && (j.w.setup.slurm.CloudDNS || !slurm.IsNowhere(n.Addr)):
		return 1, fmt.Sprintf("%s is %s at %s, and will not take jobs for good", n.Name, n.State(), n.Addr)
	case sidelined(n), n.Has(slurm.PoweringDown | slurm.PowerDownRequested), always == off, always && len(vms) == 0:
		return 1, fmt.Sprintf("%s is %s (%s) with %d VMs", n.Name, n.State(), n.Reason, len(vms))
	}
	return 0, ""
}

func (j *judge) reported(name string) bool {
	for _, p := range j.w.status().Problems {
		if nodes, _ := hostlist.Expand(p.Nodes); slices.Contains(nodes, name) { // the daemon wrote it
			return true
		}
	}
	return false
}

// verdict waits for the cluster to settle, and then checks what can only be
// judged in the end.
func (j *judge) verdict() {
	const limit = 90 * time.Minute
	settled := false
	for deadline := time.Now().Add(limit); !settled && time.Now().Before(deadline); {
		time.Sleep(20 * time.Second)
		invariant, _ := j.unsettled()
		settled = invariant == 0 && j.w.cloud.RunningOperations() == 0
	}
	if invariant, what := j.unsettled(); invariant != 0 {
		for _, set := range j.w.config().Nodesets {
			for _, name := range set.Nodes {
				j.w.log(fmt.Sprintf("%s is %s (%s)", name, j.w.node(name).State(), j.w.node(name).Reason))
			}
		}
		j.violated(invariant, what)
	}

	if !slices.ContainsFunc(j.w.cloud.Policies(), func(p gcesim.Policy) bool { return p.Name == strangersPolicy }) {
		j.violated(4, "deleted a policy that is not ours")
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	for _, f := range j.untold {
		excuses := j.blindAt
		// Slurm takes no comment for a job that has ended, be it by a later run.
		job := j.w.job(f.job)
		finished := job.Started.Add(job.Spec.Duration)
		if !f.named || f.ended || job.State == slurmsim.Completed && anyBetween(j.downAt, finished, finished.Add(15*time.Second)) {
			excuses = j.awayAt() // it could be seen, or told, only before the timeout
		}
		due := f.At.Add(time.Minute)
		if anyBetween(j.downAt, f.At.Add(-time.Minute), due) {
			due = time.Now()
		}
		resumed := f.At.Add(-resumeTimeout)
		if set, _ := j.w.setupConfig.NodesetOf(f.Node); set != nil { // slices and queues have a longer one
			resumed = f.At.Add(-j.w.setupConfig.ResumeTimeoutOf([]string{set.Name}, resumeTimeout))
		}
		if !anyBetween(j.toldAt[f.job], f.allocated, due) && !anyBetween(excuses, resumed, f.At.Add(time.Minute)) {
			j.violated(1, fmt.Sprintf("job %d lost %s (%s) and was never told why", f.job, f.Node, f.Cause))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(j.holds)) {
		hold, n := j.holds[name], j.w.node(name)
		stands := hold.state == slurm.SetDrain && n.Has(slurm.Drain) || hold.state == slurm.SetDown && n.Base == slurm.Down
		lostWithRecords := !hold.droppedAt.IsZero() && anyBetween(j.forgotAt, hold.since, hold.droppedAt.Add(resumeTimeout))
		if (!stands || !strings.HasPrefix(n.Reason, hold.reason)) && !lostWithRecords {
			j.violated(5, fmt.Sprintf("%s was set to %s and is %s (%s)", name, hold.state, n.State(), n.Reason))
		}
	}
}
