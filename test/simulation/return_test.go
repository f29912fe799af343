package simulation

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// eachRelease runs a story on each release of Slurm.
func eachRelease(t *testing.T, s setup, story func(*world)) {
	t.Helper()
	for _, version := range []slurm.Version{{Major: 22, Minor: 5}, {Major: 24, Minor: 11}, {Major: 26, Minor: 5}} {
		t.Run(version.String(), func(t *testing.T) {
			s.slurm.Version = version
			simulate(t, s, story)
		})
	}
}

// takesAJobAfterAReconfigure is the test of a node that has come back whole.
func (w *world) takesAJobAfterAReconfigure() {
	const node = "c-n-0"
	w.t.Helper()
	w.awaitPool(5*time.Minute, node)
	must(w.t, errOf(w.daemon().Reset(w.t.Context(), control.Reset{Nodeset: "n"})))
	must(w.t, w.slurm.Admin("reconfigure"))
	w.awaitJob(3*time.Minute, w.submit(slurmsim.JobSpec{NodeList: node}), slurm.Running)
}

// missTheTimeout has Slurm give the first node up, as it boots while the daemon is away.
func (w *world) missTheTimeout() {
	w.t.Helper()
	const node = "c-n-0"
	w.set(func(s *switches) { s.mute = true })
	w.admin(node, "power_up")
	time.Sleep(time.Minute)
	w.hosts[0].kill()
	w.set(func(s *switches) { s.mute = false })
	w.await(resumeTimeout, "ResumeTimeout", func() bool { return w.node(node).Base == slurm.Down })
}

func TestFailingANodeMakesSlurmLookUpNoName(t *testing.T) {
	for _, cloudDNS := range []bool{false, true} {
		s := oneNodeset(inZoneA + "[nodeset.slow]\ninstance_template = \"base\"\nmax_nodes = 1\n" + flexStart)
		s.slurm.CloudDNS = cloudDNS
		eachRelease(t, s, func(w *world) {
			w.stockOut(0, zoneA)
			w.cloud.SetCapacity(gcesim.Pool{Zone: zoneA, Provisioning: gcesim.FlexStart}, 0)
			job := w.submit(hourOn("c-n-0,c-slow-0"))
			w.awaitRequeue(time.Minute, job)
			time.Sleep(time.Minute)
			w.judge.note(func() { equal(w, "names looked up", fmt.Sprint(w.judge.stalls), "[]") })

			w.stockOut(gcesim.Unlimited, zoneA)
			w.cloud.SetCapacity(gcesim.Pool{Zone: zoneA, Provisioning: gcesim.FlexStart}, gcesim.Unlimited)
			w.awaitJob(10*time.Minute, job, slurm.Running)
			for _, name := range []string{"c-n-0", "c-slow-0"} {
				equal(w, name+" can be reached", slices.Contains([]string{name, w.vm(name).IP}, w.node(name).Addr), true)
			}
		})
	}
}

func TestReturnedNodeTakesJobsForGood(t *testing.T) {
	for name, failure := range map[string]func(*world){
		"stockout": func(w *world) {
			w.stockOut(0, zoneA)
			w.awaitRequeue(time.Minute, w.submit(slurmsim.JobSpec{NodeList: "c-n-0", Interactive: true}))
			w.stockOut(gcesim.Unlimited, zoneA)
		},
		"invalid registration": func(w *world) {
			w.set(func(s *switches) { s.invalid = true })
			w.awaitRequeue(time.Minute, w.submit(slurmsim.JobSpec{NodeList: "c-n-0", Interactive: true}))
			w.set(func(s *switches) { s.invalid = false })
		},
		"ResumeTimeout": func(w *world) {
			w.missTheTimeout()
			w.hosts[0].start()
		},
		"an earlier state=resume": func(w *world) {
			must(w.t, w.slurm.Admin("update", "nodename=c-n-0", "state=down", "reason=slurm-gcpd: stockout: none"))
			w.admin("c-n-0", "resume")
			must(w.t, w.slurm.Admin("reconfigure"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachRelease(t, oneNodeset(inZoneA), func(w *world) {
				failure(w)
				w.takesAJobAfterAReconfigure()
			})
		})
	}
}

func TestVMThatRegistersAfterResumeTimeoutLeavesNoNodeDown(t *testing.T) {
	eachRelease(t, oneNodeset(inZoneA), func(w *world) {
		w.missTheTimeout()
		w.startSlurmd(time.Now())
		w.hosts[0].start()
		w.awaitNoVMs(2 * time.Minute)
		w.takesAJobAfterAReconfigure()
	})
}

func TestNodeThatSlurmDrainsGetsANewVM(t *testing.T) {
	for name, more := range map[string]string{"one of min_nodes": "min_nodes = 1", "any other": ""} {
		t.Run(name, func(t *testing.T) {
			s := oneNodeset(inZoneA + more)
			s.daemon = `sync_interval = "2m"` // longer than SuspendTime
			eachRelease(t, s, func(w *world) {
				first := w.run("c-n-0")
				old := w.vm("c-n-0")
				must(w.t, w.slurm.Admin("update", "nodename=c-n-0", "state=drain", "reason=Kill task failed (JobId=7 StepId=0)"))
				time.Sleep(5 * time.Minute)
				equal(w, "the VM stays under its job", w.exists(old), true)
				w.slurm.Cancel(first)
				w.awaitJob(10*time.Minute, w.submit(slurmsim.JobSpec{NodeList: "c-n-0"}), slurm.Running)
				equal(w, "the VM is still the old one", w.exists(old), false)
			})
		})
	}
}

func TestBrokenEpilogOpensTheBreaker(t *testing.T) {
	for _, downOnIdle := range []bool{false, true} {
		s := oneNodeset(inZoneA)
		s.downOnIdle = downOnIdle
		simulate(t, s, func(w *world) {
			w.set(func(s *switches) { s.badEpilog = true })
			short := slurmsim.JobSpec{Partition: "n", NodeList: "c-n-0", Duration: time.Second, Exclusive: true}
			var last slurm.JobID
			for range 200 {
				last = w.submit(short)
			}
			w.contains("problem", w.awaitProblem(10*time.Minute, "breaker_open").Detail, "Epilog error")
			equal(w, "VMs bought by then", w.creates(), 3)
			time.Sleep(time.Hour)
			if w.creates() > 20 {
				t.Errorf("%d VMs were bought in an hour", w.creates())
			}
			w.set(func(s *switches) { s.badEpilog = false })
			w.awaitJob(4*time.Hour, last, slurmsim.Completed)
		})
	}
}

func TestDrainsBetweenGoodJobsOpenNoBreaker(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		for range 4 {
			for _, bad := range []bool{true, false} {
				w.set(func(s *switches) { s.badEpilog = bad })
				w.awaitJob(5*time.Minute, w.submit(slurmsim.JobSpec{Duration: time.Second}), slurmsim.Completed)
				w.awaitNoVMs(5 * time.Minute)
			}
		}
		equal(w, "losses", w.counter("node_losses_total", "drained_by_slurm"), 4)
		equal(w, "breakers", w.counter("breaker_trips_total"), 0)
	})
}

