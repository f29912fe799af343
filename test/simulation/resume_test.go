package simulation

import (
	"fmt"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestJobGetsVMsAndTheyGo(t *testing.T) {
	simulate(t, oneNodeset("labels = { team = \"ml\" }\nmetadata = { key = \"value\" }"), func(w *world) {
		job := w.submit(slurmsim.JobSpec{Nodes: 3, Duration: 10 * time.Second})
		w.awaitJob(30*time.Second, job, slurm.Running)
		equal(w, "create calls", w.creates(), 1)
		for _, vm := range w.nodeVMs() {
			equal(w, "zone", vm.Zone, w.vm("c-n-0").Zone)
			equal(w, "labels", vm.Labels["team"]+" "+vm.Labels["slurm_nodeset"], "ml n")
			equal(w, "metadata", vm.Metadata["key"]+" "+vm.Metadata["startup-script"], "value join")
		}
		w.awaitNoVMs(suspendTime + 30*time.Second)
		w.awaitPool(time.Second, "c-n-0") // and not after SuspendTimeout
		equal(w, "resumes", w.counter("node_resumes_total", "n", "ok"), 3)
		equal(w, "suspends", w.counter("node_suspends_total", "n", "ok"), 3)
	})
}

func TestResumeLeavesAtOnceWithoutReadingTheCloud(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		requests, sent := w.failing(".", 0, gcesim.Fault{}), time.Now()
		w.byHand(inbox.Resume, "c-n-[0-4]")
		w.await(time.Second, "a request", func() bool { return len(requests()) > 0 })
		equal(w, "first request", requests()[0].Method, "regionInstances.bulkInsert")
		equal(w, "virtual time until it left", requests()[0].Time.Sub(sent).Truncate(time.Millisecond), 0)
	})
}

func TestSmallJobsShareCallsAndTakeWhatThereIs(t *testing.T) {
	simulate(t, setup{nodesets: "[nodeset.n]\ninstance_template = \"base\"\nmax_nodes = 500\n" + inZoneA}, func(w *world) {
		w.stockOut(320, zoneA)
		for range 500 {
			w.submit(slurmsim.JobSpec{Exclusive: true})
		}
		time.Sleep(40 * time.Second)
		running, told := 0, 0
		for _, job := range w.slurm.Jobs() {
			running += ifElse(job.State == slurm.Running, 1, 0)
			told += ifElse(job.State == slurm.Pending && job.AdminComment != "", 1, 0)
		}
		equal(w, "running and told", fmt.Sprint(running, told), "320 180")
		equal(w, "create calls", w.creates(), 2)
		equal(w, "stockouts", w.counter("node_resumes_total", "stockout"), 180)
	})
}

func TestHooksThatQueueUpAreMerged(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		for i := range 10 {
			w.byHand(inbox.Resume, fmt.Sprint("c-n-", i))
			time.Sleep(time.Millisecond)
		}
		w.await(15*time.Second, "ten VMs", func() bool { return len(w.nodeVMs()) == 10 })
		equal(w, "create calls", w.creates(), 2)
	})
}

func TestLargeJobGoesInChunks(t *testing.T) {
	simulate(t, setup{nodesets: "[nodeset.n]\ninstance_template = \"base\"\nmax_nodes = 5001\n" + inZoneA}, func(w *world) {
		calls := w.failing("bulkInsert", 0, gcesim.Fault{})
		w.set(func(s *switches) { s.mute = true })
		w.submit(slurmsim.JobSpec{Nodes: 5001})
		w.await(5*time.Second, "two calls", func() bool { return len(calls()) == 2 })
		equal(w, "the larger call", max(len(calls()[0].Names), len(calls()[1].Names)), 5000)
	})
}

func TestStockoutFailsTheJobAtOnce(t *testing.T) {
	for _, shortage := range []gcesim.Shortage{gcesim.ShortageRollsBack, gcesim.ShortageInOperation, gcesim.ShortageInReply} {
		s := oneNodeset(inZoneA)
		s.cloud.Shortage, s.cloud.OmitBulkCause = shortage, shortage == gcesim.ShortageRollsBack
		simulate(t, s, func(w *world) {
			w.stockOut(2, zoneA)
			job := w.submit(slurmsim.JobSpec{Nodes: 3})
			w.contains("AdminComment", w.awaitRequeue(30*time.Second, job), "slurm-gcpd: stockout: ")
			w.awaitPool(3*time.Second, "c-n-0")
			equal(w, "VMs of half a job", len(w.nodeVMs()), 0)
			equal(w, "reservations after one oversized job", len(w.slurm.Reservations()), 0)
			w.stockOut(gcesim.Unlimited, zoneA)
			w.awaitJob(3*time.Minute, job, slurm.Running)
		})
	}
}

