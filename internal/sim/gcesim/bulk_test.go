package gcesim_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

const (
	minCountMissed = "VM_MIN_COUNT_NOT_REACHED"
	exhausted      = "ZONE_RESOURCE_POOL_EXHAUSTED"
)

func TestOverridesMergeObjectsAndReplaceLists(t *testing.T) {
	f := overHTTP(t, gcesim.Options{})
	started := must(f.bulk(with(bulkOf("a", "b"), &properties{
		MachineType: new("n2-highmem-16"), Labels: map[string]string{"job": "7"},
		Metadata:   &computepb.Metadata{Items: []*computepb.Items{{Key: new("k"), Value: new("v")}}},
		Scheduling: &computepb.Scheduling{OnHostMaintenance: new("TERMINATE")},
	})))
	equal(t, started.Done(), false)
	op := f.wait(started, nil)
	f.ends(op)
	equal(t, op.GetInstancesBulkInsertOperationMetadata().GetPerLocationStatus()["zones/"+zoneA].GetCreatedVmCount(), 2)
	children := f.operations("(operationGroupId=" + started.Proto().GetOperationGroupId() + ") (operationType=insert)")
	equal(t, len(children), 2)

	got := must(f.get("a"))
	equal(t, got.GetStatus(), "RUNNING")
	equal(t, got.GetMachineType(), "https://www.googleapis.com/compute/v1/projects/p/zones/us-central1-a/machineTypes/n2-highmem-16")
	equal(t, got.GetScheduling().GetAutomaticRestart(), true)
	v := f.VMs()[0]
	equal(t, v.Labels, map[string]string{"job": "7"})
	equal(t, v.Metadata, map[string]string{"k": "v"})
	equal(t, v.Tags, []string{"ssh"})
	equal(t, v.Scheduling.OnHostMaintenance, "TERMINATE")
}

func TestBulkRefusals(t *testing.T) {
	f := overHTTP(t, gcesim.Options{})
	f.AddRegion(project, "europe-west4")
	f.AddTemplate(gcesim.Template{Project: project, Region: "europe-west4", Name: "far"})
	miscounted, far := bulkOf("a"), bulkOf("a")
	miscounted.Count, far.SourceInstanceTemplate = new(int64(2)), new("regions/europe-west4/instanceTemplates/far")
	override := func(p *properties) *bulkBody { return with(bulkOf("a"), p) }
	nic := func(n *computepb.NetworkInterface) *bulkBody {
		return override(&properties{NetworkInterfaces: []*computepb.NetworkInterface{n}})
	}
	for text, body := range map[string]*bulkBody{
		"between 1 and 5000":    many(5001),
		"Must equal the number": miscounted,
		"between 1 and count":   atLeast(2, bulkOf("a")),
		"match of regex":        bulkOf("Node_1"),
		"its own region":        far,
		"Label value":           override(&properties{Labels: map[string]string{"user": "Ann"}}),
		"type does not exist":   override(&properties{MachineType: new("n2-standard-3")}),
		"Not a known value":     override(&properties{Scheduling: &computepb.Scheduling{ProvisioningModel: new("spot")}}),
		"is contradicting": override(&properties{Scheduling: &computepb.Scheduling{
			ProvisioningModel: new("SPOT"), AutomaticRestart: new(false), OnHostMaintenance: new("TERMINATE"),
		}}),
		"automaticRestart false":  override(&properties{Scheduling: &computepb.Scheduling{ProvisioningModel: new("SPOT")}}),
		"live migration":          override(&properties{MachineType: new("a2-highgpu-1g")}),
		"Static IP":               nic(&computepb.NetworkInterface{Subnetwork: new(subnet), NetworkIP: new("127.1.0.9")}),
		"URL is malformed":        nic(&computepb.NetworkInterface{Subnetwork: new("hpc")}),
		"custom subnetmode":       nic(&computepb.NetworkInterface{Network: new("global/networks/hpc")}),
		"not belong to the netwo": nic(&computepb.NetworkInterface{Network: new("global/networks/default"), Subnetwork: new(subnet)}),
	} {
		refused(t, errOf(f.bulk(body)), 400, "invalid", text)
	}
	refused(t, errOf(f.bulkWithID(bulkOf("a"), "7")), 400, "invalid", "UUID")
	refused(t, errOf(f.raw("POST", "v1/projects/p/zones/"+zoneA+"/instances/bulkInsert", `{"perInstanceProperties":{"a":{"labels":{}}}}`)), 400, "parseError", "labels")
	f.ends(f.wait(f.bulk(override(&properties{MachineType: new("zones/" + zoneA + "/machineTypes/n2-standard-2")}))), "INTERNAL_ERROR")
	f.SetWithdrawn(zoneA, "c2-standard-4", true)
	refused(t, errOf(f.bulk(bulkOf("a"))), 404, "notFound", "machineTypes")
	f.RemoveTemplate(project, "", "node")
	refused(t, errOf(f.bulk(bulkOf("a"))), 404, "notFound", "instanceTemplates")
	equal(t, f.VMs(), nil)
}

