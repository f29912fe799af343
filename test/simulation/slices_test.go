package simulation

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const firstSlice = "c-n-[0-3]"

// twoSlices is c-n-[0-3] and c-n-[4-7].
func twoSlices(more string) setup {
	return setup{nodesets: "[nodeset.n]\ninstance_template = \"base\"\nmax_nodes = 8\nmachine_type = \"ct6e-standard-4t\"\nplacement.tpu_topology = \"4x4\"\n" + inZoneA + more}
}

// slices lists each instance group's shape and members.
func (w *world) slices() (text string) {
	for _, g := range w.cloud.MIGs() {
		text += fmt.Sprint(g.Topology, g.Members)
	}
	return text
}

func TestSliceComesAndGoesWhole(t *testing.T) {
	for name, more := range map[string]string{
		"on demand":  "",
		"Spot":       `provisioning = "spot"`,
		"flex-start": `provisioning = "flex-start"`,
		"reserved":   `reservation = "r"`,
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, twoSlices(""), func(w *world) {
				must(t, w.cloud.AddReservation(gcesim.Reservation{Project: project, Zone: zoneA, Name: "r", Count: 16, TPUFamily: "VM_FAMILY_CLOUD_TPU_LITE_POD_SLICE_CT6E"}))
				must(t, w.reconfigure(twoSlices(more).nodesets))
				job := w.submit(hourOn(firstSlice))
				w.awaitJob(2*time.Minute, job, slurm.Running)
				equal(w, "slices", w.slices(), "4x4[c-n-0 c-n-1 c-n-2 c-n-3]")
				equal(w, "reserved", w.vm("c-n-3").Reservation != "", name == "reserved")
				equal(w, "Spot", w.vm("c-n-3").Scheduling.Provisioning == gcesim.Spot, name == "Spot")
				w.slurm.Cancel(job)
				w.awaitNothing(5 * time.Minute)
				w.judge.verdict()
			})
		})
	}
}

func TestOneHostBringsAndKeepsItsSlice(t *testing.T) {
	simulate(t, twoSlices(""), func(w *world) {
		job := w.submit(hourOn("c-n-5"))
		w.awaitJob(2*time.Minute, job, slurm.Running)
		time.Sleep(10 * suspendTime)
		equal(w, "slices", w.slices(), "4x4[c-n-4 c-n-5 c-n-6 c-n-7]")
		other := w.submit(hourOn("c-n-7"))
		w.awaitJob(2*time.Second, other, slurm.Running)
		w.slurm.Cancel(job)
		w.slurm.Cancel(other)
		time.Sleep(suspendTime - 5*time.Second)
		equal(w, "VMs within SuspendTime", len(w.nodeVMs()), 4)
		w.awaitNothing(3 * time.Minute)
	})
}

func TestJobCancelledAfterARestartWithdrawsItsWholeSlice(t *testing.T) {
	simulate(t, twoSlices(`provisioning = "flex-start"`), func(w *world) {
		job, _ := w.queue(hourOn("c-n-1"))
		w.hosts[0].kill()
		w.hosts[0].start()
		time.Sleep(5 * time.Minute)
		w.slurm.Cancel(job)
		w.awaitNothing(3 * time.Minute)
		w.awaitPool(3*time.Minute, "c-n-3")
	})
}

func TestJobAcrossSlicesGetsAllOrNone(t *testing.T) {
	simulate(t, twoSlices(""), func(w *world) {
		w.stockOut(6, zoneA)
		job := w.submit(hourOn("c-n-[0-7]"))
		w.contains("comment", w.awaitRequeue(3*time.Minute, job), "stockout")
		w.awaitNothing(3 * time.Minute)
		w.stockOut(8, zoneA)
		w.awaitJob(20*time.Minute, job, slurm.Running)
		equal(w, "groups", len(w.cloud.MIGs()), 2)
	})
}

func TestLosingAHostRequeuesTheJobOnce(t *testing.T) {
	for name, lose := range map[string]func(*world, uint64) error{
		"preempted":  func(w *world, id uint64) error { return w.cloud.Preempt(id) },
		"removed":    func(w *world, id uint64) error { return w.cloud.Remove(id) },
		"host error": func(w *world, id uint64) error { return w.cloud.HostError(id, 10*time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, twoSlices(`provisioning = "spot"`), func(w *world) {
				job, survivor := w.run(firstSlice), w.vm("c-n-0")
				must(t, lose(w, w.vm("c-n-2").ID))
				w.awaitRequeue(2*time.Minute, job)
				w.awaitJob(10*time.Minute, job, slurm.Running)
				equal(w, "failures", len(w.job(job).Failures), 1)
				equal(w, "an old host remains", w.exists(survivor), false)
				equal(w, "slices", w.slices(), "4x4[c-n-0 c-n-1 c-n-2 c-n-3]")
				w.slurm.Cancel(job)
				w.judge.verdict()
			})
		})
	}
}

