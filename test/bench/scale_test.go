//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
)

const (
	fleet      = 5000
	largeFleet = 50000
	// So many one-node resumes are spread over one sync.
	probes = 12
)

// trip is one step of a fleet's life, measured.
type trip struct {
	began      time.Time
	hook, last time.Duration // until the hook's exit, and the last call's arrival
	cpu        time.Duration
}

func (s *site) resumeFleet(count int) trip {
	s.t.Helper()
	calls, before := s.powerUp(nodesOf("cpu", count), count), s.cpu()
	began, took := s.hook(calls)
	last := s.cloud.waitRequests(began, "bulkInsert", "hpc-cpu-", count/gce.MaxBulk)
	s.waitQuietly(control.Booting, count)
	return trip{began, took, last.Sub(began), s.cpu() - before}
}

// waitQuietly waits for the fleet without polling a busy daemon, whose answers would count as its work.
func (s *site) waitQuietly(state control.State, count int) {
	s.t.Helper()
	s.WaitFor("the daemon to end its calls", func() bool {
		return len(s.cloud.since(time.Now().Add(-3*operationDuration), &s.cloud.requests, func(arrival) bool { return true })) == 0
	})
	s.settle()
	s.waitNodes("cpu", state, count)
	s.settle()
}

// bringUp makes the fleet run, and leaves the daemon syncing without a pause worth the name.
func (s *site) bringUp(count int) {
	s.t.Helper()
	s.register(nodesOf("cpu", count))
	s.setSyncInterval("2s")
	s.waitNodes("cpu", control.Up, count)
	s.cloud.waitSync()
}

func (s *site) measureSyncs(what figure) {
	s.t.Helper()
	for range 3 {
		before := s.cpu()
		s.cloud.waitSync()
		s.record(what, (s.cpu() - before).Seconds(), 0)
	}
}

func (s *site) stopSyncs() {
	s.t.Helper()
	s.setSyncInterval(noSyncs)
	reloaded := time.Now()
	s.WaitFor("the last sync", func() bool {
		status, err := s.control.Status(s.t.Context())
		return err == nil && status.LastSync.After(reloaded)
	})
}

func (s *site) suspendFleet(count int) trip {
	s.t.Helper()
	calls, before := s.powerDown(nodesOf("cpu", count), count), s.cpu()
	began, took := s.hook(calls)
	last := s.cloud.waitRequests(began, "instances.delete", "hpc-cpu-", count)
	s.waitQuietly(control.Off, count)
	return trip{began, took, last.Sub(began), s.cpu() - before}
}

func (s *site) resumeSpare(calls []call) time.Duration {
	s.t.Helper()
	began, _ := s.hook(calls)
	return s.cloud.waitRequests(began, "bulkInsert", calls[0].nodes, 1).Sub(began)
}

func TestFleet(t *testing.T) {
	rounds(t, 5, func(t *testing.T) {
		s := newSite(t, setup{tables: nodeset("cpu", fleet) + nodeset("spare", 1), syncInterval: noSyncs})
		floor := milliseconds(s.hookFloor())
		s.record(resumeOne, milliseconds(s.resumeSpare(s.powerUp("hpc-spare-0", 1))), floor)
		s.waitNodes("spare", control.Booting, 1)

		resume := s.resumeFleet(fleet)
		s.record(hookExit, milliseconds(resume.hook), floor)
		s.record(resumeAll, milliseconds(resume.last), floor)
		s.record(resumeReads, s.cloud.reads(resume.began, resume.began.Add(resume.last)), 0)
		s.record(resumeCPU, resume.cpu.Seconds(), 0)

		s.register("hpc-spare-0")
		s.bringUp(fleet)
		s.measureSyncs(syncCPU)
		s.stopSyncs()

		suspend := s.suspendFleet(fleet)
		s.record(suspendAll, suspend.last.Seconds(), (fleet / writesInFlight * requestLatency).Seconds())
		s.record(suspendReads, s.cloud.reads(suspend.began, time.Now()), 0)
		s.record(suspendCPU, suspend.cpu.Seconds(), 0)
		s.record(peakMemory, s.memory("VmHWM"), 0)
	})
}

func TestLargeFleet(t *testing.T) {
	rounds(t, 3, func(t *testing.T) {
		s := newSite(t, setup{tables: nodeset("cpu", largeFleet) + nodeset("spare", probes), syncInterval: noSyncs})
		s.record(largeResumeCPU, s.resumeFleet(largeFleet).cpu.Seconds(), 0)
		s.bringUp(largeFleet)
		s.measureSyncs(largeSyncCPU)

		began := time.Now()
		s.check(s.program("status").Run())
		s.record(largeStatus, time.Since(began).Seconds(), 0)
		s.stopSyncs()
		s.record(largeResumeOne, s.worstResumeInASync().Seconds(), s.hookFloor().Seconds())

		s.record(largeSuspend, s.suspendFleet(largeFleet).cpu.Seconds(), 0)
		s.record(largeMemory, s.memory("VmHWM"), 0)
	})
}

func (s *site) worstResumeInASync() (worst time.Duration) {
	s.t.Helper()
	began := time.Now()
	s.stopSyncs() // it runs one
	length := time.Since(began)

	s.setSyncInterval(noSyncs)
	began = time.Now()
	for i := range probes {
		time.Sleep(time.Until(began.Add(length * time.Duration(i) / probes)))
		// Slurm is not told: the sync would serve these nodes before their hooks.
		one := call{kind: inbox.Resume, nodes: fmt.Sprint("hpc-spare-", i)}
		worst = max(worst, s.resumeSpare([]call{one}))
	}
	s.waitNodes("spare", control.Booting, probes)
	return worst
}

func TestIdle(t *testing.T) {
	rounds(t, 1, func(t *testing.T) {
		s := newSite(t, setup{tables: nodeset("cpu", fleet), syncInterval: "15s"})
		const watched = time.Minute
		before := s.cpu() + s.commandsCPU()
		time.Sleep(watched)
		s.record(idleCPU, 100*(s.cpu()+s.commandsCPU()-before).Seconds()/watched.Seconds(), 0)
	})
}
