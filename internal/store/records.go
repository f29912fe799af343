package store

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Reason is the one word that names why something is done. The same word goes
// in the log, the metric label, Slurm's Reason and the docs.
type Reason string

// Node is what must outlive a restart about one node.
type Node struct {
	Request *Request `json:"request,omitempty"`
	Boot    *Boot    `json:"boot,omitempty"`
	Admin   *Admin   `json:"admin,omitempty"`
	Notice  *Notice  `json:"notice,omitempty"`
	// Replace is the id of a VM whose replacement an administrator has ordered.
	Replace uint64 `json:"replace,omitempty,string"`
	// ReplaceAt is when.
	ReplaceAt slurm.Stamp `json:"replace_at,omitempty"`
	// Replacing is set while the node counts against a rollout's budget.
	Replacing bool `json:"replacing,omitempty"`
	// Summoned is set while Slurm powers the node up only for the sake of its slice.
	Summoned bool `json:"summoned,omitempty"`
	// Unlisted is set while it may have a VM that neither a list nor another record shows.
	Unlisted bool `json:"unlisted,omitempty"`
	// Withheld is set while a halted sync keeps back a repair that could end a job.
	Withheld bool `json:"withheld,omitempty"`
	// Halt is set, beside Replacing, if its new VM has not come up and none has since.
	Halt   *Halt   `json:"halt,omitempty"`
	Member *Member `json:"member,omitempty"`
	Work   *Work   `json:"work,omitempty"`
	// Drained is the reason of a drain that is ours, or Slurm's.
	Drained string `json:"drained,omitempty"`
}

// Halt is why a rollout has stopped.
type Halt struct {
	Spec string `json:"spec"` // the fingerprint that has failed
	Why  string `json:"why"`
}

// Work is a report of a node's host as faulty, or an early start of its maintenance.
type Work struct {
	gce.HostWork
	Stage WorkStage `json:"stage,omitempty"` // empty until the node is drained
	Sent  time.Time `json:"sent,omitzero"`
}

// WorkStage is how far Work has come.
type WorkStage string

// The stages.
const (
	WorkDrained WorkStage = "drained"
	WorkSent    WorkStage = "sent"
	WorkDone    WorkStage = "done"
)

// Begun reports whether Compute Engine may have been asked.
func (w Work) Begun() bool { return w.Stage == WorkSent || w.Stage == WorkDone }

// Taken reports whether it is known to have been.
func (w Work) Taken() bool { return w.Operation != nil || w.Stage == WorkDone }

// Notice is what jobs have yet to be told about a node that Slurm has given up.
type Notice struct {
	Reason Reason        `json:"reason"`
	Detail string        `json:"detail"`
	Jobs   []slurm.JobID `json:"jobs"`
}

// Member is a VM of an [instances.*] table: where it is, and so where the next
// of its name goes.
type Member struct {
	Zone      string    `json:"zone"`
	Address   string    `json:"address,omitempty"`
	RequestID string    `json:"request_id,omitempty"`    // of a create whose end is unknown
	Doomed    uint64    `json:"doomed,omitempty,string"` // the id of a VM whose delete has begun
	Made      time.Time `json:"made,omitzero"`
}

// Request is Slurm's latest word on a node, until it has been carried out.
type Request struct {
	Kind    inbox.Kind    `json:"kind"`
	At      time.Time     `json:"at"`
	Jobs    []slurm.JobID `json:"jobs,omitempty"`
	Missed  bool          `json:"missed,omitempty"`  // inferred from Slurm's state; no hook came
	Attempt string        `json:"attempt,omitempty"` // the requestId of the create that serves it
	Tries   int           `json:"tries,omitempty"`   // calls that have ended without serving it
	Tried   []string      `json:"tried,omitempty"`   // the zones of each rung that have failed it
	MayFit  bool          `json:"may_fit,omitempty"` // it has failed for more than a quota that is too small
	// PassedOver are jobs that did not fit, so that the node is tried for the
	// others. They still wait for it, and are to be told of its failure.
	PassedOver []slurm.JobID `json:"passed_over,omitempty"`
}

