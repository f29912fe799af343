package daemon

import (
	"context"
	"errors"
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

// tell gives jobs their nodes' verdicts.
func (d *Daemon) tell(tasks []task) {
	if len(tasks) == 0 {
		return
	}
	var notices []slurm.Notice
	place := map[slurm.JobID]int{}
	failures := make([]*reconcile.Failure, len(tasks))
	for i, t := range tasks {
		t.SlurmBusy, failures[i] = true, t.Failure
		for _, job := range t.action.Jobs {
			if at, noticed := place[job]; !noticed {
				place[job] = len(notices)
				notices = append(notices, d.noticeFor(job, t))
			} else if job == t.Failure.Hold {
				notices[at] = d.noticeFor(job, t)
			}
		}
	}
	d.changeSlurm(tasks, func(ctx context.Context) error {
		err := d.opts.Slurm.TellJobs(ctx, notices)
		if _, answered := errors.AsType[*slurm.CommandError](err); answered && !errors.Is(err, slurm.ErrUnreachable) {
			// Slurm has said no. That must not keep the node from being failed.
			d.log.Warn("could not tell every job why", zap.Error(err))
			return nil
		}
		return err
	}, func(err error) {
		if err != nil {
			return
		}
		lost := map[slurm.JobID]time.Time{}
		for i, t := range tasks {
			failures[i].Told = union(failures[i].Told, t.action.Jobs)
			if f := failures[i]; !f.Unborn && !f.TellOnly && f.Reason != reconcile.Rollback && t.Failure == f {
				// The verdict came before these jobs were known, so their history lacks it.
				d.note(note{reason: f.Reason, message: "jobs lost their node", detail: f.Detail, failure: true}, t.node)
			}
			for _, job := range t.action.Jobs {
				if at := failures[i].JobsLostAt; failures[i].Unborn && !at.IsZero() {
					lost[job] = at
				} else if failures[i].Unborn {
					lost[job] = time.Now()
				}
			}
		}
		if len(lost) > 0 {
			d.rollBack(lost)
		}
	})
}

// update changes nodes in Slurm. The planner has just read them.
func (d *Daemon) update(tasks []task) {
	if len(tasks) == 0 {
		return
	}
	var updates []slurm.NodeUpdate
	var requeued, hopeless []slurm.JobID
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
	before := make([]reconcile.Node, len(tasks))
	for i, t := range tasks {
		t.SlurmBusy, before[i] = true, t.Node
		d.note(note{reason: t.action.Reason, message: "updating Slurm", detail: describeSteps(t.action)}, t.node)
		drops := slices.ContainsFunc(t.action.Steps, dropsAdminState)
		if t.Dismissed = t.Dismissed || drops; drops && t.Admin != nil && !t.AdminLifted {
			t.Admin.Restore = true
			t.Admin.OverDown = t.Admin.State != slurm.SetDown && (t.Slurm.Base == slurm.Down || t.action.Steps[0] == slurm.SetDown)
			d.save(t.node)
		}
		if t.action.Reason == reconcile.Preempted || t.action.Reason == reconcile.HostError {
			requeued = append(requeued, t.action.Jobs...)
		}
		if t.Failure != nil && t.Failure.Hold != 0 {
			hopeless = append(hopeless, t.Failure.Hold)
		}
	}
	d.changeSlurm(tasks, func(ctx context.Context) error { return d.opts.Slurm.UpdateNodes(ctx, updates...) }, func(err error) {
		for i, t := range tasks {
			// A hook may have brought a new request meanwhile, and a refusal
			// names no node. A release is not retried here: the sync does that.
			switch then := t.action.Then; {
			case then == reconcile.Finish && t.Request == before[i].Request,
				then == reconcile.Settle && err == nil && t.Failure == before[i].Failure,
				(then == reconcile.Restored || then == reconcile.Replaced || then == reconcile.Drained || then == reconcile.EndWork) && err == nil:
				d.keepRecords(t.node, then, t.action)
			}
			if t.action.Rollout {
				d.askSlurm(t.node) // an idle node can go at once
			}
			if err == nil && slices.Contains(t.action.Steps, slurm.SetResume) {
				t.lastSeen = slurmState{known: true, base: slurm.Idle, flags: slurm.PoweredDown}
			}
		}
		// Slurm holds a requeued job for two minutes, which a preempted one can skip.
		d.onceRequeued(union(requeued, nil), d.opts.Slurm.StartNow)
		d.onceRequeued(union(hopeless, nil), d.opts.Slurm.HoldJobs)
	})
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

// onceRequeued changes jobs as they become PENDING. A change to one that is
// still COMPLETING would be overwritten.
func (d *Daemon) onceRequeued(jobs []slurm.JobID, change func(context.Context, []slurm.JobID) error) {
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
			if change(ctx, pending) == nil {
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
