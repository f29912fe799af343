//go:build bench

package bench

import (
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

func TestPlacedJobs(t *testing.T) {
	const jobs, size = 100, 10
	rounds(t, 5, func(t *testing.T) {
		s := newSite(t, setup{syncInterval: noSyncs, tables: nodeset("mpi", jobs*size,
			`machine_type = "c2-standard-4"`, `placement = { type = "compact", scope = "job" }`)})
		s.Sbatch("--partition=mpi", "--array=1-100", "--nodes=10", "--wrap=true")
		began, _ := s.hook(s.catch(inbox.Resume, jobs*size))
		s.record(placedJobs, s.cloud.waitRequests(began, "bulkInsert", "", jobs).Sub(began).Seconds(), (operationDuration + 2*requestLatency).Seconds())
	})
}

func TestStaticAddresses(t *testing.T) {
	const count = 1000
	rounds(t, 5, func(t *testing.T) {
		s := newSite(t, setup{syncInterval: noSyncs, tables: nodeset("fixed", count, `static_ips = ["127.65.0.0-127.65.3.231"]`)})
		began, _ := s.hook(s.powerUp(nodesOf("fixed", count), count))
		s.record(staticNodes, s.cloud.waitRequests(began, "instances.insert", "", count).Sub(began).Seconds(), (count / writesInFlight * requestLatency).Seconds())
	})
}

func TestSuspendUnderAQuota(t *testing.T) {
	const quota = 1500
	rounds(t, 1, func(t *testing.T) {
		s := newSite(t, setup{tables: nodeset("cpu", fleet) + nodeset("spare", 1), syncInterval: noSyncs})
		s.resumeFleet(fleet)
		s.bringUp(fleet)
		s.stopSyncs()
		suspend, resume := s.powerDown(nodesOf("cpu", fleet), fleet), s.powerUp("hpc-spare-0", 1)

		// The simulator's windows are the clock's minutes. Starting late in one forces the least time,
		// so that a delay weighs most.
		s.cloud.SetLimits(gcesim.Limits{WritesPerMinute: quota})
		second := time.Now().Truncate(time.Minute).Add(2 * time.Minute)
		time.Sleep(time.Until(second.Add(-10 * time.Second)))
		began, _ := s.hook(suspend)
		s.cloud.waitChanges(began, gcesim.MutationDelete, "", quota)
		s.hook(resume)
		s.record(quotaResume, s.cloud.waitChanges(began, gcesim.MutationCreate, "", 1).Sub(second).Seconds(), 0)
		forced := second.Add((fleet/quota - 1) * time.Minute).Sub(began)
		took := s.cloud.waitChanges(began, gcesim.MutationDelete, "", fleet).Sub(began)
		s.record(quotaOverrun, 100*(took-forced).Seconds()/forced.Seconds(), 0)
	})
}

// Beside the job, 5,000 other VMs come up at the very moment of its verdict, and one call takes half a minute.
func TestStockout(t *testing.T) {
	rounds(t, 5, func(t *testing.T) {
		s := newSite(t, setup{syncInterval: noSyncs, tables: nodeset("cpu", fleet) + nodeset("slow", 1) +
			nodeset("short", 4, `machine_type = "c2-standard-4"`, `zones = ["us-central1-a"]`)})
		s.cloud.SetCapacity(gcesim.Pool{Zone: "us-central1-a", MachineType: "c2-standard-4"}, 0)
		s.cloud.SetFaults(func(r gcesim.Request) (fault gcesim.Fault) {
			if r.Write && r.Names[0] == "hpc-slow-0" {
				fault.Delay = 30 * time.Second
			}
			return fault
		})
		s.update(nodesOf("cpu", fleet)+",hpc-slow-0", "state=power_up")
		s.Sbatch("--partition=short", "--nodes=4", "--wrap=true")
		began, _ := s.hook(s.catch(inbox.Resume, fleet+1+4))
		verdict := s.cloud.waitRequests(began, "bulkInsert", "hpc-short-", 1).Add(requestLatency/2 + operationDuration)

		const down = "node hpc-short-3 state set to DOWN"
		s.WaitFor("the node to be DOWN", func() bool { return !s.logged(down).IsZero() })
		s.record(stockoutToDown, s.logged(down).Sub(verdict).Seconds(), requestLatency.Seconds())
	})
}
