package simulation

import (
	"fmt"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestRebootIsNoFailure(t *testing.T) {
	simulate(t, oneNodeset("min_nodes = 1"), func(w *world) {
		time.Sleep(time.Minute)
		vm := w.vm("c-n-0")
		w.set(func(s *switches) { s.mute = true })
		must(t, w.slurm.Admin("reboot", "asap", "c-n-0"))
		w.await(time.Minute, "the reboot", func() bool { return w.node("c-n-0").Has(slurm.RebootIssued) })
		time.Sleep(2 * time.Minute)
		equal(w, "VM stays", w.exists(vm), true)
		equal(w, "still rebooting", w.node("c-n-0").Has(slurm.RebootIssued), true)
	})
}

func TestNodeReturnsFromARebootThatCannotEnd(t *testing.T) {
	mute := func(w *world) { w.set(func(s *switches) { s.mute = true }) }
	for name, c := range map[string]struct{ before, after func(*world) }{
		"its slurmd does not come back": {func(w *world) { w.slurm.Cancel(w.run("c-n-0")) }, mute},
		"its VM is lost under a job":    {func(w *world) { w.run("c-n-0") }, func(w *world) { must(w.t, w.cloud.Remove(w.vm("c-n-0").ID)) }},
		"its slurmd was dead already": {func(w *world) {
			w.run("c-n-0")
			w.hosts[0].kill()
			w.killSlurmd("c-n-0")
			w.await(10*time.Minute, "DOWN", func() bool { return w.node("c-n-0").Base == slurm.Down })
			w.slurm.Cancel(1)
		}, func(w *world) { w.hosts[0].start() }},
		"it never boots": {func(w *world) {
			w.admin("c-n-0", "power_up")
			time.Sleep(2 * time.Second)
		}, mute},
	} {
		for _, version := range []slurm.Version{{Major: 22, Minor: 5}, {Major: 24, Minor: 11}, {Major: 26, Minor: 5}} {
			t.Run(fmt.Sprint(name, " on ", version), func(t *testing.T) {
				s := oneNodeset(inZoneA)
				s.slurm.Version = version
				simulate(t, s, func(w *world) {
					c.before(w)
					c.after(w)
					must(t, w.slurm.Admin("reboot", "asap", "c-n-0"))
					w.awaitPool(10*time.Minute, "c-n-0")

					mute(w) // 24.11 still has the reboot's reason when this boot times out
					w.admin("c-n-0", "power_up")
					time.Sleep(resumeTimeout)
					w.awaitPool(10*time.Minute, "c-n-0")
				})
			})
		}
	}
}

func TestDrainOutlastsARebootThatTimesOut(t *testing.T) {
	s := oneNodeset(inZoneA + "min_nodes = 1")
	s.slurm.Version = slurm.Version{Major: 22, Minor: 5} // later ones keep the drain themselves
	simulate(t, s, func(w *world) {
		w.slurm.Cancel(w.run("c-n-0"))
		w.judge.hold("c-n-0", slurm.SetDrain)
		time.Sleep(oneSync)
		w.set(func(s *switches) { s.mute = true })
		must(t, w.slurm.Admin("reboot", "asap", "c-n-0"))
		w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		time.Sleep(10 * time.Minute)
		equal(w, "drained", w.node("c-n-0").Has(slurm.Drain), true)
	})
}

func TestDrainThatIsSetWhileARebootWaitsIsKept(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.run("c-n-0")
		must(t, w.slurm.Admin("reboot", "c-n-0"))
		must(t, w.slurm.Admin("update", "nodename=c-n-0", "state=drain", "reason=bad DIMM"))
		must(t, w.cloud.Remove(w.vm("c-n-0").ID))
		time.Sleep(5 * time.Minute)
		n := w.node("c-n-0")
		equal(w, "drained", n.Has(slurm.Drain) && n.Reason == "bad DIMM", true)
	})
}

