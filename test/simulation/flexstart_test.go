package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/report"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const flexStart = inZoneA + "machine_type = \"a3-highgpu-8g\"\nprovisioning = \"flex-start\"\n"

// leftoverMIGs names the instance groups that have no VM, or wait for more, and
// the templates that have no group.
func (w *world) leftoverMIGs() []string {
	left := w.cloud.RegionTemplates()
	for _, g := range w.cloud.MIGs() {
		if left = slices.DeleteFunc(left, func(name string) bool { return name == g.Name }); len(g.Members) == 0 || len(g.Waiting) > 0 {
			left = append(left, "instance group "+g.Name)
		}
	}
	return left
}

func (w *world) awaitNothing(limit time.Duration) {
	w.t.Helper()
	w.await(limit, "nothing remains in the cloud", func() bool {
		return len(w.nodeVMs())+len(w.cloud.MIGs())+len(w.cloud.RegionTemplates()) == 0 && len(w.cloud.Policies()) == 1
	})
}

func (w *world) flexRoom(room int) {
	w.cloud.SetCapacity(gcesim.Pool{Zone: zoneA, Provisioning: gcesim.FlexStart}, room)
}

// queue submits a job that finds no capacity, and returns the group that waits for it.
func (w *world) queue(spec slurmsim.JobSpec) (slurm.JobID, gcesim.MIG) {
	w.t.Helper()
	w.flexRoom(0)
	job := w.submit(spec)
	w.await(2*time.Minute, "the job is told that it is queued", func() bool { return strings.Contains(w.job(job).AdminComment, "queued") })
	return job, w.cloud.MIGs()[0]
}

// awaitComment allows for the pause between two reads of a queue, in which the VMs can come and boot.
func (w *world) awaitComment(job slurm.JobID, text string) {
	w.t.Helper()
	w.await(30*time.Second, "the job is told: "+text, func() bool { return strings.Contains(w.job(job).AdminComment, text) })
}

func (w *world) runsFor(node string) time.Duration {
	vm := w.vm(node)
	return vm.Ends.Sub(vm.Created).Round(time.Minute)
}

func hourOn(nodes string) slurmsim.JobSpec {
	return slurmsim.JobSpec{NodeList: nodes, Exclusive: true, TimeLimit: time.Hour}
}

func TestFlexStartJobWaitsWithoutFailing(t *testing.T) {
	simulate(t, oneNodeset(flexStart), func(w *world) {
		job, _ := w.queue(hourOn("c-n-[0-2]"))
		since := "since " + w.status().Nodesets[0].Queued[0].Since.Local().Format(time.DateTime)
		w.flexRoom(2)
		time.Sleep(2 * time.Hour)
		equal(w, "VMs while only some fit", len(w.nodeVMs()), 0)
		w.contains("comment", w.job(job).AdminComment, since)
		w.contains("status", report.Style{}.Status(w.status(), time.Now()), fmt.Sprintf("c-n-[0-2] for job %d in %s %s", job, zoneA, since))
		w.explain(job.String(), since)
		w.explain("c-n-1", since)
		equal(w, "problems, and resumes that look stuck", len(w.status().Problems)+w.status().Nodesets[0].Resumes.Depth, 0)

		w.flexRoom(3)
		w.awaitJob(3*time.Minute, job, slurm.Running)
		equal(w, "failures", len(w.job(job).Failures), 0)
		equal(w, "run duration", w.runsFor("c-n-0"), 80*time.Minute)
		w.awaitNoComment(job)
		equal(w, "creates", w.counter("vm_creates_total", "flex-start"), 3)
		w.slurm.Cancel(job)
		w.awaitNothing(5 * time.Minute)
		w.judge.verdict()
	})
}

func TestFlexStartJobKeepsItsPlace(t *testing.T) {
	for name, upset := range map[string]func(*host){
		"restart":    (*host).kill,
		"state lost": func(h *host) { h.loseState(false) },
		"VMs come while the daemon is down": func(h *host) {
			h.kill()
			h.w.flexRoom(2)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneNodeset(flexStart), func(w *world) {
				job, group := w.queue(hourOn("c-n-[0-1]"))
				upset(w.hosts[0])
				time.Sleep(5 * time.Minute)
				w.hosts[0].start()
				time.Sleep(10 * time.Minute)
				w.flexRoom(2)
				w.awaitJob(3*time.Minute, job, slurm.Running)
				equal(w, "group", w.vm("c-n-1").MIG, group.Name)
				equal(w, "groups", len(w.cloud.MIGs()), 1)
				w.awaitNoComment(job)
				equal(w, "failures", len(w.job(job).Failures), 0)
				w.slurm.Cancel(job)
				w.judge.verdict()
			})
		})
	}
}

