package simulation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const otherNodeset = "[nodeset.other]\ninstance_template = 'base'\nmax_nodes = 20\n"

func withSpares(count int, more string) setup {
	s := oneNodeset(fmt.Sprintln("spare_nodes =", count) + more)
	s.prolog = true
	return s
}

func (w *world) spares(nodeset string) control.Spares {
	for _, set := range w.status().Nodesets {
		if set.Name == nodeset && set.Spares != nil {
			return *set.Spares
		}
	}
	return control.Spares{}
}

// awaitSpares waits until so many of nodeset n are ready, and the cluster has so many VMs.
func (w *world) awaitSpares(limit time.Duration, ready, vms int) {
	w.t.Helper()
	w.await(limit, fmt.Sprint(ready, " spares and ", vms, " VMs"), func() bool { return w.spares("n").Ready == ready && len(w.nodeVMs()) == vms })
}

func (w *world) purchases() int { return w.counter("vm_creates_total") }

func anyNodes(count int, duration time.Duration) slurmsim.JobSpec {
	return slurmsim.JobSpec{Partition: "n", Nodes: count, Exclusive: true, Duration: duration}
}

func TestJobTakesASpareAndAnotherIsStarted(t *testing.T) {
	for _, exclusive := range []bool{false, true} {
		t.Run(fmt.Sprint("PowerDownOnIdle=", exclusive), func(t *testing.T) {
			s := withSpares(2, "")
			s.downOnIdle, s.slurm.Version = exclusive, slurm.Version{Major: 24, Minor: 11}
			simulate(t, s, func(w *world) {
				w.awaitSpares(time.Minute, 2, 2)
				time.Sleep(time.Hour)
				equal(w, "VMs bought in an idle hour", w.purchases(), 2)
				equal(w, "idle minutes", w.counter("spare_idle_seconds_total", "n")/60, 120)
				w.explain("c-n-0", "It is a spare node")

				job := w.submit(anyNodes(1, 5*time.Minute))
				w.awaitJob(2*time.Second, job, slurm.Running)
				w.await(3*time.Second, "the next spare's order", func() bool { return w.creates() == 2 })
				w.awaitSpares(time.Minute, 2, 3)
				w.awaitJob(5*time.Minute, job, slurmsim.Completed)
				time.Sleep(suspendTime - time.Second)
				equal(w, "VMs just before the suspend time", len(w.nodeVMs()), ifElse(exclusive, 2, 3))
				w.awaitSpares(3*oneSync, 2, 2)

				w.awaitJob(time.Minute, w.submit(anyNodes(3, time.Minute)), slurm.Running)
				time.Sleep(time.Hour)
				w.awaitSpares(time.Second, 2, 2)
				equal(w, "VMs bought", w.purchases(), 6)
				equal(w, "warm and cold starts", [2]int{w.counter("job_starts_total", "warm"), w.counter("job_starts_total", "cold")}, [2]int{1, 1})
			})
		})
	}
}

func TestSparesNeedNoPrologAndNoRecords(t *testing.T) {
	s := withSpares(2, "min_nodes = 1")
	s.prolog = false
	simulate(t, s, func(w *world) {
		w.awaitSpares(time.Minute, 2, 2)
		w.awaitJob(2*time.Second, w.submit(anyNodes(2, time.Hour)), slurm.Running)
		w.awaitSpares(time.Minute, 2, 4)
		equal(w, "warm starts", w.counter("job_starts_total", "warm"), 1)
		w.hosts[0].loseState(false)
		time.Sleep(10 * suspendTime)
		equal(w, "VMs while the daemon is down", len(w.nodeVMs()), 4)
		w.hosts[0].start()
		time.Sleep(10 * suspendTime)
		w.awaitSpares(time.Second, 2, 4)
		equal(w, "VMs bought, and starts counted, since", w.purchases()+w.counter("job_starts_total"), 0)
	})
}

