package simulation

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const nodesetM = "\n[nodeset.m]\ninstance_template = 'base'\nmax_nodes = 4\n"

// roomFor has a limit that so many n2-standard-2 fit under, and no more.
func roomFor(vms int, keys string) setup {
	s := oneNodeset(keys)
	s.cost = fmt.Sprint("max_per_hour = ", (float64(vms)+0.5)*vmRate)
	return s
}

func (w *world) wantUnharmed(jobs ...slurm.JobID) {
	w.t.Helper()
	for _, job := range jobs {
		equal(w, "failures and comment", fmt.Sprint(w.job(job).Failures, w.job(job).AdminComment), "[]")
	}
}

func TestJobsOverTheLimitWaitInTheQueue(t *testing.T) {
	simulate(t, roomFor(2, ""), func(w *world) {
		var jobs []slurm.JobID
		for range 6 {
			jobs = append(jobs, w.submit(slurmsim.JobSpec{Exclusive: true, Duration: time.Hour}))
		}
		w.awaitComment(jobs[5], "waiting: spending_limit: more VMs would exceed max_per_hour")
		w.contains("the problem", w.awaitProblem(time.Minute, "spending_limit").Detail, "jobs that wait: 4")
		e, err := w.daemon().Explain(w.t.Context(), jobs[5].String())
		must(t, err)
		w.contains("what comes next", e.Next[0].What, "max_per_hour")
		w.awaitJob(4*time.Hour, jobs[5], slurmsim.Completed)
		w.wantUnharmed(jobs...)
		equal(w, "VMs bought, problems", fmt.Sprint(len(w.cloud.Bill(w.began, time.Now())), w.status().Problems), "2 []")
	})
}

// withoutCaps has Slurm give out nodes as if there were no limit, as it does once the daemon has long been away.
func (w *world) withoutCaps(submit func()) {
	w.hosts[0].kill()
	time.Sleep(11 * time.Minute)
	submit()
	time.Sleep(2 * time.Second)
	w.hosts[0].start()
}

func TestBurstThatGetsPastSlurmWaitsForItsVMs(t *testing.T) {
	simulate(t, roomFor(2, nodesetM), func(w *world) {
		var first, second slurm.JobID
		w.withoutCaps(func() {
			first = w.submit(slurmsim.JobSpec{Partition: "n", Nodes: 2, Duration: 20 * time.Second})
			second = w.submit(slurmsim.JobSpec{Partition: "m", Nodes: 2, Duration: 20 * time.Second})
		})
		w.awaitComment(second, "waiting: spending_limit")
		equal(w, "its state", w.job(second).State, slurm.Configuring)
		w.awaitJob(resumeTimeout+time.Minute, second, slurmsim.Completed)
		equal(w, "failures", len(w.job(first).Failures)+len(w.job(second).Failures), 0)
	})
}

func TestJobThatOutwaitsResumeTimeoutRunsLater(t *testing.T) {
	simulate(t, roomFor(2, nodesetM), func(w *world) {
		var late, tooLarge slurm.JobID
		w.withoutCaps(func() {
			w.submit(slurmsim.JobSpec{Partition: "n", Duration: time.Hour})
			late = w.submit(slurmsim.JobSpec{Partition: "m", Nodes: 2, Duration: time.Minute, NoRequeue: true})
			tooLarge = w.submit(slurmsim.JobSpec{Partition: "n", Nodes: 3, Exclusive: true})
		})
		w.contains("the comment", w.awaitRequeue(time.Minute, tooLarge), "max_per_hour leaves jobs")
		w.contains("the comment", w.awaitRequeue(resumeTimeout, late), "max_per_hour")
		equal(w, "VMs, of which none is for half a job", len(w.nodeVMs()), 1)
		w.awaitJob(2*time.Hour, late, slurmsim.Completed)
		equal(w, "its failures", len(w.job(late).Failures), 1)
		w.awaitComment(tooLarge, "can never start")
	})
}

func TestQueuesOfTwoNodesetsLoseNoNode(t *testing.T) {
	for _, exclusive := range []bool{false, true} {
		s := roomFor(2, nodesetM)
		s.downOnIdle = exclusive
		simulate(t, s, func(w *world) {
			var specs []slurmsim.JobSpec
			for i := range 12 {
				specs = append(specs, slurmsim.JobSpec{Partition: []string{"n", "m", "all"}[i%3], Nodes: 1 + i%4/3, Exclusive: true, Duration: 10 * time.Minute})
			}
			began := time.Now()
			w.wantUnharmed(w.runs(3*time.Hour, specs...)...)
			w.near("the hours that 15 VM runs take on two VMs", time.Since(began).Hours(), 1.5, 0.3)
		})
	}
}

