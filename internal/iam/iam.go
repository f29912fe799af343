// Package iam is the one table of the permissions that slurm-gcpd needs. The check, the manual and the example role are made from it.
package iam

import (
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

// Use is something that calls for permissions.
type Use uint8

// The uses. Those before Tags make the least role.
const (
	VMs Use = iota
	Console
	Template
	NewDisk
	Subnet
	SubnetCheck
	Account

	Tags
	ExternalOnSubnet
	FixedExternal
	FixedInternal
	Network
	ExternalOnNetwork
	OwnImage
	OwnSnapshot
	OwnDisk
	SharedDisk
	DiskLabels
	JobLabels
	StaticIPs
	ReserveIPs
	Policy
	Placement
	Reservation
	Groups
	GroupsPerhaps
	SlicesPerhaps
	EarlyMaintenance

	ReportFaulty
	ClaimAddresses
	ToolkitGroups
	NetworkCheck
	GrantsCheck
	ActAs
)

// Row is one use.
type Row struct {
	With        string // what calls for it, in the manual's words
	Permissions []string
	// Without says what is lost if they are missing. It is empty if VMs cannot be made or deleted then.
	Without string
}

func row(with, names, without string) Row {
	r := Row{With: with, Permissions: strings.Fields(names), Without: without}
	for i, name := range r.Permissions {
		if strings.Count(name, ".") == 1 {
			r.Permissions[i] = "compute." + name
		}
	}
	return r
}

// Table returns each use's row.
func Table() []Row {
	const perhaps = "Google may refuse instance groups: its own tools grant this, and its reference does not ask for it"
	return []Row{
		VMs: row("", `instances.create instances.delete instances.get instances.list instances.setLabels instances.setMetadata
			machineTypes.get regions.get regionOperations.get regionOperations.list zoneOperations.get zoneOperations.list`, ""),
		Console:     row("", "instances.getSerialPortOutput", "explain cannot show why a VM did not boot"),
		Template:    row("", "instanceTemplates.get instanceTemplates.useReadOnly", ""),
		NewDisk:     row("", "disks.create", ""),
		Subnet:      row("", "subnetworks.use", ""),
		SubnetCheck: row("", "subnetworks.get", ""),
		Account:     row("", "instances.setServiceAccount", ""),

		Tags:              row("Network tags in the template", "instances.setTags", ""),
		ExternalOnSubnet:  row("An external address", "subnetworks.useExternalIp", ""),
		FixedExternal:     row("A fixed external address", "addresses.use", ""),
		FixedInternal:     row("A fixed internal address", "addresses.useInternal", "a VM cannot have a fixed address that is reserved"),
		Network:           row("A network and no subnetwork", "networks.use", ""),
		ExternalOnNetwork: row("That, and an external address", "networks.useExternalIp", ""),
		OwnImage:          row("An image of your own", "images.useReadOnly", ""),
		OwnSnapshot:       row("A snapshot of your own", "snapshots.useReadOnly", ""),
		OwnDisk:           row("An existing disk", "disks.use", ""),
		SharedDisk:        row("An existing disk that is only read", "disks.useReadOnly", ""),
		DiskLabels:        row("Labels on the template's disks", "disks.setLabels", ""),
		JobLabels:         row("`job_labels`", "disks.get disks.setLabels", ""),
		StaticIPs:         row("`static_ips`", "addresses.list addresses.useInternal", ""),
		ReserveIPs:        row("`reserve_ips`", "addresses.createInternal addresses.deleteInternal addresses.get", ""),
		Policy:            row("`placement`, or a placement policy in the template or a reservation", "resourcePolicies.use", ""),
		Placement:         row("`placement` that names no policy", "resourcePolicies.create resourcePolicies.delete resourcePolicies.get resourcePolicies.list", ""),
		Reservation:       row("`reservation`", "reservations.get", ""),
		Groups: row("Flex-start or TPU slices", `instanceGroupManagers.create instanceGroupManagers.delete instanceGroupManagers.get instanceGroupManagers.list
			instanceGroupManagers.update instanceGroups.delete instanceTemplates.create instanceTemplates.delete instanceTemplates.list resourcePolicies.get resourcePolicies.list`, ""),
		GroupsPerhaps:    row("Those, to be safe", "instanceGroupManagers.use", perhaps),
		SlicesPerhaps:    row("TPU slices, to be safe", "images.get instanceGroups.create", perhaps),
		EarlyMaintenance: row("`maintenance = \"start-early\"`", "instances.performMaintenance", ""),

		ReportFaulty:   row("`report-faulty`", "instances.update", ""),
		ClaimAddresses: row("`claim` of reserved addresses", "addresses.setLabels", ""),
		ToolkitGroups: row("Taking over Cluster Toolkit's instance groups",
			"instanceGroupManagers.delete instanceGroupManagers.get instanceGroupManagers.list instanceGroupManagers.update instanceGroups.delete", ""),
		NetworkCheck: row("`check` of a network that has no subnetwork named", "networks.get", ""),
		GrantsCheck:  row("`check` of grants on a single template or subnetwork", "instanceTemplates.list subnetworks.list", ""),
		ActAs:        row("A service account for the VMs; grant it on that account", "iam.serviceAccounts.actAs", ""),
	}
}

// Permissions returns those of some uses, sorted.
func Permissions(uses ...Use) (all []string) {
	table := Table()
	for _, use := range uses {
		all = append(all, table[use].Permissions...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// LeastRole returns the uses of a plain nodeset.
func LeastRole() (uses []Use) {
	for use := range Tags {
		uses = append(uses, use)
	}
	return uses
}

// Of returns the uses that follow from a table of the config, whatever its template has. set is nil for login VMs.
func Of(m *config.Machine, set *config.Nodeset) []Use {
	uses := []Use{VMs, Console}
	add := func(holds bool, use ...Use) {
		if holds {
			uses = append(uses, use...)
		}
	}
	add(len(m.StaticIPs) > 0, StaticIPs)
	add(m.ReserveIPs, ReserveIPs)
	add(m.Reservation != nil && m.Reservation.Project == m.Project, Reservation)
	if set == nil {
		return uses
	}
	add(set.JobLabels, JobLabels)
	add(set.Maintenance == config.StartEarly, EarlyMaintenance)
	add(m.Provisioning == config.FlexStart || set.SliceSize > 1, Groups, GroupsPerhaps)
	add(set.SliceSize > 1, SlicesPerhaps)
	add(set.Placement != nil, Policy)
	add(set.Placement != nil && set.Placement.Policy == "", Placement)
	return uses
}
