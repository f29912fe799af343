package simulation

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/timelimit"
)

// announce gives a node's VM a window of an hour, and waits for a sync.
func (w *world) announce(node string, in time.Duration) time.Time {
	start := time.Now().Add(in).Truncate(time.Minute)
	must(w.t, w.cloud.AnnounceMaintenance(w.vm(node).ID, gcesim.Maintenance{Start: start, End: start.Add(time.Hour)}))
	time.Sleep(w.config().Daemon.SyncInterval + 2*time.Second)
	return start
}

func (w *world) windows() (text string) {
	for _, r := range w.slurm.Reservations() {
		text += fmt.Sprint(r.Nodes, r.Start.Add(timelimit.ExpiryMargin).Round(time.Minute).Unix())
	}
	return text
}

func TestMaintenanceWindowFollowsTheAnnouncement(t *testing.T) {
	simulate(t, oneNodeset("min_nodes = 1"), func(w *world) {
		w.slurm.Cancel(w.run("c-n-0"))
		start := w.announce("c-n-0", 30*time.Minute)
		equal(w, "windows", w.windows(), fmt.Sprint([]string{"c-n-0"}, start.Unix()))
		w.explain("c-n-0", "maintenance opens")
		long := w.submit(hourOn("c-n-0"))
		w.awaitJob(time.Minute, w.submit(slurmsim.JobSpec{NodeList: "c-n-0", TimeLimit: 10 * time.Minute, Duration: time.Second}), slurmsim.Completed)

		w.hosts[0].loseState(false)
		w.hosts[0].start()
		time.Sleep(time.Minute)
		equal(w, "the long job", w.job(long).State, slurm.Pending)

		start = w.announce("c-n-0", 2*time.Hour)
		equal(w, "windows", w.windows(), fmt.Sprint([]string{"c-n-0"}, start.Unix()))
		w.awaitJob(time.Minute, long, slurm.Running)
		w.slurm.Cancel(long)
		time.Sleep(time.Until(start) + time.Minute)
		w.judge.verdict()
	})
}

func TestMaintenanceThatPassesDuringARepairLeavesNoReservation(t *testing.T) {
	s := oneNodeset("min_nodes = 1")
	s.slurm.ReturnToService = 2 // so that the VM stays
	simulate(t, s, func(w *world) {
		w.slurm.Cancel(w.run("c-n-0"))
		time.Sleep(time.Until(w.announce("c-n-0", 10*time.Minute)) - 2*time.Second)
		w.hosts[0].kill()
		must(t, w.cloud.HostError(w.vm("c-n-0").ID, 4*time.Second))
		time.Sleep(time.Minute)
		w.hosts[0].start()
		w.await(2*time.Hour, "no window is left", func() bool { return w.windows() == "" })
	})
}

func TestMaintenanceOfOneHostReservesItsSlice(t *testing.T) {
	simulate(t, twoSlices(""), func(w *world) {
		job := w.run(firstSlice)
		start := w.announce("c-n-2", 24*time.Hour)
		equal(w, "windows", w.windows(), fmt.Sprint([]string{"c-n-0", "c-n-1", "c-n-2", "c-n-3"}, start.Unix()))
		w.slurm.Cancel(job)
		w.await(5*time.Minute, "the window goes with the VM", func() bool { return w.windows() == "" })
	})
}

func TestIgnoredMaintenance(t *testing.T) {
	simulate(t, oneNodeset(`maintenance = "ignore"`), func(w *world) {
		w.run("c-n-0")
		w.announce("c-n-0", time.Hour)
		equal(w, "windows", w.windows(), "")
	})
}

func TestMaintenanceStartsEarlyOnlyOnAnIdleNode(t *testing.T) {
	simulate(t, oneNodeset("min_nodes = 1\nmaintenance = \"start-early\""), func(w *world) {
		job := w.run("c-n-0")
		w.announce("c-n-0", 48*time.Hour)
		time.Sleep(time.Hour)
		equal(w, "calls under a job", w.cloud.Counts()["instances.performMaintenance"], 0)
		w.slurm.Cancel(job)
		w.awaitJob(time.Hour, w.submit(slurmsim.JobSpec{NodeList: "c-n-0", TimeLimit: 100 * time.Hour, Duration: time.Second}), slurmsim.Completed)
		equal(w, "calls", w.cloud.Counts()["instances.performMaintenance"], 1)
		w.judge.verdict()
	})
}

