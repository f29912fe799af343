package simulation

import (
	"slices"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

const threeLogins = "[instances.login]\nhostname = \"login\"\ninstance_template = \"base\"\nnum_instances = 3\n"

func (w *world) logins() []gcesim.VM {
	return slices.DeleteFunc(w.cloud.VMs(), func(vm gcesim.VM) bool { return vm.Labels[instance.RoleLabel] != "login" })
}

func (w *world) runningLogins() int {
	return len(slices.DeleteFunc(w.logins(), func(vm gcesim.VM) bool { return vm.Status != gcesim.StatusRunning || vm.Deleting }))
}

func (w *world) awaitLogins() []gcesim.VM {
	w.t.Helper()
	w.await(time.Minute, "three login VMs", func() bool { return w.runningLogins() == 3 })
	return w.logins()
}

func TestLoginVMsAreSpreadRecreatedAndNeverMoved(t *testing.T) {
	simulate(t, oneNodeset(threeLogins), func(w *world) {
		old := w.awaitLogins()
		equal(w, "zones", old[0].Zone+old[1].Zone+old[2].Zone, zoneA+zoneB+zoneC)
		equal(w, "name", old[1].Name, "login-002")

		w.cloud.AddRegion(project, region, "us-central1-0")
		w.hosts[0].kill()
		w.hosts[0].start()
		time.Sleep(time.Minute)
		must(t, w.slurm.StopController("primary")) // they need it only to say whose they are
		must(t, w.cloud.Remove(old[1].ID))
		w.awaitLogins()
		equal(w, "others", w.remaining(old), 2)
		equal(w, "zone of the new VM", w.vm("login-002").Zone, zoneB)
	})
}

func TestLoginVMsAreReplacedOnlyByTheTriggerAndOneAtATime(t *testing.T) {
	simulate(t, oneNodeset(threeLogins), func(w *world) {
		old := w.awaitLogins()
		must(t, w.cloud.Stop(old[2].ID))
		const larger = threeLogins + "machine_type = \"n2-standard-4\"\n"
		w.edit(larger)
		time.Sleep(10 * time.Minute)
		equal(w, "after an edit", w.remaining(old), 3)

		w.edit(larger + triggered)
		within(10*time.Minute, func() bool {
			equal(w, "one of the running two is up", w.runningLogins() >= 1, true)
			return t.Failed()
		})
		for _, before := range old[:2] {
			vm := w.vm(before.Name)
			equal(w, "new VM", vm.MachineType+vm.Zone+vm.IP, "n2-standard-4"+before.Zone+before.IP)
		}
		equal(w, "the stopped one", w.vm("login-003").Status, gcesim.StatusTerminated)
	})
}

func TestBrokenLoginReplacementStopsAtTheFirst(t *testing.T) {
	simulate(t, oneNodeset(threeLogins), func(w *world) {
		old := w.awaitLogins()
		w.edit(threeLogins + triggered + `machine_type = "n2-nosuch-4"`)
		time.Sleep(time.Hour)
		equal(w, "old VMs after a typo", w.remaining(old), 3)
		w.contains("problem", w.awaitProblem(time.Second, "template_unreadable").Detail, "n2-nosuch-4")

		w.edit(threeLogins + triggered + `subnetwork = "nosuch"`)
		time.Sleep(time.Hour)
		equal(w, "old VMs", w.remaining(old), 2)
		equal(w, "reported", w.awaitProblem(time.Second, "missing").Nodes, "login-001")
		w.edit(threeLogins)
		w.awaitLogins()
	})
}

func TestDroppedLoginVMsAreReportedAndKept(t *testing.T) {
	simulate(t, oneNodeset(threeLogins), func(w *world) {
		old := w.awaitLogins()
		w.edit("")
		w.hosts[0].loseState(false)
		w.hosts[0].start()
		time.Sleep(time.Hour)
		equal(w, "VMs", w.remaining(old), 3)
		equal(w, "reported", w.awaitProblem(time.Second, "dropped").Nodes, "login-[001-003]")
		for _, vm := range old {
			must(t, w.cloud.Remove(vm.ID))
		}
		time.Sleep(time.Minute)
		_, reported := w.problem("dropped")
		equal(w, "reported once they are gone", reported, false)
	})
}

func TestCrashAtEveryStepOfReplacingLoginVMs(t *testing.T) {
	atEveryStep(t, oneNodeset(threeLogins), func(w *world) {
		old := w.awaitLogins()
		time.Sleep(2 * time.Second)
		_ = w.reconfigure(oneNodeset(threeLogins + triggered).nodesets) // a restart reads it too
		w.await(15*time.Minute, "all are replaced", func() bool {
			equal(w, "two are up", w.runningLogins() >= 2, true)
			return w.remaining(old) == 0 && w.runningLogins() == 3
		})
		for _, before := range old {
			equal(w, "place", w.vm(before.Name).Zone+w.vm(before.Name).IP, before.Zone+before.IP)
		}
	})
}

func TestLoginKeepsAddressThroughBrokenEdit(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		job := w.run("c-n-0") // so that a lower address comes free
		w.edit(threeLogins)
		old := w.awaitLogins()
		w.slurm.Cancel(job)
		w.awaitNoVMs(5 * time.Minute)
		w.edit(threeLogins + triggered + `subnetwork = "nosuch"`)
		time.Sleep(10 * time.Minute)
		equal(w, "old VMs", w.remaining(old), 2)
		w.edit(threeLogins)
		w.awaitLogins()
		equal(w, "address", w.vm("login-001").IP, old[0].IP)
	})
}

func TestLoginNotDeletedWhileTemplateIsGone(t *testing.T) {
	simulate(t, oneNodeset(threeLogins), func(w *world) {
		old := w.awaitLogins()
		w.cloud.RemoveTemplate(project, "", "base")
		time.Sleep(2 * time.Minute)
		w.edit(threeLogins + triggered)
		time.Sleep(10 * time.Minute)
		equal(w, "old VMs", w.remaining(old), 3)
	})
}

func TestLoginsOneAtATimeAcrossARestart(t *testing.T) {
	s := oneNodeset(threeLogins)
	s.cloud.RequestLatency, s.cloud.InsertDuration, s.cloud.DeleteDuration = 50*time.Millisecond, 8*time.Second, 2*time.Minute
	simulate(t, s, func(w *world) {
		w.awaitLogins()
		time.Sleep(2 * time.Minute)
		w.edit(threeLogins + triggered)
		w.await(time.Minute, "the first delete", func() bool { return w.runningLogins() == 2 })
		time.Sleep(5 * time.Second)
		w.hosts[0].kill()
		w.hosts[0].start()
		least := 3
		within(10*time.Minute, func() bool { least = min(least, w.runningLogins()); return false })
		equal(w, "fewest running", least, 2)
	})
}
