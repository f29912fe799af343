package simulation

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// latecomer is a job for the first node that comes at the worst moment, and must not be run twice.
type latecomer struct {
	w    *world
	came atomic.Bool
	id   atomic.Uint64
}

// come submits it, after some preparation, the first time that it is called.
func (l *latecomer) come(prepare func()) {
	if l.came.CompareAndSwap(false, true) {
		prepare()
		l.id.Store(uint64(l.w.submit(slurmsim.JobSpec{NodeList: "c-n-0", NoRequeue: true})))
		time.Sleep(2 * time.Second)
	}
}

func (l *latecomer) await(limit time.Duration) slurm.JobID {
	l.w.t.Helper()
	l.w.await(limit, "the job comes", func() bool { return l.id.Load() != 0 })
	return slurm.JobID(l.id.Load())
}

// beforeUpdate has it come between the daemon's last read and an update.
func (w *world) beforeUpdate(state slurm.Transition) *latecomer {
	l := &latecomer{w: w}
	w.set(func(s *switches) {
		s.slurmFault = func(c slurmsim.Command) slurmsim.Fault {
			if c.Value("state") == string(state) {
				l.come(func() { w.set(func(s *switches) { s.mute = false }) })
			}
			return slurmsim.NoFault
		}
	})
	return l
}

// duringDelete has the first node's VM register, and the job come, while the VM's delete is on its way.
// Until a time, deletes meet a rate limit.
func (w *world) duringDelete(limitedUntil time.Time) *latecomer {
	l := &latecomer{w: w}
	w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
		if r.Method != "instances.delete" {
			return gcesim.Fault{}
		} else if time.Now().Before(limitedUntil) {
			return gcesim.Fault{Status: 403, Reason: "rateLimitExceeded"}
		}
		go l.come(func() { w.startSlurmd(time.Now()) })
		return gcesim.Fault{Delay: 2 * time.Second}
	})
	return l
}

func (w *world) fenced() bool {
	return slices.ContainsFunc(w.slurm.Reservations(), func(r slurm.Reservation) bool { return r.Name == "slurm-gcpd-fence" })
}

func TestNoJobGetsABootingNodeAsItIsFailed(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.set(func(s *switches) { s.mute = true })
		w.admin("c-n-0", "power_up")
		w.keepsRunning(w.beforeUpdate(slurm.SetDown).await(resumeTimeout))
		equal(w, "a fence remains", w.fenced(), false)
	})
}

func TestNoJobGetsANodeAsItIsFailedForALostVM(t *testing.T) {
	simulate(t, oneNodeset(inZoneA+"min_nodes = 1"), func(w *world) {
		time.Sleep(time.Minute)
		late := w.beforeUpdate(slurm.SetDown)
		must(t, w.cloud.Remove(w.vm("c-n-0").ID))
		w.keepsRunning(late.await(2 * oneSync))
		equal(w, "a fence remains", w.fenced(), false)
	})
}

func TestNoJobGetsAStrayVMAsItIsDeleted(t *testing.T) {
	for name, failedReads := range map[string]int32{"plainly": 0, "after Slurm has refused at first": 2} {
		t.Run(name, func(t *testing.T) {
			s := oneNodeset(inZoneA)
			s.slurm.SuspendTime, s.slurm.SlurmdTimeout = time.Hour, time.Hour
			simulate(t, s, func(w *world) {
				w.addVM("c-n-0", zoneA, gcesim.StatusRunning, muteLabel)
				time.Sleep(5 * time.Second)
				var reads atomic.Int32
				w.set(func(s *switches) {
					s.slurmFault = func(c slurmsim.Command) slurmsim.Fault {
						return ifElse(strings.Contains(c.String(), "show reservation") && reads.Add(1) <= failedReads, slurmsim.Refuse, slurmsim.NoFault)
					}
				})
				job := w.duringDelete(time.Time{}).await(5 * time.Minute)
				w.await(2*oneSync, "the fence goes", func() bool { return !w.fenced() })
				w.awaitJob(time.Minute, job, slurm.Running)
				equal(w, "the job's failures", len(w.job(job).Failures), 0)
			})
		})
	}
}

