package control

import (
	"context"
	"net/http"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Prolog is a job whose PrologSlurmctld is running. Package early sends it, and reads the answer.
type Prolog struct {
	Job     slurm.JobID `json:"job"`
	Nodes   string      `json:"nodes"` // a hostlist
	Started time.Time   `json:"started"`
	First   bool        `json:"first"` // of this run's requests
}

type prologAnswer struct {
	Wait bool `json:"wait"`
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
