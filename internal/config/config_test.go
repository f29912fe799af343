package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"
)

const head = "cluster = \"hpc\"\nproject = \"my-project\"\nregion = \"us-central1\"\n"

// minimal has six lines, and ends inside its nodeset.
const minimal = head + "[nodeset.a]\ninstance_template = \"t\"\nmax_nodes = 2\n"

const full = head + `
[daemon]
state_dir = "state"
sync_interval = "90s"
[slurm]
suspend_time = "10m"
[compute]
endpoint = "http://127.0.0.1:8080"
[nodeset.gpu]
instance_template = "hpc-gpu"
nodes = "gpu[01-03]"
min_nodes = 2
zones = ["us-central1-a", "us-central1-b"]
features = ["a100"]
machine_type = "a2-highgpu-8g"
provisioning = "spot"
labels = { team = "ml", year = "2026" }
node_conf = { Port = "[17001-17003]", CoreSpecCount = 2 }
gres_conf = { File = "/dev/gpu[0-7]" }
metadata.script = """
one
two"""
[partition.train]
nodesets = ["gpu"]
default = true
partition_conf = { Hidden = true }
`

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	cfg, err := Parse("/etc/x/config.toml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func problems(t *testing.T, text string) *Error {
	t.Helper()
	_, err := Parse("c.toml", []byte(text))
	report, ok := errors.AsType[*Error](err)
	if !ok {
		t.Fatalf("got %v, want an *Error", err)
	}
	return report
}

func TestReadsValuesAndDefaults(t *testing.T) {
	want := &Config{
		Path: "/etc/x/config.toml", Cluster: "hpc", Project: "my-project", Region: "us-central1",
		Daemon: Daemon{
			StateDir: "/etc/x/state", Socket: DefaultSocket, Listen: DefaultListen, SyncInterval: 90 * time.Second,
			OrphanGrace: 90 * time.Second, MaxRepairsPerSync: 100, Backoff: time.Minute, MaxBackoff: 15 * time.Minute,
		},
		Slurm: Slurm{Prolog: true,
			ResumeTimeout: 5 * time.Minute, SuspendTimeout: 5 * time.Minute, SuspendTime: 10 * time.Minute,
			Explicit: Explicit{SuspendTime: true},
		},
		Compute: Compute{Endpoint: "http://127.0.0.1:8080"},
		Cost:    Cost{Prices: map[Purchase]float64{}},
		Nodesets: []*Nodeset{{
			Machine: Machine{
				Project: "my-project", Region: "us-central1", Template: TemplateRef{Project: "my-project", Name: "hpc-gpu"},
				MachineType: "a2-highgpu-8g", Provisioning: Spot,
				Labels: map[string]string{"team": "ml", "year": "2026"}, Metadata: map[string]string{"script": "one\ntwo"},
				PreemptionNotice: true, Replace: Replace{When: WhenChanged, MaxUnavailable: Share{10, true}},
			},
			Name: "gpu", Nodes: []string{"gpu01", "gpu02", "gpu03"}, MinNodes: 2, Maintenance: Reserve, Queueing: Queueing{MaxPartialWait: 30 * time.Minute},
			Zones: []string{"us-central1-a", "us-central1-b"}, Features: []string{"a100"},
			NodeConf: []Setting{{"CoreSpecCount", "2"}, {"Port", "[17001-17003]"}},
			GresConf: []Setting{{"File", "/dev/gpu[0-7]"}},
		}},
		Partitions: []*Partition{{Name: "train", Nodesets: []string{"gpu"}, Default: true, Conf: []Setting{{"Hidden", "YES"}}}},
	}
	gpu := want.Nodesets[0]
	gpu.Rungs = []Rung{{gpu.Machine, gpu.Zones}}
	if diff := cmp.Diff(want, mustParse(t, full), cmpopts.IgnoreUnexported(Config{})); diff != "" {
		t.Error(diff)
	}
}

