package simulation

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const spotThenStandard = `provisioning = "spot"
zones = ["us-central1-a", "us-central1-b"]
fallback = [{ provisioning = "standard" }]
`

func (w *world) noSpot() {
	for _, zone := range []string{zoneA, zoneB, zoneC} {
		w.cloud.SetCapacity(gcesim.Pool{Zone: zone, Provisioning: gcesim.Spot}, 0)
	}
}

func (w *world) bought(node string) string {
	vm := w.vm(node)
	return fmt.Sprint(vm.Scheduling.Provisioning, " ", vm.MachineType, " ", vm.Zone)
}

// srun submits an interactive job, which any failed node would kill, and waits until it runs.
func (w *world) srun(nodes string) slurm.JobID {
	w.t.Helper()
	job := w.submit(slurmsim.JobSpec{NodeList: nodes, Interactive: true, Exclusive: true})
	w.awaitJob(2*time.Minute, job, slurm.Running)
	return job
}

func TestLadderKeepsAnSrunAliveAndIsRememberedForMinutes(t *testing.T) {
	simulate(t, oneNodeset(spotThenStandard), func(w *world) {
		w.noSpot()
		w.stockOut(0, zoneA)
		w.srun("c-n-[0-2]")
		equal(w, "bought", w.bought("c-n-2"), "STANDARD n2-standard-2 "+zoneB)
		equal(w, "metric", w.counter("vm_creates_total", "standard", "1"), 3)

		before := w.creates()
		w.srun("c-n-[3-5]")
		equal(w, "calls of the next job", w.creates()-before <= 2, true)

		w.cloud.SetCapacity(gcesim.Pool{Zone: zoneB, Provisioning: gcesim.Spot}, gcesim.Unlimited)
		time.Sleep(4 * time.Minute)
		w.srun("c-n-[6-8]")
		equal(w, "bought once that has expired", w.bought("c-n-6"), "SPOT n2-standard-2 "+zoneB)

		status := w.status().Nodesets[0]
		equal(w, "stale", status.Rollout.Stale, 0)
		equal(w, "status", fmt.Sprint(status.VMs), "[{n2-standard-2 standard us-central1-b 6} {n2-standard-2 spot us-central1-b 3}]")
		equal(w, "relabels", w.cloud.Counts()["instances.setLabels"], 0)
	})
}

func TestLadderMovesOnOnlyForErrorsThatItCanCure(t *testing.T) {
	const otherTypes = inZoneA + `fallback = [{ machine_type = "n2-standard-4" }, { machine_type = "c2-standard-4" }]`
	t.Run("a series' quota skips its own series", func(t *testing.T) {
		simulate(t, oneNodeset(otherTypes), func(w *world) {
			must(t, w.cloud.SetQuota(project, region, "N2_CPUS", 0))
			w.srun("c-n-[0-1]")
			equal(w, "bought", w.bought("c-n-0"), "STANDARD c2-standard-4 "+zoneA)
			equal(w, "calls", w.creates(), 2)
			time.Sleep(oneSync)
			equal(w, "InstanceType", w.node("c-n-0").InstanceType, "c2-standard-4")
		})
	})
	t.Run("a denial fails at once", func(t *testing.T) {
		simulate(t, oneNodeset(otherTypes), func(w *world) {
			w.failing("bulkInsert", 9, gcesim.Fault{Status: 403, Reason: "forbidden"})
			w.contains("AdminComment", w.awaitRequeue(3*time.Second, w.submit(slurmsim.JobSpec{})), "denied")
			equal(w, "calls", w.creates(), 1)
		})
	})
	t.Run("a broken fallback is passed over", func(t *testing.T) {
		simulate(t, oneNodeset(inZoneA+`fallback = [{ instance_template = "nosuch" }, { machine_type = "n2-nosuch-4" }, { zones = ["us-central1-c"] }]`), func(w *world) {
			w.stockOut(0, zoneA)
			w.srun("c-n-0")
			equal(w, "zone", w.vm("c-n-0").Zone, zoneC)
		})
	})
}

