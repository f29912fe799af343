package cluster

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

// acrossZones has node0 and node1 up, in a zone each, and a new config written.
// Here no node's name resolves, and on Google only those of a VM's own zone do.
func acrossZones(t *testing.T, test func(*site)) {
	runSite(t, setup{config: keepIdleNodes + cpuNodes}, func(_ *testing.T, s *site) {
		for node, zone := range map[string]string{node0: "-a", node1: "-b"} {
			s.cloud.setStock("", 0)
			s.cloud.SetCapacity(gcesim.Pool{Zone: region + zone}, 2)
			s.submitLongJob("--nodelist=" + node).finish(1)
		}
		s.writeConfig(keepIdleNodes + cpuNodes + secondNodeset)
		test(s)
	})
}

// runUntilStep starts a job that runs a command once the file "step" exists.
func (s *site) runUntilStep(command string, options ...string) slurm.JobID {
	job := s.Sbatch(append(slices.Clone(options), "--wrap=until [ -e step ]; do sleep 0.5; done; "+command)...)
	s.WaitJob(job, slurm.Running)
	return job
}

// wantRefusalAcrossZones is of an apply that found the given files. From 23.11 on it need not refuse.
func (s *site) wantRefusalAcrossZones(files map[string]string, err error) {
	s.t.Helper()
	if s.Version.AtLeast(23, 11) {
		s.check(err)
	} else if s.wantFiles(files); err == nil || !strings.Contains(err.Error(), "1 job that may have nodes in several zones") {
		s.t.Fatalf("apply: %v", err)
	}
}

// runningApply has not been waited for.
type runningApply struct {
	*exec.Cmd
	progress *bufio.Reader
}

// applyUntil returns once apply has said the text.
func (s *site) applyUntil(text string, flags ...string) runningApply {
	s.t.Helper()
	cmd := s.Command(os.Getenv(binaryVar), append([]string{"--config", s.daemon.config, "apply", "--yes"}, flags...)...)
	pipe, err := cmd.StderrPipe()
	s.check(err)
	s.check(cmd.Start())
	limit := time.AfterFunc(2*slurmtest.Patience, func() { _ = cmd.Process.Kill() })
	s.t.Cleanup(func() { limit.Reset(0) })
	progress := bufio.NewReader(pipe)
	for line := ""; !strings.Contains(line, text); {
		if line, err = progress.ReadString('\n'); err != nil {
			s.t.Fatalf("apply never said %q: %v", text, cmd.Wait())
		}
	}
	return runningApply{cmd, progress}
}

// finish returns an error that holds the rest of stderr.
func (a runningApply) finish() error {
	said, _ := io.ReadAll(a.progress) // Wait reports what has gone wrong
	if err := a.Wait(); err != nil {
		return fmt.Errorf("%w: %s", err, said)
	}
	return nil
}

func TestApplyBreaksNoLaterStepOfAJobAcrossZones(t *testing.T) {
	acrossZones(t, func(s *site) {
		job, files := s.runUntilStep("srun true", "--nodelist="+node0+","+node1), s.files()
		_, err := s.daemon.try("apply", "--yes")
		s.wantRefusalAcrossZones(files, err)
		finish := func() error { return nil }
		if err != nil {
			finish = s.applyUntil("waiting for 1 job", "--wait").finish
		}
		s.WriteFile("step", "")
		s.WaitJob(job, completed)
		s.check(finish())
		s.wantSettled()
	})
}

func TestApplySeesAHeterogeneousJobAcrossZonesWithoutTheDaemon(t *testing.T) {
	acrossZones(t, func(s *site) {
		job, files := s.runUntilStep("srun --het-group=1 true", "--nodelist="+node0, ":", "--nodelist="+node1), s.files()
		s.daemon.stop()
		_, err := s.daemon.try("apply", "--yes")
		s.wantRefusalAcrossZones(files, err)
		s.WriteFile("step", "")
		s.WaitJob(job, completed)
	})
}

func TestForceCancelsNoJobForBeingAcrossZones(t *testing.T) {
	acrossZones(t, func(s *site) {
		job := s.runUntilStep("true", "--nodelist="+node0+","+node1)
		s.daemon.must("apply", "--yes", "--force")
		s.WriteFile("step", "")
		s.WaitJob(job, completed)
		s.wantSettled()
	})
}

func TestApplySeesAJobAcrossZonesThatStartsDuringTheTrial(t *testing.T) {
	acrossZones(t, func(s *site) {
		files, apply := s.files(), s.applyUntil("test slurmctld")
		s.check(apply.Process.Signal(syscall.SIGSTOP))
		job := s.runUntilStep("srun true", "--nodelist="+node0+","+node1)
		s.check(apply.Process.Signal(syscall.SIGCONT))
		s.wantRefusalAcrossZones(files, apply.finish())
		s.WriteFile("step", "")
		s.WaitJob(job, completed)
		s.daemon.must("apply", "--yes")
		s.wantSettled()
	})
}

func TestApplySeesAJobWhoseVMMayYetComeInAnotherZone(t *testing.T) {
	const config = keepIdleNodes + cpuNodes + "spread_over_zones = true\n"
	runSite(t, setup{config: config}, func(_ *testing.T, s *site) {
		s.submitLongJob("--nodelist=" + node0).finish(1)
		create := s.cloud.holdBack(node1)
		job, files := s.Sbatch("--nodelist="+node0+","+node1, "--wrap=srun true"), s.files()
		s.WaitFor("the create", create.reached.Load)
		s.writeConfig(config + secondNodeset)
		_, err := s.daemon.try("apply", "--yes")
		s.wantRefusalAcrossZones(files, err)
		create.open()
		s.WaitJob(job, completed)
	})
}
