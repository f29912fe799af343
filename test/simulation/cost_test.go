package simulation

import (
	"fmt"
	"math"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// An n2-standard-2 costs this much for an hour in the simulated cloud, without its disk and with.
const machineRate, vmRate = 0.092, 0.092 + 20*0.1/744

func (w *world) rows(by ledger.By) map[string]ledger.Row {
	rows := map[string]ledger.Row{}
	for _, row := range w.costs(ledger.Query{By: by}).Rows {
		rows[row.Key] = row
	}
	return rows
}

func (w *world) near(what string, got, want, share float64) {
	w.t.Helper()
	if math.Abs(got-want) > want*share {
		w.t.Errorf("%s: got %f, want %f", what, got, want)
	}
}

// auditExactly is for a story in which the daemon has missed nothing.
func (w *world) auditExactly() {
	w.t.Helper()
	report, bill := w.judge.audit()
	w.near("the ledger's total", report.Total, bill, tolerance)
	w.near("its upper bound", report.AtMost, bill, tolerance)
}

func (w *world) runs(limit time.Duration, specs ...slurmsim.JobSpec) (jobs []slurm.JobID) {
	w.t.Helper()
	for _, spec := range specs {
		jobs = append(jobs, w.submit(spec))
	}
	for _, job := range jobs {
		w.awaitJob(limit, job, slurmsim.Completed)
	}
	return jobs
}

func TestJobsPayTheirShares(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		jobs := w.runs(2*time.Hour,
			slurmsim.JobSpec{NodeList: "c-n-0", Duration: time.Hour, User: "ann", Account: "physics"},
			slurmsim.JobSpec{NodeList: "c-n-[1-2]", Exclusive: true, Duration: time.Hour, User: "bo", Account: "physics"},
			slurmsim.JobSpec{NodeList: "c-n-0", Duration: 3 * time.Second, User: "ann"})
		w.awaitNoVMs(time.Hour)
		w.auditExactly()
		rows := w.rows(ledger.ByJob)
		w.near("half a node", rows[jobs[0].String()].Cost, vmRate/2, tolerance)
		w.near("two nodes", rows[jobs[1].String()].Cost, 2*vmRate, tolerance)
		w.near("a job between two syncs", rows[jobs[2].String()].VMHours, 1.5/3600, 0.01)
		w.near("the boots", rows["(boot)"].VMHours, 3*bootTime.Hours(), 0.1)
		w.near("the account", w.rows(ledger.ByAccount)["physics"].Cost, 2.5*vmRate, tolerance)
		equal(w, "rows", len(rows), 5)

		e, err := w.daemon().Explain(w.t.Context(), jobs[1].String())
		must(t, err)
		w.near("what explain shows", e.Cost.Cost, 2*vmRate, tolerance)
	})
}

func TestEachRunOfARequeuedJobIsCharged(t *testing.T) {
	for _, prolog := range []bool{false, true} {
		s := oneNodeset(`provisioning = "spot"`)
		s.prolog = prolog
		simulate(t, s, func(w *world) {
			job := w.submit(slurmsim.JobSpec{Exclusive: true, Duration: time.Hour})
			w.awaitJob(time.Minute, job, slurm.Running)
			time.Sleep(30 * time.Minute)
			must(t, w.cloud.Preempt(w.nodeVMs()[0].ID))
			w.awaitJob(2*time.Hour, job, slurmsim.Completed)
			w.awaitNoVMs(time.Hour)
			w.judge.audit()
			w.near("its hours", w.rows(ledger.ByJob)[job.String()].VMHours, 1.5, 0.005)
		})
	}
}

func TestFallbackCostsWhatItCosts(t *testing.T) {
	simulate(t, oneNodeset(inZoneA+"provisioning = 'spot'\nfallback = [{ provisioning = 'standard', machine_type = 'n2-standard-4' }]"), func(w *world) {
		w.cloud.SetCapacity(gcesim.Pool{Zone: zoneA, MachineType: "n2-standard-2"}, 0)
		job := w.runs(2*time.Hour, slurmsim.JobSpec{Exclusive: true, Duration: time.Hour})[0]
		w.awaitNoVMs(time.Hour)
		w.auditExactly()
		w.near("the job", w.rows(ledger.ByJob)[job.String()].Cost, vmRate+machineRate, tolerance)
	})
}

