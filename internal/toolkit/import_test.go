package toolkit

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func readSample(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func mustImport(t *testing.T, text string) (*Result, *config.Config) {
	t.Helper()
	result, err := Import("config.yaml", strings.NewReader(text))
	if err != nil {
		t.Fatalf("%v\nin\n%s", err, text)
	}
	cfg, err := config.Parse("config.toml", []byte(result.Config))
	if err != nil {
		t.Fatalf("%v\nin\n%s", err, result.Config)
	}
	return result, cfg
}

// small is a cluster with the nodeset a in the partition p, and further fields for each of the three.
type small struct{ top, nodeset, partition string }

func (s small) String() string {
	return "slurm_cluster_name: hpc\nproject: my-project\n" +
		"nodeset: {a: {instance_template: t, node_count_dynamic_max: 18, subnetwork: regions/us-east1/subnetworks/s, " + s.nodeset + "}}\n" +
		"partitions: {p: {partition_nodeset: [a], " + s.partition + "}}\n" + s.top
}

func lost(result *Result) (settings []string) {
	for _, loss := range result.Unaccepted() {
		settings = append(settings, loss.Setting)
	}
	return settings
}

func TestSamples(t *testing.T) {
	for _, name := range []string{"cluster", "mixed"} {
		result, _ := mustImport(t, readSample(t, name+".yaml"))
		if *update {
			if err := os.WriteFile("testdata/"+name+".toml", []byte(result.Config), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if diff := cmp.Diff(readSample(t, name+".toml"), result.Config); diff != "" || len(result.Losses) > 0 {
			t.Errorf("%s: lost %q; -want +got\n%s", name, lost(result), diff)
		}
	}
}

func TestNodesKeepTheirNamesAndTheirVMs(t *testing.T) {
	_, cfg := mustImport(t, readSample(t, "cluster.yaml"))
	batch := cfg.Nodeset("batch")
	if len(batch.Nodes) != 20 || batch.Nodes[0] != "hpc-batch-0" || batch.Nodes[19] != "hpc-batch-19" || batch.MinNodes != 2 {
		t.Errorf("got %q, of which %d stay on", batch.Nodes, batch.MinNodes)
	}
	for _, set := range cfg.Nodesets {
		if set.Replace.When == config.WhenChanged {
			t.Errorf("nodeset %s would replace VMs by itself", set.Name)
		}
	}
}

func TestOtherKindsAreLeftAlone(t *testing.T) {
	result, cfg := mustImport(t, readSample(t, "mixed.yaml"))
	kinds := map[string]Kind{}
	for _, set := range result.LeftAlone {
		kinds[set.Nodeset] = set.Kind
	}
	if diff := cmp.Diff(map[string]Kind{"pods": GKE, "mig": Dynamic, "v4": TPU}, kinds); diff != "" {
		t.Error(diff)
	}
	if len(cfg.Nodesets) != 1 || cfg.Nodesets[0].Name != "cpu" {
		t.Errorf("more than cpu is ours:\n%s", result.Config)
	}
}

func TestEverySpellingOfUnset(t *testing.T) {
	each := func(keys, spelling, separator string) string {
		return strings.Join(strings.Fields(keys), ": "+spelling+separator) + ": " + spelling + separator
	}
	want, _ := mustImport(t, small{}.String())
	for _, spelling := range []string{"null", "~", "", `""`, "{}", "[]", "{inner: null}"} {
		got, _ := mustImport(t, small{
			top: each("cloud_parameters endpoint_versions google_app_cred_path hybrid slurm_bin_dir nodeset_dyn nodeset_tpu "+
				"prolog_scripts slurm_backup_controller_name output_dir never_heard_of", spelling, "\n"),
			nodeset: each("nodeset_name node_count_static node_conf zone_policy_allow zone_policy_deny zone_target_shape enable_placement "+
				"placement_max_distance accelerator_topology reservation_name future_reservation maintenance_interval enable_maintenance_reservation "+
				"enable_opportunistic_maintenance dws_flex instance_properties instance_properties_json gke_nodepool never_heard_of", spelling, ", "),
			partition: each("partition_name partition_conf enable_job_exclusive partition_nodeset_dyn partition_nodeset_tpu", spelling, ", "),
		}.String())
		if diff := cmp.Diff(want, got, cmp.AllowUnexported(Loss{}), cmpopts.IgnoreFields(Result{}, "Notes")); diff != "" {
			t.Errorf("%q: %s", spelling, diff)
		}
	}
}

func TestSettings(t *testing.T) {
	const oneZone, twoZones = "zone_policy_allow: [us-east1-b], ", "zone_policy_allow: [us-east1-b, us-east1-c], "
	const exclusive = "enable_job_exclusive: true, "
	for _, c := range []struct {
		name        string
		in          small
		want, never string // lines of the config, and a word that none has
		lost        string
	}{
		{name: "placement by index", in: small{nodeset: "enable_placement: true"}, want: `placement.type = "compact"`, never: "scope"},
		{name: "placement by job", in: small{nodeset: "enable_placement: true", partition: exclusive}, want: `placement.scope = "job"|job_labels = true`},
		{name: "static nodes are placed by index", in: small{nodeset: "enable_placement: true, node_count_static: 1", partition: exclusive},
			want: "min_nodes = 1|max_nodes = 19", never: "scope"},
		{name: "exclusive undone", in: small{nodeset: "enable_placement: true", partition: exclusive + "partition_conf: {PowerDownOnIdle: 'NO'}"},
			never: "job_labels", lost: "nodeset.a.enable_placement"},
		{name: "a distance alone does nothing", in: small{nodeset: "placement_max_distance: 1"}, never: "placement"},
		{name: "slices", in: small{nodeset: "enable_placement: true, accelerator_topology: 1x72, placement_max_distance: 1", partition: exclusive},
			want: `placement.gpu_topology = "1x72"`, never: "scope"},
		{name: "a block", in: small{nodeset: oneZone + "reservation_name: projects/o/reservations/r/reservationBlocks/b"},
			want: `reservation = "projects/o/reservations/r/reservationBlocks/b"`},
		{name: "future", in: small{nodeset: "future_reservation: projects/o/zones/us-east1-b/futureReservations/f"}, lost: "nodeset.a.future_reservation"},
		{name: "balanced", in: small{nodeset: twoZones + "zone_target_shape: BALANCED"}, want: "spread_over_zones = true", lost: "nodeset.a.zone_target_shape"},
		{name: "balanced in one zone", in: small{nodeset: oneZone + "zone_target_shape: BALANCED"}, never: "spread"},
		{name: "spread and placed", in: small{nodeset: twoZones + "zone_target_shape: ANY, enable_placement: true"}, never: "spread", lost: "nodeset.a.zone_target_shape"},
		{name: "denied zones alone", in: small{nodeset: "zone_policy_deny: [us-east1-d]"}, lost: "nodeset.a.zone_policy_deny"},
		{name: "flex", in: small{nodeset: "dws_flex: {enabled: true, max_run_duration: 7200}, enable_placement: true, placement_max_distance: 2", partition: exclusive},
			want: `provisioning = "flex-start"|flex_start.run_duration = "7200s"|placement.max_distance = 2`},
		{name: "flex for as long as the job", in: small{nodeset: "dws_flex: {enabled: true, use_job_duration: true}"}, want: `flex_start.run_duration = "job"`},
		{name: "flex for static nodes", in: small{nodeset: "dws_flex: {enabled: true}, node_count_static: 2"}, want: `flex_start.run_duration = "604800s"`},
		{name: "flex turned off", in: small{nodeset: "dws_flex: {enabled: false, use_bulk_insert: true}"}, never: "flex"},
		{name: "what flex cannot do", in: small{nodeset: twoZones + "zone_target_shape: ANY, accelerator_topology: 1x72, " +
			"dws_flex: {enabled: true, max_run_duration: 30, use_bulk_insert: true, new: 1}"}, want: `flex_start.run_duration = "600s"`,
			lost: "nodeset.a.dws_flex.max_run_duration nodeset.a.dws_flex.use_bulk_insert nodeset.a.dws_flex.new nodeset.a.accelerator_topology nodeset.a.zone_target_shape"},
		{name: "no maintenance", want: `maintenance = "ignore"`},
		{name: "reserved maintenance", in: small{nodeset: "enable_maintenance_reservation: true"}, want: `maintenance = "reserve"`},
		{name: "early maintenance", in: small{nodeset: "enable_opportunistic_maintenance: true"}, want: `maintenance = "start-early"`},
		{name: "interval", in: small{nodeset: "maintenance_interval: PERIODIC"}, lost: "nodeset.a.maintenance_interval"},
		{name: "overrides", in: small{nodeset: "instance_properties: {machineType: c2-standard-8, labels: {team: ml, slurm_nodeset: a}, " +
			"minCpuPlatform: x, scheduling: {provisioningModel: SPOT, automaticRestart: false}}"},
			want: `machine_type = "c2-standard-8"|labels.team = "ml"|provisioning = "spot"`,
			lost: "nodeset.a.instance_properties.minCpuPlatform nodeset.a.instance_properties.scheduling.automaticRestart"},
		{name: "overrides as text", in: small{nodeset: `instance_properties_json: '{"labels":{"team":"ml"},"metadata":{"items":[{"key":"k","value":"s3cret"}]}}'`},
			want: `labels.team = "ml"`, never: "s3cret", lost: "nodeset.a.instance_properties_json.metadata"},
		{name: "Slurm's settings", in: small{nodeset: "node_conf: {State: CLOUD, Features: [x, y], weight: 7}", partition: "partition_conf: {Hidden: true, Default: 'yes'}"},
			want: `node_conf.Features = "x,y"|partition_conf.Hidden = "YES"|default = true|partition_conf.SuspendTime = "300"`, never: "weight = 1"},
		{name: "what the config refuses", in: small{nodeset: "node_conf: {State: FUTURE, RealMemry: 5, TmpDisk: 9}"},
			want: `node_conf.TmpDisk = "9"`, lost: "nodeset.a.node_conf.RealMemry nodeset.a.node_conf.State"},
		{name: "a partition with its own nodes", in: small{partition: "partition_conf: {Nodes: ALL}"}, want: "#   PartitionName=p Nodes=ALL", never: "[partition"},
		{name: "hybrid", in: small{top: "hybrid: true\ngoogle_app_cred_path: /etc/key.json\nslurm_bin_dir: bin"},
			want: `credentials_file = "/etc/key.json"`, lost: "slurm_bin_dir"},
		{name: "alpha", in: small{top: "endpoint_versions: {compute: alpha}"}, lost: "endpoint_versions.compute"},
		{name: "timeouts", in: small{top: "cloud_parameters: {resume_timeout: 65535, suspend_timeout: 0}"},
			want: `resume_timeout = "65533s"`, lost: "cloud_parameters.suspend_timeout"},
		{name: "no comma parameters", in: small{top: "cloud_parameters: {no_comma_params: true}"}, never: "enable_configless"},
		{name: "bulkInsert", in: small{top: "provisioning_engine: AUTO", nodeset: "provisioning_engine: BULK_INSERT, mig_name: left-over"}},
		{name: "a group", in: small{nodeset: "provisioning_engine: MIG, mig_name: hpc-a-mig-0, enable_placement: true"},
			want: "max_nodes = 18", never: "placement", lost: "nodeset.a.provisioning_engine"},
		{name: "a group by its name alone", in: small{nodeset: "mig_name: hpc-a-mig-0"}, lost: "nodeset.a.provisioning_engine"},
		{name: "groups for all", in: small{top: "provisioning_engine: MIG"}, lost: "nodeset.a.provisioning_engine"},
		{name: "groups for all but one", in: small{top: "provisioning_engine: MIG", nodeset: "provisioning_engine: BULK_INSERT"}},
		{name: "a group for each slice", in: small{nodeset: "provisioning_engine: MIG, accelerator_topology: 1x72, slice_size: 18, gpu_count: 4"},
			want: `placement.gpu_topology = "1x72"`, lost: "nodeset.a.provisioning_engine"},
		{name: "flex has groups anyway", in: small{nodeset: "provisioning_engine: MIG, dws_flex: {enabled: true}"}},
		{name: "a new engine", in: small{nodeset: "provisioning_engine: WARP"}, lost: "nodeset.a.provisioning_engine"},
		{name: "machine types by rank", in: small{nodeset: flexibility("{name: primary-default, rank: 0, machine_types: [n2-standard-8]}, " +
			"{name: b, rank: 10, machine_types: [c3-standard-8, n2d-standard-8]}, {name: c, rank: 2, machine_types: [n2d-standard-8]}")},
			want: `fallback = [{ machine_type = "n2d-standard-8" }, { machine_type = "c3-standard-8" }]`, never: "n2-standard-8"},
		{name: "machine types beside a reservation", in: small{nodeset: oneZone + "reservation_name: r, " + flexibility("{machine_types: [c3-standard-8]}")},
			never: "fallback =", lost: "nodeset.a.instance_flexibility_policy"},
		{name: "machine types in another shape", in: small{nodeset: "instance_flexibility_policy: {types: [c3-standard-8]}"},
			never: "fallback", lost: "nodeset.a.instance_flexibility_policy.types"},
		{name: "more than machine types", in: small{nodeset: flexibility("{machine_types: [c3-standard-8], disks: [1]}")},
			lost: "nodeset.a.instance_flexibility_policy.instance_selections.disks"},
		{name: "an early nodeset's network", in: small{nodeset: "enable_public_ip: false, network_tier: STANDARD"},
			want: `subnetwork = "regions/us-east1/subnetworks/s"`, never: "access_config"},
		{name: "a public address", in: small{nodeset: "enable_public_ip: true, network_tier: STANDARD"}, want: `access_config.network_tier = "standard"`},
		{name: "a tier that we lack", in: small{nodeset: "enable_public_ip: true, network_tier: FIXED_STANDARD"},
			want: "access_config = {}", lost: "nodeset.a.network_tier"},
		{name: "the template's inputs", in: small{nodeset: "machine_type: c2-standard-60, disk_size_gb: 50, enable_oslogin: true, metadata: {k: s3cret}"}, never: "s3cret"},
		{name: "plugins", in: small{top: "enable_slurm_gcp_plugins: {max_hops: {max_hops: 1}}"}, lost: "enable_slurm_gcp_plugins"},
		{name: "Google's universe", in: small{top: "universe_domain: googleapis.com"}},
		{name: "another universe", in: small{top: "universe_domain: example.com"}, lost: "universe_domain"},
		{name: "a circuit breaker", in: small{top: "capacity_circuit_breaker: {enabled: true, initial_cooldown_seconds: 120, max_cooldown_seconds: 900, probe_count: 1}"},
			want: `backoff = "120s"|max_backoff = "900s"`},
		{name: "unknown keys", in: small{top: "cloud_parameters: {new: s3cret}\nnew: true", nodeset: "new: [1]", partition: "new: {a: 1}"},
			never: "s3cret", lost: "nodeset.a.new partitions.p.new cloud_parameters.new new"},
	} {
		t.Run(c.name, func(t *testing.T) { expect(t, c.in, c.want, c.never, c.lost) })
	}
}

func flexibility(selections string) string {
	return "instance_flexibility_policy: {instance_selections: [" + selections + "]}"
}

func expect(t *testing.T, in small, want, never, wantLost string) {
	t.Helper()
	result, _ := mustImport(t, in.String())
	for line := range strings.SplitSeq(want, "|") {
		if !strings.Contains(result.Config, "\n"+line) {
			t.Errorf("no %q in\n%s", line, result.Config)
		}
	}
	if never != "" && strings.Contains(result.Config, never) {
		t.Errorf("%q is in\n%s", never, result.Config)
	}
	if got := lost(result); !slices.Equal(got, strings.Fields(wantLost)) {
		t.Errorf("lost %q, want %q", got, wantLost)
	}
}

func TestTheLastDefaultPartitionStands(t *testing.T) {
	const isDefault = "partition_conf: {Default: 'YES'}"
	_, cfg := mustImport(t, small{partition: isDefault + "}, q: {partition_nodeset: a, " + isDefault}.String())
	if cfg.Partitions[0].Default || !cfg.Partitions[1].Default {
		t.Errorf("got %+v and %+v", cfg.Partitions[0], cfg.Partitions[1])
	}
}

func TestAccept(t *testing.T) {
	result, _ := mustImport(t, small{top: "new: 1\nother: 1", nodeset: "new: 1", partition: "third: 1"}.String())
	if result.Accept("nodeset") || !result.Accept("new") || !result.Accept("partitions.p.third") || !slices.Equal(lost(result), []string{"other"}) {
		t.Errorf("still lost: %q", lost(result))
	}
	if result.AcceptAll(); len(lost(result)) > 0 {
		t.Errorf("still lost: %q", lost(result))
	}
}
