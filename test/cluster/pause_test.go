package cluster

import (
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

func TestPauseOutlastsRestartsAndATakeover(t *testing.T) {
	runSite(t, setup{config: keepIdleNodes + cpuNodes + "min_nodes = 1", backup: true}, func(t *testing.T, s *site) {
		requeued, finishing := s.submitLongJob("--nodelist="+node1), s.submitLongJob("--nodelist="+node2, "--no-requeue")
		requeued.waitRun(1)
		finishing.waitRun(1)
		s.waitUp(node0)
		s.wantText("pause", s.daemon.must("pause", "cpu"), "Paused cpu", "VMs stay for 2 jobs")
		waiting := s.submitLongJob()
		s.waitInPool(node0)
		requeued.wantRunning()
		s.wantText("pause", s.daemon.must("pause", "--all", "--now"), "Requeued 1 job: "+requeued.id.String(), "cannot be requeued: "+finishing.id.String())
		s.wantText("AdminComment", s.jobField(requeued.id, "admin_comment"), "paused: an administrator")
		s.waitInPool(node1)
		finishing.finish(1)
		s.waitInPool(node2)

		s.daemon.kill()
		s.Must("scontrol", "reconfigure")
		s.daemon.start()
		s.daemon.waitInCharge()
		s.daemon.waitMetric(1, "nodeset_paused")
		s.wantText("status", s.daemon.must("status"), "PROBLEM paused")
		s.wantText("explain", s.daemon.must("explain", node0), "Its nodeset is paused")

		s.StopController(slurmtest.Primary)
		s.backup.waitStatus("take over the pause", func(status control.Status) bool { return status.Synced && status.Nodesets[0].Paused })
		_, page := s.backup.get("/")
		s.wantText("the page", page, "<mark>paused</mark>")
		s.update(node1, "state=power_up")
		s.backup.waitMetric(1, "node_resumes_total", `result="paused"`)
		s.waitInPool(node1)
		s.cloud.wantCreated(1, node0, node1, node2)
		if state := s.jobField(waiting.id, "State"); state != string(slurm.Pending) {
			t.Errorf("the new job is %s", state)
		}

		s.wantText("unpause", s.backup.must("unpause", "cpu"), "Unpaused cpu")
		s.skipDelay(requeued.id)
		waiting.waitRun(1)
		requeued.waitRun(2)
		s.cloud.waitVM(node0)
	})
}

func TestJobOfAReservationIsToldOfAPause(t *testing.T) {
	runSite(t, setup{config: cpuNodes}, func(_ *testing.T, s *site) {
		s.reserve("nodes=" + node0)
		s.daemon.must("pause", "cpu")
		job := s.Sbatch("--reservation=site", "--time=1", "--wrap=true")
		s.WaitFor("the job to be told", func() bool { return strings.Contains(s.jobField(job, "admin_comment"), "has paused nodeset cpu") })
		s.daemon.must("unpause", "cpu")
		s.WaitJob(job, completed)
	})
}
