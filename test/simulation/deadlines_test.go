package simulation

import (
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// clockError is how far the controller's clock may be from the cloud's.
const clockError = 2 * time.Minute

const onDemand = "fallback = [{ reservation = \"\" }]\n"

// inCalendar runs a story on nodes that keep their VMs, in a reservation that ends in three hours.
func inCalendar(t *testing.T, keys string, story func(w *world, end time.Time)) {
	s := oneNodeset(inZoneA)
	s.slurm.SuspendTime = 24 * time.Hour
	simulate(t, s, func(w *world) {
		end := time.Now().Add(3 * time.Hour).Truncate(time.Minute)
		must(t, w.cloud.AddReservation(gcesim.Reservation{Project: project, Zone: zoneA, Name: "r", Count: 10, MachineType: "n2-standard-2", End: end}))
		w.edit(inZoneA + "reservation = \"r\"\nmachine_type = \"n2-standard-2\"\n" + keys)
		time.Sleep(2 * oneSync)
		story(w, end)
	})
}

func limited(nodes string, limit time.Duration) slurmsim.JobSpec {
	return slurmsim.JobSpec{NodeList: nodes, Exclusive: true, TimeLimit: limit, Duration: limit}
}

// endsInTime checks a running job's limit against a deadline that comes early by the controller's clock.
func (w *world) endsInTime(id slurm.JobID, deadline time.Time) {
	w.t.Helper()
	w.await(2*oneSync, "a time limit", func() bool { return w.job(id).Spec.TimeLimit > 0 })
	if spare := deadline.Sub(w.job(id).Started.Add(w.job(id).Spec.TimeLimit)); spare <= clockError || spare > 30*time.Minute {
		w.t.Errorf("job %s must end %s before its VM", id, spare)
	}
}

func TestNoJobOutlastsACalendarReservation(t *testing.T) {
	inCalendar(t, "", func(w *world, end time.Time) {
		w.awaitJob(3*time.Minute, w.submit(limited("c-n-0", time.Minute)), slurmsim.Completed)
		w.explain("c-n-0", "its reservation ends")
		warm, cold := w.submit(limited("c-n-0", 3*time.Hour)), w.submit(limited("c-n-1", 3*time.Hour))
		tight := w.submit(limited("c-n-0", time.Until(end)-clockError))
		fits := w.submit(limited("c-n-2", 2*time.Hour))
		for _, stateLost := range []bool{false, true} {
			if w.hosts[0].kill(); stateLost {
				w.hosts[0].loseState(false)
			}
			w.failing("reservations.get", 1, gcesim.Fault{Delay: 20 * time.Second}) // so that the VMs are read first
			w.hosts[0].start()
			time.Sleep(5 * time.Minute)
		}
		w.awaitJob(2*time.Hour, fits, slurmsim.Completed)
		time.Sleep(time.Until(end.Add(-clockError)))
		equal(w, "VMs when the reservation ends", len(w.nodeVMs()), 0)
		time.Sleep(time.Hour)
		for _, job := range []slurm.JobID{warm, cold, tight} {
			equal(w, "a job that does not fit", w.job(job).State, slurm.Pending)
			equal(w, "its failures", len(w.job(job).Failures), 0)
		}
		equal(w, "creates", w.creates(), 2)
		equal(w, "reservations in Slurm", len(w.slurm.Reservations()), 1)
		w.awaitProblem(time.Second, "dormant")
	})
}

func TestJobTooLongForTheReservationTakesTheFallback(t *testing.T) {
	inCalendar(t, onDemand, func(w *world, end time.Time) {
		long, short := w.submit(limited("c-n-0", 4*time.Hour)), w.submit(limited("c-n-1", time.Hour))
		w.awaitJob(time.Minute, long, slurm.Running)
		w.awaitJob(time.Minute, short, slurm.Running)
		equal(w, "reservations of the VMs", w.vm("c-n-0").Reservation+"|"+w.vm("c-n-1").Reservation, "|r")

		unlimited := w.submit(slurmsim.JobSpec{NodeList: "c-n-2"})
		w.awaitJob(time.Minute, unlimited, slurm.Running)
		w.endsInTime(unlimited, end)
		w.contains("comment", w.job(unlimited).AdminComment, "the reservation ends")
		w.slurm.Cancel(unlimited)

		w.awaitJob(5*time.Hour, long, slurmsim.Completed)
		equal(w, "VMs, of which only the fallback's outlasts the reservation", len(w.nodeVMs()), 1)
		equal(w, "failures", len(w.job(long).Failures), 0)
	})
}

func TestMinNodesLeaveAReservationBeforeItEnds(t *testing.T) {
	inCalendar(t, "min_nodes = 1\n"+onDemand, func(w *world, end time.Time) {
		first := w.vm("c-n-0")
		equal(w, "reservation", first.Reservation, "r")
		time.Sleep(time.Until(end.Add(-clockError)))
		equal(w, "the reserved VM remains", w.exists(first), false)
		w.awaitJob(10*time.Minute, w.submit(hourOn("c-n-0")), slurm.Running)
		equal(w, "creates", w.creates(), 2)
	})
}

func TestJobWhoseBootLeavesTooLittleOfTheReservationIsRequeued(t *testing.T) {
	inCalendar(t, "", func(w *world, end time.Time) {
		w.set(func(s *switches) { s.mute = true })
		job := w.submit(limited("c-n-0", 2*time.Hour))
		w.await(time.Minute, "a VM", func() bool { return len(w.nodeVMs()) == 1 })
		must(t, w.cloud.AddReservation(gcesim.Reservation{Project: project, Zone: zoneA, Name: "r", Count: 10, MachineType: "n2-standard-2", End: end.Add(-time.Hour)}))
		w.contains("comment", w.awaitRequeue(3*oneSync, job), "expiring")
		time.Sleep(30 * time.Minute)
		equal(w, "held", w.job(job).Held, false)
		equal(w, "creates", w.creates(), 1)
	})
}

func TestReservationThatLeavesItsVMsLimitsNoJob(t *testing.T) {
	inCalendar(t, "", func(w *world, end time.Time) {
		must(t, w.cloud.AddReservation(gcesim.Reservation{Project: project, Zone: zoneA, Name: "r", Count: 10, MachineType: "n2-standard-2", End: end, AutoDelete: true}))
		time.Sleep(2 * oneSync)
		equal(w, "limit", w.job(w.run("c-n-0")).Spec.TimeLimit, 0)
		equal(w, "windows", w.windows(), "")
	})
}

func TestDeadlinesAllowForAWrongClock(t *testing.T) {
	t.Run("a run duration", func(t *testing.T) {
		s := oneNodeset(flexStart + `flex_start.run_duration = "1h"`)
		s.slurm.SuspendTime = 3 * time.Hour
		simulate(t, s, func(w *world) {
			w.awaitJob(5*time.Minute, w.submit(limited("c-n-0", time.Minute)), slurmsim.Completed)
			vm := w.vm("c-n-0")
			job := w.submit(limited("c-n-0", time.Until(vm.Ends.Add(-clockError).Truncate(time.Minute))-time.Second))
			time.Sleep(time.Minute)
			equal(w, "a job that would end just before the VM", w.job(job).State, slurm.Pending)
			w.slurm.Cancel(job)
			time.Sleep(time.Until(vm.Ends.Add(-clockError)))
			equal(w, "the VM remains", w.exists(vm), false)
		})
	})
	t.Run("a maintenance window", func(t *testing.T) {
		simulate(t, oneNodeset("min_nodes = 1"), func(w *world) {
			w.slurm.Cancel(w.run("c-n-0"))
			start := w.announce("c-n-0", 30*time.Minute)
			r := w.slurm.Reservations()[0]
			equal(w, "the reservation begins early enough", r.Start.Before(start.Add(-clockError)), true)
			equal(w, "and ends late enough", r.End.Before(start.Add(time.Hour+clockError)), false)
			equal(w, "name", strings.HasPrefix(r.Name, "slurm-gcpd-maintenance-"), true)
		})
	})
}

func TestJobWithoutALimitGetsIntoACalendarReservation(t *testing.T) {
	inCalendar(t, "min_nodes = 1", func(w *world, end time.Time) {
		endless := slurmsim.JobSpec{NodeList: "c-n-0", Exclusive: true}
		first := w.submit(endless)
		w.awaitJob(2*oneSync, first, slurm.Running)
		w.endsInTime(first, end)

		second, own := w.submit(endless), w.submit(endless)
		time.Sleep(2 * oneSync)
		must(t, w.slurm.Admin("update", "jobid="+own.String(), "timelimit=150"))
		time.Sleep(time.Hour)
		equal(w, "a limit that its owner has set since", w.job(own).Spec.TimeLimit, 150*time.Minute)

		w.hosts[0].loseState(false)
		w.hosts[0].start()
		time.Sleep(2 * oneSync)
		must(t, w.cloud.Remove(w.vm("c-n-0").ID))
		w.awaitRequeue(2*oneSync, first)
		must(t, w.slurm.Admin("uhold", second.String()))
		w.awaitJob(10*time.Minute, first, slurm.Running)
		w.endsInTime(first, end)

		must(t, w.slurm.Admin("release", second.String()))
		time.Sleep(time.Until(end.Add(-20 * time.Minute)))
		equal(w, "the limit of a job that waits for the next reservation", w.job(second).Spec.TimeLimit, 0)
		w.slurm.Cancel(first)
	})
}

func TestBootIsDatedByItsJobWhenTheRecordsAreLost(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.set(func(s *switches) { s.mute = true })
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-0", NoRequeue: true})
		time.Sleep(resumeTimeout / 2)
		w.hosts[0].loseState(false)
		w.hosts[0].start()
		w.contains("comment", w.awaitRequeue(resumeTimeout, job), "unregistered")
		equal(w, "the job", w.job(job).State, slurm.Pending)
		w.slurm.Cancel(job)
	})
}
