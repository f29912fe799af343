package simulation

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// hangOnce has the first update that contains a word hang, and returns whether one has.
func (w *world) hangOnce(word string) func() bool {
	var hung atomic.Bool
	w.set(func(s *switches) {
		s.slurmFault = func(c slurmsim.Command) slurmsim.Fault {
			return ifElse(strings.Contains(c.String(), word) && hung.CompareAndSwap(false, true), slurmsim.Hang, slurmsim.NoFault)
		}
	})
	return hung.Load
}

// startSlurmd starts the one on the first node's VM.
func (w *world) startSlurmd(booted time.Time) {
	const node = "c-n-0"
	vm := w.vm(node)
	locked(w, func() { w.slurmd[node] = vm.ID })
	must(w.t, w.slurm.StartSlurmd(node, slurmsim.Slurmd{Addr: vm.IP, BootTime: booted}))
}

// keepsRunning waits for a job to start, and then for any verdict to arrive.
func (w *world) keepsRunning(job slurm.JobID) {
	w.t.Helper()
	w.awaitJob(20*time.Minute, job, slurm.Running)
	time.Sleep(3 * time.Minute)
	equal(w, "the job's failures", len(w.job(job).Failures), 0)
	_, shown := w.problem("nodes_failed")
	equal(w, "status shows a failure", shown, false)
}

func TestVerdictLapsesWhenSlurmdReturns(t *testing.T) {
	s := oneNodeset(inZoneA + "min_nodes = 1")
	s.slurm.ReturnToService, s.slurm.SlurmdTimeout = 2, time.Minute
	simulate(t, s, func(w *world) {
		time.Sleep(time.Minute)
		hung := w.hangOnce("slurmd_dead")
		w.killSlurmd("c-n-0")
		w.await(5*time.Minute, "the verdict", hung)
		w.startSlurmd(w.node("c-n-0").BootTime)
		w.keepsRunning(w.submit(slurmsim.JobSpec{NodeList: "c-n-0"}))
	})
}

func TestVerdictLapsesWhenAnOverdueVMRegisters(t *testing.T) {
	simulate(t, oneNodeset(flexStart+"labels = { "+muteLabel+" = \"true\" }"), func(w *world) {
		job, hung := w.submit(hourOn("c-n-0")), w.hangOnce("unregistered")
		w.await(20*time.Minute, "the verdict", hung)
		w.startSlurmd(time.Now())
		w.keepsRunning(job)
	})
}

func TestVerdictLapsesWhenARepairEnds(t *testing.T) {
	for _, outage := range []bool{false, true} {
		t.Run(fmt.Sprint("lists fail: ", outage), func(t *testing.T) {
			simulate(t, oneNodeset(inZoneA), func(w *world) {
				job, hung := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"}), w.hangOnce("host_error")
				time.Sleep(12 * time.Second)
				must(t, w.cloud.HostError(w.vm("c-n-0").ID, 20*time.Second))
				w.await(time.Minute, "the verdict", hung)
				w.cloud.SetUnreachable(zoneA, outage)
				w.keepsRunning(job)
			})
		})
	}
}

func TestVerdictLapsesForAWholeSlice(t *testing.T) {
	simulate(t, twoSlices(""), func(w *world) {
		job, hung := w.submit(hourOn(firstSlice)), w.hangOnce("state=down")
		time.Sleep(14 * time.Second)
		must(t, w.cloud.HostError(w.vm("c-n-1").ID, 20*time.Second))
		w.await(time.Minute, "the verdict", hung)
		w.keepsRunning(job)
		w.contains("comment", w.job(job).AdminComment, "not failed after all")
	})
}

func TestHostErrorIsDeliveredThoughSlurmIsSlow(t *testing.T) {
	for answer, limit := range map[time.Duration]time.Duration{3 * time.Second: time.Minute, 6 * time.Second: 15 * time.Minute} {
		s := oneNodeset(inZoneA + "min_nodes = 1")
		s.slurm.SlurmdTimeout = 5 * time.Minute
		simulate(t, s, func(w *world) {
			job, vm := w.run("c-n-0"), w.vm("c-n-0")
			w.set(func(s *switches) {
				s.slurmFault = func(c slurmsim.Command) slurmsim.Fault {
					time.Sleep(ifElse(c.Changes(), 0, answer))
					return slurmsim.NoFault
				}
			})
			must(t, w.cloud.HostError(vm.ID, time.Hour))
			w.await(limit, "the VM goes", func() bool { return !w.exists(vm) })
			w.contains("comment", w.awaitRequeue(0, job), "host_error")
			w.set(func(s *switches) { s.slurmFault = nil })
			time.Sleep(30 * time.Second)
			equal(w, "losses", w.counter("node_losses_total"), 1)
		})
	}
}

