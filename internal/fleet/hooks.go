package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// A request that is older than this when it is read may have been served by another controller's daemon.
const lateRequest = 10 * time.Second

// HookCalled is the message of a hook's event.
const HookCalled = "Slurm called the hook"

type hooks struct {
	latest  time.Time      // when it started
	doubted *store.Request // one that waits for Slurm to bear it out
}

// Hook takes what Slurm has asked for.
func (f *Fleet) Hook(r inbox.Request) error {
	names, err := hostlist.Expand(r.Nodes)
	if err != nil {
		return fmt.Errorf("its node list: %w", err)
	}
	jobs, anyRunning := f.jobsByNode(r.ResumeFile), r.Kind == inbox.Resume && f.AnyRunning()
	for _, name := range names {
		n := f.Enrol(name)
		if last := cmp.Or(n.hooks.doubted, n.record.Request); r.At.Equal(n.hooks.latest) && last != nil && last.Kind == r.Kind {
			continue // named twice, or read again after a crash
		}
		if r.At.Before(n.hooks.latest) && !n.hooks.latest.After(f.Now) {
			// Hooks overlap, and this one was overtaken. Slurm has the last word.
			n.evidence.SlurmAgreedAt = time.Time{}
			n.Review()
			continue
		}
		n.touch()
		n.takeDoubted() // Slurm has spoken again, so it did mean that
		n.hooks.latest = r.At
		switch request := (&store.Request{Kind: r.Kind, At: r.At, Jobs: jobs[name]}); {
		case r.Kind != inbox.Resume && n.Starting():
			n.hooks.doubted, f.doubting[n] = request, true
			n.Ask(NodeAndJobs)
		case r.Kind != inbox.Resume:
			n.take(request)
		case !n.repeatResume(request, len(r.ResumeFile) == 0):
			n.take(request)
			n.evidence.LacksJobData = n.lacksJobData(anyRunning)
		}
		for _, job := range jobs[name] {
			n.sawJob(job, Cold)
		}
		n.Note(ReasonFor(r.Kind), HookCalled, "")
	}
	return nil
}

// Doubts reports whether some hook is not yet in the records.
func (f *Fleet) Doubts() bool { return len(f.doubting) > 0 }

// judgeDoubted ends the wait of a hook that would call a start off. Run by hand, it
// would cost an order its place in a queue, or open a breaker.
func (n *Node) judgeDoubted(v *View) {
	if n.hooks.doubted != nil && v.Booting() {
		n.hooks.doubted = nil
		delete(n.fleet.doubting, n)
		n.Note(Withdrawn, "dropped a request", "Slurm does not have the node powered down")
	}
	n.takeDoubted()
}

func (n *Node) takeDoubted() {
	if r := n.hooks.doubted; r != nil {
		n.hooks.doubted = nil
		delete(n.fleet.doubting, n)
		n.take(r)
	}
}

func (n *Node) take(r *store.Request) {
	f, e := n.fleet, &n.evidence
	n.supersede(r.Kind)
	n.record.Request = r
	waited := f.Now.Sub(r.At) > lateRequest
	late := waited || r.At.Before(f.Listening)
	if !late && !r.At.After(f.Now) && (r.Kind == inbox.Resume || !n.LastView().Busy()) {
		e.SlurmAgreedAt = r.At
	}
	// Slurm may be repeating itself, and lists lag behind what was made before our term. Even records can have gaps, after a full disk.
	unlisted := !n.HasBoot() && f.Now.Sub(f.Listening) < ListCatchesUp
	unrecorded := unlisted && f.MayLackRecords()
	if r.Kind == inbox.Resume && (unrecorded && n.view.Active() || unlisted && n.view.Up() && len(n.VMs()) == 0) {
		n.Unaccounted()
	} else if r.Kind == inbox.Resume && (late || !f.Listed || unrecorded && !n.view.Known) {
		// A request that has waited may have been served by an earlier term, or by another controller's daemon.
		accounted := !late || f.Recorded && (!f.HasBackup || !waited)
		e.MayHaveVM, e.Precaution = true, accounted && !n.CloudBusy() && (e.Precaution || !e.MayHaveVM)
	}
}

// repeatResume folds a resume into the one that is being served. Slurm calls again after
// "state=power_up", and after a crash of its own. A bare call, without a resume file, is a
// person's, and does not put off ResumeTimeout.
func (n *Node) repeatResume(r *store.Request, bare bool) bool {
	asked := r.At
	if bare && n.Starting() && !n.seen.Stranded {
		asked = n.ResumedAt()
	}
	switch vm, exists := n.Primary(); n.Phase() {
	case Wanted, Ordered:
		first := n.record.Request
		first.At, first.Jobs, first.Missed = asked, Union(first.Jobs, r.Jobs), first.Missed && !n.seen.Stranded
	case Booting:
		// Only while the first can still be running: its suspend may have been lost.
		if !exists || vm.Spent || vm.Status.Halted() || r.At.Before(n.fleet.Listening) {
			return false
		}
		n.record.Boot.Asked, n.record.Boot.Jobs = asked, Union(n.record.Boot.Jobs, r.Jobs)
	default:
		return false
	}
	n.save()
	return true
}

