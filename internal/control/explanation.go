package control

import (
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// Explanation is why a job or some nodes are as they are.
type Explanation struct {
	Subject string `json:"subject"`
	// Answer gives the state, the cause and what happens next, in a few sentences.
	Answer string        `json:"answer"`
	Node   *NodeDetail   `json:"node,omitempty"`
	Groups []NodeGroup   `json:"nodes,omitempty"` // for more than one node
	Jobs   []JobDetail   `json:"jobs,omitempty"`  // the job, or its first tasks or parts, if Slurm knows it
	Events []store.Event `json:"events"`          // oldest first
	// Waiting is set for a job: the nodes that it waits for, by state.
	Waiting  map[State]string `json:"waiting_for,omitempty"`
	Cost     *JobCost         `json:"cost,omitempty"`
	Lives    []VMLife         `json:"vm_history,omitempty"` // a node's latest, the oldest first
	Problems []Problem        `json:"problems"`             // those that bear on it
	Next     []Step           `json:"next"`
	Advice   []string         `json:"advice"`
	Hidden   []string         `json:"hidden,omitempty"` // as in Status
}

// Step is something that will happen without anybody's doing.
type Step struct {
	What string    `json:"what"`
	At   time.Time `json:"at,omitzero"` // zero if it is under way, or depends on others
}

// JobDetail is what Slurm says of a job.
type JobDetail struct {
	Job      slurm.JobRef   `json:"job"`
	ID       slurm.JobID    `json:"id"`
	State    slurm.JobState `json:"state"`
	Reason   string         `json:"reason,omitempty"`
	Nodes    string         `json:"nodes,omitempty"` // a hostlist
	Restarts int            `json:"restarts"`
}

// NodeGroup is nodes that stand alike.
type NodeGroup struct {
	Nodes   string `json:"nodes"` // a hostlist
	Count   int    `json:"count"`
	Nodeset string `json:"nodeset,omitempty"`
	State   State  `json:"state"`
	Answer  string `json:"answer"` // for the first of them
}

// NodeDetail is what the daemon knows of a node.
type NodeDetail struct {
	Nodeset     string         `json:"nodeset,omitempty"`
	State       State          `json:"state"`
	SlurmState  string         `json:"slurm_state,omitempty"`
	SlurmReason string         `json:"slurm_reason,omitempty"`
	SlurmRead   time.Time      `json:"slurm_read,omitzero"` // when Slurm gave those two, and the jobs
	Jobs        []slurm.JobRef `json:"jobs,omitempty"`
	Waiting     string         `json:"waiting_on,omitempty"`
	VMs         []VMDetail     `json:"vms"`
}

// VMDetail is a VM that has a node's name.
type VMDetail struct {
	Zone        string `json:"zone"`
	ID          uint64 `json:"id,string"`
	Status      string `json:"status"`
	MachineType string `json:"machine_type"`
	IP          string `json:"ip"`
	Ours        bool   `json:"ours"`
	Held        bool   `json:"held"`
	Protected   bool   `json:"protected"`
}
