package fleet

import (
	"cmp"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// resume is for the events that only a resume has. Out of phase they are a bug, which must not reach the records.
func (n *Node) resume() *store.Request {
	if !n.Resuming() {
		panic(n.Name + " is " + n.Phase().String() + ", and has no resume")
	}
	return n.record.Request
}

// Order ties a resume to the order for its VM, which is about to be sent.
func (n *Node) Order(id string) {
	r := n.resume()
	if r.Tries == 0 {
		n.fleet.Took(n.Nodeset(), StageQueued, r.At)
	}
	mark(n, &r.Attempt, id)
	if n.Begin(Create); !n.seen.Nowhere {
		n.Ask(NodeAndJobs) // for its address: a scancel or a reconfigure would have Slurm look up its name
	}
}

// Awaits reports whether the node's resume waits for an order.
func (n *Node) Awaits(id string) bool { return n.Resuming() && n.resume().Attempt == id }

// Unserved notes that the order has ended without a VM to keep.
func (n *Node) Unserved() {
	n.resume().Attempt = ""
	n.resume().Tries++
	n.save()
}

// Mishap counts a create that has failed inside Google.
func (n *Node) Mishap() { n.calls.Mishaps++ }

// RuleOut notes where the node's VM is not to be had.
func (n *Node) RuleOut(tried []string) { n.resume().Tried = tried }

// MayFit notes that the resume has failed for more than a quota that is too small for its job.
func (n *Node) MayFit() { n.resume().MayFit = true }

// PassOver gives up one of the resume's jobs, so that the node is tried anew for the others.
func (n *Node) PassOver(job slurm.JobID) {
	r := n.resume()
	r.Jobs, r.Tried, r.MayFit = without(r.Jobs, func(id slurm.JobID) bool { return id == job }), nil, false
	if job != 0 {
		r.PassedOver = Union(r.PassedOver, []slurm.JobID{job})
	}
}

// Serve ends a resume with a VM, which was ordered at a time that may not be known.
func (n *Node) Serve(vm VM, ordered time.Time) {
	r := n.resume()
	n.count(Resumes, OK)
	n.seen.Job = 0
	n.forget(func(h *History) { h.mute = nil })
	n.record.Boot = &store.Boot{VM: vm.Ref, Nodeset: n.Nodeset(), Spot: vm.Spot, Asked: r.At, Ordered: ordered, Since: n.fleet.Now, Jobs: Union(r.Jobs, r.PassedOver)}
	n.endRequest()
}

// Adopt is Serve for a VM that no order has brought.
func (n *Node) Adopt(vm VM, ordered time.Time) {
	n.Note(Adopted, "found the VM already created", vm.Zone)
	n.pinJobs(vm.Zone)
	n.cameUnseen()
	n.Serve(vm, ordered)
}

// cameUnseen keeps jobs from looking queued when their VMs have come, and no order has told them.
func (n *Node) cameUnseen() {
	if n.Resuming() && n.Set != nil && n.Set.Queues() {
		n.fleet.EndQueueing(n.Jobs(), "the VMs have come")
	}
}

// Register notes that a VM is up in Slurm. upToDate says that it is what the config calls for.
func (n *Node) Register(vm VM, upToDate bool) {
	if f := n.fleet; n.Serves(vm) {
		n.Note(Registered, "slurmd has registered", "")
		n.countColdStarts()
		f.Took(n.Nodeset(), StageBoot, n.record.Boot.Since)
		f.SetHealth(n.Nodeset(), afterRegistration(n.health(), len(n.record.Boot.Jobs) > 0))
		if n.spare && !n.Static {
			f.nodeset(n.Nodeset()).Spares.failures = 0
		}
		if upToDate && n.trusted(vm) {
			f.proveRollout(n.Nodeset())
		}
	} else {
		n.Note(Adopted, "took over a running VM", "")
		n.record.Boot = &store.Boot{VM: vm.Ref, Nodeset: cmp.Or(n.Nodeset(), vm.Nodeset), Spot: vm.Spot, Since: vm.Created}
	}
	n.record.Boot.Registered = true
	n.forget(func(h *History) { h.Failed = Failed{} })
	n.save()
}

// Assess counts how a VM has done with a job towards its nodeset's breaker. drain is zero if it has done well.
func (n *Node) Assess(drain Cause) {
	if drain.Reason == "" {
		n.fleet.SetHealth(n.Nodeset(), afterGoodJob(n.health()))
	} else {
		n.Warn(drain.Reason, "the node had been drained", drain.Detail)
		n.countLoss(drain)
	}
	if n.seen.Job = 0; n.Suspending() {
		n.record.Boot.Jobs = nil
		n.save()
	}
}

// Forget drops the records of a VM that is gone.
func (n *Node) Forget() {
	n.record.Boot, n.record.Member = nil, nil
	n.dropMark()
	n.Report(Concern{})
	n.save()
}

// A node is failed this long before ResumeTimeout, while its job can still
// be told why. That takes several commands, which a busy slurmctld answers slowly.
const deadlineMargin = 15 * time.Second

// TimeToBoot is how much of ResumeTimeout a node gets.
func TimeToBoot(limit time.Duration) time.Duration { return limit - min(deadlineMargin, limit/4) }
