package contract

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

func clusters() []cluster {
	const short = 3 * time.Second
	return []cluster{
		{name: "plain", scenarios: []scenario{
			{name: "settings", resumeTimeout: short, run: settings},
			{name: "texts", run: reasonsSurvive},
			{name: "partial", run: updatesAreNotAtomic},
			{name: "idle", suspendTime: 8 * time.Second, suspendTimeout: short, spareSecond: true, run: idleNodesAreSuspended},
			{name: "stockout", run: failingABootingNode},
			{name: "drainboot", run: drainFailsABootingJob},
			{name: "stuck", run: resumeLeavesPoweringUp},
			{name: "vanish", run: forceAloneLeavesJobCompleting},
			{name: "timeout", resumeTimeout: 6 * time.Second, run: resumeTimeout},
			{name: "oldboot", run: oldBootIsShownButNotAccepted},
			{name: "unasked", run: slurmdBringsUpAnOffNode},
			{name: "silent", run: notResponding},
			{name: "surprise", run: unexpectedReboot},
			{name: "reboot", resumeTimeout: 14 * time.Second, run: requestedReboot},
			{name: "cancel", run: powerDownCancelsAReboot},
			{name: "early", resumeTimeout: 14 * time.Second, run: rebootsThatTimeOut},
			{name: "invalid", gpu: true, run: invalidRegistration},
			{name: "drain", run: powerDownDropsDrain},
			{name: "stale", suspendTimeout: short, run: staleReasons},
			{name: "asap", run: powerDownWaitsForTheJob},
			{name: "again", run: hooksAreRepeated},
			{name: "reserve", run: reservations},
			{name: "owners", run: owners},
			{name: "whole", exclusive: true, run: exclusivePartition},
			{name: "onidle", exclusive: true, downOnIdle: true, run: powerDownOnIdle},
			{name: "onboot", exclusive: true, downOnIdle: true, run: powerDownOnIdleWaitsForTheBoot},
			{name: "hold", run: heldJobs},
			{name: "facts", run: instanceType},
			{name: "late", resumeTimeout: 4 * time.Second, run: lateRegistration},
			{name: "paused", run: suspendedJob},
			{name: "once", run: noRequeueCanBeLifted},
			{name: "tasks", run: tasksAreToldAlone},
			{name: "nowhere", run: addresses},
		}},
		// A reconfigure would disturb the others.
		{name: "reconfigure", scenarios: []scenario{{name: "back", run: returningToThePool}}},
		{name: "backup", backup: true, idleOnSuspend: true, scenarios: []scenario{{name: "takeover", run: takeover}}},
	}
}

func settings(w *world) {
	s, err := w.client.Settings(w.Context())
	w.must(err)
	w.equal("the settings", fmt.Sprint(s.Version == w.version, s.ResumeRate, s.SlurmdTimeout, s.SuspendTime == slurm.Infinite),
		"true 0 10s true")
	w.equal("the timeouts", fmt.Sprint(s.ResumeTimeoutFor(w.node(w.a).Partitions), s.ResumeTimeoutFor(nil)), "3s 14s")
}

func reasonsSurvive(w *world) {
	for _, reason := range []string{
		"plain words", "it's #1; a=b \\", `"quoted" and "again"`, "two\nlines", "tab\there, é",
		"State=IDLE Comment=x [me@1] y", "x\" state=resume\nupdate nodename=" + w.b + " state=down reason=y",
	} {
		w.set(w.a, slurm.SetDrain, reason)
		w.reasonIs(w.a, reason)
	}
	w.is(w.a, "IDLE+POWERED_DOWN+DRAIN")
	w.is(w.b, "IDLE+POWERED_DOWN")
}

