locals {
  # Newer series take only Hyperdisk.
  takes_persistent_disk = "^(e2|n1|n2|n2d|c2|c2d|c3|c3d|t2a|t2d|m1|m2|m3|h3|a2|g2|f1|g1|custom)-|^a3-(high|mega|edge)gpu"
  cannot_migrate        = "^(a2|a3|a4|a4x|g2|g4|h4d|ct5p|ct6e|tpu7x)-|-metal$"

  template_keys = ["image", "disk_gb", "disk_type", "gpus", "setup_script", "metadata_for_jobs"]
  templates = { for name, set in var.nodesets : name => {
    machine_type = set.machine_type
    image        = try(set.image, var.image)
    disk_gb      = try(set.disk_gb, 50)
    disk_type    = try(set.disk_type, can(regex(local.takes_persistent_disk, set.machine_type)) ? "pd-balanced" : "hyperdisk-balanced")
    gpus         = try([set.gpus], [])
    setup_script = try(set.setup_script, var.setup_script)
    # A TPU finds its slice through the metadata server.
    metadata_for_jobs = tobool(try(set.metadata_for_jobs, can(regex("^(ct[0-9]|tpu)", set.machine_type))))
  } }

  server = google_compute_address.controller.address
  mounts = merge({ "/home" = { source = "${local.server}:/home", type = "nfs", options = "nosuid,nodev" } }, var.mounts)
  fstab  = join("", [for path, m in local.mounts : "${m.source} ${path} ${m.type} ${m.options},_netdev\n"])
  joining = {
    enable-oslogin    = "TRUE"
    startup-script    = file("${path.module}/../examples/startup-script.sh")
    slurm-munge-share = "${local.server}:/srv/cluster/key"
  }
}

resource "google_compute_instance_template" "nodes" {
  for_each = local.templates

  project      = var.project
  region       = var.region
  name_prefix  = "${substr("${var.cluster}-${each.key}", 0, 36)}-"
  machine_type = each.value.machine_type
  metadata = merge(local.joining, {
    slurm-controller        = local.server
    slurm-mounts            = local.fstab
    slurm-setup-script      = each.value.setup_script
    slurm-metadata-for-jobs = tostring(each.value.metadata_for_jobs)
  })

  disk {
    boot         = true
    auto_delete  = true
    source_image = each.value.image
    disk_size_gb = each.value.disk_gb
    disk_type    = each.value.disk_type
  }

  network_interface {
    subnetwork = local.subnetwork
  }

  dynamic "guest_accelerator" {
    for_each = each.value.gpus
    content {
      type  = guest_accelerator.value.type
      count = guest_accelerator.value.count
    }
  }

  scheduling {
    on_host_maintenance = length(each.value.gpus) > 0 || can(regex(local.cannot_migrate, each.value.machine_type)) ? "TERMINATE" : "MIGRATE"
  }

  service_account {
    email  = google_service_account.vm[each.value.metadata_for_jobs ? "jobs" : "node"].email
    scopes = ["cloud-platform"]
  }

  # The daemon uses the old one until it has been given the new.
  lifecycle {
    create_before_destroy = true
  }
}
