package check

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// world is a sound cluster for a test to break. By default it is its own
// controller, as the simulated one cannot be given every wrong setting.
type world struct {
	t        *testing.T
	dir      string
	size     string // of nodeset a
	extra    string // continues the table of nodeset a
	siteConf string
	cloud    *gcesim.Cloud
	template gcesim.Template
	settings slurm.Settings
	node     slurm.Node // what each of the nodes is like
	nodes    []string
	hang     bool

	controller Slurm
}

func (w *world) Settings(ctx context.Context) (slurm.Settings, error) {
	if w.hang {
		<-ctx.Done()
	}
	return w.settings, ctx.Err()
}

func (w *world) Nodes(context.Context) (slurm.NodeTable, error) {
	table := slurm.NodeTable{Nodes: map[string]slurm.Node{}}
	for _, name := range w.nodes {
		table.Nodes[name] = w.node
	}
	return table, nil
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) write(name, text string) string {
	path := filepath.Join(w.dir, name)
	w.must(os.WriteFile(path, []byte(text), 0o755))
	return path
}

func newWorld(t *testing.T) *world {
	w := &world{
		t: t, dir: t.TempDir(), cloud: gcesim.New(gcesim.Options{HideAIZones: true}),
		size:     "max_nodes = 3\nmin_nodes = 1",
		template: gcesim.Template{Project: "p", Name: "t"},
		node:     slurm.Node{Flags: slurm.Cloud, CPUs: 2, RealMemory: 7552, Partitions: []string{"p"}},
		nodes:    []string{"c-a-0", "c-a-1", "c-a-2"},
	}
	w.controller = w
	t.Cleanup(w.cloud.Close)
	w.cloud.AddRegion("p", "us-central1")
	w.must(w.cloud.AddSubnet(gcesim.Subnet{Project: "p", Region: "us-central1", Name: "hpc", CIDR: "10.0.0.0/24"}))
	hook := w.write("hook", "#!/bin/sh\nexec slurm-gcpd\n")
	w.settings = slurm.Settings{
		Version: slurm.Version{Major: 24, Minor: 11}, SlurmUser: "root", SuspendExcNodes: "c-a-0",
		ResumeProgram: hook, SuspendProgram: hook, ResumeFailProgram: hook,
		ResumeTimeout: 5 * time.Minute, SuspendTimeout: 5 * time.Minute, SuspendTime: 5 * time.Minute,
	}
	return w
}

func (w *world) addVM(name, ip string) {
	_, err := w.cloud.AddVM(gcesim.VM{Project: "p", Zone: "us-central1-c", Name: name, NICs: []gcesim.NIC{{Subnet: "hpc", IP: ip}}})
	w.must(err)
}

func (w *world) reserve(description string) {
	_, err := w.cloud.AddAddress(gcesim.Address{Project: "p", Region: "us-central1", Name: "kept", Subnet: "hpc", IP: "10.0.0.11", Description: description})
	w.must(err)
}

func (w *world) check() Report {
	w.cloud.AddTemplate(w.template)
	cfg, err := config.Load(w.write("config.toml", fmt.Sprintf(`cluster = "c"
project = "p"
region = "us-central1"
daemon.state_dir = "."
slurm.conf = %q
compute.endpoint = "http://127.0.0.1:1"
[nodeset.a]
instance_template = "t"
%s
%s`, w.write("slurm.conf", w.siteConf), w.size, w.extra)))
	w.must(err)
	client, err := gce.New(w.t.Context(), cfg.Compute, gce.Options{Transport: w.cloud.Transport()})
	w.must(err)
	defer client.Close()
	return All(w.t.Context(), cfg, client, w.controller)
}

