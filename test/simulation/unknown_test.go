package simulation

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// refuseCreates has each create meet a fault, unless it names only the zone that is spared.
func (w *world) refuseCreates(fault gcesim.Fault, spared string) {
	w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
		return ifElse(strings.HasSuffix(r.Method, "bulkInsert") && (spared == "" || r.Zone != spared), fault, gcesim.Fault{})
	})
}

// everyWay returns the ways in which a code can come.
func everyWay(code, message string) map[string]gcesim.Fault {
	ways := map[string]gcesim.Fault{"operation": {OperationCode: code, Message: message}}
	for _, status := range []int{http.StatusBadRequest, http.StatusForbidden, http.StatusConflict, http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		ways[http.StatusText(status)] = gcesim.Fault{Status: status, Reason: code, Message: message}
	}
	return ways
}

func TestStockoutOfAnyKindReachesTheOtherZones(t *testing.T) {
	for code, message := range map[string]string{
		"VM_MIN_COUNT_NOT_REACHED": "", "REGION_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS": "", "POOL_CAPACITY_INSUFFICIENT": "",
		"invalid": "Zone does not currently have sufficient capacity for the requested resources",
	} {
		for way, fault := range everyWay(code, message) {
			t.Run(code+"/"+way, func(t *testing.T) {
				simulate(t, oneNodeset(""), func(w *world) {
					w.refuseCreates(fault, zoneC)
					w.srun("c-n-[0-1]")
					equal(w, "it was taken for a stockout", w.counter("stockouts_total") > 0, true)
					equal(w, "at most a call for the region and each zone", w.creates() <= 4, true)
				})
			})
		}
	}
}

func TestUnknownErrorDoesNotEndTheSearch(t *testing.T) {
	for way, fault := range everyWay("NEXT_YEARS_CODE", "Words of Google's.") {
		t.Run(way, func(t *testing.T) {
			simulate(t, oneNodeset(""), func(w *world) {
				w.refuseCreates(fault, zoneC)
				w.srun("c-n-0")
				equal(w, "counted", w.counter("unknown_errors_total", "NEXT_YEARS_CODE"), 3)

				w.refuseCreates(fault, "")
				job := w.submit(slurmsim.JobSpec{NodeList: "c-n-[1-2]"})
				w.contains("the comment", w.awaitRequeue(time.Minute, job), "unknown: NEXT_YEARS_CODE: Words of Google's.")
			})
		})
	}
}

func TestOnlyAnErrorOfTheConfigsStopsAtOnce(t *testing.T) {
	const fallback = inZoneA + "fallback = [{ zones = [\"us-central1-c\"] }]"
	for name, c := range map[string]struct {
		fault  gcesim.Fault
		goesOn bool
	}{
		"a field":               {gcesim.Fault{Status: http.StatusBadRequest, Message: "Invalid value for field 'resource.labels': ''."}, false},
		"a permission":          {gcesim.Fault{Status: http.StatusForbidden}, false},
		"a catch-all":           {gcesim.Fault{OperationCode: "UNSUPPORTED_OPERATION"}, true},
		"what one zone lacks":   {gcesim.Fault{Status: http.StatusNotFound, Message: "The resource 'projects/p/zones/us-central1-a/acceleratorTypes/t4' was not found"}, true},
		"trouble inside":        {gcesim.Fault{OperationCode: "INTERNAL_ERROR"}, true},
		"a missing reservation": {gcesim.Fault{Status: http.StatusBadRequest, Message: "Could not find the given reservation with the following name: r"}, true},
		"a wrong reservation":   {gcesim.Fault{Status: http.StatusBadRequest, Message: "Reservation r is incorrect for the requested resources"}, true},
		"an open reservation":   {gcesim.Fault{Status: http.StatusBadRequest, Message: "Cannot target an automatic reservation"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneNodeset(fallback), func(w *world) {
				w.refuseCreates(c.fault, zoneC)
				if c.goesOn {
					w.srun("c-n-0")
					return
				}
				w.awaitRequeue(time.Minute, w.submit(slurmsim.JobSpec{}))
				equal(w, "calls", w.creates(), 1)
			})
		})
	}
}

