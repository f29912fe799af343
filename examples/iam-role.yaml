# The least that the daemon's account needs in the VMs' project, for a template
# like that of docs/own-controller.md. "slurm-gcpd check" names whatever more a
# config needs. The account must also be a user of the VMs' service account.
title: slurm-gcpd
description: Creates and deletes the VMs of Slurm's cloud nodes
stage: GA
includedPermissions:
  - compute.disks.create
  - compute.instanceTemplates.get
  - compute.instanceTemplates.useReadOnly
  - compute.instances.create
  - compute.instances.delete
  - compute.instances.get
  - compute.instances.getSerialPortOutput
  - compute.instances.list
  - compute.instances.setLabels
  - compute.instances.setMetadata
  - compute.instances.setServiceAccount
  - compute.machineTypes.get
  - compute.regionOperations.get
  - compute.regionOperations.list
  - compute.regions.get
  - compute.subnetworks.get
  - compute.subnetworks.use
  - compute.zoneOperations.get
  - compute.zoneOperations.list
