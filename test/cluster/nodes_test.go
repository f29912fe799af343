package cluster

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestUnknownNodeFailsAlone(t *testing.T) {
	const stray = "NodeName=stray Port=17100 State=CLOUD\nPartitionName=other Nodes=stray"
	runSite(t, setup{config: keepIdleNodes + cpuNodes, slurmConf: stray}, func(_ *testing.T, s *site) {
		s.update("stray,"+node0, "state=power_up")
		s.waitUp(node0)
		s.WaitNode("stray", "failed", func(n slurm.Node) bool {
			return n.Base == slurm.Down && !isBooting(n) && strings.HasPrefix(n.Reason, "slurm-gcpd: unknown_node: ")
		})
		s.cloud.wantCreated(1, node0)
		s.cloud.wantCreated(0, "stray")
	})
}

func TestMinNodesStayOn(t *testing.T) {
	runSite(t, setup{config: cpuNodes + "min_nodes = 2"}, func(_ *testing.T, s *site) {
		s.waitUp(node0, node1)
		lost, kept := s.cloud.waitVM(node0), s.cloud.waitVM(node1)
		s.daemon.waitSyncs(5) // longer than suspend_time

		s.check(s.cloud.Remove(lost.ID))
		s.cloud.waitVM(node0)
		s.waitUp(node0)
		s.Must("srun", "--nodelist="+node0, "true")

		s.cloud.wantRunning(kept)
		s.cloud.wantCreated(2, node0)
		s.cloud.wantCreated(0, node2)
	})
}

func TestPreemptedJobRunsAgain(t *testing.T) {
	t.Parallel()
	for _, action := range []string{"STOP", "DELETE"} {
		t.Run(action, func(t *testing.T) {
			spot := func(s *site) {
				s.cloud.AddTemplate(gcesim.Template{Project: project, Name: "compute", Scheduling: gcesim.Scheduling{
					Provisioning: gcesim.Spot, TerminationAction: action, OnHostMaintenance: "TERMINATE",
				}})
			}
			runSite(t, setup{config: cpuNodes, prepare: spot}, func(_ *testing.T, s *site) {
				job := s.submitLongJob("-N2")
				job.waitRun(1)
				s.check(s.cloud.Preempt(s.cloud.waitVM(node0).ID))

				lost := time.Now()
				s.WaitFor("Slurm's hold to be lifted", func() bool {
					eligible, err := time.ParseInLocation("2006-01-02T15:04:05", s.jobField(job.id, "EligibleTime"), time.Local)
					return err == nil && s.jobField(job.id, "RestartCnt") == "1" && eligible.Sub(lost) < 2*time.Minute
				})
				job.waitRun(2)
				s.wantText("AdminComment", s.jobField(job.id, "admin_comment"), "slurm-gcpd: preempted: ")
				job.finish(2)
				s.waitInPool(node0, node1, node2)
			})
		})
	}
}

func TestResumeDuringADelete(t *testing.T) {
	cloud := gcesim.Options{DeleteDuration: 3 * time.Second}
	runSite(t, setup{config: keepIdleNodes + "slurm.suspend_timeout = '1s'" + cpuNodes, cloud: cloud}, func(t *testing.T, s *site) {
		s.powerUp(node0)
		old := s.cloud.waitVM(node0)
		// A guest shuts down early in a delete.
		s.KillSlurmd(node0)
		deletion := s.cloud.holdBack(node0)
		s.update(node0, "state=power_down")
		s.WaitFor("the delete", deletion.reached.Load)

		// A job alone would not resume the node once the delete is sent again, behind a fence.
		s.WaitNode(node0, "off", isOff)
		s.update(node0, "state=power_up")
		s.WaitNode(node0, "booting", isBooting)
		job := s.submitLongJob("--nodelist=" + node0)
		s.daemon.waitSyncs(1)
		deletion.open()

		job.finish(1)
		if restarts := s.jobField(job.id, "RestartCnt"); restarts != "0" {
			t.Errorf("the job was requeued %s times", restarts)
		}
		if s.cloud.waitVM(node0).ID == old.ID {
			t.Error("the node runs on the VM that was to be deleted")
		}
		s.cloud.wantCreated(2, node0)
	})
}

// Slurm turns away a slurmd whose machine booted before the latest resume call.
func TestRepeatedPowerUpAfterTheBoot(t *testing.T) {
	runSite(t, setup{
		config: keepIdleNodes + cpuNodes,
		// slurmd runs this after its boot, and before it registers.
		slurmConf: "HealthCheckProgram=$DIR/slow-start\nHealthCheckInterval=3600",
		prepare: func(s *site) {
			s.WriteScript("slow-start", fmt.Sprintf("cd %s; echo yes >booted; until [ -e register ]; do sleep 0.5; done", s.Dir))
		},
	}, func(_ *testing.T, s *site) {
		s.update(node0, "state=power_up")
		s.WaitFor("the boot", func() bool { return s.readFile("booted") != "" })
		s.daemon.waitSyncs(3) // Slurm compares whole seconds
		s.WaitNode(node0, "still booting", isBooting)

		s.update(node0, "state=power_up")
		s.WaitNode(node0, "resumed again", func(n slurm.Node) bool { return !n.Has(slurm.PowerUpRequested) })
		s.WriteFile("register", "")
		s.waitUp(node0)
		s.Must("srun", "--nodelist="+node0, "true")
	})
}

func TestBreakerOpensAndATrialClosesIt(t *testing.T) {
	runSite(t, setup{config: "slurm.resume_timeout = '15s'" + cpuNodes}, func(t *testing.T, s *site) {
		s.cloud.brokenImage.Store(true)
		job := s.submitLongJob("-N3")
		s.WaitFor("the breaker to open", func() bool { return s.daemon.nodeset("cpu").Breaker })
		s.cloud.brokenImage.Store(false)
		s.daemon.waitMetric(3, "vm_deletes_total", `reason="resume_fail"`)
		for _, node := range []string{node0, node1, node2} {
			s.wantText("explain "+node, s.daemon.must("explain", node), brokenConsole)
		}

		job.finish(1)
		s.wantText("AdminComment", s.jobField(job.id, "admin_comment"), "slurm-gcpd: unregistered: ")
		s.wantText("explain", s.daemon.must("explain", node0)+s.daemon.must("explain", node1)+s.daemon.must("explain", node2), "trial")
		if set := s.daemon.nodeset("cpu"); set.Breaker || set.Resting {
			t.Errorf("the nodeset is not back in use: %+v", set)
		}
		s.waitNoReservation()
	})
}
