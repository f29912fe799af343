package simulation

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// Slurm has no compare-and-set: what happens this shortly before one of our
// updates can be missed.
const raceWindow = 250 * time.Millisecond

// judge checks the invariants from outside, by what the simulators see.
type judge struct {
	w *world

	mu        sync.Mutex
	lastBoot  time.Time
	allocated map[slurm.JobID]time.Time
	untold    []untoldFailure
	holds     map[string]*adminHold
	everHeld  map[string]bool
	unkeptAt  map[string]time.Time
	letGo     uint64               // the VM for which a scenario has ended keep_failed early
	touched   map[string]bool      // by an administrator
	names     map[string]bool      // that a VM has had
	planted   map[uint64]bool      // VMs that the test made behind the daemon's back
	givenUp   map[string]time.Time // by Slurm's last suspend or resume-fail
	madeAt    map[string]time.Time // each node's last VM
	toldAt    map[slurm.JobID][]time.Time
	comments  map[slurm.JobID]string
	named     map[jobOnNode]time.Time // by a resume file
	diedAt    map[string]time.Time    // of each node's last VM
	// blindAt are the times when the daemon could not know or tell: a hook was
	// lost, or Slurm did not listen.
	blindAt    []time.Time
	downAt     []time.Time // when it was not running
	hinderedAt []time.Time // when Slurm failed one of its calls, or was slow with it
	// forgotAt are the times when its records were lost or not written, or
	// another controller took over.
	forgotAt []time.Time
	// expiredAt are the times when the cloud dropped operations that it promises to keep for an hour.
	expiredAt []time.Time
	twins     []uint64        // the VMs that have had a second beside them, with an excuse
	costsLost bool            // it has died with costs that a full disk had kept in memory
	refusedAt []time.Time     // a call to the cloud
	accepted  map[string]bool // the ids of the VMs whose deletes the daemon has had a reply to
	stalls    []string        // the names that our commands have made Slurm look up in vain
	answers   []answer        // Slurm's latest
	updates   []*answer       // that are on their way, each with the read behind it
}

type answer struct{ began, came time.Time }

type jobOnNode struct {
	job  slurm.JobID
	node string
}

type untoldFailure struct {
	job slurm.JobID
	slurmsim.Failure
	allocated time.Time
	named     bool
	ended     bool
}

type adminHold struct {
	state  slurm.Transition
	reason string
	since  time.Time
	doomed bool // by PowerDownOnIdle
	// droppedAt is when Slurm last had cause to drop it.
	droppedAt time.Time
	dropped   bool // by an update of ours, and not put back yet
}

func newJudge(w *world) *judge {
	return &judge{
		w: w, allocated: map[slurm.JobID]time.Time{}, holds: map[string]*adminHold{}, everHeld: map[string]bool{}, unkeptAt: map[string]time.Time{}, touched: map[string]bool{},
		planted: map[uint64]bool{}, accepted: map[string]bool{}, names: map[string]bool{}, comments: map[slurm.JobID]string{},
		givenUp: map[string]time.Time{}, madeAt: map[string]time.Time{}, toldAt: map[slurm.JobID][]time.Time{}, named: map[jobOnNode]time.Time{}, diedAt: map[string]time.Time{},
	}
}

func (j *judge) violated(invariant int, what string) {
	j.w.log(fmt.Sprintf("VIOLATION of invariant %d: %s", invariant, what))
	j.w.t.Errorf("invariant %d: %s", invariant, what)
}

func (j *judge) note(f func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	f()
}

func (j *judge) blind() { j.note(func() { j.blindAt = append(j.blindAt, time.Now()) }) }

func (j *judge) hindered() { j.note(func() { j.hinderedAt = append(j.hinderedAt, time.Now()) }) }

func (j *judge) down() { j.note(func() { j.downAt = append(j.downAt, time.Now()) }) }

func (j *judge) forgot() {
	j.blind()
	j.note(func() { j.forgotAt = append(j.forgotAt, time.Now()) })
}