const secondNodeset = "[nodeset.m]\ninstance_template = \"base\"\nmax_nodes = 2\nzones = [\"us-central1-b\"]\n"

func TestJobOverTwoCallsIsRolledBackSparingSharedNodes(t *testing.T) {
	simulate(t, oneNodeset(inZoneA+secondNodeset), func(w *world) {
		w.stockOut(0, zoneB)
		wide := w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-1],c-m-0"})
		small := w.submit(slurmsim.JobSpec{NodeList: "c-n-1"})
		w.contains("AdminComment", w.awaitRequeue(30*time.Second, wide), "stockout")
		w.awaitPool(time.Minute, "c-n-0")
		w.awaitJob(time.Second, small, slurm.Running)
		equal(w, "requeues of the other job", w.job(small).Restarts, 0)
		equal(w, "VMs", len(w.nodeVMs()), 1)
	})
}

func TestSharedNodeOutlivesTheJobThatDoesNotFit(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.stockOut(1, zoneA)
		wide := w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-2]"})
		small := w.submit(slurmsim.JobSpec{NodeList: "c-n-1"})
		w.awaitRequeue(time.Minute, wide)
		w.awaitJob(time.Minute, small, slurm.Running)
		equal(w, "requeues of the small job", w.job(small).Restarts, 0)
	})
}

func TestUnknownNodeFailsAlone(t *testing.T) {
	s := oneNodeset("")
	s.slurm.Nodes = []slurmsim.NodeSpec{{Names: "stray0"}}
	simulate(t, s, func(w *world) {
		stray, known := w.submit(slurmsim.JobSpec{NodeList: "stray0"}), w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		w.contains("AdminComment", w.awaitRequeue(3*time.Second, stray), "unknown_node")
		w.awaitJob(time.Minute, known, slurm.Running)
	})
}

func TestHookRunByHandKillsNoJob(t *testing.T) {
	s := oneNodeset("")
	s.slurm.Nodes, s.slurm.SuspendExcNodes = []slurmsim.NodeSpec{{Names: "site0", Static: true}}, "site0"
	simulate(t, s, func(w *world) {
		ours, theirs := w.run("c-n-0"), w.run("site0")
		vm := w.vm("c-n-0")
		w.byHand(inbox.Resume, "c-n-0,site0")
		time.Sleep(5 * time.Minute)
		equal(w, "VM stays", w.exists(vm), true)
		equal(w, "requeues", w.job(ours).Restarts+w.job(theirs).Restarts, 0)
	})
}

func TestResumeDuringDeleteWaitsForIt(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.slurm.Cancel(w.run("c-n-0"))
		old := w.vm("c-n-0")
		w.admin("c-n-0", "power_down_force")
		w.await(3*time.Second, "the delete", func() bool { return !w.exists(old) })
		w.admin("c-n-0", "resume")
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		w.awaitJob(45*time.Second, job, slurm.Running)
		equal(w, "VMs", len(w.nodeVMs()), 1)
		equal(w, "requeues", w.job(job).Restarts, 0)
	})
}

func TestSuspendDuringCreateDeletesAfterIt(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.admin("c-n-0", "power_up")
		w.await(3*time.Second, "the create", func() bool { return w.creates() == 1 })
		w.admin("c-n-0", "power_down_force")
		w.awaitPool(30*time.Second, "c-n-0")
		equal(w, "VMs", len(w.nodeVMs()), 0)
	})
}

func TestRepeatedResume(t *testing.T) {
	for name, c := range map[string]struct {
		after   time.Duration
		creates int
	}{"during the create": {3 * time.Second, 1}, "after the boot, which Slurm then refuses": {12 * time.Second, 2}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneNodeset(""), func(w *world) {
				job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
				time.Sleep(c.after)
				w.admin("c-n-0", "power_up")
				w.awaitJob(2*time.Minute, job, slurm.Running)
				equal(w, "create calls", w.creates(), c.creates)
				equal(w, "requeues", w.job(job).Restarts, 0)
			})
		})
	}
}

