// Package instance says what a node's VM should be, and reads from a VM's
// labels whose it is.
package instance

import (
	"cmp"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

// The labels that mark a VM. The first three are Cluster Toolkit's too.
const (
	ClusterLabel = "slurm_cluster_name"
	RoleLabel    = "slurm_instance_role"
	NodesetLabel = "slurm_nodeset"
	SpecLabel    = "slurm_gcpd_spec"
	HoldLabel    = "slurm_gcpd_hold"
	GroupLabel   = "slurm_gcpd_group"
	ManagedLabel = "slurm_gcpd_labels" // says which labels we set

	ownPrefix   = "slurm_gcpd_"
	computeRole = "compute"
	loginRole   = "login"
)

// Cluster selects the VMs that carry a cluster's name.
func Cluster(cfg *config.Config) gce.Label { return gce.Label{Key: ClusterLabel, Value: cfg.Cluster} }

// VM is a VM with its marks read.
type VM struct {
	gce.Ref
	Status      gce.Status
	Created     time.Time
	MachineType string
	IP          string
	Policy      string
	Block       string
	SubBlock    string
	Nodeset     string
	Group       string // set for a VM of one of this cluster's [instances.*], past or present
	Labels      Labels
	Fingerprint Fingerprint
	MIG         gce.MIGName
	Outlook     *gce.Outlook
	FlexStart   bool
	Ours        bool // a node's VM of this cluster; never a group's
	Spot        bool
	Protected   bool
	Held        bool
	Listed      bool // a list has shown it
}

// Read interprets a VM's labels. The name alone proves nothing: the VM must
// carry this cluster's name, and either our fingerprint or a configured node's
// name. That leaves out dynamic nodes, which others create with the same labels.
func Read(cfg *config.Config, vm gce.Instance) VM {
	set, _ := cfg.NodesetOf(vm.Name)
	fingerprint := Fingerprint(vm.Labels[SpecLabel])
	role := vm.Labels[RoleLabel]
	inCluster := vm.Labels[ClusterLabel] == cfg.Cluster
	// A login VM that has lost its role label must not pass for an orphaned node.
	if role == "" && vm.Labels[GroupLabel] != "" {
		role = loginRole
	}
	group := ""
	if configured, _ := cfg.GroupOf(vm.Name); inCluster && role == loginRole && configured != nil {
		group = configured.Name
	} else if inCluster && role == loginRole && fingerprint != "" {
		group = cmp.Or(vm.Labels[GroupLabel], loginRole)
	}
	hold, held := vm.Labels[HoldLabel]
	return VM{
		Ref:         vm.Ref,
		Status:      vm.Status,
		Created:     vm.Created,
		MachineType: vm.MachineType,
		IP:          vm.IP,
		Policy:      vm.Policy,
		Block:       vm.Block,
		SubBlock:    vm.SubBlock,
		Nodeset:     vm.Labels[NodesetLabel],
		Group:       group,
		Labels:      labelsOf(vm.Labels),
		Fingerprint: fingerprint,
		MIG:         vm.MIG,
		Outlook:     vm.Outlook,
		FlexStart:   vm.FlexStart,
		Ours:        inCluster && (role == computeRole || role == "") && (fingerprint != "" || set != nil),
		Spot:        vm.Spot,
		Protected:   vm.Protected,
		Held:        held && hold != "false",
	}
}

// Deletable reports whether the VM is ours and nobody has asked to keep it.
func (vm VM) Deletable() bool { return vm.Ours && !vm.Held && !vm.Protected }

// Provisioning returns how the VM was bought.
func (vm VM) Provisioning() config.Provisioning { return gce.ProvisioningOf(vm.Spot, vm.FlexStart) }
