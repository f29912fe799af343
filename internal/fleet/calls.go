package fleet

import (
	"math"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const (
	// FirstRetry is the pause after a call that has failed.
	FirstRetry = 500 * time.Millisecond
	// LongestRetry is what that doubles up to.
	LongestRetry = 20 * time.Second
	// An insert that comes too soon after the delete fails slowly, while the
	// job's other VMs boot and tie it to their zone.
	addressRelease = 3 * time.Second
	// billingRetry is the pause after a refusal. It is within the lifetime of the problem that says so.
	billingRetry = 4 * time.Minute
)

// NextPause returns the pause after another failure in a row. The last is 0 at the first.
func NextPause(last time.Duration) time.Duration { return min(max(2*last, FirstRetry), LongestRetry) }

// Call is a kind of call to the cloud. A node has one at a time, which orders its work.
type Call uint8

// The calls.
const (
	NoCall Call = iota
	Search
	Create
	Delete
	Relabel
	HostWork
)

// Calls are a node's calls in flight, and how its last ones have failed.
type Calls struct {
	Cloud     Call
	Slurm     bool
	Retries   [HostWork + 1]uint8 // failures in a row, of each kind
	NotBefore time.Time           // no new call to the cloud until then
	LastError *gce.Error          // what has kept the node waiting
	Mishaps   int                 // creates for this resume that have failed inside Google
	Contest   Contest
	deletes   int // VMs whose delete is running

	// What the call to Slurm is about. A hook may bring others meanwhile.
	request *store.Request
	failure *Failure
}

// Calls returns the node's.
func (n *Node) Calls() Calls { return n.calls }

// CloudBusy reports whether a call to the cloud is running.
func (n *Node) CloudBusy() bool { return n.calls.Cloud != NoCall }

// Busy reports whether any call is.
func (n *Node) Busy() bool { return n.CloudBusy() || n.calls.Slurm }

// Waits reports whether no new call to the cloud may leave yet.
func (n *Node) Waits() bool { return n.CloudBusy() || n.fleet.Now.Before(n.calls.NotBefore) }

// Begin notes that a call leaves.
func (n *Node) Begin(call Call) {
	if n.calls.Cloud = call; call == Create || call == Delete {
		n.evidence.changed, n.evidence.SearchedAt = n.fleet.reads, time.Time{}
	} else if call == Search {
		n.evidence.searchBegan = n.fleet.Now
	}
}

// End notes that it has ended, or was called off.
func (n *Node) End() {
	n.calls.Cloud = NoCall
	n.touch()
}

// SetBack delays the node's next call after one that has failed.
func (n *Node) SetBack(call Call, e *gce.Error) {
	retries := &n.calls.Retries[call]
	n.calls.LastError, n.calls.NotBefore = e, n.fleet.Now.Add(min(FirstRetry<<min(*retries, 8), LongestRetry))
	*retries = min(*retries, math.MaxUint8-1) + 1
}

// HeldUp says what keeps a node from its VM, while that is still tried for.
func (n *Node) HeldUp(e *gce.Error) { n.calls.LastError = e }

// LookAgainLater is for a call that a shadow has not sent. The other scripts may do the same.
func (n *Node) LookAgainLater() {
	n.calls.NotBefore = n.fleet.Now.Add(n.fleet.Config.Daemon.SyncInterval)
	n.evidence.MayHaveVM = n.evidence.MayHaveVM || n.HasRequest() || n.Group != nil
}

// SearchAgainAfter holds the node back until then, and reports so, unless its last search began later.
func (n *Node) SearchAgainAfter(at time.Time) bool {
	if !n.evidence.searchBegan.Before(at) {
		return false
	}
	n.Unaccounted()
	n.calls.NotBefore = at
	return true
}

// EndSearch takes all the VMs that direct reads have found. Unless running inserts were
// awaited, another may yet come.
func (n *Node) EndSearch(found []gce.Instance, awaitedInserts bool, err error) {
	if n.End(); err != nil {
		e := gce.AsError(err)
		if n.evidence.Approved = false; n.calls.Retries[Search] == 0 {
			n.Note(Reason(e.Class), "could not read VMs, so nothing is decided", e.Error())
		}
		n.SetBack(Search, e)
		return
	}
	n.vms.list = slices.DeleteFunc(n.vms.list, func(known VM) bool {
		return !slices.ContainsFunc(found, func(vm gce.Instance) bool { return vm.Ref == known.Ref })
	})
	for _, vm := range found {
		n.Found(vm)
	}
	if !n.evidence.searchBegan.Before(n.Fence().Lands) {
		n.settleDelete()
	}
	n.evidence.searchTook = n.fleet.Now.Sub(n.evidence.searchBegan)
	if n.evidence.SearchedAt, n.calls.Retries[Search] = n.fleet.Now, 0; awaitedInserts {
		n.evidence.MayHaveVM, n.evidence.Precaution = false, false
	}
	if n.Suspending() && !n.evidence.Swept && !n.Has(isOurs) {
		n.evidence.Swept = true
		n.count(Suspends, OK)
	}
	if r := n.Request(); n.Resuming() && r.Missed && len(r.Jobs) == 0 {
		n.evidence.SlurmAgreedAt = time.Time{} // the next read of Slurm brings the jobs
	}
}

// BeginDelete is Begin for some of the node's VMs.
func (n *Node) BeginDelete(vms []VM, reason Reason, detail string) {
	n.Begin(Delete)
	n.DeleteBehindFence()
	if n.calls.deletes = len(vms); n.record.Member != nil {
		mark(n, &n.record.Member.Doomed, vms[0].ID)
	}
	if reason == FreshBoot {
		n.wantAgain()
	}
	n.Note(reason, "deleting VMs", detail)
	for _, vm := range vms {
		n.change(vm.Ref, func(vm *VM) { vm.Spent, vm.deleting = true, true })
	}
}

// EndDelete takes the outcome for one of them.
func (n *Node) EndDelete(vm gce.Ref, reason Reason, began time.Time, err error) {
	if n.calls.deletes--; n.calls.deletes == 0 {
		n.End()
	}
	n.touch()
	n.change(vm, func(vm *VM) { vm.deleting = false })
	if err != nil && (gce.ClassOf(err) != gce.Outdated || gce.AsError(err).MayHaveApplied) { // also if only its operation could not be read
		n.doubtDelete()
	}
	asked := reason == Suspend || reason == ResumeFail
	switch class := gce.ClassOf(err); class {
	case "":
		n.Note(reason, "VMs deleted", "")
		n.count(Deletes, reason)
		if n.gone(vm); n.Has(isOurs) {
			break
		}
		if n.settleDelete(); asked {
			n.count(Suspends, OK)
			n.fleet.Measure(DeleteTime, n.fleet.Now.Sub(began).Seconds(), n.Nodeset())
			n.evidence.Swept = n.Suspending()
		}
	case gce.Outdated:
		n.Note(Withdrawn, "delete called off", gce.AsError(err).Message)
	case gce.Protected:
		n.change(vm, func(vm *VM) { vm.Protected = true })
	default:
		e := gce.AsError(err)
		if n.calls.Retries[Delete] == 0 {
			if n.Warn(Reason(class), "delete failed, and will be tried again", e.Error()); asked {
				n.count(Suspends, Reason(class))
			}
		}
		n.SetBack(Delete, e)
	}
}

func (n *Node) gone(vm gce.Ref) {
	n.vms.list = slices.DeleteFunc(n.vms.list, func(known VM) bool { return known.Ref == vm })
	if n.Boot().VM == vm {
		if n.Phase() == Booting && n.LastView().Booting() {
			n.wantAgain()
		}
		mark(n, &n.record.Boot, nil)
	}
	if n.Mute() == vm {
		n.forget(func(h *History) { h.mute = nil })
	}
	if n.record.Replace == vm.ID {
		n.dropMark()
	}
	if n.calls.Retries[Delete] = 0; n.Resuming() {
		n.record.Request.Tries++
		if _, static := n.fleet.Config.AddressOf(n.Name); static {
			n.calls.NotBefore = n.fleet.Now.Add(addressRelease)
		}
	}
}

// EndRelabel ends a change of a VM's labels.
func (n *Node) EndRelabel(vm gce.Ref) {
	n.End()
	n.change(vm, func(vm *VM) { vm.Labels = instance.Labels{} }) // so that the old ones are not seen again
}

// Billing is the latest relabelling of a node's VM for a job.
type Billing struct {
	VM      uint64
	Job     slurm.JobID // 0 while several share the node
	RetryAt time.Time   // zero once it is whole
}

// Billing returns the node's.
func (n *Node) Billing() Billing { return n.vms.billing }

// Billed takes the outcome of such a relabelling.
func (n *Node) Billed(vm gce.Ref, job slurm.JobID, err error) {
	if n.vms.billing = (Billing{VM: vm.ID, Job: job}); gce.Refused(err) {
		n.vms.billing.RetryAt = n.fleet.Now.Add(billingRetry)
	} else if err != nil {
		n.vms.billing.RetryAt = n.fleet.Now
	}
}

// BeginUpdate notes that a call to Slurm leaves, with these changes to the node if any.
func (n *Node) BeginUpdate(steps []slurm.Transition, addr string) {
	n.calls.Slurm, n.calls.request, n.calls.failure = true, n.record.Request, n.failure
	if slices.Contains(steps, slurm.SetPowerDown) || slices.Contains(steps, slurm.SetPowerDownForce) {
		n.dismiss(steps[0] == slurm.SetDown)
	}
	n.seen.Nowhere = n.seen.Nowhere || slurm.IsNowhere(addr)
}

// EndUpdate reports which of what the call was about is still the node's.
func (n *Node) EndUpdate() (sameRequest, sameFailure bool) {
	sameRequest, sameFailure = n.calls.request == n.record.Request, n.calls.failure == n.failure
	n.calls.Slurm, n.calls.request, n.calls.failure = false, nil, nil
	n.touch()
	return sameRequest, sameFailure
}

// Took brings Slurm's latest answer up to date with the steps that it has taken since.
func (n *Node) Took(steps []slurm.Transition) {
	switch {
	case slices.Contains(steps, slurm.SetResume):
		n.view = View{Known: true, Node: slurm.Node{Base: slurm.Idle, Flags: slurm.PoweredDown}}
		n.forget(func(h *History) { h.UnusableSince = time.Time{} })
	case slices.Contains(steps, slurm.SetDown):
		n.view.Base = slurm.Down
	}
}