func TestVMThatIsPricedAfterItsNodesetHasGoneKeepsItsDisks(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.failing("machineTypes", math.MaxInt, gcesim.Fault{Status: http.StatusServiceUnavailable})
		w.edit("machine_type = 'n2-standard-4'")
		job := w.run("c-n-0")
		must(t, w.reconfigure(strings.Replace(w.setup.nodesets, "nodeset.n]", "nodeset.m]", 1)))
		w.cloud.SetFaults(nil)
		time.Sleep(time.Hour)
		w.slurm.Cancel(job)
		w.awaitNoVMs(time.Hour)
		w.auditExactly()
	})
}

func TestVMIsChargedAsOrderedIfACrashKeepsThatFromTheLedger(t *testing.T) {
	for name, edit := range map[string][2]string{"nodeset dropped": {"nodeset.n]", "nodeset.m]"}, "template changed": {`"fast"`, `"base"`}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneNodeset(""), func(w *world) {
				w.cloud.AddTemplate(gcesim.Template{Project: project, Name: "fast", MachineType: "n2-standard-2", Disks: []gcesim.Disk{{Type: "pd-ssd", SizeGB: 500}}})
				nodesets, primary := strings.Replace(w.setup.nodesets, `"base"`, `"fast"`, 1), w.hosts[0]
				must(t, w.reconfigure(nodesets))
				time.Sleep(time.Minute)
				before, err := os.ReadFile(primary.dir + "/ledger.db")
				must(t, err)
				job := w.submit(hourOn("c-n-0"))
				w.await(time.Minute, "the create", func() bool { return len(w.cloud.VMs()) > 0 })
				primary.kill()
				<-primary.process.Load().done
				must(t, os.WriteFile(primary.dir+"/ledger.db", before, 0o600))
				must(t, w.reconfigure(strings.Replace(nodesets, edit[0], edit[1], 1)))
				time.Sleep(time.Minute)
				primary.start()
				time.Sleep(time.Hour)
				w.slurm.Cancel(job)
				w.awaitNoVMs(time.Hour)
				report, bill := w.judge.audit()
				w.near("the total", report.Total, bill, tolerance)
			})
		})
	}
}

func TestVMThatIsFirstSeenAfterItsNodesetHasGoneHasAPrice(t *testing.T) {
	simulate(t, twoSlices(""), func(w *world) {
		job := w.submit(hourOn(firstSlice))
		w.awaitJob(2*time.Minute, job, slurm.Running)
		must(t, w.reconfigure(strings.Replace(w.setup.nodesets, "nodeset.n]", "nodeset.m]", 1)))
		w.hosts[0].loseState(true)
		must(t, os.Remove(w.hosts[0].dir+"/ledger.db"))
		w.hosts[0].start()
		time.Sleep(time.Hour)
		w.slurm.Cancel(job)
		w.admin(firstSlice, "power_down")
		w.awaitNoVMs(time.Hour)
		report, bill := w.judge.audit()
		w.near("the total, with the series' usual disk", report.Total, bill, 0.01)
	})
}

// Until Slurm has said which cluster this is, no VM is known to be ours.
func TestSpotVMThatIsDeletedAsSoonAsSlurmAnswersIsNotTakenForPreempted(t *testing.T) {
	simulate(t, oneNodeset("provisioning = 'spot'\n"+inZoneA), func(w *world) {
		job := w.submit(slurmsim.JobSpec{Duration: time.Second})
		w.await(time.Minute, "the create", func() bool { return w.creates() > 0 })
		time.Sleep(time.Second)
		w.hosts[0].kill()
		w.awaitJob(time.Minute, job, slurmsim.Completed)
		w.admin("c-n-0", "power_down")
		w.set(func(s *switches) { s.slurmLag = 10 * time.Second })
		w.failing("instances.list", math.MaxInt, gcesim.Fault{Status: http.StatusForbidden, Reason: "forbidden"})
		w.hosts[0].start()
		w.await(time.Minute, "the delete", func() bool { return w.cloud.Counts()["instances.delete"] > 0 })
		w.cloud.SetFaults(nil)
		w.awaitNoVMs(10 * time.Minute)
		w.set(func(s *switches) { s.slurmLag = 0 })
		report, bill := w.judge.audit()
		w.near("the total", report.Total, bill, tolerance)
		equal(w, "its minute is charged", report.Total > 0.3*machineRate/60, true)
	})
}

