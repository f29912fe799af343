package fleet

import (
	"cmp"
	"slices"
	"time"
)

const (
	// hookLastsFor is how long a hook's word is acted on without asking Slurm.
	hookLastsFor = 10 * time.Second
	// searchLastsFor lets a search outlast the slowest read of Slurm that follows it.
	searchLastsFor = 90 * time.Second
	// ListCatchesUp is the time by which a list shows whatever a create has made.
	ListCatchesUp = 10 * time.Minute
	// Slurm subtracts an uptime from the time of day, both in whole seconds, so
	// a boot can seem this much earlier than it was.
	bootTimeError = 2 * time.Second
)

// Read numbers the reads of the outside. One speaks for a node only if it began after
// the node's last change.
type Read uint64

// BeginRead returns the number of a read that is about to start.
func (f *Fleet) BeginRead() Read {
	f.reads++
	return f.reads
}

// UnchangedSince reports whether a read still speaks for the node.
func (n *Node) UnchangedSince(read Read) bool { return n.evidence.changed < read }

// touch notes a change that reads in progress know nothing of.
func (n *Node) touch() {
	n.evidence.changed, n.fresh = n.fleet.reads, false
	n.fleet.changes++
	n.Review()
}

// Evidence is how well what we know of a node is founded.
type Evidence struct {
	SlurmAgreedAt time.Time // when Slurm last stood behind the request
	SearchedAt    time.Time // when direct reads last proved the list of VMs complete
	MayHaveVM     bool      // that we do not know of
	Precaution    bool      // that is said although no call of ours is unaccounted for
	Swept         bool      // a suspend has had its search or its delete
	LacksJobData  bool      // Slurm could tell the zone, the policy or the labels for a resume
	Approved      bool      // a sync's guards have let a repair through
	Suspicion     Suspicion

	searchBegan time.Time
	searchTook  time.Duration // its first read is that much older than SearchedAt
	changed     Read
}

// Suspicion is a rule that has matched in every sync since some time.
type Suspicion struct {
	Reason Reason
	Since  time.Time
}

// Evidence returns the node's.
func (n *Node) Evidence() Evidence { return n.evidence }

// Searched reports whether direct reads have lately shown all the node's VMs.
func (n *Node) Searched() bool { return n.fleet.Now.Sub(n.evidence.SearchedAt) < searchLastsFor }

// BootedSinceSearch reports whether Slurm has the node up on a boot that the last search could not see.
func (n *Node) BootedSinceSearch() bool {
	return n.view.Up() && n.view.BootTime.After(n.evidence.SearchedAt.Add(-n.evidence.searchTook-bootTimeError))
}

// ReportedBoot reports whether the latest boot that Slurm has heard of is this VM's.
func (n *Node) ReportedBoot(vm VM) bool {
	return n.view.BootTime.After(n.born(vm).Add(-bootTimeError))
}

func (n *Node) born(vm VM) time.Time {
	if n.Serves(vm) {
		return cmp.Or(n.record.Boot.Ordered, vm.Created) // on Slurm's own clock
	}
	return vm.Created
}

// HasWaited reports whether the request is too old to act on without asking Slurm.
func (n *Node) HasWaited() bool { return n.fleet.Now.Sub(n.evidence.SlurmAgreedAt) >= hookLastsFor }

// Unaccounted notes that a call of ours may have made a VM.
func (n *Node) Unaccounted() { n.evidence.MayHaveVM, n.evidence.Precaution = true, false }

// ListedWhole follows a listing of every zone. Without a nodeset, no search would settle
// whether the node has a VM.
func (n *Node) ListedWhole(read Read) {
	quiet := min(n.fleet.Now.Sub(n.hooks.latest), n.fleet.Now.Sub(n.fleet.Listening)) > ListCatchesUp
	if n.Set == nil && n.UnchangedSince(read) && !n.CloudBusy() && quiet {
		n.evidence.MayHaveVM = false
	}
}

// Suspect notes that a rule matches, unless it did before. No reason ends the suspicion.
func (n *Node) Suspect(reason Reason) {
	if n.evidence.Suspicion.Reason != reason {
		n.evidence.Suspicion = Suspicion{Reason: reason, Since: n.fleet.Now}
	}
}

// Approve says whether a sync's guards have let a repair through.
func (n *Node) Approve(approved bool) { n.evidence.Approved = approved }

// Withheld reports whether a halted sync keeps back a repair that could end a job.
func (n *Node) Withheld() bool { return n.record.Withheld }

// Withhold sets that.
func (n *Node) Withhold(withheld bool) { mark(n, &n.record.Withheld, withheld) }

// Question is what a node can ask of Slurm.
type Question int

// The questions. The jobs cost far less to read than the nodes.
const (
	NodeAndJobs Question = iota
	OnlyJobs
)

// Ask has the node take part in the next such read.
func (n *Node) Ask(q Question) {
	n.fleet.asking[q][n] = true
	n.fleet.urgent = n.fleet.urgent || q == NodeAndJobs && (!n.Suspending() || len(n.vms.list) > 0 || n.HasFailure())
	if fence := n.fleet.fences[n]; fence != nil && n.fresh && q == NodeAndJobs {
		fence.AsksAgain = true
	}
}

// AskAnew is Ask, and takes no answer that is already on its way.
func (n *Node) AskAnew() {
	n.touch()
	n.Ask(NodeAndJobs)
}

// Asks reports whether it will.
func (n *Node) Asks(q Question) bool { return n.fleet.asking[q][n] }

// AsksUrgently reports whether the next read of the nodes is for more than returning some to the pool.
func (f *Fleet) AsksUrgently() bool { return f.urgent }

// TakeAsking returns the nodes for a read that is about to begin.
func (f *Fleet) TakeAsking(q Question) []*Node {
	asking := f.asking[q]
	if len(asking) == 0 {
		return nil
	}
	f.urgent = f.urgent && q != NodeAndJobs
	if f.asking[q] = (set{}); q == NodeAndJobs && asking.anyFailure() {
		// A job that loses a node leaves all its others too, and each needs an address by then.
		for n := range f.pending {
			if v := n.LastView(); n.Starting() && (!v.Booting() || v.Addr == n.Name) {
				asking[n] = true
			}
		}
	}
	return asking.inOrder()
}

// JobsMatter reports whether one of the nodes has a VM to lose, or a job to tell.
func JobsMatter(nodes []*Node) bool {
	return slices.ContainsFunc(nodes, func(n *Node) bool { return n.HasBoot() || n.Pending() || len(n.vms.list) > 0 && !n.InGroup() })
}
