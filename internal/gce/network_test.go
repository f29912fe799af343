package gce

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

func describeNICs(nics []gcesim.NIC) string {
	var all []string
	for _, nic := range nics {
		words := []string{nic.Project + "/" + nic.Subnet, nic.Type, strings.TrimPrefix(nic.StackType, "IPV4_ONLY"), nic.NetworkTier}
		if nic.QueueCount > 0 {
			words = append(words, fmt.Sprint(nic.QueueCount))
		}
		all = append(all, strings.Join(strings.Fields(strings.Join(append(words, nic.AliasRanges...), " ")), " "))
	}
	return strings.Join(all, ", ")
}

func TestNetworkOverridesEditACopyOfTheTemplates(t *testing.T) {
	for keys, want := range map[string]string{
		"":                     "p/hpc PREMIUM, p/storage GVNIC",
		"subnetwork = 'other'": "p/other PREMIUM, p/storage GVNIC",
		"network = 'default'":  "p/default PREMIUM, p/storage GVNIC",
		"access_config = []":   "p/hpc, p/storage GVNIC",
		"access_config = [{ network_tier = 'standard' }]":                     "p/hpc STANDARD, p/storage GVNIC",
		"subnetwork = 'shared'\nsubnetwork_project = 'host'":                  "host/shared PREMIUM, p/storage GVNIC",
		"additional_networks = [{ subnetwork = 'storage', queue_count = 4 }]": "p/hpc PREMIUM, p/storage GVNIC 4",
		`[[nodeset.a.additional_networks]]
		subnetwork = 'other'
		nic_type = 'VIRTIO_NET'
		stack_type = 'IPV4_IPV6'
		access_config = {}
		ipv6_access_config = [{ network_tier = 'PREMIUM' }]
		alias_ip_range = [{ ip_cidr_range = '/24', subnetwork_range_name = 'pods' }]`: "p/hpc PREMIUM, p/storage GVNIC, p/other VIRTIO_NET IPV4_IPV6 PREMIUM /24",
	} {
		eachRoute(t, func(w *world, _ string, cr Creation) {
			w.must(w.cloud.AddSubnet(gcesim.Subnet{Project: "host", Region: region, Name: "shared", CIDR: "10.9.0.0/24"}))
			cr.Blueprint = w.blueprint(keys)
			expect(w, "PerVM", cr.Blueprint.PerVM(), false)
			expect(w, "the template", proto.Equal(cr.Blueprint.Template.properties, w.blueprint("").Template.properties), true)
			if outcome := w.client.Create(w.Context(), cr)["n"]; outcome.VM == nil {
				w.Fatalf("%s: %v", keys, outcome.Err)
			}
			nics := w.cloud.VMs()[0].NICs
			expect(w, keys, describeNICs(nics), want)
			subnet, err := w.client.Subnet(w.Context(), cr.Blueprint.Interfaces()[0].SubnetIn(region))
			w.must(err)
			expect(w, "first subnet has the address", subnet.Range.Contains(netip.MustParseAddr(nics[0].IP)), true)
		})
	}
}

func TestRepeatingTheTemplateChangesNothing(t *testing.T) {
	simulate(t, gcesim.Options{}, func(w *world) {
		w.cloud.AddTemplate(gcesim.Template{Project: project, Name: "plain"})
		for template, all := range map[string][]string{
			"t": {
				"subnetwork = 'hpc'", "network = 'hpc'", "subnetwork = 'regions/us-central1/subnetworks/hpc'\nsubnetwork_project = 'p'",
				"access_config = {}", "access_config.network_tier = 'premium'", "additional_networks = []",
				"additional_networks = [{ subnetwork = 'storage', nic_type = 'gvnic', stack_type = 'ipv4-only', access_config = [], network_ip = '' }]",
				"machine_type = 'n2-standard-2'\nprovisioning = 'standard'\nmetadata.startup-script = 'boot'",
			},
			"plain": {"network = 'default'", "subnetwork = 'default'", "access_config = []"},
		} {
			named := "instance_template = '" + template + "'\n"
			for _, keys := range all {
				if b := w.blueprint(named + keys); proto.Size(b.patch) != 0 || !slices.Equal(b.Shape(), w.blueprint(named).Shape()) {
					w.Errorf("%s: the patch is %v", keys, b.patch)
				}
			}
		}
	})
}

