package daemon

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// grounds reads Slurm again for one turn's deletes. A VM can register and get a
// job while its delete waits for its turn.
type grounds struct {
	client *slurm.Client
	nodes  []*node // fixed once the deletes start

	lock   *semaphore.Weighted // on what follows; it is held during a read, so the wait must end with a context
	now    map[string]*reconcile.View
	err    error
	readAt time.Time
}

func newGrounds(client *slurm.Client) *grounds {
	return &grounds{client: client, lock: semaphore.NewWeighted(1), readAt: time.Now()}
}

// of returns the grounds for deleting a node's VM, or nil if no job could run on it.
func (g *grounds) of(n *node, vm reconcile.VM) gce.Grounds {
	if n.Slurm == nil || n.InGroup() || vm.Status.Halted() {
		return nil
	}
	if last := len(g.nodes) - 1; last < 0 || g.nodes[last] != n {
		g.nodes = append(g.nodes, n)
	}
	then := *n.Slurm
	return func(ctx context.Context) error { return g.check(ctx, n.Name, &then) }
}

func (g *grounds) check(ctx context.Context, name string, then *reconcile.View) error {
	if err := g.lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer g.lock.Release(1)
	if time.Since(g.readAt) > reconcile.GroundsLastFor {
		g.read(ctx)
	}
	if g.err == nil && g.now != nil && reconcile.Lapsed(then, g.now[name]) {
		return fmt.Errorf("%s has changed in Slurm since the delete was decided", name)
	}
	return g.err
}

func (g *grounds) read(ctx context.Context) {
	answer, err := readSlurm(ctx, g.client, g.nodes, false, true)
	g.now, g.err, g.readAt = make(map[string]*reconcile.View, len(g.nodes)), err, time.Now()
	for i := range answer.views {
		g.now[g.nodes[i].Name] = &answer.views[i]
	}
}