func TestVMsThatAreListedAndThenSoldOutCostNothing(t *testing.T) {
	s := oneNodeset(inZoneA)
	s.cloud.InsertDuration = time.Minute
	simulate(t, s, func(w *world) {
		w.cloud.SetCapacity(gcesim.Pool{Zone: zoneA}, 0)
		soldOut := func(nodes int) ledger.Report {
			job := w.submit(slurmsim.JobSpec{Nodes: nodes})
			w.awaitRequeue(20*time.Minute, job)
			w.slurm.Cancel(job)
			time.Sleep(5 * time.Minute)
			return w.costs(ledger.Query{By: ledger.ByJob})
		}
		equal(w, "the cost of one", soldOut(1).Total, 0)
		equal(w, "the least cost of two, of which one may have run", soldOut(2).AtLeast, 0)
	})
}

func TestHyperdiskIsChargedWithItsPerformance(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.cloud.AddTemplate(gcesim.Template{Project: project, Name: "fast", MachineType: "c3-standard-4", Disks: []gcesim.Disk{{Type: "hyperdisk-balanced", SizeGB: 500}}})
		must(t, w.reconfigure(strings.Replace(w.setup.nodesets, `"base"`, `"fast"`, 1)))
		w.runs(2*time.Hour, slurmsim.JobSpec{Exclusive: true, Duration: time.Hour})
		w.awaitNoVMs(time.Hour)
		w.auditExactly()
	})
}

func TestWhatNoJobHadHasItsRow(t *testing.T) {
	s := oneNodeset("spare_nodes = 1\n[nodeset.m]\ninstance_template = 'base'\nmax_nodes = 2\n[instances.login]\ninstance_template = 'base'")
	simulate(t, s, func(w *world) {
		job := w.run("c-m-0")
		must(t, w.holdVM("c-m-0", true))
		w.slurm.Cancel(job)
		w.set(func(s *switches) { s.mute = true })
		w.admin("c-m-1", "power_up")
		time.Sleep(10 * time.Hour)
		w.auditExactly()
		rows := w.rows(ledger.ByUser)
		for _, use := range []string{"(spare)", "(login)", "(held)"} {
			w.near(use, rows[use].Cost, 10*vmRate, 0.02)
		}
		w.near("the VM that never joined", rows["(failed starts)"].VMHours, resumeTimeout.Hours(), 0.2)
		w.near("the hourly cost", w.status().Cost.PerHour, 3*vmRate, tolerance)
	})
}

func TestReservationIsChargedUsedOrNot(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		must(t, w.cloud.AddReservation(gcesim.Reservation{Project: project, Zone: zoneA, Name: "r", Count: 3, MachineType: "n2-standard-2"}))
		must(t, w.reconfigure(oneNodeset(inZoneA+"reservation = 'r'").nodesets))
		began := time.Now()
		job := w.runs(20*time.Hour, slurmsim.JobSpec{Exclusive: true, Duration: 10 * time.Hour})[0]
		w.awaitNoVMs(time.Hour)
		time.Sleep(time.Minute)
		report, rows := w.costs(ledger.Query{By: ledger.ByJob}), w.rows(ledger.ByJob)
		w.near("the job", rows[job.String()].Cost, 10*vmRate, tolerance)
		w.near("the total", report.Total, 3*machineRate*report.Until.Sub(began).Hours()+10*(vmRate-machineRate), tolerance)
		w.near("the unused part", rows["(unused reservation)"].Cost, 20*machineRate, 0.01)
	})
}

func TestSpotPriceHoldsFromWhenItIsRead(t *testing.T) {
	s := oneNodeset("provisioning = 'spot'\nmin_nodes = 1")
	s.daemon = "sync_interval = '2m'"
	simulate(t, s, func(w *world) {
		time.Sleep(24*time.Hour - time.Minute)
		equal(w, "the catalog was read", w.status().Cost.PricesRead.Sub(w.began) < time.Minute, true)
		w.cloud.SetSpotShare(0.6)
		time.Sleep(10 * time.Hour)
		w.near("the total", w.costs(ledger.Query{}).Total, (24*0.3+10*0.6)*machineRate+34*(vmRate-machineRate), 0.01)
	})
}

