# To log in, a person needs OS Login, the tunnel to a VM, and the use of that VM's account. The
# first is given for the project, so that the controller and the nodes know their name too.
locals {
  people = setunion(var.users, var.admins)
  vms    = { login = google_compute_instance.login, controller = google_compute_instance.controller }
  logins = merge(
    { for member in local.people : "login ${member}" => { vm = "login", member = member } },
    { for member in var.admins : "controller ${member}" => { vm = "controller", member = member } },
  )
}

resource "google_project_iam_member" "person" {
  for_each = local.people

  project = var.project
  role    = "roles/compute.osLogin"
  member  = each.key
}

resource "google_service_account_iam_member" "person" {
  for_each = local.logins

  service_account_id = google_service_account.vm[each.value.vm].name
  role               = "roles/iam.serviceAccountUser"
  member             = each.value.member
}

resource "google_iap_tunnel_instance_iam_member" "person" {
  for_each = local.logins

  project  = var.project
  zone     = local.zone
  instance = local.vms[each.value.vm].name
  role     = "roles/iap.tunnelResourceAccessor"
  member   = each.value.member

  lifecycle {
    replace_triggered_by = [google_compute_instance.login.instance_id, google_compute_instance.controller.instance_id]
  }
}

resource "google_compute_instance_iam_member" "admin" {
  for_each = { for key, login in local.logins : key => login if contains(var.admins, login.member) }

  project       = var.project
  zone          = local.zone
  instance_name = local.vms[each.value.vm].name
  role          = "roles/compute.osAdminLogin"
  member        = each.value.member

  lifecycle {
    replace_triggered_by = [google_compute_instance.login.instance_id, google_compute_instance.controller.instance_id]
  }
}