func (j *judge) plant(vm gcesim.VM) { j.note(func() { j.planted[vm.ID] = true }) }

func anyBetween(times []time.Time, from, to time.Time) bool {
	return slices.ContainsFunc(times, func(t time.Time) bool { return !t.Before(from) && !t.After(to) })
}

func (j *judge) mutation(m gcesim.Mutation) {
	w, vm := j.w, m.VM
	w.log(fmt.Sprintf("cloud: %s %s in %s, id %d", m.Kind, vm.Name, vm.Zone, vm.ID))
	if m.Kind == gcesim.MutationCreate {
		j.note(func() { j.madeAt[vm.Name] = time.Now() })
		defer j.purchase(vm)
	}
	switch {
	case vm.Labels[strangerLabel] != "":
		j.violated(4, fmt.Sprintf("%s of %s, which is not ours", m.Kind, vm.Name))
	case m.Kind == gcesim.MutationDelete:
		j.deletion(vm)
	case m.Kind == gcesim.MutationMaintain, m.Kind == gcesim.MutationReportFaulty:
		for _, name := range w.sliceOf(vm.Name) {
			if host, exists := w.cloud.FindVM(name); exists {
				j.takenDown(host)
			}
		}
	case m.Kind == gcesim.MutationCreate && !j.rightAddress(vm):
		j.violated(1, vm.Name+" got the address "+vm.IP)
	case m.Kind == gcesim.MutationCreate && !j.rightPolicy(vm):
		j.violated(1, vm.Name+" was created without its placement policy")
	case m.Kind == gcesim.MutationCreate && j.nameWasUsed(vm.Name):
		for _, other := range w.cloud.VMs() {
			if other.Name == vm.Name && other.ID != vm.ID && other.Labels[strangerLabel] == "" && !other.Deleting && !other.Doomed {
				j.duplicate(other, vm)
			}
		}
	}
}

func (j *judge) rightAddress(vm gcesim.VM) bool {
	want, static := j.w.setupConfig.AddressOf(vm.Name)
	return !static || vm.IP == want.String()
}

func (j *judge) rightPolicy(vm gcesim.VM) bool {
	set, _ := j.w.setupConfig.NodesetOf(vm.Name)
	return set == nil || set.Placement == nil || set.Placement.PerJob() || set.Reservation != nil || vm.Policy != "" || vm.MIG != "" ||
		strings.HasPrefix(vm.MachineType, "n1-") // it takes no compact policy
}

func (j *judge) nameWasUsed(name string) (used bool) {
	j.note(func() { used, j.names[name] = j.names[name], true })
	return used
}

func (j *judge) deletion(vm gcesim.VM) {
	var letGo bool
	j.configured(j.w.config())
	if j.note(func() {
		letGo = j.letGo == vm.ID || vm.Labels[instance.HoldLabel] != "true" && time.Since(j.unkeptAt[vm.Name]) < time.Minute
	}); isHeld(vm) && !letGo {
		j.violated(4, "deleted the held VM "+vm.Name)
	}
	j.takenDown(vm)
}

// configured notes the nodes from which an edit has taken keep_failed, which lets their VMs go.
func (j *judge) configured(cfg *config.Config) {
	for _, set := range j.w.setupConfig.Nodesets {
		for _, name := range set.Nodes {
			if now, _ := cfg.NodesetOf(name); set.KeepFailed > 0 && (now == nil || now.KeepFailed == 0) {
				j.note(func() { j.unkeptAt[name] = time.Now() })
			}
		}
	}
}

// isHeld is false once the time of keep_failed is over.
func isHeld(vm gcesim.VM) bool {
	var until int64
	if _, err := fmt.Sscanf(vm.Labels[instance.HoldLabel], "v1-until-%d", &until); err == nil {
		return time.Now().Unix() < until
	}
	return vm.Labels[instance.HoldLabel] != ""
}

