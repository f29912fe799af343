package gce

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

// inMIG is an order for four VMs through a MIG, which queues if it is flex-start.
func (w *world) inMIG(machineType string, provisioning config.Provisioning, p *config.Placement) Creation {
	cr := w.creation(names("n", 4), zoneA)
	cr.Blueprint = cr.Blueprint.Template.With(config.Machine{Project: project, Region: region, MachineType: machineType, Provisioning: provisioning, PreemptionNotice: true}).Placed(p)
	cr.MIG = &MIG{Name: NewMIGName(uuid.NewString(), p != nil && p.TPUTopology != ""), Project: project, Zone: zoneA, Cluster: "hpc", Nodeset: "a"}
	cr.RequestID = string(cr.MIG.Name)
	if cr.Blueprint.Queues() {
		cr.Queue = &Queue{RunFor: time.Hour, Waiting: func(time.Time, *Error) {}}
	}
	return cr
}

func (w *world) flexStart() Creation {
	return w.inMIG("a3-ultragpu-8g", config.FlexStart, &config.Placement{Type: config.Compact, MaxDistance: 2})
}

func (w *world) slice(provisioning config.Provisioning) Creation {
	return w.inMIG("ct6e-standard-4t", provisioning, &config.Placement{Type: config.Compact, TPUTopology: "4x4"})
}

func (w *world) leftovers() string {
	return fmt.Sprint(len(w.cloud.VMs()), len(w.cloud.MIGs()), len(w.cloud.Policies()), len(w.cloud.RegionTemplates()))
}

const nothingLeft = "0 0 0 0"

// dismissAll deletes the first VMs, and returns the class of each outcome.
func (w *world) dismissAll(first int) string {
	var doomed []Doomed
	for _, vm := range w.cloud.VMs()[:first] {
		doomed = append(doomed, Doomed{Ref: Ref{project, vm.Zone, vm.Name, vm.ID}, MIG: migOf(vm.Labels[RequestLabel])})
	}
	var mu sync.Mutex
	classes := map[Class]int{}
	w.client.Delete(w.Context(), ourCluster(), doomed, func(_ Ref, err error) {
		mu.Lock()
		defer mu.Unlock()
		classes[ClassOf(err)]++
	})
	return fmt.Sprint(classes)
}

func eachQueue(t *testing.T, test func(*world, Creation)) {
	for name, order := range map[string]func(*world) Creation{
		"resize request": (*world).flexStart,
		"slice":          func(w *world) Creation { return w.slice(config.FlexStart) },
		"single TPUs":    func(w *world) Creation { return w.inMIG("ct6e-standard-8t", config.FlexStart, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, gcesim.Options{OperationDuration: time.Second}, func(w *world) {
				w.cloud.SetCapacity(gcesim.Pool{Zone: zoneA}, 3)
				test(w, order(w))
			})
		})
	}
}

func TestQueuedOrderKeepsItsPlaceWhenSentAgain(t *testing.T) {
	eachQueue(t, func(w *world, cr Creation) {
		var since []time.Time
		cr.Queue.Waiting = func(t time.Time, _ *Error) { since = append(since, t) }
		crashed, cancel := context.WithTimeout(w.Context(), time.Hour)
		defer cancel()
		if e := w.client.Create(crashed, cr)["n-0"].Err; !e.MayHaveApplied {
			w.Errorf("an interrupted wait ended with %v", e)
		}
		expect(w, "VMs while only some fit", len(w.cloud.VMs()), 0)
		listed, err := w.client.MIGs(w.Context(), project, region)
		w.must(err)
		awaited, err := w.client.Awaited(w.Context(), listed[0])
		w.must(err)
		expect(w, "awaited", fmt.Sprint(len(listed), listed[0].Zone, awaited), fmt.Sprint(1, zoneA, cr.Names))

		time.AfterFunc(time.Hour, func() { w.cloud.SetCapacity(gcesim.Pool{Zone: zoneA}, 4) })
		outcomes := w.client.Create(w.Context(), cr)
		expect(w, "outcomes", tallyOutcomes(cr.Order, outcomes), "made:4")
		expect(w, "waiting since", since[len(since)-1], since[0])
		vm := outcomes["n-0"].VM
		expect(w, "the VM", fmt.Sprint(vm.Status, vm.FlexStart, vm.MIG, time.Until(vm.Outlook.Ends).Round(5*time.Minute)), fmt.Sprint(Running, true, cr.MIG.Name, time.Hour))
		expect(w, "startup script", w.cloud.VMs()[0].Metadata["startup-script"], "boot")

		expect(w, "deleting a MIG with VMs", ClassOf(w.client.DeleteMIG(w.Context(), *cr.MIG)), InUse)
		expect(w, "deletes", w.dismissAll(4), "map[:4]")
		w.must(w.client.DeleteMIG(w.Context(), *cr.MIG))
		expect(w, "left", w.leftovers(), nothingLeft)
	})
}

