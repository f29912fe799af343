package slurmsim

import (
	"cmp"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Config is the simulator's slurm.conf. A zero value means Slurm's default, unless noted.
type Config struct {
	// Version chooses among the habits of 22.05, 24.11 and 26.05. The default is 24.11, whose
	// reasons linger longest.
	Version     slurm.Version
	ClusterName string   // default "sim"
	Controllers []string // primary first; default one, "localhost"
	Nodes       []NodeSpec
	// Partitions default to one, "all". Nodes may be "ALL". Of the times, nil means the global one.
	Partitions []slurm.Partition
	// Topologies names the trees of topology.yaml. Nodes can be moved in them, which scheduling ignores.
	Topologies []string

	ResumeTimeout    time.Duration // 60s
	SuspendTime      time.Duration // here 300s; slurm.Infinite for never
	SuspendTimeout   time.Duration // 30s
	SlurmdTimeout    time.Duration // 300s
	SlurmctldTimeout time.Duration // 120s: how long a backup waits before it takes over
	RequeueHold      time.Duration // 121s
	// JobStartTick is how often Slurm looks whether a job's nodes have booted: 30s.
	JobStartTick            time.Duration
	ResumeRate, SuspendRate int    // nodes a minute; here 0, no limit
	SuspendExcNodes         string // a hostlist
	IdleOnNodeSuspend       bool
	ReturnToService         int
	CloudDNS                bool // on 22.05, in place of cloud_reg_addrs: only scontrol changes a NodeAddr
	OmitPrivateData         bool // on 22.05 this hides cloud nodes that are off

	// ProgramDir is where "show config" says the hooks are: by default /usr/bin.
	ProgramDir string
	// Latency is how long each command takes; it has its effect half way.
	Latency time.Duration

	// OnHook stands for the three programs. Calls come in order, on a goroutine of their own.
	OnHook func(Hook)
	// OnCommand sees each command just before it is carried out; a script is one for each line.
	OnCommand func(Command)
	// OnJob sees each change in a job's life.
	OnJob func(JobEvent)
	// OnReboot stands for RebootProgram, and is called like OnHook.
	OnReboot func(node string)
	// OnLookUp is called like OnHook when a command of Run makes the controller look a cloud
	// node's name up. If that does not resolve, a real one answers nobody for ten seconds.
	OnLookUp func(node string)
	// Fault chooses what goes wrong with each command.
	Fault func(Command) Fault
}

// NodeSpec is a NodeName line.
type NodeSpec struct {
	Names      string // a hostlist
	CPUs       int    // default 1
	RealMemory int    // MB; default 1
	Gres       string
	// Static nodes are no cloud nodes, and begin with a running slurmd. As in Slurm, they are
	// suspended like any other unless SuspendExcNodes or their partition prevents it.
	Static  bool
	Dynamic bool
}

// HookKind says which of the power-saving programs is called.
type HookKind string

// The programs.
const (
	Resume     HookKind = "resume"
	Suspend    HookKind = "suspend"
	ResumeFail HookKind = "resume-fail"
)

// Hook is one call of a power-saving program.
type Hook struct {
	Kind       HookKind
	Controller string // the host it runs on
	Nodes      string // a hostlist
	ResumeFile []byte // for Resume only
}

func (c Config) withDefaults() Config {
	c.Version = cmp.Or(c.Version, slurm.Version{Major: 24, Minor: 11, Patch: 5})
	c.ClusterName = cmp.Or(c.ClusterName, "sim")
	c.ProgramDir = cmp.Or(c.ProgramDir, "/usr/bin")
	c.ResumeTimeout = cmp.Or(c.ResumeTimeout, time.Minute)
	c.SuspendTime = cmp.Or(c.SuspendTime, 300*time.Second)
	c.SuspendTimeout = cmp.Or(c.SuspendTimeout, 30*time.Second)
	c.SlurmdTimeout = cmp.Or(c.SlurmdTimeout, 300*time.Second)
	c.SlurmctldTimeout = cmp.Or(c.SlurmctldTimeout, 120*time.Second)
	c.RequeueHold = cmp.Or(c.RequeueHold, 121*time.Second)
	c.JobStartTick = cmp.Or(c.JobStartTick, 30*time.Second)
	if len(c.Controllers) == 0 {
		c.Controllers = []string{"localhost"}
	}
	if len(c.Partitions) == 0 {
		c.Partitions = []slurm.Partition{{Name: "all", Nodes: "ALL", Default: true}}
	}
	return c
}

// habits are the ways in which the releases differ.
type habits struct {
	// oldest is 22.05: its reasons replace or yield where later ones are appended.
	oldest bool
	// keepsReasons is 24.11, where not even state=resume clears a reason.
	keepsReasons bool
	// newest is 26.05, which knows that a node that is off cannot respond.
	newest bool
}

func habitsOf(v slurm.Version) habits {
	oldest, newest := !v.AtLeast(23, 2), v.AtLeast(26, 5)
	return habits{oldest: oldest, keepsReasons: !oldest && !newest, newest: newest}
}
