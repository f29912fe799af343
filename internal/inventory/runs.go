package inventory

import (
	"context"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Each job whose parts are read takes a process. The others are split evenly until their turn comes.
const maxPartReads = 100

// Runs is one read of the jobs that have run.
type Runs struct {
	Began time.Time
	Runs  []slurm.Run
	Parts map[RunKey]map[string]slurm.Part // by node, of the uneven ones
}

// RunKey tells a job's runs apart.
type RunKey struct {
	Job   slurm.JobID
	Start int64
}

// KeyOf returns a run's.
func KeyOf(r slurm.Run) RunKey { return RunKey{r.ID, r.Start.Unix()} }

// ReadRuns reads each run's parts once: known are those of the read before, which it does not change.
func ReadRuns(ctx context.Context, client *slurm.Client, cfg *config.Config, withGPUs map[string]bool, known map[RunKey]map[string]slurm.Part) (Runs, error) {
	read, reads := Runs{Began: time.Now(), Parts: map[RunKey]map[string]slurm.Part{}}, 0
	var err error
	read.Runs, err = client.Runs(ctx)
	for _, r := range read.Runs {
		if parts, asked := known[KeyOf(r)]; asked {
			read.Parts[KeyOf(r)] = parts
		} else if r.State != slurm.Configuring && reads < maxPartReads && slices.ContainsFunc(r.Nodes, func(name string) bool {
			set, _ := cfg.NodesetOf(name)
			return set != nil && (r.Uneven || withGPUs[set.Name] && r.Total.GPUs == 0) // squeue does not show --ntasks-per-gpu
		}) {
			parts, err := client.Parts(ctx, r)
			if reads++; err != nil {
				reads = maxPartReads // the next read tries again
				continue
			}
			read.Parts[KeyOf(r)] = parts
		}
	}
	return read, err
}
