package toolkit

import (
	"path"
	"slices"
	"strings"
)

// The top-level keys that go on working without the scripts' hooks and timer:
// machines read them as they boot, or the controller did when it was set up.
const bootKeys = "accounting_storage_backup_host bucket_path cgroup_conf_tpl cloudsql_secret cluster_id compute_startup_scripts_timeout " +
	"controller_network_attachment controller_startup_scripts_timeout controller_state_disk disable_default_mounts enable_bigquery_load " +
	"enable_controller_load_balancer enable_slurm_auth hybrid install_dir login_groups login_network_storage login_startup_scripts_timeout " +
	"munge_mount network_storage ompi_version slurm_backup_controller_ip slurm_conf_tpl slurm_control_addr slurm_control_host " +
	"slurm_control_host_port slurm_key_mount slurm_scripts_dir slurmdbd_conf_tpl"

// The keys for the scripts' own logs.
const logKeys = "enable_debug_logging extra_logging_flags slurm_log_dir"

// longestTimeout is the most seconds that Slurm's 16 bits hold. The two values above it are special.
const longestTimeout = 65533

func (im *importer) convertCluster() {
	root := im.root
	root.skip(bootKeys + " " + logKeys)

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

	versions := im.table(root.get("endpoint_versions"))
	versions.skip("bq secret_manager storage tpu") // APIs that we never call
	if v := versions.get("compute"); !slices.Contains([]string{"", "v1", "beta"}, strings.ToLower(im.text(v))) {
		im.lose(v, "slurm-gcpd calls the v1 API, so whatever only %s offers is lost", quote(v.text))
	}
	im.loseUnknown(versions)
	if backup := root.get("slurm_backup_controller_name"); backup.isSet() {
		im.note(backup, "run slurm-gcpd with this config on %s too", quote(im.text(backup)))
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
