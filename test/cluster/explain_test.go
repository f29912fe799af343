package cluster

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

func (s *site) waitAnswer(subject string, parts ...string) {
	s.t.Helper()
	s.WaitFor(fmt.Sprintf("the answer for %s to have %q", subject, parts), func() bool {
		var e control.Explanation
		output, err := s.daemon.try("explain", subject, "--json")
		return err == nil && json.Unmarshal([]byte(output), &e) == nil && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(e.Answer, part) })
	})
}

func TestExplainTakesAllThatSlurmPrints(t *testing.T) {
	runSite(t, setup{config: keepIdleNodes + cpuNodes}, func(t *testing.T, s *site) {
		het := s.Sbatch("-N1", ":", "-N1", "--wrap", "srun sleep 1000").String()
		s.waitAnswer(het, "has 2 parts (2 RUNNING)")
		array := s.Sbatch("--array=1-99:2%1", "--wrap", "sleep 1000").String()
		s.waitAnswer(array, "has 50 tasks", "1 RUNNING", "49 PENDING")
		s.waitAnswer(array+"_1", "Job "+array+"_1 is RUNNING")
		s.waitAnswer(array+"_5", "Job "+array+"_5 is PENDING", "not holding it back")
		s.waitAnswer(het+"+1", "Job "+het+"+1 is RUNNING", "VMs were started for it")
		s.waitAnswer(s.Sbatch("--hold", "--wrap", "true").String(), "it is held")
		for _, command := range [][]string{{"squeue", "-ho%i %N %P"}, {"squeue", "--steps", "-ho%i"}, {"sinfo", "-ho%P %N"}} {
			for _, word := range strings.Fields(s.Must(command[0], command[1:]...)) {
				s.daemon.must("explain", word)
			}
		}
		for _, unknown := range []string{"999", array + "_4", het + "+2"} {
			if _, err := s.daemon.try("explain", unknown); !strings.Contains(fmt.Sprint(err), "Slurm has no job "+unknown) {
				t.Errorf("%s: %v", unknown, err)
			}
		}
		s.Must("scancel", array, het)
		s.waitAnswer(array+"_1", "has ended as CANCELLED")
	})
}

func TestJobIsToldOfABackOffUntilItEnds(t *testing.T) {
	runSite(t, setup{config: "daemon = { backoff = '1h', max_backoff = '1h' }\n" + cpuNodes}, func(_ *testing.T, s *site) {
		s.cloud.setStock("n2-standard-2", 0)
		s.update(node2, "state=power_up")
		s.daemon.waitStatus("back off", func(status control.Status) bool { return status.Nodesets[0].Resting })
		s.WaitFor("the reservation", func() bool { return strings.Contains(s.Must("scontrol", "show", "reservation"), "slurm-gcpd-rest") })
		job := s.submitLongJob("-w", node0)
		s.WaitFor("the comment", func() bool {
			return strings.Contains(s.jobField(job.id, "Admin_Comment"), "waiting: nodeset cpu is in back-off until")
		})
		s.waitAnswer(job.id.String(), "is PENDING: nodeset cpu is in back-off until", "stockout")
		s.cloud.setStock("n2-standard-2", gcesim.Unlimited)
		s.daemon.must("reset", "cpu")
		job.waitRun(1)
		s.WaitFor("the comment to go", func() bool { return !strings.Contains(s.jobField(job.id, "Admin_Comment"), "slurm-gcpd") })
	})
}
