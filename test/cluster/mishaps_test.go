package cluster

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestApplyRefusesWhatWouldLeaveTheClusterUnserved(t *testing.T) {
	runSite(t, setup{config: cpuNodes}, func(t *testing.T, s *site) {
		wantRefusal := func(want string) {
			t.Helper()
			before := s.files()
			if _, err := s.daemon.try("apply", "--yes"); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("want an error about %q, got %v", want, err)
			}
			if calls := s.systemd.takeChanges(); len(calls) > 0 {
				t.Errorf("systemctl got %q", calls)
			}
			s.wantFiles(before)
		}
		s.writeConfig("daemon.web_config = '$DIR/missing.yml'\n" + cpuNodes)
		wantRefusal("would not start on daemon.web_config")

		s.writeConfig(cpuNodes + secondNodeset)
		s.systemd.toolkit.Store(true)
		wantRefusal("slurmcmd.timer is active")
		s.systemd.toolkit.Store(false)

		if !s.Version.AtLeast(23, 2) {
			s.editSite("Include cloud.conf", "PrivateData=jobs")
			wantRefusal("move the Include below it")
		}
	})
}

// As on a new controller, where slurmctld has started before the package was installed.
func TestSlurmThatHasSwitchedPowerSavingOffIsReported(t *testing.T) {
	runSite(t, setup{config: "slurm.hook_dir = '$DIR'\n" + cpuNodes, prepare: (*site).writeOwnHooks}, func(_ *testing.T, s *site) {
		s.check(os.Chmod(s.Path("slurm-gcpd-suspend"), 0o644))
		s.editSite("Include cloud.conf")
		s.check(os.Chmod(s.Path("slurm-gcpd-suspend"), 0o755))
		job := s.Sbatch("--wrap=sleep 600")
		s.daemon.waitStatus("the problem", func(status control.Status) bool {
			return slices.ContainsFunc(status.Problems, func(p control.Problem) bool { return p.Name == "not_called" })
		})
		s.wantText("explain", s.daemon.must("explain", job.String()), "Slurm has not asked for its VMs", "scontrol reconfigure")

		s.Must("scontrol", "reconfigure")
		s.WaitJob(job, slurm.Running)
		s.daemon.waitStatus("no problem", func(status control.Status) bool { return len(status.Problems) == 0 })
	})
}
