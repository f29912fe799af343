package gce

import (
	"context"
	"fmt"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

// eachRoute runs a test for each call that can make the VM "n".
func eachRoute(t *testing.T, test func(w *world, method string, cr Creation)) {
	for _, method := range []string{"instances.bulkInsert", "regionInstances.bulkInsert", "instances.insert"} {
		t.Run(method, func(t *testing.T) {
			simulate(t, gcesim.Options{}, func(w *world) {
				cr := w.creation([]string{"n"}, zoneA)
				if cr.Single = method == "instances.insert"; method == "regionInstances.bulkInsert" {
					cr.Zones = []string{zoneA, zoneB}
				}
				test(w, method, cr)
			})
		})
	}
}

func TestCreateListAndDeleteOverSockets(t *testing.T) {
	w := newWorld(t, gcesim.Options{PageSize: 7, Lenient: gcesim.Lenient{PatientWait: true}})
	server := httptest.NewServer(w.cloud)
	defer server.Close()
	w.connect(config.Compute{Endpoint: server.URL}, Options{})
	expect(w, "outcomes", w.create(w.creation(names("n", 20), zoneA)), "made:20")
	var vms []Ref
	w.must(w.client.List(w.Context(), Zone{project, zoneA}, ourCluster(), func(vm Instance) { vms = append(vms, vm.Ref) }))
	expect(w, "listed", len(vms), 20)
	for _, err := range w.deleteAll(vms) {
		w.must(err)
	}
	expect(w, "VMs left", len(w.cloud.VMs()), 0)
}

func TestOverridesKeepTheRestOfTheTemplate(t *testing.T) {
	eachRoute(t, func(w *world, method string, cr Creation) {
		cr.Blueprint = w.blueprint("machine_type = 'c2-standard-8'\nprovisioning = 'spot'\nmetadata.added = 'yes'")
		outcome := w.client.Create(w.Context(), cr)["n"]
		if outcome.VM == nil {
			w.Fatal(outcome.Err)
		}
		vm := w.cloud.VMs()[0]
		expect(w, "calls", len(w.calls(method)), 1)
		expect(w, "VM", fmt.Sprint(vm.MachineType, vm.Scheduling, vm.Metadata, vm.Tags, len(vm.NICs), vm.Labels),
			"c2-standard-8{SPOT DELETE TERMINATE 2m0s} map[added:yes startup-script:boot] [ssh] 2 map[cluster:hpc slurm_gcpd_request:"+cr.RequestID+"]")
		read := outcome.VM
		expect(w, "as read", fmt.Sprint(read.ID, read.IP, read.Status, read.Spot, read.MachineType), fmt.Sprint(vm.ID, vm.IP, Running, true, vm.MachineType))
	})
}

func TestOverridesThatNeedOtherScheduling(t *testing.T) {
	for keys, template := range map[string]gcesim.Template{
		"machine_type = 'a2-highgpu-2g'":                            {},
		"provisioning = 'standard'":                                 {Scheduling: gcesim.Scheduling{Provisioning: gcesim.Spot, TerminationAction: "STOP"}},
		"provisioning = 'standard'\nmachine_type = 'e2-standard-2'": {Scheduling: gcesim.Scheduling{Provisioning: gcesim.Spot}},
	} {
		simulate(t, gcesim.Options{}, func(w *world) {
			template.Project, template.Region, template.Name = project, region, "r"
			w.cloud.AddTemplate(template)
			cr := w.creation([]string{"n"}, zoneA)
			cr.Blueprint = w.blueprint("instance_template = 'regions/us-central1/instanceTemplates/r'\n" + keys)
			if outcome := w.client.Create(w.Context(), cr)["n"]; outcome.VM == nil || outcome.VM.Spot {
				w.Errorf("%s: got %v, %v", keys, outcome.VM, outcome.Err)
			}
		})
	}
}

func TestRegionalCallsKeepToTheirZones(t *testing.T) {
	for seed := range uint64(5) {
		simulate(t, gcesim.Options{Seed: seed}, func(w *world) {
			cr := w.creation(names("n", 30), zoneB, zoneC)
			cr.Together = true
			expect(w, "outcomes", w.create(cr), "made:30")
			vms := w.cloud.VMs()
			if slices.ContainsFunc(vms, func(vm gcesim.VM) bool { return vm.Zone == zoneA || vm.Zone != vms[0].Zone }) {
				w.Errorf("the VMs are not together in an allowed zone: %v", vms)
			}
			w.atMost("instances.get", 0)
			w.atMost("zoneOperations.list", 0)
		})
	}
}

func TestPartialResultsNameEachVM(t *testing.T) {
	for want, lenient := range map[string]gcesim.Lenient{"made:12 none:8": {}, "made:12 stockout:8": {ExplainEveryVM: true}} {
		simulate(t, gcesim.Options{Lenient: lenient}, func(w *world) {
			w.cloud.SetCapacity(gcesim.Pool{Zone: zoneA}, 5)
			w.cloud.SetCapacity(gcesim.Pool{Zone: zoneB}, 7)
			expect(w, "outcomes", w.create(w.creation(names("n", 20), zoneA, zoneB)), want)
		})
	}
	simulate(t, gcesim.Options{}, func(w *world) {
		w.fail("instances.bulkInsert", 1, gcesim.Fault{OperationCode: "INTERNAL_ERROR", OnlyVMs: []string{"n-1"}})
		expect(w, "outcomes", w.create(w.creation(names("n", 3), zoneA)), "internal:1 made:2")
	})
}

func TestAShortJobGetsNothingAndTheCause(t *testing.T) {
	for _, opts := range []gcesim.Options{{}, {OmitBulkCause: true}, {Shortage: gcesim.ShortageInOperation}, {Shortage: gcesim.ShortageInReply}} {
		for _, size := range []int{4, 40} {
			simulate(t, opts, func(w *world) {
				w.cloud.SetCapacity(gcesim.Pool{Zone: zoneA}, size-1)
				w.cloud.SetCapacity(gcesim.Pool{Zone: zoneB}, size-1)
				cr := w.creation(names("n", size), zoneA, zoneB)
				cr.Together = true
				outcomes := w.client.Create(w.Context(), cr)
				expect(w, "outcomes", tallyOutcomes(cr.Order, outcomes), fmt.Sprint("stockout:", size))
				expect(w, "VMs left", len(w.cloud.VMs()), 0)
				if zones := outcomes["n-0"].Err.Zones; len(zones) > 1 || (len(zones) == 0 && opts.Shortage == gcesim.ShortageRollsBack) {
					w.Errorf("tried in one zone, and reported in %v", zones)
				}
			})
		}
	}
}

func TestAnExistingNameIsReturnedAsAnOlderVM(t *testing.T) {
	for want, change := range map[string]func(*Creation){
		"made:11 older:1": func(*Creation) {},
		"none:11 older:1": func(cr *Creation) { cr.Together = true },
		"older:1":         func(cr *Creation) { cr.Single, cr.Names = true, cr.Names[:1] },
	} {
		simulate(t, gcesim.Options{}, func(w *world) {
			w.addVM("n-0", zoneA)
			cr := w.creation(names("n", 12), zoneA)
			change(&cr)
			expect(w, "outcomes", w.create(cr), want)
		})
	}
}

func TestALeftoverDiskIsReported(t *testing.T) {
	eachRoute(t, func(w *world, _ string, cr Creation) {
		for _, zone := range cr.Zones {
			vm, err := w.cloud.AddVM(gcesim.VM{Project: project, Zone: zone, Name: "n", Disks: []gcesim.Disk{{Keep: true}}})
			w.must(err)
			w.must(w.deleteAll([]Ref{{project, zone, "n", vm.ID}})["n"])
		}
		expect(w, "outcomes", w.create(cr), "already_exists:1")
	})
}

func TestVMsMissingFromListsAreReadOnceEach(t *testing.T) {
	simulate(t, gcesim.Options{ListLag: 90 * time.Second}, func(w *world) {
		for _, zone := range []string{zoneA, zoneB, zoneC} {
			w.cloud.SetCapacity(gcesim.Pool{Zone: zone}, 20)
		}
		expect(w, "outcomes", w.create(w.creation(names("n", 60), zoneA, zoneB, zoneC)), "made:60")
		w.atMost("instances.get", 60)
	})
}

func TestAnExpiredOperationIsSettledByTheVMs(t *testing.T) {
	follow := func(w *world, cr Creation) string {
		ctx, crash := context.WithCancel(w.Context())
		defer crash()
		var accepted Operation
		cr.Accepted = func(op Operation, _ []string) { accepted = op; crash() }
		if e := w.client.Create(ctx, cr)[cr.Names[0]].Err; e == nil || !e.MayHaveApplied {
			w.Errorf("an interrupted wait gave %v", e)
		}
		running := tallyOutcomes(cr.Order, w.client.Follow(w.Context(), cr.Order, accepted))
		w.cloud.ExpireOperations()
		expect(w, "once expired", tallyOutcomes(cr.Order, w.client.Follow(w.Context(), cr.Order, accepted)), running)
		return running
	}
	eachRoute(t, func(w *world, _ string, cr Creation) { expect(w, "outcomes", follow(w, cr), "made:1") })
	simulate(t, gcesim.Options{}, func(w *world) {
		w.cloud.SetCapacity(gcesim.Pool{Zone: zoneA}, 199)
		w.cloud.SetCapacity(gcesim.Pool{Zone: zoneB}, 0)
		expect(w, "outcomes", follow(w, w.creation(names("n", 200), zoneA, zoneB)), "made:199 none:1")
		w.atMost("instances.get", 4)
	})
}

func TestALostReplyIsResentUnderTheSameID(t *testing.T) {
	for _, fault := range []gcesim.Fault{{Drop: true}, {Hang: true}, {Status: 502}} {
		eachRoute(t, func(w *world, method string, cr Creation) {
			fault.AfterEffect = true
			w.fail(method, 5, fault)
			retries := 0
			cr.Retrying = func(*Error) { retries++ }
			expect(w, "outcomes", w.create(cr), "made:1")
			expect(w, "VMs", len(w.cloud.VMs()), 1)
			expect(w, "retries", retries, 5)
			for _, call := range w.calls(method) {
				expect(w, "requestId", call.RequestID, cr.RequestID)
			}
		})
	}
}

func TestResendsEndBeforeTheCloudCanForgetTheID(t *testing.T) {
	eachRoute(t, func(w *world, method string, cr Creation) {
		w.fail(method, 100000, gcesim.Fault{Drop: true, AfterEffect: true})
		if e := w.client.Create(w.Context(), cr)["n"].Err; e == nil || !e.MayHaveApplied {
			w.Errorf("got %v, want an error that may have applied", e)
		}
		expect(w, "VMs made", len(w.cloud.VMs()), 1)
		calls := w.calls(method)
		expect(w, "resends end within the hour", calls[len(calls)-1].Time.Sub(calls[0].Time) < time.Hour, true)
	})
}

func TestAnUnreadableOutcomeIsNoFailure(t *testing.T) {
	eachRoute(t, func(w *world, _ string, cr Creation) {
		w.fail("instances.get", 1000, gcesim.Fault{Status: 503})
		if e := w.client.Create(w.Context(), cr)["n"].Err; e == nil || !e.MayHaveApplied {
			w.Errorf("got %v, want an error that may have applied", e)
		}
	})
}

func TestAWaitOutlastsAnOutage(t *testing.T) {
	simulate(t, gcesim.Options{InsertDuration: 10 * time.Minute}, func(w *world) {
		w.fail("zoneOperations.wait", 30, gcesim.Fault{Status: 503})
		expect(w, "outcomes", w.create(w.creation(names("n", 2), zoneA)), "made:2")
	})
}

func TestAWithdrawnOrderIsNotSent(t *testing.T) {
	eachRoute(t, func(w *world, method string, cr Creation) {
		withdrawn, withdraw := context.WithCancel(w.Context())
		withdraw()
		cr.Withdrawn = withdrawn
		if e := w.client.Create(w.Context(), cr)["n"].Err; e == nil || e.MayHaveApplied {
			w.Errorf("got %#v, want an error without effect", e)
		}
		w.atMost(method, 0)
	})
}
