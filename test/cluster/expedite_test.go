package cluster

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestExpeditedJobWaitsOutAStockoutAndOutlastsAnApply(t *testing.T) {
	const parameters = "SlurmctldParameters=enable_expedited_requeue,power_save_interval=1"
	runSite(t, setup{config: cpuNodes + secondNodeset, slurmConf: parameters}, func(t *testing.T, s *site) {
		if !s.Version.AtLeast(25, 11) {
			t.Skip("Slurm expedites jobs from 25.11")
		}
		s.cloud.setStock("", 0)
		job := s.submitLongJob("--requeue=expedite", "--partition=big", "-N2")
		s.WaitFor("the job to be held back", func() bool {
			return s.jobField(job.id, "Reason") == "BeginTime" || strings.Contains(s.Must("scontrol", "show", "reservation"), "rest-big")
		})
		if tries, err := strconv.Atoi(s.jobField(job.id, "RestartCnt")); err != nil || tries > 3 {
			t.Errorf("it has had %d tries, %v", tries, err)
		}
		s.WaitFor("the job to wait", func() bool { return slices.Contains([]string{"EXPEDITING", "PENDING"}, s.jobField(job.id, "State")) })
		s.wantText("apply", s.apply(cpuNodes), "pending job ("+job.id.String()+")")
		s.apply(cpuNodes + secondNodeset)
		s.wantText("the settings", s.Must("scontrol", "show", "config"), "enable_expedited_requeue")
		s.cloud.setStock("", 2)
		s.daemon.must("reset", "big")
		s.skipDelay(job.id)
		job.waitRun(1)
		s.WaitJob(job.id, slurm.Running) // and not EXPEDITING, which we take for pending
		job.finish(1)
	})
}
