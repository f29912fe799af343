package simulation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// placed is fifty nodes whose policies hold 22 VMs each.
func placed(scope string) setup {
	s := setup{nodesets: fmt.Sprintf(`[nodeset.n]
instance_template = "base"
machine_type = "c2-standard-4"
max_nodes = 50
placement = { type = "compact", max_distance = 1, scope = %q }
`, scope)}
	s.slurm.SuspendTime = 2 * time.Second
	return s
}

// policySizes returns how many VMs each of our policies has, by name.
func (w *world) policySizes() string {
	var sizes []int
	for _, p := range w.cloud.Policies() {
		if p.Name != strangersPolicy {
			sizes = append(sizes, p.VMs)
		}
	}
	return fmt.Sprint(sizes)
}

func (w *world) awaitNoPolicies(limit time.Duration) {
	w.t.Helper()
	w.await(limit, "no policy of ours remains", func() bool { return w.policySizes() == "[]" })
}

func TestJobIsSplitOverPoliciesThatGoWithItsVMs(t *testing.T) {
	s := placed("job")
	s.cloud.Shortage = gcesim.ShortageInOperation
	simulate(t, s, func(w *world) {
		w.stockOut(25, zoneA) // room for one part only
		wide, single := w.srun("c-n-[0-29]"), w.srun("c-n-30")
		equal(w, "policies", w.policySizes(), "[22 8]")
		for _, vm := range w.nodeVMs() {
			if vm.Name != "c-n-30" {
				equal(w, "zone and maintenance", vm.Zone+" "+vm.Scheduling.OnHostMaintenance, zoneB+" TERMINATE")
			}
		}
		w.slurm.Cancel(wide)
		w.slurm.Cancel(single)
		w.awaitNoVMs(time.Minute)
		w.awaitNoPolicies(3 * time.Second)
	})
}

func TestJobStaysInOneZoneThoughPartOfItHasRegistered(t *testing.T) {
	simulate(t, placed("job"), func(w *world) {
		w.stockOut(25, zoneA) // the other part's rollback outlasts a boot
		job := w.submit(slurmsim.JobSpec{Nodes: 30, Exclusive: true})
		w.contains("AdminComment", w.awaitRequeue(time.Minute, job), "stockout")
		w.awaitNoVMs(time.Minute)
		w.awaitJob(3*time.Minute, job, slurm.Running)
		for _, vm := range w.nodeVMs() {
			equal(w, "zone", vm.Zone, zoneB)
		}
	})
}

func TestTwelveJobsInTurnFitAQuotaOfTen(t *testing.T) {
	s := placed("job")
	s.cloud = gcesim.Options{InsertDuration: time.Second, DeleteDuration: 150 * time.Second}
	simulate(t, s, func(w *world) {
		must(t, w.cloud.SetQuota(project, region, gcesim.QuotaPolicies, 10))
		for i := range 12 {
			w.slurm.Cancel(w.srun(fmt.Sprintf("c-n-[%d-%d]", 2*i, 2*i+1)))
		}
		w.awaitNoPolicies(4 * time.Minute)
	})
}

func TestPolicyThatCannotBeMadeFailsOnlyItsJob(t *testing.T) {
	simulate(t, placed("job"), func(w *world) {
		w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
			switch name := fmt.Sprint(r.Names); {
			case r.Method == "resourcePolicies.insert" && name[:7] == "[c-n-1-":
				return gcesim.Fault{Status: 403, Reason: "forbidden"}
			case r.Method == "resourcePolicies.insert" && name[:7] == "[c-n-2-":
				return gcesim.Fault{Delay: 25 * time.Second}
			}
			return gcesim.Fault{}
		})
		var jobs []slurm.JobID
		for range 3 {
			jobs = append(jobs, w.submit(slurmsim.JobSpec{Nodes: 2, Exclusive: true}))
		}
		w.contains("AdminComment", w.awaitRequeue(5*time.Second, jobs[0]), "denied: forbidden: placement policy c-n-1-")
		w.awaitJob(25*time.Second, jobs[2], slurm.Running) // it does not wait for the slow one
		w.awaitJob(time.Minute, jobs[1], slurm.Running)
		equal(w, "VMs", len(w.nodeVMs()), 4)
	})
}

