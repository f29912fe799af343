package gcesim

import "time"

// Options configures a Cloud. The zero value is a fast, unlimited, harsh one.
type Options struct {
	// Seed decides ids, operation names and every arbitrary choice.
	Seed uint64
	// RequestLatency passes half before a request takes effect and half after.
	RequestLatency time.Duration
	// How long operations run. Even at zero, the first reply says RUNNING.
	InsertDuration, DeleteDuration, OperationDuration time.Duration
	// ListLag is how long a new VM is missing from lists. Get finds it at once.
	ListLag time.Duration
	// ClockLead is how far the clock of its timestamps and Date headers is ahead of the caller's.
	ClockLead time.Duration
	// PageSize lowers the most items on a page from 500.
	PageSize int
	// OperationRetention is how long finished operations last; zero is an hour.
	OperationRetention time.Duration
	// AddressReleaseDelay is how long a deleted VM's addresses stay in use.
	// Zero is two seconds, and a negative value none.
	AddressReleaseDelay time.Duration
	// QueueInterval is how often a group that waits looks for capacity; zero is a second.
	QueueInterval time.Duration
	// RepairDuration is how long maintenance, or the repair of a reported host,
	// keeps a VM down; zero is ten minutes.
	RepairDuration time.Duration
	// Token, if set, is the bearer token that every request must carry.
	Token string

	Limits   Limits
	Shortage Shortage
	// OmitBulkCause leaves VM_MIN_COUNT_NOT_REACHED alone in a failed bulk
	// operation, so that only the per-VM operations tell the cause.
	OmitBulkCause bool
	// HideAIZones leaves zones such as us-south1-ai1b out of their region's list.
	HideAIZones bool
	// EagerResizes has a resize request make the VMs that fit, and delete them again if the rest do not follow.
	EagerResizes bool
	Lenient      Lenient

	// OnBoot is called when a VM becomes RUNNING, OnDeath when its guest stops,
	// and OnMutation when a request changes a VM. The three are called one at a
	// time, in order and outside the Cloud's lock, so they may use the Cloud.
	OnBoot, OnDeath func(VM)
	OnMutation      func(Mutation)
	// OnRequest is called as a request arrives, concurrently with others.
	OnRequest func(Request)
}

// Limits are per project and region. Each is off when zero.
type Limits struct {
	// Rate quotas refill at fixed minute boundaries.
	ReadsPerMinute, WritesPerMinute int
	// The most running operations of each kind.
	BulkInserts, Inserts, Deletes int
	// CreatingVMs is the most VMs in creation at once; Google allows 8,000.
	CreatingVMs int
}

// Shortage says how a bulkInsert fails when stock or quota is short of minCount.
type Shortage int

const (
	// ShortageRollsBack creates the VMs that fit, then deletes them.
	ShortageRollsBack Shortage = iota
	// ShortageInOperation fails the operation without attempting any VM.
	ShortageInOperation
	// ShortageInReply refuses the request itself.
	ShortageInReply
)

// Lenient switches to the gentler answer where Google's is not known.
type Lenient struct {
	FullPages            bool // no short or empty pages
	PatientWait          bool // wait returns only at DONE or after two minutes
	SortFilteredLists    bool // orderBy may accompany a filter
	BothOutageSigns      bool // an unreachable zone is in unreachables and has a warning
	QuietRollback        bool // VMs that are rolled back never boot
	HideFailedVMs        bool // a VM whose insert will fail is never visible
	ExplainEveryVM       bool // each name that a partial bulkInsert leaves out has a failed operation
	ChildRequestIDs      bool // per-VM operations carry the bulk call's clientOperationId
	RegionalNameCheck    bool // a regional bulkInsert sees existing names in all zones
	RetryFailedRequests  bool // the requestId of a failed operation starts a new one
	DeleteWhileCreating  bool // a VM in creation can be deleted
	HighEphemeralIPs     bool // ephemeral addresses come from the top of the subnet
	ReuseLeftoverDisks   bool // a boot disk left behind is attached again
	ForgetDeletedMembers bool // a group does not recreate a VM that was deleted behind its back
}

// Request describes a call as it arrives.
type Request struct {
	Time time.Time
	// Method is the API's name for the call, such as "instances.bulkInsert",
	// "regionInstances.bulkInsert" or "zoneOperations.wait".
	Method string
	// Zone is empty for a regional call, and Region too for a global one.
	Project, Region, Zone string
	// Names are the resources named, sorted. A VM's id is given as its name, if it exists.
	Names          []string
	RequestID      string
	Filter, Fields string
	Continues      bool // it asks for a further page
	// Write is whether the call is a mutation.
	Write bool
}

// Fault is what goes wrong with one request. The zero value is nothing.
type Fault struct {
	// Delay passes before the request takes effect.
	Delay time.Duration
	// Status refuses the request. Reason defaults to the usual one for it.
	Status int
	Reason string
	// Hang never answers, and Drop breaks the connection.
	Hang, Drop bool
	// AfterEffect lets the request take effect before Status, Hang or Drop.
	AfterEffect bool
	// OperationCode fails the request's operation, with "QUOTA_EXCEEDED" say.
	OperationCode string
	// OnlyVMs narrows OperationCode to these VMs of an insert or bulkInsert.
	OnlyVMs []string
	// Message replaces the text of the refusal or of the operation's error.
	Message string
}

// MutationKind is what a request did to a VM.
type MutationKind string

// The changes that the API can make to a VM.
const (
	MutationCreate       MutationKind = "create"
	MutationDelete       MutationKind = "delete"
	MutationSetLabels    MutationKind = "setLabels"
	MutationMaintain     MutationKind = "performMaintenance"
	MutationReportFaulty MutationKind = "reportHostAsFaulty"
)

// Mutation is a change to a VM, reported when the request is accepted. Failed
// inserts and the deletes of a rollback are not mutations.
type Mutation struct {
	Time      time.Time
	Kind      MutationKind
	RequestID string
	// VM is as the request found it; for a create, as it made it.
	VM VM
}
