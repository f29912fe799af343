package simulation

import (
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

func (w *world) wantNoFence() {
	w.t.Helper()
	for _, r := range w.slurm.Reservations() {
		equal(w, r.Name+" is the fence", strings.Contains(r.Name, "fence"), false)
	}
}

func TestNoJobGetsABootingNodeAsItIsFailed(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.set(func(s *switches) { s.mute = true })
		w.admin("c-n-0", "power_up")
		w.keepsRunning(w.beforeUpdate(slurm.SetDown).await(resumeTimeout))
		w.wantNoFence()
	})
}

func TestNoJobGetsANodeAsItIsFailedForALostVM(t *testing.T) {
	simulate(t, oneNodeset(inZoneA+"min_nodes = 1"), func(w *world) {
		time.Sleep(time.Minute)
		late := w.beforeUpdate(slurm.SetDown)
		must(t, w.cloud.Remove(w.vm("c-n-0").ID))
		w.keepsRunning(late.await(2 * oneSync))
		w.wantNoFence()
	})
}

func TestNoJobGetsAStrayVMAsItIsDeleted(t *testing.T) {
	for name, crash := range map[string]bool{"plainly": false, "with a crash": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneNodeset(inZoneA), func(w *world) {
				w.addVM("c-n-0", zoneA, gcesim.StatusRunning, muteLabel)
				job := w.duringDelete(time.Time{}).await(5 * time.Minute)
				if time.Sleep(3 * time.Second); crash {
					w.hosts[0].kill()
					w.hosts[0].start()
				}
				w.keepsRunning(job)
				w.wantNoFence()
			})
		})
	}
}

func TestNoJobGetsAVMWhoseDeleteOutlastsSuspendTimeout(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.slurm.Cancel(w.run("c-n-0"))
		late := w.duringDelete(time.Now().Add(2*time.Minute + 10*time.Second))
		w.admin("c-n-0", "power_down")
		w.keepsRunning(late.await(5 * time.Minute))
		w.wantNoFence()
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