func TestNodesetPoliciesFollowTheIndex(t *testing.T) {
	s := placed("nodeset")
	s.slurm.SuspendTime, s.slurm.Version, s.slurm.Topologies = slurm.Infinite, slurm.Version{Major: 26, Minor: 5}, []string{"slurm-gcpd"}
	simulate(t, s, func(w *world) {
		for _, nodes := range []string{"c-n-[20-24]", "c-n-[0-19]", "c-n-[25-49]"} {
			w.admin(nodes, "power_up")
			time.Sleep(30 * time.Second)
		}
		equal(w, "policies", w.policySizes(), "[22 22 6]")
		equal(w, "neighbours", w.vm("c-n-0").Policy, w.vm("c-n-21").Policy)
		w.contains("live topology", w.node("c-n-0").Topology, "slurm-gcpd:")

		// A policy that is being deleted is made anew for the next resume.
		w.admin("c-n-[44-49]", "power_down")
		w.failing("resourcePolicies.delete", 1, gcesim.Fault{Delay: 10 * time.Second})
		w.awaitPool(time.Minute, "c-n-49")
		w.srun("c-n-49")
		equal(w, "policies", w.policySizes(), "[22 22 1]")
	})
}

func TestCrashAtEveryStepLeavesNoPolicy(t *testing.T) {
	atEveryStep(t, placed("job"), func(w *world) {
		job := w.submit(slurmsim.JobSpec{Nodes: 2, Exclusive: true, Duration: time.Second})
		w.awaitJob(2*time.Minute, job, slurm.Running)
		equal(w, "policies", w.policySizes(), "[2]")
		equal(w, "requeues", w.job(job).Restarts, 0)
	})
}

func TestJobGetsItsPolicyWithoutAResumeFile(t *testing.T) {
	simulate(t, placed("job"), func(w *world) {
		until := time.Now().Add(15 * time.Second)
		w.set(func(s *switches) {
			s.loseJobData = true
			s.slurmFault = func(slurmsim.Command) slurmsim.Fault {
				if time.Now().Before(until) {
					time.Sleep(6 * time.Second)
				}
				return slurmsim.NoFault
			}
		})
		w.srun("c-n-[0-3]")
		equal(w, "policies", w.policySizes(), "[4]")
	})
}

func TestUnreadablePlainReservationWithPlacement(t *testing.T) {
	for _, unreadable := range []bool{false, true} {
		t.Run(fmt.Sprint(unreadable), func(t *testing.T) {
			simulate(t, oneNodeset(""), func(w *world) {
				w.reserve(gcesim.Reservation{Count: 10, Unreadable: unreadable}, `placement = { type = "compact" }`)
				w.survives(w.submit(slurmsim.JobSpec{Nodes: 2, Exclusive: true, Interactive: true}))
			})
		})
	}
}

func TestSeriesWithoutCompactPlacementGoWithoutAPolicy(t *testing.T) {
	for _, scope := range []string{"job", "nodeset"} {
		t.Run(scope, func(t *testing.T) {
			s := placed(scope)
			s.nodesets = strings.Replace(s.nodesets, "c2-standard-4", "n1-standard-4", 1)
			simulate(t, s, func(w *world) {
				w.survives(w.submit(slurmsim.JobSpec{Nodes: 2, Exclusive: true, Interactive: true}))
				equal(w, "policies", w.policySizes(), "[]")
			})
		})
	}
}

func TestPolicyQuotaFreedMeanwhile(t *testing.T) {
	simulate(t, placed("job"), func(w *world) {
		must(t, w.cloud.SetQuota(project, region, gcesim.QuotaPolicies, 2)) // one is the stranger's
		w.stockOut(0, zoneA)
		w.survives(w.submit(slurmsim.JobSpec{Nodes: 2, Exclusive: true, Interactive: true}))
	})
}

func TestSixJobsMoveZoneUnderQuotaOfTen(t *testing.T) {
	simulate(t, placed("job"), func(w *world) {
		must(t, w.cloud.SetQuota(project, region, gcesim.QuotaPolicies, 10))
		w.stockOut(0, zoneA)
		var jobs []slurm.JobID
		for range 6 {
			jobs = append(jobs, w.submit(slurmsim.JobSpec{Nodes: 2, Exclusive: true, Interactive: true}))
		}
		for _, job := range jobs {
			w.survives(job)
		}
	})
}

func TestExhaustedPolicyQuotaFailsAtOnce(t *testing.T) {
	simulate(t, placed("job"), func(w *world) {
		must(t, w.cloud.SetQuota(project, region, gcesim.QuotaPolicies, 1)) // the stranger's has it
		w.contains("AdminComment", w.awaitRequeue(5*time.Second, w.submit(slurmsim.JobSpec{Nodes: 2, Exclusive: true})), "AFFINITY_GROUPS")
	})
}