func TestJobIsToldIfAFreshBootComesTooLate(t *testing.T) {
	s := oneNodeset("")
	s.cloud = gcesim.Options{InsertDuration: 8 * time.Second, DeleteDuration: resumeTimeout}
	simulate(t, s, func(w *world) {
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0", NoRequeue: true})
		time.Sleep(12 * time.Second)
		w.admin("c-n-0", "power_up")
		w.contains("the comment when it loses the node", w.awaitRequeue(resumeTimeout+15*time.Second, job), "timeout")
		equal(w, "it has ended", w.job(job).Ended(), false)
	})
}

func TestResumeOntoOurOwnVMBootsAfresh(t *testing.T) {
	for _, status := range []gcesim.Status{gcesim.StatusRunning, gcesim.StatusTerminated, gcesim.StatusSuspended} {
		for _, seen := range []time.Duration{0, 20 * time.Second} {
			simulate(t, oneNodeset(inZoneA), func(w *world) {
				old := w.addVM("c-n-0", zoneA, status, muteLabel)
				time.Sleep(seen)
				job := w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-1]"})
				w.awaitJob(90*time.Second, job, slurm.Running)
				equal(w, "the old VM exists", w.exists(old), false)
				equal(w, "requeues", w.job(job).Restarts, 0)
			})
		}
	}
}

func TestStrangersVMFailsTheNodeUntilItGoes(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		stranger, err := w.addStranger("c-n-0", zoneA, map[string]string{})
		must(t, err)
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		w.contains("AdminComment", w.awaitRequeue(30*time.Second, job), "name_taken")
		equal(w, "nodes reported", w.awaitProblem(time.Minute, "name_taken").Nodes, "c-n-0")
		time.Sleep(10 * time.Minute)
		equal(w, "requeues", w.job(job).Restarts, 1)
		must(t, w.cloud.Remove(stranger.ID))
		w.awaitJob(2*time.Minute, job, slurm.Running)
	})
}

func TestMissingTemplateFailsAtOnce(t *testing.T) {
	simulate(t, setup{nodesets: "[nodeset.n]\ninstance_template = \"nosuch\"\nmax_nodes = 1"}, func(w *world) {
		w.contains("AdminComment", w.awaitRequeue(5*time.Second, w.submit(slurmsim.JobSpec{})), "instanceTemplates/nosuch")
		w.awaitProblem(time.Second, "template_unreadable")
	})
}

func TestResumeWithoutHookOrJobData(t *testing.T) {
	for _, fault := range []switches{{loseHooks: true}, {loseJobData: true}} {
		simulate(t, oneNodeset(""), func(w *world) {
			w.set(func(s *switches) { *s = fault })
			w.awaitJob(45*time.Second, w.submit(slurmsim.JobSpec{Nodes: 2, Duration: time.Second}), slurmsim.Completed)
			w.awaitNoVMs(4 * time.Minute)
			w.awaitPool(time.Minute, "c-n-0")
		})
	}
}

func TestSuspendByHandUnderAJob(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.run("c-n-0")
		w.byHand(inbox.Suspend, "c-n-0")
		time.Sleep(time.Minute)
		equal(w, "VMs", len(w.nodeVMs()), 1)
	})
}

func TestJobIsToldInTimeThoughItsVMWasSwapped(t *testing.T) {
	for name, lose := range map[string]func(*gcesim.Cloud, uint64) error{"removed": (*gcesim.Cloud).Remove, "stopped": (*gcesim.Cloud).Stop} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneNodeset(""), func(w *world) {
				w.stockOut(0, zoneB, zoneC)
				w.set(func(s *switches) { s.mute = true })
				job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0", NoRequeue: true})
				time.Sleep(40 * time.Second)
				must(t, lose(w.cloud, w.vm("c-n-0").ID))
				w.judge.plant(w.addVM("c-n-0", zoneB, gcesim.StatusRunning))
				w.contains("the comment when it loses the node", w.awaitRequeue(resumeTimeout, job), "slurm-gcpd: ")
				equal(w, "it has ended", w.job(job).Ended(), false)
			})
		})
	}
}