// At first its boot could be a new one, so the verdict is dropped and reached again.
func TestVMThatIsLostAsItRegistersCountsOnce(t *testing.T) {
	s := oneNodeset(inZoneA + "provisioning = \"spot\"\nlabels = { " + muteLabel + " = \"true\" }")
	s.daemon = `sync_interval = "1s"`
	simulate(t, s, func(w *world) {
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0", Interactive: true})
		time.Sleep(20 * time.Second)
		w.startSlurmd(time.Now())
		must(t, w.cloud.Preempt(w.vm("c-n-0").ID))
		w.contains("comment", w.awaitRequeue(oneSync, job), "preempted")
		equal(w, "losses", w.counter("node_losses_total"), 1)
	})
}

func TestHostWorkIsSentAgainOnlyToAnIdleSlice(t *testing.T) {
	simulate(t, twoSlices("min_nodes = 4\nmaintenance = \"start-early\""), func(w *world) {
		time.Sleep(3 * time.Minute)
		calls, old := w.failing("performMaintenance", 1000, gcesim.Fault{Status: 503}), w.vm("c-n-1")
		w.announce("c-n-1", 48*time.Hour)
		w.await(3*time.Minute, "the call", func() bool { return len(calls()) > 0 })
		w.hosts[0].kill()
		w.cloud.SetFaults(nil)
		job := w.submit(hourOn("c-n-0"))
		w.awaitJob(20*time.Minute, job, slurm.Running) // our reservation has expired
		w.hosts[0].start()
		w.keepsRunning(job)
		w.slurm.Cancel(job)
		w.await(time.Hour, "the work is done, and the VM replaced", func() bool { return !w.exists(old) })
	})
}

func TestDeleteThatIsHeldUpSparesAVMThatRegisters(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.addVM("c-n-0", zoneA, gcesim.StatusRunning, muteLabel)
		others := []gcesim.VM{w.addVM("c-n-1", zoneA, gcesim.StatusRunning, muteLabel), w.addVM("c-n-2", zoneA, gcesim.StatusRunning, muteLabel)}
		calls := w.failing("instances.delete", 1000, gcesim.Fault{Status: 403, Reason: "rateLimitExceeded"})
		w.await(5*time.Minute, "the orphan's delete", func() bool { return len(calls()) > 0 })
		w.startSlurmd(time.Now())
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		time.Sleep(5 * time.Second)
		w.cloud.SetFaults(nil)
		w.keepsRunning(job)
		equal(w, "other orphans", w.remaining(others), 0)
	})
}

func TestLateAnswerDoesNotVouchForADeleteThatWasHeldUp(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.addVM("c-n-0", zoneA, gcesim.StatusRunning, muteLabel)
		calls := w.failing("instances.delete", 1000, gcesim.Fault{Status: 403, Reason: "rateLimitExceeded"})
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		time.Sleep(5 * time.Second)
		w.await(time.Minute, "the old VM's delete", func() bool { return len(calls()) > 0 })
		w.set(func(s *switches) { s.slurmLag = 50 * time.Second })
		time.Sleep(15 * time.Second)
		w.startSlurmd(time.Now())
		w.cloud.SetFaults(nil)
		time.Sleep(time.Minute)
		w.set(func(s *switches) { s.slurmLag = 0 })
		w.keepsRunning(job)
	})
}

func TestFreshBootKeepsItsPlaceBehindOtherDeletes(t *testing.T) {
	s := setup{nodesets: "max_writes_per_minute = 60\n[nodeset.n]\ninstance_template = \"base\"\nmax_nodes = 200\n" + inZoneA}
	s.slurm.SuspendTime = time.Hour
	simulate(t, s, func(w *world) {
		w.admin("c-n-[1-199]", "power_up")
		w.addVM("c-n-0", zoneA, gcesim.StatusRunning, muteLabel)
		time.Sleep(45 * time.Second)
		w.admin("c-n-[1-15]", "power_down")
		time.Sleep(2 * time.Second)
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		for i := 16; i < 200 && w.job(job).State != slurm.Running; i++ {
			w.admin(fmt.Sprint("c-n-", i), "power_down")
			time.Sleep(time.Second)
		}
		equal(w, "the job", w.job(job).State, slurm.Running)
	})
}

func TestOldRecordFailsNoNodeWhoseVMIsInAnUnreadableZone(t *testing.T) {
	s := oneNodeset("")
	s.slurm.Controllers = []string{"primary", "backup"}
	simulate(t, s, func(w *world) {
		w.stockOut(0, zoneB, zoneC)
		first := w.run("c-n-0")
		must(t, w.slurm.StopController("primary"))
		time.Sleep(time.Minute)
		w.slurm.Cancel(first)
		w.awaitNoVMs(5 * time.Minute)
		w.stockOut(0, zoneA)
		w.stockOut(gcesim.Unlimited, zoneB)
		job := w.run("c-n-0")
		w.cloud.SetUnreachable(zoneB, true)
		must(t, w.slurm.StartController("primary"))
		w.keepsRunning(job)
	})
}

