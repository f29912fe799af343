package slurm

import "time"

// Base is the part of a node's state that is not a flag.
type Base string

// The base states. Others pass through as Slurm spells them.
const (
	Idle      Base = "IDLE"
	Allocated Base = "ALLOCATED"
	Mixed     Base = "MIXED"
	Down      Base = "DOWN"
	Future    Base = "FUTURE"
	Unknown   Base = "UNKNOWN"
)

// Flags is a set of node state flags.
type Flags uint32

// The flags that matter here; the parser drops the rest.
const (
	Cloud Flags = 1 << iota
	PoweredDown
	PowerUpRequested // POWER_UP
	PoweringUp
	PowerDownRequested // POWER_DOWN
	PoweringDown
	NotResponding
	Drain
	Fail
	Completing
	InvalidReg
	RebootRequested
	RebootIssued
	Dynamic // DYNAMIC_NORM or DYNAMIC_FUTURE
	Reserved
	Maintenance
)

// Stamp is a time in seconds since 1970, which takes no room beside a node's Flags.
type Stamp uint32

// StampOf returns a time's Stamp, which is 0 for the zero time.
func StampOf(t time.Time) Stamp { return Stamp(max(0, t.Unix())) }

// Time returns the stamp as a time.
func (s Stamp) Time() time.Time { return time.Unix(int64(s), 0) }

// Node is one line of "scontrol -o show nodes".
type Node struct {
	Name       string
	Base       Base
	Flags      Flags
	LastBusy   Stamp  // when its last job ended, or it came up
	Reason     string // without Slurm's [user@time]; it outlives the state it explained
	Addr       string
	Partitions []string
	BootTime   time.Time // zero if Slurm has none
	CPUs       int
	RealMemory int // MB
	Gres       string
	Cores      int32
	TmpDisk    uint32 // MB

	Joined   Stamp // when its slurmd started
	SpecCPUs int32 // that are kept from jobs

	Report string // what its own VM has put in its Comment

	InstanceType string
	Topology     string // as Describe or its NodeName line set it; a place in the topology file is not shown
}

// Has reports whether any of the flags is set.
func (n Node) Has(flags Flags) bool { return n.Flags&flags != 0 }

// Working reports whether a job has CPUs of the node. A suspended one has none, so this is not "in use".
func (n Node) Working() bool { return n.Base == Allocated || n.Base == Mixed || n.Has(Completing) }

// PowerPartition is the name of a partition that takes no jobs, and only gives our nodes a SuspendTime.
const PowerPartition = "slurm-gcpd"

// InAPartition reports whether the node is in one that takes jobs.
func (n Node) InAPartition() bool {
	return len(n.Partitions) > 1 || len(n.Partitions) == 1 && n.Partitions[0] != PowerPartition
}
