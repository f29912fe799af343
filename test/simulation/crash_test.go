package simulation

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// atEveryStep runs a story once for each durable step in it, crashing the daemon
// on one side of that step.
func atEveryStep(t *testing.T, s setup, story func(*world)) {
	for step, crashed := int64(1), true; crashed; step++ {
		t.Run(fmt.Sprint(step), func(t *testing.T) {
			simulate(t, s, func(w *world) {
				first, over := w.daemon(), make(chan struct{})
				first.fuse.Store(step)
				restart := make(chan struct{})
				go func() {
					defer close(restart)
					select {
					case <-first.done:
						time.Sleep(time.Second)
						w.hosts[0].start()
					case <-over:
					}
				}()
				defer func() {
					close(over)
					<-restart
					crashed = first.dead.Load() && !t.Failed()
				}()
				story(w)
				w.judge.verdict()
			})
		})
	}
}

func TestCrashAtEveryStepOfAJob(t *testing.T) {
	atEveryStep(t, oneNodeset(""), func(w *world) {
		job := w.submit(slurmsim.JobSpec{Nodes: 3, Duration: 20 * time.Second})
		w.awaitJob(2*time.Minute, job, slurmsim.Completed)
		equal(w, "requeues", w.job(job).Restarts, 0)
		equal(w, "VMs", len(w.nodeVMs()), 3)
	})
}

func TestCrashAtEveryStepOfAStockout(t *testing.T) {
	atEveryStep(t, oneNodeset(inZoneA), func(w *world) {
		w.stockOut(0, zoneA)
		job := w.submit(slurmsim.JobSpec{Nodes: 2, Duration: time.Second})
		w.contains("AdminComment", w.awaitRequeue(time.Minute, job), "stockout")
		w.stockOut(gcesim.Unlimited, zoneA)
	})
}

func TestCrashAtEveryStepOfAResumeTimeout(t *testing.T) {
	atEveryStep(t, oneNodeset(""), func(w *world) {
		w.set(func(s *switches) { s.mute = true })
		job := w.submit(slurmsim.JobSpec{Duration: time.Second})
		w.awaitRequeue(resumeTimeout+time.Minute, job)
		w.set(func(s *switches) { s.mute = false })
		w.await(time.Minute, "the job is told", func() bool { return w.job(job).AdminComment != "" })
	})
}

func TestCrashAtEveryStepOfRestoringADrain(t *testing.T) {
	atEveryStep(t, oneNodeset(""), func(w *world) {
		job := w.run("c-n-0")
		w.judge.hold("c-n-0", slurm.SetDrain)
		must(w.t, w.cloud.Preempt(w.vm("c-n-0").ID))
		w.awaitRequeue(time.Minute, job)
		w.slurm.Cancel(job)
	})
}

func TestCallThatACrashCutOffKeepsItsRequestID(t *testing.T) {
	for name, c := range map[string]struct{ noInbox, repeated bool }{
		"from the inbox": {}, "from the socket": {noInbox: true}, "and Slurm repeats the resume": {repeated: true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneNodeset(""), func(w *world) {
				var ids []string
				w.cloud.SetFaults(func(r gcesim.Request) (fault gcesim.Fault) {
					if r.Write && r.Method != "instances.delete" {
						// The cloud sits on the first call, so that no search can see it.
						if locked(w, func() { ids = append(ids, r.RequestID) }); len(ids) == 1 {
							w.hosts[0].kill()
							fault.Delay = 40 * time.Second
						}
					}
					return fault
				})
				w.set(func(s *switches) { s.loseHooks = c.noInbox })
				job := w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-1]", Nodes: 2})
				time.Sleep(3 * time.Second)
				if c.noInbox {
					file := fmt.Appendf(nil, `{"all_nodes":"c-n-[0-1]","jobs":[{"job_id":%d,"nodes":"c-n-[0-1]"}]}`, job)
					_ = w.daemon().Submit(w.t.Context(), inbox.Request{Kind: inbox.Resume, At: time.Now(), Nodes: "c-n-[0-1]", ResumeFile: file}) // it may be dead before it answers
				}
				w.await(3*time.Second, "the call", func() bool { return !w.hosts[0].alive() })
				if c.repeated {
					w.admin("c-n-[0-1]", "power_up")
					time.Sleep(3 * time.Second)
				}
				w.hosts[0].start()
				w.awaitJob(2*time.Minute, job, slurm.Running)
				equal(w, "requestId", ids[1], ids[0])
			})
		})
	}
}