func TestOneFamilysQuotaLeavesTheOthers(t *testing.T) {
	for pool, types := range map[string][2]string{
		"CPUS_PER_VM_FAMILY/C4":                {"c4-standard-4", "n2-standard-4"},
		"CPUS":                                 {"e2-standard-4", "n2-standard-4"},
		"GPUS_PER_GPU_FAMILY/nvidia-h100-80gb": {"a3-highgpu-8g", "a3-megagpu-8g"},
	} {
		t.Run(pool, func(t *testing.T) {
			simulate(t, oneNodeset("machine_type = '"+types[0]+"'\nfallback = [{ machine_type = '"+types[1]+"' }]"), func(w *world) {
				must(t, w.cloud.SetQuota(project, region, pool, 0))
				w.srun("c-n-[0-1]")
				equal(w, "bought", w.vm("c-n-0").MachineType, types[1])
			})
		})
	}
}

func TestTypeThatARegionRefusesIsAskedForZoneByZone(t *testing.T) {
	simulate(t, oneNodeset("machine_type = 'a3-megagpu-8g'"), func(w *world) {
		w.stockOut(0, zoneA)
		w.srun("c-n-[0-1]")
		time.Sleep(10 * time.Minute)
		w.srun("c-n-2")
		equal(w, "regional calls", w.cloud.Counts()["regionInstances.bulkInsert"], 1)
	})
}

func TestAIZoneIsUsedOnlyIfNamed(t *testing.T) {
	const aiZone = region + "-ai1a"
	for _, hidden := range []bool{false, true} {
		s := oneNodeset("placement.type = 'spread'\n[nodeset.ai]\ninstance_template = 'base'\nmax_nodes = 1\nmachine_type = 'a2-highgpu-1g'\nzones = ['" + aiZone + "']\n" +
			"[instances.login]\ninstance_template = 'base'\nnum_instances = 4")
		s.cloud.HideAIZones, s.zones = hidden, []string{aiZone}
		simulate(t, s, func(w *world) {
			w.stockOut(0, zoneA)
			calls := w.failing("bulkInsert", 0, gcesim.Fault{})
			w.srun("c-n-0")
			equal(w, "the AI zone was asked", slices.ContainsFunc(calls(), func(r gcesim.Request) bool { return r.Zone == aiZone }), false)
			w.stockOut(gcesim.Unlimited, zoneA)
			w.await(10*time.Minute, "the login VMs", func() bool { return w.runningLogins() == 4 })

			job := w.submit(slurmsim.JobSpec{NodeList: "c-ai-0"})
			w.awaitJob(time.Minute, job, slurm.Running)
			vm := w.vm("c-ai-0")
			w.slurm.Cancel(job)
			w.await(5*time.Minute, "its VM goes", func() bool { return !w.exists(vm) })
		})
	}
}

func TestTypeWithMuchSSDIsNotToldToMigrate(t *testing.T) {
	for machineType, want := range map[string]string{"z3-highmem-88-highlssd": "TERMINATE", "z3-highmem-176-standardlssd": "TERMINATE", "z3-highmem-88-standardlssd": "MIGRATE"} {
		simulate(t, oneNodeset("machine_type = '"+machineType+"'"), func(w *world) {
			w.srun("c-n-0")
			equal(w, machineType, w.vm("c-n-0").Scheduling.OnHostMaintenance, want)
		})
	}
}

func TestUnknownErrorThatPassesCostsNoJob(t *testing.T) {
	ways := everyWay("NEXT_YEARS_CODE", "")
	ways["after its effect"] = gcesim.Fault{Status: http.StatusServiceUnavailable, Reason: "nextYear", AfterEffect: true}
	for way, fault := range ways {
		t.Run(way, func(t *testing.T) {
			simulate(t, oneNodeset(inZoneA), func(w *world) {
				w.failing("bulkInsert", 1, fault)
				w.srun("c-n-[0-1]")
			})
		})
	}
}

func TestQueuedJobIsToldOfAnUnknownObstacle(t *testing.T) {
	simulate(t, oneNodeset(flexStart), func(w *world) {
		w.flexRoom(0)
		job := w.submit(hourOn("c-n-0"))
		time.Sleep(5 * time.Minute)
		w.cloud.Obstruct(zoneA, "NEXT_YEARS_CODE")
		time.Sleep(5 * time.Minute)
		w.contains("the comment", w.job(job).AdminComment, "NEXT_YEARS_CODE")
		w.slurm.Cancel(job)
	})
}
