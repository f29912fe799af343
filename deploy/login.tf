resource "google_compute_instance" "login" {
  project                   = var.project
  zone                      = local.zone
  name                      = "${var.cluster}-login"
  machine_type              = var.login_machine_type
  allow_stopping_for_update = true
  metadata = merge(local.joining, {
    slurm-role         = "login"
    slurm-mounts       = "${local.fstab}${local.server}:/srv/cluster/slurm /etc/slurm nfs ro,_netdev\n"
    slurm-setup-script = var.setup_script
  })

  boot_disk {
    initialize_params {
      image = var.image
      size  = 50
      type  = can(regex(local.takes_persistent_disk, var.login_machine_type)) ? "pd-balanced" : "hyperdisk-balanced"
    }
  }

  network_interface {
    subnetwork = local.subnetwork
  }

  service_account {
    email  = google_service_account.vm["login"].email
    scopes = ["cloud-platform"]
  }

  shielded_instance_config {
    enable_secure_boot = true
  }

  # It needs the munge key, and so a controller that has been set up.
  depends_on = [terraform_data.applied]
}