// With fewer nodes the call cannot keep its requestId, so it must not leave while the first may yet arrive.
func TestRestOfACallThatACrashCutOffIsNotBoughtTwice(t *testing.T) {
	for name, cancelled := range map[string]bool{"it arrives between two reads": false, "one node is no longer wanted": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneNodeset(""), func(w *world) {
				calls := 0
				w.cloud.SetFaults(func(r gcesim.Request) (fault gcesim.Fault) {
					if strings.Contains(strings.ToLower(r.Method), "insert") {
						if locked(w, func() { calls++ }); calls == 1 {
							w.hosts[0].kill()
							fault.Delay = 20 * time.Second
						}
					} else if !cancelled && r.Method == "instances.get" && r.Names[0] == "c-n-1" {
						fault.Delay = 20 * time.Second
					}
					return fault
				})
				job, other := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"}), w.submit(slurmsim.JobSpec{NodeList: "c-n-1"})
				w.await(5*time.Second, "the call", func() bool { return !w.hosts[0].alive() })
				if cancelled {
					w.slurm.Cancel(other)
					w.admin("c-n-1", "power_down_force")
				}
				time.Sleep(3 * time.Second)
				w.hosts[0].start()
				w.awaitJob(2*time.Minute, job, slurm.Running)
				locked(w, func() { equal(w, "create calls", calls, 1) })
			})
		})
	}
}

func TestOperationThatExpiredWhileWeWereAway(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		job := w.submit(slurmsim.JobSpec{Nodes: 2})
		time.Sleep(4 * time.Second)
		w.hosts[0].kill()
		time.Sleep(8 * time.Second)
		w.cloud.ExpireOperations()
		w.hosts[0].start()
		w.awaitJob(time.Minute, job, slurm.Running)
		equal(w, "create calls", w.creates(), 1)
		equal(w, "resumes", w.counter("node_resumes_total", "ok"), 2)
	})
}

func TestLostStateInMidCreateMakesNoDuplicate(t *testing.T) {
	s := setup{nodesets: "[nodeset.n]\ninstance_template = \"base\"\nmax_nodes = 150"}
	s.cloud.ListLag = 90 * time.Second
	for _, nodes := range []int{2, 150} {
		simulate(t, s, func(w *world) {
			job := w.submit(slurmsim.JobSpec{Nodes: nodes})
			time.Sleep(3 * time.Second)
			w.hosts[0].loseState(true)
			w.hosts[0].start()
			w.awaitJob(time.Minute, job, slurm.Running)
			w.awaitProblem(time.Second, "state_lost")
			equal(w, "create calls", w.creates(), 1)
		})
	}
}

func TestRequestsThatWaitedAreCheckedAgainstSlurm(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		running := w.run("c-n-0")
		w.hosts[0].kill()
		w.byHand(inbox.Suspend, "c-n-0")
		w.byHand(inbox.Resume, "c-n-1")
		waiting := w.submit(slurmsim.JobSpec{NodeList: "c-n-2"})
		time.Sleep(3 * time.Second)
		w.hosts[0].start()
		w.awaitJob(30*time.Second, waiting, slurm.Running)
		equal(w, "requeues", w.job(running).Restarts, 0)
		equal(w, "VMs", len(w.nodeVMs()), 2)
	})
}

func TestOvertakenSuspendDeletesNothing(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		started := time.Now()
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		time.Sleep(3 * time.Second)
		w.hosts[0].deliver(inbox.Request{Kind: inbox.Suspend, At: started, Nodes: "c-n-0"})
		w.awaitJob(30*time.Second, job, slurm.Running)
		equal(w, "deletes", w.cloud.Counts()["instances.delete"], 0)
	})
}

