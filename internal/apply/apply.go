// Package apply carries a config into Slurm's files, slurmctld and the daemon, and ends no job on the way.
//
// It keeps no plan on disk. Each pass looks at all three afresh and does what is missing, so an
// interrupted one is finished by the next. All that it saves is how to put the old files back.
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/plan"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

const (
	jobPoll = 3 * time.Second
	// A pass that has started slurmctld could not see the jobs, and one that has cancelled some leaves a second to do.
	maxPasses = 4
)

// Apply is one run of the command.
type Apply struct {
	Config *config.Config
	Cloud  *gce.Client
	Slurm  slurm.Exec
	Daemon control.Client
	Dir    string // for cloud.conf; empty leaves that to slurm.conf
	Wait   bool   // until the jobs that hold the change up have ended
	Force  bool   // cancel those that need things as they were, and risk those across zones
	// Progress is told of each step as it begins.
	Progress func(text string)

	hardware map[string]slurmconf.Hardware
	result   Result
}

func (a *Apply) slurm() *slurm.Client { return slurm.New(a.Slurm) }

// Run makes the change. After an error, the result still has the steps that were taken.
func (a *Apply) Run(ctx context.Context) (*Result, error) {
	a.result = Result{Steps: []string{}, Files: []string{}, Notes: []string{}}
	for passes := 1; ; passes++ {
		s, err := a.lockedPass(ctx)
		if jobs, across := errors.AsType[acrossZones](err); across && a.Wait {
			a.Progress("waiting for " + jobs.String())
			if err = a.awaitJobs(ctx, jobs.remain); err == nil {
				continue
			}
		}
		if err != nil {
			return &a.result, err
		}
		a.result.take(s)
		switch waits := s.output.Waits; {
		case !waits.Any():
			return &a.result, nil
		case a.Wait && len(waits.Jobs) > 0 && !a.Force:
			a.Progress(describeWaits(waits))
			if err := a.awaitJobs(ctx, s.awaited(waits.Jobs).remain); err != nil {
				return &a.result, fmt.Errorf("the wait has ended, and the next apply finishes the change: %w", err)
			}
		case s.input.Live != nil && len(waits.Reservations) > 0 && len(waits.Jobs) == 0:
			return &a.result, nil // one can recur for ever
		case s.input.Live != nil && !a.Force && !a.Wait, passes >= maxPasses && !a.Wait:
			return &a.result, nil
		case s.input.Live != nil && !sleep(ctx, jobPoll):
			return &a.result, context.Cause(ctx)
		}
	}
}

func (a *Apply) lockedPass(ctx context.Context) (*state, error) {
	path, err := slurm.FindConf(a.Config.Slurm.Conf)
	if err != nil {
		return nil, err
	}
	unlock, err := lock(ctx, filepath.Dir(path), a.Progress)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if a.Config.Edited() {
		return nil, fmt.Errorf("%s has been edited meanwhile; run this again", a.Config.Path)
	}
	s, err := a.look(ctx)
	if err == nil {
		err = cmp.Or(s.refusal(), s.across.refusal(a.Force))
	}
	if err != nil {
		return nil, err
	}
	return s, a.pass(ctx, s)
}

// pass does what is safe now.
func (a *Apply) pass(ctx context.Context, s *state) error {
	if s.slurmHasWork() || a.Force && s.output.Waits.Any() {
		if err := a.prepare(ctx, s); err != nil {
			return errors.Join(fmt.Errorf("%w\nNo file was changed", err), s.fence.undo(context.WithoutCancel(ctx)))
		}
	}
	err := a.change(ctx, s)
	if err != nil && s.slurmHasWork() {
		return fmt.Errorf("%w\n%s", err, a.rollBack(context.WithoutCancel(ctx), s))
	}
	if err == nil {
		err = s.undo.forget()
	}
	if err == nil {
		err = s.fence.lift(ctx)
	}
	return err
}

