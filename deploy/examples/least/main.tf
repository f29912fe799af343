# The least cluster: a controller, a login VM, a shared home, and up to ten small nodes.

terraform {
  required_version = ">= 1.9"
}

variable "project" {
  description = "The ID of a project with billing."
  type        = string
}

variable "region" {
  description = "Where the cluster is."
  type        = string
  default     = "us-central1"
}

variable "package" {
  description = "The path of slurm-gcpd's .deb. By default, the one that \"make package\" has built."
  type        = string
  default     = null
}

module "cluster" {
  source  = "../.."
  project = var.project
  region  = var.region
  package = var.package

  nodesets = {
    cpu = { machine_type = "n2-standard-2", max_nodes = 10 }
  }
}

output "login" {
  description = "The command that logs in to the login VM."
  value       = module.cluster.login
}

output "controller" {
  description = "The command that logs in to the controller."
  value       = module.cluster.controller
}
