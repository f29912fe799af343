package cluster

import (
	"bufio"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// idleInTwoZones leaves node0 and node1 up, in a zone each.
func (s *site) idleInTwoZones() {
	for node, zone := range map[string]string{node0: "-a", node1: "-b"} {
		s.cloud.setStock("", 0)
		s.cloud.SetCapacity(gcesim.Pool{Zone: region + zone}, 2)
		s.submitLongJob("--nodelist=" + node).finish(1)
	}
}

// runAcrossZones starts a job that calls srun once the file "step" exists.
// Here no node's name resolves, and on Google only those of a VM's own zone do.
func (s *site) runAcrossZones() slurm.JobID {
	job := s.Sbatch("--nodelist="+node0+","+node1, "--wrap=until [ -e step ]; do sleep 0.5; done; srun true")
	s.WaitJob(job, slurm.Running)
	return job
}

func TestApplyBreaksNoLaterStepOfAJobAcrossZones(t *testing.T) {
	runSite(t, setup{config: keepIdleNodes + cpuNodes}, func(t *testing.T, s *site) {
		s.idleInTwoZones()
		job := s.runAcrossZones()
		s.writeConfig(keepIdleNodes + cpuNodes + secondNodeset)
		files := s.files()
		_, err := s.daemon.try("apply", "--yes")
		if s.Version.AtLeast(23, 11) {
			s.check(err)
		} else if s.wantFiles(files); err == nil || !strings.Contains(err.Error(), "nodes in several zones") {
			t.Fatalf("apply: %v", err)
		}
		var waiting sync.WaitGroup
		waiting.Go(func() { _, err = s.daemon.try("apply", "--yes", "--wait") })
		s.daemon.waitSyncs(2)
		s.WriteFile("step", "")
		s.WaitJob(job, completed)
		waiting.Wait()
		s.check(err)
		s.wantSettled()
	})
}

func TestApplySeesAJobAcrossZonesThatStartsDuringTheTrial(t *testing.T) {
	runSite(t, setup{config: keepIdleNodes + cpuNodes}, func(t *testing.T, s *site) {
		s.idleInTwoZones()
		s.writeConfig(keepIdleNodes + cpuNodes + secondNodeset)
		files := s.files()
		cmd := s.Command(os.Getenv(binaryVar), "--config", s.daemon.config, "apply", "--yes")
		pipe, err := cmd.StderrPipe()
		s.check(err)
		s.check(cmd.Start())
		progress := bufio.NewReader(pipe)
		for line := ""; !strings.Contains(line, "test slurmctld"); {
			line, err = progress.ReadString('\n')
			s.check(err)
		}
		s.check(cmd.Process.Signal(syscall.SIGSTOP))
		job := s.runAcrossZones()
		s.check(cmd.Process.Signal(syscall.SIGCONT))
		said, err := io.ReadAll(progress)
		s.check(err)
		if err := cmd.Wait(); s.Version.AtLeast(23, 11) {
			s.check(err)
		} else if s.wantFiles(files); err == nil || !strings.Contains(string(said), "nodes in several zones") {
			t.Fatalf("apply: %v: %s", err, said)
		}
		s.WriteFile("step", "")
		s.WaitJob(job, completed)
		s.daemon.must("apply", "--yes")
		s.wantSettled()
	})
}
