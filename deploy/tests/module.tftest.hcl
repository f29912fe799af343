# These only plan, since an apply would call gcloud. test/deploy also applies them, with a stand-in for that.
mock_provider "google" {
  mock_data "google_compute_zones" {
    defaults = { names = ["us-central1-ai1a", "us-central1-b"] }
  }
  mock_data "google_compute_subnetwork" {
    defaults = { ip_cidr_range = "172.16.0.0/20", network = "projects/host/global/networks/site" }
  }
  mock_resource "google_service_account" {
    defaults = {
      email  = "someone@my-project.iam.gserviceaccount.com"
      member = "serviceAccount:someone@my-project.iam.gserviceaccount.com"
      name   = "projects/my-project/serviceAccounts/someone@my-project.iam.gserviceaccount.com"
    }
  }
  mock_resource "google_compute_address" {
    defaults = { address = "10.0.0.2" }
  }
  mock_resource "google_compute_instance_template" {
    defaults = { name = "hpc-template" }
  }
}

variables {
  project = "my-project"
  region  = "us-central1"
  package = "permissions.json" # any file will do
}

run "secure_by_default" {
  command = plan

  assert {
    condition = alltrue([for vm in [google_compute_instance.controller, google_compute_instance.login, google_compute_instance_template.nodes["cpu"]] :
    length(vm.network_interface[0].access_config) == 0 && vm.metadata["enable-oslogin"] == "TRUE"])
    error_message = "A VM has an external address, or lacks OS Login."
  }
  assert {
    condition     = google_compute_firewall.iap.source_ranges == toset(["35.235.240.0/20"]) && one(google_compute_firewall.iap.allow).ports == tolist(["22"])
    error_message = "More than IAP's SSH is let in."
  }
  assert {
    condition     = google_compute_firewall.within.priority < google_compute_firewall.others.priority && google_compute_firewall.others.priority < 1000
    error_message = "A site's usual rules would let other VMs reach the munge key."
  }
  assert {
    condition     = google_compute_instance_template.nodes["cpu"].metadata["slurm-metadata-for-jobs"] == "false"
    error_message = "Jobs reach the metadata server."
  }
  assert {
    condition     = strcontains(local.slurm_conf, "ProctrackType=proctrack/cgroup\nTaskPlugin=task/cgroup")
    error_message = "Jobs are not confined."
  }
  assert {
    condition     = google_compute_disk.home.create_snapshot_before_destroy
    error_message = "/home could be lost."
  }
}

run "people" {
  command = plan

  variables {
    users  = ["group:users@example.org"]
    admins = ["group:admins@example.org"]
  }

  assert {
    condition = alltrue([for grants in [google_iap_tunnel_instance_iam_member.person, google_service_account_iam_member.person] :
    keys(grants) == ["controller group:admins@example.org", "login group:admins@example.org", "login group:users@example.org"]])
    error_message = "A user reaches more than the login VM, or an administrator less than both."
  }
  assert {
    condition     = toset([for grant in google_compute_instance_iam_member.admin : grant.member]) == toset(var.admins)
    error_message = "A user has sudo."
  }
}

run "sites_own_network" {
  command = plan

  variables {
    subnetwork = "https://www.googleapis.com/compute/v1/projects/host/regions/us-central1/subnetworks/site"
    mounts     = { "/home" = { source = "172.16.9.2:/home" } }
  }

  assert {
    condition     = length(google_compute_network.own) + length(google_compute_router_nat.own) == 0
    error_message = "A network is made beside the site's."
  }
  assert {
    condition     = google_compute_firewall.others.project == "host" && google_compute_subnetwork_iam_member.daemon[0].subnetwork == "site"
    error_message = "The host project lacks the rules or the grant."
  }
  assert {
    condition     = local.fstab == "172.16.9.2:/home /home nfs nosuid,nodev,_netdev\n" && local.range == "172.16.0.0/20"
    error_message = "The site's /home or its range is not used."
  }
}

run "every_feature" {
  command = plan

  variables {
    slurm_conf = "MaxArraySize=5000"
    config     = { daemon = { sync_interval = "30s" }, slurm = { prolog = true } }
    partitions = { all = { nodesets = ["fixed", "flex", "held", "t4"], default = true }, "own.vms" = { nodesets = ["billed"], exclusive = true }, tpu = { nodesets = ["tpu"] } }
    nodesets = {
      fixed  = { machine_type = "n4-standard-2", static_ips = ["10.0.8.10-12"], reserve_ips = true, access_config = {}, min_nodes = null }
      billed = { machine_type = "c2-standard-60", max_nodes = 4, job_labels = true, placement = { type = "compact" }, maintenance = "start-early" }
      flex   = { machine_type = "a3-highgpu-8g", max_nodes = 2, fallback = [{ provisioning = "flex-start" }] }
      held   = { machine_type = "n2-standard-4", max_nodes = 2, zones = ["us-central1-a"], reservation = "mine", replace = { on_drain = ["NHC:*"] } }
      tpu    = { machine_type = "ct6e-standard-4t", max_nodes = 4, zones = ["us-central1-b"], provisioning = "spot", placement = { tpu_topology = "4x4" }, image = "projects/my-project/global/images/tpu" }
      t4     = { machine_type = "n1-standard-4", max_nodes = 1, gpus = { type = "nvidia-tesla-t4", count = 1 }, metadata = { text = "a: \"b\": <c>\\\n$${d} é" } }
    }
  }

  assert {
    condition = { for name, template in google_compute_instance_template.nodes : name => template.scheduling[0].on_host_maintenance } == {
      fixed = "MIGRATE", billed = "MIGRATE", flex = "TERMINATE", held = "MIGRATE", tpu = "TERMINATE", t4 = "TERMINATE"
    }
    error_message = "A VM with accelerators would be told to migrate, or another not to."
  }
  assert {
    condition     = local.templates["fixed"].disk_type == "hyperdisk-balanced" && local.templates["billed"].disk_type == "pd-balanced"
    error_message = "A series gets a disk that it does not take."
  }
  assert {
    condition     = [for name, template in local.templates : name if template.metadata_for_jobs] == ["tpu"]
    error_message = "The TPUs cannot find their slice, or other jobs have metadata."
  }
}

run "least" {
  command = plan
  module {
    source = "./examples/least"
  }
}

run "spot" {
  command = plan
  module {
    source = "./examples/spot"
  }
}

run "gpus" {
  command = plan
  module {
    source = "./examples/gpus"
  }
}