func TestSparesStopAtMaxNodes(t *testing.T) {
	simulate(t, withSpares(3, ""), func(w *world) {
		w.submit(anyNodes(9, time.Hour))
		w.awaitSpares(2*time.Minute, 1, 10)
		w.contains("obstacle", w.spares("n").Obstacle, "no other node is free")
	})
}

func TestFailedSpareKeepsNoJobFromTrying(t *testing.T) {
	simulate(t, withSpares(0, inZoneA+`schedule = { from = "00:10", time_zone = "UTC", spare_nodes = 2 }`), func(w *world) {
		w.stockOut(0, zoneA)
		time.Sleep(2 * time.Hour)
		w.contains("obstacle", w.spares("n").Obstacle, "stockout")
		equal(w, "it backs off", w.creates() < 15, true)
		equal(w, "rests", w.counter("rests_total"), 0)

		w.stockOut(gcesim.Unlimited, zoneA)
		job := w.submit(anyNodes(1, time.Hour))
		w.awaitJob(30*time.Second, job, slurm.Running)
		equal(w, "the job's comment", w.job(job).AdminComment, "")
		w.awaitSpares(17*time.Minute, 2, 3)
	})
}

func TestSparesMakeWayForAJob(t *testing.T) {
	for name, limit := range map[string]func(*world){
		"quota":    func(w *world) { must(w.t, w.cloud.SetQuota(project, region, gcesim.QuotaCPUs, 4)) },
		"capacity": func(w *world) { w.stockOut(2, zoneA) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, withSpares(2, inZoneA+otherNodeset+inZoneA), func(w *world) {
				limit(w)
				w.awaitSpares(time.Minute, 2, 2)
				job := w.submit(slurmsim.JobSpec{Partition: "other", Nodes: 2, Interactive: true, Duration: time.Hour})
				w.awaitJob(90*time.Second, job, slurm.Running)
				w.explain("c-n-0", "a job of nodeset other")
				w.awaitJob(time.Hour+time.Minute, job, slurmsim.Completed)
				w.awaitSpares(20*time.Minute, 2, 2)
			})
		})
	}
}

func TestOnlyAsManySparesMakeWayAsAreNeeded(t *testing.T) {
	simulate(t, withSpares(4, otherNodeset), func(w *world) {
		must(t, w.cloud.SetQuota(project, region, gcesim.QuotaCPUs, 8))
		w.awaitSpares(time.Minute, 4, 4)
		w.awaitJob(90*time.Second, w.submit(slurmsim.JobSpec{Partition: "other", Nodes: 1}), slurm.Running)
		time.Sleep(time.Hour)
		w.awaitSpares(time.Second, 3, 4)
		equal(w, "VMs bought", w.purchases(), 5)
	})
}

func TestSparesStayForAJobThatTheyCannotHelp(t *testing.T) {
	for name, c := range map[string]struct {
		own, other string
		nodes      int
		lack       func(*world)
		purchases  int
	}{
		"in another zone": {"", inZoneA, 1, func(w *world) { w.stockOut(0, zoneA) }, 2},
		"of another type": {inZoneA + "fallback = { machine_type = 'n2-standard-8' }\n", inZoneA + "machine_type = 'n2-standard-8'", 1, func(w *world) {
			w.cloud.SetCapacity(gcesim.Pool{Zone: zoneA, MachineType: "n2-standard-8"}, 0)
		}, 2},
		"too few for a stockout": {inZoneA, inZoneA, 20, func(w *world) { w.stockOut(2, zoneA) }, 2},
		// Nothing says how much of a quota is in use, so it is tried: at once, and after one hour and two more.
		"too few for a quota": {"", "", 20, func(w *world) {
			must(w.t, w.cloud.SetQuota(project, region, gcesim.QuotaCPUs, 40))
			_, err := w.addStranger("bystander", zoneA, map[string]string{})
			must(w.t, err)
		}, 2 + 3*2},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, withSpares(2, c.own+otherNodeset+c.other), func(w *world) {
				c.lack(w)
				w.await(2*time.Minute, "the spares", func() bool { return w.spares("n").Ready == 2 })
				job := w.submit(slurmsim.JobSpec{Partition: "other", Nodes: c.nodes})
				time.Sleep(6 * time.Hour)
				w.slurm.Cancel(job)
				equal(w, "VMs bought", w.purchases(), c.purchases)
				equal(w, "starts", w.counter("job_starts_total"), 0)
			})
		})
	}
}

