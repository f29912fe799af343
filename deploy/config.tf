locals {
  partitions = [var.partitions, { main = { nodesets = keys(var.nodesets), default = true } }][var.partitions == null ? 1 : 0]

  tables = concat(
    [{ heading = "# Written by OpenTofu. Change its variables, and not this file.", keys = { cluster = var.cluster, project = var.project, region = var.region } }],
    [for name, keys in var.config : { heading = "[${jsonencode(name)}]", keys = keys }],
    [for name, set in var.nodesets : {
      heading = "[nodeset.${name}]"
      keys = merge(
        { for key, value in set : key => value if !contains(local.template_keys, key) },
        { instance_template = google_compute_instance_template.nodes[name].name },
      )
    }],
    [for name, keys in local.partitions : { heading = "[partition.${jsonencode(name)}]", keys = keys }],
  )

  # JSON is TOML, but for the colons outside its strings.
  json_token = "\"(?:[^\"\\\\]|\\\\.)*\"|:|[^\":]+"
  config = join("\n", [for table in local.tables : join("", concat(["${table.heading}\n"], [
    for key, value in table.keys :
    "${can(regex("^[\\w-]+$", key)) ? key : jsonencode(key)} = ${join("", [for token in regexall(local.json_token, jsonencode(value)) : token == ":" ? " = " : token])}\n"
    if value != null
  ]))])

  slurm_conf = <<-END
    # Written by OpenTofu. Change its variable slurm_conf, and not this file.
    ClusterName=${var.cluster}
    SlurmctldHost=${local.controller_name}(${local.server})
    SlurmUser=slurm
    SlurmctldParameters=enable_configless
    StateSaveLocation=/srv/cluster/slurmctld
    SlurmdSpoolDir=/var/lib/slurm/slurmd
    MailProg=/bin/true
    SelectType=select/cons_tres
    SelectTypeParameters=CR_Core_Memory
    ProctrackType=proctrack/cgroup
    TaskPlugin=task/cgroup,task/affinity
    JobAcctGatherType=jobacct_gather/cgroup
    HealthCheckProgram=/usr/local/libexec/slurm-gcpd/health-check
    HealthCheckInterval=60
    ${var.slurm_conf}
    Include cloud.conf
  END
}
