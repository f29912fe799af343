package inventory

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	// readLastsFor is how long a read of Slurm vouches for a delete.
	readLastsFor = 3 * time.Second
	// Calls leave in about their order, so a read looks only at the nodes around the one whose turn it is.
	// Else the work on a large batch would grow with its square.
	nodesBehind, nodesAhead = 1000, 15000
)

// Recheck reads Slurm again for calls that take VMs down. A VM can register, and get a job, while such a call waits for its turn.
type Recheck struct {
	client *slurm.Client
	// These are by node, and fixed once the deletes start.
	names  []string
	judges []func(now *fleet.View) error

	lock       *semaphore.Weighted // on what follows; it is held during a read, so the wait must end with a context
	objections map[string]error    // by node, from the last read
	err        error
	readAt     time.Time
	from, to   int // the names that the last read vouches for
	furthest   int // the last name whose turn has come
}

// NewRecheck is for calls that have just been decided on a read of Slurm.
func NewRecheck(client *slurm.Client) *Recheck {
	return &Recheck{client: client, lock: semaphore.NewWeighted(1), readAt: time.Now(), to: math.MaxInt}
}

// Precondition calls off the delete of a node's VMs if a later answer objects.
func (r *Recheck) Precondition(name string, object func(now *fleet.View) error) gce.Precondition {
	if len(r.names) == 0 || r.names[len(r.names)-1] != name { // a node's VMs come together
		r.names, r.judges = append(r.names, name), append(r.judges, object)
	}
	i := len(r.names) - 1
	return func(ctx context.Context) error {
		if err := r.lock.Acquire(ctx, 1); err != nil {
			return err
		}
		defer r.lock.Release(1)
		if r.furthest = max(r.furthest, i); time.Since(r.readAt) > readLastsFor || i < r.from || i >= r.to {
			r.from, r.to = max(0, i-nodesBehind), min(len(r.names), r.furthest+nodesAhead)
			r.read(ctx)
		}
		return cmp.Or(r.err, r.objections[name])
	}
}

// StillIdle calls off work that takes some hosts down if a later answer shows a job on any of them.
func (r *Recheck) StillIdle(hosts []*fleet.Node) gce.Precondition {
	var each []gce.Precondition
	for _, n := range hosts {
		each = append(each, r.Precondition(n.Name, func(now *fleet.View) error {
			if now.Started() || now.Busy() && !now.Booting() {
				return errors.New(n.Name + " has got a job since the work on the host was decided")
			}
			return nil
		}))
	}
	return func(ctx context.Context) (err error) {
		for i := 0; err == nil && i < len(each); i++ {
			err = each[i](ctx)
		}
		return err
	}
}

func (r *Recheck) read(ctx context.Context) {
	names, judges := r.names[r.from:r.to], r.judges[r.from:r.to]
	answer, err := Ask(ctx, r.client, names, true)
	r.objections, r.err, r.readAt = map[string]error{}, err, time.Now()
	late := r.readAt.Sub(answer.Began) > fleet.LateAnswer
	for i, name := range names {
		if view := &answer.Views[i]; late && view.Booting() {
			r.objections[name] = errors.New("the node may have come up while Slurm's answer was on its way")
		} else if err := judges[i](view); err != nil {
			r.objections[name] = err
		}
	}
}
