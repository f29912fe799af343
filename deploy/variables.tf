variable "project" {
  description = "The ID of a project with billing."
  type        = string
}

variable "region" {
  description = "Where the cluster is."
  type        = string
}

variable "cluster" {
  description = "Begins the name of everything. It cannot be changed later."
  type        = string
  default     = "hpc"

  validation {
    condition     = can(regex("^[a-z]([-a-z0-9]{0,17}[a-z0-9])?$", var.cluster))
    error_message = "Use at most 19 lower-case letters, digits and hyphens, beginning with a letter."
  }
}

variable "zone" {
  description = "The zone of the controller, its disks and the login VM; by default the region's first. Only the first apply reads it."
  type        = string
  default     = null
}

# Not an object type, which would drop a misspelt key without a word. slurm-gcpd names it.
variable "nodesets" {
  description = "By name: the keys of a [nodeset] table, and image, disk_gb, disk_type, gpus, setup_script, metadata_for_jobs."
  type        = any
  default     = { cpu = { machine_type = "n2-standard-2", max_nodes = 10 } }

  validation {
    condition     = try(length(keys(var.nodesets)) > 0 && alltrue([for set in values(var.nodesets) : length(set.machine_type) > 0]), false)
    error_message = "Give at least one nodeset, and each a machine_type, as in { cpu = { machine_type = \"n2-standard-2\", max_nodes = 10 } }."
  }
  validation {
    condition     = try(alltrue([for name in keys(var.nodesets) : can(regex("^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", name))]), true)
    error_message = "A nodeset's name is part of its VMs' names; use lower-case letters, digits and hyphens."
  }
  validation {
    condition = try(alltrue([
      for set in values(var.nodesets) : length(setintersection(keys(set), ["instance_template", "project", "region", "network", "subnetwork", "subnetwork_project"])) == 0
    ]), true)
    error_message = "The module makes each nodeset's template, on the cluster's subnetwork. Remove instance_template, project, region and the first interface's network."
  }
}

variable "partitions" {
  description = "By name: the keys of a [partition] table. By default, \"main\" has all the nodesets."
  type        = any
  default     = null
}

variable "config" {
  description = "Further tables of slurm-gcpd's config, as in { slurm = { suspend_time = \"10m\" } }."
  type        = any
  default     = {}

  validation {
    condition     = try(alltrue([for name, table in var.config : can(keys(table)) && !contains(["nodeset", "partition", "instances"], name)]), false)
    error_message = "Give tables such as slurm and daemon. Nodesets, partitions and the login VM have variables of their own."
  }
}

variable "slurm_conf" {
  description = "Further lines of slurm.conf, which win over the module's."
  type        = string
  default     = ""

  validation {
    condition     = alltrue([for line in regexall("(?im)^[ \\t]*SlurmctldParameters[ \\t]*=[^#\\n]*", var.slurm_conf) : strcontains(lower(line), "enable_configless")])
    error_message = "Your SlurmctldParameters replaces the module's, and nodes get their files by it. Add enable_configless to your line."
  }
}

variable "users" {
  description = "Who may log in to the login VM, as in \"user:NAME@DOMAIN\" or \"group:NAME@DOMAIN\"."
  type        = set(string)
  default     = []

  validation {
    condition     = alltrue([for member in var.users : can(regex("^(user|group|serviceAccount|domain|principal|principalSet):.+", member))])
    error_message = "Begin each with its kind, as in \"user:\" or \"group:\"."
  }
}

variable "admins" {
  description = "Who may log in to the login VM and the controller, and use sudo there. The project's owners always may."
  type        = set(string)
  default     = []

  validation {
    condition     = alltrue([for member in var.admins : can(regex("^(user|group|serviceAccount|domain|principal|principalSet):.+", member))])
    error_message = "Begin each with its kind, as in \"user:\" or \"group:\"."
  }
}

variable "subnetwork" {
  description = "One of your own that exists already, as projects/PROJECT/regions/REGION/subnetworks/NAME, with a way to the internet. By default the module makes one, with NAT."
  type        = string
  default     = null

  validation {
    condition     = var.subnetwork == null || can(regex("projects/[^/]+/regions/${var.region}/subnetworks/[^/]+$", var.subnetwork))
    error_message = "Write it as projects/PROJECT/regions/REGION/subnetworks/NAME, in the cluster's region."
  }
}

variable "address_range" {
  description = "The range of the subnetwork that the module makes."
  type        = string
  default     = "10.0.0.0/16"
}

variable "image" {
  description = "The image of all VMs. A nodeset's own must have the same release of Slurm."
  type        = string
  default     = "projects/debian-cloud/global/images/family/debian-13"
}

variable "controller_machine_type" {
  description = "The controller also serves /home. A change restarts it."
  type        = string
  default     = "e2-standard-4"
}

variable "login_machine_type" {
  description = "A change restarts the login VM, or replaces it if the series takes another kind of disk."
  type        = string
  default     = "e2-standard-2"
}

variable "home_gb" {
  description = "The size of the shared /home. It can only grow."
  type        = number
  default     = 100
}

variable "keep_home" {
  description = "Whether a snapshot of /home is left when its disk is destroyed."
  type        = bool
  default     = true
}

variable "mounts" {
  description = "Further file systems for the nodes and the login VM, by path. One for /home takes the controller's place."
  type        = map(object({ source = string, type = optional(string, "nfs"), options = optional(string, "nosuid,nodev") }))
  default     = {}

  validation {
    condition     = alltrue([for path, m in var.mounts : can(regex("^/\\S*[^/\\s] \\S+ \\S+ \\S+$", "${path} ${m.source} ${m.type} ${m.options}"))])
    error_message = "Each path is absolute, with no slash at its end, and no value holds a blank."
  }
}

variable "setup_script" {
  description = "A script that root runs at each boot of a node or the login VM, before it takes jobs. A nodeset's own takes its place."
  type        = string
  default     = ""

  validation {
    condition     = alltrue([for script in concat([var.setup_script], try([for set in values(var.nodesets) : try(set.setup_script, "")], [])) : script == "" || startswith(script, "#!")])
    error_message = "Give the script's text, as with file(), beginning with a line such as #!/bin/bash."
  }
}

variable "extra_permissions" {
  description = "For the controller's role, beyond what the nodesets need; \"slurm-gcpd check\" names any that are missing."
  type        = set(string)
  default     = []
}

variable "package" {
  description = "The path of slurm-gcpd's .deb. By default, the one that \"make package\" has built."
  type        = string
  default     = null
}
