package answer

import (
	"cmp"
	"context"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// Events returns the history, or a part of it.
func (d *Desk) Events(ctx context.Context, q control.EventQuery) (control.History, error) {
	scope, err := d.scope(ctx, q.Of)
	if err != nil {
		return control.History{}, err
	}
	h, err := d.latest(ctx, q, scope.Matcher())
	if err == nil && len(h.Events) == 0 && !q.Follows {
		err = scope.Unknown() // a node that the config has dropped still has a history
	}
	return h, err
}

// latest returns the latest events that match, the oldest first. It reads the disk off the loop.
func (d *Desk) latest(ctx context.Context, q control.EventQuery, match func(store.Event) bool) (control.History, error) {
	h := control.History{Events: []store.Event{}}
	unsaved, err := look(ctx, d, func(s State) []store.Event { return slices.Clone(s.Unsaved) })
	if err != nil {
		return h, err
	}
	more := true
	visit := func(e store.Event) bool {
		h.Latest = cmp.Or(h.Latest, e.At)
		if more = q.After.IsZero() || e.At.After(q.After); more && match(e) {
			h.Events = append(h.Events, e)
		}
		more = more && (q.Limit == 0 || len(h.Events) < q.Limit) && ctx.Err() == nil
		return more
	}
	for i := len(unsaved) - 1; i >= 0 && more; i-- {
		visit(unsaved[i])
	}
	if savedSince := len(unsaved) > 0; more {
		err = alone(ctx, d.readers, func() error {
			return d.from.History.Events(func(e store.Event) bool {
				savedSince = savedSince && !e.At.Before(unsaved[0].At)
				return savedSince || visit(e)
			})
		})
	}
	slices.Reverse(h.Events)
	return h, cmp.Or(err, ctx.Err())
}
