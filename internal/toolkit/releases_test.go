package toolkit

import (
	"slices"
	"strings"
	"testing"
)

// namedUnknown returns the keys that a note calls unknown.
func namedUnknown(result *Result) (keys []string) {
	for _, note := range result.Notes {
		if key, _, found := strings.Cut(note, ": is unknown"); found {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func TestStockConfigsLoseNothing(t *testing.T) {
	for _, release := range []string{"1.25", "1.40", "1.95", "1.106"} {
		t.Run(release, func(t *testing.T) {
			result, cfg := mustImport(t, readSample(t, "stock-"+release+".yaml"))
			if len(result.Losses)+len(namedUnknown(result)) > 0 || len(cfg.Nodeset("wide").Nodes) != 20 {
				t.Errorf("lost %q, and does not know %q, in\n%s", lost(result), namedUnknown(result), result.Config)
			}
		})
	}
}

func TestAnEmptyUnknownKeyIsNamedAndNeverBlocks(t *testing.T) {
	want := strings.Fields("cloud_parameters.new endpoint_versions.new experimental.new new nodeset.a.dws_flex.new nodeset.a.new partitions.p.new")
	for _, spelling := range []string{"null", "false", "'False'", `""`, "{}", "[]", "{a: false, b: {c: [null, false]}}", "[{a: ''}]"} {
		field := "new: " + spelling
		result, _ := mustImport(t, small{
			top:     field + "\ncloud_parameters: {" + field + "}\nendpoint_versions: {" + field + "}\nexperimental: {<<: {" + field + "}}",
			nodeset: field + ", dws_flex: {enabled: true, " + field + "}", partition: field,
		}.String())
		if got := namedUnknown(result); !slices.Equal(got, want) || len(result.Losses) > 0 {
			t.Errorf("%s: named %q, and lost %q", spelling, got, lost(result))
		}
	}
}

func TestAnUnknownKeyThatIsSetBlocks(t *testing.T) {
	for _, spelling := range []string{"true", "0", "s3cret", "{a: false, b: [s3cret]}"} {
		expect(t, small{top: "experimental: {new: " + spelling + "}"}, "", "s3cret", "experimental.new")
	}
}

func TestAnUnknownKeyThatWeCannotAffectIsOnlyNamed(t *testing.T) {
	result, _ := mustImport(t, small{
		top:     "nodeset_dyn: {d: {new: s3cret}}\nnodeset_tpu: {t: {node_count_static: 1, new: null}}\nlogin_groups: {l: {new: s3cret}}\ncapacity_circuit_breaker: {new: s3cret}",
		nodeset: "dws_flex: {enabled: false, new: s3cret}",
	}.String())
	want := strings.Fields("capacity_circuit_breaker.new login_groups.l.new nodeset.a.dws_flex.new nodeset_dyn.d.new nodeset_tpu.t.new")
	if got := namedUnknown(result); !slices.Equal(got, want) || len(result.Losses) > 0 || strings.Contains(strings.Join(result.Notes, ""), "s3cret") {
		t.Errorf("lost %q, and noted %q", lost(result), result.Notes)
	}
}

func TestLinesFollowTheRelease(t *testing.T) {
	const early = "cloud_parameters: {resume_rate: 0, resume_timeout: 300, suspend_rate: 0, suspend_timeout: 300}"
	for _, c := range []struct{ name, top, want, never string }{
		{"expedited requeue", "enable_expedited_requeue: true", "SlurmctldParameters=cloud_dns,enable_configless,enable_expedited_requeue", "async"},
		{"async reply", "experimental: {enable_async_reply: true}\nenable_expedited_requeue: false",
			"SlurmctldParameters=cloud_dns,enable_configless,enable_async_reply", "expedited"},
		{"the site's own words", "enable_expedited_requeue: true\ncloud_parameters: {no_comma_params: true}", "", "SlurmctldParameters"},
		{"health checks", "enable_health_check_start_only: true", "HealthCheckNodeState=START_ONLY", "Metrics"},
		{"metrics", "enable_openmetrics: true", "MetricsType=metrics/openmetrics", "HealthCheck"},
		{"defaults that came later", early, "TopologyPlugin=topology/tree", "UnkillableStepTimeout TreeWidth TopologyParam SlurmdTimeout"},
		{"defaults that are null", "cloud_parameters: {unkillable_step_timeout: null}", "UnkillableStepTimeout=300", "x-login"},
		{"an early site's own scheduler", "cloud_parameters: {no_comma_params: true}", "", "SchedulerParameters"},
		{"a later site's scheduler", "cloud_parameters: {no_comma_params: true, scheduler_parameters: null}",
			"SchedulerParameters=bf_continue,salloc_wait_nodes,ignore_prefer_validation", ""},
		{"login nodes that run slurmd", "login_startup_scripts_timeout: 300",
			"NodeSet=x-login Feature=x-login|PartitionName=x-login Nodes=x-login State=UP DefMemPerCPU=1 Hidden=YES RootOnly=YES|SuspendExcParts=x-login", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			result, _ := mustImport(t, small{top: c.top}.String())
			for line := range strings.SplitSeq(c.want, "|") {
				if !slices.Contains(strings.Split(result.SlurmLines, "\n"), line) {
					t.Errorf("no %q in\n%s", line, result.SlurmLines)
				}
			}
			holds := func(word string) bool { return strings.Contains(result.SlurmLines, word) }
			if slices.ContainsFunc(strings.Fields(c.never), holds) || len(result.Losses) > 0 {
				t.Errorf("lost %q, or one of %q is in\n%s", lost(result), c.never, result.SlurmLines)
			}
		})
	}
}

func TestWhatChangesIsExplained(t *testing.T) {
	for _, c := range []struct {
		in   small
		want string
	}{
		{small{nodeset: "provisioning_engine: MIG"}, "docs/migrating.md"},
		{small{nodeset: "dws_flex: {enabled: true, max_run_duration: 600}"}, "queue in an instance group"},
		{small{nodeset: flexibility("{machine_types: [c3-standard-8]}")}, "template's machine type is tried first"},
		{small{top: "enable_openmetrics: true"}, "25.11"},
	} {
		result, _ := mustImport(t, c.in.String())
		if said := result.Config + strings.Join(result.Notes, "\n"); !strings.Contains(said, c.want) {
			t.Errorf("no %q in\n%s", c.want, said)
		}
	}
}
