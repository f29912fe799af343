package cluster

import (
	"slices"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	stockoutReason = "slurm-gcpd: stockout: "
	stockoutCode   = "ZONE_RESOURCE_POOL_EXHAUSTED"
)

func TestStockoutRequeuesAJobUntilCapacityReturns(t *testing.T) {
	runSite(t, setup{config: cpuNodes}, func(_ *testing.T, s *site) {
		s.cloud.setStock("", 0)
		job := s.submitLongJob("-N3")
		s.waitRequeue(job.id)
		s.wantText("AdminComment", s.jobField(job.id, "admin_comment"), stockoutReason, stockoutCode)
		s.wantText("explain", s.daemon.must("explain", job.id.String()), stockoutCode)
		s.waitInPool(node0, node1, node2)

		s.cloud.setStock("", 3)
		job.finish(1)
		s.waitInPool(node0, node1, node2)
	})
}

func TestSrunPrintsAStockout(t *testing.T) {
	runSite(t, setup{config: cpuNodes}, func(t *testing.T, s *site) {
		s.cloud.setStock("", 0)
		_, err := s.Try("srun", "-N3", "true")
		if err == nil {
			t.Fatal("srun succeeded without VMs")
		}
		s.wantText("srun's error", err.Error(), stockoutReason, stockoutCode)
		s.waitInPool(node0, node1, node2)
		s.daemon.waitMetric(3, "node_resumes_total", `result="stockout"`)
	})
}

func TestJobOverTwoNodesetsLeavesNoVM(t *testing.T) {
	t.Parallel()
	const config = keepIdleNodes + `
		partition.main = { nodesets = ["cpu", "big"], default = true }
		nodeset.cpu = { instance_template = "compute", max_nodes = 1 }
		nodeset.big = { instance_template = "compute", max_nodes = 1, machine_type = "n2-standard-8" }`
	const scarce = "hpc-big-0"

	for name, order := range map[string]struct {
		late  string
		first func(*site)
	}{
		"stockout first": {node0, func(s *site) { s.daemon.waitMetric(1, "node_resumes_total", `result="stockout"`) }},
		"boot first":     {scarce, func(s *site) { s.waitUp(node0) }},
	} {
		t.Run(name, func(t *testing.T) {
			runSite(t, setup{config: config}, func(t *testing.T, s *site) {
				s.cloud.setStock("n2-standard-8", 0)
				late := s.cloud.holdBack(order.late)
				job := s.Sbatch("-N2", "--wrap=true")
				order.first(s)
				late.open()

				s.waitRequeue(job)
				s.wantText("AdminComment", s.jobField(job, "admin_comment"), stockoutReason)
				s.waitInPool(node0, scarce)
				s.daemon.waitSyncs(2)
				if vms := s.cloud.VMs(); len(vms) > 0 {
					t.Errorf("VMs are left: %+v", vms)
				}
			})
		})
	}
}

// waitRest waits until a reservation that ends after some time covers the nodes of cpuNodes, and returns its end.
func (s *site) waitRest(after time.Time) (end time.Time) {
	s.t.Helper()
	s.WaitFor("the nodeset to be reserved", func() bool {
		all, err := s.Client.Reservations(s.t.Context())
		s.check(err)
		return slices.ContainsFunc(all, func(r slurm.Reservation) bool {
			end = r.End
			return r.Name == "slurm-gcpd-rest-cpu" && end.After(after) && slices.Equal(r.Nodes, []string{node0, node1, node2})
		})
	})
	return end
}

func (s *site) waitNoReservation() {
	s.t.Helper()
	s.WaitFor("the reservation to go", func() bool {
		all, err := s.Client.Reservations(s.t.Context())
		return err == nil && len(all) == 0
	})
}

func TestRestExpires(t *testing.T) {
	const rest = 12 * time.Second
	config := "daemon = { backoff = '" + rest.String() + "', max_backoff = '" + rest.String() + "' }" + cpuNodes
	runSite(t, setup{config: config}, func(_ *testing.T, s *site) {
		s.cloud.setStock("", 0)
		job := s.submitLongJob()
		first := s.waitRest(time.Now())
		s.waitRest(first.Add(rest / 2)) // the job has tried again
		s.WaitJob(job.id, slurm.Pending)
		s.waitInPool(node0, node1, node2)

		// Slurm ends the rest unaided.
		s.waitNoFence()
		s.daemon.stop()
		s.cloud.setStock("", 3)
		s.WaitJob(job.id, slurm.Configuring)
		s.daemon.start()
		job.finish(1)
	})
}

func TestResetEndsARest(t *testing.T) {
	runSite(t, setup{config: "daemon = { backoff = '1h', max_backoff = '1h' }" + cpuNodes}, func(t *testing.T, s *site) {
		for range 2 {
			s.cloud.setStock("", 0)
			s.update(node0, "state=power_up")
			s.waitRest(time.Now().Add(30 * time.Minute))
			s.waitInPool(node0)
			if !s.daemon.nodeset("cpu").Resting || s.daemon.metric("nodeset_resting") != 1 {
				t.Error("the status or the metrics do not show the rest")
			}

			s.cloud.setStock("", 3)
			job := s.submitLongJob()
			s.daemon.waitSyncs(3)
			if state := s.jobField(job.id, "State"); state != string(slurm.Pending) {
				t.Fatalf("a job is %s on a resting nodeset", state)
			}

			s.daemon.must("reset", "cpu")
			s.waitNoReservation()
			job.finish(1)
			s.waitInPool(node0, node1, node2)
		}
	})
}
