package apply

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

// ByHand renders for an administrator who takes the other steps. It is as careful of jobs as a Run.
type ByHand struct {
	Input    slurmconf.Input
	Slurm    *slurm.Client
	Daemon   control.Client
	Write    bool // into the input's directory
	Progress func(text string)
}

// Render returns the files, with all that there is to say of them in Notes.
func (h ByHand) Render(ctx context.Context) (slurmconf.Output, error) {
	in := h.Input
	included := in.Site.Included()
	inUse := h.Write && included != "" && in.Hooks.InPlace
	if inUse {
		unlock, err := lock(ctx, filepath.Dir(in.Site.Path), h.Progress)
		if err != nil {
			return slurmconf.Output{}, err
		}
		defer unlock()
		if err := in.Refresh(); err != nil {
			return slurmconf.Output{}, err
		}
	}
	var notes []string
	if included != "" {
		var err error
		if in.Live, err = h.readLive(ctx); err != nil {
			notes = append(notes, fmt.Sprintf("could not see which nodes are busy, so a job on a node that these files change or drop will be ended (%v)", err))
		}
	}
	output, err := slurmconf.Render(in)
	fence := &fence{slurm: h.Slurm}
	if err == nil && inUse && in.Live != nil && len(output.Changing) > 0 {
		if err = fence.raise(ctx, output.Changing); err == nil {
			in.Live, err = h.readLive(ctx)
		}
		if err == nil {
			output, err = slurmconf.Render(in)
		}
	}
	if err == nil && h.Write {
		err = output.Write(in.Dir)
	}
	if err != nil {
		_ = fence.undo(ctx) // it expires by itself, and the other error says more
		return output, err
	}
	if inUse && in.Live != nil {
		notes = append(notes, h.handOver(ctx, fence, output)...)
	}
	output.Notes = slices.Concat(output.Advice(), notes)
	return output, nil
}

func (h ByHand) readLive(ctx context.Context) (*slurmconf.Live, error) {
	controllers, err := h.Slurm.Controllers(ctx)
	if err != nil {
		return nil, err
	} else if !slices.ContainsFunc(controllers, func(c slurm.Controller) bool { return c.Up }) {
		return nil, slurm.ErrUnreachable
	}
	return slurmconf.ReadLive(ctx, h.Slurm)
}

// handOver has the daemon keep jobs from the nodes that change, for as long as that takes.
func (h ByHand) handOver(ctx context.Context, fence *fence, output slurmconf.Output) (notes []string) {
	for _, name := range output.Waits.Reservations {
		notes = append(notes, describeReservation(name))
	}
	if len(output.Waits.Jobs) > 0 {
		notes = append(notes, "part of the change is "+describeWaits(output.Waits)+"; run this again when they have ended")
	}
	if !fence.raised {
		return notes
	}
	_, err := h.Daemon.Review(ctx, control.Review{Sync: true})
	if err == nil {
		err = fence.lift(ctx)
	}
	if err != nil {
		return append(notes, fmt.Sprintf("the nodes that change are kept from new jobs for only %s, so have slurmctld take the files before then (%v)", fenceLasts, err))
	}
	return append(notes, "what changes takes no new jobs until slurmctld has taken the files, and the daemon the config")
}
