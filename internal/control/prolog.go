package control

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const prologPath = "/v1/prolog"

// PrologRound is the longest that the daemon keeps a prolog's request.
const PrologRound = time.Second

// Prolog is a job whose PrologSlurmctld is running.
type Prolog struct {
	Job     slurm.JobID `json:"job"`
	Nodes   string      `json:"nodes"` // a hostlist
	Started time.Time   `json:"started"`
}

type prologAnswer struct {
	Wait bool `json:"wait"`
}

// Prolog reports whether a job's prolog is to go on waiting for its nodes.
func (c Client) Prolog(ctx context.Context, p Prolog) (wait bool, err error) {
	body, err := json.Marshal(p)
	if err != nil {
		return false, err
	}
	answer, err := exchange[prologAnswer](ctx, c, http.MethodPost, prologPath, body)
	return answer.Wait, err
}

// serveProlog is not for ordinary users, since it makes the daemon poll Slurm.
func serveProlog(d Daemon) http.HandlerFunc {
	return restricted(func(ctx context.Context, body []byte) (answer prologAnswer, err error) {
		err = decoded(func(ctx context.Context, p Prolog) (err error) {
			answer.Wait, err = d.Prolog(ctx, p)
			return err
		})(ctx, body)
		return answer, err
	})
}
