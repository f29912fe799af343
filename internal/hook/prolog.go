package hook

import (
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// A daemon that takes longer than this over one round counts as away.
const prologPatience = 3 * control.PrologRound

// Prolog is PrologSlurmctld. It returns when the job's nodes have registered,
// when the job has lost them, or when the daemon is away.
func Prolog(ctx context.Context, configPath string) error {
	job, err := strconv.ParseUint(os.Getenv("SLURM_JOB_ID"), 10, 32)
	request := control.Prolog{Job: slurm.JobID(job), Nodes: os.Getenv("SLURM_JOB_NODELIST"), Started: time.Now()}
	if err != nil || request.Nodes == "" {
		return errors.New("SLURM_JOB_ID and SLURM_JOB_NODELIST name no job; Slurm sets them when it runs this as PrologSlurmctld")
	}
	_, socket, _ := config.HookPaths(configPath)
	for wait := true; wait && err == nil; {
		round, cancel := context.WithTimeout(ctx, prologPatience)
		wait, err = control.Client{Socket: socket}.Prolog(round, request)
		cancel()
	}
	return err
}
