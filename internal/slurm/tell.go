package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// maxTellers is how many scontrol processes set comments at once. Each distinct text needs one.
const maxTellers = 4

// Notice is something to tell a job's owner.
type Notice struct {
	Job  JobID
	Text string
	// Failing is set if the job is about to lose a node.
	Failing bool
	// Hold keeps the job pending, once it is requeued, until "scontrol release", which its
	// owner may run. Text must say so.
	Hold bool
	// Limit is a time limit, in whole minutes, for a job that has none of its own. Infinite takes it back.
	Limit time.Duration
	// Ends, if set, begins the comment of a wait that is now over. That comment goes, and only a waiting srun gets the Text.
	Ends string
}

// listener is a job as TellJobs needs to know it.
type listener struct {
	ref                     JobRef
	state                   JobState
	batch, requeues, isHeld bool
	comment                 adminComment
}

func listenerColumns() []string {
	return []string{"JobArrayID", "State", "BatchFlag", "Requeue", "PriorityLong", "Admin_Comment"}
}

func listenerOf(fields []string) listener {
	return listener{
		ref: JobRef(fields[0]), state: stateOf(fields[1]), batch: fields[2] != "0", requeues: fields[3] != "0", isHeld: fields[4] == "0",
		comment: parseComment(orEmpty(fields[5])),
	}
}

// lifted reports whether the job's --no-requeue is off only because of us.
func (l listener) lifted() bool { return l.requeues && strings.Contains(l.comment.ours, waitsRemark) }

// commentFor returns the job's next AdminComment, if that changes. The only explanation of a hold is not replaced.
func (l listener) commentFor(n Notice) (comment string, changes bool) {
	switch {
	case l.isHeld && !n.Hold && strings.Contains(l.comment.ours, ReleaseRemark), !strings.HasPrefix(l.comment.ours, n.Ends):
		return "", false
	case n.Ends != "" && !l.lifted() && l.comment.givenLimit() == 0: // those remarks are our records
		return l.comment.withWait("", ""), true
	}
	text := CleanText(n.Text)
	if l.lifted() || n.Failing && l.batch && !l.requeues && l.state == Configuring {
		text += waitsRemark
	}
	if limit := cmp.Or(n.Limit, l.comment.givenLimit()); limit != 0 && limit != Infinite {
		text += limitRemark + spellLimit(limit)
	}
	return l.comment.with(text), true
}

// jobEdit is set by one command, so that a limit of ours is never without its remark.
type jobEdit struct {
	comment string
	limit   time.Duration
}

func (e jobEdit) args(list string) []string {
	args := updating("admincomment=" + e.comment)(list)
	if e.limit != 0 {
		args = append(args, "timelimit="+spellLimit(e.limit))
	}
	return args
}

// TellJobs puts each text in its job's AdminComment, beside whatever the site has put there, and
// then on the terminal of a waiting srun or salloc. Jobs that have ended are passed over.
func (c *Client) TellJobs(ctx context.Context, notices []Notice) error {
	if err := c.telling.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("telling jobs: %w", err)
	}
	defer c.telling.Release(1)

	byJob := map[JobID]Notice{}
	for _, n := range notices {
		if CleanText(n.Text) != "" {
			byJob[n.Job] = n
		}
	}
	edits := map[jobEdit][]JobRef{}
	var held []JobRef
	var messages []string
	err := c.someJobs(ctx, slices.Collect(maps.Keys(byJob)), listenerColumns(), func(id JobID, fields []string) error {
		job, n := listenerOf(fields), byJob[id]
		if comment, changes := job.commentFor(n); changes {
			edit := jobEdit{comment, n.Limit}
			edits[edit] = append(edits[edit], job.ref)
		}
		if n.Hold {
			held = append(held, job.ref)
		}
		// A batch job would not show the text, and slurmctld would try to forward it to its first node.
		if !job.batch && (job.state == Configuring || job.state == Running) {
			messages = append(messages, "notify "+id.String()+" "+notifyText(CleanText(n.Text)))
		}
		return nil
	})
	if err == nil {
		err = c.editJobs(ctx, edits)
	}
	if err == nil || refused(err) {
		err = errors.Join(err, c.commandJobs(ctx, held, holding), excuseJobState(c.script(ctx, messages)))
	}
	if err != nil {
		return fmt.Errorf("telling jobs: %w", err)
	}
	return nil
}