func TestNodesAreNamedAndIndexed(t *testing.T) {
	cfg := mustParse(t, minimal)
	if set, i := cfg.NodesetOf("hpc-a-1"); set != cfg.Nodeset("a") || i != 1 {
		t.Errorf("hpc-a-1 is node %d of %v", i, set)
	}
	if set, _ := cfg.NodesetOf("hpc-a-2"); set != nil {
		t.Errorf("hpc-a-2 is in %s", set.Name)
	}
}

func TestTemplateLinks(t *testing.T) {
	for link, want := range map[string]string{
		"regions/us-central1/instanceTemplates/t":                        "projects/my-project/regions/us-central1/instanceTemplates/t",
		"//compute.googleapis.com/projects/o/global/instanceTemplates/t": "projects/o/global/instanceTemplates/t",
		"projects/example.com:o/global/instanceTemplates/t":              "projects/example.com:o/global/instanceTemplates/t",
	} {
		if got := mustParse(t, strings.Replace(minimal, `"t"`, `"`+link+`"`, 1)).Nodesets[0].Template.String(); got != want {
			t.Errorf("%s = %s, want %s", link, got, want)
		}
	}
}

func TestOtherSpellingsGiveTheSameResult(t *testing.T) {
	const link = "https://www.googleapis.com/compute/v1/projects/my-project"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(full)
	if err != nil {
		t.Fatal(err)
	}
	for i, change := range [][2]string{
		{full, "\ufeff" + full},
		{full, utf16},
		{"\n", "\r\n"},
		{"\n", "\r"},
		{`"hpc"`, `"HPC"`},
		{`"spot"`, `" Spot "`},
		{`"my-project"`, `"` + link + `"`},
		{`"us-central1"`, `"` + link + `/regions/us-central1"`},
		{`"us-central1-a"`, `"` + link + `/zones/us-central1-a/"`},
		{`"hpc-gpu"`, `"` + link + `/global/instanceTemplates/hpc-gpu"`},
		{`"a2-highgpu-8g"`, `"zones/us-central1-a/machineTypes/a2-highgpu-8g"`},
		{`["us-central1-a", "us-central1-b"]`, `"US-central1-a, us-central1-b,us-central1-a"`},
		{`"gpu[01-03]"`, `["gpu01", "gpu[02-03]"]`},
		{`["gpu"]`, `"gpu"`},
		{`min_nodes = 2`, `min_nodes = "2"`},
		{`min_nodes = 2`, "min_nodes = 2.0\nmax_nodes = 3"},
		{`default = true`, `default = "YES"`},
		{`"2026"`, `2026`},
		{`"90s"`, `"1 min 30 Seconds"`},
		{`:8080"`, `:8080/compute/v1/"`},
	} {
		text := strings.ReplaceAll(full, change[0], change[1])
		if text == full {
			t.Fatalf("change %d changes nothing", i)
		}
		if diff := cmp.Diff(mustParse(t, full), mustParse(t, text), cmpopts.IgnoreUnexported(Config{})); diff != "" {
			t.Errorf("change %d: %s", i, diff)
		}
	}
}