// prepare proves the files, and then keeps new jobs from what changes. Only after that does a read show
// for certain which nodes are free, so the files are rendered again.
func (a *Apply) prepare(ctx context.Context, s *state) error {
	a.step("trying the files on a test slurmctld")
	proved := s.output.Files
	trial, err := a.try(ctx, s)
	if err != nil || s.input.Live == nil {
		return err
	}
	if err := s.fence.raise(ctx, s.output.Changing); err != nil {
		return err
	}
	if jobs := s.output.Waits.Jobs; a.Force && len(jobs) > 0 {
		if err := trial.spares(s.input.Live, jobs); err != nil {
			return err
		}
		if err := a.cancel(ctx, s, jobs); err != nil {
			return err
		}
	}
	if s.input.Live, err = slurmconf.ReadLive(ctx, a.slurm()); err == nil {
		err = s.render()
	}
	if err == nil && !slices.Equal(proved, s.output.Files) {
		trial, err = a.try(ctx, s)
	}
	if err == nil && !a.Force {
		s.across, err = a.jobsAcrossZones(ctx, s) // one may have started meanwhile
	}
	if err = cmp.Or(err, s.across.refusal(a.Force)); err != nil {
		return err
	}
	return trial.spares(s.input.Live, nil)
}

func (a *Apply) change(ctx context.Context, s *state) error {
	if len(s.writes) > 0 {
		a.step("writing " + s.describeWrites())
		if err := s.undo.write(s.writes); err != nil {
			return err
		}
	}
	if s.slurmHasWork() {
		if err := a.haveSlurmTake(ctx, s); err != nil {
			return err
		}
	}
	return a.haveDaemonTake(ctx, s)
}

// rollBack returns what has become of the cluster.
func (a *Apply) rollBack(ctx context.Context, s *state) string {
	if s.taken && !s.ranOnTheFiles() {
		return "Slurm keeps the new files, since it is not known to start on the old ones. Fix that, and run this again"
	}
	if jobs := a.jobsOfTheNew(ctx, s); len(jobs) > 0 {
		return "Slurm keeps the new files, since the old ones would end " + plan.Count(len(jobs), "job") + ": " + plan.Some(jobs) + ". Fix that, and run this again"
	}
	files := "No file was changed"
	if s.undo.pending() {
		a.step("putting the old files back")
		files = "The old files are back"
	}
	if err := s.undo.restore(); err != nil {
		return fmt.Sprintf("The old files could not be put back: %v. They are saved in %s; fix that, and run this again", err, s.undo.path)
	}
	suspect := ""
	if s.input.Live != nil && !s.ranOnTheFiles() {
		suspect = ". Look at the edits of " + s.input.Site.Path + " that it had not read"
	}
	if err := a.revive(ctx, s); err != nil && s.input.Live == nil {
		return files + ". slurmctld did not answer before, and does not start now"
	} else if err != nil && a.slurmAnswers(ctx) == nil {
		return fmt.Sprintf("%s, and slurmctld is running, but: %v%s", files, err, suspect)
	} else if err != nil {
		return fmt.Sprintf("%s, but slurmctld does not run: %v%s", files, err, suspect)
	}
	if err := errors.Join(s.undo.forget(), s.fence.undo(ctx)); err != nil {
		return fmt.Sprintf("%s, and slurmctld is running, but: %v", files, err)
	}
	return files + ", and slurmctld is running" + suspect
}

// jobsOfTheNew returns those that depend on a node or a partition which Slurm has only just taken.
func (a *Apply) jobsOfTheNew(ctx context.Context, s *state) (jobs []slurm.JobRef) {
	if !s.taken {
		return nil
	}
	now, _ := a.slurm().Needs(ctx) // if it does not answer, it needs the old files
	before := s.input.Live
	for _, job := range now {
		isNewNode := func(name string) bool { return before.Nodes[name].Name == "" }
		isNewPartition := func(name string) bool { return before.Partitions[name] == "" }
		if slices.ContainsFunc(slices.Concat(job.Held, job.Required), isNewNode) || slices.ContainsFunc(job.Partitions, isNewPartition) {
			jobs = append(jobs, job.Job)
		}
	}
	return jobs
}

func (a *Apply) cancel(ctx context.Context, s *state, jobs []slurm.JobRef) error {
	a.step("cancelling " + plan.Count(len(jobs), "job") + ": " + plan.Some(jobs))
	if err := a.slurm().Cancel(ctx, jobs); err != nil {
		return err
	}
	a.result.Cancelled = append(a.result.Cancelled, jobs...)
	bounded, stop := context.WithTimeout(ctx, patience)
	defer stop()
	_ = a.awaitJobs(bounded, s.awaited(jobs).remain) // one that hangs keeps its nodes as they are
	return context.Cause(ctx)
}

func (a *Apply) step(text string) {
	a.result.Steps = append(a.result.Steps, text)
	a.Progress(text)
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
