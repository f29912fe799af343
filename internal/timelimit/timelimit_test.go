package timelimit

import (
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestRunThatIsAskedForFitsItsJob(t *testing.T) {
	set := &config.Nodeset{BootLimit: 15 * time.Minute}
	for limit := time.Minute; limit <= config.LongestRun-RunMargin; limit += time.Minute {
		if run := RunFor(set, limit, false); !Suits(set, limit, run) || run < config.ShortestRun || run > config.LongestRun {
			t.Fatalf("a job of %s gets VMs for %s", limit, run)
		}
	}
	if Suits(set, slurm.Infinite, time.Hour) {
		t.Error("a job without a limit takes the VMs of a short one")
	}
}

func TestLimitThatIsGivenEndsBeforeTheVM(t *testing.T) {
	for left := RunMargin + time.Minute; left < 3*time.Hour; left += 17 * time.Second {
		for _, state := range []slurm.JobState{slurm.Configuring, slurm.Running} {
			job := slurm.TimedJob{Used: 90 * time.Second}
			job.State = state
			if limit := LimitFor(&config.Nodeset{}, job, left); limit <= job.Used || limit-job.Used+ExpiryMargin > left {
				t.Fatalf("with %s left, a %s job gets %s", left, state, limit)
			}
		}
	}
}