func TestEachMistakeIsOneProblem(t *testing.T) {
	const second = "[nodeset.b]\ninstance_template = \"t\"\n"
	var labels []string
	for i := range 60 {
		labels = append(labels, fmt.Sprintf("l%d = 1", i))
	}
	for _, c := range [][2]string{
		{`min_node = 1`, `:7: nodeset.a.min_node: unknown key; did you mean "min_nodes"?`},
		{`socket = "/s"`, `did you mean "daemon.socket"?`},
		{`[nodesets.b]`, `:7: nodesets: unknown key; did you mean "nodeset"?`},
		{"[nodeset.b]\ntemplate = \"t\"\nmax_nodes = 1", `did you mean "instance_template"?`},
		{"[nodeset.b]\nmax_nodes = 1", `:7: nodeset.b.instance_template: is missing`},
		{"[[nodeset.b]]\nmax_nodes = 1", `:7: nodeset.b: must be a table`},
		{second, `:7: nodeset.b.max_nodes: is missing`},
		{second + `nodes = "hpc-a-[1-2]"`, `:9: nodeset.b.nodes: hpc-a-1 is also in nodeset a`},
		{second + `nodes = "n1,n1"`, `names n1 twice`},
		{second + `nodes = "GPU[1-2]"`, `"GPU1" cannot be a VM's name`},
		{second + `nodes = "all"`, `keyword`},
		{second + `nodes = "n[1-"`, `never closed`},
		{second + `nodes = []`, `names no node`},
		{second + `max_nodes = 65535`, `brings the cluster to 65537 nodes`},
		{second + `max_nodes = 1e9`, `from 1 to 65536`},
		{"[nodeset.b_c]\ninstance_template = \"t\"\nmax_nodes = 1", `:7: nodeset.b_c: the node "hpc-b_c-0" cannot be a VM's name`},
		{"[nodeset.B]\ninstance_template = \"t\"\nmax_nodes = 1", `:7: nodeset.B: a nodeset's name`},
		{"[nodeset.b]\nmax_nodes = 1\ninstance_template = \"regions/us-east1/instanceTemplates/t\"", `is in us-east1`},
		{"[nodeset.b]\nmax_nodes = 1\ninstance_template = \"projects/p/t\"", `neither a template's name nor a link`},
		{`nodes = "n[1-3]"`, `:6: nodeset.a.max_nodes: is 2, but nodes names 3`},
		{`min_nodes = 3`, `has only 2 nodes`},
		{`min_nodes = 1.5`, `whole number`},
		{`zones = ["us-central10-a"]`, `not a zone of the region us-central1`},
		{"region = \"us-east1-b\"\nzones = \"us-east1-b\"", `is a zone; its region is "us-east1"`},
		{`project = "My Project"`, `not a project ID`},
		{`machine_type = ""`, `is empty`},
		{`provisioning = "spott"`, `did you mean "spot"?`},
		{`features = ["a&b"]`, `--constraint`},
		{`features = [["a"]]`, `not a list`},
		{`labels = "a=b"`, `must be a table`},
		{`labels = { slurm_gcpd_x = "a" }`, `:7: nodeset.a.labels.slurm_gcpd_x: slurm-gcpd sets this label`},
		{`labels = { Team = "a" }`, `a label's key`},
		{`labels = { team = "ML" }`, `label's value`},
		{`labels = { v = 1.10 }`, `text in quotes`},
		{`labels = {` + strings.Join(labels, ",") + `}`, `has 60 labels`},
		{`metadata = { "a b" = "x" }`, `a metadata key`},
		{`metadata = { a = "` + strings.Repeat("x", 300<<10) + `" }`, `256 KiB`},
		{`node_conf = { state = "DOWN" }`, `writes this key itself`},
		{`node_conf = { CoreSpecCont = 1 }`, `did you mean "CoreSpecCount"?`},
		{`node_conf = { CPUs = 1, cpus = 2 }`, `repeats CPUs`},
		{`node_conf = { Reason = "a\nSlurmUser=root" }`, `would break Slurm's line`},
		{`gres_conf = { File = "a#b" }`, `would break Slurm's line`},
		{`node_conf = { "A=1 B" = 1 }`, `no such key`},
		{"[partition.p]\nnodesets = [\"aa\"]", `there is no nodeset "aa"; did you mean "a"?`},
		{"[partition.default]\nnodesets = \"a\"", `keyword`},
		{"[partition.\"a b\"]\nnodesets = \"a\"", `a partition's name`},
		{"[partition]\np = {nodesets = \"a\", default = true}\nq = {nodesets = \"a\", default = true}", `:9: partition.q.default: partition p is the default too`},
		{"[daemon]\nsync_interval = 30", `:8: daemon.sync_interval: 30 has no unit; write "30s"`},
		{"[daemon]\nsync_interval = 1.5", `1.5 has no unit`},
		{"[daemon]\nsync_interval = \"0s\"", `must be from`},
		{"[daemon]\nsync_interval = 30s", `go in double quotes`},
		{"[daemon]\nlisten = “:1”", `curly quotes`},
		{"[daemon]\nlisten = 8080", `not an address and port`},
		{"[daemon]\nmax_backoff = \"1s\"", `shorter than backoff`},
		{"[daemon]\nstate_dir = \"~/x\"", `write the full path`},
		{"[daemon]\nsocket = \"/" + strings.Repeat("s", 107) + `"`, `has 108 bytes`},
		{"[slurm]\nresume_timeout = \"19h\"", `must be from`},
		{"[slurm]\nsuspend_time = \"1.5s\"", `whole seconds`},
		{"[slurm]\nhook_dir = \"/a b\"", `holds a blank`},
		{"[compute]\nendpoint = \"http://127.0.0.1.example.com\"", `loopback only`},
		{"[compute]\nendpoint = \"https://u:p@example.com\"", `no user`},
		{"a = " + strings.Repeat("{a=", 20000), `:7: nests more than 32 deep`},
		{strings.Repeat("a.", 20000) + "a = 1", `nests more than 32 deep`},
		{"x = '''\n" + strings.Repeat("[.", 40) + "''' # " + strings.Repeat("{", 40), `unknown key`},
		{"#" + strings.Repeat("x", MaxFileSize), `larger than 1 MiB`},
	} {
		if report := problems(t, minimal+c[0]); len(report.Problems) != 1 || !strings.Contains(report.Error(), c[1]) {
			t.Errorf("%.80s\n got %v\nwant %s", c[0], report, c[1])
		}
	}
}

