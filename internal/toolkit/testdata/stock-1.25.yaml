# Made up, with the keys and defaults of slurm-gcp 6.1 and 6.2, which the first v6 modules of HPC Toolkit called.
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
cloud_parameters: {resume_rate: 0, resume_timeout: 300, suspend_rate: 0, suspend_timeout: 300}

nodeset:
  small:
    nodeset_name: small
    node_count_static: 1
    node_count_dynamic_max: 4
    node_conf: {}
    instance_template: https://www.googleapis.com/compute/beta/projects/demo-project/global/instanceTemplates/lab-compute-small-20240101000000000000000001
    subnetwork: https://www.googleapis.com/compute/v1/projects/demo-project/regions/us-central1/subnetworks/lab-subnet
    zone_target_shape: ANY_SINGLE_ZONE
    zone_policy_allow: [us-central1-a]
    zone_policy_deny: [us-central1-b, us-central1-c, us-central1-f]
    enable_placement: false
    enable_public_ip: false
    network_tier: STANDARD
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
    enable_public_ip: false
    network_tier: STANDARD
nodeset_dyn: {}
nodeset_tpu:
  chips:
    nodeset_name: chips
    node_count_static: 0
    node_count_dynamic_max: 4
    node_conf: {Boards: 1, CPUs: 96, CoresPerSocket: 24, RealMemory: 307200, Sockets: 2, ThreadsPerCore: 2}
    node_type: v2-8
    accelerator_config: {topology: '', version: ''}
    tf_version: 2.14.0
    docker_image: example.com/tpu:latest
    zone: us-central1-b
    network: ''
    subnetwork: lab-subnet
    enable_public_ip: true
    preemptible: false
    preserve_tpu: true
    data_disks: []
    service_account: {email: lab@example.com, scopes: ['https://www.googleapis.com/auth/cloud-platform']}

partitions:
  quick:
    partition_name: quick
    partition_nodeset: [small]
    partition_nodeset_dyn: []
    partition_nodeset_tpu: []
    enable_job_exclusive: false
    partition_conf: {Default: 'YES', ResumeTimeout: '300', SuspendTime: '300', SuspendTimeout: '120'}
    network_storage: []
  batch:
    partition_name: batch
    partition_nodeset: [wide]
    partition_nodeset_dyn: []
    partition_nodeset_tpu: []
    enable_job_exclusive: true
    partition_conf: {Default: null, ResumeTimeout: '300', SuspendTime: '300', SuspendTimeout: '120'}
    network_storage: []
  tpu:
    partition_name: tpu
    partition_nodeset: []
    partition_nodeset_dyn: []
    partition_nodeset_tpu: [chips]
    enable_job_exclusive: true
    partition_conf: {Default: null, ResumeTimeout: '600', SuspendTime: '300', SuspendTimeout: '240'}
    network_storage: []
