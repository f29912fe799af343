// Package control is the daemon's Unix socket: versioned HTTP with JSON bodies.
// Anyone may read what Slurm would show them; only root
// and the daemon's own user may change anything.
package control

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// Role says whether a daemon acts.
type Role string

// The roles. A daemon stands by while another host's slurmctld is in charge.
const (
	Starting Role = "starting"
	Active   Role = "active"
	Standby  Role = "standby"
)

// Status is what a daemon is doing.
type Status struct {
	Version  string          `json:"version"`
	Cluster  string          `json:"cluster"`
	Role     Role            `json:"role"`
	Started  time.Time       `json:"started"`
	Synced   bool            `json:"synced"`             // Slurm and the cloud have been read since it took charge
	LastSync time.Time       `json:"last_sync,omitzero"` // the last that read both sides whole
	Pending  Pending         `json:"pending"`
	Problems []Problem       `json:"problems"`
	Nodesets []NodesetStatus `json:"nodesets"`
	Groups   []GroupStatus   `json:"groups"`
	Cost     *Spending       `json:"cost,omitempty"`
	Failures []store.Event   `json:"recent_failures"`
	Hidden   []string        `json:"hidden,omitempty"` // from this caller, in the words of Slurm's PrivateData
}

// Problem is something that needs attention, under a stable name.
type Problem struct {
	Name   string    `json:"name"`
	Nodes  string    `json:"nodes,omitempty"` // a hostlist
	Detail string    `json:"detail"`
	Advice string    `json:"advice,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	// Blocking is set when it keeps the daemon from serving requests.
	Blocking bool `json:"blocking"`
	// Symptoms are what else is wrong for the same cause, and is not listed by itself.
	Symptoms []string `json:"symptoms,omitempty"`
	// Explains holds the reasons of the failures that it accounts for.
	Explains []store.Reason `json:"explains,omitempty"`
}

// State is where a node is in its cycle.
type State string

// The states.
const (
	Off      State = "off"
	Creating State = "creating"
	Booting  State = "booting"
	Up       State = "up"
	Draining State = "draining"
	Deleting State = "deleting"
	Down     State = "down"
)

// States returns the states in the order of a node's cycle.
func States() []State { return []State{Off, Creating, Booting, Up, Draining, Deleting, Down} }

// NodesetStatus counts a nodeset's nodes by state.
type NodesetStatus struct {
	Name        string        `json:"name"`
	Nodes       map[State]int `json:"nodes"`
	Paused      bool          `json:"paused"`
	Resting     bool          `json:"resting"`
	Breaker     bool          `json:"breaker_open"`
	MinNodes    int           `json:"min_nodes"`
	Spares      *Spares       `json:"spares,omitempty"`
	ReservesIPs bool          `json:"reserve_ips"`
	VMs         []Purchase    `json:"vms"`
	Rollout     Rollout       `json:"rollout"`
	Burst       Burst         `json:"burst,omitzero"`
	Resumes     Queue         `json:"resume_queue"`
	Suspends    Queue         `json:"suspend_queue"`
	Orphans     int           `json:"orphans"`          // nodes that are off and have a VM, which goes after its grace
	Queued      []QueuedOrder `json:"queued,omitempty"` // the oldest first
}

// QueuedOrder is VMs that wait in Compute Engine's queue for capacity.
type QueuedOrder struct {
	Nodes    string        `json:"nodes"` // a hostlist
	Count    int           `json:"count"`
	Jobs     []slurm.JobID `json:"jobs,omitempty"`
	Zone     string        `json:"zone"`
	Since    time.Time     `json:"since"`
	Obstacle string        `json:"obstacle,omitempty"` // in Google's words
}

// Queue is the requests of one kind that have yet to be carried out.
type Queue struct {
	Depth  int       `json:"depth"`
	Oldest time.Time `json:"oldest,omitzero"`
}

// Burst is how far a nodeset's resumes have come, counted from the last time that
// none was under way. It is zero while none is.
type Burst struct {
	Since  time.Time `json:"since"`
	Total  int       `json:"total"`
	Up     int       `json:"up"`
	Failed int       `json:"failed"`
}

// Purchase counts a nodeset's VMs of one kind.
type Purchase struct {
	MachineType  string `json:"machine_type"`
	Provisioning string `json:"provisioning"`
	Zone         string `json:"zone"`
	Count        int    `json:"count"`
}

// Rollout is how far the replacement of a nodeset's stale VMs has come.
type Rollout struct {
	Active      bool   `json:"active"`
	Stale       int    `json:"stale"` // VMs still to go
	Done        int    `json:"done"`  // nodes that are up on the current spec
	Total       int    `json:"total"` // those, the stale ones, and the ones in between
	Draining    int    `json:"draining"`
	Unavailable int    `json:"unavailable"` // nodes that count against the budget
	Budget      int    `json:"budget"`
	Halted      string `json:"halted,omitempty"`    // why
	SetAside    string `json:"set_aside,omitempty"` // a hostlist of the stale nodes that an administrator has drained or set DOWN
}

// GroupStatus counts the VMs of an [instances.*] table.
type GroupStatus struct {
	Name        string `json:"name"`
	Running     int    `json:"running"`
	Stopped     int    `json:"stopped"`
	Missing     int    `json:"missing"`
	Stale       int    `json:"stale"`
	ReservesIPs bool   `json:"reserve_ips"`
}

// Replace asks for VMs to be replaced.
type Replace struct {
	Nodes string `json:"nodes"` // a hostlist
}

// Overview is what the status page shows.
type Overview struct {
	Status
	Maps   []NodeMap     // one for each of Nodesets
	Events []store.Event // oldest first
	Days   []DaySpend
}

// NodeMap is the state of each of a nodeset's nodes.
type NodeMap struct {
	Names  []string // shared with the config, and so read-only
	States []State
}

// Hold asks for VMs to be kept, or let go.
type Hold struct {
	Nodes string `json:"nodes"` // a hostlist
	Keep  bool   `json:"keep"`
}

// Reset ends a nodeset's back-off, or a halted sync.
type Reset struct {
	Nodeset string `json:"nodeset,omitempty"`
	Sync    bool   `json:"sync,omitempty"`
}

// Outcome is what a command has done to some nodes, each a hostlist.
type Outcome struct {
	Changed   string `json:"changed"`
	Unchanged string `json:"unchanged"` // they were so already
	Skipped   string `json:"skipped"`   // they have no VM that stays
	// Waiting are those that an administrator's DOWN or DRAIN keeps from being replaced.
	Waiting string `json:"waiting,omitempty"`
	// Leaving are those of Changed whose VMs Slurm does not use, and that go after GraceSeconds.
	Leaving      string  `json:"leaving,omitempty"`
	GraceSeconds float64 `json:"grace_seconds,omitempty"`
}

// Ended is what a reset has ended, in words.
type Ended struct {
	Ended []string `json:"ended"`
}

// Reloaded names the sections of the config that a reload has changed.
type Reloaded struct {
	Changed []string `json:"changed"`
}

const (
	statusPath  = "/v1/status"
	explainPath = "/v1/explain"
	wakePath    = "/v1/wake"
	requestPath = "/v1/request"
	reloadPath  = "/v1/reload"
	holdPath    = "/v1/hold"
	replacePath = "/v1/replace"
	resetPath   = "/v1/reset"
)

type failure struct {
	Error string `json:"error"`
}
