package cli

import (
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/early"
)

// Any other status would requeue a batch job, or kill an srun.
func TestPrologAlwaysSucceeds(t *testing.T) {
	s := parallelSite(t)
	job := []string{"SLURM_JOB_ID=7", "SLURM_JOB_NODELIST=n[1-2]"}
	_, stderr := s.finish(0, s.command("prolog", "stray", "--flag"))
	s.wantText(stderr, "SLURM_JOB_ID")
	_, stderr = s.finish(0, withEnv(s.command("prolog"), job...))
	s.wantText(stderr, "no daemon answers")
	s.finish(0, through(`exec "$@" <&- >&- 2>&-`, withEnv(s.command("prolog"), job...)))
}

// Slurm starts one for each job, so it must end before Google's SDK is initialised.
func TestRenderedPrologEndsBeforeTheSDKBegins(t *testing.T) {
	s := parallelSite(t)
	_, trace := s.finish(0, withEnv(s.command("prolog"), "SLURM_JOB_ID=7", "SLURM_JOB_NODELIST=n1", early.SocketVar+"=/nowhere", "GODEBUG=inittrace=1"))
	if !strings.Contains(trace, "init syscall") || strings.Contains(trace, "protobuf") {
		t.Error(trace)
	}
}