func TestRollbackBootsVMsAndThenDeletesThem(t *testing.T) {
	inBubble(t, gcesim.Options{InsertDuration: 20 * time.Second, DeleteDuration: 40 * time.Second}, func(t *testing.T, f *fixture) {
		f.SetCapacity(gcesim.Pool{Zone: zoneA}, 1)
		start, started := time.Now(), must(f.bulk(bulkOf("a", "b")))
		equal(t, must(f.list("status=PROVISIONING", "")), []string{"a", "b"})
		time.Sleep(21 * time.Second)
		winner := must(f.list("status=RUNNING", ""))[0]
		equal(t, len(f.VMs()), 1)
		f.ok(started.Poll(t.Context()))
		equal(t, started.Proto().GetInstancesBulkInsertOperationMetadata().GetPerLocationStatus()["zones/"+zoneA].GetStatus(), "ROLLING_BACK")

		op := f.wait(started, nil)
		f.ends(op, minCountMissed, exhausted)
		equal(t, op.GetHttpErrorStatusCode(), 503)
		equal(t, time.Since(start), time.Minute)
		s := op.GetInstancesBulkInsertOperationMetadata().GetPerLocationStatus()["zones/"+zoneA]
		equal(t, []int32{s.GetTargetVmCount(), s.GetCreatedVmCount(), s.GetFailedToCreateVmCount(), s.GetDeletedVmCount()}, []int32{2, 1, 1, 1})
		equal(t, f.takeEvents(), []string{"create " + winner, "boot " + winner, "death " + winner})
		equal(t, f.VMs(), nil)
		f.ends(f.wait(f.bulk(bulkOf("a"))))
	})
}

func TestUpFrontShortagesTakeNothing(t *testing.T) {
	f := overHTTP(t, gcesim.Options{Shortage: gcesim.ShortageInReply})
	f.SetCapacity(gcesim.Pool{Zone: zoneA, MachineType: "c2-standard-4", Provisioning: gcesim.Standard}, 2)
	f.SetCapacity(gcesim.Pool{Zone: zoneA, Provisioning: gcesim.Spot}, 0)
	refused(t, errOf(f.bulk(many(3))), 503, "insufficientCapacity", zoneA)
	f.ok(f.SetQuota(project, region, "C2_CPUS", 4))
	refused(t, errOf(f.bulk(many(2))), 403, "quotaExceeded", "Quota 'C2_CPUS' exceeded. Limit: 4.0 in region us-central1.")
	f.ends(f.wait(f.bulk(many(1))))
	equal(t, f.VMs()[0].IP, "127.1.0.2")

	f = overHTTP(t, gcesim.Options{Shortage: gcesim.ShortageInOperation})
	f.ok(f.SetQuota(project, region, gcesim.QuotaCPUs, 4))
	op := f.wait(f.bulk(many(2)))
	f.ends(op, "QUOTA_EXCEEDED")
	equal(t, op.GetError().GetErrors()[0].GetErrorDetails()[0].GetQuotaInfo().GetLimit(), 4)
	equal(t, len(f.operations("operationType=insert")), 0)
}

func TestPartialResultIsUnexplainedByDefault(t *testing.T) {
	for explain, children := range map[bool]int{false: 2, true: 5} {
		f := overHTTP(t, gcesim.Options{Lenient: gcesim.Lenient{ExplainEveryVM: explain}})
		f.SetCapacity(gcesim.Pool{Zone: zoneA}, 2)
		f.ends(f.wait(f.bulk(atLeast(1, many(5)))))
		equal(t, len(f.VMs()), 2)
		equal(t, len(f.operations("operationType=insert")), children)
	}
}

func TestExistingName(t *testing.T) {
	f := overHTTP(t, gcesim.Options{})
	first := f.add(gcesim.VM{Name: "a"})
	op := f.wait(f.bulk(bulkOf("a", "b")))
	f.ends(op, minCountMissed, "RESOURCE_ALREADY_EXISTS")
	equal(t, op.GetHttpErrorMessage(), "CONFLICT")
	equal(t, f.VMs(), []gcesim.VM{first})
	f.ends(f.wait(f.bulk(atLeast(1, bulkOf("a", "b")))), "RESOURCE_ALREADY_EXISTS")
	equal(t, len(f.VMs()), 2)

	f.ends(f.wait(f.regionalBulk(bulkOf("a"), &computepb.LocationPolicy{Zones: []*computepb.LocationPolicyZoneConfiguration{{Zone: new("zones/" + zoneB)}}})))
	equal(t, f.VMs()[2].Zone+" "+f.VMs()[2].Name, zoneB+" a")
}