func updatesAreNotAtomic(w *world) {
	w.set(w.b, slurm.SetDown, "r")
	err := w.client.UpdateNodes(w.Context(),
		slurm.NodeUpdate{Nodes: []string{w.a, w.b}, State: slurm.SetResume},
		slurm.NodeUpdate{Nodes: []string{w.a}, State: slurm.SetFail, Reason: "r"})
	if err == nil || errors.Is(err, slurm.ErrUnreachable) {
		w.Fatalf("resuming an idle node gave %v", err)
	}
	w.is(w.a, "IDLE+POWERED_DOWN+FAIL")
	w.is(w.b, "IDLE+POWERED_DOWN")
	w.refuses("nosuch", slurm.SetResume)
}

func idleNodesAreSuspended(w *world) {
	w.boot(w.b)
	w.boot(w.a)
	w.equal("the address", w.node(w.a).Addr, "127.0.0.1")
	w.set(w.a, slurm.SetDrain, "admin")
	w.called(slurmsim.Suspend, w.a, 1)
	w.killSlurmd(w.a)
	w.becomes(w.a, "IDLE+POWERED_DOWN+DRAIN")
	w.equal("the address", w.node(w.a).Addr, w.a)
	w.is(w.b, "IDLE")
}

func failingABootingNode(w *world) {
	id := w.job(slurmsim.JobSpec{Exclusive: true}, w.a, w.b)
	jobs, err := slurm.ParseResumeFile(w.called(slurmsim.Resume, w.a, 1)[0].ResumeFile)
	w.must(err)
	jobs = slices.DeleteFunc(jobs, func(j slurm.ResumeJob) bool { return j.ID != id })
	both := []string{w.a, w.b}
	w.equal("the resume file", fmt.Sprint(jobs), fmt.Sprint([]slurm.ResumeJob{
		{ID: id, Nodes: both, Allocated: both, Partition: w.byRelease("", w.partition, w.partition)},
	}))
	w.is(w.a, "ALLOCATED+POWERING_UP")
	w.holds(id, "CONFIGURING "+w.partition+"[1-2]")
	w.must(w.client.StartAfter(w.Context(), []slurm.JobID{id}, 0))

	w.must(w.client.TellJobs(w.Context(), []slurm.Notice{{Job: id, Text: "no \"room\"\nin zone é"}, {Job: 999999, Text: "x"}}))
	w.set(w.a, slurm.SetDown, "stockout")
	w.is(w.a, "DOWN+POWERING_UP")
	w.jobBecomes(id, slurm.Pending)
	w.set(w.a, slurm.SetPowerDownForce, "")
	w.becomes(w.a, "DOWN+POWERING_DOWN")
	w.called(slurmsim.Suspend, w.a, 1)
	w.set(w.a, slurm.SetResume, "")
	w.is(w.a, "IDLE+POWERED_DOWN")
	w.reasonIs(w.a, w.byRelease("", "stockout", ""))
	w.is(w.b, "IDLE+POWERING_UP")
	restarts, comment, err := w.history(id)
	w.must(err)
	w.equal("the job's history", fmt.Sprint(restarts, " ", comment), "1 slurm-gcpd: no 'room' in zone é [/slurm-gcpd]")

	w.settle()
	w.jobIs(id, slurm.Pending)
	w.holds(id, "")
	w.must(w.client.TellJobs(w.Context(), []slurm.Notice{{Job: id, Text: "waiting"}}))
	w.must(w.client.StartAfter(w.Context(), []slurm.JobID{id, 999999}, 0))
	w.called(slurmsim.Resume, w.a, 2)
	w.called(slurmsim.Resume, w.b, 1)
	w.jobIs(id, slurm.Configuring)
}

func drainFailsABootingJob(w *world) {
	id := w.job(slurmsim.JobSpec{NoRequeue: true}, w.a)
	w.becomes(w.a, "MIXED+POWERING_UP")
	w.set(w.a, slurm.SetDrain, "r")
	w.jobBecomes(id, slurmsim.NodeFail)
	w.is(w.a, "IDLE+POWERING_UP+DRAIN")
	w.must(w.client.TellJobs(w.Context(), []slurm.Notice{{Job: id, Text: "too late"}}))
	w.must(w.client.StartAfter(w.Context(), []slurm.JobID{id}, 0))
	w.equal("an unknown job", w.jobState(999999), "")
}