func TestCancelledFlexStartJobLeavesNothing(t *testing.T) {
	for _, down := range []bool{false, true} {
		t.Run(fmt.Sprint("daemon down: ", down), func(t *testing.T) {
			simulate(t, oneNodeset(flexStart), func(w *world) {
				job, _ := w.queue(hourOn("c-n-[0-1]"))
				if down {
					w.hosts[0].loseState(false)
				}
				w.slurm.Cancel(job)
				if down {
					w.hosts[0].start()
				}
				w.awaitNothing(3 * time.Minute)
				w.awaitPool(3*time.Minute, "c-n-1")
				equal(w, "problems", len(w.status().Problems), 0)
			})
		})
	}
}

func TestOneNodeJobsQueueSingly(t *testing.T) {
	simulate(t, oneNodeset(flexStart), func(w *world) {
		w.flexRoom(2)
		for range 3 {
			w.submit(slurmsim.JobSpec{Exclusive: true, TimeLimit: time.Hour})
		}
		time.Sleep(3 * time.Minute)
		equal(w, "VMs", len(w.nodeVMs()), 2)
	})
}

func TestFlexStartAsARung(t *testing.T) {
	const machine = inZoneA + "machine_type = \"a3-highgpu-8g\"\n"
	t.Run("after Spot", func(t *testing.T) {
		simulate(t, oneNodeset(machine+`provisioning = "spot"`+"\n"+`fallback = [{ provisioning = "flex-start" }]`), func(w *world) {
			w.noSpot()
			job, _ := w.queue(hourOn("c-n-[0-1]"))
			w.flexRoom(2)
			w.awaitJob(3*time.Minute, job, slurm.Running)
			equal(w, "failures", len(w.job(job).Failures), 0)
		})
	})
	t.Run("before on-demand", func(t *testing.T) {
		simulate(t, oneNodeset(flexStart+"flex_start.max_wait = \"30m\"\n"+`fallback = [{ provisioning = "standard" }]`), func(w *world) {
			job, _ := w.queue(hourOn("c-n-[0-1]"))
			time.Sleep(25 * time.Minute)
			equal(w, "VMs within max_wait", len(w.nodeVMs()), 0)
			w.awaitJob(10*time.Minute, job, slurm.Running)
			equal(w, "failures, and groups", len(w.job(job).Failures)+len(w.cloud.MIGs()), 0)
			w.awaitNoComment(job)
		})
	})
	t.Run("passed over for a job that is too long", func(t *testing.T) {
		simulate(t, oneNodeset(flexStart+"flex_start.run_duration = \"30m\"\n"+`fallback = [{ provisioning = "standard" }]`), func(w *world) {
			w.awaitJob(time.Minute, w.submit(hourOn("c-n-0")), slurm.Running)
			equal(w, "end", w.vm("c-n-0").Ends, time.Time{})
		})
	})
}

func TestWaitThatRunsOutRestsNothing(t *testing.T) {
	simulate(t, oneNodeset(flexStart+`flex_start.max_wait = "10m"`), func(w *world) {
		job, _ := w.queue(hourOn("c-n-[0-1]"))
		w.contains("comment", w.awaitRequeue(15*time.Minute, job), "queued")
		time.Sleep(2 * time.Hour)
		equal(w, "rests", w.counter("rests_total")+w.counter("breaker_trips_total"), 0)
		w.flexRoom(2)
		w.awaitJob(10*time.Minute, job, slurm.Running)
	})
}

func TestJobLongerThanTheRunDurationIsHeld(t *testing.T) {
	simulate(t, oneNodeset(flexStart+`flex_start.run_duration = "30m"`), func(w *world) {
		job := w.submit(hourOn("c-n-[0-1]"))
		w.contains("comment", w.awaitRequeue(time.Minute, job), "lower its time limit")
		w.await(5*time.Minute, "the job is held", func() bool { return w.job(job).Held })
		w.explain(job.String(), "lower the job's time limit")
		equal(w, "groups made", w.cloud.Counts()["instanceGroupManagers.insert"], 0)
	})
}