func TestSparesOutlastTheStockoutOfAJobThatHasTakenThem(t *testing.T) {
	for _, prolog := range []bool{false, true} {
		s := withSpares(2, inZoneA)
		s.prolog = prolog
		simulate(t, s, func(w *world) {
			w.awaitSpares(time.Minute, 2, 2)
			w.stockOut(2, zoneA)
			job := w.submit(anyNodes(3, time.Hour))
			w.awaitRequeue(time.Minute, job)
			w.slurm.Cancel(job)
			time.Sleep(10 * time.Minute)
			w.awaitSpares(time.Second, 2, 2)
			equal(w, "VMs bought", w.purchases(), 2)
		})
	}
}

func TestSparesComeBesideANodeThatCannot(t *testing.T) {
	t.Run("whose held VM was never seen to register", func(t *testing.T) {
		simulate(t, withSpares(1, ""), func(w *world) {
			w.set(func(s *switches) { s.mute = true })
			w.await(time.Minute, "a VM", func() bool { return w.purchases() == 1 })
			must(t, w.holdVM("c-n-0", true))
			w.hosts[0].kill()
			w.set(func(s *switches) { s.mute, s.loseHooks = false, true })
			w.admin("c-n-0", "power_down_force")
			time.Sleep(5 * time.Minute)
			w.set(func(s *switches) { s.loseHooks = false })
			w.hosts[0].start()
			w.awaitSpares(5*time.Minute, 1, 2)
		})
	})
	t.Run("that a rollout would try first", func(t *testing.T) {
		simulate(t, spareSlices("replace_trigger = 'old'"), func(w *world) {
			w.awaitSpares(2*time.Minute, 4, 4)
			must(t, w.reconfigure(spareSlices("replace_trigger = 'new'").nodesets))
			w.await(time.Minute, "the drain", func() bool { return w.node("c-n-0").Has(slurm.PoweringDown) })
			w.judge.hold("c-n-1", slurm.SetDrain)
			time.Sleep(10 * time.Minute)
			w.awaitSpares(time.Second, 4, 4)
		})
	})
}

func TestSparesRespectPausesBreakersAndRollouts(t *testing.T) {
	t.Run("a pause", func(t *testing.T) {
		simulate(t, withSpares(2, ""), func(w *world) {
			w.awaitSpares(time.Minute, 2, 2)
			for _, paused := range []bool{true, false} {
				_, err := w.daemon().Pause(w.t.Context(), control.Pause{Nodeset: "n", Paused: paused})
				must(t, err)
				time.Sleep(10 * time.Minute)
				w.awaitSpares(time.Second, ifElse(paused, 0, 2), ifElse(paused, 0, 2))
			}
			equal(w, "VMs bought", w.purchases(), 4)
		})
	})
	t.Run("a breaker", func(t *testing.T) {
		simulate(t, withSpares(3, ""), func(w *world) {
			w.set(func(s *switches) { s.mute = true })
			w.awaitProblem(5*time.Minute, "breaker_open")
			time.Sleep(time.Hour)
			equal(w, "only trials follow", w.purchases() <= 3+6, true)
			w.set(func(s *switches) { s.mute = false })
			w.awaitSpares(30*time.Minute, 3, 3)
		})
	})
	t.Run("a rollout", func(t *testing.T) {
		simulate(t, withSpares(3, "replace_trigger = 'old'"), func(w *world) {
			w.awaitSpares(time.Minute, 3, 3)
			w.edit("spare_nodes = 3\nreplace_trigger = 'new'")
			equal(w, "two stay ready throughout", within(10*time.Minute, func() bool { return w.spares("n").Ready < 2 }), false)
			w.awaitSpares(time.Second, 3, 3)
			equal(w, "VMs bought", w.purchases(), 6)

			w.set(func(s *switches) { s.mute = true })
			w.edit("spare_nodes = 3\nreplace_trigger = 'broken'")
			w.awaitProblem(10*time.Minute, "rollout_halted")
			w.await(time.Minute, "the obstacle", func() bool { return w.spares("n").Obstacle != "" })
			equal(w, "spares that are kept", w.spares("n").Ready, 2)
		})
	})
}