func TestOlderJobIsNotStarvedByAnotherNodeset(t *testing.T) {
	simulate(t, roomFor(2, nodesetM), func(w *world) {
		small := slurmsim.JobSpec{Partition: "n", Exclusive: true, Duration: 10 * time.Minute}
		w.submit(small)
		time.Sleep(time.Minute)
		older, younger := w.submit(slurmsim.JobSpec{Partition: "m", Nodes: 2, Duration: time.Minute}), slurm.JobID(0)
		for range 4 {
			time.Sleep(5 * time.Minute)
			younger = w.submit(small)
		}
		equal(w, "the older job", w.job(older).State, slurmsim.Completed)
		w.awaitJob(time.Hour, younger, slurmsim.Completed)
	})
}

func TestIdleVMsMakeWayUnderALimit(t *testing.T) {
	s := roomFor(2, nodesetM)
	s.slurm.SuspendTime = 4 * time.Hour
	simulate(t, s, func(w *world) {
		w.runs(5*time.Minute, slurmsim.JobSpec{Partition: "n", Nodes: 2, Duration: time.Minute})
		w.wantUnharmed(w.runs(5*time.Minute, slurmsim.JobSpec{Partition: "m", Duration: time.Minute})...)
		equal(w, "VMs, of which one of the first has stayed", len(w.nodeVMs()), 2)
	})
}

func TestHeldVMKeepsNoSmallerJobWaiting(t *testing.T) {
	simulate(t, roomFor(2, nodesetM), func(w *world) {
		job := w.run("c-n-0")
		must(t, w.holdVM("c-n-0", true))
		w.slurm.Cancel(job)
		w.awaitPool(10*time.Minute, "c-n-1")
		time.Sleep(5 * time.Minute)
		w.submit(slurmsim.JobSpec{Partition: "n", Nodes: 2})
		w.runs(10*time.Minute, slurmsim.JobSpec{Partition: "m", Duration: time.Minute})
	})
}

func TestNodesThatTheSiteHasReservedAreNotTheOpenOnes(t *testing.T) {
	simulate(t, roomFor(2, ""), func(w *world) {
		must(t, w.slurm.Admin("create", "reservation", "reservationname=course", "nodes=c-n-[0-1]", "starttime=now", "endtime=now+86400", "users=root", "flags=ignore_jobs,overlap"))
		w.wantUnharmed(w.runs(3*time.Minute, slurmsim.JobSpec{Duration: time.Minute})...)
	})
}

func TestJobThatLeavesItsNodesIsOfferedOthers(t *testing.T) {
	simulate(t, roomFor(1, nodesetM), func(w *world) {
		choosy := w.submit(slurmsim.JobSpec{Partition: "all", Nodes: 1, NodeList: "c-m-[2-3]", Duration: time.Minute}) // squeue shows no such wish
		w.runs(10*time.Minute, slurmsim.JobSpec{NodeList: "c-n-7", Duration: time.Minute})
		w.awaitJob(time.Hour, choosy, slurmsim.Completed)
	})
}

func TestJobThatCouldNeverFitIsToldSo(t *testing.T) {
	simulate(t, roomFor(2, nodesetM), func(w *world) {
		pending := w.submit(slurmsim.JobSpec{Partition: "n", Nodes: 3, Duration: time.Minute})
		w.awaitComment(pending, "can never start")
		across := w.submit(slurmsim.JobSpec{Partition: "all", Nodes: 3, Duration: time.Minute})
		w.awaitComment(across, "can never start")
		w.runs(time.Hour, slurmsim.JobSpec{Partition: "n", Nodes: 2, Duration: time.Minute})
		equal(w, "VMs bought", len(w.cloud.Bill(w.began, time.Now())), 2)
		w.slurm.Cancel(across)

		w.limit("max_per_hour = 1")
		w.awaitJob(5*time.Minute, pending, slurmsim.Completed)
		w.wantUnharmed(pending)
	})
}

func TestNodeThatAJobNamesIsOpenedForIt(t *testing.T) {
	simulate(t, roomFor(2, ""), func(w *world) {
		w.wantUnharmed(w.runs(5*time.Minute, slurmsim.JobSpec{NodeList: "c-n-[8-9]", Duration: time.Minute})...)
	})
}

