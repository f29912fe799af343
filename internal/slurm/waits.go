package slurm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// Each change of a comment is a call to slurmctld, so a long queue is told bit by bit.
const maxWaitEdits = 500

// Waiter is a pending job that lacks nodes. The pending tasks of an array are one.
type Waiter struct {
	ID                 JobID
	Nodes              int
	Partitions         []string
	Required, Excluded []string
}

// Waiters returns them in the order in which Slurm would serve them.
func (c *Client) Waiters(ctx context.Context) (waiters []Waiter, err error) {
	err = c.read(ctx, func(line []byte) {
		fields := strings.SplitN(string(line), "|", 6)
		id, err := strconv.ParseUint(fields[0], 10, 32)
		if err != nil || len(fields) < 6 || !lacksNodes(fields[5]) {
			return
		}
		least, _, _ := strings.Cut(fields[1], "-")
		nodes, _ := parseCount(least)
		required, _ := hostlist.Expand(orEmpty(fields[3])) // a pattern that we cannot read names none of our nodes
		excluded, _ := hostlist.Expand(orEmpty(fields[4]))
		waiters = append(waiters, Waiter{JobID(id), max(1, nodes), splitList(fields[2]), required, excluded})
	}, "squeue", "--all", "--noheader", "--format=%A|%D|%P|%n|%x|%r", "--states=PENDING", "--sort=-p,i")
	if err != nil {
		return nil, fmt.Errorf("reading the waiting jobs: %w", err)
	}
	return waiters, nil
}

func lacksNodes(reason string) bool {
	return reason == "Resources" || reason == "Priority" || strings.HasPrefix(reason, "ReqNodeNotAvail") || strings.HasPrefix(reason, "Nodes required for job")
}

// TellWaits makes each job's AdminComment say why it waits for us, and takes that from all other jobs. It reports whether any may still say so.
func (c *Client) TellWaits(ctx context.Context, texts map[JobID]string) (told bool, err error) {
	if err := c.telling.Acquire(ctx, 1); err != nil {
		return true, fmt.Errorf("telling jobs why they wait: %w", err)
	}
	defer c.telling.Release(1)

	edits, count := map[jobEdit][]JobRef{}, 0
	var messages []string
	err = c.queue(ctx, listenerColumns(), func(id JobID, fields []string) error {
		job, text := listenerOf(fields), CleanText(texts[id])
		if job.state != Pending && job.state != Configuring {
			text = ""
		}
		earlier, said := job.comment.wait()
		if told = told || text+said != ""; text == said || count == maxWaitEdits || job.state == JobCompleting {
			return nil
		}
		edit := jobEdit{comment: job.comment.withWait(earlier, text)}
		edits[edit], count = append(edits[edit], job.ref), count+1
		if text != "" && !job.batch && job.state == Configuring {
			messages = append(messages, "notify "+id.String()+" "+notifyText(OwnPrefix+waitMark+text))
		}
		return nil
	})
	if err == nil {
		err = cmp.Or(c.editJobs(ctx, edits), excuseJobState(c.script(ctx, messages)))
	}
	if err != nil {
		return true, fmt.Errorf("telling jobs why they wait: %w", err)
	}
	return told, nil
}

// pendingTasks returns the ref of an array's tasks that squeue has folded, as in 7_[3-9%2], as scontrol takes it.
func (r JobRef) pendingTasks() (string, bool) {
	id, tasks, folded := strings.Cut(strings.TrimSuffix(string(r), "]"), "_[")
	tasks, _, _ = strings.Cut(tasks, "%")
	sound := folded && JobRef(id).check() == nil && tasks != "" && !slices.ContainsFunc([]byte(tasks), func(b byte) bool { return !strings.ContainsRune("0123456789,-:", rune(b)) })
	return id + "_[" + tasks + "]", sound && len(tasks) < 64<<10
}
