# Made up, with the keys and defaults of Cluster Toolkit v1.95.0's hpc-slurm example.
project: demo-project
slurm_cluster_name: lab
cluster_id: 00000000-0000-4000-8000-000000000001
bucket_path: gs://lab-example-bucket/lab-files
endpoint_versions: {compute: beta}

slurm_control_host: lab-controller
slurm_control_host_port: '6818'
slurm_control_addr: null
controller_network_attachment: null
controller_state_disk: {device_name: lab-controller-save}
slurm_backup_controller_name: null
slurm_backup_controller_ip: null
accounting_storage_backup_host: null
backup_controller_key_timeout: 300
controller_startup_scripts_timeout: 300
compute_startup_scripts_timeout: 300

hybrid: false
google_app_cred_path: null
install_dir: null
output_dir: null
slurm_bin_dir: /usr/local/bin
slurm_log_dir: /var/log/slurm

enable_slurm_auth: true
munge_mount: null
slurm_key_mount: null
cloudsql_secret: null
enable_bigquery_load: false
enable_debug_logging: false
extra_logging_flags: {}

disable_default_mounts: false
network_storage:
- {server_ip: 192.0.2.10, remote_mount: /share, local_mount: /home, fs_type: nfs, mount_options: 'defaults,_netdev'}

prolog_scripts: []
epilog_scripts: []
task_prolog_scripts: []
task_epilog_scripts: []
slurm_conf_tpl: '# placeholder'
slurmdbd_conf_tpl: '# placeholder'
cgroup_conf_tpl: '# placeholder'
cloud_parameters:
  no_comma_params: false
  private_data: null
  prolog_flags: null
  resume_rate: null
  resume_timeout: null
  scheduler_parameters: null
  slurmd_timeout: null
  suspend_rate: null
  suspend_timeout: null
  switch_type: null
  topology_param: null
  topology_plugin: null
  tree_width: null
  unkillable_step_timeout: null

nodeset:
  small:
    nodeset_name: small
    node_count_static: 0
    node_count_dynamic_max: 4
    node_conf: {}
    instance_template: https://www.googleapis.com/compute/v1/projects/demo-project/global/instanceTemplates/lab-compute-small-20260101000000000000000001
    subnetwork: https://www.googleapis.com/compute/v1/projects/demo-project/regions/us-central1/subnetworks/lab-subnet
    zone_target_shape: ANY_SINGLE_ZONE
    zone_policy_allow: [us-central1-a]
    zone_policy_deny: [us-central1-b, us-central1-c, us-central1-f]
    enable_placement: true
    placement_max_distance: null
    accelerator_topology: null
    reservation_name: ''
    future_reservation: ''
    dws_flex: {enabled: false, max_run_duration: 604800, use_bulk_insert: false, use_job_duration: false}
    maintenance_interval: null
    enable_maintenance_reservation: false
    enable_opportunistic_maintenance: false
    instance_properties: null
    instance_properties_json: 'null'
    network_storage: []
  wide:
    nodeset_name: wide
    node_count_static: 0
    node_count_dynamic_max: 20
    node_conf: {}
    instance_template: https://www.googleapis.com/compute/v1/projects/demo-project/global/instanceTemplates/lab-compute-wide-20260101000000000000000001
    subnetwork: https://www.googleapis.com/compute/v1/projects/demo-project/regions/us-central1/subnetworks/lab-subnet
    zone_target_shape: ANY_SINGLE_ZONE
    zone_policy_allow: [us-central1-a]
    zone_policy_deny: [us-central1-b, us-central1-c, us-central1-f]
    enable_placement: true
    placement_max_distance: null
    accelerator_topology: null
    reservation_name: ''
    future_reservation: ''
    dws_flex: {enabled: false, max_run_duration: 604800, use_bulk_insert: false, use_job_duration: false}
    maintenance_interval: null
    enable_maintenance_reservation: false
    enable_opportunistic_maintenance: false
    instance_properties: null
    instance_properties_json: 'null'
    network_storage: []
  dense:
    nodeset_name: dense
    node_count_static: 0
    node_count_dynamic_max: 20
    node_conf: {}
    instance_template: https://www.googleapis.com/compute/v1/projects/demo-project/global/instanceTemplates/lab-compute-dense-20260101000000000000000001
    subnetwork: https://www.googleapis.com/compute/v1/projects/demo-project/regions/us-central1/subnetworks/lab-subnet
    zone_target_shape: ANY_SINGLE_ZONE
    zone_policy_allow: [us-central1-a]
    zone_policy_deny: [us-central1-b, us-central1-c, us-central1-f]
    enable_placement: true
    placement_max_distance: null
    accelerator_topology: null
    reservation_name: ''
    future_reservation: ''
    dws_flex: {enabled: false, max_run_duration: 604800, use_bulk_insert: false, use_job_duration: false}
    maintenance_interval: null
    enable_maintenance_reservation: false
    enable_opportunistic_maintenance: false
    instance_properties: null
    instance_properties_json: 'null'
    network_storage: []

partitions:
  quick:
    partition_name: quick
    partition_nodeset: [small]
    partition_nodeset_dyn: []
    partition_nodeset_tpu: []
    enable_job_exclusive: false
    partition_conf: {Default: 'YES', ResumeTimeout: '300', SuspendTime: '300', SuspendTimeout: '120'}
  batch:
    partition_name: batch
    partition_nodeset: [wide]
    partition_nodeset_dyn: []
    partition_nodeset_tpu: []
    enable_job_exclusive: true
    partition_conf: {Default: null, ResumeTimeout: '300', SuspendTime: '300', SuspendTimeout: '120'}
  mpi:
    partition_name: mpi
    partition_nodeset: [dense]
    partition_nodeset_dyn: []
    partition_nodeset_tpu: []
    enable_job_exclusive: true
    partition_conf: {Default: null, ResumeTimeout: '300', SuspendTime: '300', SuspendTimeout: '120'}

login_groups:
  door:
    group_name: door
    network_storage: []
    startup_scripts_timeout: 300