func TestFixedAddressesNeedSingleInserts(t *testing.T) {
	for _, keys := range []string{
		"access_config.nat_ip = '192.0.2.7'",
		"additional_networks = { subnetwork = 'storage', network_ip = '10.1.0.9' }",
		"additional_networks = { subnetwork = 'storage', alias_ip_range.ip_cidr_range = '10.1.2.0/24' }",
	} {
		simulate(t, gcesim.Options{}, func(w *world) {
			_, err := w.cloud.AddAddress(gcesim.Address{Project: project, Region: region, Name: "outside", IP: "192.0.2.7"})
			w.must(err)
			cr := w.creation([]string{"n"}, zoneA)
			cr.Blueprint = w.blueprint(keys)
			cr.Single = cr.Blueprint.PerVM()
			expect(w, "PerVM", cr.Single, true)
			expect(w, "outcomes", w.create(cr), "made:1")
			fixed := strings.Split(keys, "'")
			expect(w, "the VM has it", strings.Contains(fmt.Sprint(w.cloud.VMs()[0].NICs), fixed[len(fixed)-2]), true)
		})
	}
}

func TestAStaticAddressIsTakenHeldAndFreed(t *testing.T) {
	simulate(t, gcesim.Options{}, func(w *world) {
		addr := netip.MustParseAddr("10.0.8.10")
		create := func(name, zone string) Outcome {
			cr := w.creation([]string{name}, zone)
			cr.Address = addr.String()
			return w.client.Create(w.Context(), cr)[name]
		}
		holder := func() Holder {
			time.Sleep(2 * time.Second) // answers are shared for that long
			h, err := w.client.AddressHolder(w.Context(), project, region, addr)
			w.must(err)
			return h
		}
		first := create("first", zoneB).VM
		expect(w, "address", first.IP, addr.String())
		expect(w, "interfaces", describeNICs(w.cloud.VMs()[0].NICs), "p/hpc PREMIUM, p/storage GVNIC")
		expect(w, "class", create("second", zoneA).Err.Class, AddressInUse)
		w.atMost("instances.insert", 2)
		w.atMost("instances.get", 1)
		w.atMost("instances.list", 0)
		w.atMost("zoneOperations.list", 0)

		expect(w, "holder", holder(), Holder{Name: "VM first in " + zoneB})
		deleted := make(chan error)
		go func() { deleted <- w.deleteAll([]Ref{first.Ref})["first"] }()
		time.Sleep(time.Second)
		expect(w, "holder", holder(), Holder{Name: "VM first in " + zoneB, Deleting: true})
		w.must(<-deleted)
		time.Sleep(time.Minute)
		expect(w, "holder", holder(), Holder{})
		expect(w, "address", create("second", zoneA).VM.IP, addr.String())
	})
}

func TestASingleOrderHasOneNameAndZone(t *testing.T) {
	simulate(t, gcesim.Options{}, func(w *world) {
		cr := w.creation(names("n", 2), zoneA)
		cr.Address = "10.0.8.10"
		expect(w, "outcomes", w.create(cr), "invalid:2")
	})
}

func TestOnlyOurReservationsAreReleased(t *testing.T) {
	simulate(t, gcesim.Options{}, func(w *world) {
		_, err := w.cloud.AddAddress(gcesim.Address{Project: project, Region: region, Name: "theirs", Subnet: "hpc", IP: "10.0.8.11"})
		w.must(err)
		cluster := strings.Repeat("c", 63)
		reserve := func(cluster, ip string) error {
			return w.client.Reserve(w.Context(), Address{Project: project, Subnet: SubnetRef{project, region, "hpc"}, IP: netip.MustParseAddr(ip), Cluster: cluster, Owner: "a"})
		}
		w.fail("addresses.insert", 1, gcesim.Fault{Drop: true, AfterEffect: true})
		w.must(reserve(cluster, "10.0.100.100"))
		w.must(reserve(cluster, "10.0.100.100"))
		expect(w, "theirs", ClassOf(reserve(cluster, "10.0.8.11")), AddressInUse)
		expect(w, "another cluster's", ClassOf(reserve(cluster[1:], "10.0.100.100")), AddressInUse)

		listed, err := w.client.Addresses(w.Context(), project, region)
		w.must(err)
		ours, theirs := listed[0], listed[1]
		expect(w, "marks", ours.Cluster+ours.Owner+ours.Subnet.Name+theirs.Cluster, cluster+"ahpc")
		theirs.Cluster = cluster
		expect(w, "theirs", ClassOf(w.client.Release(w.Context(), cluster, theirs)), Protected)
		expect(w, "as another cluster", ClassOf(w.client.Release(w.Context(), "c", ours)), Protected)

		cr := w.creation([]string{"n"}, zoneA)
		cr.Address = ours.IP.String()
		vm := w.client.Create(w.Context(), cr)["n"].VM
		expect(w, "under a VM", ClassOf(w.client.Release(w.Context(), cluster, ours)), InUse)
		w.must(w.deleteAll([]Ref{vm.Ref})["n"])
		time.Sleep(time.Minute)
		w.must(w.client.Release(w.Context(), cluster, ours))
		w.must(w.client.Release(w.Context(), cluster, ours))
		expect(w, "addresses left", len(w.cloud.Addresses()), 1)
	})
}
