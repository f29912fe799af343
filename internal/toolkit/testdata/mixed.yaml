slurm_cluster_name: ml-prod
project: my-project
slurm_bin_dir: /usr/local/bin
cloud_parameters:
  private_data: [jobs, usage]
  resume_rate: 50
  suspend_rate: 0
  slurmd_timeout: null
  unkillable_step_timeout: null
  tree_width: null
  topology_param: null
task_epilog_scripts: [tidy_sh]
nodeset:
  cpu:
    nodeset_name: cpu
    node_count_dynamic_max: 8
    instance_template: projects/my-project/global/instanceTemplates/ml-prod-compute-cpu
    subnetwork: projects/my-project/regions/us-central1/subnetworks/ml
  pods:
    nodeset_name: pods
    gke_nodepool: a3-pool
    node_count_static: 2
    instance_template: projects/my-project/regions/us-central1/instanceTemplates/gke-ml-a3-pool
    subnetwork: projects/my-project/regions/us-central1/subnetworks/ml
  retired:
    nodeset_name: retired
    node_count_static: 0
    node_count_dynamic_max: 0
    instance_template: projects/my-project/global/instanceTemplates/ml-prod-compute-retired
nodeset_dyn:
  mig:
    nodeset_name: mig
    nodeset_feature: from-mig
nodeset_tpu:
  v4:
    nodeset_name: v4
    node_count_static: 1
    node_count_dynamic_max: 3
    node_conf: {CPUs: 240, Boards: 1, SocketsPerBoard: 2, CoresPerSocket: 60, ThreadsPerCore: 2, RealMemory: 400000}
    node_type: v4-8
    tf_version: 2.14.0
    zone: us-central2-b
    subnetwork: ml
    preserve_tpu: false
partitions:
  cpu:
    partition_name: cpu
    partition_nodeset: [cpu, retired]
  everything:
    partition_name: everything
    partition_nodeset: [cpu, pods]
    partition_conf: {AllowGroups: admins}
  mig:
    partition_name: mig
    partition_nodeset_dyn: [mig]
  old:
    partition_name: old
    partition_nodeset: [retired]
  tpu:
    partition_name: tpu
    enable_job_exclusive: true
    partition_nodeset_tpu: [v4]
    partition_conf: {ResumeTimeout: '600', SuspendTime: '900', SuspendTimeout: '240'}