func TestNewVMsJoinTheZoneOfTheJobsRunningNodes(t *testing.T) {
	for _, version := range []slurm.Version{{Major: 22, Minor: 5}, {Major: 24, Minor: 11}} {
		for seed := range uint64(4) {
			s := oneNodeset("")
			s.seed, s.slurm.Version = seed, version
			simulate(t, s, func(w *world) {
				w.slurm.Cancel(w.run("c-n-0"))
				w.slurm.Cancel(w.srun("c-n-[0-1]"))
				w.srun("c-n-[0-4]")
				for _, vm := range w.nodeVMs() {
					equal(w, "zone of "+vm.Name, vm.Zone, w.vm("c-n-0").Zone)
				}
			})
		}
	}
}

func TestLooselyCoupledJobSpreadsAndStaysAllOrNothing(t *testing.T) {
	simulate(t, oneNodeset("spread_over_zones = true"), func(w *world) {
		w.stockOut(2, zoneA, zoneB, zoneC)
		tooLarge := w.submit(slurmsim.JobSpec{Nodes: 7})
		w.awaitRequeue(time.Minute, tooLarge)
		w.slurm.Cancel(tooLarge)
		w.awaitNoVMs(45 * time.Second)
		equal(w, "nodeset rests", w.status().Nodesets[0].Resting, false)
		w.srun("c-n-[0-5]")
	})
}

func TestJobThatNeverFitsAQuotaIsHeld(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		must(t, w.cloud.SetQuota(project, region, gcesim.QuotaCPUs, 8))
		w.run("c-n-[0-2]")
		later, never := w.submit(slurmsim.JobSpec{NodeList: "c-n-[3-4]"}), w.submit(slurmsim.JobSpec{NodeList: "c-n-[5-9]"})
		w.contains("AdminComment", w.awaitRequeue(time.Minute, never), "needs 10 of quota CPUS_ALL_REGIONS, whose limit is 8")
		time.Sleep(time.Hour)
		equal(w, "requeues", w.job(never).Restarts, 1)
		equal(w, "a job that fits once others end is held", w.job(later).Held, false)
	})
}

func TestHeldJobKeepsItsReasonWhenAnotherOfItsNodesTimesOut(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		must(t, w.cloud.SetQuota(project, region, gcesim.QuotaCPUs, 8))
		w.set(func(s *switches) { s.mute = true })
		small := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		w.await(time.Minute, "a VM", func() bool { return len(w.nodeVMs()) == 1 })
		never := w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-9]"})
		w.awaitRequeue(time.Minute, never)
		w.awaitRequeue(time.Hour, small)
		w.slurm.Cancel(small)
		time.Sleep(time.Minute)
		w.contains("AdminComment", w.job(never).AdminComment, "so it is held")
	})
}

func TestJobThatWasPassedOverIsToldOfATimeout(t *testing.T) {
	s := oneNodeset(inZoneA)
	s.daemon = `sync_interval = "10m"` // a sync would find the job again
	simulate(t, s, func(w *world) {
		var calls atomic.Int32
		w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
			if !strings.Contains(r.Method, "bulkInsert") {
				return gcesim.Fault{}
			}
			return ifElse(calls.Add(1) == 1, gcesim.Fault{OperationCode: "ZONE_RESOURCE_POOL_EXHAUSTED"}, gcesim.Fault{Hang: true})
		})
		jobs := []slurm.JobID{w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-1]"}), w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-1]"})}
		w.await(time.Minute, "the second job's create", func() bool { return calls.Load() == 2 })
		for _, job := range jobs {
			w.contains("AdminComment", w.awaitRequeue(resumeTimeout, job), "within ResumeTimeout")
			w.slurm.Cancel(job)
		}
		w.cloud.SetFaults(nil)
	})
}

const reserved = inZoneA + "machine_type = \"n2-standard-2\"\nreservation = \"projects/owner/reservations/shared\"\n"

func (w *world) reserve(r gcesim.Reservation, more string) {
	w.cloud.AddRegion("owner", region)
	r.Project, r.Zone, r.Name, r.MachineType, r.SharedWith = "owner", zoneA, "shared", "n2-standard-2", []string{project}
	must(w.t, w.cloud.AddReservation(r))
	w.edit(reserved + more)
}