func TestWithdrawnOrderLeavesVMsOrNothing(t *testing.T) {
	for _, after := range []time.Duration{0, 500 * time.Millisecond, 1500 * time.Millisecond, 3 * time.Second, 58 * time.Second, 59800 * time.Millisecond, 63 * time.Second} {
		eachQueue(t, func(w *world, cr Creation) {
			withdrawn, cancel := context.WithTimeout(w.Context(), after)
			defer cancel()
			defer time.AfterFunc(time.Minute, func() { w.cloud.SetCapacity(gcesim.Pool{Zone: zoneA}, 4) }).Stop()
			cr.Withdrawn = withdrawn
			if got := w.create(cr); got != "made:4" || after < 58*time.Second {
				expect(w, fmt.Sprint("left after ", after), got+" "+w.leftovers(), "unavailable:4 "+nothingLeft)
			}
		})
	}
}

func TestQueueEndsAtMaxWait(t *testing.T) {
	eachQueue(t, func(w *world, cr Creation) {
		cr.Queue.MaxWait = time.Hour
		began := time.Now()
		expect(w, "outcomes", w.create(cr), "queued:4")
		expect(w, "waited", time.Since(began).Truncate(time.Minute), time.Hour)
		expect(w, "left", w.leftovers(), nothingLeft)
	})
}

func TestQueueNamesTheVMInItsWay(t *testing.T) {
	eachQueue(t, func(w *world, cr Creation) {
		w.cloud.SetCapacity(gcesim.Pool{Zone: zoneA}, gcesim.Unlimited)
		w.addVM("n-2", zoneA)
		expect(w, "outcomes", w.create(cr), "none:3 older:1")
		expect(w, "left", w.leftovers(), "1 0 0 0")
	})
}

func TestSliceComesAndGoesWhole(t *testing.T) {
	simulate(t, gcesim.Options{}, func(w *world) {
		w.cloud.SetCapacity(gcesim.Pool{Zone: zoneA}, 3)
		expect(w, "in a stockout", w.create(w.slice(config.Spot))+" "+w.leftovers(), "stockout:4 "+nothingLeft)
		w.cloud.SetCapacity(gcesim.Pool{Zone: zoneA}, 4)
		odd := w.slice(config.Standard)
		odd.Names = odd.Names[:3]
		expect(w, "three hosts", w.create(odd)+" "+w.leftovers(), "invalid:3 "+nothingLeft)

		cr := w.slice(config.Spot)
		expect(w, "outcomes", w.create(cr), "made:4")
		expect(w, "topology", w.cloud.MIGs()[0].Topology, "4x4")
		w.must(w.cloud.Preempt(w.cloud.VMs()[0].ID))
		time.Sleep(time.Minute)
		expect(w, "deleting some", w.dismissAll(2), "map[in_use:2]")
		expect(w, "deleting all, the stopped one too", w.dismissAll(4), "map[:4]")
		w.must(w.client.DeleteMIG(w.Context(), *cr.MIG))
		expect(w, "left", w.leftovers(), nothingLeft)
	})
}

