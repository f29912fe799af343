package simulation

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestSuspendedJobKeepsItsHost(t *testing.T) {
	for name, work := range map[string]func(*world){
		"report-faulty": func(w *world) {
			must(w.t, errOf(w.daemon().ReportFaulty(w.t.Context(), control.ReportFaulty{Nodes: "c-n-0"})))
		},
		"start-early":     func(w *world) { w.announce("c-n-0", 48*time.Hour) },
		"replace":         func(w *world) { w.replace("c-n-0") },
		"suspend by hand": func(w *world) { w.byHand(inbox.Suspend, "c-n-0") },
		"a drain of Slurm's": func(w *world) {
			must(w.t, w.slurm.Admin("update", "nodename=c-n-0", "state=drain", "reason=Epilog error"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneNodeset(inZoneA+"machine_type = \"a3-highgpu-8g\"\nmaintenance = \"start-early\""), func(w *world) {
				job := w.run("c-n-0")
				vm := w.vm("c-n-0")
				must(t, w.slurm.Admin("suspend", job.String()))
				time.Sleep(time.Minute)
				work(w)
				time.Sleep(30 * time.Minute)
				equal(w, "the job", w.job(job).State, slurm.Suspended)
				equal(w, "reports of the host", w.cloud.Counts()["instances.reportHostAsFaulty"], 0)
				equal(w, "the VM stays", w.exists(vm), true)
				w.slurm.Cancel(job)
				w.await(time.Hour, "the VM goes", func() bool { return !w.exists(vm) })
			})
		})
	}
}

func TestDeleteThatSlurmAskedForSparesAJobThatComesMeanwhile(t *testing.T) {
	for _, late := range []time.Duration{5 * time.Second, 3 * time.Minute} { // before and after SuspendTimeout
		s := oneNodeset(inZoneA)
		s.slurm.ReturnToService = 2
		simulate(t, s, func(w *world) {
			calls := w.failing("instances.delete", 1000, gcesim.Fault{Status: 403, Reason: "rateLimitExceeded"})
			w.missTheTimeout()
			w.hosts[0].start()
			w.await(time.Minute, "the delete", func() bool { return len(calls()) > 0 })
			time.Sleep(late)
			w.startSlurmd(time.Now())
			job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
			time.Sleep(35 * time.Second)
			w.cloud.SetFaults(nil)
			w.awaitJob(10*time.Minute, job, slurm.Running)
			time.Sleep(10 * time.Minute)
			equal(w, "the job's failures", len(w.job(job).Failures), 0)
		})
	}
}

func TestJobOutlivesAnOlderNodeState(t *testing.T) {
	for name, meanwhile := range map[string]func(*world){
		"after a sync": func(*world) { time.Sleep(oneSync) },
		"before one":   func(*world) {},
		"without records": func(w *world) {
			w.hosts[0].loseState(false)
			w.hosts[0].start()
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneNodeset(inZoneA), func(w *world) {
				job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
				w.awaitJob(time.Minute, job, slurm.Running)
				vm := w.vm("c-n-0")
				meanwhile(w)
				w.slurm.Rewind("c-n-0")
				time.Sleep(time.Hour)
				equal(w, "the VM stays", w.exists(vm), true)
				equal(w, "the job's failures", len(w.job(job).Failures), 0)
				equal(w, "reported", w.awaitProblem(0, "stranded").Nodes, "c-n-0")
				equal(w, "kept from further jobs", w.node("c-n-0").Has(slurm.Reserved), true)

				w.slurm.Cancel(job)
				w.awaitNoVMs(5 * time.Minute)
				w.takesAJobAfterAReconfigure()
			})
		})
	}
}

