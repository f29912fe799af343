package gcesim_test

import (
	"strings"
	"testing"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

func TestPlacementPolicies(t *testing.T) {
	inBubble(t, gcesim.Options{OperationDuration: time.Second}, func(t *testing.T, f *fixture) {
		client := must(compute.NewResourcePoliciesRESTClient(t.Context(), f.options...))
		const path, body = "/projects/p/regions/" + region + "/resourcePolicies", `{"name":"tight","groupPlacementPolicy":{"collocation":"COLLOCATED","maxDistance":1}}`
		placed := func(count int64, maintenance string) *bulkBody {
			return with(many(count), &properties{ResourcePolicies: []string{"tight"}, Scheduling: &computepb.Scheduling{OnHostMaintenance: &maintenance}})
		}
		f.ok(f.SetQuota(project, region, gcesim.QuotaPolicies, 1))
		refused(t, errOf(f.raw("POST", "v1"+path, body)), 400, "parseError", "maxDistance")
		must(f.raw("POST", "beta"+path, body))
		refused(t, errOf(f.bulk(placed(2, "TERMINATE"))), 400, "resourceNotReady", "")
		time.Sleep(time.Second)
		refused(t, errOf(f.bulk(placed(2, "MIGRATE"))), 400, "invalid", "Must be TERMINATE")
		f.ends(f.wait(f.bulk(placed(23, "TERMINATE"))), minCountMissed, "CONDITION_NOT_MET")
		f.ends(f.wait(f.bulk(placed(2, "TERMINATE"))))
		equal(t, f.Policies(), []gcesim.Policy{{Project: project, Region: region, Name: "tight", MaxDistance: 1, Status: "READY", VMs: 2}})
		subBlock := func(name string) string {
			return must(f.get(name)).GetResourceStatus().GetPhysicalHostTopology().GetSubblock()
		}
		equal(t, subBlock("n-00001") != "" && subBlock("n-00001") == subBlock("n-00002"), true)

		spread := &computepb.InsertResourcePolicyRequest{Project: project, Region: region, ResourcePolicyResource: &computepb.ResourcePolicy{
			Name: new("wide"), GroupPlacementPolicy: &computepb.ResourcePolicyGroupPlacementPolicy{AvailabilityDomainCount: new(int32(3))},
		}}
		f.ends(f.wait(client.Insert(t.Context(), spread)), "QUOTA_EXCEEDED")
		remove := &computepb.DeleteResourcePolicyRequest{Project: project, Region: region, ResourcePolicy: "tight"}
		for _, v := range f.VMs() {
			refused(t, errOf(client.Delete(t.Context(), remove)), 400, "resourceInUseByAnotherResource", v.Name)
			f.wait(f.delete(v.Name))
		}
		f.ends(f.wait(client.Delete(t.Context(), remove)))
		f.ends(f.wait(client.Insert(t.Context(), spread)))
		listed := must(collect(client.List(t.Context(), &computepb.ListResourcePoliciesRequest{Project: project, Region: region}).All()))
		equal(t, listed[0].GetName(), "wide")
	})
}

func reserved(name, machineType string, count int64) *bulkBody {
	return with(many(count), &properties{
		MachineType: &machineType, Scheduling: &computepb.Scheduling{OnHostMaintenance: new("TERMINATE")},
		ReservationAffinity: &computepb.ReservationAffinity{
			ConsumeReservationType: new("SPECIFIC_RESERVATION"), Key: new("compute.googleapis.com/reservation-name"), Values: []string{name},
		},
	})
}

func TestReservations(t *testing.T) {
	f := overHTTP(t, gcesim.Options{})
	client := must(compute.NewReservationsRESTClient(t.Context(), f.options...))
	get := func(owner, name string) (*computepb.Reservation, error) {
		return client.Get(t.Context(), &computepb.GetReservationRequest{Project: owner, Zone: zoneA, Reservation: name})
	}
	fails := func(body *bulkBody, text string) {
		t.Helper()
		if got := f.wait(f.bulk(body)).GetError().String(); !strings.Contains(got, text) {
			t.Errorf("got %s, want %q", got, text)
		}
	}
	f.AddRegion("owner", region)
	f.SetCapacity(gcesim.Pool{Zone: zoneA}, 0)
	for _, r := range []gcesim.Reservation{
		{Project: project, Name: "own", MachineType: "c2-standard-4", Count: 2},
		{Project: project, Name: "tpu", TPUFamily: "VM_FAMILY_CLOUD_TPU_LITE_POD_SLICE_CT6E", Count: 8},
		{Project: "owner", Name: "shared", MachineType: "c2-standard-4", Count: 1, SharedWith: []string{project}, Unreadable: true},
		{Project: "owner", Name: "private", MachineType: "c2-standard-4", Count: 1},
	} {
		r.Zone = zoneA
		f.ok(f.AddReservation(r))
	}

	fails(reserved("own", "c2-standard-8", 1), "No available resources in specified reservations")
	fails(reserved("own", "c2-standard-4", 3), "does not have available resources")
	f.ends(f.wait(f.bulk(reserved("own", "c2-standard-4", 2))))
	equal(t, must(get(project, "own")).GetSpecificReservation().GetInUseCount(), 2)

	refused(t, errOf(get("owner", "shared")), 403, "forbidden", "compute.reservations.get")
	f.ends(f.wait(f.bulk(reserved("projects/owner/reservations/shared/reservationBlocks/b", "c2-standard-4", 1))))
	refused(t, errOf(f.bulk(reserved("projects/owner/reservations/private", "c2-standard-4", 1))), 400, "invalid", "does not exist")

	fails(reserved("tpu", "ct5p-hightpu-4t", 1), "Incompatible AggregateReservation VMFamily")
	f.ends(f.wait(f.bulk(reserved("tpu", "ct6e-standard-4t", 2))))
	equal(t, must(get(project, "tpu")).GetAggregateReservation().GetInUseResources()[0].GetAccelerator().GetAcceleratorCount(), 8)
}