func (j *judge) takenDown(vm gcesim.VM) {
	serving := false
	locked(j.w, func() { serving = j.w.slurmd[vm.Name] == vm.ID })
	for _, job := range j.w.slurm.Jobs() {
		if serving && (job.State == slurm.Running || job.State == slurm.Suspended) && slices.Contains(job.Nodes, vm.Name) && j.w.mayBeAt(vm) {
			j.violated(4, fmt.Sprintf("took %s down under running job %d", vm.Name, job.ID))
		}
	}
}

// mayBeAt is false if Slurm knows the VM's node by another VM's address.
func (w *world) mayBeAt(vm gcesim.VM) bool {
	n := w.node(vm.Name)
	return n.Addr == vm.IP || n.Addr == n.Name || n.Has(slurm.PoweringUp)
}

// lookUp sees Slurm look up a node's name, which resolves only while a VM has it.
func (j *judge) lookUp(node string) {
	if _, exists := j.w.cloud.FindVM(node); !exists {
		j.note(func() { j.stalls = append(j.stalls, node) })
	}
}

// duplicate allows a second VM only where the daemon could not know of the
// first. That one must still be gone in the end.
func (j *judge) duplicate(first, second gcesim.VM) {
	j.mu.Lock()
	defer j.mu.Unlock()
	now := time.Now()
	resent := first.Labels[gce.RequestLabel] == second.Labels[gce.RequestLabel] && anyBetween(j.expiredAt, first.Created, now)
	onItsWay := anyBetween(j.forgotAt, first.Created.Add(-time.Minute), first.Created)
	// Only a list shows a VM that was given up, and lists lag.
	leftOver := j.givenUp[first.Name].After(first.Created) && anyBetween(j.forgotAt, first.Created, now)
	if j.twins = append(j.twins, first.ID); !j.planted[first.ID] && !resent && !onItsWay && !leftOver {
		j.violated(2, fmt.Sprintf("%s got a VM in %s beside the one in %s", second.Name, second.Zone, first.Zone))
	}
}

