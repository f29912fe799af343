output "login" {
  description = "The command that logs in to the login VM."
  value       = "gcloud compute ssh ${google_compute_instance.login.name} --project=${var.project} --zone=${local.zone} --tunnel-through-iap"
}

output "controller" {
  description = "The command that logs in to the controller."
  value       = "gcloud compute ssh ${local.controller_name} --project=${var.project} --zone=${local.zone} --tunnel-through-iap"
}

output "jobs_account" {
  description = "The account of nodesets with metadata_for_jobs. Whatever you grant it, every job there has."
  value       = google_service_account.vm["jobs"].member
}

output "network" {
  description = "The network, for a file server of your own."
  value       = local.network
}
