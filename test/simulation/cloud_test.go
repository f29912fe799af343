package simulation

import (
	"net/http"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestLostRepliesAreResentUnderOneRequestID(t *testing.T) {
	for _, fault := range []gcesim.Fault{{Drop: true, AfterEffect: true}, {Status: 503, AfterEffect: true}, {Hang: true}, {Status: 500}} {
		simulate(t, oneNodeset(""), func(w *world) {
			calls := w.failing("bulkInsert", 2, fault)
			w.awaitJob(2*time.Minute, w.submit(slurmsim.JobSpec{Nodes: 2}), slurm.Running)
			equal(w, "calls", len(calls()), 3)
			equal(w, "requestId", calls()[2].RequestID, calls()[0].RequestID)
			equal(w, "VMs", len(w.nodeVMs()), 2)
		})
	}
}

func TestRateLimitsDelayAndDoNotFail(t *testing.T) {
	for _, limits := range []gcesim.Limits{{WritesPerMinute: 2}, {BulkInserts: 1}} {
		simulate(t, oneNodeset(""), func(w *world) {
			w.cloud.SetLimits(limits)
			var jobs []slurm.JobID
			for range 5 {
				jobs = append(jobs, w.submit(slurmsim.JobSpec{Nodes: 2, Exclusive: true}))
			}
			w.awaitProblem(5*time.Second, "throttled")
			for _, job := range jobs {
				w.awaitJob(resumeTimeout, job, slurm.Running)
				equal(w, "requeues", w.job(job).Restarts, 0)
			}
		})
	}
}

func TestOutageFailsTheNodeJustBeforeResumeTimeout(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.failing(".", 1<<30, gcesim.Fault{Status: http.StatusServiceUnavailable})
		job := w.submit(slurmsim.JobSpec{Interactive: true})
		time.Sleep(resumeTimeout - 20*time.Second)
		equal(w, "state while there is time", w.job(job).State, slurm.Configuring)
		w.contains("AdminComment", w.awaitRequeue(10*time.Second, job), "unavailable")
		equal(w, "notices", len(w.job(job).Notices), 1)
		w.awaitProblem(time.Second, "cloud_unreadable")
	})
}

func TestNewVMsMissingFromListsAreLeftAlone(t *testing.T) {
	s := oneNodeset("")
	s.cloud.ListLag = 90 * time.Second
	simulate(t, s, func(w *world) {
		job := w.run("c-n-[0-9]")
		time.Sleep(3 * time.Minute)
		equal(w, "requeues", w.job(job).Restarts, 0)
		equal(w, "create calls", w.creates(), 1)
	})
}

func TestUnreachableZoneChangesNothing(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		job := w.run("c-n-[0-2]")
		w.cloud.SetUnreachable(zoneA, true)
		w.awaitProblem(time.Minute, "zone_unreadable")
		time.Sleep(20 * time.Minute)
		equal(w, "requeues", w.job(job).Restarts, 0)
	})
}

func TestCredentialsThatExpireOrAreRevoked(t *testing.T) {
	s := oneNodeset("")
	s.credentials = true
	simulate(t, s, func(w *world) {
		w.cloud.SetToken("second")
		w.set(func(s *switches) { s.token = "second" })
		equal(w, "requeues after an expiry", w.job(w.run("c-n-0")).Restarts, 0)

		w.cloud.SetToken("third")
		w.set(func(s *switches) { s.token = "" })
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-1"})
		w.contains("AdminComment", w.awaitRequeue(10*time.Second, job), "credentials")
		w.awaitProblem(time.Minute, "credentials_rejected")
		equal(w, "problems, with symptoms hidden", len(w.status().Problems), 1)

		w.set(func(s *switches) { s.token = "third" })
		w.awaitJob(4*time.Minute, job, slurm.Running)
	})
}

func TestPreemptionBesideAnUnreachableZone(t *testing.T) {
	simulate(t, oneNodeset(`provisioning = "spot"`), func(w *world) {
		job, vm := w.run("c-n-0"), w.vm("c-n-0")
		w.cloud.SetUnreachable(ifElse(vm.Zone == zoneC, zoneB, zoneC), true)
		must(t, w.cloud.Preempt(vm.ID))
		time.Sleep(30 * time.Minute)
		w.contains("AdminComment", w.job(job).AdminComment, "preempted")
		equal(w, "state", w.job(job).State, slurm.Running)
	})
}

func TestFailedNodeReturnsBesideAnUnreachableZone(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.cloud.SetUnreachable(zoneC, true)
		w.failing("bulkInsert", 1, gcesim.Fault{Status: 403, Reason: "quotaExceeded"})
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		w.awaitRequeue(time.Minute, job)
		w.awaitPool(time.Hour, "c-n-0")
	})
}

func TestStaticNodesAvoidAnUnreachableZone(t *testing.T) {
	s := setup{nodesets: "[nodeset.n]\ninstance_template = \"base\"\nsubnetwork = \"fixed\"\nstatic_ips = [\"127.77.1.10-127.77.1.13\"]\nzones = [\"us-central1-a\", \"us-central1-b\"]"}
	simulate(t, s, func(w *world) {
		w.cloud.SetUnreachable(zoneA, true)
		w.awaitProblem(time.Minute, "zone_unreadable")
		job := w.submit(slurmsim.JobSpec{})
		time.Sleep(time.Hour)
		equal(w, "state", w.job(job).State, slurm.Running)
	})
}

func TestListLagDoesNotDelayAPreemption(t *testing.T) {
	s := setup{nodesets: "[nodeset.a]\ninstance_template = \"base\"\nmax_nodes = 700\n" + inZoneA + "[nodeset.s]\ninstance_template = \"spot-stop\"\nmax_nodes = 1\n" + inZoneA}
	simulate(t, s, func(w *world) {
		job := w.run("c-s-0")
		w.cloud.SetListLag(90 * time.Second)
		w.submit(slurmsim.JobSpec{NodeList: "c-a-[0-699]"})
		time.Sleep(15 * time.Second)
		must(t, w.cloud.Preempt(w.vm("c-s-0").ID))
		began := time.Now()
		w.awaitRequeue(5*time.Minute, job)
		if time.Since(began) > oneSync {
			t.Errorf("requeued after %s", time.Since(began))
		}
	})
}

func TestTwinFromAResentCallGoesWithItsNode(t *testing.T) {
	s := oneNodeset("")
	s.cloud.ListLag = time.Hour
	simulate(t, s, func(w *world) {
		w.failing("bulkInsert", 1, gcesim.Fault{Hang: true, AfterEffect: true})
		w.admin("c-n-0", "power_up")
		time.Sleep(20 * time.Second)
		w.stockOut(0, w.vm("c-n-0").Zone)
		w.judge.note(func() { w.judge.expiredAt = append(w.judge.expiredAt, time.Now()) })
		w.cloud.ExpireOperations()
		w.await(time.Minute, "the resend makes a twin", func() bool { return len(w.nodeVMs()) == 2 })
		time.Sleep(9 * time.Second) // until it is made, and before a sync misses it in the list
		w.admin("c-n-0", "power_down")
		w.awaitNoVMs(5 * time.Minute)
	})
}