// Boot is the VM that serves a node.
type Boot struct {
	VM         gce.Ref       `json:"vm"`
	Nodeset    string        `json:"nodeset"`
	Spot       bool          `json:"spot,omitempty"`
	Asked      time.Time     `json:"asked,omitzero"`   // by Slurm
	Ordered    time.Time     `json:"ordered,omitzero"` // by us; zero for a VM that was taken over
	Since      time.Time     `json:"since"`
	Jobs       []slurm.JobID `json:"jobs,omitempty"` // those it was resumed for
	Registered bool          `json:"registered,omitempty"`
}

// Admin is a DOWN, DRAIN or FAIL that somebody else has set.
type Admin struct {
	State  slurm.Transition `json:"state"`
	Reason string           `json:"reason"`
	// Restore is set before we power the node down, which makes Slurm drop it.
	Restore bool `json:"restore,omitempty"`
	// Doomed is set while a power-down that they did not ask for waits to drop it.
	Doomed bool `json:"doomed,omitempty"`
	// OverDown says that it lies on top of a DOWN that is not theirs.
	OverDown bool `json:"over_down,omitempty"`
}

// Attempt is a create call, from before it is sent until its outcome is known.
type Attempt struct {
	gce.Order
	Nodeset   string         `json:"nodeset"`
	Job       slurm.JobID    `json:"job,omitempty"`      // set for an all-or-nothing call
	Rung      int            `json:"rung,omitempty"`     // 0 is the nodeset itself, 1 its first fallback
	Kind      *ledger.Kind   `json:"kind,omitempty"`     // what it buys, which the config may not say after a restart
	Policies  map[string]int `json:"policies,omitempty"` // how many VMs go in each
	InParts   bool           `json:"in_parts,omitempty"` // it takes several calls, so it has no one Operation
	Started   time.Time      `json:"started"`
	Operation *gce.Operation `json:"operation,omitempty"`
}

// Health is a nodeset's run of failures, and the rest that it has earned.
type Health struct {
	Failures   int           `json:"failures,omitempty"`    // creates, in a row
	FailedJobs []slurm.JobID `json:"failed_jobs,omitempty"` // the jobs among them
	Strikes    int           `json:"strikes,omitempty"`     // VMs in a row that did not register
	Rests      int           `json:"rests,omitempty"`       // in a row; each doubles the next
	Breaker    bool          `json:"breaker,omitempty"`     // the rest ends only when a VM registers
	Until      time.Time     `json:"until,omitzero"`        // the rest's end, or a breaker's next trial
	Cause      Reason        `json:"cause,omitempty"`
	Detail     string        `json:"detail,omitempty"`
	Drains     int           `json:"drains,omitempty"` // VMs in a row that Slurm itself has drained
	Stalls     []Stall       `json:"stalls,omitempty"` // the oldest first
}

// Stall is a job that last failed to start for want of one nodeset's VMs.
type Stall struct {
	Jobs   []slurm.JobID `json:"jobs"`             // several for a heterogeneous job
	Wasted int           `json:"wasted,omitempty"` // tries in which VMs ran for it in vain
	At     time.Time     `json:"at"`
}

// Event is one line of history.
type Event struct {
	At      time.Time     `json:"at"`
	Nodeset string        `json:"nodeset,omitempty"` // if it is about a whole one
	Nodes   string        `json:"nodes,omitempty"`   // a hostlist
	Jobs    []slurm.JobID `json:"jobs,omitempty"`
	// JobNodes says which of the Nodes were each job's, in a failure of several jobs.
	JobNodes map[slurm.JobID]string `json:"job_nodes,omitempty"`
	Reason   Reason                 `json:"reason"`
	Message  string                 `json:"message"`
	Console  string                 `json:"console,omitempty"`
	Failure  bool                   `json:"failure,omitempty"`
}

// State is all the records, or those of them that have changed. In a change, a
// nil value deletes its record.
type State struct {
	Nodes    map[string]*Node
	Attempts map[string]*Attempt // by requestId
	Health   map[string]*Health  // by nodeset
	Estate   *Estate             // nil if there is none, or no change
}

// NewState returns an empty State.
func NewState() State {
	return State{Nodes: map[string]*Node{}, Attempts: map[string]*Attempt{}, Health: map[string]*Health{}}
}