func TestStatusShowsANodeThatIsOffAndTakesNoJob(t *testing.T) {
	s := oneNodeset(inZoneA)
	s.slurm.Version = slurm.Version{Major: 22, Minor: 5}
	simulate(t, s, func(w *world) {
		w.set(func(s *switches) {
			s.slurmFault = func(c slurmsim.Command) slurmsim.Fault { return ifElse(c.Changes(), slurmsim.Refuse, slurmsim.NoFault) }
		})
		w.judge.hold("c-n-0", slurm.SetDown)
		w.judge.hold("c-n-1", slurm.SetDrain)
		w.admin("c-n-0", "resume")
		equal(w, "unusable", w.awaitProblem(5*time.Minute, "unusable").Nodes, "c-n-0")
		equal(w, "set aside", w.awaitProblem(time.Minute, "set_aside").Nodes, "c-n-1")

		w.set(func(s *switches) { s.slurmFault = nil })
		w.admin("c-n-1", "undrain")
		w.await(5*time.Minute, "no problem is left", func() bool { return len(w.status().Problems) == 0 })
	})
}

// A registration for a node that is off wipes the reason, and with it the mark of whose drain it is.
func TestOwnDrainStaysOursWhenItsReasonIsWiped(t *testing.T) {
	s := oneNodeset(inZoneA)
	s.slurm.Version = slurm.Version{Major: 22, Minor: 5}
	simulate(t, s, func(w *world) {
		w.addVM("c-n-0", zoneA, gcesim.StatusRunning, muteLabel)
		must(t, w.slurm.Admin("update", "nodename=c-n-0", "state=drain", "reason=slurm-gcpd: maintenance: work on its host"))
		time.Sleep(oneSync)
		w.startSlurmd(time.Now())
		equal(w, "the reason", w.node("c-n-0").Reason, "")
		w.awaitNoVMs(5 * time.Minute)
		w.takesAJobAfterAReconfigure()
	})
}

func TestAdministratorsDrainOutlastsSlurmstepds(t *testing.T) {
	eachRelease(t, oneNodeset(inZoneA), func(w *world) {
		job := w.run("c-n-0")
		for _, reason := range []string{"ticket 4711", "Kill task failed"} {
			must(w.t, w.slurm.Admin("update", "nodename=c-n-0", "state=drain", "reason="+reason))
			time.Sleep(2 * oneSync)
		}
		w.slurm.Cancel(job)
		time.Sleep(10 * time.Minute)
		equal(w, "the drain", fmt.Sprint(w.node("c-n-0").Has(slurm.Drain), " ", w.node("c-n-0").Reason), "true ticket 4711")
	})
}

func TestVMThatComesWhileTheDaemonIsAwayCanBeReachedByName(t *testing.T) {
	s := oneNodeset(inZoneA)
	s.slurm.CloudDNS, s.slurm.Version = true, slurm.Version{Major: 22, Minor: 5}
	simulate(t, s, func(w *world) {
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		time.Sleep(4 * time.Second)
		w.hosts[0].kill()
		w.awaitJob(time.Minute, job, slurm.Running)
		equal(w, "its address", w.node("c-n-0").Addr, "c-n-0")
	})
}

func TestNodeIsSearchedBeforeItReturnsIfTheRecordsAreLost(t *testing.T) {
	s := oneNodeset(inZoneA)
	s.cloud.ListLag = 9 * time.Minute
	simulate(t, s, func(w *world) {
		w.slurm.Cancel(w.run("c-n-0"))
		w.hosts[0].loseState(false)
		w.admin("c-n-0", "power_down")
		time.Sleep(5 * time.Second)
		must(t, os.RemoveAll(w.hosts[0].dir))
		must(t, os.Mkdir(w.hosts[0].dir, 0o700))
		w.hosts[0].start()
		w.awaitNoVMs(6 * time.Minute) // before any list shows it
	})
}
