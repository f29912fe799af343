resource "google_project_service" "api" {
  for_each = toset(["cloudbilling", "cloudresourcemanager", "compute", "iam", "iap", "oslogin", "storage"])

  project            = var.project
  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false
}

data "google_compute_zones" "region" {
  project    = var.project
  region     = var.region
  depends_on = [google_project_service.api]
}

locals {
  built   = [for name in fileset("${path.module}/../dist", "slurm-gcpd_*_amd64.deb") : "${path.module}/../dist/${name}"]
  package = var.package != null ? var.package : try(one(local.built), null)
  digest  = try(filesha256(local.package), "")
}

# No archive has the package, so the controller gets it from here.
resource "google_storage_bucket" "package" {
  project                     = var.project
  name                        = "slurm-gcpd-${substr(sha256("${var.project}/${var.cluster}"), 0, 24)}"
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  force_destroy               = true
  depends_on                  = [google_project_service.api]

  lifecycle {
    precondition {
      condition     = local.digest != ""
      error_message = "There is no package to install. Run \"make package\" in slurm-gcpd's repository, or set the variable \"package\" to a .deb."
    }
  }
}

resource "google_storage_bucket_object" "package" {
  bucket = google_storage_bucket.package.name
  name   = "${local.digest}.deb"
  source = coalesce(local.package, "none")
}
