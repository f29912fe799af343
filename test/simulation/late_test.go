package simulation

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// The seed decides how late each of Slurm's answers is.
const lateSeeds = 12

// The create only seems to fail: its VM registers while Slurm's answer is on its way.
func TestLateAnswerFailsNoNodeThatHasComeUp(t *testing.T) {
	for seed := range uint64(lateSeeds) {
		s := oneNodeset(inZoneA)
		s.seed, s.credentials = seed, true
		simulate(t, s, func(w *world) {
			job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
			w.await(5*time.Second, "the create is accepted", func() bool { return len(w.nodeVMs()) > 0 })
			w.cloud.SetToken("second")
			w.set(func(s *switches) { s.token, s.slurmLag = "", 12*time.Second })
			w.judge.blind()
			time.Sleep(2 * time.Minute)
			w.set(func(s *switches) { s.token, s.slurmLag = "second", 0 })
			w.awaitJob(10*time.Minute, job, slurm.Running)
		})
	}
}

// An answer from before our power-down still shows the drain that it dropped.
func TestLateAnswerDoesNotPassForARestoredDrain(t *testing.T) {
	for seed := range uint64(lateSeeds) {
		s := oneNodeset(inZoneA)
		s.seed = seed
		simulate(t, s, func(w *world) {
			job := w.run("c-n-0")
			w.judge.hold("c-n-0", slurm.SetDrain)
			must(t, w.cloud.Remove(w.vm("c-n-0").ID))
			w.set(func(s *switches) { s.slurmLag = 25 * time.Second })
			w.awaitRequeue(10*time.Minute, job)
			time.Sleep(2 * time.Minute)
			w.slurm.Cancel(job)
			w.set(func(s *switches) { s.slurmLag = 0 })
			w.judge.verdict()
		})
	}
}

// Slurm shows a boot in whole seconds, so it can seem earlier than the VM's creation.
func TestRepeatedResumeOfAVMThatBootedAtOnce(t *testing.T) {
	s := oneNodeset(inZoneA)
	s.cloud = gcesim.Options{RequestLatency: 200 * time.Millisecond, InsertDuration: time.Millisecond}
	simulate(t, s, func(w *world) {
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		time.Sleep(5 * time.Second)
		w.admin("c-n-0", "power_up")
		w.awaitJob(2*time.Minute, job, slurm.Running)
		equal(w, "create calls", w.creates(), 2)
	})
}

func TestDeadSlurmdIsRecycledThoughEveryAnswerIsLate(t *testing.T) {
	simulate(t, oneNodeset(inZoneA+"min_nodes = 1"), func(w *world) {
		time.Sleep(time.Minute)
		vm := w.vm("c-n-0")
		w.set(func(s *switches) {
			s.slurmFault = func(c slurmsim.Command) slurmsim.Fault {
				time.Sleep(ifElse(c.Changes(), 0, 6*time.Second))
				return slurmsim.NoFault
			}
		})
		w.killSlurmd("c-n-0")
		w.await(30*time.Minute, "the VM goes", func() bool { return !w.exists(vm) })
		w.set(func(s *switches) { s.slurmFault = nil })
		time.Sleep(30 * time.Second)
	})
}

func TestLateAnswerFailsNoNodeWhoseRepairHasEnded(t *testing.T) {
	for seed := range uint64(2 * lateSeeds) {
		s := oneNodeset(inZoneA)
		s.seed = seed
		simulate(t, s, func(w *world) {
			job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
			time.Sleep(12 * time.Second)
			must(t, w.cloud.HostError(w.vm("c-n-0").ID, time.Minute))
			w.set(func(s *switches) { s.slurmLag = 50 * time.Second })
			w.judge.blind()
			time.Sleep(3 * time.Minute)
			w.set(func(s *switches) { s.slurmLag = 0 })
			w.awaitJob(10*time.Minute, job, slurm.Running)
		})
	}
}

