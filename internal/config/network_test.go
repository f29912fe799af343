package config

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

const networked = head + `
[nodeset.a]
instance_template = "t"
static_ips = ["10.0.0.254-10.0.1.0", "10.0.0.9"]
reserve_ips = true
subnetwork = "hpc"
subnetwork_project = "host"
access_config = { network_tier = "standard" }
replace_trigger = "7"
replace = { when = "trigger", max_unavailable = 3 }
[instances.login]
instance_template = "t"
zone = "us-central1-b"
static_ips = ["10.0.0.5"]
access_config = []
additional_networks = [{ subnetwork = "storage", network_ip = "10.1.0.5", nic_type = "virtio-net", queue_count = 4, stack_type = "ipv4-ipv6", access_config = { nat_ip = "192.0.2.7" }, ipv6_access_config = {}, alias_ip_range = { ip_cidr_range = "/24", subnetwork_range_name = "pods" } }]
`

func TestReadsNetworksAndGroups(t *testing.T) {
	cfg := mustParse(t, networked)
	set, group := cfg.Nodeset("a"), cfg.Group("login")
	for _, diff := range []string{
		cmp.Diff(NIC{Subnetwork: "projects/host/regions/us-central1/subnetworks/hpc", Access: &Access{Tier: "STANDARD"}}, set.NIC),
		cmp.Diff(Replace{When: WhenTrigger, MaxUnavailable: Share{Amount: 3}}, set.Replace),
		cmp.Diff(Replace{When: WhenTrigger, MaxUnavailable: Share{Amount: 1}}, group.Replace),
		cmp.Diff(NIC{Access: &Access{None: true}}, group.NIC),
		cmp.Diff([]NIC{{
			Subnetwork: "projects/my-project/regions/us-central1/subnetworks/storage", IP: "10.1.0.5", Type: "VIRTIO_NET", StackType: "IPV4_IPV6",
			QueueCount: 4, Access: &Access{IP: "192.0.2.7"}, IPv6Access: &Access{}, Aliases: []AliasRange{{"/24", "pods"}},
		}}, group.AdditionalNICs),
	} {
		if diff != "" {
			t.Error(diff)
		}
	}
	for name, want := range map[string]string{
		"hpc-a-0": "10.0.0.254", "hpc-a-2": "10.0.1.0", "hpc-a-3": "10.0.0.9", "hpc-a-4": "", "hpc-login-001": "10.0.0.5", "hpc-login-002": "",
	} {
		if addr, ok := cfg.AddressOf(name); ok != (want != "") || (ok && addr.String() != want) {
			t.Errorf("%s has %v, want %q", name, addr, want)
		}
	}
}

func TestAGroupsSize(t *testing.T) {
	for keys, want := range map[string]string{
		"":                                   "[hpc-g-001]",
		"num_instances = 0":                  "[]",
		"num_instances = 2\nhostname = 'H'":  "[h-001 h-002]",
		"num_instances = 2\nstatic_ips = []": "[hpc-g-001 hpc-g-002]",
		"num_instances = 1\nstatic_ips = '10.0.0.5-6'": "[hpc-g-001 hpc-g-002]",
	} {
		cfg := mustParse(t, head+"[instances.g]\ninstance_template = 't'\n"+keys)
		names := cfg.Group("g").Names
		if fmt.Sprint(names) != want {
			t.Errorf("%s: got %v, want %s", keys, names, want)
		}
		for i, name := range names {
			if group, index := cfg.GroupOf(name); group != cfg.Groups[0] || index != i {
				t.Errorf("%s is VM %d of %v", name, index, group)
			}
		}
	}
}

func TestTerraformsSpellingsGiveTheSameResult(t *testing.T) {
	for _, change := range [][2]string{
		{`{ network_tier = "standard" }`, `[{ network_tier = "STANDARD", nat_ip = "" }]`},
		{`access_config = { network_tier = "standard" }`, `access_config.network_tier = "Standard"`},
		{`ipv6_access_config = {}`, `ipv6_access_config = [{ network_tier = "" }]`},
		{`"virtio-net"`, `"VIRTIO_NET"`},
		{`subnetwork = "hpc"`, `network = ""` + "\n" + `subnetwork = "https://www.googleapis.com/compute/v1/projects/host/regions/us-central1/subnetworks/hpc"`},
		{`["10.0.0.254-10.0.1.0", "10.0.0.9"]`, `"10.0.0.254 - 255, 10.0.1.0,10.0.0.9"`},
		{`"7"`, `7`},
	} {
		text := strings.Replace(networked, change[0], change[1], 1)
		diff := cmp.Diff(mustParse(t, networked), mustParse(t, text), cmpopts.IgnoreUnexported(Config{}), cmpopts.EquateComparable(netip.Addr{}))
		if text == networked || diff != "" {
			t.Errorf("%s: %s", change[1], diff)
		}
	}
}

