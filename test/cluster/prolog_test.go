package cluster

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// withProlog has our prolog beside one of the site's, which fails while the file "refuse" exists.
func withProlog(slurmConf string) setup {
	return setup{
		config: keepIdleNodes + cpuNodes, slurmConf: "PrologSlurmctld=$DIR/own-prolog\n" + slurmConf,
		prepare: func(s *site) {
			s.WriteScript("own-prolog", "cd "+s.Dir+"; echo $SLURM_JOB_ID >>own-prolog.txt; ! [ -e refuse ]")
		},
	}
}

// prologRuns looks among the processes of the test's own namespace.
func (s *site) prologRuns() bool {
	paths, err := filepath.Glob("/proc/[0-9]*/cmdline")
	s.check(err)
	return slices.ContainsFunc(paths, func(path string) bool {
		args, _ := os.ReadFile(path) // it may have ended
		return strings.Contains(string(args), ".toml\x00prolog\x00")
	})
}

func (s *site) waitPrologEnds() {
	s.t.Helper()
	s.WaitFor("the prolog to end", func() bool { return !s.prologRuns() })
}

func TestPrologWaitsForTheNodesBesideTheSitesOwn(t *testing.T) {
	runSite(t, withProlog(""), func(t *testing.T, s *site) {
		create := s.cloud.holdBack(node0)
		job := s.submitLongJob("-N3")
		s.WaitFor("the prolog", s.prologRuns)
		create.open()
		job.finish(1)
		s.wantText("the site's prolog", s.readFile("own-prolog.txt"), job.id.String())

		if report := s.daemon.must("check"); strings.Contains(strings.ToLower(report), "prolog") {
			t.Errorf("check objects to the prolog:\n%s", report)
		}

		s.WriteFile("refuse", "")
		if _, err := s.Try("srun", "true"); err == nil {
			t.Error("a job ran although the site's prolog failed")
		}
	})
}

func TestPrologEndsAndSparesItsJob(t *testing.T) {
	for name, c := range map[string]struct {
		slurmConf string
		cause     func(s *site) (undo func())
	}{
		"the daemon is killed": {"", func(s *site) func() {
			s.daemon.kill()
			return func() { s.daemon.start() }
		}},
		"the daemon hangs": {"", func(s *site) func() {
			s.check(s.daemon.process.Process.Signal(syscall.SIGSTOP))
			return func() { s.check(s.daemon.process.Process.Signal(syscall.SIGCONT)) }
		}},
		"Slurm would time it out": {"PrologEpilogTimeout=25", func(*site) func() { return func() {} }},
	} {
		t.Run(strings.ReplaceAll(name, " ", "_"), func(t *testing.T) {
			runSite(t, withProlog(c.slurmConf), func(t *testing.T, s *site) {
				create := s.cloud.holdBack(node0)
				job := s.submitLongJob("--nodelist=" + node0)
				s.WaitFor("the create", create.reached.Load)
				undo := c.cause(s)
				s.waitPrologEnds()
				undo()
				create.open()
				job.waitRun(1)
				if restarts := s.jobField(job.id, "RestartCnt"); restarts != "0" {
					t.Errorf("the job was requeued %s times", restarts)
				}
			})
		})
	}
}

// A requeued job stays pending for as long as its prolog runs.
func TestPrologLetsAFailedJobRunAgain(t *testing.T) {
	runSite(t, withProlog(""), func(_ *testing.T, s *site) {
		s.cloud.setStock("", 0)
		job := s.submitLongJob("-N2")
		s.WaitFor("the job to be told", func() bool { return strings.Contains(s.jobField(job.id, "admin_comment"), "stockout") })
		s.cloud.setStock("", 2)
		s.WaitJob(job.id, slurm.Running)
		job.finish(1)
	})
}

func TestCheckFindsAPrologThatSlurmDoesNotRun(t *testing.T) {
	runSite(t, setup{config: "slurm.prolog = false" + cpuNodes}, func(_ *testing.T, s *site) {
		s.writeConfig("slurm.prolog = true" + cpuNodes)
		s.wantText("check", s.daemon.must("check"), "slurm.prolog")

		s.wantText("apply", s.apply(cpuNodes), "Applied.")
		s.cloud.holdBack(node0)
		s.submitLongJob("--nodelist=" + node0)
		s.WaitFor("the prolog", s.prologRuns)
	})
}

func TestJobsStartWithoutTheProgramOrTheDaemon(t *testing.T) {
	with := withProlog(ownMachine)
	with.config = "slurm.hook_dir = '$DIR/hooks'\n" + with.config
	prepare := with.prepare
	with.prepare = func(s *site) {
		prepare(s)
		s.check(os.Mkdir(s.Path("hooks"), 0o755))
		for _, hook := range []string{"resume", "suspend", "resume-fail"} {
			s.WriteScript("hooks/slurm-gcpd-"+hook, "exec "+os.Getenv(binaryVar)+" --config "+s.daemon.config+" "+hook+` "$@"`)
		}
	}
	runSite(t, with, func(t *testing.T, s *site) {
		s.StartStaleSlurmd("own")
		s.powerUp(node0)
		runEverywhere := func() {
			s.Must("srun", "--partition=own", "--mem=1", "true")
			s.Must("srun", "--nodelist="+node0, "true")
		}
		runEverywhere()
		s.check(s.daemon.process.Process.Signal(syscall.SIGSTOP))
		runEverywhere()
		s.daemon.kill()
		runEverywhere()
		s.WriteScript("slurm-gcpd-prolog", strings.ReplaceAll(s.readFile("slurm-gcpd-prolog"), os.Getenv(binaryVar), s.Path("removed")))
		runEverywhere()
		if runs := strings.Count(s.readFile("own-prolog.txt"), "\n"); runs != 8 {
			t.Errorf("the site's prolog ran %d times for 8 jobs", runs)
		}
	})
}