func resumeLeavesPoweringUp(w *world) {
	w.powerUp(w.a)
	w.set(w.a, slurm.SetDown, "r")
	w.set(w.a, slurm.SetResume, "")
	id := w.job(slurmsim.JobSpec{}, w.a)
	w.settle()
	w.is(w.a, "IDLE+POWERING_UP")
	w.jobIs(id, slurm.Pending)
	w.called(slurmsim.Resume, w.a, 1)
}

func forceAloneLeavesJobCompleting(w *world) {
	w.boot(w.a)
	id := w.job(slurmsim.JobSpec{}, w.a)
	w.jobBecomes(id, slurm.Running)
	w.holds(id, "RUNNING "+w.a)
	w.killSlurmd(w.a)
	w.set(w.a, slurm.SetPowerDownForce, "")
	w.holds(id, "COMPLETING "+w.a)
	w.must(w.client.StartAfter(w.Context(), []slurm.JobID{id}, 0))
	w.set(w.a, slurm.SetDown, "gone")
	w.jobBecomes(id, slurm.Pending)
	w.becomes(w.a, "DOWN+POWERING_DOWN")
	w.set(w.a, slurm.SetResume, "")
	// The early StartNow is overwritten. 22.05 may honour it, which the simulator never does.
	if w.version.AtLeast(23, 2) {
		w.settle()
		w.jobIs(id, slurm.Pending)
	}
}

func resumeTimeout(w *world) {
	id := w.job(slurmsim.JobSpec{}, w.b)
	w.powerUp(w.a)
	w.set(w.a, slurm.SetDrain, "admin")
	w.becomes(w.a, "DOWN+POWERED_DOWN")
	w.reasonIs(w.a, w.byRelease("", "admin : ", "admin : ")+"ResumeTimeout reached")
	w.called(slurmsim.ResumeFail, w.a, 1)
	w.called(slurmsim.Suspend, w.a, 0)
	w.becomes(w.b, "DOWN+POWERED_DOWN")
	w.reasonIs(w.b, "ResumeTimeout reached")
	w.jobBecomes(id, slurm.Pending)
}

func oldBootIsShownButNotAccepted(w *world) {
	w.powerUp(w.a)
	w.must(w.startSlurmd(w.a, false))
	hasBootTime := func() string { return fmt.Sprint(!w.node(w.a).BootTime.IsZero()) }
	w.eventually("having a boot time", "true", hasBootTime)
	w.is(w.a, "IDLE+POWERING_UP")
	w.must(w.startSlurmd(w.a, true))
	w.becomes(w.a, "IDLE")
	w.set(w.a, slurm.SetPowerDown, "")
	w.becomes(w.a, "IDLE+POWERING_DOWN")
	w.killSlurmd(w.a)
	w.set(w.a, slurm.SetResume, "")
	w.powerUp(w.a)
	w.equal("having the last machine's boot time", hasBootTime(), "true")
}

func slurmdBringsUpAnOffNode(w *world) {
	w.must(w.startSlurmd(w.a, true))
	w.becomes(w.a, "IDLE")
	w.called(slurmsim.Resume, w.a, 0)
	w.powerUp(w.b)
	w.set(w.b, slurm.SetDown, "r")
	w.must(w.startSlurmd(w.b, true))
	w.becomes(w.b, "DOWN")
}

func notResponding(w *world) {
	w.boot(w.a)
	w.killSlurmd(w.a)
	w.boot(w.b)
	w.set(w.b, slurm.SetDrain, "admin")
	w.killSlurmd(w.b)
	w.becomes(w.a, "DOWN")
	w.reasonIs(w.a, "Not responding")
	w.becomes(w.b, "DOWN+DRAIN")
	w.reasonIs(w.b, w.byRelease("admin", "admin : Not responding", "admin : Not responding"))
}

