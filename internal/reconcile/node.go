// Package reconcile decides what to do about a node. It is a pure function of
// the config, what has been observed, and the time: an ordered table of named
// rules, of which the first that matches wins.
package reconcile

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const (
	// freshFor is how long a hook's word is acted on without asking Slurm.
	freshFor = 10 * time.Second
	// confirmedFor lets a direct read outlast the slowest read of Slurm that follows it.
	confirmedFor = 90 * time.Second
	// An answer that took longer than this may miss a node that has come up and got a job.
	lateAnswer = 5 * time.Second
)

// World is what holds for all nodes.
type World struct {
	Config *config.Config
	Now    time.Time
	// Watching is set while another master acts: only hooks are served.
	Watching bool
	Shadow   bool            // nothing that is decided takes effect
	Failing  bool            // some node is about to be failed
	Slurm    *slurm.Settings // nil until read
	Nodesets map[string]Nodeset
	Groups   map[string]Nodeset
}

// Nodeset is what is known of a nodeset, or of a group.
type Nodeset struct {
	Spec    *instance.Spec // nil until its template has been read
	Ready   bool           // its template and zones have been read
	Err     *gce.Error     // why the latest read failed
	ReadAt  time.Time      // when that read began
	Resting bool
	Proven  bool // a VM of Spec has registered
	Halted  bool // a rollout's new VM has not
}

// Node is all that is known of one node.
type Node struct {
	Name   string
	Set    *config.Nodeset // nil if the config does not know the node
	Group  *config.Group   // set instead for a VM of an [instances.*] table
	Index  int             // its position in either
	Static bool            // one of min_nodes
	Closed bool            // its slice is kept from new jobs
	store.Node

	// Slurm is set only straight after a read that began after the node's
	// last change. Everything that changes Slurm or deletes unasked needs it.
	Slurm *View

	VMs       []VM      // those with the node's name, ours or not
	Confirmed time.Time // when VMs was last proved complete by direct reads
	Unsure    bool      // a create that we cannot account for may have left a VM

	Checked       time.Time     // when Slurm last stood behind Request
	LacksJobData  bool          // Slurm could tell the zone, the policy or the labels for Request
	Swept         bool          // Request has had its search or its delete
	NotBefore     time.Time     // no new cloud call until then
	Setbacks      int           // cloud calls in a row that have failed
	Mishaps       int           // creates for Request that have failed inside Google
	LastError     *gce.Error    // what has kept Request waiting
	ResumeTimeout time.Duration // 0 until Slurm has been read
	Failure       *Failure
	Mute          *store.Boot // the one that did not register, from its failure until its VM has gone
	StaleReason   string      // a reason seen on the node while it explained nothing
	AdminLifted   bool        // Admin is gone, and only the DOWN beneath it remains
	Dismissed     bool        // the power-down that is requested is ours or PowerDownOnIdle's

	// What Slurm's answers have shown, for the turns that have none.
	OwnReason string      // of a DOWN or DRAIN of ours
	Nowhere   bool        // its NodeAddr leads nowhere
	Stranded  bool        // a job runs on it, and Slurm waits for its boot
	Released  bool        // Slurm has powered it down since it was last up
	Job       slurm.JobID // one that was seen running on it, until Assess

	Billing   Billing
	Suspicion Suspicion
	Approved  bool // a sync's guards have let a repair of this node through

	CloudBusy bool // a create, delete or search is running
	SlurmBusy bool // an update is running
}

// VM is a VM as remembered.
type VM struct {
	instance.VM
	Unlisted bool // the latest list lacked it, which proves nothing yet
	// Spent is set once the VM has run while Slurm had the node off or up.
	// Slurm accepts only a boot that is later than its resume call.
	Spent bool
	// HeldForSlice is set if it is Held only because another VM of its slice is.
	HeldForSlice bool
}

// Unread reports whether only our records speak of the VM so far.
func (vm VM) Unread() bool { return vm.Status == "" }

func (vm VM) alive() bool { return vm.Ours && !vm.Status.Halted() && vm.Status != gce.Repairing }

// View is Slurm's answer about a node.
type View struct {
	slurm.Node
	Known    bool          // Slurm has the node
	Age      time.Duration // since the read began
	JobsRead bool
	Jobs     []slurm.Job // those that hold the node
}

// Busy is the one definition of "in use". A node's state does not tell: a
// suspended job leaves it IDLE.
func (v *View) Busy() bool { return v.Working() || len(v.Jobs) > 0 }

// Started reports whether a job has begun on the node, and has not ended.
func (v *View) Started() bool { return slices.ContainsFunc(v.Jobs, slurm.Job.Started) }

// Booting reports whether Slurm waits for the node's slurmd.
func (v *View) Booting() bool { return v.Has(slurm.PoweringUp) }

