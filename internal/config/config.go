// Package config reads and validates slurm-gcpd's TOML file. A loaded Config
// is normalised, has its defaults filled in, and is never changed afterwards.
package config

import (
	"crypto/sha256"
	"net/netip"
	"time"
)

// Default locations.
const (
	DefaultPath     = "/etc/slurm-gcpd/config.toml"
	DefaultStateDir = "/var/lib/slurm-gcpd"
	DefaultSocket   = "/run/slurm-gcpd/control.sock"
	DefaultListen   = "127.0.0.1:10847"
)

// Config is a whole, valid configuration.
type Config struct {
	Path       string // the file it was read from
	Cluster    string
	Project    string
	Region     string
	Daemon     Daemon
	Slurm      Slurm
	Compute    Compute
	Cost       Cost
	Nodesets   []*Nodeset   // sorted by name
	Groups     []*Group     // sorted by name
	Partitions []*Partition // sorted by name

	digest  [sha256.Size]byte // of the file
	nodes   map[string]nodePosition
	members map[string]groupPosition
	claims  claims // only while the file is read
}

type nodePosition struct {
	set   *Nodeset
	index int
}

// NodesetOf returns the nodeset that defines a node and the node's position
// in it, or nil for a name that the config does not know.
func (c *Config) NodesetOf(node string) (*Nodeset, int) {
	p := c.nodes[node]
	return p.set, p.index
}

// Nodeset returns the nodeset of that name, or nil.
func (c *Config) Nodeset(name string) *Nodeset {
	for _, set := range c.Nodesets {
		if set.Name == name {
			return set
		}
	}
	return nil
}

// NodesIn returns the names in the nodeset or the group of that name, or nil. They are not to be changed.
func (c *Config) NodesIn(name string) []string {
	if set := c.Nodeset(name); set != nil {
		return set.Nodes
	}
	for _, group := range c.Groups {
		if group.Name == name {
			return group.Names
		}
	}
	return nil
}

// Partition returns the partition of that name, or nil.
func (c *Config) Partition(name string) *Partition {
	for _, p := range c.Partitions {
		if p.Name == name {
			return p
		}
	}
	return nil
}

// Daemon is the [daemon] table.
type Daemon struct {
	StateDir          string
	Socket            string
	Listen            string
	WebConfig         string // exporter-toolkit's file; empty is plain HTTP for anyone
	SyncInterval      time.Duration
	OrphanGrace       time.Duration
	MaxRepairsPerSync int           // deletes and DOWNs that one sync may decide on by itself
	Backoff           time.Duration // a nodeset's first rest
	MaxBackoff        time.Duration // its longest
}

// Slurm is the [slurm] table.
type Slurm struct {
	Conf       string // empty: $SLURM_CONF, then the usual places
	BinDir     string // empty: where scontrol is found
	HookDir    string // empty: beside the binary
	Prolog     bool   // render PrologSlurmctld
	Controller string // this host's SlurmctldHost name; empty: its host name
	// SharedPartitions are the site's Nodes=ALL partitions that are meant to hold our nodes.
	SharedPartitions []string

	// What slurm-conf renders. The daemon itself asks Slurm.
	ResumeTimeout  time.Duration
	SuspendTimeout time.Duration
	SuspendTime    time.Duration
	Explicit       Explicit
}

// Explicit says which keys the file itself sets. Those win over the site's
// slurm.conf; defaults do not.
type Explicit struct {
	ResumeTimeout, SuspendTimeout, SuspendTime, Prolog bool
}

// Compute is the [compute] table. A ceiling of zero is none.
type Compute struct {
	Endpoint              string
	CredentialsFile       string
	MaxWritesPerMinute    int
	MaxReadsPerMinute     int
	MaxRunningBulkInserts int
}

// Provisioning is how a VM is bought. The zero value leaves it to the template.
type Provisioning string

// The provisioning models.
const (
	Standard  Provisioning = "standard"
	Spot      Provisioning = "spot"
	FlexStart Provisioning = "flex-start"
)

// TemplateRef names an instance template.
type TemplateRef struct {
	Project string
	Region  string // empty for a global template
	Name    string
}

// String returns the template's partial URL.
func (t TemplateRef) String() string {
	scope := "global"
	if t.Region != "" {
		scope = "regions/" + t.Region
	}
	return "projects/" + t.Project + "/" + scope + "/instanceTemplates/" + t.Name
}

// Machine says where a VM goes and what it is made from.
type Machine struct {
	Project      string // the table's own, else the top level's
	Region       string // likewise
	Template     TemplateRef
	MachineType  string // a bare name; empty keeps the template's
	Provisioning Provisioning
	Reservation  *ReservationRef // nil leaves it to the template
	Labels       map[string]string
	Metadata     map[string]string
	// PreemptionNotice has Spot VMs told two minutes before they are taken back.
	PreemptionNotice bool

	NIC            NIC // the first interface
	AdditionalNICs []NIC
	StaticIPs      []netip.Addr // the nth VM has the nth; any beyond the last VM are spare
	ReserveIPs     bool

	ReplaceTrigger string
	Replace        Replace
}

// Nodeset is a [nodeset.NAME] table: Slurm nodes whose VMs are alike.
type Nodeset struct {
	Machine
	Name     string
	Nodes    []string // every node name, in order
	MinNodes int      // the first MinNodes of Nodes stay on
	Spares   Spares
	// KeepFailed is how long one VM that did not register is kept; 0 keeps none.
	KeepFailed time.Duration
	// SuspendTime is how long its nodes idle; 0 is as long as Slurm says.
	SuspendTime time.Duration

	Zones    []string // empty: the region's
	Features []string
	Weight   int       // 0: computed, smaller machines first
	NodeConf []Setting // sorted by key
	GresConf []Setting // for the nodeset's line in the gres file; sorted by key

	Placement       *Placement // nil: none
	Rungs           []Rung     // the nodeset itself, then its fallback entries
	SpreadOverZones bool       // a job's VMs need not share a zone
	JobLabels       bool       // VMs and disks carry their job's id, user and account

	// SliceSize is how many consecutive nodes form a TPU slice; 0 without a topology.
	SliceSize int
	Queueing  Queueing
	// BootLimit is how long a VM has to register where ResumeTimeout allows for a
	// queue; 0 leaves that to Slurm.
	BootLimit   time.Duration
	Maintenance OnMaintenance

	QueuingRungs int // how many rungs are flex-start
}

// OnMaintenance says what is done about announced host maintenance.
type OnMaintenance string

// The values of maintenance.
const (
	Reserve    OnMaintenance = "reserve"
	StartEarly OnMaintenance = "start-early" // and reserve
	Ignore     OnMaintenance = "ignore"
)

// Partition is a [partition.NAME] table.
type Partition struct {
	Name      string
	Nodesets  []string
	Default   bool
	Exclusive bool
	Conf      []Setting // sorted by key
}

// Setting is one Key=Value pair for slurm.conf.
type Setting struct {
	Key, Value string
}
