package simulation

import (
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestRevBadAddressEditHalts(t *testing.T) {
	s := oneNodeset(fixedAddresses)
	s.slurm.SuspendTime = slurm.Infinite
	simulate(t, s, func(w *world) {
		old := w.warm()
		w.edit("subnetwork = \"fixed\"\nstatic_ips = [\"127.78.1.10-127.78.1.19\"]\n")
		time.Sleep(30 * time.Minute)
		equal(w, "old VMs", w.remaining(old), 9)
	})
}

func TestRevReplaceCommandHaltsOnBrokenShape(t *testing.T) {
	const when = "replace = { when = \"trigger\" }\n"
	s := oneNodeset(when)
	s.slurm.SuspendTime = slurm.Infinite
	simulate(t, s, func(w *world) {
		old := w.warm()
		w.edit(when + `machine_type = "n2-nosuch-4"`)
		must(t, w.daemon().Replace(w.t.Context(), control.Replace{Nodes: "c-n-[0-9]"}))
		time.Sleep(30 * time.Minute)
		equal(w, "old VMs", w.remaining(old), 9)
	})
}

func TestRevMuteCanaryHalts(t *testing.T) {
	s := oneNodeset("")
	s.slurm.SuspendTime = slurm.Infinite
	simulate(t, s, func(w *world) {
		old := w.warm()
		w.set(func(s *switches) { s.mute = true })
		w.edit(triggered)
		w.awaitProblem(10*time.Minute, "rollout_halted")
		time.Sleep(30 * time.Minute)
		equal(w, "old VMs", w.remaining(old), 9)
	})
}

func TestRevLoginKeepsAddressThroughBrokenEdit(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		job := w.run("c-n-0") // so that a lower address comes free
		w.edit(threeLogins)
		old := w.awaitLogins()
		w.slurm.Cancel(job)
		w.awaitNoVMs(5 * time.Minute)
		w.edit(threeLogins + triggered + `machine_type = "n2-nosuch-4"`)
		time.Sleep(10 * time.Minute)
		w.edit(threeLogins)
		w.awaitLogins()
		equal(w, "address", w.vm("login-001").IP, old[0].IP)
	})
}

func TestRevLoginNotDeletedWhileTemplateIsGone(t *testing.T) {
	simulate(t, oneNodeset(threeLogins), func(w *world) {
		old := w.awaitLogins()
		w.cloud.RemoveTemplate(project, "", "base")
		time.Sleep(2 * time.Minute)
		t.Log("PROBLEMS", w.status().Problems)
		w.edit(threeLogins + triggered)
		time.Sleep(10 * time.Minute)
		equal(w, "old VMs", w.remaining(old), 3)
	})
}

func TestRevStockoutBesideAnAddressBeingReleased(t *testing.T) {
	s := oneNodeset(fixedAddresses)
	s.cloud.AddressReleaseDelay = 15 * time.Second
	simulate(t, s, func(w *world) {
		first := w.submit(slurmsim.JobSpec{NodeList: "c-n-2", Duration: time.Second})
		w.awaitJob(time.Minute, first, slurmsim.Completed)
		w.admin("c-n-2", "power_down")
		w.awaitPool(time.Minute, "c-n-2")
		w.stockOut(0, zoneA)
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-[2-3]"})
		time.Sleep(100 * time.Second)
		for _, f := range w.job(job).Failures {
			t.Errorf("job lost its nodes: %s", f.AdminComment)
		}
	})
}

func TestRevListsWhileAddressesAreReleased(t *testing.T) {
	s := setup{nodesets: "[nodeset.n]\ninstance_template = \"base\"\nsubnetwork = \"fixed\"\nstatic_ips = [\"127.77.1.10-127.77.1.109\"]\n"}
	s.cloud.AddressReleaseDelay = 15 * time.Second
	simulate(t, s, func(w *world) {
		first := w.submit(slurmsim.JobSpec{Nodes: 100, Duration: time.Second})
		w.awaitJob(2*time.Minute, first, slurmsim.Completed)
		w.admin("c-n-[0-99]", "power_down")
		w.awaitPool(2*time.Minute, "c-n-99")
		t.Log("COUNTS", w.cloud.Counts())
		job := w.submit(slurmsim.JobSpec{Nodes: 100})
		time.Sleep(60 * time.Second)
		t.Log("COUNTS", w.cloud.Counts(), w.job(job).State, len(w.job(job).Failures))
	})
}

func TestRevRefusedReservationsBackOff(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.edit("subnetwork = \"fixed\"\nstatic_ips = [\"127.78.1.10-127.78.1.19\"]\nreserve_ips = true\n")
		time.Sleep(10 * time.Minute)
		if n := w.cloud.Counts()["addresses.insert"]; n > 60 {
			t.Errorf("%d addresses.insert for 10 addresses in 10 minutes", n)
		}
	})
}

func TestRevLoginsOneAtATimeAcrossARestart(t *testing.T) {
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

func TestRevInternalErrorBesideAnAddressBeingReleased(t *testing.T) {
	s := oneNodeset(fixedAddresses)
	s.cloud.AddressReleaseDelay = 15 * time.Second
	simulate(t, s, func(w *world) {
		first := w.submit(slurmsim.JobSpec{NodeList: "c-n-2", Duration: time.Second})
		w.awaitJob(time.Minute, first, slurmsim.Completed)
		w.admin("c-n-2", "power_down")
		w.awaitPool(time.Minute, "c-n-2")
		w.failing("instances.insert", 2, gcesim.Fault{OperationCode: "INTERNAL_ERROR", OnlyVMs: []string{"c-n-3"}})
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-[2-3]"})
		time.Sleep(100 * time.Second)
		for _, f := range w.job(job).Failures {
			t.Errorf("job lost its nodes: %s", f.AdminComment)
		}
	})
}