func TestReadsASimulatedController(t *testing.T) {
	w := newWorld(t)
	sim, err := slurmsim.New(slurmsim.Config{ProgramDir: w.dir, Nodes: []slurmsim.NodeSpec{{Names: "c-a-[0-1]", CPUs: 4}}})
	w.must(err)
	defer sim.Close()
	w.controller = slurm.New(sim)
	report := w.check().String()
	for _, want := range []string{"c-a-2: not defined", "c-a-[0-1]: Slurm expects 4 CPUs", "c-a-0: in min_nodes", "ResumeTimeout is 1m0s"} {
		if !strings.Contains(report, want) {
			t.Errorf("no %q in\n%s", want, report)
		}
	}
}

func TestEachFaultIsOneFinding(t *testing.T) {
	finite, infinite := time.Minute, slurm.Infinite
	const static, group = "subnetwork = 'hpc'\nstatic_ips = '10.0.0.10-12'\n", "[instances.login]\ninstance_template = 't'\n"
	old := slurm.Version{Major: 22, Minor: 5}
	oneFindingEach(t, []faultCase{
		{"", "sound", func(*world) {}},
		{Error, "correct instance_template", func(w *world) { w.template.Name = "other" }},
		{Error, "no zone us-central1-z", func(w *world) { w.extra = `zones = ["us-central1-a", "us-central1-z"]` }},
		{Error, "choose another machine_type", func(w *world) { w.extra = `machine_type = "zz-standard-2"` }},
		{Warning, `set zones = ["us-central1-b", "us-central1-c"]`, func(w *world) { w.cloud.SetWithdrawn("us-central1-a", "n2-standard-2", true) }},
		{Error, "autoDelete", func(w *world) { w.template.Disks = []gcesim.Disk{{Keep: true}} }},
		{Error, "disk 2 outlives its VM", func(w *world) { w.template.Disks = []gcesim.Disk{{}, {SizeGB: 1000, Keep: true}} }},
		{Warning, "does not list the AI zone", func(w *world) {
			w.cloud.AddRegion("p", "us-central1", "us-central1-ai1a")
			w.extra = `zones = ["us-central1-a", "us-central1-ai1a"]`
		}},
		{Warning, "use a standard template", func(w *world) {
			w.template.Scheduling, w.extra = gcesim.Scheduling{Provisioning: gcesim.Spot, TerminationAction: "DELETE"}, `provisioning = "standard"`
		}},
		{Error, "far is in us-east1", func(w *world) { w.template.NICs = []gcesim.NIC{{Region: "us-east1", Subnet: "far"}} }},
		{Error, "with a subnetwork in us-central1", func(w *world) { w.template.NICs = []gcesim.NIC{{Region: "us-central1", Subnet: "gone"}} }},
		{Error, "correct network", func(w *world) { w.extra = "network = 'gone'" }},
		{Error, "custom mode", func(w *world) { w.extra = "network = 'hpc'" }},
		{Error, "needs subnetwork_project", func(w *world) { w.extra = "additional_networks = [{ subnetwork = 'gone' }]" }},
		{Error, "belongs to", func(w *world) { w.extra = "additional_networks = [{ subnetwork = 'hpc', network = 'default' }]" }},
		{"", "an override fixes the template", func(w *world) {
			w.template.NICs, w.extra = []gcesim.NIC{{Region: "us-east1", Subnet: "far"}}, "subnetwork = 'hpc'"
		}},
		{Error, "only one of the 3 VMs", func(w *world) { w.template.NICs = []gcesim.NIC{{Subnet: "hpc", IP: "10.0.0.9"}} }},
		{"", "the usable ends of a range", func(w *world) { w.extra = "subnetwork = 'hpc'\nstatic_ips = '10.0.0.2-3, 10.0.0.253'" }},
		{Error, "10.0.0.1, 10.0.0.254, 10.0.0.255: reserved by Google", func(w *world) { w.extra = "subnetwork = 'hpc'\nstatic_ips = '10.0.0.1, 10.0.0.254-255'" }},
		{Error, "10.0.1.9: outside", func(w *world) { w.extra = "subnetwork = 'hpc'\nstatic_ips = '10.0.0.2-3, 10.0.1.9'" }},
		{Error, "10.0.0.11 (VM db): held", func(w *world) { w.extra = static; w.addVM("db", "10.0.0.11") }},
		{"", "held by its own node", func(w *world) { w.extra = static; w.addVM("c-a-1", "10.0.0.11") }},
		{Error, "(cluster other): held", func(w *world) { w.extra = static; w.reserve("slurm-gcpd:other:a") }},
		{"", "reserved by us", func(w *world) { w.extra = static; w.reserve("slurm-gcpd:c:a") }},
		{Warning, "10.0.0.11 (kept): reserved by someone else", func(w *world) { w.extra = static; w.reserve("") }},
		{"", "reserved on purpose", func(w *world) { w.extra = static + "reserve_ips = true"; w.reserve("") }},
		{Error, "node_conf contradicts", func(w *world) { w.extra = static + "node_conf.NodeAddr = '10.0.0.[11-13]'" }},
		{"", "NodeAddr agrees", func(w *world) { w.extra = static + "node_conf.NodeAddr = '10.0.0.[10-12]'" }},
		{Error, "c-a-[1-2]: NodeAddr in Slurm", func(w *world) {
			w.extra, w.node.Addr, w.node.Flags = static, "10.0.0.10", slurm.Cloud|slurm.PoweredDown
		}},
		{"", "the stand-in for an address", func(w *world) {
			w.extra, w.node.Addr, w.node.Flags = static, slurm.Settings{}.Nowhere(), slurm.Cloud|slurm.PoweredDown
		}},
		{Warning, "c-a-[1-2]: up on another address", func(w *world) { w.extra, w.node.Addr = static, "10.0.0.10" }},
		{"", "a sound group", func(w *world) { w.extra = group + static }},
		{Error, "instances.login: read instance template", func(w *world) { w.extra = "[instances.login]\ninstance_template = 'gone'" }},
		{Error, "instances.login: there is no zone", func(w *world) { w.extra = group + "zone = 'us-central1-z'" }},
		{Error, "192.0.2.7: not a reserved external", func(w *world) { w.extra = group + "access_config.nat_ip = '192.0.2.7'" }},
		{Error, "remove 1 label ", func(w *world) {
			w.template.Labels = map[string]string{}
			for i := range 58 {
				w.template.Labels[fmt.Sprint("l", i)] = "x"
			}
		}},
		{Error, "compute.regions.get", func(w *world) {
			w.cloud.SetFaults(func(r gcesim.Request) (f gcesim.Fault) {
				if r.Method == "regions.get" {
					f.Status = http.StatusForbidden
				}
				return f
			})
		}},
		{Error, "Compute Engine: cannot be reached", func(w *world) {
			w.extra = "[nodeset.b]\ninstance_template = 't'\nmax_nodes = 1"
			w.nodes = append(w.nodes, "c-b-0")
			w.cloud.SetFaults(func(gcesim.Request) gcesim.Fault { return gcesim.Fault{Hang: true} })
		}},
		{Error, "Slurm: cannot be read", func(w *world) { w.hang = true }},
		{Error, "ResumeFailProgram: is not set", func(w *world) { w.settings.ResumeFailProgram = "" }},
		{Error, "no such file", func(w *world) { w.settings.ResumeProgram += "x" }},
		{Error, "is not executable", func(w *world) { w.settings.ResumeProgram = w.dir }},
		{Error, "chmod go-w", func(w *world) {
			w.settings.ResumeProgram = w.write("open", "")
			w.must(os.Chmod(w.settings.ResumeProgram, 0o775))
		}},
		{Warning, "does not seem to run", func(w *world) { w.settings.ResumeProgram = w.write("theirs", "#!/bin/sh") }},
		{Error, "name slurm-gcpd-resume instead", func(w *world) { w.settings.ResumeProgram = w.write("slurm-gcpd-suspend", "") }},
		{Error, "stores requests in", func(w *world) { w.settings.ResumeProgram = w.write("slurm-gcpd-resume", "") }},
		{Warning, "ResumeRate=0", func(w *world) { w.settings.ResumeRate = 300 }},
		{Warning, "SuspendRate=0", func(w *world) { w.settings.SuspendRate = 60 }},
		{Warning, "ResumeTimeout is 1m0s", func(w *world) { w.settings.ResumeTimeout = time.Minute }},
		{Warning, "SuspendTimeout=300", func(w *world) { w.settings.SuspendTimeout = time.Second }},
		{Warning, "idle_on_node_suspend", func(w *world) { w.settings.SlurmctldParameters = []string{"idle_on_node_suspend"} }},
		{Warning, "SuspendExcStates", func(w *world) { w.settings.SuspendExcStates = []string{"down"} }},
		{Error, "PrivateData", func(w *world) {
			w.settings.Version, w.settings.SlurmctldParameters, w.nodes = old, []string{"cloud_dns"}, nil
		}},
		{Warning, "cloud_reg_addrs", func(w *world) { w.settings.Version, w.settings.PrivateData = old, []string{"cloud"} }},
		{Error, "c-a-[1-2]: SuspendTime", func(w *world) { w.settings.SuspendTime = infinite }},
		{"", "partition's SuspendTime", func(w *world) {
			w.settings.SuspendTime, w.settings.Partitions = infinite, []slurm.Partition{{Name: "p", SuspendTime: &finite}}
		}},
		{Error, "c-a-0: in min_nodes", func(w *world) { w.settings.SuspendExcNodes = "c-a-[0-2]:1" }},
		{"", "NodeSet after a count", func(w *world) { w.settings.SuspendExcNodes = "x[1-2]:1,a" }},
		{Error, "c-a-[1-2]: not defined", func(w *world) { w.nodes = w.nodes[:1] }},
		{Error, "not CLOUD", func(w *world) { w.node.Flags = 0 }},
		{Warning, "in no partition", func(w *world) { w.node.Partitions = nil }},
		{Error, "expects 4 CPUs", func(w *world) { w.node.CPUs = 4 }},
		{Error, "the VM has 8192", func(w *world) { w.node.RealMemory = 9000 }},
		{Warning, "leaves about 7552", func(w *world) { w.node.RealMemory = 8192 }},
		{Error, "cloud.conf is missing", func(w *world) { w.siteConf = "Include cloud.conf" }},
		{Warning, "configless", func(w *world) {
			w.siteConf = "SlurmctldParameters=enable_configless\nInclude " + w.write("cloud.conf", "")
		}},
	})
}

type faultCase struct {
	severity Severity // empty if nothing is wrong
	want     string
	change   func(w *world)
}

func oneFindingEach(t *testing.T, cases []faultCase) {
	for _, c := range cases {
		t.Run(c.want, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t)
				c.change(w)
				report := w.check()
				if c.severity == "" && len(report.Findings) == 0 {
					return
				}
				if len(report.Findings) != 1 || report.Findings[0].Severity != c.severity || report.Findings[0].Fix == "" || !strings.Contains(report.String(), c.want) {
					t.Errorf("want one %q finding, got\n%s", c.severity, report)
				}
			})
		})
	}
}

func TestRightsAreThoseOfSlurmUser(t *testing.T) {
	w := newWorld(t)
	w.must(os.Chmod(w.dir, 0o700))
	w.settings.SlurmUser = "nobody"
	report := w.check().String()
	for _, want := range []string{"nobody cannot run", "nobody cannot read", "hooks cannot store requests"} {
		if !strings.Contains(report, want) {
			t.Errorf("no %q in\n%s", want, report)
		}
	}
}

func (w *world) Version(context.Context) (slurm.Version, error) { return w.settings.Version, nil }
