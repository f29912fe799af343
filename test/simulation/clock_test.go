package simulation

import (
	"fmt"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func withSkewedClocks(t *testing.T, s setup, story func(*world)) {
	t.Helper()
	for _, lead := range []time.Duration{-2 * time.Minute, 2 * time.Minute} {
		t.Run(fmt.Sprint("the cloud leads by ", lead), func(t *testing.T) {
			s.cloud.ClockLead = lead
			simulate(t, s, story)
		})
	}
}

// Our own records say how old these VMs are, so the cloud's clock is not needed at all.
func TestRestartDuringABootBuysNoSecondVM(t *testing.T) {
	s := oneNodeset(inZoneA)
	s.noDate, s.daemon, s.slurm.SuspendTime = true, `sync_interval = "2s"`, time.Second
	withSkewedClocks(t, s, func(w *world) {
		for use := 1; use <= 2; use++ {
			w.failing("bulkInsert", 1, gcesim.Fault{Hang: true, AfterEffect: true})
			job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0", Duration: time.Second})
			time.Sleep(11 * time.Second)
			w.hosts[0].kill()
			w.hosts[0].start()
			w.awaitJob(resumeTimeout, job, slurmsim.Completed)
			equal(w, "create calls", w.creates(), use)
			w.awaitPool(time.Minute, "c-n-0")
		}
	})
}

func TestVMWithoutARecordIsAgedByTheCloudsOwnClock(t *testing.T) {
	withSkewedClocks(t, oneNodeset(inZoneA), func(w *world) {
		w.hosts[0].kill()
		old := w.addVM("c-n-0", zoneA, gcesim.StatusRunning, muteLabel)
		time.Sleep(30 * time.Second)
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-1]"})
		time.Sleep(5 * time.Second)
		fresh := w.addVM("c-n-1", zoneA, gcesim.StatusRunning) // by another controller's daemon
		w.hosts[0].start()
		w.awaitJob(time.Minute, job, slurm.Running)
		equal(w, "the VM from before the resume stays", w.exists(old), false)
		equal(w, "the one from after it stays", w.exists(fresh), true)
	})
}

func TestMaxWaitIsTheSameOnAnyClock(t *testing.T) {
	withSkewedClocks(t, oneNodeset(flexStart+"flex_start.max_wait = \"5m\""), func(w *world) {
		w.cloud.SetCapacity(gcesim.Pool{Zone: zoneA, Provisioning: gcesim.FlexStart}, 0)
		job, began := w.submit(hourOn("c-n-0")), time.Now()
		w.awaitRequeue(10*time.Minute, job)
		equal(w, "the wait", time.Since(began).Truncate(time.Minute), 5*time.Minute)
	})
}