func TestNoJobOutlastsItsVM(t *testing.T) {
	s := oneNodeset(flexStart + `flex_start.run_duration = "2h"`)
	s.slurm.SuspendTime = 3 * time.Hour
	simulate(t, s, func(w *world) {
		unlimited := w.submit(slurmsim.JobSpec{NodeList: "c-n-0", Duration: 80 * time.Minute})
		w.awaitJob(3*time.Minute, unlimited, slurm.Running)
		if limit := w.job(unlimited).Spec.TimeLimit; limit < 95*time.Minute || limit > 2*time.Hour-5*time.Minute {
			t.Errorf("a job without a time limit got %s", limit)
		}
		first := w.vm("c-n-0")
		w.awaitJob(2*time.Hour, unlimited, slurmsim.Completed)

		short, long := hourOn("c-n-0"), hourOn("c-n-0")
		short.TimeLimit, short.Duration = 10*time.Minute, time.Minute
		w.awaitJob(2*time.Minute, w.submit(short), slurmsim.Completed)
		job := w.submit(long)
		w.awaitJob(time.Hour, job, slurm.Running)
		equal(w, "the long job has the old VM", w.exists(first), false)
		equal(w, "failures", len(w.job(job).Failures)+w.counter("node_losses_total"), 0)
	})
}

func TestLimitGivenLateCountsWhatTheJobHasRun(t *testing.T) {
	simulate(t, oneNodeset(flexStart+`flex_start.run_duration = "10h"`), func(w *world) {
		job := w.submit(hourOn("c-n-0"))
		w.awaitJob(3*time.Minute, job, slurm.Running)
		w.hosts[0].kill()
		must(t, w.slurm.Admin("update", "jobid="+job.String(), "timelimit=0"))
		time.Sleep(6 * time.Hour)
		w.hosts[0].start()
		w.await(2*time.Minute, "a time limit", func() bool { return w.job(job).Spec.TimeLimit > 0 })
		if spare := w.vm("c-n-0").Ends.Sub(w.job(job).Started.Add(w.job(job).Spec.TimeLimit)); spare < 4*time.Minute || spare > 7*time.Minute {
			t.Errorf("the job ends %s before its VM", spare)
		}
	})
}

func TestLimitThatWasGivenLeavesTimeToBoot(t *testing.T) {
	simulate(t, oneNodeset(flexStart+"labels = { "+muteLabel+" = \"true\" }"), func(w *world) {
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		w.await(2*time.Minute, "a time limit", func() bool { return w.job(job).Spec.TimeLimit > 0 })
		w.hosts[0].kill() // and with it the memory of whose limit that is
		w.hosts[0].start()
		time.Sleep(12 * time.Minute)
		equal(w, "failures", len(w.job(job).Failures), 0)
	})
}

func TestJobWithoutALimitGetsNoShortOrder(t *testing.T) {
	simulate(t, oneNodeset(flexStart), func(w *world) {
		w.queue(slurmsim.JobSpec{NodeList: "c-n-0", TimeLimit: 10 * time.Minute})
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		time.Sleep(2 * time.Minute)
		equal(w, "the job that shares the node", w.job(job).State, slurm.Configuring)
		w.flexRoom(1)
		w.awaitJob(3*time.Minute, job, slurm.Running)
		equal(w, "run duration", w.runsFor("c-n-0"), 7*24*time.Hour)
	})
}

func TestQueueDoesNotExcuseASlowBoot(t *testing.T) {
	simulate(t, oneNodeset(flexStart+"labels = { "+muteLabel+" = \"true\" }"), func(w *world) {
		w.contains("comment", w.awaitRequeue(20*time.Minute, w.submit(hourOn("c-n-0"))), "did not register within 15m")
	})
}

// Counted from when the VM was found, the limit could end after ResumeTimeout, and the job untold.
func TestLostRecordsDoNotPutOffTheBootLimit(t *testing.T) {
	simulate(t, oneNodeset(flexStart+"labels = { "+muteLabel+" = \"true\" }"), func(w *world) {
		job := w.submit(hourOn("c-n-0"))
		time.Sleep(6 * time.Minute)
		w.hosts[0].loseState(false)
		w.hosts[0].start()
		w.contains("comment", w.awaitRequeue(11*time.Minute, job), "did not register within 15m")
	})
}