func TestPoweringDownOneHostSparesTheJobsOfOthers(t *testing.T) {
	simulate(t, twoSlices(""), func(w *world) {
		job := w.run("c-n-0")
		w.admin("c-n-3", "power_down")
		time.Sleep(10 * time.Minute)
		equal(w, "VMs", len(w.nodeVMs()), 4)
		next := w.submit(slurmsim.JobSpec{Exclusive: true})
		w.awaitJob(2*time.Minute, next, slurm.Running)
		equal(w, "the next job's node", w.job(next).Nodes[0], "c-n-4")
		equal(w, "failures", len(w.job(job).Failures), 0)
		w.slurm.Cancel(job)
		w.slurm.Cancel(next)
		w.judge.verdict()
	})
}

func TestDrainedHostClosesItsSlice(t *testing.T) {
	simulate(t, twoSlices(""), func(w *world) {
		must(t, w.slurm.Admin("update", "nodename=c-n-1", "state=drain", "reason=do not use"))
		time.Sleep(time.Minute)
		job := w.submit(slurmsim.JobSpec{Nodes: 2})
		w.awaitJob(2*time.Minute, job, slurm.Running)
		equal(w, "slices", w.slices(), "4x4[c-n-4 c-n-5 c-n-6 c-n-7]")
		w.admin("c-n-1", "resume")
		w.awaitJob(3*time.Minute, w.submit(hourOn(firstSlice)), slurm.Running)
	})
}

func TestHeldHostHoldsItsSlice(t *testing.T) {
	simulate(t, twoSlices(""), func(w *world) {
		job := w.run(firstSlice)
		must(t, errOf(w.daemon().Hold(w.t.Context(), control.Hold{Nodes: "c-n-1", Keep: true})))
		w.slurm.Cancel(job)
		time.Sleep(20 * time.Minute)
		equal(w, "VMs", len(w.nodeVMs()), 4)
		must(t, errOf(w.daemon().Hold(w.t.Context(), control.Hold{Nodes: "c-n-1"})))
		w.judge.verdict()
	})
}

func TestHoldOfASliceCanPassToAnotherHost(t *testing.T) {
	simulate(t, twoSlices(""), func(w *world) {
		job := w.run(firstSlice)
		must(t, w.holdVM("c-n-1", true))
		w.slurm.Cancel(job)
		time.Sleep(20 * time.Minute)
		must(t, w.holdVM("c-n-2", true))
		must(t, w.holdVM("c-n-1", false))
		time.Sleep(20 * time.Minute)
		equal(w, "VMs", len(w.nodeVMs()), 4)
		must(t, w.holdVM("c-n-2", false))
		w.judge.verdict()
	})
}

func TestHoldOfAHostOfAHeldSliceCanBeReleasedAtOnce(t *testing.T) {
	simulate(t, twoSlices(""), func(w *world) {
		w.run(firstSlice)
		must(t, w.holdVM("c-n-1", true))
		time.Sleep(time.Minute)
		must(t, w.holdVM("c-n-2", true))
		must(t, w.holdVM("c-n-2", false))
		equal(w, "it is still labelled", isHeld(w.vm("c-n-2")), false)
	})
}

func TestRolloutReplacesWholeSlices(t *testing.T) {
	simulate(t, twoSlices("min_nodes = 8"), func(w *world) {
		w.await(5*time.Minute, "all are up", func() bool { return w.status().Nodesets[0].Nodes[control.Up] == 8 })
		old := w.nodeVMs()
		must(t, w.reconfigure(twoSlices("min_nodes = 8\nreplace_trigger = \"new\"").nodesets))
		w.await(30*time.Minute, "all are replaced", func() bool {
			up := w.status().Nodesets[0].Nodes[control.Up]
			if up < 4 {
				t.Fatalf("only %d hosts are up", up)
			}
			return up == 8 && w.remaining(old) == 0
		})
		w.judge.verdict()
	})
}

