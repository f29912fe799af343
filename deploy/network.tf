locals {
  own_network = var.subnetwork == null ? 1 : 0
  # Its project and its name.
  site_subnetwork = var.subnetwork == null ? [var.project, ""] : regex("projects/([^/]+)/regions/[^/]+/subnetworks/([^/]+)$", var.subnetwork)
  network_project = local.site_subnetwork[0]

  network    = one(concat(google_compute_network.own[*].self_link, data.google_compute_subnetwork.site[*].network))
  subnetwork = one(concat(google_compute_subnetwork.own[*].self_link, data.google_compute_subnetwork.site[*].self_link))
  range      = one(concat(google_compute_subnetwork.own[*].ip_cidr_range, data.google_compute_subnetwork.site[*].ip_cidr_range))
}

data "google_compute_subnetwork" "site" {
  count   = 1 - local.own_network
  project = local.network_project
  region  = var.region
  name    = local.site_subnetwork[1]
}

resource "google_compute_network" "own" {
  count                   = local.own_network
  project                 = var.project
  name                    = var.cluster
  auto_create_subnetworks = false
  depends_on              = [google_project_service.api]
}

resource "google_compute_subnetwork" "own" {
  count                    = local.own_network
  project                  = var.project
  region                   = var.region
  name                     = var.cluster
  network                  = google_compute_network.own[0].self_link
  ip_cidr_range            = var.address_range
  private_ip_google_access = true
}

resource "google_compute_router" "own" {
  count   = local.own_network
  project = var.project
  region  = var.region
  name    = var.cluster
  network = google_compute_network.own[0].self_link
}

resource "google_compute_router_nat" "own" {
  count                              = local.own_network
  project                            = var.project
  region                             = var.region
  name                               = var.cluster
  router                             = google_compute_router.own[0].name
  nat_ip_allocate_option             = "AUTO_ONLY"
  source_subnetwork_ip_ranges_to_nat = "ALL_SUBNETWORKS_ALL_IP_RANGES"

  # The usual 64 ports a VM are too few for a package manager.
  enable_dynamic_port_allocation      = true
  enable_endpoint_independent_mapping = false
}

# The rules go by account, and not by range: root on any VM that reaches the controller can fetch the munge key.
resource "google_compute_firewall" "within" {
  project                 = local.network_project
  name                    = "${var.cluster}-within"
  network                 = local.network
  priority                = 900
  source_service_accounts = local.accounts
  target_service_accounts = local.accounts

  allow {
    protocol = "all"
  }
}

resource "google_compute_firewall" "iap" {
  project                 = local.network_project
  name                    = "${var.cluster}-ssh-through-iap"
  network                 = local.network
  priority                = 900
  source_ranges           = ["35.235.240.0/20"]
  target_service_accounts = local.accounts

  allow {
    protocol = "tcp"
    ports    = ["22"]
  }
}

# A site's network often has rules that let all of it in, at the usual priority of 1000.
resource "google_compute_firewall" "others" {
  project                 = local.network_project
  name                    = "${var.cluster}-no-others"
  network                 = local.network
  priority                = 950
  source_ranges           = ["0.0.0.0/0"]
  target_service_accounts = local.accounts

  deny {
    protocol = "all"
  }
}
