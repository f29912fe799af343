# CPU nodes, and a partition of L4 GPUs. The project needs quota for those.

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
    cpu = { machine_type = "n2-standard-4", max_nodes = 10 }
    l4 = {
      machine_type = "g2-standard-8"
      max_nodes    = 4
      disk_gb      = 100
      # This takes minutes at each boot. For real work, put the driver in an image, and name that in "image".
      setup_script = file("${path.module}/install-driver.sh")
      # For Cloud Storage: grant the module's jobs_account your buckets.
      metadata_for_jobs = true
    }
  }

  partitions = {
    cpu = { nodesets = ["cpu"], default = true }
    gpu = { nodesets = ["l4"] }
  }

  config = {
    slurm = { resume_timeout = "20m" }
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
