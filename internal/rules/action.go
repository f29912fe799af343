package rules

import (
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Verb is a kind of action.
type Verb int

// The verbs.
const (
	Nothing Verb = iota
	Report       // only a person can help
	Suspect      // a rule matches, and must go on matching for a while

	// These gather evidence.
	AskSlurm
	Search   // read the node's VMs directly
	ReadSpec // read the nodeset's template

	// These change only our records.
	Fail       // begin a failure
	Settle     // drop a failure that is delivered or moot
	Spare      // drop a failure, and keep the VM
	Expect     // infer a resume
	Adopt      // let VMs[0] serve the resume
	Register   // note that VMs[0] is up in Slurm
	Keep       // hold VMs[0] for keep_failed
	Finish     // end the request
	Forget     // drop the record of a VM that is gone
	Restored   // note that the administrator's state stands
	Replaced   // free the node's place in a rollout's budget
	GiveUp     // roll back a resume that nothing waits for
	Drained    // note that the node is drained for work on its host
	Assess     // note how the VM has done with a job: well, or drained for Reason
	TakeNotice // note that the Spot VM is about to be taken back
	EndWork    // drop the record of that work

	// These change the world.
	Create
	Delete
	Relabel
	Tell      // give Jobs the failure
	Update    // send Steps to Slurm
	BeginWork // start the maintenance of VMs[0] early
	SendWork  // have Compute Engine work on the host, and wait for that
)

// Action is what to do next about one node.
type Action struct {
	Node   *fleet.Node
	Verb   Verb
	Reason fleet.Reason
	Detail string

	VMs    []fleet.VM
	Labels map[string]string // changes, for gce.Relabel
	Jobs   []slurm.JobID
	Steps  []slurm.Transition
	Addr   string         // the NodeAddr to give it, after any Steps
	Spared []slurm.JobRef // jobs that Steps are to requeue despite their --no-requeue
	Text   string         // the Reason to give Slurm with DOWN or DRAIN
	// Then is the record-keeping that follows a successful Update.
	Then Verb

	// Console, on a Delete or a Relabel, is why the end of the VM's console is worth keeping.
	Console fleet.Reason

	// OfSlice marks a Fail whose cause is another host of the slice.
	OfSlice bool
	// OnlyJobs narrows AskSlurm to the jobs, which cost far less to read than the nodes.
	OnlyJobs bool
	// Repair is set when Slurm did not ask for this. It needs a sync's approval.
	Repair bool
	// Alarming repairs count towards halting the sync: many at once suggest
	// that our picture is wrong, not the cluster.
	Alarming bool
	// Rollout is set on a replacement's first step, which needs room in a budget.
	Rollout bool
}