func TestNoSpareIsBoughtThatSlurmWouldTakeAway(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.edit("spare_nodes = 2")
		time.Sleep(10 * time.Minute)
		equal(w, "VMs bought", w.purchases(), 0)
		w.contains("obstacle", w.spares("n").Obstacle, "slurm-gcpd apply")
	})
}

// The simulation begins on a Saturday, at 01:00 in Berlin.
func TestScheduleChangesTheNumber(t *testing.T) {
	simulate(t, withSpares(1, `schedule = [{ days = "Sat", from = "02:00", until = "03:00", time_zone = "Europe/Berlin", spare_nodes = 4 }]`), func(w *world) {
		w.awaitSpares(time.Minute, 1, 1)
		equal(w, "the next change", w.spares("n").Next.String(), "4 from Sat 1 Jan 02:00 (Europe/Berlin)")
		time.Sleep(time.Until(w.spares("n").Next.At))
		w.awaitSpares(time.Minute, 4, 4)
		time.Sleep(time.Until(w.spares("n").Next.At) - time.Second)
		w.awaitSpares(time.Second, 4, 4)
		w.awaitSpares(time.Minute, 1, 1)
		equal(w, "VMs bought", w.purchases(), 4)
	})
}

func TestSuspendTimeOfANodeset(t *testing.T) {
	for _, limit := range []time.Duration{suspendTime / 3, 20 * suspendTime} {
		simulate(t, oneNodeset(fmt.Sprintf("suspend_time = %q", limit)), func(w *world) {
			job := w.run("c-n-[0-1]")
			w.judge.hold("c-n-1", slurm.SetDrain)
			w.slurm.Cancel(job)
			time.Sleep(limit - 2*time.Second)
			equal(w, "it is still up", w.node("c-n-0").Has(slurm.PoweringDown|slurm.PoweredDown), false)
			w.awaitNoVMs(3 * oneSync)
			w.judge.verdict()
		})
	}
}

func spareSlices(more string) setup {
	return setup{prolog: true, nodesets: strings.Join([]string{
		"[nodeset.n]", "instance_template = 'base'", "machine_type = 'ct6e-standard-4t'", "placement.tpu_topology = '4x4'", "max_nodes = 12", "spare_nodes = 4", inZoneA, more,
	}, "\n")}
}

func TestSpareSlice(t *testing.T) {
	simulate(t, spareSlices(""), func(w *world) {
		w.awaitSpares(2*time.Minute, 4, 4)
		job := w.submit(anyNodes(4, 10*time.Minute))
		w.awaitJob(2*time.Second, job, slurm.Running)
		w.awaitSpares(2*time.Minute, 4, 8)
		time.Sleep(time.Hour)
		w.awaitSpares(time.Second, 4, 4)
		equal(w, "VMs bought", w.purchases(), 8)
	})
}

func TestIdleNodeGoesWhileItWaitsForRoomInARollout(t *testing.T) {
	simulate(t, oneNodeset("min_nodes = 1\nsuspend_time = '5m'"), func(w *world) {
		w.slurm.Cancel(w.run("c-n-[0-1]"))
		must(t, w.holdVM("c-n-0", true))
		w.admin("c-n-0", "power_down") // and so it fills the budget
		time.Sleep(2 * oneSync)
		vm := w.vm("c-n-1")
		must(t, w.slurm.Admin("update", "nodename=c-n-1", "state=drain", "reason=slurm-gcpd: unhealthy: a GPU has errors"))
		w.await(6*time.Minute, "the VM goes", func() bool { return !w.exists(vm) })
	})
}
