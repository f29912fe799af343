package simulation

import (
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// breakZone gives each call to a zone a fault.
func (w *world) breakZone(zone string, fault gcesim.Fault) {
	w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault { return ifElse(r.Zone == zone, fault, gcesim.Fault{}) })
}

func TestRestartBesideAnUnreadableZoneServesNewJobs(t *testing.T) {
	faults := map[string]gcesim.Fault{"refusing": {Status: 503}, "forbidden": {Status: 403, Reason: "forbidden"}, "hanging": {Hang: true}}
	for name, fault := range faults {
		for when, story := range map[string]func(w *world, submit func()){
			"just after the restart": func(w *world, submit func()) { w.hosts[0].start(); submit() },
			"a minute after it":      func(w *world, submit func()) { w.hosts[0].start(); time.Sleep(time.Minute); submit() },
			"while it is down":       func(w *world, submit func()) { submit(); time.Sleep(20 * time.Second); w.hosts[0].start() },
			"after the state is lost": func(w *world, submit func()) {
				w.hosts[0].loseState(false)
				w.hosts[0].start()
				submit()
			},
		} {
			t.Run(name+", "+when, func(t *testing.T) {
				simulate(t, oneNodeset(""), func(w *world) {
					w.slurm.Cancel(w.run("c-n-0"))
					w.awaitPool(5*time.Minute, "c-n-0")
					w.breakZone(zoneA, fault)
					w.hosts[0].kill()
					var job slurm.JobID
					story(w, func() { job = w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-1]"}) })
					w.awaitJob(45*time.Second, job, slurm.Running)
					equal(w, "requeues", w.job(job).Restarts, 0)
					w.slurm.Cancel(job)
					w.awaitPool(5*time.Minute, "c-n-0")
				})
			})
		}
	}
}

func TestCreateThatACrashCutOffWaitsForItsUnreadableZone(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.stockOut(0, zoneB, zoneC)
		w.failing("bulkInsert", 1, gcesim.Fault{Hang: true, AfterEffect: true})
		w.set(func(s *switches) { s.mute = true })
		w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		time.Sleep(15 * time.Second)
		w.hosts[0].kill()
		w.stockOut(gcesim.Unlimited, zoneB, zoneC)
		w.breakZone(zoneA, gcesim.Fault{Status: 503})
		w.hosts[0].start()
		time.Sleep(2 * time.Minute)
		equal(w, "VMs", len(w.nodeVMs()), 1)
	})
}

func TestHangingZoneDoesNotHideAPreemption(t *testing.T) {
	for name, zones := range map[string]string{"unused": inZoneA, "allowed": ""} {
		for _, after := range []time.Duration{0, 40 * time.Second, 100 * time.Second, 10 * time.Minute} {
			t.Run(name+" "+after.String(), func(t *testing.T) {
				simulate(t, oneNodeset(zones+`provisioning = "spot"`), func(w *world) {
					job, vm := w.run("c-n-0"), w.vm("c-n-0")
					w.breakZone(ifElse(vm.Zone == zoneC, zoneB, zoneC), gcesim.Fault{Hang: true})
					time.Sleep(after)
					must(t, w.cloud.Preempt(vm.ID))
					w.contains("AdminComment", w.awaitRequeue(w.config().Daemon.SyncInterval*3/2, job), "preempted")
					w.awaitProblem(time.Minute, "zone_unreadable")
				})
			})
		}
	}
}

func TestZoneThatIsAlwaysSlowIsStillWatched(t *testing.T) {
	simulate(t, oneNodeset(inZoneA+`provisioning = "spot"`), func(w *world) {
		job := w.run("c-n-0")
		w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
			return ifElse(r.Zone == zoneA && r.Method == "instances.list", gcesim.Fault{Delay: 20 * time.Second}, gcesim.Fault{})
		})
		time.Sleep(5 * time.Minute)
		must(t, w.cloud.Preempt(w.vm("c-n-0").ID))
		w.contains("AdminComment", w.awaitRequeue(3*time.Minute, job), "preempted")
	})
}

func TestLoginVMIsMadeAgainAfterARestartBesideAnUnreadableZone(t *testing.T) {
	const two = "[instances.login]\nhostname = \"login\"\ninstance_template = \"base\"\nnum_instances = 2\n"
	simulate(t, oneNodeset(two), func(w *world) {
		time.Sleep(time.Minute)
		gone, hidden := w.vm("login-001"), w.vm("login-002")
		w.hosts[0].kill()
		w.breakZone(hidden.Zone, gcesim.Fault{Status: 503})
		must(t, w.cloud.Remove(gone.ID))
		must(t, w.reconfigure(oneNodeset(two+"zone = \""+gone.Zone+"\"").nodesets))
		w.hosts[0].start()
		time.Sleep(5 * time.Minute)
		equal(w, "login VMs", len(w.logins()), 2)
		equal(w, "the one that is made again", w.vm("login-001").Zone, gone.Zone)
	})
}

func TestKeptVMInAnUnreadableZoneOutlastsARestart(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		vm := w.addVM("c-n-0", zoneB, gcesim.StatusRunning, muteLabel)
		must(t, w.cloud.SetDeletionProtection(vm.ID, true))
		w.awaitProblem(time.Minute, "protected")
		w.hosts[0].kill()
		w.cloud.SetUnreachable(zoneB, true)
		w.hosts[0].start()
		w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		time.Sleep(time.Minute)
		equal(w, "creates", w.creates(), 0)
	})
}

func TestHookByHandBuysNoSecondVMWhileTheFirstCannotBeSeen(t *testing.T) {
	simulate(t, oneNodeset(inZoneA+`fallback = [{ zones = ["us-central1-b"] }]`), func(w *world) {
		w.run("c-n-0")
		w.hosts[0].loseState(false)
		w.cloud.SetUnreachable(zoneA, true)
		w.hosts[0].start()
		time.Sleep(50 * time.Millisecond)
		w.byHand(inbox.Resume, "c-n-0")
		time.Sleep(5 * time.Minute)
		equal(w, "creates", w.creates(), 1)
	})
}
