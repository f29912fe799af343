//go:build bench

package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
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
	s.WaitFor(fmt.Sprint("the fleet to be ", state), func() bool {
		time.Sleep(time.Second) // a large fleet's last step comes after a pause, in which the daemon is quiet
		s.settle()
		return s.hasNodes("cpu", state, count)
	})
	s.settle()
}

// bringUp makes the fleet run, and leaves the daemon syncing without a pause worth the name.
func (s *site) bringUp(count int) {
	s.t.Helper()
	// As if each had come from a call of its own, so that no two records are alike.
	for _, vm := range s.cloud.VMs() {
		vm.Labels[gce.RequestLabel] = fmt.Sprintf("%036d", vm.ID)
		s.check(s.cloud.SetLabels(vm.ID, vm.Labels))
	}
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
	s.waitSyncAfter(time.Now())
}

func (s *site) waitSyncAfter(began time.Time) {
	s.t.Helper()
	s.WaitFor("a sync", func() bool {
		status, err := s.control.Status(s.t.Context())
		return err == nil && status.LastSync.After(began)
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

// The two sizes take turns, since the machine's speed drifts and their figures are divided.
func TestFleet(t *testing.T) {
	for i := range 5 {
		t.Run(fmt.Sprint(fleet, "-", i+1), func(t *testing.T) { rounds(t, 2, measureFleet) })
		t.Run(fmt.Sprint(largeFleet, "-", i+1), func(t *testing.T) { rounds(t, 1, measureLargeFleet) })
	}
}

func measureFleet(t *testing.T) {
	s := newSite(t, setup{tables: nodeset("cpu", fleet) + nodeset("spare", 1) + nodeset("job", 4), syncInterval: noSyncs})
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
	s.Sbatch("--partition=job", "--nodes=4", "--wrap=true")
	began, _ := s.hook(s.catch(inbox.Resume, 4))
	s.record(resumeJob, milliseconds(s.cloud.waitRequests(began, "bulkInsert", "hpc-job-", 1).Sub(began)), floor)
	s.waitNodes("job", control.Booting, 4)

	suspend := s.suspendFleet(fleet)
	s.record(suspendAll, suspend.last.Seconds(), (fleet / writesInFlight * requestLatency).Seconds())
	s.record(suspendReads, s.cloud.reads(suspend.began, time.Now()), 0)
	s.record(suspendCPU, suspend.cpu.Seconds(), 0)
	s.record(peakMemory, s.memory("VmHWM"), 0)
}

func measureLargeFleet(t *testing.T) {
	s := newSite(t, setup{tables: nodeset("cpu", largeFleet) + nodeset("spare", probes), syncInterval: noSyncs})
	s.record(largeResumeCPU, s.resumeFleet(largeFleet).cpu.Seconds(), 0)
	s.bringUp(largeFleet)
	s.measureSyncs(largeSyncCPU)

	s.stopSyncs()
	s.record(largeStatus, s.worstInASync(s.timeStatus).Seconds(), 0)
	s.record(largeResumeOne, s.worstInASync(s.timeResume).Seconds(), s.hookFloor().Seconds())
	s.waitNodes("spare", control.Booting, probes)

	s.record(largeSuspend, s.suspendFleet(largeFleet).cpu.Seconds(), 0)
	s.record(largeMemory, s.memory("VmHWM"), 0)
}

func (s *site) timeStatus(int) time.Duration {
	began := time.Now()
	s.check(s.program("status").Run())
	return time.Since(began)
}

// timeResume does not tell Slurm, or the sync would serve the node before its hook.
func (s *site) timeResume(i int) time.Duration {
	return s.resumeSpare([]call{{kind: inbox.Resume, nodes: fmt.Sprint("hpc-spare-", i)}})
}

// worstInASync spreads probes evenly over one sync.
func (s *site) worstInASync(probe func(i int) time.Duration) (worst time.Duration) {
	s.t.Helper()
	began := time.Now()
	s.stopSyncs() // it runs one
	length := time.Since(began)

	s.setSyncInterval(noSyncs)
	began = time.Now()
	for i := range probes {
		time.Sleep(time.Until(began.Add(length * time.Duration(i) / probes)))
		worst = max(worst, probe(i))
	}
	s.waitSyncAfter(began)
	return worst
}

// Until a list has shown a VM, its absence from one does not mean that it has gone.
func TestSuspendOfNewVMs(t *testing.T) {
	const count = 1000
	for _, what := range []figure{suspendSeen, suspendUnseen} {
		rounds(t, 3, func(t *testing.T) {
			s := newSite(t, setup{tables: nodeset("cpu", count), syncInterval: noSyncs})
			began, _ := s.hook(s.powerUp(nodesOf("cpu", count), count))
			s.cloud.waitChanges(began, gcesim.MutationCreate, "", count)
			s.waitQuietly(control.Booting, count)
			if s.register(nodesOf("cpu", count)); what == suspendSeen {
				s.stopSyncs()
			}
			began, _ = s.hook(s.powerDown(nodesOf("cpu", count), count))
			s.waitNodes("cpu", control.Off, count)
			s.record(what, time.Since(began).Seconds(), operationDuration.Seconds())
		})
	}
}

func TestResumeUnderACrowdOfBrowsers(t *testing.T) {
	const nodes, browsers = 20000, 100
	rounds(t, 1, func(t *testing.T) {
		s := newSite(t, setup{tables: nodeset("cpu", nodes) + nodeset("spare", probes), syncInterval: "15s"})
		ctx, stop := context.WithCancel(t.Context())
		var crowd sync.WaitGroup
		var pages atomic.Int64
		client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: browsers}}
		for range browsers {
			crowd.Go(func() {
				request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+config.DefaultListen, nil)
				for ctx.Err() == nil {
					if page, err := client.Do(request); err == nil {
						_, err = io.Copy(io.Discard, page.Body)
						if errors.Join(err, page.Body.Close()) == nil && page.StatusCode == http.StatusOK {
							pages.Add(1)
						}
					}
				}
			})
		}
		s.WaitFor("pages", func() bool { return pages.Load() > browsers })
		var worst time.Duration
		for i := range probes {
			time.Sleep(time.Second)
			worst = max(worst, s.timeResume(i))
		}
		stop()
		crowd.Wait()
		s.record(crowdedResume, worst.Seconds(), s.hookFloor().Seconds())
	})
}