func (f *fixture) vmsByZone() map[string]int {
	counts := map[string]int{}
	for _, v := range f.VMs() {
		counts[v.Zone]++
	}
	return counts
}

func TestLocationPolicies(t *testing.T) {
	f := overHTTP(t, gcesim.Options{})
	f.ends(f.wait(f.regionalBulk(many(6), &computepb.LocationPolicy{TargetShape: new("BALANCED"), Locations: map[string]*computepb.LocationPolicyLocation{
		"zones/" + zoneA: {Preference: new("ALLOW")}, "zones/" + zoneB: {Preference: new("DENY")},
	}})))
	equal(t, f.vmsByZone(), map[string]int{zoneA: 3, zoneC: 3})

	f = overHTTP(t, gcesim.Options{})
	f.SetCapacity(gcesim.Pool{Zone: zoneA}, 0)
	f.SetCapacity(gcesim.Pool{Zone: zoneB}, 4)
	f.ends(f.wait(f.regionalBulk(many(6), &computepb.LocationPolicy{TargetShape: new("ANY"), Locations: map[string]*computepb.LocationPolicyLocation{
		"zones/" + zoneC: {Constraints: &computepb.LocationPolicyLocationConstraints{MaxCount: new(int32(2))}},
	}})))
	equal(t, f.vmsByZone(), map[string]int{zoneB: 4, zoneC: 2})

	failed := 0
	for i := range 20 {
		if f.wait(f.regionalBulk(bulkOf("single-"+strconv.Itoa(i)), nil)).GetError() != nil {
			failed++
		}
	}
	if failed == 0 || failed == 20 {
		t.Errorf("%d of 20 single-zone calls failed with one zone of three in stock", failed)
	}
}

func TestRequestIDReturnsTheFirstOperationUntilItExpires(t *testing.T) {
	inBubble(t, gcesim.Options{}, func(t *testing.T, f *fixture) {
		f.SetCapacity(gcesim.Pool{Zone: zoneA}, 0)
		first := f.wait(f.bulkWithID(bulkOf("a"), someUUID))
		f.SetCapacity(gcesim.Pool{Zone: zoneA}, gcesim.Unlimited)
		again := f.wait(f.bulkWithID(bulkOf("b"), someUUID))
		equal(t, again.GetName(), first.GetName())
		f.ends(again, minCountMissed, exhausted)
		equal(t, len(f.operations(`clientOperationId="`+someUUID+`"`)), 1)

		time.Sleep(time.Hour)
		refused(t, errOf(f.zoneOps.Get(t.Context(), &computepb.GetZoneOperationRequest{Project: project, Zone: zoneA, Operation: first.GetName()})), 404, "notFound", "")
		f.ends(f.wait(f.bulkWithID(bulkOf("b"), someUUID)))
		equal(t, f.VMs()[0].RequestID, someUUID)
		f.ExpireOperations()
		equal(t, len(f.operations("")), 0)
	})
}

func TestASeedReplays(t *testing.T) {
	run := func(seed uint64) string {
		var story []string
		inBubble(t, gcesim.Options{Seed: seed, InsertDuration: time.Second}, func(_ *testing.T, f *fixture) {
			f.SetCapacity(gcesim.Pool{Zone: zoneA}, 1)
			op := f.wait(f.regionalBulk(atLeast(1, bulkOf("a", "b", "c", "d", "e", "f")), &computepb.LocationPolicy{TargetShape: new("BALANCED")}))
			story = append(f.takeEvents(), op.GetName())
			for _, v := range f.VMs() {
				story = append(story, v.Zone, v.IP, strconv.FormatUint(v.ID, 10))
			}
		})
		return strings.Join(story, " ")
	}
	first := run(1)
	equal(t, run(1), first)
	if run(2) == first {
		t.Error("two seeds told the same story")
	}
}

func BenchmarkCreateListDelete(b *testing.B) {
	for _, calls := range []int{1, 10} {
		b.Run(strconv.Itoa(calls*5000), func(b *testing.B) {
			for b.Loop() {
				f := inMemory(b, gcesim.Options{})
				for range calls {
					f.ends(f.wait(f.bulk(many(5000))))
				}
				for _, name := range must(f.list("labels.team=ml", "")) {
					must(f.delete(name))
				}
				equal(b, f.VMs(), nil)
			}
		})
	}
}
