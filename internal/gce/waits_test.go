package gce

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

// twoClouds sends the calls about one zone to a simulator of their own, whose operations have another length.
type twoClouds struct {
	zone       string
	its, other http.RoundTripper
}

func (c twoClouds) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.Contains(r.URL.Path, "/zones/"+c.zone+"/") {
		return c.its.RoundTrip(r)
	}
	return c.other.RoundTrip(r)
}

// besideSlowInserts runs a test while 250 inserts in zoneB take ten minutes. In zoneA, anything takes two seconds.
func besideSlowInserts(t *testing.T, test func(w *world)) {
	patient := gcesim.Lenient{PatientWait: true}
	simulate(t, gcesim.Options{InsertDuration: 2 * time.Second, DeleteDuration: 2 * time.Second, Lenient: patient}, func(w *world) {
		slow := newWorld(w.T, gcesim.Options{InsertDuration: 10 * time.Minute, Lenient: patient})
		w.connect(config.Compute{Endpoint: "http://127.0.0.1:1"}, Options{Transport: twoClouds{zoneB, slow.cloud.Transport(), w.cloud.Transport()}})
		cr := w.creation(nil, zoneB)
		cr.Single = true
		var inserts sync.WaitGroup
		inserts.Go(func() { within(w, "the slow inserts", w.createEach(cr, 250), 10*time.Minute+15*time.Second) })
		time.Sleep(30 * time.Second)
		test(w)
		inserts.Wait()
	})
}

func TestSlowOperationsHoldUpNoFastOne(t *testing.T) {
	create := func(single bool) func(*world) time.Duration {
		return func(w *world) time.Duration {
			cr := w.creation(nil, zoneA)
			cr.Single = single
			return w.createEach(cr, 1)
		}
	}
	for name, fast := range map[string]func(*world) time.Duration{
		"a bulk insert":  create(false),
		"another insert": create(true),
		"a delete":       func(w *world) time.Duration { return w.deleteEach(w.addVMs(1, zoneA)) },
	} {
		t.Run(name, func(t *testing.T) {
			besideSlowInserts(t, func(w *world) {
				took := fast(w)
				t.Logf("seen after %s", took)
				within(w, name, took, 4*time.Second)
			})
		})
	}
}

// After a refusal the pacer lets one call probe, and that may be a slow operation's wait.
func TestSlowWaitThatProbesHoldsUpNoFastOne(t *testing.T) {
	patient := gcesim.Lenient{PatientWait: true}
	simulate(t, gcesim.Options{InsertDuration: 10 * time.Minute, DeleteDuration: 2 * time.Second, Lenient: patient}, func(w *world) {
		w.fail("zoneOperations.wait", 1, gcesim.Fault{Status: http.StatusTooManyRequests})
		ctx, cancel := context.WithCancel(w.Context())
		var slow sync.WaitGroup
		cr := w.creation([]string{"slow"}, zoneA)
		slow.Go(func() { w.client.Create(ctx, cr) })
		time.Sleep(10 * time.Second)
		within(w, "a delete", w.deleteEach(w.addVMs(1, zoneA)), 4*time.Second)
		cancel()
		slow.Wait()
	})
}

func TestManyOperationsShareAList(t *testing.T) {
	for name, fault := range map[string]gcesim.Fault{"that answers": {}, "that is denied": {Status: http.StatusForbidden}, "that hangs": {Hang: true}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, gcesim.Options{InsertDuration: 5 * time.Minute, Lenient: gcesim.Lenient{PatientWait: true}}, func(w *world) {
				w.fail("zoneOperations.list", 1<<30, fault)
				cr := w.creation(nil, zoneA)
				cr.Single = true
				within(w, "the inserts", w.createEach(cr, 400), 5*time.Minute+15*time.Second)
				reads := len(w.calls("zoneOperations.wait")) + len(w.calls("zoneOperations.get")) + len(w.calls("zoneOperations.list"))
				t.Logf("%d reads", reads)
				expect(w, "fewer than two reads for each", reads < 800, true)
			})
		})
	}
}
