package simulation

import (
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const nodesetInZoneB = "[nodeset.other]\ninstance_template = \"base\"\nmax_nodes = 2\nzones = [\"us-central1-b\"]\n"

func TestJobBuysNothingBesideASoldOutNodeset(t *testing.T) {
	simulate(t, oneNodeset(inZoneA+nodesetInZoneB), func(w *world) {
		w.stockOut(0, zoneA)
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0,c-other-[0-1]"})
		time.Sleep(20 * time.Minute)
		equal(w, "VMs bought in vain", w.counter("vm_creates_total", "other"), 2)
		w.hosts[0].kill()
		w.hosts[0].start()
		time.Sleep(2 * time.Hour)
		equal(w, "VMs bought after a restart", w.counter("vm_creates_total", "other"), 0)

		w.stockOut(gcesim.Unlimited, zoneA)
		w.awaitJob(5*time.Minute, job, slurm.Running)
	})
}

// Each VM has a call of its own, so no order can be all or nothing.
func TestJobThatKeepsBuyingInVainWaitsLongerAndIsHeld(t *testing.T) {
	s := setup{nodesets: "[nodeset.n]\ninstance_template = \"base\"\nsubnetwork = \"fixed\"\nstatic_ips = [\"127.77.1.10-127.77.1.13\"]\n" + inZoneA}
	s.daemon = `sync_interval = "5m"`
	simulate(t, s, func(w *world) {
		w.stockOut(2, zoneA)
		job := w.submit(slurmsim.JobSpec{Nodes: 4})
		time.Sleep(time.Hour)
		if tries := w.job(job).Restarts; tries > 7 {
			t.Errorf("%d tries in the first hour", tries)
		}
		w.await(12*time.Hour, "the hold", func() bool { return w.job(job).Held })
		w.contains("comment", w.job(job).AdminComment, "scontrol release")

		w.stockOut(gcesim.Unlimited, zoneA)
		must(t, w.slurm.Admin("release", job.String()))
		w.awaitJob(5*time.Minute, job, slurm.Running)
	})
}

// Each allocation starts the node's idle time anew.
func TestJobThatCannotStartKeepsNoIdleVM(t *testing.T) {
	s := oneNodeset(inZoneA + nodesetInZoneB)
	s.slurm.SuspendTime = 5 * time.Minute
	simulate(t, s, func(w *world) {
		w.slurm.Cancel(w.run("c-other-0"))
		w.stockOut(0, zoneA)
		w.submit(slurmsim.JobSpec{NodeList: "c-n-0,c-other-0"})
		w.awaitNoVMs(30 * time.Minute)
	})
}

func TestFailedSearchesUseUpNoCreate(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.hosts[0].kill()
		job := w.submit(slurmsim.JobSpec{})
		time.Sleep(15 * time.Second)
		w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
			return ifElse(r.Method == "instances.get", gcesim.Fault{Status: 503}, gcesim.Fault{})
		})
		w.hosts[0].start()
		time.Sleep(time.Minute)
		w.failing("bulkInsert", 1, gcesim.Fault{OperationCode: "INTERNAL_ERROR"})
		w.awaitJob(90*time.Second, job, slurm.Running)
		equal(w, "requeues", w.job(job).Restarts, 0)
	})
}

func TestExpeditedJobDoesNotSpinInAStockout(t *testing.T) {
	for _, size := range []int{1, 2} {
		simulate(t, oneNodeset(inZoneA), func(w *world) {
			w.stockOut(0, zoneA)
			job := w.submit(slurmsim.JobSpec{Nodes: size, Expedited: true})
			time.Sleep(20 * time.Minute)
			if tries := w.job(job).Restarts; tries > 20 {
				t.Errorf("a job of %d nodes has had %d tries", size, tries)
			}
			w.stockOut(gcesim.Unlimited, zoneA)
			w.awaitJob(20*time.Minute, job, slurm.Running)
		})
	}
}