func TestDrainOutlastsAPowerDownThatAJobHasDelayed(t *testing.T) {
	simulate(t, twoSlices(""), func(w *world) {
		w.slurm.Cancel(w.run(firstSlice))
		late := make(chan slurm.JobID, 1)
		w.set(func(s *switches) {
			s.slurmFault = func(c slurmsim.Command) slurmsim.Fault {
				if c.Value("state") == string(slurm.SetPowerDown) {
					w.set(func(s *switches) { s.slurmFault = nil })
					late <- w.submit(hourOn("c-n-0"))
					time.Sleep(2 * time.Second)
				}
				return slurmsim.NoFault
			}
		})
		job := <-late
		time.Sleep(time.Minute)
		equal(w, "the node", w.node("c-n-0").Has(slurm.PowerDownRequested) && w.job(job).State == slurm.Running, true)
		must(t, w.slurm.Admin("update", "nodename=c-n-0", "state=drain", "reason=do not use"))
		time.Sleep(time.Minute)
		w.slurm.Cancel(job)
		w.awaitNothing(5 * time.Minute)
		equal(w, "drained", w.node("c-n-0").Has(slurm.Drain), true)
	})
}

// Slurm ends the jobs of a node that is drained while it powers up.
func TestNodeIsNotDrainedOnALateAnswer(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		job := w.run("c-n-0")
		w.replace("c-n-0")
		var once sync.Once
		w.set(func(s *switches) {
			s.slurmFault = func(c slurmsim.Command) slurmsim.Fault {
				if c.Program == "squeue" {
					once.Do(func() {
						time.Sleep(10 * time.Second)
						w.slurm.Rewind("c-n-0")
					})
				}
				return slurmsim.NoFault
			}
		})
		w.keepsRunning(job)
	})
}

func TestCallOnItsWayIsNotTakenBack(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		requests := w.failing("bulkInsert", 1, gcesim.Fault{Delay: 20 * time.Second})
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		time.Sleep(5 * time.Second)
		w.slurm.Cancel(job)
		w.admin("c-n-0", "power_down_force")
		w.awaitPool(2*time.Minute, "c-n-0")
		equal(w, "the node is back before the call has arrived", time.Since(requests()[0].Time) < 20*time.Second, false)
		equal(w, "VMs", len(w.nodeVMs()), 0)
	})
}

// The VM boots while nothing can be read. To fail its node would throw it away, perhaps just as its job begins.
func TestVMThatCannotBeReadGetsItsTimeToRegister(t *testing.T) {
	for name, c := range map[string]struct {
		denied string
		mute   bool
	}{"no operation": {denied: "perations."}, "nothing": {}, "in vain": {mute: true}} {
		t.Run(name, func(t *testing.T) {
			s := oneNodeset(inZoneA)
			s.cloud.InsertDuration = time.Minute
			simulate(t, s, func(w *world) {
				w.set(func(s *switches) { s.mute = c.mute })
				job := w.submit(hourOn("c-n-0"))
				w.await(5*time.Second, "the create is accepted", func() bool { return len(w.nodeVMs()) > 0 })
				w.failing(c.denied, 1<<30, gcesim.Fault{Status: 403, Reason: "forbidden"})
				w.hosts[0].kill()
				w.hosts[0].start()
				if c.mute {
					w.contains("AdminComment", w.awaitRequeue(resumeTimeout, job), "denied")
				} else {
					w.awaitJob(2*time.Minute, job, slurm.Running)
					equal(w, "failures", len(w.job(job).Failures), 0)
				}
				w.cloud.SetFaults(nil)
				w.slurm.Cancel(job)
			})
		})
	}
}

// The VM is given up with its order, and registers while Slurm's answer is on its way.
func TestLateAnswerDeletesNoVMThatHasComeUp(t *testing.T) {
	for seed := range uint64(lateSeeds) {
		s := oneNodeset(inZoneA)
		s.seed = seed
		simulate(t, s, func(w *world) {
			w.addVM("c-n-0", zoneA, gcesim.StatusRunning, muteLabel)
			time.Sleep(oneSync)
			w.set(func(s *switches) { s.slurmLag = 40 * time.Second })
			w.judge.blind()
			job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
			time.Sleep(8 * time.Second)
			if vm := w.vm("c-n-0"); !vm.Deleting && w.slurm.StartSlurmd(vm.Name, slurmsim.Slurmd{Addr: vm.IP}) == nil {
				time.Sleep(time.Minute)
				equal(w, "the VM that has registered exists", w.exists(vm), true)
			}
			w.slurm.Cancel(job)
		})
	}
}

