# Made up, with the keys and defaults of several Cluster Toolkit releases of late 2024.
project: demo-project
slurm_cluster_name: lab
cluster_id: 00000000-0000-4000-8000-000000000001
bucket_path: gs://lab-example-bucket/lab-files
cloudsql_secret: null
enable_bigquery_load: false
enable_debug_logging: false
extra_logging_flags: {}
disable_default_mounts: false
network_storage: []
munge_mount: null
controller_startup_scripts_timeout: 300
compute_startup_scripts_timeout: 300
prolog_scripts: []
epilog_scripts: []
hybrid: false
output_dir: null
install_dir: null
slurm_control_host: lab-controller
slurm_control_host_port: 6820-6830
slurm_control_addr: null
slurm_bin_dir: /usr/local/bin
slurm_log_dir: /var/log/slurm
google_app_cred_path: null
login_network_storage: []
login_startup_scripts_timeout: 300
slurm_conf_tpl: '# placeholder'
slurmdbd_conf_tpl: '# placeholder'
cgroup_conf_tpl: '# placeholder'
endpoint_versions: {compute: beta}
jobsubmit_lua_tpl: '-- placeholder'
enable_slurm_gcp_plugins: false
slurm_gcp_scripts_md5: bWFkZSB1cA==
controller_startup_scripts_md5: {lab-script: bWFkZSB1cA==}
compute_startup_scripts_md5: {lab-script: bWFkZSB1cA==}
nodeset_startup_scripts_md5: {lab-script: bWFkZSB1cA==}
login_startup_scripts_md5: {lab-script: bWFkZSB1cA==}
prolog_scripts_md5: {}
epilog_scripts_md5: {}
cloud_parameters:
  no_comma_params: false
  resume_rate: null
  resume_timeout: null
  suspend_rate: null
  suspend_timeout: null
  topology_plugin: null
  tree_width: null

nodeset:
  wide:
    nodeset_name: wide
    node_count_static: 0
    node_count_dynamic_max: 20
    node_conf: {}
    instance_template: https://www.googleapis.com/compute/beta/projects/demo-project/global/instanceTemplates/lab-compute-wide-20240101000000000000000001
    subnetwork: https://www.googleapis.com/compute/v1/projects/demo-project/regions/us-central1/subnetworks/lab-subnet
    zone_target_shape: ANY_SINGLE_ZONE
    zone_policy_allow: [us-central1-a]
    zone_policy_deny: [us-central1-b, us-central1-c, us-central1-f]
    enable_placement: true
    reservation_name: ''
    maintenance_interval: null
    enable_maintenance_reservation: false
    instance_properties: null
    instance_properties_json: 'null'
    network_storage: []
    dws_flex: {enabled: false, max_run_duration: 1209600, use_job_duration: false}
nodeset_dyn:
  burst: {nodeset_name: burst, nodeset_feature: burst}

partitions:
  batch:
    partition_name: batch
    partition_nodeset: [wide]
    partition_nodeset_dyn: []
    partition_nodeset_tpu: []
    enable_job_exclusive: true
    partition_conf: {Default: 'YES', ResumeTimeout: '300', SuspendTime: '300', SuspendTimeout: '120'}
  burst:
    partition_name: burst
    partition_nodeset: []
    partition_nodeset_dyn: [burst]
    partition_nodeset_tpu: []
    enable_job_exclusive: true
    partition_conf: {Default: null, ResumeTimeout: '300', SuspendTime: '300', SuspendTimeout: '120'}