func TestNoRequeueJobThatHasNotBegunWaits(t *testing.T) {
	for step := range int64(30) { // 0 is no crash
		simulate(t, oneNodeset(inZoneA), func(w *world) {
			w.stockOut(0, zoneA)
			w.daemon().fuse.Store(step)
			job := w.submit(slurmsim.JobSpec{NoRequeue: true})
			time.Sleep(20 * time.Second)
			w.daemon().fuse.Store(0)
			if !w.hosts[0].alive() {
				w.hosts[0].loseState(false)
			}
			w.hosts[0].start()
			w.awaitRequeue(2*time.Minute, job)
			w.stockOut(gcesim.Unlimited, zoneA)
			w.awaitJob(10*time.Minute, job, slurm.Running)
			equal(w, "it keeps --no-requeue", w.job(job).Spec.NoRequeue, true)

			must(t, w.cloud.Remove(w.vm(w.job(job).Nodes[0]).ID))
			w.awaitJob(2*time.Minute, job, slurmsim.NodeFail)
		})
	}
}

func TestNodeIsNotFailedUntilNoRequeueIsLifted(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.stockOut(0, zoneA)
		var lifts atomic.Int32
		w.set(func(s *switches) {
			s.slurmFault = func(c slurmsim.Command) slurmsim.Fault {
				return ifElse(c.Value("requeue") == "1" && lifts.Add(1) == 1, slurmsim.Refuse, slurmsim.NoFault)
			}
		})
		job := w.submit(slurmsim.JobSpec{NoRequeue: true})
		w.awaitRequeue(time.Minute, job)
		equal(w, "it has ended", w.job(job).Ended(), false)
	})
}

func TestNodeIsNotFailedOnAnAnswerThatLacksItsJob(t *testing.T) {
	for name, silence := range map[string]time.Duration{"at once": 0, "after a minute without any": 70 * time.Second} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneNodeset(inZoneA), func(w *world) {
				w.stockOut(0, zoneA)
				job, began := w.submit(slurmsim.JobSpec{NoRequeue: true}), time.Now()
				w.set(func(s *switches) {
					s.slurmFault = func(c slurmsim.Command) slurmsim.Fault {
						fault := ifElse(time.Since(began) < silence, slurmsim.Refuse, slurmsim.Empty)
						return ifElse(c.Program == "squeue" && time.Since(began) < silence+30*time.Second, fault, slurmsim.NoFault)
					}
				})
				w.contains("comment", w.awaitRequeue(silence+time.Minute, job), "stockout")
				equal(w, "it has ended", w.job(job).Ended(), false)
			})
		})
	}
}

func TestNoRequeueIsPutBackIfItsCommandIsLost(t *testing.T) {
	for _, crash := range []bool{false, true} {
		simulate(t, oneNodeset(inZoneA), func(w *world) {
			w.stockOut(0, zoneA)
			hung := w.hangOnce("requeue=0")
			job := w.submit(slurmsim.JobSpec{NoRequeue: true})
			w.await(time.Minute, "the flag is lifted", hung)
			if crash {
				w.hosts[0].loseState(false)
				w.hosts[0].start()
			}
			w.await(90*time.Second, "the flag is back", func() bool { return w.job(job).Spec.NoRequeue })
			equal(w, "the job", w.job(job).State, slurm.Pending)
		})
	}
}

func TestHaltedSyncEndsNoJobByItself(t *testing.T) {
	s := setup{nodesets: "[nodeset.n]\ninstance_template = \"base\"\nmax_nodes = 40\n" + inZoneA}
	s.slurm.SuspendTime, s.slurm.SlurmdTimeout = slurm.Infinite, 24*time.Hour
	simulate(t, s, func(w *world) {
		w.admin("c-n-[5-39]", "power_up")
		job := w.run("c-n-[0-4]")
		for _, vm := range w.nodeVMs() {
			must(t, w.cloud.Stop(vm.ID))
		}
		w.awaitProblem(2*time.Minute, "sync_halted")
		w.await(20*time.Minute, "the idle nodes' VMs go", func() bool { return len(w.nodeVMs()) <= 5 })
		w.hosts[0].kill()
		w.hosts[0].start()
		time.Sleep(time.Hour)
		equal(w, "the job's failures", len(w.job(job).Failures), 0)
		w.awaitProblem(0, "sync_halted")

		must(t, errOf(w.daemon().Reset(w.t.Context(), control.Reset{Sync: true})))
		w.awaitRequeue(time.Minute, job)
		time.Sleep(2 * oneSync)
		_, halted := w.problem("sync_halted")
		equal(w, "still halted", halted, false)
	})
}