func TestOutageOfADayIsMarkedAndNothingCountedTwice(t *testing.T) {
	simulate(t, oneNodeset(`provisioning = "spot"`), func(w *world) {
		stays := w.run("c-n-0")
		w.run("c-n-1")
		w.submit(slurmsim.JobSpec{NodeList: "c-n-2", Duration: time.Hour, NoRequeue: true})
		time.Sleep(10 * time.Minute)
		w.hosts[0].loseState(true)
		time.Sleep(12 * time.Hour)
		must(t, w.cloud.Remove(w.vm("c-n-1").ID))
		time.Sleep(12 * time.Hour)
		w.hosts[0].start()
		time.Sleep(20 * time.Minute)
		report, bill := w.judge.audit()
		rows := w.rows(ledger.ByJob)
		w.near("the job that ran throughout", rows[stays.String()].VMHours, report.Until.Sub(w.job(stays).Started).Hours(), tolerance)
		w.near("the node whose job Slurm has forgotten", rows["(unseen)"].VMHours, 24, 0.01)
		w.near("what the vanished VM may have cost", report.AtMost-report.Total, 24*(0.3*machineRate+vmRate-machineRate), 0.02)
		equal(w, "the total is no guess", report.Total < bill, true)
	})
}

func TestLostLedgerBeginsAnew(t *testing.T) {
	simulate(t, oneNodeset("min_nodes = 1"), func(w *world) {
		time.Sleep(time.Hour)
		must(t, os.Remove(w.hosts[0].dir+"/ledger.db"))
		w.awaitProblem(time.Minute, "ledger_lost")
		time.Sleep(2 * time.Hour)
		w.auditExactly()
		w.near("the month, until a restart", w.status().Cost.Month, 3*vmRate, 0.02)
	})
}

func TestUnknownPriceIsNeverZero(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.hosts[0].kill()
		w.cloud.SetCatalogOff(true)
		must(t, os.Remove(w.hosts[0].dir+"/prices.json"))
		w.hosts[0].start()
		w.runs(time.Hour+time.Minute, slurmsim.JobSpec{Exclusive: true, Duration: time.Hour})
		report, status := w.costs(ledger.Query{}), w.status()
		w.near("unpriced hours", report.UnpricedVMHours, 1, 0.02)
		equal(w, "total, VMs without a price, problems", fmt.Sprint(report.Total, status.Cost.UnpricedVMs, status.Problems), "0 1 []")

		w.limit("prices.n2-standard-2 = { standard = 2 }")
		job := w.runs(time.Hour+time.Minute, slurmsim.JobSpec{Exclusive: true, Duration: time.Hour})[0]
		time.Sleep(time.Minute)
		w.near("at the config's price", w.rows(ledger.ByJob)[job.String()].Cost, 2, 0.01)
	})
}

func TestSavedPricesServeAfterARestart(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		reads := w.cloud.CatalogReads()
		w.hosts[0].kill()
		w.hosts[0].start()
		w.run("c-n-0")
		w.near("the hourly cost", w.status().Cost.PerHour, vmRate, tolerance)
		equal(w, "reads of the catalog", w.cloud.CatalogReads(), reads)
	})
}

func TestBackupKeepsALedgerOfItsOwn(t *testing.T) {
	s := oneNodeset("min_nodes = 1")
	s.slurm.Controllers = []string{"primary", "backup"}
	simulate(t, s, func(w *world) {
		time.Sleep(time.Hour)
		must(t, w.slurm.StopController("primary"))
		time.Sleep(2 * time.Hour)
		w.near("the backup's", w.costs(ledger.Query{}).Total, 2*vmRate, 0.02)
		must(t, w.slurm.StartController("primary"))
		time.Sleep(time.Hour)
		report, bill := w.judge.audit()
		w.near("the primary's, with the VM that it has seen before and after", report.Total, bill, tolerance)
		equal(w, "it allows for others", report.AtMost > 2*bill && strings.Contains(fmt.Sprint(report.Rows), "unseen"), true)
	})
}

func TestVMThatOnlyTheLedgerKnowsIsChargedBeforeListsCatchUp(t *testing.T) {
	s := oneNodeset(inZoneA)
	s.cloud.ListLag = 5 * time.Minute
	simulate(t, s, func(w *world) {
		w.slurm.Cancel(w.run("c-n-0"))
		time.Sleep(2 * time.Second)
		vm := w.vm("c-n-0")
		w.hosts[0].loseState(false)
		must(t, w.cloud.Remove(vm.ID))
		w.admin("c-n-0", "power_down")
		time.Sleep(3 * time.Minute)
		must(t, os.RemoveAll(w.hosts[0].dir+"/inbox"))
		w.hosts[0].start()
		time.Sleep(time.Minute)
		lives, err := w.daemon().ledger.Ended(vm.Name)
		must(t, err)
		equal(w, "VMs whose charges have ended", len(lives), 1)
	})
}
