mock_provider "google" {}

variables {
  project = "my-project"
  region  = "us-central1"
}

run "each_is_named" {
  command = plan

  variables {
    cluster      = "My_Cluster"
    nodesets     = { cpu = { machinetype = "n2-standard-2" } }
    config       = { nodeset = {} }
    slurm_conf   = "MaxArraySize=5000\nslurmctldparameters=enable_stepmgr # enable_configless"
    users        = ["someone@example.org"]
    admins       = ["someone@example.org"]
    subnetwork   = "projects/host/regions/europe-west4/subnetworks/site"
    mounts       = { "my data" = { source = "server:/data" } }
    setup_script = "setup.sh"
  }

  expect_failures = [var.cluster, var.nodesets, var.config, var.slurm_conf, var.users, var.admins, var.subnetwork, var.mounts]
}
