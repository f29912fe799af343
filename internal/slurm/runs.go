package slurm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
)

// Submitter is whose a job is. Account is the submitter's own text, cut to 128 bytes.
type Submitter struct {
	User, Account, Partition string
	UID                      uint32
}

// Part is what a job has of a node, or of all its nodes.
type Part struct{ CPUs, Memory, GPUs int }

// Run is a job's latest start, if it has one, as Slurm still remembers it.
type Run struct {
	ID  JobID
	Ref JobRef
	Submitter
	State    JobState
	Restarts int
	// Submitted is also when it was last requeued. End is zero until it has ended.
	Submitted, Start, End time.Time
	// Nodes lacks those that have already let a COMPLETING job go.
	Nodes     []string
	NodeCount int
	Total     Part
	// Uneven is set if only Parts can tell what it has of each node.
	Uneven bool
}

// Runs returns the jobs that have or have had nodes, for as long as MinJobAge. It needs no accounting.
func (c *Client) Runs(ctx context.Context) ([]Run, error) {
	// An account may hold any separator, so it comes first and at a fixed width.
	const columns = "JobID JobArrayID State RestartCnt SubmitTime StartTime EndTime NodeList tres-alloc tres-per-node tres-per-job tres-per-task tres-per-socket UserID UserName Partition"
	format := fmt.Sprintf("--Format=Account:%d,%s:0", accountWidth, strings.ReplaceAll(columns, " ", ":0|,"))
	var (
		runs   []Run
		record []byte
		headed bool
		bad    error
	)
	err := c.read(ctx, func(line []byte) {
		if !headed {
			headed = true
			return
		}
		if record = append(record, line...); len(record) <= accountWidth {
			record = append(record, '\n')
			return
		}
		fields := strings.Split(string(record[accountWidth:]), "|")
		if len(fields) < strings.Count(columns, " ")+1 {
			bad = fmt.Errorf("squeue printed %q", excerpt(record[accountWidth:]))
		} else if fields[7] != "" || fields[3] != "0" {
			run, err := parseRun(fields)
			run.Account = strings.ToValidUTF8(orEmpty(string(bytes.TrimRight(record[:accountWidth], " "))), "")
			runs, bad = append(runs, run), cmp.Or(bad, err)
		}
		record = record[:0]
	}, "squeue", "--all", format, "--states=all")
	if err == nil && (len(record) > 0 || !headed) {
		err = ErrCutOutput
	}
	if err = cmp.Or(err, bad); err != nil {
		return nil, fmt.Errorf("reading the jobs that have run: %w", err)
	}
	return runs, nil
}

func parseRun(fields []string) (Run, error) {
	id, idErr := strconv.ParseUint(fields[0], 10, 32)
	restarts, restartsErr := strconv.Atoi(fields[3])
	nodes, nodesErr := hostlist.Expand(fields[7])
	// The requests before these are a user's own text too.
	last := fields[len(fields)-3:]
	uid, uidErr := strconv.ParseUint(last[0], 10, 32)
	stamp := func(text string) time.Time {
		t, _ := parseTime([]byte(text)) // Slurm has several words for none
		if t.Unix() <= 0 {
			return time.Time{}
		}
		return t
	}
	r := Run{
		ID: JobID(id), Ref: JobRef(fields[1]), State: stateOf(fields[2]), Restarts: restarts, Submitted: stamp(fields[4]), Start: stamp(fields[5]), Nodes: nodes,
		Submitter: Submitter{UID: uint32(uid), User: last[1], Partition: last[2]},
	}
	if !r.State.holdsNodes() && r.State != Pending {
		r.End = stamp(fields[6]) // until then it is that of the time limit
	}
	for item := range strings.SplitSeq(fields[8], ",") {
		switch key, value, _ := strings.Cut(item, "="); key {
		case "cpu":
			r.Total.CPUs, _ = parseCount(value)
		case "node":
			r.NodeCount, _ = parseCount(value)
		case "mem":
			r.Total.Memory = megabytes(value)
		}
	}
	// Without accounting, a job's totals lack its GPUs.
	r.NodeCount = max(r.NodeCount, len(nodes), 1)
	r.Total.GPUs = max(gpusIn(fields[9])*r.NodeCount, gpusIn(fields[10]))
	r.Uneven = r.NodeCount > 1 || gpusIn(fields[11])+gpusIn(fields[12]) > 0
	return r, errors.Join(idErr, restartsErr, nodesErr, uidErr)
}

func (s JobState) holdsNodes() bool {
	return s == Running || s == Configuring || s == Suspended || s == "STOPPED" || s == "SIGNALING" || s == "RESIZING"
}

// Working reports whether the job's script has begun, and not ended.
func (r Run) Working() bool { return r.State.holdsNodes() && r.State != Configuring }

// megabytes reads a size such as 200M or 7.50G.
func megabytes(text string) int {
	digits := strings.TrimRight(text, "KMGTP")
	size, _ := strconv.ParseFloat(digits, 64) // what cannot be read is no share
	return int(size * cmp.Or(map[string]float64{"K": 1.0 / 1024, "G": 1 << 10, "T": 1 << 20, "P": 1 << 30}[text[len(digits):]], 1))
}

// gpusIn reads a request, such as gres:gpu:2 or gres/gpu:l4=2, or a grant, such as gpu:2(IDX:0-1).
func gpusIn(text string) int {
	if !strings.Contains(text, "gpu") {
		return 0
	}
	return Size{}.With(strings.NewReplacer("gres:", "", "gres/", "", "=", ":").Replace(text)).GPUs
}

// Parts returns what a run has of each node. It returns none if Slurm no longer knows, or if
// the lines do not add up: a job's name can hold any text.
func (c *Client) Parts(ctx context.Context, r Run) (map[string]Part, error) {
	if r.Ref.check() != nil {
		return nil, nil
	}
	parts, cpus, gpus, granted := map[string]Part{}, 0, 0, 0
	err := c.read(ctx, func(line []byte) {
		text := strings.TrimSpace(string(line))
		if strings.HasPrefix(text, "JOB_GRES=") {
			granted = gpusIn(field(text, "JOB_GRES"))
		}
		if !strings.HasPrefix(text, "Nodes=") || len(parts) > r.NodeCount {
			return
		}
		part := Part{CPUs: countRanges(field(text, "CPU_IDs")), Memory: megabytes(field(text, "Mem")), GPUs: gpusIn(field(text, "GRES"))}
		names, _ := hostlist.Expand(field(text, "Nodes")) // then the sums are wrong
		for _, name := range names {
			parts[name], cpus, gpus = part, cpus+part.CPUs, gpus+part.GPUs
		}
	}, "scontrol", "-d", "show", "job", string(r.Ref))
	if err = excuse(err, unknownJob); err != nil {
		return nil, fmt.Errorf("reading what job %s has of each node: %w", r.Ref, err)
	} else if len(parts) != r.NodeCount || cpus != r.Total.CPUs {
		return nil, nil
	}
	for name, part := range parts {
		if gpus == 0 { // once a job has ended, Slurm shows only the sum
			part.GPUs = (granted + r.NodeCount - 1) / r.NodeCount
			parts[name] = part
		}
	}
	return parts, nil
}

// countRanges counts a list such as 0-3,8.
func countRanges(text string) (count int) {
	for item := range strings.SplitSeq(text, ",") {
		first, last, isRange := strings.Cut(item, "-")
		from, err := strconv.Atoi(first)
		if until, _ := strconv.Atoi(last); isRange {
			count += max(0, until-from+1)
		} else if err == nil {
			count++
		}
	}
	return count
}
