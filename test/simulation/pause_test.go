package simulation

import (
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func (w *world) pause(paused bool) {
	w.t.Helper()
	w.await(time.Minute, "a sync", func() bool { return w.status().Synced })
	_, err := w.daemon().Pause(w.t.Context(), control.Pause{Paused: paused})
	must(w.t, err)
}

func TestPauseLetsASliceGoOnlyWhenAllItsHostsAreIdle(t *testing.T) {
	s := twoSlices("")
	s.slurm.SuspendTime = 24 * time.Hour
	simulate(t, s, func(w *world) {
		job := w.run("c-n-0")
		w.pause(true)
		w.keepsRunning(job)
		equal(w, "VMs", len(w.nodeVMs()), 4)
		w.slurm.Cancel(job)
		w.awaitNoVMs(5 * time.Minute)
	})
}

func TestPauseTakesAnOrderOutOfTheQueueAndKeepsItsJob(t *testing.T) {
	simulate(t, oneNodeset(flexStart), func(w *world) {
		job, _ := w.queue(slurmsim.JobSpec{NoRequeue: true, TimeLimit: time.Hour})
		w.pause(true)
		w.contains("comment", w.awaitRequeue(time.Minute, job), "is paused")
		w.await(5*time.Minute, "the order goes", func() bool { return len(w.cloud.MIGs()) == 0 })
		time.Sleep(time.Hour)
		equal(w, "the job", w.job(job).State, slurm.Pending)
	})
}

func TestPauseOutlastsLostRecords(t *testing.T) {
	simulate(t, oneNodeset("min_nodes = 2"), func(w *world) {
		w.await(2*time.Minute, "min_nodes", func() bool { return len(w.nodeVMs()) == 2 })
		w.pause(true)
		w.awaitNoVMs(5 * time.Minute)
		creates, job := w.creates(), w.submit(slurmsim.JobSpec{})
		w.hosts[0].loseState(false)
		time.Sleep(3 * 24 * time.Hour)
		w.hosts[0].start()
		w.edit("min_nodes = 3")
		time.Sleep(time.Hour)
		equal(w, "creates", w.creates(), creates)
		equal(w, "restarts of the job", w.job(job).Restarts, 0)

		w.pause(false)
		w.awaitJob(5*time.Minute, job, slurm.Running)
		w.slurm.Cancel(job)
		w.judge.verdict()
	})
}

func TestPauseNamesTheHeldVMsThatGoOnCostingMoney(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.run("c-n-0")
		w.run("c-n-1")
		must(t, w.holdWithin(time.Minute, "c-n-1"))
		paused, err := w.daemon().Pause(w.t.Context(), control.Pause{Paused: true})
		must(t, err)
		equal(w, "held", strings.Join(paused.Held, ","), "c-n-1")
	})
}
