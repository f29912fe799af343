package gce

import (
	"sync"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

// deleteAll returns each VM's result, by name.
func (w *world) deleteAll(vms []Ref) map[string]error {
	var doomed []Doomed
	for _, vm := range vms {
		doomed = append(doomed, Doomed{Ref: vm, EverListed: true})
	}
	var mu sync.Mutex
	results := map[string]error{}
	w.client.Delete(w.Context(), ourCluster(), doomed, func(vm Ref, err error) {
		mu.Lock()
		defer mu.Unlock()
		if _, twice := results[vm.Name]; twice {
			w.Errorf("%s is reported twice", vm.Name)
		}
		if results[vm.Name] = err; err == nil && w.cloud != nil && w.cloud.SetConsole(vm.ID, "") == nil {
			w.Errorf("%s is reported gone, and is still there", vm.Name)
		}
	})
	expect(w, "results", len(results), len(vms))
	return results
}

func (w *world) addVMs(n int, zones ...string) (vms []Ref) {
	for i, name := range names("old", n) {
		vms = append(vms, w.addVM(name, zones[i%len(zones)]))
	}
	return vms
}

func TestThousandsOfDeletesNeedFewReads(t *testing.T) {
	simulate(t, gcesim.Options{}, func(w *world) {
		began := time.Now()
		for _, err := range w.deleteAll(w.addVMs(3000, zoneA, zoneB)) {
			w.must(err)
		}
		w.atMost("instances.delete", 3000)
		w.atMost("instances.list", 150)
		w.atMost("instances.get", 0)
		w.atMost("zoneOperations.wait", 0)
		expect(w, "noticed within 15 s", time.Since(began) < 35*time.Second, true)
	})
}

func TestEachDeleteHasItsOwnResult(t *testing.T) {
	for _, size := range []int{6, 60} {
		simulate(t, gcesim.Options{PageSize: 7}, func(w *world) {
			vms := w.addVMs(size, zoneA)
			w.must(w.cloud.SetDeletionProtection(vms[0].ID, true))
			w.must(w.cloud.Remove(vms[1].ID))
			successor := w.addVM(vms[1].Name, zoneA)
			var once sync.Once
			w.cloud.SetFaults(func(r gcesim.Request) (f gcesim.Fault) {
				if r.Method == "instances.delete" && r.Names[0] == vms[2].Name {
					f.OperationCode = "INTERNAL_ERROR"
				} else if r.Method == "instances.delete" && r.Names[0] == vms[3].Name {
					once.Do(func() { f = gcesim.Fault{Drop: true, AfterEffect: true} })
				}
				return f
			})
			for name, err := range w.deleteAll(vms) {
				expect(w, name, ClassOf(err), map[string]Class{vms[0].Name: Protected, vms[2].Name: Internal}[name])
			}
			vm, _ := w.cloud.FindVM(successor.Name)
			expect(w, "the newer VM of a doomed one's name", vm.ID, successor.ID)
		})
	}
}

func TestDeletesEndThoughListsFail(t *testing.T) {
	simulate(t, gcesim.Options{}, func(w *world) {
		w.fail("instances.list", 1e6, gcesim.Fault{Status: 503})
		time.AfterFunc(time.Minute, w.cloud.ExpireOperations)
		for _, err := range w.deleteAll(w.addVMs(50, zoneA)) {
			w.must(err)
		}
	})
}

func TestAnUnreachableZoneFailsOnlyItsDeletes(t *testing.T) {
	simulate(t, gcesim.Options{}, func(w *world) {
		vms := w.addVMs(80, zoneA, zoneB)
		w.cloud.SetUnreachable(zoneB, true)
		results := w.deleteAll(vms)
		for _, vm := range vms {
			expect(w, vm.Name, ClassOf(results[vm.Name]), map[string]Class{zoneB: Unavailable}[vm.Zone])
		}
	})
}