// The VM comes after ResumeTimeout and gets a job, while an answer that has it DOWN is on its way.
func TestLateVMIsNotDeletedOnALateAnswer(t *testing.T) {
	for run := range uint64(4 * lateSeeds) {
		s, seed, dropped := oneNodeset(inZoneA), run/2, run%2 == 1
		s.seed, s.slurm.ReturnToService = seed, 2
		simulate(t, s, func(w *world) {
			if w.missTheTimeout(); dropped {
				locked(w, func() { w.cfg = w.parse(strings.Replace(s.nodesets, "nodeset.n", "nodeset.other", 1)) })
			}
			w.set(func(s *switches) { s.slurmLag = 40 * time.Second })
			w.judge.blind()
			w.hosts[0].start()
			time.Sleep(time.Duration(30+5*seed) * time.Second)
			if vm, exists := w.cloud.FindVM("c-n-0"); exists && vm.Status == gcesim.StatusRunning {
				w.startSlurmd(time.Now())
			}
			job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
			time.Sleep(2 * time.Minute)
			w.set(func(s *switches) { s.slurmLag = 0 })
			w.awaitJob(10*time.Minute, job, slurm.Running)
		})
	}
}

// Slurm's clock for the boot has begun some time before the sync that finds it.
func TestJobIsToldOfATimeoutThoughItsHookWasLost(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		time.Sleep(oneSync + 5*time.Second)
		w.set(func(s *switches) { s.loseHooks, s.mute = true, true })
		job := w.submit(slurmsim.JobSpec{NoRequeue: true})
		time.Sleep(5 * time.Second)
		w.set(func(s *switches) { s.loseHooks = false })
		w.contains("comment", w.awaitRequeue(2*resumeTimeout, job), "unregistered")
		equal(w, "it has ended", w.job(job).Ended(), false)
	})
}

func TestSlurmdGetsItsChanceWhenSlurmctldReturnsAtTheDeadline(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.set(func(s *switches) { s.mute = true })
		job := w.submit(hourOn("c-n-0"))
		w.await(time.Minute, "a VM", func() bool { return len(w.nodeVMs()) == 1 })
		time.Sleep(oneSync)
		vm, returns := w.vm("c-n-0"), w.job(job).Submitted.Add(resumeTimeout-12*time.Second)
		must(t, w.slurm.StopController("primary"))
		time.Sleep(time.Until(returns))
		must(t, w.slurm.StartController("primary"))
		time.Sleep(3 * time.Second)
		must(t, w.slurm.StartSlurmd(vm.Name, slurmsim.Slurmd{Addr: vm.IP, BootTime: vm.Created}))
		w.awaitJob(time.Minute, job, slurm.Running)
		equal(w, "failures", len(w.job(job).Failures), 0)
	})
}

func TestFailureThatWaitedForSlurmctldLetsTheSlurmdRegisterFirst(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.set(func(s *switches) { s.mute = true })
		job := w.submit(hourOn("c-n-0"))
		w.await(resumeTimeout, "the job is told", func() bool {
			time.Sleep(time.Until(w.job(job).Submitted.Add(resumeTimeout - 20*time.Second)))
			w.set(func(s *switches) {
				s.slurmFault = func(slurmsim.Command) slurmsim.Fault {
					return ifElse(w.job(job).AdminComment != "", slurmsim.Refuse, slurmsim.NoFault)
				}
			})
			return w.job(job).AdminComment != ""
		})
		time.Sleep(4 * time.Second)
		w.set(func(s *switches) { s.slurmFault = nil })
		time.Sleep(4 * time.Second)
		vm := w.vm("c-n-0")
		must(t, w.slurm.StartSlurmd(vm.Name, slurmsim.Slurmd{Addr: vm.IP, BootTime: vm.Created}))
		w.awaitJob(time.Minute, job, slurm.Running)
		equal(w, "failures", len(w.job(job).Failures), 0)
	})
}

func TestJobIsToldBeforeTheTimeoutOfABootThatSlurmHasForgotten(t *testing.T) {
	s := oneNodeset(inZoneA)
	s.cloud = gcesim.Options{RequestLatency: 50 * time.Millisecond, InsertDuration: time.Second, DeleteDuration: 2 * time.Minute}
	simulate(t, s, func(w *world) {
		first := w.submit(slurmsim.JobSpec{NodeList: "c-n-0", Duration: 80 * time.Second})
		w.awaitJob(time.Minute, first, slurm.Running)
		time.Sleep(40 * time.Second)
		w.set(func(s *switches) { s.mute = true })
		second := w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-1]", Interactive: true})
		w.awaitJob(5*time.Second, second, slurm.Configuring)
		w.slurm.Rewind("c-n-0")
		w.contains("AdminComment", w.awaitRequeue(resumeTimeout, second), "timeout")
	})
}
