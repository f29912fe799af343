package toolkit

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/check"
	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

func aliasBomb() string {
	text := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	return text
}

func TestRefusals(t *testing.T) {
	plain := small{}.String()
	for _, c := range []struct{ in, want string }{
		{"", "has no slurm_cluster_name"},
		{"just text", "has no slurm_cluster_name"},
		{"a: [", "config.yaml: line 1"},
		{"blueprint_name: hpc", "is a blueprint"},
		{"slurm_cluster_name: hpc\nproject: p", "has no nodeset"},
		{"slurm_cluster_name: hpc\npartitions: {p: {partition_nodes: {a: 1}}}", "v5"},
		{plain + "---\na: 1", "line 5: a second document"},
		{plain + "project: other", `line 5: repeats the key "project" of line 2`},
		{plain + "#" + strings.Repeat("x", maxFileSize), "larger than 1 MiB"},
		{plain + aliasBomb(), "aliases written out"},
		{plain + "a: &a " + strings.Repeat("x", 1<<19) + "\nb: [" + strings.Repeat("*a, ", 100) + "]", "aliases written out"},
		{small{nodeset: "instance_properties_json: " + strconv.Quote(aliasBomb())}.String(), "aliases written out"},
		{plain + "a: &a [*a]", "contains itself"},
		{plain + "a: &a {<<: *a}", "contains itself"},
		{plain + "a: " + strings.Repeat("[", 99) + strings.Repeat("]", 99), "nested more than 32"},
		{plain + strings.Repeat("k", 300) + ": 1", "at most 256 bytes"},
		{plain + "nodeset_dyn: {a: {nodeset_feature: f}}", "nodeset_dyn.a: has the name of nodeset.a"},
		{plain + `nodeset_dyn: {"b\nInclude x": {nodeset_feature: f}}`, "is not a name"},
		{strings.Replace(plain, "project: my-project", "", 1), "project: is missing"},
		{strings.Replace(plain, "instance_template: t,", "", 1), "nodeset.a.instance_template: is missing"},
		{strings.Replace(plain, "regions/us-east1/subnetworks/", "", 1), "names no region"},
		{small{nodeset: "node_count_static: -1"}.String(), "config.yaml:3: nodeset.a.node_count_static: must be a whole number"},
		{small{nodeset: "node_count_static: 70000"}.String(), "Slurm allows 65536"},
		{small{nodeset: "enable_placement: perhaps"}.String(), "must be true or false"},
		{small{nodeset: "nodeset_name: b"}.String(), "make them the same"},
		{small{nodeset: flexibility("{machine_types: " + strconv.Quote(hostile) + "}")}.String(), "fallback.machine_type"},
		{small{nodeset: "instance_flexibility_policy: {instance_selections: {a: 1}}"}.String(), "must be a list"},
		{small{nodeset: "node_conf: text"}.String(), "must be a map"},
		{small{nodeset: "zone_policy_allow: [us-west1-a]"}.String(), "nodeset.a.zone_policy_allow: cannot become nodeset.a.zones"},
		{small{nodeset: "reservation_name: r"}.String(), "nodeset.a.reservation_name: cannot become nodeset.a.reservation: lies in one zone"},
		{small{partition: "partition_nodeset_dyn: [b]"}.String(), `there is no nodeset "b"`},
	} {
		if _, err := Import("config.yaml", strings.NewReader(c.in)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q, for\n%.400s", err, c.want, c.in)
		}
	}
}

func TestAliasesAndMergeKeys(t *testing.T) {
	_, cfg := mustImport(t, "\ufeffslurm_cluster_name: hpc\r\nproject: my-project\r\nnodeset:\r\n"+
		"  a: &a {instance_template: t, node_count_static: 2, node_count_dynamic_max: '3', zone_policy_allow: us-east1-b}\r\n"+
		"  b: {<<: *a, node_count_static: null}\r\n---\r\n")
	if a, b := cfg.Nodeset("a"), cfg.Nodeset("b"); len(a.Nodes) != 5 || len(b.Nodes) != 3 || cfg.Region != "us-east1" {
		t.Errorf("got %q and %q in %s", a.Nodes, b.Nodes, cfg.Region)
	}
}

const hostile = "x\"\n[instances.evil]\ninstance_template = 't' # \\ \x1b[2J\u2028\r"

func hostileCluster() string {
	text := strconv.Quote(hostile)
	return small{
		top: text + ": 1\nslurm_backup_controller_name: " + text + "\ncloud_parameters: {prolog_flags: " + text + "}\n" +
			"nodeset_dyn: {d: {nodeset_feature: " + text + "}}",
		nodeset:   "zone_target_shape: " + text + ", node_conf: {Reason: " + text + ", " + text + ": 1}, instance_properties: {labels: {" + text + ": " + text + "}}",
		partition: "partition_conf: {AllowGroups: \"it's = [a] $(b)\"}",
	}.String()
}

func TestTextStaysText(t *testing.T) {
	result, cfg := mustImport(t, hostileCluster())
	requirePlain(t, result, cfg)
	if groups, _ := config.Lookup(cfg.Partitions[0].Conf, "AllowGroups"); groups != "it's = [a] $(b)" || len(result.Losses) != 7 {
		t.Errorf("got %q, and lost %q", groups, lost(result))
	}
	if strings.Contains(result.SlurmLines, "evil") {
		t.Error(result.SlurmLines)
	}
}

// requirePlain holds for whatever is imported.
func requirePlain(t *testing.T, result *Result, cfg *config.Config) {
	t.Helper()
	messages := strings.Join(result.Notes, "")
	for _, loss := range result.Losses {
		messages += loss.Setting + loss.Consequence
	}
	text := messages + strings.ReplaceAll(result.Config+result.SlurmLines, "\n", "")
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		t.Errorf("a control character is in %q", text)
	}
	if report := check.Offline(cfg); report.Errors > 0 || len(cfg.Groups) > 0 || cfg.Compute.Endpoint != "" {
		t.Errorf("%s\n%s", report, result.Config)
	}
	for _, set := range cfg.Nodesets {
		if set.Replace.When != config.WhenTrigger || set.Nodes[0] != cfg.Cluster+"-"+set.Name+"-0" {
			t.Errorf("nodeset %s of\n%s", set.Name, result.Config)
		}
	}
}

func FuzzImport(f *testing.F) {
	for _, seed := range []string{
		readSample(f, "cluster.yaml"), readSample(f, "mixed.yaml"), readSample(f, "stock-1.25.yaml"), readSample(f, "stock-1.106.yaml"),
		hostileCluster(), small{}.String() + "a: &a {<<: [{b: 1}]}\nc: *a",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		result, err := Import("config.yaml", strings.NewReader(text))
		if err != nil {
			if strings.ContainsFunc(err.Error(), func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) }) {
				t.Errorf("a control character is in %q", err)
			}
			return
		}
		cfg, err := config.Parse("config.toml", []byte(result.Config))
		if err != nil {
			t.Fatalf("%v\n%s", err, result.Config)
		}
		requirePlain(t, result, cfg)
	})
}
