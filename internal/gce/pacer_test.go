package gce

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

// createEach makes n VMs with a call each, all at once, and returns how long that took.
func (w *world) createEach(template Creation, n int) time.Duration {
	began := time.Now()
	var all sync.WaitGroup
	for i, name := range names("new", n) {
		cr := template
		cr.Names, cr.RequestID = []string{name}, fmt.Sprintf("00000000-0000-4000-8000-%012d", i+1)
		all.Go(func() { expect(w, name, w.create(cr), "made:1") })
	}
	all.Wait()
	return time.Since(began)
}

func (w *world) deleteEach(vms []Ref) time.Duration {
	began := time.Now()
	for name, err := range w.deleteAll(vms) {
		expect(w, name, err, nil)
	}
	return time.Since(began)
}

func within(w *world, what string, got, most time.Duration) {
	w.Helper()
	if got > most {
		w.Errorf("%s took %v of virtual time, want at most %v", what, got, most)
	}
}

func TestNeitherCreatesNorDeletesStarve(t *testing.T) {
	for name, limit := range map[string]func(*world){
		"quota":   func(w *world) { w.cloud.SetLimits(gcesim.Limits{WritesPerMinute: 100}) },
		"ceiling": func(w *world) { w.connect(config.Compute{MaxWritesPerMinute: 100}, Options{}) },
	} {
		for _, c := range []struct{ creates, deletes int }{{10, 600}, {600, 10}} {
			t.Run(fmt.Sprint(name, c), func(t *testing.T) {
				simulate(t, gcesim.Options{Lenient: gcesim.Lenient{PatientWait: true}}, func(w *world) {
					limit(w)
					cr, vms := w.creation(nil, zoneA), w.addVMs(c.deletes, zoneA)
					cr.Single = true
					many := func() time.Duration { return w.createEach(cr, c.creates) }
					few := func() time.Duration { return w.deleteEach(vms) }
					if c.deletes > c.creates {
						many, few = few, many
					}
					var flood sync.WaitGroup
					flood.Go(func() { within(w, "the many", many(), 7*time.Minute) })
					time.Sleep(5 * time.Second)
					within(w, "the few", few(), 90*time.Second)
					flood.Wait()
					w.atMost("instances.insert", 2*c.creates+500)
					w.atMost("instances.delete", 2*c.deletes+500)
				})
			})
		}
	}
}

func TestOperationCapsAreBackPressure(t *testing.T) {
	simulate(t, gcesim.Options{Limits: gcesim.Limits{BulkInserts: 10, Deletes: 50}}, func(w *world) {
		within(w, "ten rounds of creates", w.createEach(w.creation(nil, zoneA), 100), 140*time.Second)
		within(w, "four rounds of deletes", w.deleteEach(w.addVMs(200, zoneB)), 110*time.Second)
		w.atMost("instances.bulkInsert", 500)
	})
}

// The cap on VMs in creation refuses a large call and would take a small one.
func TestARefusedLargeCallHoldsUpNoSmallOne(t *testing.T) {
	simulate(t, gcesim.Options{InsertDuration: time.Minute, Limits: gcesim.Limits{CreatingVMs: 100}}, func(w *world) {
		var large sync.WaitGroup
		for _, prefix := range []string{"a", "b"} {
			cr := w.creation(names(prefix, 80), zoneA)
			large.Go(func() { expect(w, prefix, w.create(cr), "made:80") })
		}
		time.Sleep(10 * time.Second)
		within(w, "small calls", w.createEach(w.creation(nil, zoneA), 10), 75*time.Second)
		large.Wait()
	})
}

func TestAReadQuotaOnlySlowsACreate(t *testing.T) {
	simulate(t, gcesim.Options{Limits: gcesim.Limits{ReadsPerMinute: 50}}, func(w *world) {
		within(w, "creates", w.createEach(w.creation(nil, zoneA), 60), 6*time.Minute)
	})
}

func TestCeilingsAreKept(t *testing.T) {
	simulate(t, gcesim.Options{Limits: gcesim.Limits{BulkInserts: 3, WritesPerMinute: 31, ReadsPerMinute: 61}}, func(w *world) {
		w.connect(config.Compute{MaxRunningBulkInserts: 3, MaxWritesPerMinute: 30, MaxReadsPerMinute: 60}, Options{Observe: func(e Exchange) {
			expect(w, e.Method, e.Class, "")
		}})
		var deleting sync.WaitGroup
		vms := w.addVMs(100, zoneB)
		deleting.Go(func() { w.deleteEach(vms) })
		w.createEach(w.creation(nil, zoneA), 20)
		deleting.Wait()
	})
}

func TestACeilingHoldsAfterAPause(t *testing.T) {
	simulate(t, gcesim.Options{}, func(w *world) {
		w.connect(config.Compute{MaxWritesPerMinute: 60}, Options{})
		reopens := time.Now().Add(2 * time.Minute)
		w.cloud.SetFaults(func(r gcesim.Request) (f gcesim.Fault) {
			if r.Write && r.Time.Before(reopens) {
				f.Status = 429
			}
			return f
		})
		w.deleteEach(w.addVMs(200, zoneA))
		calls := w.calls("instances.delete")
		for i := 62; i < len(calls); i++ {
			if calls[i].Time.Sub(calls[i-62].Time) < time.Minute {
				w.Fatalf("63 writes within a minute of %v", calls[i-62].Time)
			}
		}
	})
}