func TestHaltedSyncWaitsForNobodyAboutBootsThatTimedOut(t *testing.T) {
	simulate(t, setup{nodesets: "[nodeset.n]\ninstance_template = \"base\"\nmax_nodes = 40\n" + inZoneA}, func(w *world) {
		w.set(func(s *switches) { s.mute = true })
		w.admin("c-n-[0-39]", "power_up")
		w.await(time.Minute, "the VMs", func() bool { return w.status().Nodesets[0].Nodes[control.Booting] == 40 })
		w.hosts[0].kill()
		w.set(func(s *switches) { s.loseHooks = true })
		w.await(time.Hour, "ResumeTimeout", func() bool { return w.node("c-n-39").Base == slurm.Down })
		w.hosts[0].start()
		w.awaitNoVMs(30 * time.Minute)
	})
}

// Slurm still shows the VMs' boots, so it has not lost its state: it has powered them down.
func TestHaltedSyncWaitsForNobodyAboutASuspendThatWasLost(t *testing.T) {
	simulate(t, setup{nodesets: "[nodeset.n]\ninstance_template = \"base\"\nmax_nodes = 40\n" + inZoneA}, func(w *world) {
		job := w.run("c-n-[0-39]")
		time.Sleep(oneSync)
		w.hosts[0].kill()
		w.set(func(s *switches) { s.loseHooks = true })
		w.slurm.Cancel(job)
		w.await(time.Hour, "the power-down", func() bool { return w.node("c-n-39").Has(slurm.PoweredDown) })
		w.hosts[0].start()
		w.awaitNoVMs(30 * time.Minute)
	})
}

func TestHookThatSlurmDidNotCallChangesNothing(t *testing.T) {
	for _, kind := range []inbox.Kind{inbox.Suspend, inbox.ResumeFail, inbox.Resume} {
		for name, after := range map[string]time.Duration{"booting": 12 * time.Second, "idle": time.Minute} {
			t.Run(fmt.Sprint(kind, " ", name), func(t *testing.T) {
				s := oneNodeset(inZoneA)
				s.slurm.SuspendTime = time.Hour
				simulate(t, s, func(w *world) {
					job := w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-1]", Duration: time.Second})
					time.Sleep(after)
					vm := w.vm("c-n-0")
					w.byHand(kind, "c-n-0")
					time.Sleep(2 * time.Minute)
					equal(w, "the VM stays", w.exists(vm), true)
					equal(w, "the job", fmt.Sprint(w.job(job).State, w.job(job).Restarts, w.job(job).AdminComment), "COMPLETED0")
					equal(w, "nodes up", w.status().Nodesets[0].Nodes[control.Up], 2)
					equal(w, "problems", len(w.status().Problems), 0)
				})
			})
		}
	}
}

// The node's own VM is in a zone that cannot be read, and no record names it.
func TestDyingDuplicateIsNotTakenForTheNodesVM(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.stockOut(0, zoneB, zoneC)
		job := w.run("c-n-0")
		w.hosts[0].loseState(false)
		w.judge.plant(w.addVM("c-n-0", zoneB, gcesim.StatusTerminated, muteLabel))
		w.cloud.SetUnreachable(zoneA, true)
		w.hosts[0].start()
		w.keepsRunning(job)
	})
}

func TestReleaseIsTakenWhileADuplicateIsDeleted(t *testing.T) {
	s := oneNodeset(inZoneA)
	s.cloud = gcesim.Options{InsertDuration: time.Second, DeleteDuration: 2 * time.Minute}
	simulate(t, s, func(w *world) {
		w.run("c-n-0")
		must(t, w.holdVM("c-n-0", true))
		extra := w.addVM("c-n-0", zoneB, gcesim.StatusRunning, muteLabel)
		w.await(2*time.Minute, "the duplicate's delete", func() bool { return !w.exists(extra) })
		must(t, w.holdVM("c-n-0", false))
	})
}

func TestStrandedNodeThatLosesItsVMIsFailed(t *testing.T) {
	simulate(t, oneNodeset(inZoneA+`provisioning = "spot"`), func(w *world) {
		job := w.run("c-n-[0-1]")
		w.slurm.Rewind("c-n-1")
		time.Sleep(5 * time.Minute)
		must(t, w.cloud.Preempt(w.vm("c-n-1").ID))
		w.contains("AdminComment", w.awaitRequeue(2*oneSync, job), "preempted")
		equal(w, "creates", w.creates(), 1)
	})
}