func TestPlainClusterMakesNoCallForGroups(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.slurm.Cancel(w.run("c-n-[0-3]"))
		w.awaitNoVMs(5 * time.Minute)
		for method := range w.cloud.Counts() {
			if strings.HasPrefix(method, "instanceGroup") || method == "regionInstanceTemplates.list" {
				t.Errorf("called %s", method)
			}
		}
	})
}

func TestNewsOfAQueueLeavesAFailedJobsReason(t *testing.T) {
	for reason, upset := range map[string]func(*world){
		"so it is held": func(w *world) { must(t, w.cloud.SetQuota(project, region, gcesim.QuotaCPUs, 1)) },
		"stockout":      func(w *world) { w.cloud.SetCapacity(gcesim.Pool{Zone: zoneB}, 0) },
	} {
		t.Run(reason, func(t *testing.T) {
			simulate(t, oneNodeset(flexStart+"[nodeset.plain]\ninstance_template = \"base\"\nmax_nodes = 1\nzones = [\"us-central1-b\"]"), func(w *world) {
				other, _ := w.queue(slurmsim.JobSpec{NodeList: "c-n-0", TimeLimit: time.Hour})
				w.failing("bulkInsert", 1, gcesim.Fault{Delay: 20 * time.Second}) // so that a sync sees both jobs wait
				upset(w)
				job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0,c-plain-0", TimeLimit: time.Hour})
				w.contains("comment", w.awaitRequeue(time.Minute, job), reason)
				must(t, w.cloud.SetQuota(project, region, gcesim.QuotaCPUs, gcesim.Unlimited))
				w.flexRoom(1)
				w.awaitJob(2*time.Minute, other, slurm.Running)
				w.contains("comment once the other's VM has come", w.job(job).AdminComment, reason)
			})
		})
	}
}

func TestDuplicateDoesNotExcuseASlowBoot(t *testing.T) {
	for _, stateLost := range []bool{false, true} {
		simulate(t, oneNodeset(flexStart+"labels = { "+muteLabel+" = \"true\" }"), func(w *world) {
			job := w.submit(hourOn("c-n-0"))
			time.Sleep(time.Minute)
			w.judge.plant(w.addVM("c-n-0", zoneB, gcesim.StatusRunning, muteLabel))
			if stateLost {
				w.hosts[0].loseState(false)
				w.hosts[0].start()
			}
			w.contains("comment", w.awaitRequeue(20*time.Minute, job), "did not register within 15m")
		})
	}
}

// The group that could not be deleted brings its VM after the search that found none.
func TestVMOfAQueueThatWasGivenUpKeepsItsJob(t *testing.T) {
	const shortWait = flexStart + "flex_start.max_wait = \"90s\"\n"
	simulate(t, oneNodeset(shortWait), func(w *world) {
		job, _ := w.queue(slurmsim.JobSpec{NodeList: "c-n-0"})
		w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
			down := strings.HasSuffix(r.Method, ".delete") || strings.HasSuffix(r.Method, ".cancel")
			return ifElse(down, gcesim.Fault{Status: 503, Reason: "backendError"}, gcesim.Fault{})
		})
		// The next order waits for another job's node, whose old VM cannot be deleted.
		w.addVM("c-n-1", zoneA, gcesim.StatusTerminated)
		w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-1]"})
		w.await(3*time.Minute, "the queue is given up", func() bool { return w.logged("no flex-start capacity came") })
		time.Sleep(5 * time.Second)
		w.failing("", 1<<20, gcesim.Fault{Status: 503, Reason: "backendError"}) // so that no list shows it
		w.flexRoom(gcesim.Unlimited)
		w.keepsRunning(job)
	})
}

func TestJobIsNotBlamedForTheTimeLimitOfOneThatSharesItsNodes(t *testing.T) {
	simulate(t, oneNodeset(flexStart), func(w *world) {
		fits, _ := w.queue(slurmsim.JobSpec{NodeList: "c-n-0", CPUs: 1, TimeLimit: time.Hour})
		tooLong := w.submit(slurmsim.JobSpec{NodeList: "c-n-0", CPUs: 1, TimeLimit: 8 * 24 * time.Hour})
		w.contains("its comment", w.awaitRequeue(2*time.Minute, tooLong), "lower its time limit")
		w.contains("the other's", w.awaitRequeue(time.Minute, fits), "another job on its nodes")
		w.explain(fits.String(), "one of the jobs")
	})
}
