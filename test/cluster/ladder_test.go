package cluster

import (
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestSrunOutlivesAStockout(t *testing.T) {
	const config = keepIdleNodes + `
		partition.main = { nodesets = ["cpu"], default = true }
		[nodeset.cpu]
		instance_template = "compute"
		max_nodes    = 4
		provisioning = "spot"
		zones        = ["us-central1-a", "us-central1-b"]
		fallback     = [{ machine_type = "n2d-standard-2" }, { machine_type = "n2-standard-4", provisioning = "standard" }]`
	const bought = "n2-standard-4"
	nodes := []string{node0, node1, node2, node3}

	runSite(t, setup{config: config}, func(t *testing.T, s *site) {
		s.cloud.SetCapacity(gcesim.Pool{Zone: region + "-a"}, 0)
		for _, zone := range []string{"-b", "-c"} {
			s.cloud.SetCapacity(gcesim.Pool{Zone: region + zone, Provisioning: gcesim.Spot}, 0)
		}
		s.wantText("srun's output", s.Must("srun", "-N4", "printenv", "SLURMD_NODENAME"), nodes...)
		s.WaitJob(1, completed)
		if restarts := s.jobField(1, "RestartCnt"); restarts != "0" {
			t.Errorf("the job was requeued %s times", restarts)
		}
		s.daemon.waitMetric(0, "node_resumes_total", `result="stockout"`)

		s.daemon.waitSyncs(3) // in which a stale VM's node would be drained
		s.waitUp(nodes...)
		s.cloud.wantCreated(1, nodes...)
		for _, node := range nodes {
			if vm := s.cloud.waitVM(node); vm.Zone != region+"-b" || vm.MachineType != bought || vm.Scheduling.Provisioning != gcesim.Standard {
				t.Errorf("%s has %s %s in %s", node, vm.Scheduling.Provisioning, vm.MachineType, vm.Zone)
			}
			if s.Version.HasInstanceType() {
				s.WaitNode(node, "of InstanceType "+bought, func(n slurm.Node) bool { return n.InstanceType == bought })
			}
		}
		s.wantText("status", s.daemon.must("status"), bought)
		if plan := s.daemon.must("plan"); strings.Contains(plan, "hpc-cpu-") {
			t.Errorf("plan finds fault with a fallback's VMs:\n%s", plan)
		}
	})
}

func TestAJobBeyondAQuotaIsToldAndHeld(t *testing.T) {
	runSite(t, setup{config: cpuNodes}, func(t *testing.T, s *site) {
		s.check(s.cloud.SetQuota(project, region, gcesim.QuotaInstances, 2))
		const told = "needs 3 of quota INSTANCES, whose limit is 2"
		job := s.submitLongJob("-N3")
		s.WaitFor("the job to be held", func() bool {
			return s.jobField(job.id, "State") == string(slurm.Pending) && s.jobField(job.id, "PriorityLong") == "0"
		})
		s.wantText("AdminComment", s.jobField(job.id, "admin_comment"), told)
		s.waitInPool(node0, node1, node2)

		_, err := s.Try("srun", "-N3", "true")
		if err == nil {
			t.Fatal("srun succeeded beyond the quota")
		}
		s.wantText("srun's error", err.Error(), told)
		s.waitInPool(node0, node1, node2)

		s.submitLongJob("-N2").finish(1)
		s.waitInPool(node0, node1, node2)
		s.waitHeldForItsOwner(job.id)
		if restarts := s.jobField(job.id, "RestartCnt"); restarts != "1" {
			t.Errorf("the held job was requeued %s times, want once", restarts)
		}

		s.check(s.cloud.SetQuota(project, region, gcesim.QuotaInstances, 3))
		s.Must("scontrol", "release", job.id.String())
		job.finish(1)
	})
}
