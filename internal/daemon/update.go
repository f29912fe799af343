package daemon

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// A requeued job may take a while to leave COMPLETING.
const requeuePatience = 3 * time.Minute

// update changes nodes in Slurm. The planner has just read them.
func (d *Daemon) update(tasks []task) {
	if len(tasks) == 0 {
		return
	}
	updates := nodeUpdates(tasks)
	var spared []slurm.JobRef
	delayed := map[time.Duration][]slurm.JobID{}
	before := make([]reconcile.Node, len(tasks))
	for i, t := range tasks {
		t.SlurmBusy, before[i] = true, t.Node
		if t.action.Addr == "" { // it would push what matters out of the history
			d.note(note{reason: t.action.Reason, message: "updating Slurm", detail: describeSteps(t.action)}, t.node)
		}
		drops := slices.ContainsFunc(t.action.Steps, dropsAdminState)
		if t.Dismissed = t.Dismissed || drops; drops && t.Admin != nil && !t.AdminLifted {
			t.Admin.Restore = true
			t.Admin.OverDown = t.Admin.State != slurm.SetDown && (t.Slurm.Base == slurm.Down || t.action.Steps[0] == slurm.SetDown)
			d.save(t.node)
		}
		if t.action.Reason == reconcile.Preempted || t.action.Reason == reconcile.HostError {
			// Slurm holds a requeued job for two minutes, which a preempted one can skip.
			delayed[0] = append(delayed[0], t.action.Jobs...)
		}
		if t.action.Then == reconcile.Settle {
			for _, delay := range t.Failure.Delays {
				delayed[delay.For] = append(delayed[delay.For], delay.Job)
			}
		}
		spared = append(spared, t.action.Spared...)
		t.Nowhere = t.Nowhere || slurm.IsNowhere(t.action.Addr)
	}
	d.changeSlurm(tasks, func(ctx context.Context) error { return d.opts.Slurm.UpdateNodesSparing(ctx, spared, updates...) }, func(err error) {
		if err != nil && len(spared) > 0 {
			d.noRequeue.restored = false
		}
		for i, t := range tasks {
			// A hook may have brought a new request meanwhile, and a refusal
			// names no node. A release is not retried here: the sync does that.
			switch then := t.action.Then; {
			case then == reconcile.Finish && t.Request == before[i].Request,
				then == reconcile.Settle && err == nil && t.Failure == before[i].Failure,
				(then == reconcile.Restored || then == reconcile.Replaced || then == reconcile.Drained || then == reconcile.EndWork) && err == nil:
				d.keepRecords(t.node, then, t.action)
			}
			// An idle node can go at once, a registration may have crossed the new address,
			// and an invalid node needs a second power-down.
			if t.action.Rollout || t.action.Addr != "" || t.action.Reason == reconcile.ReturnToPool && t.lastSeen.flags&slurm.InvalidReg != 0 {
				d.askSlurm(t.node)
			}
			if err == nil && slices.Contains(t.action.Steps, slurm.SetResume) {
				t.lastSeen, t.unusableSince = slurmState{known: true, base: slurm.Idle, flags: slurm.PoweredDown}, time.Time{}
			}
		}
		for delay, jobs := range delayed {
			d.startAfter(union(jobs, nil), delay)
		}
	})
}

// nodeUpdates joins the changes that are alike.
func nodeUpdates(tasks []task) (updates []slurm.NodeUpdate) {
	var addresses slurm.NodeUpdate
	for _, t := range tasks {
		if t.action.Addr != "" {
			addresses.Nodes, addresses.Addrs = append(addresses.Nodes, t.Name), append(addresses.Addrs, t.action.Addr)
		}
	}
	if len(addresses.Nodes) > 0 {
		updates = append(updates, addresses)
	}
	type change struct{ steps, text string }
	for _, batch := range groupBy(tasks, func(t task) change { return change{fmt.Sprint(t.action.Steps), t.action.Text} }) {
		action := batch[0].action
		for _, step := range action.Steps {
			update := slurm.NodeUpdate{Nodes: names(nodesOf(batch)), State: step}
			if step == slurm.SetDown || step == slurm.SetDrain || step == slurm.SetFail {
				update.Reason = action.Text
			}
			updates = append(updates, update)
		}
	}
	return updates
}

func describeSteps(a reconcile.Action) string {
	words := make([]string, len(a.Steps))
	for i, step := range a.Steps {
		words[i] = "state=" + string(step)
	}
	if a.Rollout {
		words = append(words, "because "+a.Detail)
	}
	return strings.Join(words, ", ")
}

func dropsAdminState(step slurm.Transition) bool {
	return step == slurm.SetPowerDown || step == slurm.SetPowerDownForce
}

// changeSlurm runs a change for nodes that are marked SlurmBusy. After an error
// they stay so for a growing pause, and are then read again.
func (d *Daemon) changeSlurm(tasks []task, change func(context.Context) error, done func(error)) {
	pause := min(max(2*d.updatePause, firstRetry), longestRetry)
	d.spawn(func(ctx context.Context) func() {
		err := change(ctx)
		if err != nil && ctx.Err() == nil {
			d.log.Warn("Slurm did not take an update", zap.Error(err))
			sleep(ctx, pause)
		}
		return func() {
			if d.updatePause = 0; err != nil {
				d.updatePause = pause
			}
			for _, t := range tasks {
				t.SlurmBusy = false
				d.touch(t.node)
			}
			done(err)
		}
	})
}

// startAfter sets jobs' delay as they become PENDING. That of one which is
// still COMPLETING would be overwritten.
func (d *Daemon) startAfter(jobs []slurm.JobID, delay time.Duration) {
	if len(jobs) == 0 {
		return
	}
	d.spawn(func(ctx context.Context) func() {
		ctx, cancel := context.WithTimeout(ctx, requeuePatience)
		defer cancel()
		for len(jobs) > 0 && sleep(ctx, tick) {
			states, err := d.opts.Slurm.JobStates(ctx, jobs)
			if err != nil {
				continue
			}
			var pending, completing []slurm.JobID
			for _, job := range jobs {
				if state := states[job]; state == slurm.Pending {
					pending = append(pending, job)
				} else if state == slurm.JobCompleting {
					completing = append(completing, job)
				}
			}
			if d.opts.Slurm.StartAfter(ctx, pending, delay) == nil {
				jobs = completing
			}
		}
		return nil
	})
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
