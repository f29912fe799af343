package simulation

import (
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestReviewOldResumeFailSparesTheJobsNextRun(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.hosts[0].kill()
		job := w.submit(slurmsim.JobSpec{})
		w.awaitRequeue(resumeTimeout+time.Minute, job)
		w.awaitJob(5*time.Minute, job, slurm.Configuring)
		time.Sleep(5 * time.Second)
		w.hosts[0].start()
		time.Sleep(time.Minute)
		equal(w, "requeues", w.job(job).Restarts, 1)
		equal(w, "state", w.job(job).State, slurm.Running)
	})
}

func TestReviewAdminReasonThatBeginsLikeSlurms(t *testing.T) {
	for _, c := range [][2]string{{"down", "Not responding to ssh, ticket 4711, keep"}, {"drain", "Low RealMemory suspected, ticket 4711"}} {
		t.Run(c[0], func(t *testing.T) {
			simulate(t, oneNodeset(inZoneA), func(w *world) {
				must(t, w.slurm.Admin("update", "nodename=c-n-0", "state="+c[0], "reason="+c[1]))
				time.Sleep(time.Minute)
				equal(w, "still out of use", sidelined(w.node("c-n-0")), true)
			})
		})
	}
}

func TestReviewAdminDrainOfAnInvalidNode(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.set(func(s *switches) { s.invalid = true })
		w.admin("c-n-0", "power_up")
		w.await(time.Minute, "invalid", func() bool { return w.node("c-n-0").Has(slurm.InvalidReg) })
		must(t, w.slurm.Admin("update", "nodename=c-n-0", "state=drain", "reason=do not use"))
		t.Log(w.node("c-n-0").State(), w.node("c-n-0").Reason)
		time.Sleep(5 * time.Minute)
		equal(w, "drained", w.node("c-n-0").Has(slurm.Drain), true)
	})
}

func TestReviewPreemptionBesideAnUnreachableZone(t *testing.T) {
	simulate(t, oneNodeset(`provisioning = "spot"`), func(w *world) {
		job, vm := w.run("c-n-0"), w.vm("c-n-0")
		w.cloud.SetUnreachable(ifElse(vm.Zone == zoneC, zoneB, zoneC), true)
		must(t, w.cloud.Preempt(vm.ID))
		time.Sleep(30 * time.Minute)
		t.Logf("%+v %s", w.job(job).Failures, w.node("c-n-0").State())
		w.contains("AdminComment", w.job(job).AdminComment, "preempted")
		equal(w, "state", w.job(job).State, slurm.Running)
	})
}

func TestReviewFailedNodeReturnsBesideAnUnreachableZone(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.cloud.SetUnreachable(zoneC, true)
		w.failing("bulkInsert", 1, gcesim.Fault{Status: 403, Reason: "quotaExceeded"})
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		w.awaitRequeue(time.Minute, job)
		w.awaitPool(time.Hour, "c-n-0")
	})
}

func TestReviewStaticNodesAvoidAnUnreachableZone(t *testing.T) {
	s := setup{nodesets: "[nodeset.n]\ninstance_template = \"base\"\nsubnetwork = \"fixed\"\nstatic_ips = [\"127.77.1.10-127.77.1.13\"]\nzones = [\"us-central1-a\", \"us-central1-b\"]"}
	simulate(t, s, func(w *world) {
		w.cloud.SetUnreachable(zoneA, true)
		w.awaitProblem(time.Minute, "zone_unreadable")
		job := w.submit(slurmsim.JobSpec{})
		time.Sleep(time.Hour)
		t.Log(w.job(job).Restarts, w.node("c-n-3").State())
		equal(w, "state", w.job(job).State, slurm.Running)
	})
}

func TestReviewOneNodesLeftoverDisk(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.failing("bulkInsert", 1<<30, gcesim.Fault{OperationCode: "RESOURCE_ALREADY_EXISTS", OnlyVMs: []string{"c-n-0"},
			Message: "The resource 'projects/proj/zones/us-central1-a/disks/c-n-0' already exists"})
		job, rested := w.submit(slurmsim.JobSpec{}), false
		within(2*time.Hour, func() bool {
			rested = rested || len(w.slurm.Reservations()) > 0
			return w.job(job).State == slurm.Running
		})
		t.Log("requeues", w.job(job).Restarts)
		equal(w, "rested", rested, false)
		equal(w, "state", w.job(job).State, slurm.Running)
	})
}

func TestReviewOneNodesAddressInUse(t *testing.T) {
	s := setup{nodesets: "[nodeset.n]\ninstance_template = \"base\"\nsubnetwork = \"fixed\"\nstatic_ips = [\"127.77.1.10-127.77.1.13\"]\n" + inZoneA}
	simulate(t, s, func(w *world) {
		w.failing("instances.insert", 1<<30, gcesim.Fault{OperationCode: "IP_IN_USE_BY_ANOTHER_RESOURCE", OnlyVMs: []string{"c-n-0"}})
		job := w.submit(slurmsim.JobSpec{})
		within(time.Hour, func() bool { return w.job(job).State == slurm.Running })
		t.Log("requeues", w.job(job).Restarts)
		equal(w, "state", w.job(job).State, slurm.Running)
	})
}

func TestReviewSlowSlurmStillRepairs(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.set(func(s *switches) {
			s.slurmFault = func(c slurmsim.Command) slurmsim.Fault {
				if text := c.String(); strings.Contains(text, "show node") {
					time.Sleep(11 * time.Second)
				}
				return slurmsim.NoFault
			}
		})
		orphan := w.addVM("c-n-0", zoneA, gcesim.StatusRunning, muteLabel)
		time.Sleep(time.Hour)
		equal(w, "orphan exists", w.exists(orphan), false)
		w.set(func(s *switches) { s.slurmFault = nil })
		time.Sleep(30 * time.Second)
	})
}

func TestReviewSuspendByHandUnderAJob(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.run("c-n-0")
		w.byHand(inbox.Suspend, "c-n-0")
		time.Sleep(5 * time.Second)
	})
}

func TestReviewOversizedJobLongAfterARest(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.stockOut(0, zoneA)
		w.admin("c-n-1", "power_up")
		time.Sleep(2 * time.Hour)
		w.stockOut(2, zoneA)
		w.awaitRequeue(time.Minute, w.submit(slurmsim.JobSpec{Nodes: 5}))
		time.Sleep(2 * time.Second)
		equal(w, "reservations", len(w.slurm.Reservations()), 0)
	})
}

func TestReviewListLagDoesNotDelayAPreemption(t *testing.T) {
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