func TestDearerFallbackStaysUnderTheLimit(t *testing.T) {
	simulate(t, roomFor(3, inZoneA+"fallback = [{ machine_type = 'n2-standard-4' }]"), func(w *world) {
		w.cloud.SetCapacity(gcesim.Pool{Zone: zoneA, MachineType: "n2-standard-2"}, 0)
		job := slurmsim.JobSpec{Exclusive: true, Duration: 30 * time.Second}
		w.runs(time.Hour, job, job, job)
	})
}

func TestRestartAndLostRecordsKeepTheLimit(t *testing.T) {
	s := roomFor(2, nodesetM)
	s.cloud.ListLag = 5 * time.Minute
	simulate(t, s, func(w *world) {
		for _, partition := range []string{"n", "m", "n", "m"} {
			w.submit(slurmsim.JobSpec{Partition: partition, Exclusive: true})
		}
		time.Sleep(4 * time.Second)
		w.hosts[0].loseState(false)
		must(t, os.Remove(w.hosts[0].dir+"/ledger.db"))
		w.hosts[0].start()
		time.Sleep(20 * time.Minute)
		equal(w, "VMs", len(w.nodeVMs()), 2)
	})
}

func TestVMThatIsNeitherMeteredNorPricedYetKeepsTheLimit(t *testing.T) {
	simulate(t, roomFor(2, "machine_type = 'n2-standard-4'\n[instances.login]\ninstance_template = 'base'"), func(w *world) {
		time.Sleep(time.Minute)
		w.hosts[0].loseState(false)
		must(t, os.Remove(w.hosts[0].dir+"/ledger.db"))
		w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
			return ifElse(slices.Contains(r.Names, "n2-standard-2"), gcesim.Fault{Status: http.StatusServiceUnavailable}, gcesim.Fault{})
		})
		w.set(func(s *switches) { s.slurmLag = time.Second }) // so the first list comes before the cluster's identity
		w.submit(slurmsim.JobSpec{})
		w.hosts[0].start()
		time.Sleep(time.Minute)
		equal(w, "nodes' VMs", len(w.nodeVMs()), 0)
	})
}

func TestSparesMakeWayUnderALimit(t *testing.T) {
	simulate(t, roomFor(2, "spare_nodes = 3"+nodesetM), func(w *world) {
		time.Sleep(5 * time.Minute)
		equal(w, "spares, and why no more", fmt.Sprint(w.spares("n").Ready, " ", w.spares("n").Obstacle), "2 the spending limits leave no room")
		w.wantUnharmed(w.runs(10*time.Minute, slurmsim.JobSpec{Partition: "m", Nodes: 2, Duration: time.Minute})...)
		w.await(10*time.Minute, "the spares are back", func() bool { return w.spares("n").Ready == 2 })
	})
}

func TestLoginVMsAndMinNodesComeFirst(t *testing.T) {
	simulate(t, roomFor(3, "min_nodes = 1\n[instances.login]\ninstance_template = 'base'"+nodesetM), func(w *world) {
		w.run("c-m-0")
		waits := w.submit(slurmsim.JobSpec{NodeList: "c-m-1"})
		for _, vm := range append(w.logins(), w.vm("c-n-0")) {
			must(t, w.cloud.Remove(vm.ID))
		}
		time.Sleep(10 * time.Minute)
		equal(w, "the job, login VMs, nodes' VMs", fmt.Sprint(w.job(waits).State, len(w.logins()), len(w.nodeVMs())), "PENDING1 2")
	})
}

func TestBudgetWarnsAndThenStopsUntilTheMonthEnds(t *testing.T) {
	s := oneNodeset("")
	s.cost, s.daemon = "monthly_budget = 1", "sync_interval = '10m'"
	simulate(t, s, func(w *world) {
		running := w.submit(slurmsim.JobSpec{Exclusive: true, Duration: 20 * time.Hour})
		w.contains("the warning", w.awaitProblem(6*time.Hour, "budget_near").Detail, "the forecast is 7")
		w.awaitProblem(6*time.Hour, "budget_spent")
		waits := w.submit(slurmsim.JobSpec{NodeList: "c-n-5", Duration: time.Minute})
		w.awaitJob(20*time.Hour, running, slurmsim.Completed)
		w.contains("the comment", w.job(waits).AdminComment, "monthly_budget")
		w.awaitNoVMs(time.Hour)

		w.hosts[0].kill() // the month is quicker without it
		w.slurm.Cancel(waits)
		time.Sleep(time.Until(time.Date(w.began.Year(), w.began.Month()+1, 1, 0, 0, 0, 0, time.Local)) - time.Hour)
		w.hosts[0].start()
		time.Sleep(time.Minute)
		waits = w.submit(slurmsim.JobSpec{Duration: time.Minute})
		time.Sleep(58 * time.Minute)
		equal(w, "VMs at the month's end", len(w.nodeVMs()), 0)
		w.awaitJob(30*time.Minute, waits, slurmsim.Completed)
		w.wantUnharmed(running)
	})
}