func TestFullReservationFallsBackEvenIfItCannotBeRead(t *testing.T) {
	for _, unreadable := range []bool{false, true} {
		simulate(t, oneNodeset(""), func(w *world) {
			w.reserve(gcesim.Reservation{Count: 2, Unreadable: unreadable}, `fallback = [{ provisioning = "standard" }]`)
			w.srun("c-n-[0-1]")
			w.srun("c-n-[2-3]")
			w.contains("reservation of the first job", w.vm("c-n-0").Reservation, "shared")
			equal(w, "reservation of the second", w.vm("c-n-2").Reservation, "")
		})
	}
}

func TestCalendarReservationTakesJobsOnlyInItsWindow(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		start := time.Now().Add(time.Hour)
		w.reserve(gcesim.Reservation{Count: 10, Dense: true, Start: start, End: start.Add(time.Hour)}, "min_nodes = 1")
		w.awaitProblem(time.Second, "dormant")
		time.Sleep(2 * oneSync)
		before, job := w.creates(), w.submit(slurmsim.JobSpec{Nodes: 2, Duration: time.Minute})
		time.Sleep(time.Until(start))
		equal(w, "calls before the window", w.creates()-before, 0)
		w.awaitJob(3*time.Minute, job, slurmsim.Completed)
		equal(w, "requeues", w.job(job).Restarts, 0)
		w.awaitProblem(time.Hour+time.Minute, "dormant")
	})
}

func TestJobLabelsGoOnExclusiveJobsVMsAndDisks(t *testing.T) {
	simulate(t, oneNodeset("job_labels = true"), func(w *world) {
		first := w.submit(slurmsim.JobSpec{NodeList: "c-n-0", Exclusive: true, User: "Zoë O'Neil", Account: "R&D"})
		w.submit(slurmsim.JobSpec{NodeList: "c-n-1", Exclusive: true, User: "other"})
		w.submit(slurmsim.JobSpec{NodeList: "c-n-2", User: "sharing"})
		w.awaitJob(time.Minute, first, slurm.Running)
		time.Sleep(2 * oneSync)
		vm := w.vm("c-n-0")
		equal(w, "job", vm.Labels["slurm_job_id"]+" "+vm.Disks[0].Labels["slurm_job_id"], "1 1")
		equal(w, "account", vm.Labels["slurm_job_account"], "r_d")
		equal(w, "the other job", w.vm("c-n-1").Labels["slurm_job_user"], "other")
		equal(w, "a shared node", w.vm("c-n-2").Labels["slurm_job_id"], "")
	})
}

// survives expects a job to run without having lost a node.
func (w *world) survives(job slurm.JobID) {
	w.t.Helper()
	w.awaitJob(resumeTimeout, job, slurm.Running)
	equal(w, "lost nodes", len(w.job(job).Failures), 0)
}

const twoSets = "[nodeset.a]\ninstance_template = \"base\"\nmax_nodes = 3\n[nodeset.b]\ninstance_template = \"base\"\nmax_nodes = 3\n"

func TestZoneLacksType(t *testing.T) {
	simulate(t, placed("job"), func(w *world) {
		w.cloud.SetWithdrawn(zoneA, "c2-standard-4", true)
		w.survives(w.submit(slurmsim.JobSpec{Nodes: 2, Exclusive: true, Interactive: true}))
	})
}

func TestFallbackZoneLacksType(t *testing.T) {
	s := placed("job")
	s.nodesets += `fallback = [{ machine_type = "c2-standard-8" }]`
	simulate(t, s, func(w *world) {
		w.failing("bulkInsert", 3, gcesim.Fault{Status: 503, Reason: "insufficientCapacity"})
		w.cloud.SetWithdrawn(zoneA, "c2-standard-8", true)
		w.survives(w.submit(slurmsim.JobSpec{Nodes: 2, Exclusive: true, Interactive: true}))
	})
}

func TestPlainNodesetZoneLacksType(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		w.cloud.SetWithdrawn(zoneA, "n2-standard-2", true)
		w.failing("bulkInsert", 1, gcesim.Fault{Status: 503, Reason: "insufficientCapacity"})
		w.survives(w.submit(slurmsim.JobSpec{Nodes: 2, Exclusive: true, Interactive: true}))
	})
}

func TestSpreadJobNeverFits(t *testing.T) {
	simulate(t, oneNodeset("spread_over_zones = true"), func(w *world) {
		must(t, w.cloud.SetQuota(project, region, gcesim.QuotaCPUs, 8))
		job := w.submit(slurmsim.JobSpec{Nodes: 5, Exclusive: true})
		time.Sleep(time.Hour)
		equal(w, fmt.Sprint("held; requeues ", w.job(job).Restarts, " VMs ", w.counter("vm_creates_total")), w.job(job).Held, true)
	})
}

