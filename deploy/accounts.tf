# Only the controller's account is given any role.
resource "google_service_account" "vm" {
  for_each = {
    controller = "The controller, which makes and deletes the nodes' VMs"
    login      = "The login VM"
    node       = "Nodes whose jobs cannot reach the metadata server"
    jobs       = "Nodes whose jobs can use this account"
  }

  project      = var.project
  account_id   = "${var.cluster}-${each.key}"
  display_name = each.value
  depends_on   = [google_project_service.api]
}

locals {
  accounts   = [for account in google_service_account.vm : account.email]
  controller = google_service_account.vm["controller"].member

  sets  = [for set in values(var.nodesets) : set]
  rungs = flatten([for set in local.sets : [set, try(set.fallback, [])]])
  needs = {
    always            = true
    own_image         = anytrue([for template in local.templates : !startswith(template.image, "projects/debian-cloud/")])
    external          = anytrue([for set in local.sets : strcontains(jsonencode([try(set.access_config, []), try(set.additional_networks, [])]), "access_config") || can(keys(flatten([set.access_config])[0]))])
    static_ips        = anytrue([for set in local.sets : can(set.static_ips)])
    reserve_ips       = anytrue([for set in local.sets : try(tobool(set.reserve_ips), false)])
    job_labels        = anytrue([for set in local.sets : try(tobool(set.job_labels), false)])
    early_maintenance = anytrue([for set in local.sets : try(set.maintenance, "") == "start-early"])
    policy            = anytrue([for rung in local.rungs : can(rung.placement) || can(rung.reservation)])
    placement         = anytrue([for set in local.sets : can(set.placement) && !can(set.placement.policy)])
    reservation       = anytrue([for rung in local.rungs : can(rung.reservation)])
    groups            = anytrue([for rung in local.rungs : try(rung.provisioning, "") == "flex-start" || can(rung.placement.tpu_topology)])
    slices            = anytrue([for set in local.sets : can(set.placement.tpu_topology)])
  }
  permissions = jsondecode(file("${path.module}/permissions.json"))
  needed      = flatten([for use, needed in local.needs : local.permissions[use] if needed])

  # A nodeset's VMs, groups and addresses outlive its removal, and must still be deleted.
  role_title = "slurm-gcpd of ${var.cluster}"
  granted    = flatten([for role in data.google_project_iam_custom_roles.all.roles : role.permissions if role.title == local.role_title])
  kept       = setintersection(local.granted, flatten(values(local.permissions)))
}

data "google_project_iam_custom_roles" "all" {
  project    = var.project
  view       = "FULL"
  depends_on = [google_project_service.api]
}

# Google does not give out a deleted role's id again for weeks.
resource "terraform_data" "role" {}

resource "google_project_iam_custom_role" "daemon" {
  project     = var.project
  role_id     = "slurmGcpd_${replace(var.cluster, "-", "_")}_${substr(terraform_data.role.id, 0, 8)}"
  title       = local.role_title
  permissions = setunion(var.extra_permissions, local.needed, local.kept)
}

resource "google_project_iam_member" "daemon" {
  project = var.project
  role    = google_project_iam_custom_role.daemon.name
  member  = local.controller
}

resource "google_service_account_iam_member" "daemon" {
  for_each = toset(["node", "jobs"])

  service_account_id = google_service_account.vm[each.key].name
  role               = "roles/iam.serviceAccountUser"
  member             = local.controller
}

resource "google_compute_subnetwork_iam_member" "daemon" {
  count      = local.network_project == var.project ? 0 : 1
  project    = local.network_project
  region     = var.region
  subnetwork = local.site_subnetwork[1]
  role       = "roles/compute.networkUser"
  member     = local.controller
}

resource "google_storage_bucket_iam_member" "package" {
  bucket = google_storage_bucket.package.name
  role   = "roles/storage.objectViewer"
  member = local.controller
}