func TestLimitsHoldBackNoReservedVM(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		must(t, w.cloud.AddReservation(gcesim.Reservation{Project: project, Zone: zoneA, Name: "r", Count: 2, MachineType: "n2-standard-2"}))
		w.setup.nodesets = oneNodeset(inZoneA + "reservation = 'r'\nfallback = [{ reservation = '' }]").nodesets
		w.limit("max_per_hour = 0.1\nmonthly_budget = 0.01")
		w.awaitProblem(time.Hour, "budget_spent")
		job := slurmsim.JobSpec{Exclusive: true, Duration: 10 * time.Minute}
		w.wantUnharmed(w.runs(time.Hour, job, job, job)...)
		equal(w, "VMs bought", len(w.cloud.Bill(w.began, time.Now())), 2)
	})
}

func TestVMWithoutAPriceIsNotBoughtUnderALimit(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.hosts[0].kill()
		w.cloud.SetCatalogOff(true)
		must(t, os.Remove(w.hosts[0].dir+"/prices.json"))
		w.limit("monthly_budget = 1000")
		w.hosts[0].start()
		w.contains("the problem", w.awaitProblem(time.Minute, "unpriced").Detail, `"n2-standard-2" = { standard = PRICE }`)
		job := w.submit(slurmsim.JobSpec{Duration: time.Minute})
		w.awaitComment(job, "price of a standard n2-standard-2 is not known")
		equal(w, "VMs", len(w.nodeVMs()), 0)
		w.limit("monthly_budget = 1000\nprices.n2-standard-2.standard = 1")
		w.awaitJob(5*time.Minute, job, slurmsim.Completed)
		equal(w, "a reservation remains", slices.ContainsFunc(w.slurm.Reservations(), func(r slurm.Reservation) bool { return r.Name == "slurm-gcpd-limit" }), false)
	})
}

func TestSlicesFitWholeUnderALimit(t *testing.T) {
	s := twoSlices("")
	s.cost = "max_per_hour = 70" // one and a half
	simulate(t, s, func(w *world) {
		job := slurmsim.JobSpec{Nodes: 3, Exclusive: true, Duration: 10 * time.Minute}
		w.wantUnharmed(w.runs(time.Hour, job, job)...)
	})
}

func TestVMInAnUnreadableZoneCountsTowardsTheLimit(t *testing.T) {
	for name, namesake := range map[string]bool{"alone": false, "beside a stopped namesake": true} {
		t.Run(name, func(t *testing.T) {
			s := roomFor(1, "")
			s.cloud.InsertDuration = 15 * time.Second
			simulate(t, s, func(w *world) {
				first := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
				w.await(time.Minute, "the VM is made", func() bool { return len(w.nodeVMs()) == 1 })
				zone := w.nodeVMs()[0].Zone
				w.breakZone(zone, gcesim.Fault{Status: http.StatusServiceUnavailable})
				if namesake {
					w.judge.plant(w.addVM("c-n-0", ifElse(zone == zoneA, zoneB, zoneA), gcesim.StatusTerminated, muteLabel))
				}
				w.awaitJob(5*time.Minute, first, slurm.Running)
				second := w.submit(slurmsim.JobSpec{NodeList: "c-n-1"})
				time.Sleep(20 * time.Minute)
				equal(w, "the first job", w.job(first).State, slurm.Running)
				equal(w, "the second", w.job(second).State, slurm.Pending)
			})
		})
	}
}

func TestStoppedVMOfADrainedNodeLeavesRoomAfterARestart(t *testing.T) {
	simulate(t, roomFor(1, "min_nodes = 1"), func(w *world) {
		w.await(time.Minute, "it boots", func() bool { return w.status().Nodesets[0].Nodes[control.Booting] == 1 })
		w.hosts[0].kill()
		w.hosts[0].start()
		time.Sleep(30 * time.Minute)
		must(t, w.slurm.Admin("update", "nodename=c-n-0", "state=drain", "reason=looking"))
		time.Sleep(time.Minute)
		must(t, w.cloud.Stop(w.vm("c-n-0").ID))
		time.Sleep(20 * time.Minute)
		w.awaitJob(10*time.Minute, w.submit(slurmsim.JobSpec{NodeList: "c-n-1"}), slurm.Running)
	})
}
