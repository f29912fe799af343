package inventory

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// readLastsFor is how long a read of Slurm vouches for a delete.
const readLastsFor = 3 * time.Second

// Answer is one read of Slurm.
type Answer struct {
	Views      []fleet.View // one for each name
	Unreadable []string
	Began      time.Time
}

// Ask reads some nodes. It sorts the answer out too: for a large cluster that would hold the loop up.
func Ask(ctx context.Context, client *slurm.Client, names []string, withJobs bool) (Answer, error) {
	answer := Answer{Views: make([]fleet.View, len(names)), Began: time.Now()}
	views := make(map[string]*fleet.View, len(names))
	for i, name := range names {
		answer.Views[i].JobsRead, views[name] = withJobs, &answer.Views[i]
	}
	var reads errgroup.Group
	reads.Go(func() error {
		table, err := client.SomeNodes(ctx, func(name []byte) bool { return views[string(name)] != nil })
		for name, state := range table.Nodes {
			views[name].Node, views[name].Known = state, true
		}
		answer.Unreadable = table.Unreadable
		return err
	})
	if withJobs {
		reads.Go(func() error {
			byNode, err := JobsByNode(ctx, client)
			for name, jobs := range byNode {
				if view := views[name]; view != nil {
					view.Jobs = jobs
				}
			}
			return err
		})
	}
	err := reads.Wait()
	return answer, err
}

// JobsByNode returns the jobs that hold each node.
func JobsByNode(ctx context.Context, client *slurm.Client) (map[string][]slurm.Job, error) {
	jobs, err := client.Jobs(ctx)
	byNode := map[string][]slurm.Job{}
	for _, job := range jobs {
		for _, name := range job.Nodes {
			byNode[name] = append(byNode[name], job)
		}
	}
	return byNode, err
}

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
}

// NewRecheck is for calls that have just been decided on a read of Slurm.
func NewRecheck(client *slurm.Client) *Recheck {
	return &Recheck{client: client, lock: semaphore.NewWeighted(1), readAt: time.Now()}
}

// Precondition calls off the delete of a node's VMs if a later answer objects.
func (r *Recheck) Precondition(name string, object func(now *fleet.View) error) gce.Precondition {
	if len(r.names) == 0 || r.names[len(r.names)-1] != name { // a node's VMs come together
		r.names, r.judges = append(r.names, name), append(r.judges, object)
	}
	return func(ctx context.Context) error {
		if err := r.lock.Acquire(ctx, 1); err != nil {
			return err
		}
		defer r.lock.Release(1)
		if time.Since(r.readAt) > readLastsFor {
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
	answer, err := Ask(ctx, r.client, r.names, true)
	r.objections, r.err, r.readAt = map[string]error{}, err, time.Now()
	late := r.readAt.Sub(answer.Began) > fleet.LateAnswer
	for i, name := range r.names {
		if view := &answer.Views[i]; late && view.Booting() {
			r.objections[name] = errors.New("the node may have come up while Slurm's answer was on its way")
		} else if err := r.judges[i](view); err != nil {
			r.objections[name] = err
		}
	}
}