// supersede ends what a node was doing, because Slurm has spoken again.
func (n *Node) supersede(kind inbox.Kind) {
	if n.Failure().Reason == Rollback {
		n.Settle()
	}
	if kind == inbox.ResumeFail && n.failure == nil {
		n.timedOut()
	}
	switch phase := n.Phase(); {
	case phase == Wanted, phase == Ordered:
		n.count(Resumes, Withdrawn)
	case n.Suspending() && kind == inbox.Resume && !n.evidence.Swept && n.calls.Cloud != Delete:
		n.count(Suspends, Withdrawn)
	}
	if f := n.failure; n.Phase() == Failing {
		f.TellOnly, f.JobsLostAt = true, n.hooks.latest
		// The request that would have led to this failure again is about to go.
		n.record.Notice = &store.Notice{Reason: f.Reason, Detail: f.Detail, Jobs: f.Jobs}
	}
	n.endRequest()
	n.evidence.Approved, n.evidence.Suspicion, n.evidence.SearchedAt = false, Suspicion{}, time.Time{}
}

// timedOut fails a node that Slurm has stopped waiting for.
func (n *Node) timedOut() {
	switch e := n.calls.LastError; {
	case n.Resuming() && n.Refusal() != "":
		n.Fail(Cause{Reason: SpendingLimit, Detail: "no VM within ResumeTimeout: " + n.Refusal()})
	case n.Resuming() && e != nil:
		n.Fail(Cause{Reason: Reason(e.Class), Detail: "no VM within ResumeTimeout: " + e.Error()})
	case n.Resuming():
		n.Fail(Cause{Reason: Timeout, Detail: "no VM within ResumeTimeout"})
	case n.Unregistered():
		n.Fail(Cause{Reason: Unregistered, Detail: NotRegistered})
	}
}

// Expect stands in for a resume hook that never came.
func (n *Node) Expect() {
	if !n.Resuming() {
		n.record.Request = &store.Request{Kind: inbox.Resume}
		n.evidence.MayHaveVM, n.evidence.Suspicion = true, Suspicion{}
	}
	n.record.Request.At, n.record.Request.Missed = n.presumedResume(), true
	n.evidence.SlurmAgreedAt, n.fresh = time.Time{}, false
	n.save()
	n.Note(MissedResume, "Slurm waits for a node that no hook has asked for", "")
}

// wantAgain is for a node whose VM goes while Slurm and the jobs still wait for one.
func (n *Node) wantAgain() {
	if !n.HasRequest() {
		mark(n, &n.record.Request, &store.Request{Kind: inbox.Resume, At: n.presumedResume(), Missed: true, Jobs: n.Jobs()})
	}
}

// presumedResume dates a resume that no hook has brought. The ResumeTimeout of a boot that
// Slurm still waits for runs on, whatever has become of its VM, and also if Slurm has forgotten its end.
func (n *Node) presumedResume() time.Time {
	if asked := n.Boot().Asked; (n.Unregistered() || n.seen.Stranded) && n.fleet.Now.Sub(asked) < n.seen.ResumeTimeout {
		return asked
	}
	// Too late a date would let Slurm end the jobs untold, and too early a one cuts the boot short.
	now := n.fleet.Now
	presumed := now
	if earliest := n.seen.NotBootingAt; earliest.After(n.ResumedAt()) {
		presumed = now.Add(-min(now.Sub(earliest), n.seen.ResumeTimeout/4))
	}
	// Slurm resumes a node as soon as it has given it to a job.
	for _, job := range n.view.Jobs {
		given := slices.MaxFunc([]time.Time{job.Since.Time(), n.seen.NotBootingAt}, time.Time.Compare)
		if job.Since != 0 && given.Before(presumed) && now.Sub(given) < n.seen.ResumeTimeout {
			presumed = given
		}
	}
	return presumed
}

// Finish ends a request that needs no more work.
func (n *Node) Finish(reason Reason, detail string) {
	switch _, obstacle := n.Obstacle(); {
	case !n.HasRequest():
		return
	case reason == Withdrawn:
		n.Note(reason, "dropped a request", detail)
		if v := n.Slurm(); v != nil && v.Up() {
			n.cameUnseen()
		}
		if n.Resuming() {
			n.count(Resumes, reason)
		} else if !n.evidence.Swept {
			n.count(Suspends, reason)
		}
	case obstacle == Held, obstacle == Protected:
		n.count(Suspends, obstacle)
	}
	n.endRequest()
}

func (n *Node) endRequest() {
	c, e := &n.calls, &n.evidence
	n.record.Request, e.SlurmAgreedAt, e.Swept, e.LacksJobData = nil, time.Time{}, false, false
	c.NotBefore, c.LastError, c.Retries, c.Mishaps, c.Contest = time.Time{}, nil, [len(c.Retries)]uint8{}, 0, Contest{}
	n.save()
}