func TestSliceThatDoesNotBootIsOneStrike(t *testing.T) {
	simulate(t, twoSlices("labels = { "+muteLabel+" = \"true\" }"), func(w *world) {
		job := w.submit(hourOn(firstSlice))
		w.awaitRequeue(20*time.Minute, job)
		w.slurm.Cancel(job)
		w.awaitNothing(5 * time.Minute)
		equal(w, "breaker", w.status().Nodesets[0].Breaker, false)
	})
}

func TestLoneVMServesNoHostOfASlice(t *testing.T) {
	simulate(t, twoSlices(""), func(w *world) {
		w.hosts[0].kill()
		job := w.submit(hourOn("c-n-0"))
		time.Sleep(5 * time.Second)
		w.judge.plant(w.addVM("c-n-0", zoneA, gcesim.StatusRunning, muteLabel))
		w.hosts[0].start()
		w.awaitJob(2*time.Minute, job, slurm.Running)
		equal(w, "slices", w.slices(), "4x4[c-n-0 c-n-1 c-n-2 c-n-3]")
	})
}

func TestJobThatASliceNeverFitsIsToldOfItsHold(t *testing.T) {
	simulate(t, twoSlices(""), func(w *world) {
		must(t, w.cloud.SetQuota(project, region, gcesim.QuotaCPUs, 14))
		// A host with two jobs is tried again for the second, so the other hosts fail first.
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-3"})
		w.submit(slurmsim.JobSpec{NodeList: "c-n-3"})
		w.await(time.Minute, "a hold", func() bool { return w.job(job).Held })
		w.contains("comment", w.job(job).AdminComment, "quota: job 1 needs")
	})
}

func TestFailedResumeOfAHostSparesAStrandedOne(t *testing.T) {
	simulate(t, twoSlices(""), func(w *world) {
		ending, stays := w.run("c-n-0"), w.run("c-n-1")
		w.run("c-n-2")
		w.slurm.Rewind("c-n-0")
		w.slurm.Rewind("c-n-1")
		time.Sleep(oneSync)
		w.slurm.Cancel(ending)
		w.keepsRunning(stays)
	})
}

func TestNoHostIsWorkedOnBesideAStrandedOne(t *testing.T) {
	simulate(t, twoSlices(`maintenance = "start-early"`), func(w *world) {
		job := w.run("c-n-0")
		w.slurm.Rewind("c-n-0")
		time.Sleep(oneSync)
		w.announce("c-n-2", 24*time.Hour)
		w.keepsRunning(job)
	})
}

func TestSliceThatHasLostAHostFailsUnderAStrandedJob(t *testing.T) {
	simulate(t, twoSlices(""), func(w *world) {
		job := w.run("c-n-0")
		w.hosts[0].kill()
		must(t, w.cloud.HostError(w.vm("c-n-2").ID, 10*time.Minute))
		w.slurm.Rewind("c-n-0")
		w.admin("c-n-0", "power_up")
		time.Sleep(5 * time.Second)
		w.hosts[0].start()
		w.contains("the comment", w.awaitRequeue(2*time.Minute, job), "c-n-2, of the same slice")
		w.slurm.Cancel(job)
	})
}

func TestSliceThatLostAHostDuringAnOutageFailsAfterIt(t *testing.T) {
	simulate(t, twoSlices(""), func(w *world) {
		job := w.run("c-n-0")
		time.Sleep(oneSync)
		must(t, w.cloud.Remove(w.vm("c-n-2").ID))
		time.Sleep(time.Millisecond)
		w.hosts[0].kill()
		time.Sleep(6 * time.Minute)
		w.hosts[0].start()
		w.contains("the comment", w.awaitRequeue(2*time.Minute, job), "c-n-2, of the same slice")
		w.slurm.Cancel(job)
	})
}

func TestSliceThatComesWhileItsGroupWaitsToBeDeletedKeepsItsJob(t *testing.T) {
	simulate(t, twoSlices(""), func(w *world) {
		w.cloud.SetCapacity(gcesim.Pool{Zone: zoneA}, 0)
		deletes := w.failing("instanceGroupManagers.delete", math.MaxInt, gcesim.Fault{Status: 403, Reason: "rateLimitExceeded"})
		job := w.submit(slurmsim.JobSpec{NodeList: firstSlice})
		w.await(2*time.Minute, "the order is given up", func() bool { return len(deletes()) > 0 })
		w.cloud.SetCapacity(gcesim.Pool{Zone: zoneA}, gcesim.Unlimited)
		w.await(3*time.Minute, "the job runs", func() bool { return w.job(job).State == slurm.Running })
		w.cloud.SetFaults(nil)
		w.keepsRunning(job)
	})
}