func TestTwoNodesetJobNeverFits(t *testing.T) {
	simulate(t, setup{nodesets: twoSets}, func(w *world) {
		must(t, w.cloud.SetQuota(project, region, gcesim.QuotaCPUs, 8))
		job := w.submit(slurmsim.JobSpec{NodeList: "c-a-[0-2],c-b-[0-2]", Exclusive: true})
		time.Sleep(time.Hour)
		equal(w, fmt.Sprint("held; requeues ", w.job(job).Restarts, " VMs ", w.counter("vm_creates_total")), w.job(job).Held, true)
	})
}

func TestJobIsNotHeldBeforeTheWindow(t *testing.T) {
	simulate(t, oneNodeset(""), func(w *world) {
		start := time.Now().Add(20 * time.Minute)
		w.reserve(gcesim.Reservation{Count: 10, Dense: true, Start: start, End: start.Add(time.Hour)}, `fallback = [{ provisioning = "spot" }]`)
		must(t, w.cloud.SetQuota(project, region, gcesim.QuotaCPUs, 4))
		time.Sleep(2 * oneSync)
		job := w.submit(slurmsim.JobSpec{Nodes: 4, Exclusive: true})
		time.Sleep(time.Until(start))
		equal(w, "held "+w.job(job).AdminComment, w.job(job).Held, false)
	})
}

func TestJobIsNotHeldAfterRestart(t *testing.T) {
	simulate(t, oneNodeset(inZoneA+`fallback = [{ machine_type = "c2-standard-4" }]`), func(w *world) {
		must(t, w.cloud.SetQuota(project, region, "C2_CPUS", 4))
		calls := 0
		w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
			if strings.Contains(r.Method, "bulkInsert") {
				switch calls++; calls {
				case 1:
					return gcesim.Fault{Status: 503, Reason: "insufficientCapacity"}
				case 2:
					return gcesim.Fault{Hang: true}
				}
			}
			return gcesim.Fault{}
		})
		job := w.submit(slurmsim.JobSpec{Nodes: 2, Exclusive: true})
		time.Sleep(5 * time.Second)
		w.hosts[0].kill()
		w.hosts[0].running.Wait()
		w.hosts[0].start()
		time.Sleep(20 * time.Minute)
		equal(w, "held "+w.job(job).AdminComment, w.job(job).Held, false)
	})
}

func TestSlowFallbackDoesNotDelayTheFirstChoice(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.failing("reservations.get", 1<<30, gcesim.Fault{Hang: true})
		w.edit(inZoneA + `fallback = [{ reservation = "projects/proj/reservations/r" }]`)
		began := time.Now()
		w.submit(slurmsim.JobSpec{})
		within(170*time.Second, func() bool { return w.creates() > 0 })
		equal(w, "waited "+time.Since(began).String(), time.Since(began) < 10*time.Second, true)
	})
}

func TestTemplateRungCuresQuota(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.cloud.AddTemplate(gcesim.Template{Project: project, Name: "other"})
		w.edit(inZoneA + `fallback = [{ instance_template = "other" }]`)
		time.Sleep(oneSync)
		w.failing("bulkInsert", 1, gcesim.Fault{Status: 403, Reason: "quotaExceeded", Message: "Quota 'NVIDIA_T4_GPUS' exceeded. Limit: 8.0 in region us-central1."})
		w.survives(w.submit(slurmsim.JobSpec{Nodes: 2, Exclusive: true, Interactive: true}))
	})
}

func TestJobsThatShareNodesEachGetOneDescent(t *testing.T) {
	s := oneNodeset("")
	s.cloud = gcesim.Options{InsertDuration: 8 * time.Second}
	simulate(t, s, func(w *world) {
		w.stockOut(0, zoneA, zoneB, zoneC)
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-1]", Nodes: 2})
		w.submit(slurmsim.JobSpec{NodeList: "c-n-[0-1]", Nodes: 2})
		w.contains("comment", w.awaitRequeue(resumeTimeout/2, job), "stockout")
	})
}