func TestMaintenanceThatHasWaitedSparesANewJobOnTheSlice(t *testing.T) {
	simulate(t, twoSlices(`maintenance = "start-early"`), func(w *world) {
		job := w.run(firstSlice)
		w.announce("c-n-3", 48*time.Hour)
		calls := w.failing("performMaintenance", math.MaxInt, gcesim.Fault{Status: 403, Reason: "rateLimitExceeded"})
		w.slurm.Cancel(job)
		w.await(5*time.Minute, "the call", func() bool { return len(calls()) > 0 })
		must(t, w.reconfigure(strings.Replace(w.setup.nodesets, "nodeset.n]", "nodeset.m]", 1))) // which opens the slice
		job = w.run("c-n-0")
		w.cloud.SetFaults(nil)
		time.Sleep(time.Hour)
		equal(w, "the job", w.job(job).State, slurm.Running)
	})
}

func TestReportFaulty(t *testing.T) {
	const gpus = "machine_type = \"a3-highgpu-8g\"\n"
	fault := control.ReportFaulty{Nodes: "c-n-0", Reason: "xid", Description: "Xid 79"}
	t.Run("drains, reports and replaces, through restarts", func(t *testing.T) {
		simulate(t, oneNodeset(gpus), func(w *world) {
			must(t, w.cloud.AddReservation(gcesim.Reservation{Project: project, Zone: zoneA, Name: "r", Count: 2, MachineType: "a3-highgpu-8g"}))
			w.edit(gpus + inZoneA + `reservation = "r"`)
			job, vm := w.run("c-n-0"), w.vm("c-n-0")
			must(t, errOf(w.daemon().ReportFaulty(w.t.Context(), fault)))
			time.Sleep(10 * time.Minute)
			w.contains("reason", w.node("c-n-0").Reason, "faulty")
			equal(w, "reported under a job", w.vm("c-n-0").Fault, "")
			w.hosts[0].kill()
			w.hosts[0].start()
			w.slurm.Cancel(job)
			w.await(time.Minute, "the report", func() bool { return w.vm("c-n-0").Fault == "UNRECOVERABLE_GPU_ERROR: Xid 79" })
			w.hosts[0].kill()
			w.hosts[0].start()
			next := w.submit(hourOn("c-n-0"))
			w.awaitJob(time.Hour, next, slurm.Running)
			equal(w, "the old VM remains", w.exists(vm), false)
			equal(w, "failures", len(w.job(job).Failures)+len(w.job(next).Failures)+len(w.status().Failures), 0)
		})
	})
	t.Run("refused by Google", func(t *testing.T) {
		simulate(t, oneNodeset("min_nodes = 1"), func(w *world) {
			w.slurm.Cancel(w.run("c-n-0"))
			vm := w.vm("c-n-0")
			must(t, errOf(w.daemon().ReportFaulty(w.t.Context(), fault)))
			w.await(5*time.Minute, "the VM is replaced", func() bool { return !w.exists(vm) })
			w.explain("c-n-0", "Only the host of a reserved accelerator VM")
			w.judge.verdict()
		})
	})
	t.Run("called off by an administrator", func(t *testing.T) {
		simulate(t, oneNodeset(""), func(w *world) {
			job := w.run("c-n-0")
			must(t, errOf(w.daemon().ReportFaulty(w.t.Context(), fault)))
			time.Sleep(time.Minute)
			w.admin("c-n-0", "undrain")
			time.Sleep(time.Minute)
			w.slurm.Cancel(job)
			w.judge.verdict()
			equal(w, "calls", w.cloud.Counts()["instances.reportHostAsFaulty"], 0)
		})
	})
	t.Run("without a VM", func(t *testing.T) {
		simulate(t, oneNodeset(""), func(w *world) {
			w.contains("error", fmt.Sprint(errOf(w.daemon().ReportFaulty(w.t.Context(), fault))), "no VM")
		})
	})
}

func TestEarlyMaintenanceDoesNotWaitForTheNextOne(t *testing.T) {
	for name, stopped := range map[string]bool{"its VM runs": false, "its VM has stopped": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneNodeset("min_nodes = 1\nmaintenance = \"start-early\""), func(w *world) {
				w.slurm.Cancel(w.run("c-n-0"))
				vm := w.vm("c-n-0")
				w.announce("c-n-0", 48*time.Hour)
				w.await(5*time.Minute, "the work begins", func() bool { return w.vm("c-n-0").Status != gcesim.StatusRunning })
				w.hosts[0].kill()
				w.await(time.Hour, "it ends", func() bool { return w.vm("c-n-0").Status == gcesim.StatusRunning })
				w.announce("c-n-0", 96*time.Hour)
				if stopped {
					must(w.t, w.cloud.Stop(vm.ID))
				}
				w.hosts[0].start()
				w.await(10*time.Minute, "the VM goes", func() bool { return !w.exists(vm) })
			})
		})
	}
}
