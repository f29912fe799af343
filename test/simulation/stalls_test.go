package simulation

import (
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// neverWaitsLonger checks that a job has only had Slurm's own hold after its latest requeue.
func (w *world) neverWaitsLonger(id slurm.JobID) {
	w.t.Helper()
	if job := w.job(id); job.Restarts == 0 || job.Held || time.Until(job.Eligible) > 121*time.Second || strings.Contains(job.AdminComment, "in vain") {
		w.t.Errorf("after %d requeues, the job waits %s: %s", job.Restarts, time.Until(job.Eligible), job.AdminComment)
	}
}

func TestJobThatGotNoVMIsNotMadeToWait(t *testing.T) {
	s := setup{nodesets: "[nodeset.n]\ninstance_template = \"base\"\nmax_nodes = 2\n" + inZoneA, daemon: `sync_interval = "2m"`}
	t.Run("in an outage", func(t *testing.T) {
		simulate(t, s, func(w *world) {
			w.failing("bulkInsert", 1<<30, gcesim.Fault{Hang: true})
			job := w.submit(slurmsim.JobSpec{})
			time.Sleep(90 * time.Minute)
			w.neverWaitsLonger(job)
		})
	})
	t.Run("beside another job's VM", func(t *testing.T) {
		simulate(t, s, func(w *world) {
			w.awaitJob(time.Minute, w.submit(slurmsim.JobSpec{NodeList: "c-n-0"}), slurm.Running)
			w.stockOut(0, zoneA)
			job := w.submit(slurmsim.JobSpec{Nodes: 2})
			time.Sleep(3 * time.Hour)
			w.neverWaitsLonger(job)
		})
	})
}

func TestJobThatRunsBetweenStockoutsIsNotMadeToWait(t *testing.T) {
	s := setup{nodesets: "[nodeset.n]\ninstance_template = \"base\"\nmax_nodes = 2\nprovisioning = \"spot\"\n" + inZoneA}
	s.slurm.SuspendTime = 5 * time.Minute
	simulate(t, s, func(w *world) {
		job := w.submit(slurmsim.JobSpec{Nodes: 2, Exclusive: true})
		for range 5 {
			w.awaitJob(time.Hour, job, slurm.Running)
			time.Sleep(2 * oneSync)
			before := w.job(job).Restarts
			w.stockOut(0, zoneA)
			must(t, w.cloud.Preempt(w.vm("c-n-1").ID))
			w.await(10*time.Minute, "two requeues", func() bool { return w.job(job).Restarts >= before+2 })
			w.stockOut(gcesim.Unlimited, zoneA)
			time.Sleep(10 * time.Second)
			w.neverWaitsLonger(job)
		}
	})
}
