package simulation

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestOnlyTheTaskThatLosesItsNodeIsTold(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.slurm.Cancel(w.run("c-n-[0-1]"))
		time.Sleep(5 * time.Second)
		w.stockOut(2, zoneA)
		last := w.submit(slurmsim.JobSpec{Tasks: 3, Exclusive: true})
		w.contains("the last task's comment", w.awaitRequeue(time.Minute, last), "stockout")
		for _, task := range []slurm.JobID{last + 1, last + 2} {
			equal(w, "a task that runs", fmt.Sprint(w.job(task).State, w.job(task).AdminComment), "RUNNING")
		}
	})
}

func TestEveryJobIsToldOfABootThatTimesOut(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.set(func(s *switches) { s.mute = true })
		srun := w.submit(slurmsim.JobSpec{NodeList: "c-n-0", Interactive: true})
		once := w.submit(slurmsim.JobSpec{NodeList: "c-n-1", NoRequeue: true})
		time.Sleep(resumeTimeout - 18*time.Second)
		joined := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		for _, job := range []slurm.JobID{srun, once, joined} {
			w.contains("the comment of job "+job.String(), w.awaitRequeue(time.Minute, job), "unregistered")
		}
		equal(w, "srun's notices", len(w.job(srun).Notices), 1)
		equal(w, "the job with --no-requeue", w.job(once).State, slurm.Pending)
	})
}

func TestSitesCommentIsKept(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.stockOut(0, zoneA)
		job := w.submit(slurmsim.JobSpec{Comment: "grant=4711"})
		w.contains("comment", w.awaitRequeue(time.Minute, job), "stockout")
		must(t, w.slurm.Admin("update", "jobid="+job.String(), "admincomment="+w.job(job).AdminComment+" audited"))

		w.stockOut(gcesim.Unlimited, zoneA)
		w.failing("bulkInsert", 1000, gcesim.Fault{Status: 403, Reason: "quotaExceeded"})
		w.await(10*time.Minute, "a second failure", func() bool { return w.job(job).Restarts == 2 })
		if got := w.job(job).AdminComment; !regexp.MustCompile(`^grant=4711 slurm-gcpd: quota: .* audited$`).MatchString(got) || strings.Contains(got, "stockout") {
			t.Errorf("the comment is %q", got)
		}
	})
}

func TestHeldJobKeepsItsExplanationThroughARestart(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.admin("c-n-0", "power_up")
		time.Sleep(45 * time.Second)
		must(t, w.cloud.SetQuota(project, region, gcesim.QuotaInstances, 2))
		w.killSlurmd("c-n-0") // so that the job stays COMPLETING there
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-3]"})
		w.contains("comment", w.awaitRequeue(time.Minute, job), "scontrol release")
		time.Sleep(time.Second)
		w.hosts[0].kill()
		must(t, w.cloud.Remove(w.vm("c-n-0").ID))
		w.hosts[0].start()
		w.awaitJob(2*time.Minute, job, slurm.Pending)
		equal(w, "held", w.job(job).Held, true)
		w.contains("comment", w.job(job).AdminComment, "scontrol release")
	})
}