func TestFullDiskLosesNoRequest(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.set(func(s *switches) { s.diskFull = true })
		w.awaitJob(30*time.Second, w.submit(slurmsim.JobSpec{Nodes: 2}), slurm.Running)
		w.awaitProblem(time.Second, "state_unwritable")
		w.set(func(s *switches) { s.diskFull = false })
		w.await(3*time.Second, "no problems", func() bool { return len(w.status().Problems) == 0 })
	})
}

func TestOnlyTheDaemonInChargeActs(t *testing.T) {
	s := oneNodeset("min_nodes = 1")
	s.slurm.Controllers = []string{"primary", "backup"}
	simulate(t, s, func(w *world) {
		roles := func() (all []control.Role) {
			for _, h := range w.hosts {
				status, err := h.process.Load().Status(w.t.Context())
				must(t, err)
				all = append(all, status.Role)
			}
			return all
		}
		time.Sleep(time.Minute)
		equal(w, "roles", fmt.Sprint(roles()), "[active standby]")
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-[1-3]"})
		time.Sleep(3 * time.Second)
		must(t, w.slurm.StopController("primary"))
		w.awaitJob(time.Minute, job, slurm.Running)
		equal(w, "roles after the takeover", fmt.Sprint(roles()), "[standby active]")
		equal(w, "create calls", w.creates(), 2)

		w.slurm.Cancel(job)
		w.await(3*time.Minute, "the backup deletes", func() bool { return len(w.nodeVMs()) == 1 })
		must(t, w.slurm.StartController("primary"))
		w.run("c-n-1")
		equal(w, "roles after the return", fmt.Sprint(roles()), "[active standby]")
	})
}

func TestOldResumeFailSparesTheJobsNextRun(t *testing.T) {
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

func TestRestartRemembersAFailedVMThatListsDoNotShow(t *testing.T) {
	s := oneNodeset(`zones = ["us-central1-a", "us-central1-b"]`)
	s.cloud.ListLag = 90 * time.Second
	simulate(t, s, func(w *world) {
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0", Interactive: true})
		w.awaitJob(time.Minute, job, slurm.Running)
		first := w.vm("c-n-0")
		w.set(func(s *switches) { s.loseHooks = true })
		must(t, w.cloud.Stop(first.ID))
		w.awaitRequeue(time.Minute, job)
		time.Sleep(2 * time.Second)
		w.hosts[0].kill()
		w.hosts[0].start()
		w.set(func(s *switches) { s.loseHooks = false })
		w.stockOut(0, first.Zone)
		w.awaitJob(5*time.Minute, w.submit(slurmsim.JobSpec{NodeList: "c-n-0"}), slurm.Running)
		equal(w, "VMs", len(w.nodeVMs()), 1)
	})
}

func TestCreateIsRememberedWhileItsNodesetIsOutOfTheConfig(t *testing.T) {
	s := oneNodeset(`zones = ["us-central1-a", "us-central1-b"]`)
	s.cloud.ListLag = 90 * time.Second
	simulate(t, s, func(w *world) {
		w.submit(slurmsim.JobSpec{NodeList: "c-n-9", Interactive: true})
		w.await(5*time.Second, "the create is accepted", func() bool { return len(w.nodeVMs()) > 0 })
		w.set(func(s *switches) { s.mute = true })
		reads := w.failing("instances.", 1000, gcesim.Fault{Status: 503})
		w.await(time.Minute, "a read of its outcome", func() bool { return len(reads()) > 0 })
		must(t, w.reconfigure(strings.Replace(s.nodesets, "= 10", "= 2", 1)))
		time.Sleep(20 * time.Second)
		w.cloud.SetFaults(nil)
		w.set(func(s *switches) { s.mute = false })
		w.hosts[0].kill()
		must(t, w.reconfigure(s.nodesets))
		w.hosts[0].start()
		w.stockOut(0, w.vm("c-n-9").Zone)
		w.awaitJob(5*time.Minute, w.submit(slurmsim.JobSpec{NodeList: "c-n-9"}), slurm.Running)
		equal(w, "VMs", len(w.nodeVMs()), 1)
	})
}

func TestRestartDoesNotTieANodeToAnUnreadableZone(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.stockOut(0, zoneB, zoneC)
		job := w.run("c-n-0")
		w.cloud.SetUnreachable(zoneC, true)
		w.hosts[0].kill()
		w.slurm.Cancel(job)
		w.admin("c-n-0", "power_down")
		time.Sleep(4 * time.Second)
		w.hosts[0].start()
		w.awaitPool(10*time.Minute, "c-n-0")
		time.Sleep(3 * time.Minute)
		w.run("c-n-0")
	})
}