func TestFenceOutlastsACrashWhileADeleteIsOnItsWay(t *testing.T) {
	for name, registersFirst := range map[string]bool{"the VM has registered": true, "it registers later": false} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneNodeset(inZoneA), func(w *world) {
				w.addVM("c-n-0", zoneA, gcesim.StatusRunning, muteLabel)
				deletes := w.failing("instances.delete", 1, gcesim.Fault{Delay: 25 * time.Second})
				w.await(5*time.Minute, "the delete", func() bool { return len(deletes()) > 0 })
				if registersFirst {
					w.startSlurmd(time.Now())
				}
				w.hosts[0].kill()
				w.hosts[0].start()
				if time.Sleep(3 * time.Second); !registersFirst {
					w.startSlurmd(time.Now())
				}
				job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0", NoRequeue: true})
				time.Sleep(oneSync)
				w.contains("the node's answer", w.explain("c-n-0").Answer, "takes no job")
				w.contains("the job's comment", w.job(job).AdminComment, "take no new job")
				w.keepsRunning(job)
			})
		})
	}
}

// After an outage, that delete is the daemon's first deed.
func TestDeleteBeforeTheFirstSyncIsFenced(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.slurm.Cancel(w.run("c-n-0"))
		w.hosts[0].kill()
		time.Sleep(5 * time.Minute)
		var fenced atomic.Bool
		w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
			if r.Method == "instances.delete" {
				fenced.Store(w.fenced())
			}
			return gcesim.Fault{Delay: ifElse(r.Method == "instances.list", 3*time.Second, 0)}
		})
		w.hosts[0].start()
		w.awaitNoVMs(time.Minute)
		equal(w, "the node was fenced", fenced.Load(), true)
	})
}

func TestSliceWithOneHostOffGoesBehindOneFence(t *testing.T) {
	simulate(t, twoSlices(""), func(w *world) {
		job := w.run("c-n-0")
		w.admin("c-n-3", "power_down")
		time.Sleep(10 * time.Minute)
		var calls atomic.Int64
		w.set(func(s *switches) {
			s.slurmFault = func(c slurmsim.Command) slurmsim.Fault {
				calls.Add(ifElse[int64](strings.Contains(c.String(), "slurm-gcpd-fence"), 1, 0))
				return slurmsim.NoFault
			}
		})
		w.slurm.Cancel(job)
		w.awaitNoVMs(time.Minute)
		equal(w, "few calls about the fence", calls.Load() <= 4, true)
	})
}

func TestNoJobGetsAVMWhoseDeleteOutlastsSuspendTimeout(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.slurm.Cancel(w.run("c-n-0"))
		late := w.duringDelete(time.Now().Add(2*time.Minute + 10*time.Second))
		w.admin("c-n-0", "power_down")
		w.keepsRunning(late.await(5 * time.Minute))
		equal(w, "a fence remains", w.fenced(), false)
	})
}

func TestNodeIsFailedInTimeThoughSlurmTakesNoFence(t *testing.T) {
	for name, fault := range map[string]slurmsim.Fault{"refused": slurmsim.Refuse, "hangs": slurmsim.Hang} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneNodeset(inZoneA), func(w *world) {
				w.set(func(s *switches) {
					s.mute, s.slurmFault = true, func(c slurmsim.Command) slurmsim.Fault {
						return ifElse(c.Value("reservationname") != "", fault, slurmsim.NoFault)
					}
				})
				job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0", NoRequeue: true})
				w.contains("comment", w.awaitRequeue(resumeTimeout+time.Minute, job), "unregistered")
				equal(w, "the cause", w.job(job).Failures[0].Cause, slurmsim.CauseDown)
				w.set(func(s *switches) { s.mute, s.slurmFault = false, nil })
				w.awaitJob(10*time.Minute, job, slurm.Running)
			})
		})
	}
}

func TestOrdinaryJobNeedsNoFence(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		asked := w.hangOnce("fence")
		w.slurm.Cancel(w.run("c-n-[0-3]"))
		w.awaitNoVMs(10 * time.Minute)
		w.awaitPool(time.Minute, "c-n-0")
		equal(w, "a fence was asked for", asked(), false)
	})
}

