package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestOnlyTheTaskThatMeetsAStockoutIsToldBesideTheSitesComment(t *testing.T) {
	runSite(t, setup{config: keepIdleNodes + cpuNodes + `zones = ["` + region + `-a"]`}, func(t *testing.T, s *site) {
		s.powerUp(node0, node1)
		s.cloud.setStock("", 2)
		array := s.submitLongJob("--array=1-3", "--exclusive", "--hold").id.String()
		s.Must("scontrol", "update", "jobid="+array, "admincomment=grant=4711")
		s.Must("scontrol", "release", array)
		comment := func(task string) string {
			return s.Must("squeue", "--noheader", "--array", "--jobs="+array+"_"+task, "--Format=Admin_Comment:1000")
		}
		s.WaitFor("the last task to be told", func() bool { return strings.Contains(comment("3"), stockoutReason) })
		s.wantText("its comment", comment("3"), "grant=4711 "+stockoutReason)
		for _, task := range []string{"1", "2"} {
			if got := comment(task); got != "grant=4711" {
				t.Errorf("task %s runs, and has the comment %q", task, got)
			}
		}
	})
}

func TestEveryJobIsToldOfABootThatTimesOut(t *testing.T) {
	// No sync comes in time to see the job that joins.
	runSite(t, setup{config: "daemon.sync_interval = '1h'\nslurm.resume_timeout = '50s'" + cpuNodes + "machine_type = 'n2-standard-4'"}, func(t *testing.T, s *site) {
		s.cloud.brokenImage.Store(true)
		once := s.Sbatch("--no-requeue", "--nodelist="+node1, "--wrap=true")
		s.cloud.waitVM(node1)
		joined := s.Sbatch("--nodelist="+node1, "--wrap=true")
		s.WaitJob(joined, slurm.Configuring)
		s.wantText("the first job", s.jobField(once, "State"), string(slurm.Configuring))

		_, err := s.Try("srun", "--nodelist="+node0, "true")
		s.wantText("srun's error", fmt.Sprint(err), "slurm-gcpd: unregistered: ")
		for _, job := range []slurm.JobID{once, joined} {
			s.wantText("the comment of job "+job.String(), s.jobField(job, "admin_comment"), "slurm-gcpd: unregistered: ")
			if state := s.jobField(job, "State"); state != string(slurm.Pending) {
				t.Errorf("job %s is %s", job, state)
			}
		}
	})
}