func TestNodesetThatGoesDuringACreateKeepsItsJob(t *testing.T) {
	for after := time.Duration(0); after <= oneSync; after += 2 * time.Second {
		simulate(t, oneNodeset(inZoneA), func(w *world) {
			job := w.submit(slurmsim.JobSpec{NodeList: "c-n-9"})
			w.await(5*time.Second, "the create is accepted", func() bool { return len(w.nodeVMs()) > 0 })
			w.cloud.SetUnreachable(zoneA, true)
			w.awaitJob(time.Minute, job, slurm.Running)
			time.Sleep(after)
			must(t, w.reconfigure("[nodeset.n]\ninstance_template = \"base\"\nmax_nodes = 2"))
			w.keepsRunning(job)
		})
	}
}

// A search is as old as its first read, though it ends with its last.
func TestVMThatIsRepairedDuringASlowSearchKeepsItsJob(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0", Duration: time.Hour})
		w.submit(slurmsim.JobSpec{NodeList: "c-n-1"})
		time.Sleep(12 * time.Second)
		began := time.Now()
		w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
			slow := slices.Contains(r.Names, "c-n-1") || r.Method == "instances.list" && time.Since(began) > 10*time.Second
			return gcesim.Fault{Hang: slow && time.Since(began) < 50*time.Second}
		})
		must(t, w.cloud.HostError(w.vm("c-n-0").ID, 10*time.Second))
		must(t, w.cloud.HostError(w.vm("c-n-1").ID, time.Hour))
		w.keepsRunning(job)
	})
}

// The first failure hangs while it has a job's --no-requeue lifted, and the second is decided meanwhile.
func TestFailureThatWaitsForAnotherIsDecidedAgain(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.set(func(s *switches) { s.mute = true })
		var jobs []slurm.JobID
		for _, node := range []string{"c-n-0", "c-n-1"} {
			jobs = append(jobs, w.submit(slurmsim.JobSpec{NodeList: node, NoRequeue: true, Duration: time.Hour}))
			time.Sleep(10 * time.Second)
		}
		w.judge.blind()
		w.set(func(s *switches) {
			s.slurmFault = func(c slurmsim.Command) slurmsim.Fault {
				return ifElse(strings.Contains(c.String(), "jobid="+jobs[0].String()+" requeue=1"), slurmsim.Hang, slurmsim.NoFault)
			}
		})
		w.await(resumeTimeout, "the second job is told", func() bool { return w.job(jobs[1]).AdminComment != "" })
		time.Sleep(3 * time.Second)
		vm := w.vm("c-n-1")
		must(t, w.slurm.StartSlurmd(vm.Name, slurmsim.Slurmd{Addr: vm.IP, BootTime: vm.Created}))
		time.Sleep(2 * time.Minute)
		equal(w, "the second job's failures", len(w.job(jobs[1]).Failures), 0)
	})
}

func TestDrainIsPutBackOnlyOnceTheNodeOfAJobThatGotInIsUp(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		first := w.run("c-n-0")
		w.judge.hold("c-n-0", slurm.SetDrain)
		time.Sleep(oneSync)
		w.judge.blind()
		w.set(func(s *switches) {
			s.slurmFault = func(c slurmsim.Command) slurmsim.Fault {
				return ifElse(c.Value("state") == "drain", slurmsim.Refuse, slurmsim.NoFault)
			}
		})
		must(t, w.cloud.Remove(w.vm("c-n-0").ID))
		w.awaitRequeue(2*oneSync, first)
		w.slurm.Cancel(first)
		w.await(time.Minute, "the drain is dropped", func() bool { return !w.node("c-n-0").Has(slurm.Drain) })
		w.hosts[0].kill()
		w.judge.touch("c-n-0")
		w.set(func(s *switches) { s.slurmFault = nil })
		w.admin("c-n-0", "idle")
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0", NoRequeue: true, Duration: time.Hour})
		w.await(5*time.Minute, "the resume", func() bool { return w.node("c-n-0").Has(slurm.PoweringUp) })
		w.hosts[0].start()
		w.awaitJob(time.Minute, job, slurm.Running)
		w.await(oneSync, "the drain", func() bool { return w.node("c-n-0").Has(slurm.Drain) })
	})
}

func TestLateRollbackSparesTheJobsNextRun(t *testing.T) {
	simulate(t, oneNodeset(inZoneA+`provisioning = "spot"`), func(w *world) {
		w.set(func(s *switches) { s.mute = true })
		job := w.submit(slurmsim.JobSpec{Nodes: 2})
		time.Sleep(15 * time.Second)
		w.hosts[0].kill()
		must(t, w.cloud.Preempt(w.vm("c-n-1").ID))
		w.hosts[0].start()
		time.Sleep(30 * time.Second)
		equal(w, "the job's failures", len(w.job(job).Failures), 1)
		w.slurm.Cancel(job)
	})
}