func TestFenceOutlastsADeleteWhoseReplyIsLost(t *testing.T) {
	for name, outage := range map[string]gcesim.Fault{"503": {Status: 503}, "dropped": {Drop: true}, "hangs": {Hang: true}} {
		t.Run(name, func(t *testing.T) {
			s := oneNodeset(inZoneA)
			s.slurm.SuspendTime, s.slurm.SlurmdTimeout = time.Hour, 300*time.Second
			simulate(t, s, func(w *world) {
				w.addVM("c-n-0", zoneA, gcesim.StatusRunning, muteLabel)
				var sent atomic.Bool
				w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
					fault := outage
					if r.Method == "instances.delete" && sent.CompareAndSwap(false, true) {
						fault.AfterEffect, fault.Delay = true, 2*time.Second
					}
					return ifElse(sent.Load(), fault, gcesim.Fault{})
				})
				w.await(5*time.Minute, "the delete", sent.Load)
				w.startSlurmd(time.Now())
				job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0", NoRequeue: true})
				time.Sleep(4 * time.Minute)
				equal(w, "the job", w.job(job).State, slurm.Pending)
				w.cloud.SetFaults(nil)
				w.awaitJob(5*time.Minute, job, slurm.Running)
				w.keepsRunning(job)
			})
		})
	}
}

func TestFenceGoesThoughSlurmIsSlow(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		job := w.run("c-n-0")
		w.set(func(s *switches) {
			s.slurmFault = func(slurmsim.Command) slurmsim.Fault {
				time.Sleep(3 * time.Second)
				return slurmsim.NoFault
			}
		})
		must(t, w.cloud.Remove(w.vm("c-n-0").ID))
		w.awaitRequeue(5*time.Minute, job)
		w.slurm.Cancel(job)
		w.await(30*time.Second, "the fence goes", func() bool { return !w.fenced() })
		w.set(func(s *switches) { s.slurmFault = nil })
	})
}

func TestStrayVMGoesThoughSlurmTakesNoFence(t *testing.T) {
	for name, c := range map[string]struct{ refused, daemon string }{
		"none is made":     {"reservationname", ""},
		"none can be read": {"reservation", ""},
		"syncs are rare":   {"reservationname", "sync_interval = '2m'"},
	} {
		t.Run(name, func(t *testing.T) {
			s := oneNodeset(inZoneA)
			s.daemon = c.daemon
			simulate(t, s, func(w *world) {
				var reads atomic.Int32
				w.set(func(s *switches) {
					s.slurmFault = func(command slurmsim.Command) slurmsim.Fault {
						reads.Add(ifElse[int32](strings.Contains(command.String(), "show node"), 1, 0))
						return ifElse(strings.Contains(strings.ToLower(command.String()), c.refused), slurmsim.Refuse, slurmsim.NoFault)
					}
				})
				w.addVM("c-n-0", zoneA, gcesim.StatusRunning, muteLabel)
				w.awaitNoVMs(15 * time.Minute)
				equal(w, "Slurm is read little more than by the syncs", reads.Load() < 100, true)
				w.set(func(s *switches) { s.slurmFault = nil })
			})
		})
	}
}

func TestFenceGoesOnceALaterDeleteHasSucceeded(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.slurm.Cancel(w.run("c-n-0"))
		w.hosts[0].kill()
		time.Sleep(5 * time.Minute)
		var deletes atomic.Int32
		w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
			switch {
			case r.Method == "instances.delete" && deletes.Add(1) == 1:
				return gcesim.Fault{Status: 403, Reason: "forbidden"}
			case deletes.Load() > 0 && (r.Method == "instances.get" || r.Method == "instances.list"):
				return gcesim.Fault{Status: 503}
			}
			return gcesim.Fault{}
		})
		w.hosts[0].start()
		w.await(time.Minute, "the fence", w.fenced)
		w.awaitNoVMs(10 * time.Minute)
		w.await(5*time.Second, "the end of the fence", func() bool { return !w.fenced() })
		w.cloud.SetFaults(nil)
	})
}