// No search can settle whether it has a VM. If one called for the next, virtual time would stand still.
func TestStrandedNodeWithoutANodesetDoesNotSpin(t *testing.T) {
	go panicIfEndless(t.Context(), t.Name())
	s := oneNodeset(inZoneA)
	simulate(t, s, func(w *world) {
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-9"})
		w.await(5*time.Second, "the create is accepted", func() bool { return len(w.nodeVMs()) > 0 })
		w.failing("instances.", 1000, gcesim.Fault{Status: 503})
		w.awaitJob(time.Minute, job, slurm.Running)
		must(t, w.reconfigure(strings.Replace(s.nodesets, "= 10", "= 2", 1)))
		w.slurm.Rewind("c-n-9")
		time.Sleep(time.Minute)
		w.cloud.SetFaults(nil)
		time.Sleep(time.Minute)
		equal(w, "the job's failures", len(w.job(job).Failures), 0)
		equal(w, "VMs", len(w.nodeVMs()), 1)
	})
}

func TestHookByHandCallsNoStartOff(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-2]"})
		time.Sleep(12 * time.Second)
		w.byHand(inbox.ResumeFail, "c-n-[0-2]")
		w.awaitJob(time.Minute, job, slurm.Running)
		equal(w, "trips and losses", w.counter("breaker_trips_total")+w.counter("node_losses_total"), 0)
	})
	simulate(t, oneNodeset(flexStart), func(w *world) {
		w.cloud.SetCapacity(gcesim.Pool{Zone: zoneA, Provisioning: gcesim.FlexStart}, 0)
		w.submit(hourOn("c-n-0"))
		time.Sleep(time.Minute)
		queued := w.cloud.MIGs()[0].Name
		w.byHand(inbox.Suspend, "c-n-0")
		time.Sleep(5 * time.Minute)
		equal(w, "the group that waits", w.cloud.MIGs()[0].Name, queued)
	})
}

func TestResumeByHandPutsOffNoTimeout(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.set(func(s *switches) { s.mute = true })
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0", Interactive: true})
		time.Sleep(time.Minute)
		w.byHand(inbox.Resume, "c-n-0")
		w.contains("AdminComment", w.awaitRequeue(resumeTimeout, job), "unregistered")
	})
}

// Slurm knows the node by its name here, so nothing says which VM has the job.
func TestBusyNodeKeepsBothVMsUntilItIsIdle(t *testing.T) {
	s := oneNodeset("")
	s.slurm.Version, s.slurm.CloudDNS = slurm.Version{Major: 22, Minor: 5}, true
	simulate(t, s, func(w *world) {
		w.stockOut(0, zoneB, zoneC)
		job := w.run("c-n-0")
		w.hosts[0].loseState(false)
		w.judge.plant(w.addVM("c-n-0", zoneB, gcesim.StatusRunning, muteLabel))
		w.cloud.SetUnreachable(zoneA, true)
		w.hosts[0].start()
		w.keepsRunning(job)
		w.cloud.SetUnreachable(zoneA, false)
		w.keepsRunning(job)
		w.slurm.Cancel(job)
		w.judge.verdict()
	})
}

func TestDroppedNodeIsNotFailedForAVMThatAnotherDaemonHasReplaced(t *testing.T) {
	s := oneNodeset("")
	s.cloud.ListLag, s.slurm.Controllers = 90*time.Second, []string{"primary", "backup"}
	simulate(t, s, func(w *world) {
		w.slurm.Cancel(w.run("c-n-9"))
		must(t, w.slurm.StopController("primary"))
		w.awaitNoVMs(10 * time.Minute)
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-9"})
		w.awaitJob(3*time.Minute, job, slurm.Running)
		must(t, w.reconfigure(strings.Replace(s.nodesets, "max_nodes = 10", "max_nodes = 9", 1)))
		must(t, w.slurm.StartController("primary"))
		w.keepsRunning(job)
	})
}