func holding(list string) []string { return []string{"uhold", list} }

// LetOwnersRelease repeats our hold of the jobs for which it has become an administrator's, and reports whether there were any.
// Slurm does that to a job that it finds pending while the prolog of its last run has yet to end.
func (c *Client) LetOwnersRelease(ctx context.Context, ids []JobID) (repeated bool, err error) {
	var held []JobRef
	err = c.someJobs(ctx, ids, append([]string{"Reason"}, listenerColumns()...), func(_ JobID, fields []string) error {
		if job := listenerOf(fields[1:]); fields[0] != "JobHeldUser" && job.isHeld && strings.Contains(job.comment.ours, ReleaseRemark) {
			held = append(held, job.ref)
		}
		return nil
	})
	if err == nil {
		err = c.commandJobs(ctx, held, holding)
	}
	if err != nil {
		return false, fmt.Errorf("holding jobs: %w", err)
	}
	return len(held) > 0, nil
}

// Nudge has backfill look at those of the jobs that wait for no reason. It runs only after a change,
// and the end of a job's wait is none. So this writes our comment again as it is.
func (c *Client) Nudge(ctx context.Context, ids []JobID) error {
	if err := c.telling.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("nudging jobs: %w", err)
	}
	defer c.telling.Release(1)

	edits := map[jobEdit][]JobRef{}
	err := c.someJobs(ctx, ids, append([]string{"Reason"}, listenerColumns()...), func(_ JobID, fields []string) error {
		if job := listenerOf(fields[1:]); fields[0] == "None" && job.state == Pending && job.comment.ours != "" {
			edit := jobEdit{comment: job.comment.with(job.comment.ours)}
			edits[edit] = append(edits[edit], job.ref)
		}
		return nil
	})
	if err == nil {
		err = c.editJobs(ctx, edits)
	}
	if err != nil {
		return fmt.Errorf("nudging jobs: %w", err)
	}
	return nil
}

// editJobs stops at the first command that gets no answer.
func (c *Client) editJobs(ctx context.Context, jobs map[jobEdit][]JobRef) error {
	edits := slices.SortedFunc(maps.Keys(jobs), func(a, b jobEdit) int { return cmp.Compare(a.comment, b.comment) })
	refusals := make([]error, len(edits))
	tellers, ctx := errgroup.WithContext(ctx)
	tellers.SetLimit(maxTellers)
	for i, edit := range edits {
		tellers.Go(func() error {
			// On scontrol's input, the quotes around a comment would become part of it.
			err := c.commandJobs(ctx, jobs[edit], edit.args)
			if refused(err) {
				refusals[i], err = err, nil
			}
			return err
		})
	}
	return cmp.Or(tellers.Wait(), cmp.Or(refusals...))
}

// RestoreNoRequeue gives --no-requeue back to the jobs that an interrupted UpdateNodesSparing has left without.
func (c *Client) RestoreNoRequeue(ctx context.Context) error {
	if err := c.lifting.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("restoring --no-requeue: %w", err)
	}
	defer c.lifting.Release(1)

	var lifted []JobRef
	err := c.queue(ctx, listenerColumns(), func(_ JobID, fields []string) error {
		if job := listenerOf(fields); job.lifted() {
			lifted = append(lifted, job.ref)
		}
		return nil
	}, "--array")
	if err == nil {
		err = c.commandJobs(ctx, lifted, updating("requeue=0"))
	}
	if err != nil {
		return fmt.Errorf("restoring --no-requeue: %w", err)
	}
	return nil
}

// notifyText fits clean text, unquoted, on a line of scontrol's input, which takes only so many words.
func notifyText(text string) string {
	const maxWords = 100
	words := strings.Fields(strings.Map(func(r rune) rune {
		if typable(r) {
			return r
		}
		return '?'
	}, text))
	return strings.Join(words[:min(len(words), maxWords)], " ")
}
