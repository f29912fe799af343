package daemon

import (
	"context"
	"fmt"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// groundsLastFor is how long a read of Slurm vouches for a delete.
const groundsLastFor = 3 * time.Second

// grounds reads Slurm again for one turn's deletes that Slurm did not ask for. A
// VM can register and get a job while its delete waits for its turn.
type grounds struct {
	client *slurm.Client
	then   map[string]reconcile.View // as at the decision; fixed once the deletes start

	lock   chan struct{} // on what follows; it is held during a read, so the wait must end with a context
	now    map[string]slurm.Node
	err    error
	readAt time.Time
}

func newGrounds(client *slurm.Client) *grounds {
	return &grounds{client: client, then: map[string]reconcile.View{}, lock: make(chan struct{}, 1), readAt: time.Now()}
}

// of returns the grounds for deleting a node's VM, or nil if they cannot lapse.
func (g *grounds) of(n *node, vm reconcile.VM) gce.Grounds {
	if n.Suspending() || n.Slurm == nil || n.InGroup() || vm.Status.Halted() {
		return nil
	}
	g.then[n.Name] = *n.Slurm
	return func(ctx context.Context) error { return g.check(ctx, n.Name) }
}

func (g *grounds) check(ctx context.Context, name string) error {
	select {
	case g.lock <- struct{}{}:
		defer func() { <-g.lock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if time.Since(g.readAt) > groundsLastFor {
		table, err := g.client.SomeNodes(ctx, func(name []byte) bool {
			_, wanted := g.then[string(name)]
			return wanted
		})
		g.now, g.err, g.readAt = table.Nodes, err, time.Now()
	}
	if g.now == nil {
		return g.err // nil while the first read still holds
	}
	state, known := g.now[name]
	then, now := g.then[name], reconcile.View{Node: state, Known: known}
	if known != then.Known || now.Up() && (!then.Up() || now.Addr != then.Addr) {
		return fmt.Errorf("%s has changed in Slurm since the delete was decided", name)
	}
	return nil
}