func (j *judge) job(e slurmsim.JobEvent) {
	job := e.Job
	if e.Kind != slurmsim.JobCommented { // the command is in the story
		j.w.log(fmt.Sprintf("job %d %s on %s", job.ID, e.Kind, hostlist.Compress(job.Nodes)))
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	switch e.Kind {
	case slurmsim.JobCommented:
		if !strings.HasPrefix(job.AdminComment, job.Spec.Comment) {
			j.violated(4, fmt.Sprintf("job %d has lost the site's comment to %q", job.ID, job.AdminComment))
		}
		if ended := j.endsWait(job); !ended && !isProgress(job.AdminComment) {
			j.toldAt[job.ID] = append(j.toldAt[job.ID], time.Now())
		}
	case slurmsim.JobAllocated:
		j.allocated[job.ID] = time.Now()
		for _, name := range job.Nodes {
			if hold := j.holds[name]; hold != nil && !anyBetween(j.awayAt(), hold.droppedAt.Add(-time.Minute), time.Now()) {
				j.violated(5, fmt.Sprintf("job %d got %s, which was set to %s", job.ID, name, hold.state))
			}
		}
	case slurmsim.JobRequeued, slurmsim.JobKilled:
		f := job.Failures[len(job.Failures)-1]
		j.w.log(fmt.Sprintf("   %+v", f))
		byUs := !f.ByAdmin && strings.HasPrefix(string(f.Cause), "state=")
		named := !j.named[jobOnNode{job.ID, f.Node}].Before(j.allocated[job.ID])
		unfenced := byUs && anyBetween(j.hinderedAt, f.At.Add(-time.Minute), f.At) // Slurm may not have taken the fence in time
		switch {
		case unfenced && time.Since(j.allocated[job.ID]) < raceWindow:
		case unfenced && !f.WasRunning && j.unseen(j.allocated[job.ID]):
		case byUs && e.Kind == slurmsim.JobKilled && !job.Spec.Interactive && !f.WasRunning:
			j.violated(4, fmt.Sprintf("job %d had not begun, and was ended with %s: %s", job.ID, f.Node, f.Reason))
		case byUs && f.WasRunning && f.SlurmdAlive && !j.lostAnother(job) && !j.lostItsSlice(f.Node):
			j.violated(4, fmt.Sprintf("failed %s under healthy job %d: %s", f.Node, job.ID, f.Reason))
		case job.Held && strings.Contains(job.AdminComment, "scontrol release"): // it knows why
		case byUs && !anyBetween(j.toldAt[job.ID], j.allocated[job.ID], f.At):
			if !anyBetween(j.blindAt, f.At.Add(-time.Minute), f.At) {
				j.violated(1, fmt.Sprintf("failed %s without telling job %d: %s", f.Node, job.ID, f.Reason))
			}
		case f.Cause == slurmsim.CauseResumeTimeout:
			j.untold = append(j.untold, untoldFailure{job.ID, f, j.allocated[job.ID], named, e.Kind == slurmsim.JobKilled})
		}
	}
}

// lostAnother reports whether the job was doomed anyway, by another of its nodes.
func (j *judge) lostAnother(job slurmsim.Job) (lost bool) {
	locked(j.w, func() {
		lost = slices.ContainsFunc(job.Nodes, func(name string) bool { return j.w.slurmd[name] == 0 })
	})
	return lost
}

// lostItsSlice reports whether another host of the node's slice has lately gone
// down, and not just one of the slice before. Google does not fix a slice, so it is as broken after an outage of ours.
func (j *judge) lostItsSlice(node string) bool {
	return slices.ContainsFunc(j.w.sliceOf(node), func(host string) bool {
		died := j.diedAt[host]
		return host != node && died.After(j.madeAt[node]) && (time.Since(died) < 5*time.Minute || anyBetween(j.awayAt(), died, time.Now()))
	})
}

// awayAt are the times when the daemon could not act on Slurm.
func (j *judge) awayAt() []time.Time { return slices.Concat(j.blindAt, j.downAt) }

// synced reports whether the daemon has had a clear minute since a time, and so
// a sync. An answer can take another to arrive.
func (j *judge) synced(since time.Time) bool {
	away := j.awayAt()
	slices.SortFunc(away, time.Time.Compare)
	for _, at := range away {
		if at.Sub(since) >= time.Minute {
			return true
		}
		since = slices.MaxFunc([]time.Time{since, at.Add(time.Minute)}, time.Time.Compare)
	}
	return time.Since(since) >= time.Minute
}

// answered notes that a read of Slurm has reached the daemon.
func (j *judge) answered(began time.Time) {
	j.note(func() {
		j.answers = slices.DeleteFunc(j.answers, func(a answer) bool { return time.Since(a.came) >= raceWindow })
		j.answers = append(j.answers, answer{began, time.Now()})
	})
}

// sending notes that an update leaves, straight after some reads. A slurmctld that is away can hold it up for long.
func (j *judge) sending() (end func()) {
	update := new(answer)
	j.note(func() {
		update.began = time.Now()
		for _, a := range j.answers {
			if time.Since(a.came) < raceWindow && a.began.Before(update.began) {
				update.began = a.began
			}
		}
		j.updates = append(j.updates, update)
	})
	return func() {
		j.note(func() { j.updates = slices.DeleteFunc(j.updates, func(a *answer) bool { return a == update }) })
	}
}

// unseen reports whether an update that comes now has left straight on a read
// from before some event.
func (j *judge) unseen(event time.Time) bool {
	return time.Since(event) < raceWindow || slices.ContainsFunc(j.updates, func(a *answer) bool { return a.began.Before(event) })
}

// touch notes that an administrator has set a node's state.
func (j *judge) touch(node string) {
	j.note(func() {
		delete(j.holds, node)
		j.touched[node] = true
	})
}

func (j *judge) wasHeld(node string) (held bool) {
	j.note(func() { held = j.everHeld[node] })
	return held
}

// hold has an administrator set a node DOWN or DRAIN.
func (j *judge) hold(node string, state slurm.Transition) {
	reason := `it's "bad": do not use ` + node
	j.w.log(fmt.Sprintf("admin: %s %s", state, node))
	if j.w.slurm.Admin("update", "nodename="+node, "state="+string(state), "reason="+reason) != nil {
		return
	}
	j.touch(node)
	j.note(func() { j.everHeld[node] = true })
	n := j.w.node(node)
	doomed := n.Has(slurm.PowerDownRequested)
	onIdle := j.w.setup.downOnIdle && len(j.w.sliceOf(node)) == 1 && n.Base == slurm.Allocated
	// Slurm itself drops a drain at a power-down that somebody asked for earlier,
	// and may at the end of a reboot.
	// With ReturnToService=2, any registration ends a DOWN.
	if (!doomed || onIdle) && !n.Has(slurm.RebootRequested|slurm.RebootIssued) && (state == slurm.SetDrain || j.w.setup.slurm.ReturnToService != 2) {
		j.note(func() { j.holds[node] = &adminHold{state: state, reason: n.Reason, since: time.Now(), doomed: doomed} })
	}
}

func (j *judge) command(c slurmsim.Command) {
	if c.Admin || !c.Changes() {
		return
	}
	j.w.log("scontrol " + c.String())
	nodes, _ := hostlist.Expand(c.Value("nodename")) // none for other commands
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, name := range nodes {
		if strings.HasPrefix(name, "site") {
			j.violated(4, "changed "+name+", which is not ours")
		}
		hold, state := j.holds[name], slurm.Transition(c.Value("state"))
		if hold == nil || state == "" {
			continue
		}
		gone := j.wentWithRecords(hold)
		if hold.dropped = state != hold.state; gone && hold.dropped {
			continue
		}
		if hold.droppedAt = time.Now(); j.unseen(hold.since) {
			delete(j.holds, name)
		}
	}
}

// endsWait follows each comment, and reports whether it has only ceased to say that the job waits.
func (j *judge) endsWait(job slurmsim.Job) bool {
	before := j.comments[job.ID]
	j.comments[job.ID] = job.AdminComment
	return isProgress(before) && !strings.Contains(job.AdminComment, slurm.OwnPrefix)
}

// isProgress matches the comments that tell a job of no failure.
func isProgress(comment string) bool {
	return strings.Contains(comment, "waiting: ") || strings.Contains(comment, "queued: in the") || strings.Contains(comment, "the time limit is now") || strings.Contains(comment, "slurm-gcpd: resume:")
}

func (j *judge) hook(call slurmsim.Hook) {
	nodes, _ := hostlist.Expand(call.Nodes) // the simulator wrote it
	j.mu.Lock()
	defer j.mu.Unlock()
	jobs, _ := slurm.ParseResumeFile(call.ResumeFile) // none for other hooks
	for _, job := range jobs {
		for _, name := range job.Nodes {
			j.named[jobOnNode{job.ID, name}] = time.Now()
		}
	}
	for _, name := range nodes {
		if call.Kind != slurmsim.Resume {
			j.givenUp[name] = time.Now()
		}
		if hold := j.holds[name]; hold != nil && (call.Kind != slurmsim.Suspend || hold.doomed) {
			j.rewritten(name)
		}
	}
}

// registered follows a slurmd's start. Slurm wipes the reason of a node that it had off.
func (j *judge) registered(name string) {
	var held bool
	if j.note(func() { held = j.holds[name] != nil }); held && j.w.node(name).Reason == "" {
		j.note(func() { j.rewritten(name) })
	}
}

// rewritten notes that Slurm has changed a held node by itself, so that we can restore only what we have seen.
func (j *judge) rewritten(name string) {
	if j.wentWithRecords(j.holds[name]) {
		return
	}
	if j.holds[name].droppedAt = time.Now(); !j.synced(j.holds[name].since) {
		delete(j.holds, name)
	}
}

// wentWithRecords reports whether a state was only in records that have been lost. It cannot be dropped a second time.
func (j *judge) wentWithRecords(hold *adminHold) bool {
	return hold.dropped && anyBetween(j.forgotAt, hold.droppedAt, time.Now())
}
