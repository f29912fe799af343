package slurm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// Each change of a comment is a call to slurmctld, so a long queue is told bit by bit.
const maxWaitEdits = 500

// An array with a step is told only if it has no more tasks than this.
const maxSteppedTasks = 5000

// Waiter is a pending job that lacks nodes. The pending tasks of an array are one.
type Waiter struct {
	ID    JobID
	Needs []Need // one for each part of a heterogeneous job
}

// Need is the least that a job asks for.
type Need struct {
	Job                JobID
	Nodes              int
	Each, Total        Part
	Partitions         []string
	Required, Excluded []string
	Features           []string // those that its constraint names, in whatever way
	Reservation        string
	Limit              time.Duration // on its time, which may be Infinite
}

// Waiters returns them in the order in which Slurm would serve them.
func (c *Client) Waiters(ctx context.Context) ([]Waiter, error) {
	waiters, lacking, err := c.pending(ctx)
	return slices.DeleteFunc(waiters, func(w Waiter) bool { return !lacking[w.ID] }), err
}

// pending returns the pending jobs, and which of them lack nodes.
func (c *Client) pending(ctx context.Context, filter ...string) (waiters []Waiter, lacking map[JobID]bool, err error) {
	const columns = "JobID HetJobID Reason NumNodes NumCPUs MinCpus MinMemory tres-per-node tres-per-job tres-per-task Partition Reservation ReqNodes ExcNodes Feature TimeLimit"
	index, lacking := map[JobID]int{}, map[JobID]bool{}
	err = c.read(ctx, func(line []byte) {
		fields := strings.Split(string(line), "\x1f")
		id, err := strconv.ParseUint(fields[0], 10, 32)
		if err != nil || len(fields) != strings.Count(columns, " ")+1 {
			return
		}
		whole, _ := strconv.ParseUint(fields[1], 10, 32) // Slurm has several words for none
		job := JobID(cmp.Or(whole, id))
		if _, known := index[job]; !known {
			index[job], waiters = len(waiters), append(waiters, Waiter{ID: job})
		}
		waiters[index[job]].Needs = append(waiters[index[job]].Needs, needOf(JobID(id), fields[3:]))
		lacking[job] = lacking[job] || job == JobID(id) && lacksNodes(fields[2])
	}, "squeue", append([]string{"--all", "--noheader", "--Format=" + strings.ReplaceAll(columns, " ", ":0\x1f,") + ":0", "--states=PENDING", "--sort=-p,i"}, filter...)...)
	if err != nil {
		return nil, nil, fmt.Errorf("reading the waiting jobs: %w", err)
	}
	return waiters, lacking, nil
}

func needOf(job JobID, fields []string) Need {
	least := func(text string) int {
		first, _, _ := strings.Cut(text, "-")
		count, _ := parseCount(first) // what cannot be read asks for nothing
		return count
	}
	n := Need{Job: job, Nodes: max(1, least(fields[0])), Partitions: splitList(fields[7]), Reservation: orEmpty(fields[8])}
	n.Total = Part{CPUs: least(fields[1]), GPUs: gpusIn(fields[5])}
	n.Each = Part{CPUs: least(fields[2]), Memory: megabytes(fields[3]), GPUs: max(gpusIn(fields[4]), gpusIn(fields[6]), min(1, n.Total.GPUs))}
	n.Required, _ = hostlist.Expand(orEmpty(fields[9])) // a pattern that we cannot read names none of our nodes
	n.Excluded, _ = hostlist.Expand(orEmpty(fields[10]))
	n.Features = strings.FieldsFunc(orEmpty(fields[11]), func(r rune) bool { return strings.ContainsRune("&|,*[]()", r) })
	n.Limit, _ = parseLimit(fields[12]) // what cannot be read reaches into no window
	return n
}

// lacksNodes is true of "None" too, which is what an edit of its comment leaves a job.
func lacksNodes(reason string) bool {
	return slices.Contains([]string{"Resources", "Priority", "None"}, reason) || strings.HasPrefix(reason, "ReqNodeNotAvail") || strings.HasPrefix(reason, "Nodes required for job")
}

// TellWaits makes each job's AdminComment say why it waits for us, and takes that from all other jobs. It reports whether any may still say so.
func (c *Client) TellWaits(ctx context.Context, texts map[JobID]string) (told bool, err error) {
	if err := c.telling.Acquire(ctx, 1); err != nil {
		return true, fmt.Errorf("telling jobs why they wait: %w", err)
	}
	defer c.telling.Release(1)

	type change struct {
		jobEdit
		ref     JobRef
		message string
	}
	// A comment that has become false goes first, and one that would only get a new time last.
	var ends, news, updates []change
	err = c.queue(ctx, listenerColumns(), func(id JobID, fields []string) error {
		job, text := listenerOf(fields), CleanText(texts[id])
		if job.state != Pending && job.state != Configuring {
			text = ""
		}
		earlier, said := job.comment.wait()
		if told = told || text+said != ""; text == said || job.state == JobCompleting {
			return nil
		}
		next := change{jobEdit: jobEdit{comment: job.comment.withWait(earlier, text)}, ref: job.ref}
		if text != "" && !job.batch && job.state == Configuring {
			next.message = "notify " + id.String() + " " + notifyText(OwnPrefix+waitMark+text)
		}
		switch {
		case text == "":
			ends = append(ends, next)
		case said == "":
			news = append(news, next)
		default:
			updates = append(updates, next)
		}
		return nil
	})
	edits, changes := map[jobEdit][]JobRef{}, slices.Concat(ends, news, updates)
	var messages []string
	for _, next := range changes[:min(len(changes), maxWaitEdits)] {
		if edits[next.jobEdit] = append(edits[next.jobEdit], next.ref); next.message != "" {
			messages = append(messages, next.message)
		}
	}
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
	if span, every, stepped := strings.Cut(tasks, ":"); stepped { // scontrol takes no step
		var first, last int
		step, _ := strconv.Atoi(every)
		_, err := fmt.Sscanf(span, "%d-%d", &first, &last)
		var each []string
		for task := first; err == nil && step > 0 && task <= last && (last-first)/step < maxSteppedTasks; task += step {
			each = append(each, strconv.Itoa(task))
		}
		tasks = strings.Join(each, ",")
	}
	sound := folded && JobRef(id).check() == nil && tasks != "" && !slices.ContainsFunc([]byte(tasks), func(b byte) bool { return !strings.ContainsRune("0123456789,-", rune(b)) })
	return id + "_[" + tasks + "]", sound && len(tasks) < 64<<10
}