// Off reports whether Slurm wants no VM for the node.
func (v *View) Off() bool { return !v.Booting() && v.Has(slurm.PoweredDown|slurm.PoweringDown) }

// Up reports whether Slurm believes that the node has a VM.
func (v *View) Up() bool { return v.Known && v.Base != slurm.Future && !v.Booting() && !v.Off() }

func (v *View) active() bool { return v.Booting() || v.Up() }

// rebooting reports whether "scontrol reboot" is under way. Its flags can stick
// to a node that has timed out while it booted.
func (v *View) rebooting() bool { return v.Has(slurm.RebootRequested|slurm.RebootIssued) && !v.Off() }

// leaving reports whether Slurm is about to call the suspend hook. It waits for a
// boot first, as when PowerDownOnIdle has marked a node whose job has gone.
func (v *View) leaving() bool { return v.Has(slurm.PowerDownRequested) && !v.Busy() && !v.Booting() }

// Failure is a verdict that Slurm has yet to hear.
type Failure struct {
	Reason Reason
	Detail string
	Jobs   []slurm.JobID // to be told, besides those on the node
	Told   []slurm.JobID
	// TellOnly is set when Slurm has already given the node up.
	TellOnly   bool
	JobsLostAt time.Time // when it did
	// Unborn is set when the node never came up, so that its jobs' other new
	// VMs are of no use.
	Unborn bool
	// Asked is when Slurm resumed an Unborn node.
	Asked time.Time
	// Delays are jobs that are to wait longer than Slurm would make them.
	Delays []Delay
	// Hold is a job that can never run, and must not come back by itself.
	Hold slurm.JobID
	// OfSlice is set if the cause is another host of its slice.
	OfSlice bool
	// Keeps is set if the node is sound, and fails only to keep this job from starting.
	Keeps slurm.JobID
}

// Delay is how long a job waits once it is requeued.
type Delay struct {
	Job slurm.JobID
	For time.Duration
}

// Text is what Slurm's Reason and the job's AdminComment say.
func (f *Failure) Text() string { return SlurmReason(f.Reason, f.Detail) }

// Suspicion is a rule that has matched in every sync since some time.
type Suspicion struct {
	Reason Reason
	Since  time.Time
}

// Resuming reports whether Slurm waits for a VM that we have yet to deliver.
func (n *Node) Resuming() bool { return n.Request != nil && n.Request.Kind == inbox.Resume }

// Suspending reports whether Slurm has asked for the node's VM to go.
func (n *Node) Suspending() bool { return n.Request != nil && n.Request.Kind != inbox.Resume }

// Pending reports whether the node has unfinished work.
func (n *Node) Pending() bool {
	return n.Request != nil || n.Failure != nil || n.Approved || n.Admin != nil && n.Admin.Restore ||
		n.Suspicion.Reason == MissedResume || n.Group != nil && len(n.VMs) == 0 || n.Work != nil && n.Work.Begun()
}

// Ours returns the node's VMs that are ours.
func (n *Node) Ours() []VM { return n.vms(func(vm VM) bool { return vm.Ours }) }

func (n *Node) vms(match func(VM) bool) []VM {
	var vms []VM
	for _, vm := range n.VMs {
		if match(vm) {
			vms = append(vms, vm)
		}
	}
	return vms
}

func (n *Node) has(match func(VM) bool) bool { return slices.ContainsFunc(n.VMs, match) }

func (n *Node) serves(vm VM) bool { return n.Boot != nil && n.Boot.VM == vm.Ref }

// Primary returns the VM that the node runs on, as far as we can tell.
func (n *Node) Primary() (VM, bool) {
	if len(n.VMs) == 1 && n.VMs[0].Ours {
		return n.VMs[0], true
	}
	for _, match := range []func(VM) bool{
		func(vm VM) bool { return vm.Ours && n.serves(vm) },
		VM.alive,
		func(vm VM) bool { return vm.Ours },
	} {
		if i := slices.IndexFunc(n.VMs, match); i >= 0 {
			return n.VMs[i], true
		}
	}
	return VM{}, false
}

// Obstacle returns a VM that holds the node's name and that we may not delete,
// with the reason.
func (n *Node) Obstacle() (VM, Reason) {
	for _, vm := range n.VMs {
		switch {
		case !vm.Ours:
			return vm, NameTaken
		case vm.Held:
			return vm, Held
		case vm.Protected:
			return vm, Protected
		}
	}
	return VM{}, ""
}

// mayHaveComeUp reports whether the node could be running a job that Slurm's
// answer is too old to show.
func (n *Node) mayHaveComeUp() bool {
	return n.Slurm.Age > lateAnswer && (n.Unsure || n.CloudBusy || n.has(VM.alive))
}

func (n *Node) confirmed(now time.Time) bool { return now.Sub(n.Confirmed) < confirmedFor }

func (n *Node) waited(now time.Time) bool { return now.Sub(n.Checked) >= freshFor }
