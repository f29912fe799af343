package gcesim_test

import (
	"errors"
	"strconv"
	"testing"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

func TestDelete(t *testing.T) {
	inBubble(t, gcesim.Options{InsertDuration: time.Second, DeleteDuration: time.Minute}, func(t *testing.T, f *fixture) {
		creating := must(f.bulk(bulkOf("a")))
		refused(t, errOf(f.delete("a")), 400, "resourceNotReady", "")
		f.wait(creating, nil)
		id := f.VMs()[0].ID
		f.ok(f.SetDeletionProtection(id, true))
		refused(t, errOf(f.delete("a")), 400, "invalidResourceUsage", "protected against deletion")
		f.ok(f.SetDeletionProtection(id, false))

		byID := strconv.FormatUint(id, 10)
		first, second := must(f.delete(byID)), must(f.delete("a"))
		equal(t, must(f.get("a")).GetStatus(), "STOPPING")
		refused(t, errOf(f.insert(&computepb.Instance{Name: new("a")})), 409, "alreadyExists", "")
		f.ends(f.wait(first, nil))
		f.ends(f.wait(second, nil), "RESOURCE_NOT_FOUND")
		equal(t, f.takeEvents(), []string{"create a", "boot a", "delete a", "death a"})

		f.ends(f.wait(f.bulk(bulkOf("a"))))
		refused(t, errOf(f.delete(byID)), 404, "notFound", byID)
		equal(t, errors.Is(f.Stop(id), gcesim.ErrNoVM), true)
	})
}

func TestLeftoverBootDiskFailsTheNextInsert(t *testing.T) {
	f := overHTTP(t, gcesim.Options{})
	f.ok(f.Remove(f.add(gcesim.VM{Name: "a", Disks: []gcesim.Disk{{Keep: true}}}).ID))
	f.ends(f.wait(f.insert(&computepb.Instance{Name: new("a")})), "RESOURCE_ALREADY_EXISTS")
}

func TestPreemptionAndHostError(t *testing.T) {
	inBubble(t, gcesim.Options{}, func(t *testing.T, f *fixture) {
		stops := f.add(gcesim.VM{Name: "stops", Scheduling: gcesim.Scheduling{Provisioning: gcesim.Spot}, NICs: []gcesim.NIC{{External: true}}})
		goes := f.add(gcesim.VM{Name: "goes", Scheduling: gcesim.Scheduling{Provisioning: gcesim.Spot, TerminationAction: "DELETE"}})
		sick := f.add(gcesim.VM{Name: "sick"})
		f.takeEvents()
		f.ok(errors.Join(f.Preempt(stops.ID), f.Preempt(goes.ID), f.HostError(sick.ID, time.Minute)))
		equal(t, must(f.list("status=TERMINATED OR status=REPAIRING", "")), []string{"sick", "stops"})
		stopped, _ := f.FindVM("stops")
		equal(t, []string{stopped.IP, stopped.NICs[0].ExternalIP}, []string{stops.IP, ""})
		ops := f.operations(`operationType="compute.instances.preempted" AND targetId=` + strconv.FormatUint(goes.ID, 10))
		equal(t, []string{ops[0].GetUser(), ops[0].GetStatusMessage()}, []string{"system", "Instance was preempted."})
		time.Sleep(time.Minute)
		f.ok(f.Suspend(sick.ID))
		equal(t, f.takeEvents(), []string{"death stops", "death goes", "death sick", "boot sick", "death sick"})
	})
}

func TestSetLabelsNeedsTheCurrentFingerprint(t *testing.T) {
	f := overHTTP(t, gcesim.Options{})
	f.add(gcesim.VM{Name: "a", Labels: map[string]string{"old": "1"}})
	req := &computepb.SetLabelsInstanceRequest{Project: project, Zone: zoneA, Instance: "a", InstancesSetLabelsRequestResource: &computepb.InstancesSetLabelsRequest{
		Labels: map[string]string{"new": "2"}, LabelFingerprint: must(f.get("a")).LabelFingerprint,
	}}
	f.ends(f.wait(f.instances.SetLabels(t.Context(), req)))
	equal(t, must(f.get("a")).GetLabels(), map[string]string{"new": "2"})
	refused(t, errOf(f.instances.SetLabels(t.Context(), req)), 412, "conditionNotMet", "")
}

func TestSerialPortTail(t *testing.T) {
	f := overHTTP(t, gcesim.Options{})
	f.ok(f.SetConsole(f.add(gcesim.VM{Name: "a"}).ID, "boot é panic"))
	for start, want := range map[int64]string{0: "boot é panic", -5: "panic", -7: "\uFFFD panic", -99: "boot é panic", 99: ""} {
		out := must(f.instances.GetSerialPortOutput(t.Context(), &computepb.GetSerialPortOutputInstanceRequest{Project: project, Zone: zoneA, Instance: "a", Start: &start}))
		equal(t, out.GetContents(), want)
	}
}

func at(name, ip, natIP string) *computepb.Instance {
	nic := &computepb.NetworkInterface{Subnetwork: new(subnet), NetworkIP: &ip}
	if natIP != "" {
		nic.AccessConfigs = []*computepb.AccessConfig{{NatIP: &natIP}}
	}
	return &computepb.Instance{Name: &name, NetworkInterfaces: []*computepb.NetworkInterface{nic}}
}

func TestStaticAddresses(t *testing.T) {
	inBubble(t, gcesim.Options{}, func(t *testing.T, f *fixture) {
		for _, ip := range []string{"127.1.0.0", "127.1.0.1", "127.1.255.254", "127.1.255.255", "127.2.0.5", "::1", "name"} {
			refused(t, errOf(f.insert(at("a", ip, ""))), 400, "invalid", "networkIP")
		}
		refused(t, errOf(f.insert(&computepb.Instance{Name: new("a"), MachineType: new("n2-standard-2")})), 400, "invalid", "malformed")
		refused(t, errOf(f.insert(at("a", "", "203.0.113.7"))), 400, "invalid", "was not found in region")
		must(f.AddAddress(gcesim.Address{Project: project, Region: region, Name: "out", IP: "203.0.113.7"}))

		f.ends(f.wait(f.insert(at("a", "127.1.0.2", "203.0.113.7"))))
		equal(t, must(f.get("a")).GetNetworkInterfaces()[0].GetAccessConfigs()[0].GetNatIP(), "203.0.113.7")
		f.ends(f.wait(f.delete("a")))
		refused(t, errOf(f.insert(at("b", "", "203.0.113.7"))), 400, "invalidResourceUsage", "already in-use")
		f.ends(f.wait(f.insert(at("b", "127.1.0.2", ""))), "IP_IN_USE_BY_ANOTHER_RESOURCE")
		time.Sleep(2 * time.Second)
		f.ends(f.wait(f.insert(at("b", "", "203.0.113.7"))))
		equal(t, f.VMs()[0].IP, "127.1.0.2") // it was not reserved
	})
}

func TestSubnetRunsOut(t *testing.T) {
	f := overHTTP(t, gcesim.Options{})
	f.ok(f.AddSubnet(gcesim.Subnet{Project: project, Region: region, Name: "hpc", CIDR: "127.1.0.0/29"}))
	f.ends(f.wait(f.bulk(many(4))))
	f.ends(f.wait(f.bulk(many(1))), minCountMissed, "IP_SPACE_EXHAUSTED")
}

func TestReservedAddresses(t *testing.T) {
	f := overHTTP(t, gcesim.Options{AddressReleaseDelay: -1})
	client := must(compute.NewAddressesRESTClient(t.Context(), f.options...))
	reserve := func(name string) (*compute.Operation, error) {
		return client.Insert(t.Context(), &computepb.InsertAddressRequest{Project: project, Region: region, AddressResource: &computepb.Address{
			Name: &name, Address: new("127.1.0.2"), AddressType: new("INTERNAL"), Subnetwork: new(subnet), Labels: map[string]string{"ours": "yes"},
		}})
	}
	release := &computepb.DeleteAddressRequest{Project: project, Region: region, Address: "first"}
	f.ends(f.wait(reserve("first")))
	refused(t, errOf(reserve("first")), 409, "alreadyExists", "")
	f.ends(f.wait(reserve("second")), "IP_IN_USE_BY_ANOTHER_RESOURCE")
	f.ends(f.wait(f.bulk(bulkOf("ephemeral"))))
	equal(t, f.VMs()[0].IP, "127.1.0.3")

	f.ends(f.wait(f.insert(at("static", "127.1.0.2", ""))))
	listed := must(collect(client.List(t.Context(), &computepb.ListAddressesRequest{Project: project, Region: region, Filter: new("labels.ours=yes")}).All()))
	equal(t, listed[0].GetUsers(), []string{must(f.get("static")).GetSelfLink()})
	equal(t, f.Addresses()[0].Status, "IN_USE")
	refused(t, errOf(client.Delete(t.Context(), release)), 400, "resourceInUseByAnotherResource", "instances/static")
	f.wait(f.delete("static"))
	f.ends(f.wait(client.Delete(t.Context(), release)))
	equal(t, f.Addresses(), nil)
}

func TestCatalogue(t *testing.T) {
	f := overHTTP(t, gcesim.Options{})
	ctx := t.Context()
	types := must(compute.NewMachineTypesRESTClient(ctx, f.options...))
	for name, want := range map[string][3]int32{
		"n2-highmem-16": {16, 131072}, "n1-standard-1": {1, 3840}, "e2-medium": {2, 4096}, "n2-custom-6-7680": {6, 7680}, "custom-2-1024-ext": {2, 1024},
		"a2-highgpu-8g": {96, 696320, 8}, "a3-ultragpu-8g": {224, 3022848, 8}, "g2-standard-48": {48, 196608, 4}, "n2-custom-6-1000": {}, "x9-standard-2": {},
	} {
		m, _ := types.Get(ctx, &computepb.GetMachineTypeRequest{Project: project, Zone: zoneA, MachineType: name})
		got := [3]int32{m.GetGuestCpus(), m.GetMemoryMb()}
		for _, a := range m.GetAccelerators() {
			got[2] += a.GetGuestAcceleratorCount()
		}
		equal(t, got, want)
	}

	f.ok(f.SetQuota(project, region, gcesim.QuotaCPUs, 24))
	f.add(gcesim.VM{Name: "a"})
	r := must(must(compute.NewRegionsRESTClient(ctx, f.options...)).Get(ctx, &computepb.GetRegionRequest{Project: project, Region: region}))
	equal(t, []float64{float64(len(r.GetZones())), r.GetQuotas()[0].GetLimit(), r.GetQuotas()[0].GetUsage()}, []float64{3, 24, 2})

	f.ok(f.AddSubnet(gcesim.Subnet{Project: "host", Region: region, Name: "shared", Network: "vpc", CIDR: "127.2.0.0/24"}))
	f.AddTemplate(gcesim.Template{Project: project, Region: region, Name: "near", NICs: []gcesim.NIC{{Project: "host", Subnet: "shared"}}})
	near := must(must(compute.NewRegionInstanceTemplatesRESTClient(ctx, f.options...)).Get(ctx, &computepb.GetRegionInstanceTemplateRequest{Project: project, Region: region, InstanceTemplate: "near"}))
	network := must(must(compute.NewNetworksRESTClient(ctx, f.options...)).Get(ctx, &computepb.GetNetworkRequest{Project: "host", Network: "vpc"}))
	equal(t, network.GetSubnetworks(), []string{near.GetProperties().GetNetworkInterfaces()[0].GetSubnetwork()})
	subnets := must(collect(must(compute.NewSubnetworksRESTClient(ctx, f.options...)).List(ctx, &computepb.ListSubnetworksRequest{Project: "host", Region: region}).All()))
	equal(t, subnets[0].GetIpCidrRange(), "127.2.0.0/24")
	body := bulkOf("b")
	body.SourceInstanceTemplate = near.SelfLink
	f.ends(f.wait(f.bulk(body)))
	equal(t, f.VMs()[1].IP, "127.2.0.2")
}
