package simulation

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// prolog runs a job's prolog from the job's allocation, and returns how long it took.
func (w *world) prolog(job slurm.JobID) time.Duration {
	w.t.Helper()
	w.await(time.Minute, "the job has nodes", func() bool { return len(w.job(job).Nodes) > 0 })
	request := control.Prolog{Job: job, Nodes: strings.Join(w.job(job).Nodes, ","), Started: time.Now()}
	for wait := true; wait; {
		var err error
		wait, err = w.daemon().Prolog(w.t.Context(), request)
		must(w.t, err)
	}
	return time.Since(request.Started)
}

func TestPrologEndsWhenTheLastNodeHasRegistered(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.slurm.Cancel(w.run("c-n-0"))
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-2]", Nodes: 3})
		took := w.prolog(job)
		for _, name := range []string{"c-n-1", "c-n-2"} {
			equal(w, name+" is still off or booting", w.node(name).Has(slurm.PoweredDown|slurm.PoweringUp), false)
		}
		// A second for the hook, eight for the insert, eleven at most for the boot.
		equal(w, "within a second of that", took < 21*time.Second, true)
	})
}

func TestPrologOfAWarmJobAsksNobody(t *testing.T) {
	s := oneNodeset("")
	s.slurm.Nodes, s.slurm.SuspendExcNodes = []slurmsim.NodeSpec{{Names: "site0", Static: true}}, "site0"
	simulate(t, s, func(w *world) {
		w.slurm.Cancel(w.run("c-n-0"))
		equal(w, "time taken", w.prolog(w.submit(slurmsim.JobSpec{NodeList: "c-n-0,site0", Nodes: 2})).Truncate(time.Millisecond), 0)
	})
}

func TestPrologEndsWhenItsJobLosesItsNodes(t *testing.T) {
	for name, lose := range map[string]func(*world){
		"to a stockout": func(w *world) { w.stockOut(0, zoneA) },
		"to an administrator": func(w *world) {
			time.AfterFunc(9*time.Second, func() { w.judge.hold("c-n-0", slurm.SetDown) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneNodeset(inZoneA), func(w *world) {
				lose(w)
				job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
				w.prolog(job)
				equal(w, "requeues", len(w.job(job).Failures), 1)
				equal(w, "within a second", time.Since(w.job(job).Failures[0].At) < time.Second, true)
			})
		})
	}
}

func TestPrologsShareTheirReadsOfSlurmAndThenStop(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		var reads atomic.Int64
		w.set(func(s *switches) {
			s.slurmFault = func(c slurmsim.Command) slurmsim.Fault {
				if strings.Contains(c.String(), "--jobs=") {
					reads.Add(1)
				}
				return slurmsim.NoFault
			}
		})
		ended := make(chan time.Duration)
		for range 10 {
			job := w.submit(slurmsim.JobSpec{Nodes: 1, Exclusive: true})
			go func() { ended <- w.prolog(job) }()
		}
		var longest time.Duration
		for range 10 {
			longest = max(longest, <-ended)
		}
		during := reads.Load()
		equal(w, "under three reads a second", during > 0 && float64(during) < 3*longest.Seconds(), true)
		time.Sleep(time.Minute)
		equal(w, "reads afterwards", reads.Load(), during)
	})
}

func TestPrologGoesBySlurmWhileTheCloudIsAway(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault { return ifElse(r.Write, gcesim.Fault{}, gcesim.Fault{Status: 503}) })
		equal(w, "within five seconds of the boot", w.prolog(w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})) < 26*time.Second, true)
	})
}

func TestOnlySoManyPrologsWait(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		time.Sleep(2 * time.Second)
		answers, waiting := make(chan bool), 0
		for i := range 300 {
			go func() {
				wait, _ := w.daemon().Prolog(w.t.Context(), control.Prolog{Job: job, Nodes: "c-n-0", Started: time.Now().Add(-time.Duration(i))})
				answers <- wait
			}()
		}
		for range 300 {
			waiting += ifElse(<-answers, 1, 0)
		}
		equal(w, "prologs that wait", waiting, 256)
	})
}

// jobEvent stands in for the prolog's first request. The simulated Slurm does not wait for its end.
func (w *world) jobEvent(e slurmsim.JobEvent) {
	if w.judge.job(e); e.Kind != slurmsim.JobAllocated || !w.setup.prolog {
		return
	}
	for _, h := range w.hosts {
		if p := h.process.Load(); p != nil && !p.dead.Load() {
			h.running.Go(func() {
				w.dawdle(fmt.Sprint("prolog", h.name, e.Job.ID))
				// With no start, it has run into any limit, and so is not watched.
				_, _ = p.Prolog(context.Background(), control.Prolog{Job: e.Job.ID, Nodes: strings.Join(e.Job.Nodes, ","), First: true})
			})
		}
	}
}
