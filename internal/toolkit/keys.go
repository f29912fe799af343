package toolkit

// The keys, of any release, that need nothing of us.
const (
	// Machines read these as they boot, or the controller did when it was set up.
	bootKeys = "accounting_storage_backup_host backup_controller_key_timeout bucket_path cgroup_conf_tpl cloudsql_secret cluster_id " +
		"compute_startup_scripts_timeout controller_network_attachment controller_startup_scripts_timeout controller_state_disk " +
		"disable_default_mounts enable_bigquery_load enable_controller_load_balancer enable_slurm_auth hybrid install_dir " +
		"jobsubmit_lua_tpl login_network_storage login_startup_scripts_timeout munge_mount network_storage ompi_version " +
		"slurm_backup_controller_ip slurm_conf_tpl slurm_control_addr slurm_control_host slurm_control_host_port slurm_key_mount " +
		"slurm_scripts_dir slurmdbd_conf_tpl"
	nodeBootKeys = "network_storage startup_script"
	loginKeys    = "group_name network_storage startup_scripts_timeout"

	// The scripts' own logs.
	logKeys = "enable_debug_logging extra_logging_flags slurm_log_dir"

	// These tell the scripts that a file in the bucket has changed.
	checksumKeys = "compute_startup_scripts_md5 controller_startup_scripts_md5 epilog_scripts_md5 login_startup_scripts_md5 " +
		"nodeset_startup_scripts_md5 prolog_scripts_md5 slurm_gcp_scripts_md5"

	// Terraform has put these into the nodeset's template, or worked them out from its machine type.
	templateKeys = "access_config additional_disks additional_networks advanced_machine_features bandwidth_tier can_ip_forward " +
		"confidential_instance_type disable_smt disk_auto_delete disk_encryption_key disk_encryption_key_service_account disk_labels " +
		"disk_resource_manager_tags disk_size_gb disk_storage_pool disk_type enable_confidential_vm enable_oslogin enable_shielded_vm " +
		"gpu gpu_count labels machine_type metadata min_cpu_platform on_host_maintenance preemptible region resource_manager_tags " +
		"service_account shielded_instance_config slice_size source_image source_image_family source_image_project spot " +
		"subnetwork_self_link tags termination_action"

	// The rest of the nodesets that are left alone.
	dynamicKeys = nodeBootKeys + " nodeset_feature"
	tpuKeys     = nodeBootKeys + " accelerator_config data_disks docker_image enable_public_ip network node_conf node_type preemptible " +
		"preserve_tpu project_id reserved runtime_version service_account tf_version"
)