func TestMembersGoThroughTheirMIG(t *testing.T) {
	simulate(t, gcesim.Options{}, func(w *world) {
		cr := w.flexStart()
		expect(w, "outcomes", w.create(cr), "made:4")
		expect(w, "workload policy", w.cloud.Policies()[0].TopologyDistance, "BLOCK")
		expect(w, "deletes", w.dismissAll(1), "map[:1]")
		direct := w.cloud.VMs()[0]
		w.client.Delete(w.Context(), ourCluster(), []Doomed{{Ref: Ref{project, zoneA, direct.Name, direct.ID}}}, func(Ref, error) {})
		time.Sleep(time.Minute)
		expect(w, "VMs, of which the MIG has recreated one", len(w.cloud.VMs()), 3)

		time.Sleep(2 * time.Hour)
		others := *cr.MIG
		others.Cluster = "other"
		expect(w, "another cluster's delete", ClassOf(w.client.DeleteMIG(w.Context(), others)), Denied)
		w.must(w.client.DeleteMIG(w.Context(), *cr.MIG))
		expect(w, "left once the VMs have expired", w.leftovers(), nothingLeft)
	})
}

func TestHostWork(t *testing.T) {
	simulate(t, gcesim.Options{}, func(w *world) {
		work := func(ref Ref, fault *Fault) (time.Duration, error) {
			began, job := time.Now(), HostWork{VM: ref, RequestID: uuid.NewString(), Fault: fault}
			op, err := w.client.StartHostWork(w.Context(), job, nil)
			if job.Operation = &op; err == nil {
				err = w.client.AwaitHostWork(w.Context(), job)
			}
			return time.Since(began).Truncate(time.Minute), err
		}
		plain, start := w.addVM("plain", zoneA), time.Now().Add(48*time.Hour).UTC()
		w.must(w.cloud.AnnounceMaintenance(plain.ID, gcesim.Maintenance{Start: start, End: start.Add(time.Hour)}))
		w.must(w.client.List(w.Context(), plain.Location(), ourCluster(), func(vm Instance) {
			expect(w, "window", *vm.Outlook.Maintenance, Maintenance{Start: start, End: start.Add(time.Hour), Movable: true})
		}))
		took, err := work(plain, nil)
		expect(w, "maintenance", fmt.Sprint(took, err), "10m0s <nil>")
		_, err = work(plain, &Fault{Behavior: "PERFORMANCE"})
		expect(w, "reporting a VM that is not reserved", ClassOf(err), Invalid)

		w.must(w.cloud.AddReservation(gcesim.Reservation{Project: project, Zone: zoneA, Name: "r", Count: 1, MachineType: "a3-highgpu-8g"}))
		vm, err := w.cloud.AddVM(gcesim.VM{Project: project, Zone: zoneA, Name: "gpu", MachineType: "a3-highgpu-8g", Reservation: "r"})
		w.must(err)
		took, err = work(Ref{project, zoneA, vm.Name, vm.ID}, &Fault{"CHIP_ERROR", "xid 79"})
		vm, _ = w.cloud.FindVM("gpu")
		expect(w, "report", fmt.Sprint(took, err, " ", vm.Fault), "10m0s <nil> CHIP_ERROR: xid 79")
	})
}

func TestOnlyTheToolkitsZonalFlexGroupGoesWithItsLastVM(t *testing.T) {
	for group, left := range map[MIGName]int{"hpc-a-job-7-1234abcd": 0, "hpc-a-1234abcd": 0, "site-pool-1234abcd": 1, "hpc-a-mig-0": 1} {
		simulate(t, gcesim.Options{}, func(w *world) {
			cr := w.inMIG("a3-ultragpu-8g", config.FlexStart, nil)
			cr.MIG.Name, cr.Names = group, names("hpc-a", 2)
			w.client.Create(w.Context(), cr)
			for _, want := range []int{1, left} {
				vm := w.cloud.VMs()[0]
				w.client.Delete(w.Context(), ourCluster(), []Doomed{{Ref: Ref{project, vm.Zone, vm.Name, vm.ID}, Adopted: true}}, func(_ Ref, err error) { w.must(err) })
				expect(w, string(group), len(w.cloud.MIGs()), want)
			}
			expect(w, "direct deletes", w.cloud.Counts()["instances.delete"], 0)
		})
	}
}

func TestGroupsOwnMetadataIsNoDifference(t *testing.T) {
	simulate(t, gcesim.Options{}, func(w *world) {
		cr := w.flexStart()
		found, err := w.client.Differences(w.Context(), w.client.Create(w.Context(), cr)["n-0"].VM.Ref, cr.Blueprint, region)
		w.must(err)
		expect(w, "differences", fmt.Sprint(found), "[]")
	})
}