func unexpectedReboot(w *world) {
	w.boot(w.a)
	id := w.job(slurmsim.JobSpec{}, w.a)
	w.jobBecomes(id, slurm.Running)
	w.settle()
	w.must(w.startSlurmd(w.a, true))
	w.becomes(w.a, "DOWN")
	w.reasonIs(w.a, "Node unexpectedly rebooted")
	w.jobBecomes(id, slurm.Pending)
}

func invalidRegistration(w *world) {
	w.powerUp(w.a)
	w.must(w.startSlurmd(w.a, true))
	w.becomes(w.a, "IDLE+DRAIN+INVALID_REG")
	w.reasonIs(w.a, missingGPU)
	w.refuses(w.a, slurm.SetResume)
	w.refuses(w.a, slurm.SetUndrain)
	w.killSlurmd(w.a)
	w.set(w.a, slurm.SetDown, "r")
	w.is(w.a, "DOWN+DRAIN+INVALID_REG")
	w.set(w.a, slurm.SetPowerDownForce, "")
	w.becomes(w.a, "DOWN+POWERING_DOWN+INVALID_REG")
	w.set(w.a, slurm.SetResume, "")
	w.is(w.a, "IDLE+POWERED_DOWN")
}

func powerDownDropsDrain(w *world) {
	w.boot(w.a)
	w.set(w.a, slurm.SetDrain, "admin")
	w.set(w.a, slurm.SetPowerDownForce, "")
	w.becomes(w.a, "IDLE+POWERING_DOWN")
	w.reasonIs(w.a, "admin")

	w.set(w.b, slurm.SetDown, "ours")
	w.set(w.b, slurm.SetPowerDownForce, "")
	w.becomes(w.b, "DOWN+POWERING_DOWN")
	w.set(w.b, slurm.SetDrain, "admin")
	w.is(w.b, "DOWN+POWERING_DOWN+DRAIN")
	w.set(w.b, slurm.SetUndrain, "")
	w.is(w.b, "DOWN+POWERING_DOWN")
	w.reasonIs(w.b, "admin")
}

func staleReasons(w *world) {
	for _, name := range []string{w.a, w.b} {
		w.set(name, slurm.SetPowerDownForce, "old")
		w.called(slurmsim.Suspend, name, 1)
	}
	w.becomes(w.b, "IDLE+POWERED_DOWN")
	w.reasonIs(w.b, "old")
	w.job(slurmsim.JobSpec{}, w.b)
	w.becomes(w.b, "MIXED+POWERING_UP")
	w.reasonIs(w.b, "") // an allocation clears it

	w.boot(w.a)
	w.reasonIs(w.a, w.byRelease("", "old", ""))
	w.settle()
	w.must(w.startSlurmd(w.a, true))
	w.becomes(w.a, "DOWN")
	w.reasonIs(w.a, w.byRelease("Node unexpectedly rebooted", "old", "Node unexpectedly rebooted"))
}

func powerDownWaitsForTheJob(w *world) {
	w.boot(w.a)
	id := w.job(slurmsim.JobSpec{Duration: 8 * time.Second, Exclusive: true}, w.a)
	w.jobBecomes(id, slurm.Running)
	w.must(w.admin("update", "nodename="+w.a, "state=power_down_asap", "reason=r"))
	w.is(w.a, "ALLOCATED+POWER_DOWN+DRAIN")
	w.becomes(w.a, "IDLE+POWERING_DOWN")
	w.jobIs(id, slurmsim.Completed)
}

