package apply

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	fenceName = "slurm-gcpd-apply"
	// fenceLasts bounds one that an interrupted run has left.
	fenceLasts = 10 * time.Minute
)

// fence keeps new jobs from what is about to change, until the daemon has seen the new files and does that itself.
type fence struct {
	slurm  *slurm.Client
	raised bool
}

func (f *fence) raise(ctx context.Context, nodes []string) error {
	f.raised = true
	if len(nodes) == 0 {
		return nil
	}
	err := f.lift(ctx) // Slurm does not extend one that has expired
	if err == nil {
		err = f.slurm.CreateReservation(ctx, slurm.Reservation{Name: fenceName, Nodes: nodes, End: time.Now().Add(fenceLasts)})
	}
	if err != nil {
		return fmt.Errorf("keep new jobs from the nodes that change: %w", err)
	}
	return nil
}

// stands reports whether there is the reservation, of this run or of an earlier one.
func (f *fence) stands(ctx context.Context) (bool, error) {
	listed, err := f.slurm.Reservations(ctx)
	return slices.ContainsFunc(listed, func(r slurm.Reservation) bool { return r.Name == fenceName }), err
}

func (f *fence) lift(ctx context.Context) error {
	if stands, err := f.stands(ctx); !stands {
		return err
	}
	return f.slurm.DeleteReservation(ctx, fenceName)
}

// undo is for a change that is called off.
func (f *fence) undo(ctx context.Context) error {
	if !f.raised {
		return nil
	}
	return f.lift(ctx)
}
