bucket_path: gs://slurm-hpc3f9a1/hpc-files
cgroup_conf_tpl: 'ConstrainCores=yes

  ConstrainRAMSpace=yes

  '
cloud_parameters:
  no_comma_params: false
  private_data: null
  prolog_flags: null
  resume_rate: null
  resume_timeout: 600
  scheduler_parameters: null
  slurmd_timeout: null
  suspend_rate: null
  suspend_timeout: null
  switch_type: null
  topology_param: null
  topology_plugin: null
  tree_width: 256
  unkillable_step_timeout: null
cloudsql_secret: null
cluster_id: 6f1c2a52-0b7e-4c1d-9a43-5d8e7b20c4aa
compute_startup_scripts_timeout: 300
controller_network_attachment: null
controller_startup_scripts_timeout: 300
controller_state_disk:
  device_name: hpc-controller-save
disable_default_mounts: false
enable_bigquery_load: false
enable_debug_logging: false
enable_slurm_auth: false
endpoint_versions:
  compute: beta
epilog_scripts: []
extra_logging_flags: {}
google_app_cred_path: null
hybrid: false
install_dir: null
login_groups:
  slurm-login:
    group_name: slurm-login
    network_storage: []
    startup_scripts_timeout: 300
munge_mount: null
network_storage:
- fs_type: nfs
  local_mount: /home
  mount_options: defaults,_netdev
  remote_mount: /nfsshare
  server_ip: 10.20.0.2
nodeset:
  batch:
    accelerator_topology: null
    dws_flex:
      enabled: false
      max_run_duration: 604800
      use_bulk_insert: false
      use_job_duration: false
    enable_maintenance_reservation: false
    enable_opportunistic_maintenance: false
    enable_placement: false
    future_reservation: ''
    instance_properties: null
    instance_properties_json: 'null'
    instance_template: https://www.googleapis.com/compute/beta/projects/my-project/global/instanceTemplates/hpc-compute-batch-20260611093012345600000002
    maintenance_interval: null
    network_storage: []
    node_conf: {}
    node_count_dynamic_max: 18
    node_count_static: 2
    nodeset_name: batch
    placement_max_distance: null
    reservation_name: ''
    subnetwork: https://www.googleapis.com/compute/v1/projects/my-project/regions/us-central1/subnetworks/hpc-primary
    zone_policy_allow:
    - us-central1-a
    - us-central1-b
    zone_policy_deny:
    - us-central1-c
    - us-central1-f
    zone_target_shape: ANY
  gpu:
    accelerator_topology: null
    dws_flex:
      enabled: false
      max_run_duration: 604800
      use_bulk_insert: false
      use_job_duration: false
    enable_maintenance_reservation: false
    enable_opportunistic_maintenance: false
    enable_placement: false
    future_reservation: ''
    instance_properties: null
    instance_properties_json: 'null'
    instance_template: https://www.googleapis.com/compute/beta/projects/my-project/regions/europe-west4/instanceTemplates/hpc-compute-gpu-20260611093012345600000003
    maintenance_interval: null
    network_storage:
    - fs_type: lustre
      local_mount: /scratch
      mount_options: defaults,_netdev
      remote_mount: /scratch
      server_ip: 10.20.1.2@tcp
    node_conf:
      MemSpecLimit: '8192'
      Weight: '50'
    node_count_dynamic_max: 0
    node_count_static: 4
    nodeset_name: gpu
    placement_max_distance: null
    reservation_name: projects/shared-capacity/reservations/a100-pool
    subnetwork: https://www.googleapis.com/compute/v1/projects/my-project/regions/europe-west4/subnetworks/hpc-europe
    zone_policy_allow:
    - europe-west4-a
    zone_policy_deny:
    - europe-west4-b
    - europe-west4-c
    zone_target_shape: ANY_SINGLE_ZONE
  mpi:
    accelerator_topology: null
    dws_flex:
      enabled: false
      max_run_duration: 604800
      use_bulk_insert: false
      use_job_duration: false
    enable_maintenance_reservation: false
    enable_opportunistic_maintenance: false
    enable_placement: true
    future_reservation: ''
    instance_properties: null
    instance_properties_json: 'null'
    instance_template: https://www.googleapis.com/compute/beta/projects/my-project/global/instanceTemplates/hpc-compute-mpi-20260611093012345600000001
    maintenance_interval: null
    network_storage: []
    node_conf: {}
    node_count_dynamic_max: 200
    node_count_static: 0
    nodeset_name: mpi
    placement_max_distance: 2
    reservation_name: ''
    subnetwork: https://www.googleapis.com/compute/v1/projects/my-project/regions/us-central1/subnetworks/hpc-primary
    zone_policy_allow:
    - us-central1-a
    zone_policy_deny:
    - us-central1-b
    - us-central1-c
    - us-central1-f
    zone_target_shape: ANY_SINGLE_ZONE
nodeset_dyn:
  burst:
    nodeset_feature: burst
    nodeset_name: burst
output_dir: null
partitions:
  batch:
    enable_job_exclusive: false
    partition_conf:
      Default: 'YES'
      ResumeTimeout: '300'
      SuspendTime: '900'
      SuspendTimeout: '120'
    partition_name: batch
    partition_nodeset:
    - batch
    partition_nodeset_dyn: []
    partition_nodeset_tpu: []
  burst:
    enable_job_exclusive: true
    partition_conf:
      Default: null
      ResumeTimeout: '300'
      SuspendTime: '300'
      SuspendTimeout: '120'
    partition_name: burst
    partition_nodeset: []
    partition_nodeset_dyn:
    - burst
    partition_nodeset_tpu: []
  gpu:
    enable_job_exclusive: false
    partition_conf:
      Default: null
      MaxTime: 2-00:00:00
      ResumeTimeout: '900'
      SuspendTime: INFINITE
      SuspendTimeout: '600'
    partition_name: gpu
    partition_nodeset:
    - gpu
    partition_nodeset_dyn: []
    partition_nodeset_tpu: []
  mpi:
    enable_job_exclusive: true
    partition_conf:
      Default: null
      ResumeTimeout: '300'
      SuspendTime: '300'
      SuspendTimeout: '120'
    partition_name: mpi
    partition_nodeset:
    - mpi
    partition_nodeset_dyn: []
    partition_nodeset_tpu: []
project: my-project
prolog_scripts:
- check_mounts_sh
slurm_bin_dir: /usr/local/bin
slurm_cluster_name: hpc
slurm_conf_tpl: 'ClusterName={name}

  MaxNodeCount=64000

  include cloud.conf

  '
slurm_control_addr: null
slurm_control_host: hpc-controller
slurm_control_host_port: 6820-6830
slurm_key_mount: null
slurm_log_dir: /var/log/slurm
slurmdbd_conf_tpl: 'DbdHost={control_host}

  '
task_epilog_scripts: []
task_prolog_scripts: []
