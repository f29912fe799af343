package toolkit

import (
	"path"
	"slices"
	"strings"
)

// longestTimeout is the most seconds that Slurm's 16 bits hold. The two values above it are special.
const longestTimeout = 65533

func (im *importer) convertCluster() {
	root := im.root
	root.skip(bootKeys + " " + logKeys + " " + checksumKeys)
	hybrid := im.table(root.get("hybrid_conf"))
	for _, field := range hybrid.fields {
		if root.find(field.key) != nil { // the scripts copy it to the top, where we read it
			hybrid.skip(field.key)
		}
	}
	im.loseUnknown(hybrid)

	top := im.section(root)
	top.set("cluster", str(im.cluster), root.get("slurm_cluster_name"))
	top.set("project", str(im.text(root.get("project"))), root.get("project"))
	if !root.get("project").isSet() {
		im.fail(root.get("project"), "is missing; is this the controller's %s?", UsualPath)
	}
	if first := im.firstWithRegion(); first == nil {
		im.fail(root.get("nodeset"), "none gives a region, so there is nothing to take over; a nodeset needs a subnetwork link or zone_policy_allow")
	} else {
		im.region = first.region
		top.set("region", str(im.region), first.source)
	}

	slurm := im.section(root, "slurm")
	if dir := root.get("output_dir"); dir.isSet() && im.flag(root.get("hybrid")) {
		im.note(dir, "is not used; if slurm.conf is not in one of the usual places, set slurm.conf in the config")
	}
	im.carryPath(slurm, "bin_dir", root.get("slurm_bin_dir"))
	parameters := im.table(root.get("cloud_parameters"))
	for _, key := range []string{"resume_timeout", "suspend_timeout"} {
		if v := parameters.get(key); v.isSet() {
			slurm.set(key, seconds(min(im.number(v), longestTimeout)), v).optional = true
		}
	}
	im.carryPath(im.section(root, "compute"), "credentials_file", root.get("google_app_cred_path"))
	im.convertBreaker()
	im.convertAPI()

	if plugins := root.get("enable_slurm_gcp_plugins"); !plugins.isEmpty() {
		im.lose(plugins, "the scripts' plugins no longer run; in place of max_hops, set placement.max_distance in the config")
	}
	for _, group := range im.table(root.get("login_groups")).fields {
		group.skip(loginKeys)
		im.noteUnknown(group)
	}
	if backup := root.get("slurm_backup_controller_name"); backup.isSet() {
		im.note(backup, "run slurm-gcpd with this config on %s too", quote(im.text(backup)))
	}
}

// convertBreaker carries over how long a nodeset rests after a stockout.
func (im *importer) convertBreaker() {
	breaker := im.table(im.root.get("capacity_circuit_breaker"))
	first, longest, probes := breaker.get("initial_cooldown_seconds"), breaker.get("max_cooldown_seconds"), breaker.get("probe_count")
	if !im.flag(breaker.get("enabled")) {
		im.noteUnknown(breaker)
		return
	}
	daemon := im.section(breaker, "daemon")
	if first.isSet() {
		daemon.set("backoff", seconds(im.number(first)), first).optional = true
	}
	if longest.isSet() {
		daemon.set("max_backoff", seconds(im.number(longest)), longest).optional = true
	}
	if probes.isSet() {
		im.note(probes, "is not used: when a back-off ends, all of the nodeset's nodes can be asked for")
	}
	im.loseUnknown(breaker)
}

func (im *importer) convertAPI() {
	versions := im.table(im.root.get("endpoint_versions"))
	versions.skip("bq secret_manager storage tpu") // APIs that we never call
	if v := versions.get("compute"); !slices.Contains([]string{"", "v1", "beta"}, strings.ToLower(im.text(v))) {
		im.lose(v, "slurm-gcpd calls the v1 API, so whatever only %s offers is lost", quote(v.text))
	}
	im.loseUnknown(versions)
	if v := im.root.get("universe_domain"); !slices.Contains([]string{"", "googleapis.com"}, im.text(v)) {
		im.lose(v, "slurm-gcpd calls googleapis.com; see compute.endpoint in the config")
	}
}

// firstWithRegion prefers one of our nodesets.
func (im *importer) firstWithRegion() (first *nodeset) {
	for _, set := range im.nodesets {
		if set.region != "" && (first == nil || set.isOurs() && !first.isOurs()) {
			first = set
		}
	}
	return first
}

func (im *importer) carryPath(s *section, key string, v *value) {
	switch text := im.text(v); {
	case path.IsAbs(text):
		s.set(key, str(text), v)
	case text != "":
		im.lose(v, "is no absolute path, so the default is used; set %s.%s in the config", strings.Join(s.name, "."), key)
	}
}
