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
	ManagedLabel = gce.IdentityLabel // says whose the VM is, and which labels we set

	ownPrefix   = "slurm_gcpd_"
	computeRole = "compute"
	loginRole   = "login"
)

// Cluster selects the VMs that carry a cluster's name.
func Cluster(cfg *config.Config) gce.Label { return Named(cfg.Cluster) }

// Named selects the VMs that carry a name, which the cluster may no longer have.
func Named(cluster string) gce.Label { return gce.Label{Key: ClusterLabel, Value: cluster} }

// Standing says whose a VM, a policy, an address or an instance group is.
type Standing uint8

// The standings. Only what is Own may be changed; the last three are doubted.
const (
	Stranger Standing = iota
	Own
	Unmarked  // it has the cluster's name and no identity, and nothing shows that it is ours
	Foreign   // it has the cluster's name and another identity
	Undecided // it has the cluster's name, and Slurm has yet to say which identity is ours
)

// Doubted reports whether it is marked much as ours are, and is not known to be.
func (s Standing) Doubted() bool { return s > Own }

// Role is what a VM is to the cluster that has it. The zero value is a VM that no
// daemon looks after, such as a controller or a dynamic node.
type Role struct {
	Node  bool
	Group string
}

// VM is a VM with its marks read.
type VM struct {
	gce.Ref
	Status      gce.Status
	Created     time.Time
	Usage       gce.Usage
	MachineType string
	IP          string
	Policy      string
	Block       string
	SubBlock    string
	Cluster     string
	Identity    gce.Identity
	Order       string // that made it
	Role        Role
	Nodeset     string
	Group       string // set for a VM of one of this cluster's [instances.*], past or present
	Labels      Labels
	Fingerprint Fingerprint
	MIG         gce.MIGName
	Outlook     *gce.Outlook
	KeptUntil   Deadline // by keep_failed; it is not Held for that, since only the daemon knows the time
	Standing    Standing
	FlexStart   bool
	Ours        bool // a node's VM of this cluster; never a group's
	Spot        bool
	Protected   bool
	Held        bool
	EverListed  bool // a list has shown it
}

// Read interprets a VM's labels. It is nobody's until it has been Claimed. A
// node's VM must carry our fingerprint or a configured node's name. That leaves
// out dynamic nodes, which others create with the same labels.
func Read(cfg *config.Config, vm gce.Instance) VM {
	set, _ := cfg.NodesetOf(vm.Name)
	fingerprint := Fingerprint(vm.Labels[SpecLabel])
	identity, _ := gce.Unstamp(vm.Labels[ManagedLabel])
	role, stamped := vm.Labels[RoleLabel], fingerprint != "" || identity != ""
	// A login VM that has lost its role label must not pass for an orphaned node.
	if role == "" && vm.Labels[GroupLabel] != "" {
		role = loginRole
	}
	group := ""
	if configured, _ := cfg.GroupOf(vm.Name); role == loginRole && configured != nil {
		group = configured.Name
	} else if role == loginRole && stamped {
		group = cmp.Or(vm.Labels[GroupLabel], loginRole)
	}
	hold, held := vm.Labels[HoldLabel]
	until := deadlineIn(hold)
	return VM{
		Ref:         vm.Ref,
		Status:      vm.Status,
		Created:     vm.Created,
		Usage:       vm.Usage,
		MachineType: vm.MachineType,
		IP:          vm.IP,
		Policy:      vm.Policy,
		Block:       vm.Block,
		SubBlock:    vm.SubBlock,
		Nodeset:     vm.Labels[NodesetLabel],
		Cluster:     vm.Labels[ClusterLabel],
		Identity:    identity,
		Order:       gce.OrderOf(vm.RequestID),
		Role:        Role{Node: (role == computeRole || role == "") && (stamped || set != nil), Group: group},
		Labels:      labelsOf(vm.Labels),
		Fingerprint: fingerprint,
		MIG:         vm.MIG,
		Outlook:     vm.Outlook,
		FlexStart:   vm.FlexStart,
		Spot:        vm.Spot,
		Protected:   vm.Protected,
		Held:        held && hold != "false" && until == 0,
		KeptUntil:   until,
	}
}

// Claimed returns the VM as this cluster's own.
func (vm VM) Claimed() VM {
	vm.Standing, vm.Ours, vm.Group = Own, vm.Role.Node, vm.Role.Group
	return vm
}

// Deletable reports whether the VM is ours and nobody has asked to keep it.
func (vm VM) Deletable() bool { return vm.Ours && !vm.Held && !vm.Protected }

// Provisioning returns how the VM was bought.
func (vm VM) Provisioning() config.Provisioning { return gce.ProvisioningOf(vm.Spot, vm.FlexStart) }