func hooksAreRepeated(w *world) {
	w.powerUp(w.a)
	w.set(w.a, slurm.SetPowerUp, "")
	w.called(slurmsim.Resume, w.a, 2)

	w.set(w.b, slurm.SetPowerDown, "")
	w.called(slurmsim.Suspend, w.b, 1)
	w.set(w.b, slurm.SetPowerUp, "")
	w.must(w.startSlurmd(w.b, true))
	w.settle()
	w.is(w.b, "IDLE+POWERING_DOWN")
	w.called(slurmsim.Resume, w.b, 0)
}

func reservations(w *world) {
	names := func() string {
		all, err := w.client.Reservations(w.Context())
		w.must(err)
		text := ""
		for _, r := range all {
			text += fmt.Sprint(r.Name, r.Nodes, time.Until(r.End).Round(time.Hour))
		}
		return text
	}
	booting := w.job(slurmsim.JobSpec{}, w.a)
	w.becomes(w.a, "MIXED+POWERING_UP")
	r := slurm.Reservation{Name: "rest", Nodes: []string{w.a, w.b}, End: time.Now().Add(time.Hour)}
	w.must(w.client.CreateReservation(w.Context(), r))
	w.equal("the reservations", names(), fmt.Sprint("rest", r.Nodes, time.Hour))
	if w.client.CreateReservation(w.Context(), r) == nil {
		w.Fatal("a name was taken twice")
	}
	waiting := w.job(slurmsim.JobSpec{}, w.b)
	w.powerUp(w.b)
	w.settle()
	w.jobIs(booting, slurm.Configuring)
	w.jobIs(waiting, slurm.Pending)

	r.Nodes, r.End = []string{w.b}, time.Now().Add(3*time.Second)
	w.must(w.client.UpdateReservation(w.Context(), r))
	w.jobBecomes(waiting, slurm.Configuring) // on a node that is already powering up
	w.eventually("the reservations", "", names)
	w.must(w.client.DeleteReservation(w.Context(), r.Name))

	r.End = time.Now().Add(time.Hour)
	w.must(w.client.CreateReservation(w.Context(), r))
	w.must(w.client.DeleteReservation(w.Context(), r.Name))
	w.equal("the reservations", names(), "")
}

func takeover(w *world) {
	ping := func(want string) {
		w.Helper()
		controllers, err := w.client.Controllers(w.Context())
		w.must(err)
		w.equal("the ping", fmt.Sprint(controllers), want)
	}
	ping("[{primary true} {backup true}]")
	w.powerUp(w.a)
	w.equal("the caller", w.called(slurmsim.Resume, w.a, 1)[0].Controller, slurmtest.Primary)

	w.must(w.stopController(slurmtest.Primary))
	stopped := time.Now()
	ping("[{primary false} {backup true}]") // although it is not yet in charge
	w.Logf("ping took %s", time.Since(stopped))
	w.is(w.a, "IDLE+POWERING_UP") // a command waits for the takeover
	w.Logf("the first answer took %s", time.Since(stopped))
	w.set(w.b, slurm.SetPowerUp, "")
	w.equal("the caller", w.called(slurmsim.Resume, w.b, 1)[0].Controller, slurmtest.Backup)
	w.called(slurmsim.Resume, w.a, 1)

	// This cluster has idle_on_node_suspend.
	w.set(w.b, slurm.SetDown, "r")
	w.set(w.b, slurm.SetPowerDownForce, "")
	w.becomes(w.b, "IDLE+POWERING_DOWN")

	w.must(w.stopController(slurmtest.Backup))
	ping("[{primary false} {backup false}]")
	stopped = time.Now()
	if err := w.client.TellJobs(w.Context(), []slurm.Notice{{Job: 1, Text: "x"}}); !errors.Is(err, slurm.ErrUnreachable) {
		w.Fatalf("with no controller, TellJobs gave %v", err)
	}
	w.Logf("failing took %s", time.Since(stopped))
	w.must(w.startController(slurmtest.Primary))
	w.is(w.b, "IDLE+POWERING_DOWN")
}
