//go:build bench

package bench

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
)

func TestProlog(t *testing.T) {
	rounds(t, 3, func(t *testing.T) {
		s := newSite(t, setup{slurmdOn: "hpc-", slurm: "prolog = true", syncInterval: "15s", tables: nodeset("batch", 3) + nodeset("srun", 3)})
		sinceRegistration := func(stamp string) float64 {
			started, err := strconv.ParseInt(strings.TrimSpace(stamp), 10, 64)
			s.check(err)
			return time.Unix(0, started).Sub(s.logged("now responding")).Seconds()
		}
		s.Sbatch("--partition=batch", "-N3", "--wrap=date +%s%N >start; mv start started; sleep 600")
		s.WaitFor("the batch script", func() bool {
			_, err := os.Stat(s.Path("started"))
			return err == nil
		})
		s.record(prologBatch, sinceRegistration(s.readFile("started")), 0)
		s.record(prologSrun, sinceRegistration(strings.Fields(s.Must("srun", "--partition=srun", "-N3", "date", "+%s%N"))[0]), 0)

		s.waitNodes("batch", control.Up, 3)
		warm := s.program("prolog")
		warm.Env = []string{"SLURM_JOB_ID=1", "SLURM_JOB_NODELIST=" + nodesOf("batch", 3)}
		began := time.Now()
		complaint, err := warm.CombinedOutput()
		took := time.Since(began)
		if s.check(err); len(complaint) > 0 {
			t.Fatalf("%s", complaint)
		}
		s.record(prologWarm, milliseconds(took), milliseconds(s.processStart()))
	})
}
