package slurm

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Owner is whose a job is. Account is the submitter's own text, cut to 128 bytes.
type Owner struct {
	User, Account string
	Exclusive     bool // the job has its nodes to itself
}

// An account may hold any separator, newlines too. So squeue is asked to pad or cut each field to
// a width in bytes, and its output is read by position.
const (
	idWidth      = 11
	sharingWidth = 8
	userWidth    = 128
	accountWidth = 128
	ownerWidth   = idWidth + sharingWidth + userWidth + accountWidth + len("\n")
)

// JobOwners returns the owners of those of the jobs that Slurm still knows.
func (c *Client) JobOwners(ctx context.Context, ids []JobID) (map[JobID]Owner, error) {
	owners := map[JobID]Owner{}
	if ids = distinct(ids); len(ids) == 0 {
		return owners, nil
	}
	version, err := c.Version(ctx)
	if err != nil {
		return nil, err
	}
	sharing, alone := "OverSubscribe", "NO"
	if version.AtLeast(26, 5) { // where OverSubscribe is NO for ordinary jobs too
		sharing, alone = "Exclusive", "NODE"
	}
	format := fmt.Sprintf("--Format=JobID:%d,%s:%d,UserName:%d,Account:%d", idWidth, sharing, sharingWidth, userWidth, accountWidth)
	for batch := range slices.Chunk(ids, batchSize) {
		var output bytes.Buffer
		args := []string{"--all", "--noheader", format, "--states=all", "--array", "--jobs=" + joinIDs(batch)}
		if err := excuse(c.run(ctx, callTimeout, "squeue", args, nil, &output), unknownJob); err != nil {
			return nil, fmt.Errorf("reading jobs' owners: %w", err)
		}
		for record := range slices.Chunk(output.Bytes(), ownerWidth) {
			id, owner, err := parseOwner(record, alone)
			if err != nil {
				return nil, fmt.Errorf("reading jobs' owners: %w", err)
			}
			// Asking for an array's first id brings all its tasks.
			if _, wanted := slices.BinarySearch(batch, id); wanted {
				owners[id] = owner
			}
		}
	}
	return owners, nil
}

func parseOwner(record []byte, alone string) (JobID, Owner, error) {
	if len(record) < ownerWidth {
		return 0, Owner{}, ErrCutOutput
	}
	rest := string(record)
	next := func(width int) string {
		value := rest[:width]
		rest = rest[width:]
		return orEmpty(strings.TrimRight(value, " "))
	}
	number, sharing, user, account := next(idWidth), next(sharingWidth), next(userWidth), next(accountWidth)
	id, err := strconv.ParseUint(number, 10, 32)
	if err != nil || rest != "\n" {
		return 0, Owner{}, fmt.Errorf("squeue printed %q", excerpt(record))
	}
	return JobID(id), Owner{User: user, Account: strings.ToValidUTF8(account, ""), Exclusive: sharing == alone || sharing == "TOPO"}, nil
}

// JobUsers returns the user id of every job that Slurm still knows.
func (c *Client) JobUsers(ctx context.Context) (map[JobID]int, error) {
	users := map[JobID]int{}
	err := c.read(ctx, func(line []byte) {
		job, user, _ := strings.Cut(string(line), "|")
		id, idErr := strconv.ParseUint(job, 10, 32)
		uid, uidErr := strconv.ParseUint(user, 10, 32)
		if idErr == nil && uidErr == nil { // a job that is left out is nobody's
			users[JobID(id)] = int(uid)
		}
	}, "squeue", "--all", "--noheader", "--format=%A|%U", "--states=all")
	if err != nil {
		return nil, fmt.Errorf("reading jobs' users: %w", err)
	}
	return users, nil
}