func TestRebootWithAReasonThatTimesOutWaitsForTheAdministrator(t *testing.T) {
	s := oneNodeset(inZoneA + "min_nodes = 1")
	s.slurm.Version = slurm.Version{Major: 26, Minor: 5}
	simulate(t, s, func(w *world) {
		time.Sleep(time.Minute)
		w.set(func(s *switches) { s.mute = true })
		must(t, w.slurm.Admin("reboot", "asap", "reason=kernel", "c-n-0"))
		time.Sleep(10 * time.Minute)
		w.set(func(s *switches) { s.mute = false })
		equal(w, "drained", w.node("c-n-0").Has(slurm.Drain), true)
		w.admin("c-n-0", "undrain")
		w.awaitJob(5*time.Minute, w.submit(slurmsim.JobSpec{NodeList: "c-n-0"}), slurm.Running)
	})
}

func TestQueueDoesNotExcuseASlowReboot(t *testing.T) {
	simulate(t, oneNodeset(flexStart), func(w *world) {
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0", TimeLimit: 10 * time.Hour})
		w.awaitJob(3*time.Minute, job, slurm.Running)
		w.set(func(s *switches) { s.mute = true })
		w.slurm.Cancel(job)
		must(t, w.slurm.Admin("reboot", "c-n-0"))
		time.Sleep(14 * time.Minute)
		equal(w, "VMs within the boot's limit", len(w.nodeVMs()), 1)
		w.awaitNothing(5 * time.Minute)
		w.awaitPool(time.Minute, "c-n-0")
	})
}

func TestDrainOutlastsABootThatTimesOutWhileARebootWaits(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.set(func(s *switches) { s.mute = true })
		w.admin("c-n-0", "power_up")
		time.Sleep(2 * time.Second)
		must(t, w.slurm.Admin("reboot", "c-n-0"))
		must(t, w.slurm.Admin("update", "nodename=c-n-0", "state=drain", "reason=bad DIMM"))
		time.Sleep(2 * resumeTimeout)
		n := w.node("c-n-0")
		equal(w, "drained", n.Has(slurm.Drain) && n.Reason == "bad DIMM", true)
		w.admin("c-n-0", "undrain")
		w.awaitPool(time.Minute, "c-n-0")
	})
}

func TestEpilogThatFailsBeforeARebootCostsNoNode(t *testing.T) {
	s := oneNodeset("")
	s.slurm.Version = slurm.Version{Major: 24, Minor: 11}
	simulate(t, s, func(w *world) {
		w.set(func(s *switches) { s.badEpilog = true })
		job := w.run("c-n-0")
		must(t, w.slurm.Admin("reboot", "c-n-0"))
		w.slurm.Cancel(job)
		w.awaitPool(5*time.Minute, "c-n-0")
	})
}

// Slurm 24.11 leaves a reboot's reason on the node, and a later DOWN that it sets for an unexpected one gets no other.
func TestDownUnderTheReasonOfAnEarlierReboot(t *testing.T) {
	for name, asked := range map[string]bool{"is Slurm's after an unexpected one": false, "is kept after nextstate=down": true} {
		t.Run(name, func(t *testing.T) {
			s := oneNodeset(inZoneA + "min_nodes = 1")
			s.slurm.Version = slurm.Version{Major: 24, Minor: 11}
			simulate(t, s, func(w *world) {
				time.Sleep(time.Minute)
				must(t, w.slurm.Admin("reboot", "c-n-0"))
				time.Sleep(time.Minute)
				equal(w, "the reason", w.node("c-n-0").Reason, "reboot requested : reboot issued")
				if asked {
					w.judge.touch("c-n-0")
					w.set(func(s *switches) { s.mute = true })
					must(t, w.slurm.Admin("reboot", "nextstate=down", "c-n-0"))
					time.Sleep(2 * oneSync)
					w.set(func(s *switches) { s.mute = false })
				}
				w.startSlurmd(time.Now())
				equal(w, "the state", w.node("c-n-0").Base, slurm.Down)
				time.Sleep(5 * time.Minute)
				if equal(w, "it is still DOWN", w.node("c-n-0").Base == slurm.Down, asked); asked {
					w.admin("c-n-0", "resume")
				}
			})
		})
	}
}
