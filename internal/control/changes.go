package control

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	reviewPath = "/v1/review"
	pausePath  = "/v1/pause"
)

// Pending says which steps of a change have yet to be taken, as of the last sync.
type Pending struct {
	Reload    bool `json:"reload"`    // the config on disk is not the daemon's
	Files     bool `json:"files"`     // Slurm's files are not what the daemon's config renders
	Slurmctld bool `json:"slurmctld"` // it has not read them
	Jobs      bool `json:"jobs"`      // part of a change is put off for jobs
}

// Review asks how the daemon stands to its config file.
type Review struct {
	// Sync has the answer wait until a new sync has ended, and Slurm keeps jobs from the nodes that are changing.
	Sync bool `json:"sync"`
}

// Standing is the answer.
type Standing struct {
	Config  string  `json:"config"` // its path
	Edited  bool    `json:"edited"`
	Restart bool    `json:"restart"` // a reload would not do
	Shadow  bool    `json:"shadow"`
	Pending Pending `json:"pending"`
}

// Pause keeps nodesets from new jobs and new VMs, or lets them have those again.
type Pause struct {
	Nodeset string `json:"nodeset,omitempty"` // empty for all
	Paused  bool   `json:"paused"`
	Requeue bool   `json:"requeue,omitempty"` // the jobs that can be
}

// Paused is the outcome.
type Paused struct {
	Nodesets []string       `json:"nodesets"` // those that were not so before
	Requeued []slurm.JobRef `json:"requeued"`
	Running  []slurm.JobRef `json:"running"`
	Held     []string       `json:"held"` // nodes whose VMs stay, as they are held or protected
}

// Review asks that.
func (c Client) Review(ctx context.Context, r Review) (Standing, error) {
	return ask[Standing](ctx, c, reviewPath, r)
}

// Pause returns once Slurm has taken it.
func (c Client) Pause(ctx context.Context, p Pause) (Paused, error) {
	return ask[Paused](ctx, c, pausePath, p)
}

func ask[R, T any](ctx context.Context, c Client, path string, message T) (result R, err error) {
	body, err := json.Marshal(message)
	if err != nil {
		return result, err
	}
	return exchange[R](ctx, c, http.MethodPost, path, body)
}

func answered[T, R any](apply func(context.Context, T) (R, error)) http.HandlerFunc {
	return restricted(func(ctx context.Context, body []byte) (result R, err error) {
		err = decoded(func(ctx context.Context, message T) (err error) {
			result, err = apply(ctx, message)
			return err
		})(ctx, body)
		return result, err
	})
}