func TestMistakesComeTogetherInLineOrder(t *testing.T) {
	for text, want := range map[string]string{
		"cluster = true\nregion = []\n[daemon]\nbackof = 1\n[slurm]\nconf = {}\n": "0 project,1 cluster,2 region,4 daemon.backof,6 slurm.conf,",
		"cluster = hpc\nproject = \"p\"\nregion = \"r\n":                          "1 cluster,3 region,",
	} {
		got := ""
		for _, p := range problems(t, text).Problems {
			got += fmt.Sprintf("%d %s,", p.Line, p.Key)
		}
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	text := minimal
	for i := range 150 {
		text += fmt.Sprintf("key%d = 1\n", i)
	}
	if report := problems(t, text); !strings.HasSuffix(report.Error(), "and 50 more") {
		t.Errorf("%d problems and %d omitted", len(report.Problems), report.Omitted)
	}
}

func TestHookPaths(t *testing.T) {
	dir := t.TempDir()
	const paths = "[daemon]\nstate_dir = ' state/ '\nsocket = '/run/s'\n[slurm]\nconf = '/c'\n"
	set := [3]string{filepath.Join(dir, "state"), "/run/s", "/c"}
	defaults := [3]string{DefaultStateDir, DefaultSocket, ""}
	path := filepath.Join(dir, "config.toml")
	check := func(name string, want [3]string) {
		if a, b, c := HookPaths(path); [3]string{a, b, c} != want {
			t.Errorf("%s: got %q %q %q, want %q", name, a, b, c, want)
		}
	}
	check("no file", defaults)
	for text, want := range map[string][3]string{
		minimal + paths:               set,
		"\ufeffunknown = 1\n" + paths: set,
		"zones = ['a'\n" + paths + "[nodeset\nsocket = '/other'": set,
		"[daemon]\nstate_dir = []\nsocket = '/run/s'":            {DefaultStateDir, "/run/s", ""},
		"daemon = 1": defaults,
		"\x00\xff":   defaults,
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		check(text, want)
		if cfg, err := Load(path); err == nil {
			check("against Load", [3]string{cfg.Daemon.StateDir, cfg.Daemon.Socket, cfg.Slurm.Conf})
		}
	}
}

func TestLocate(t *testing.T) {
	for _, c := range [][3]string{{"/flag", "/env", "/flag"}, {"", "/env", "/env"}, {"", "", DefaultPath}} {
		t.Setenv("SLURM_GCPD_CONFIG", c[1])
		if got := Locate(c[0]); got != c[2] {
			t.Errorf("got %s, want %s", got, c[2])
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(full)
	f.Add(minimal)
	f.Add(networked)
	f.Fuzz(func(t *testing.T, text string) {
		cfg, err := Parse("c.toml", []byte(text))
		if report, ok := errors.AsType[*Error](err); cfg == nil && (!ok || len(report.Problems) == 0) {
			t.Fatalf("refused with %v", err)
		}
	})
}
