locals {
  zone            = google_compute_disk.state.zone
  controller_name = "${var.cluster}-controller"
  controller_disk = can(regex(local.takes_persistent_disk, var.controller_machine_type)) ? "pd-balanced" : "hyperdisk-balanced"

  controller_settings = {
    startup-script     = join("\n", ["#!/bin/bash", file("${path.module}/../node/google.sh"), file("${path.module}/scripts/controller.sh")])
    slurm-conf         = local.slurm_conf
    slurm-gcpd-config  = local.config
    slurm-gcpd-package = "${google_storage_bucket_object.package.bucket}/${google_storage_bucket_object.package.name}"
    slurm-share-range  = local.range
  }
  revision = sha256(jsonencode(local.controller_settings))
}

resource "google_compute_address" "controller" {
  project      = var.project
  region       = var.region
  name         = local.controller_name
  address_type = "INTERNAL"
  subnetwork   = local.subnetwork
  depends_on   = [google_project_service.api]
}

# Slurm's state and files, the daemon's records and the munge key.
resource "google_compute_disk" "state" {
  project = var.project
  zone    = var.zone != null ? var.zone : [for zone in data.google_compute_zones.region.names : zone if can(regex("-[a-z]$", zone))][0]
  name    = "${var.cluster}-state"
  type    = local.controller_disk
  size    = 20

  # Either change would replace it with an empty one.
  lifecycle {
    ignore_changes = [zone, type]
  }
}

# A disk of its own, so that a full /home cannot stop slurmctld.
resource "google_compute_disk" "home" {
  project                        = var.project
  zone                           = local.zone
  name                           = "${var.cluster}-home"
  type                           = local.controller_disk
  size                           = var.home_gb
  create_snapshot_before_destroy = var.keep_home

  # So would a smaller size. remote.sh grows it.
  lifecycle {
    ignore_changes = [zone, type, size]
  }
}

resource "google_compute_instance" "controller" {
  project                   = var.project
  zone                      = local.zone
  name                      = local.controller_name
  machine_type              = var.controller_machine_type
  allow_stopping_for_update = true
  metadata                  = merge(local.controller_settings, { enable-oslogin = "TRUE", slurm-gcpd-revision = local.revision })

  boot_disk {
    initialize_params {
      image = var.image
      size  = 20
      type  = local.controller_disk
    }
  }

  attached_disk {
    source      = google_compute_disk.state.self_link
    device_name = "state"
  }

  attached_disk {
    source      = google_compute_disk.home.self_link
    device_name = "home"
  }

  network_interface {
    subnetwork = local.subnetwork
    network_ip = google_compute_address.controller.address
  }

  service_account {
    email  = google_service_account.vm["controller"].email
    scopes = ["cloud-platform"]
  }

  shielded_instance_config {
    enable_secure_boot = true
  }

  # All of this must also outlast the teardown.
  depends_on = [
    google_compute_firewall.within, google_compute_firewall.iap, google_compute_firewall.others, google_compute_router_nat.own,
    google_project_iam_member.daemon, google_service_account_iam_member.daemon, google_compute_subnetwork_iam_member.daemon, google_storage_bucket_iam_member.package,
  ]

  lifecycle {
    precondition {
      condition     = endswith(google_compute_disk.state.type, local.controller_disk)
      error_message = "The controller's disks are ${google_compute_disk.state.type}, which ${var.controller_machine_type} may not take. Choose a larger type of the series that it has."
    }
  }
}

# Apart from "applied", which a failure taints: a tainted resource is destroyed without its provisioner.
resource "terraform_data" "teardown" {
  input = {
    PROJECT    = var.project
    ZONE       = local.zone
    CONTROLLER = google_compute_instance.controller.name
    CLUSTER    = var.cluster
    ACCOUNTS   = join(" ", [for name in ["node", "jobs"] : google_service_account.vm[name].email])
  }

  provisioner "local-exec" {
    when        = destroy
    interpreter = ["bash", "${path.module}/scripts/remote.sh"]
    command     = "destroy"
    environment = self.input
  }
}

resource "terraform_data" "applied" {
  triggers_replace = [local.revision, google_compute_instance.controller.instance_id, var.home_gb]

  provisioner "local-exec" {
    interpreter = ["bash", "${path.module}/scripts/remote.sh"]
    command     = "apply"
    environment = merge(terraform_data.teardown.input, {
      REVISION = local.revision
      GROW_TO  = var.home_gb > google_compute_disk.home.size ? "${var.home_gb}GB" : ""
    })
  }

  lifecycle {
    precondition {
      condition     = var.home_gb >= google_compute_disk.home.size
      error_message = "/home has ${google_compute_disk.home.size} GB, and a disk cannot shrink. Set home_gb to at least that."
    }
  }
}