func TestBudgetRoundsUp(t *testing.T) {
	for _, c := range []struct {
		share       string
		total, want int
	}{{"10%", 0, 1}, {"10%", 10, 1}, {"10%", 11, 2}, {"100 %", 7, 7}, {"3", 100, 3}} {
		if got := mustParse(t, minimal+"replace.max_unavailable = '"+c.share+"'").Nodesets[0].Replace.Budget(c.total); got != c.want {
			t.Errorf("%s of %d is %d, want %d", c.share, c.total, got, c.want)
		}
	}
}

func TestEachNetworkMistakeIsOneProblem(t *testing.T) {
	const group, extra = "[instances.g]\ninstance_template = 't'\n", "[[nodeset.a.additional_networks]]\n"
	for _, c := range [][2]string{
		{`static_ips = ["10.0.0.5"]`, `:7: nodeset.a.static_ips: has addresses for 1 of 2 VMs`},
		{`static_ips = ["10.0.0.5-7", "10.0.0.6"]`, `names 10.0.0.6 twice`},
		{"static_ips = '10.0.0.5-6'\n" + group + "static_ips = '10.0.0.6'", `:10: instances.g.static_ips: 10.0.0.6 is also in nodeset.a`},
		{"static_ips = '10.0.0.5-6'\n" + group + "additional_networks = { subnetwork = 's', network_ip = '10.0.0.5' }", `is also in nodeset.a`},
		{`static_ips = "10.0.0.9-5"`, `runs backwards`},
		{`static_ips = "10.0.0.0/24"`, `has a mask`},
		{`static_ips = "10.0.0.256"`, `not an IPv4 address`},
		{`static_ips = "fd20::1"`, `not an IPv4 address`},
		{`static_ips = "1.0.0.0-200.0.0.0"`, `more than 131072 addresses`},
		{"[nodeset.b]\ninstance_template = 't'\nstatic_ips = 'x'\nreserve_ips = true", `not an IPv4 address`},
		{`reserve_ips = true`, `nothing to reserve`},
		{"network = 'n'\nsubnetwork = 's'", `:7: nodeset.a.network: is given beside subnetwork`},
		{`subnetwork_project = "host"`, `none is named`},
		{"subnetwork_project = 'host'\nsubnetwork = 'projects/o/regions/us-central1/subnetworks/s'", `is in the project o`},
		{`subnetwork = "regions/us-east1/subnetworks/s"`, `is in "us-east1"`},
		{`subnetwork = "global/networks/s"`, `neither a subnetwork's name nor a link`},
		{`network = "regions/us-central1/subnetworks/s"`, `neither a network's name nor a link`},
		{`access_config = { nat_ip = "192.0.2.7" }`, `one address for 2 VMs`},
		{`access_config = [{}, {}]`, `room for one`},
		{`access_config = true`, `must be a table or a list of tables`},
		{`access_config = ["x"]`, `must hold tables`},
		{`access_config = [{ natip = "" }]`, `did you mean "nat_ip"?`},
		{extra, `subnetwork: is missing`},
		{extra + "subnetwork = ''", `subnetwork: is empty`},
		{extra + "subnetwrk = 's'", `did you mean "subnetwork"?`},
		{extra + "subnetwork = 's'\nnetwork_ip = '10.1.0.5'", `:9: nodeset.a.additional_networks.network_ip: is one address for 2 VMs`},
		{extra + "subnetwork = 's'\nalias_ip_range.ip_cidr_range = '10.1.0.0/24'", `one range for 2 VMs`},
		{extra + "subnetwork = 's'\nalias_ip_range.ip_cidr_range = '/33'", `not a size`},
		{extra + "subnetwork = 's'\n" + extra + "subnetwork = 's'", `twice`},
		{extra + "subnetwork = 's'\nnic_type = 'gvnik'\n" + extra + "subnetwork = 'u'\nnic_type = 'gvnic'", `:4: nodeset.a.additional_networks.1.nic_type`},
		{`replace = { max_unavailable = 0 }`, `when = "never"`},
		{`replace = { max_unavailable = "101%" }`, `whole percentage`},
		{`replace = { when = "change" }`, `did you mean "changed"?`},
		{group + `replace.max_unavailable = 2`, `one at a time`},
		{group + `static_ips = "10.0.0.2-10.0.8.2"`, `at most 999`},
		{group + `hostname = "a_b"`, `cannot be a VM's name`},
		{group + `zone = "us-east1-b"`, `not a zone of the region`},
		{group + "[instances.h]\ninstance_template = 't'\nhostname = 'hpc-g'", `hpc-g-001 is also in instances.g`},
		{group + "[nodeset.b]\ninstance_template = 't'\nnodes = 'hpc-g-[001-002]'", `also a node of nodeset b`},
		{"[instances.a]\ninstance_template = 't'", `:7: instances.a: a nodeset has this name too`},
		{"[instances.g]", `instance_template: is missing`},
	} {
		if report := problems(t, minimal+c[0]); len(report.Problems) != 1 || !strings.Contains(report.Error(), c[1]) {
			t.Errorf("%s\n got %v\nwant %s", c[0], report, c[1])
		}
	}
}