func TestRecordOfARemovedNodeGoesInTheEnd(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		job, h := w.submit(slurmsim.JobSpec{NodeList: "c-n-9"}), w.hosts[0]
		time.Sleep(14 * time.Second)
		h.kill()
		must(t, w.reconfigure("[nodeset.n]\ninstance_template = \"base\"\nmax_nodes = 2"))
		h.start()
		w.slurm.Cancel(job)
		time.Sleep(15 * time.Minute)
		h.kill()
		h.running.Wait()
		db, err := store.Open(h.dir)
		must(t, err)
		state, err := db.Load()
		must(t, errors.Join(err, db.Close()))
		equal(w, "records", len(state.Nodes), 0)
	})
}

func TestRepeatedResumeAfterATakeoverBuysNoSecondVM(t *testing.T) {
	for name, fault := range map[string]slurmsim.Fault{"Slurm's nodes are unread": slurmsim.Refuse, "they are read": slurmsim.NoFault} {
		t.Run(name, func(t *testing.T) {
			s := oneNodeset(`zones = ["us-central1-a", "us-central1-b"]`)
			s.cloud.ListLag, s.slurm.Controllers = 90*time.Second, []string{"primary", "backup"}
			simulate(t, s, func(w *world) {
				w.set(func(s *switches) { s.mute = true })
				w.admin("c-n-0", "power_up")
				w.await(time.Minute, "the create is accepted", func() bool { return len(w.nodeVMs()) > 0 })
				time.Sleep(time.Second)
				w.set(func(s *switches) {
					s.slurmFault = func(c slurmsim.Command) slurmsim.Fault {
						return ifElse(strings.Contains(c.String(), "show node"), fault, slurmsim.NoFault)
					}
				})
				must(t, w.slurm.StopController("primary"))
				w.await(time.Minute, "the takeover", func() bool { return w.slurm.Active() == "backup" && w.status().Role == control.Active })
				time.Sleep(5 * time.Second)
				w.stockOut(0, w.vm("c-n-0").Zone)
				w.admin("c-n-0", "power_up")
				time.Sleep(20 * time.Second)
				equal(w, "VMs", len(w.nodeVMs()), 1)
			})
		})
	}
}

func TestResumeByHandAfterLostRecordsBuysNoSecondVM(t *testing.T) {
	s := oneNodeset(`zones = ["us-central1-a", "us-central1-b"]`)
	s.cloud.ListLag = 90 * time.Second
	simulate(t, s, func(w *world) {
		job := w.run("c-n-0")
		w.hosts[0].loseState(false)
		w.hosts[0].start()
		w.await(time.Minute, "a sync", func() bool { return w.status().Synced })
		w.stockOut(0, w.vm("c-n-0").Zone)
		w.byHand(inbox.Resume, "c-n-0")
		w.keepsRunning(job)
		equal(w, "VMs", len(w.nodeVMs()), 1)
	})
}

func TestResumeByHandAfterAFullDiskBuysNoSecondVM(t *testing.T) {
	s := oneNodeset(`zones = ["us-central1-a", "us-central1-b"]`)
	s.cloud.ListLag = 90 * time.Second
	simulate(t, s, func(w *world) {
		w.run("c-n-1")
		w.set(func(s *switches) { s.diskFull = true })
		job := w.run("c-n-0")
		w.hosts[0].kill()
		w.set(func(s *switches) { s.diskFull = false })
		w.hosts[0].start()
		w.await(time.Minute, "a sync", func() bool { return w.status().Synced })
		w.stockOut(0, w.vm("c-n-0").Zone)
		w.byHand(inbox.Resume, "c-n-0")
		w.keepsRunning(job)
		equal(w, "VMs", len(w.nodeVMs()), 2)
	})
}
