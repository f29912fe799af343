package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

// Two users that every Debian and Red Hat system has.
const (
	owner    = 1
	stranger = 2
)

// firstJob is an id that nothing else in an answer looks like.
const firstJob = "7770001"

// as runs a program as an ordinary user, and returns all that it printed.
func (s *site) as(uid uint32, program string, args ...string) (string, error) {
	cmd := s.Command(program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// answersTo returns what a user gets from commands, as text and as JSON.
func (s *site) answersTo(uid uint32, commands ...string) (text string) {
	for _, command := range commands {
		for _, form := range []string{"", " --json"} {
			output, _ := s.as(uid, s.Path("slurm-gcpd"), append([]string{"--config", s.daemon.config}, strings.Fields(command+form)...)...)
			text += output
		}
	}
	return text
}

func (s *site) pages(paths ...string) (text string) {
	for _, path := range paths {
		_, body := s.daemon.get(path)
		text += body
	}
	return text
}

func (s *site) wantNone(what, got string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if strings.Contains(got, part) {
			s.t.Errorf("%s shows %q:\n%s", what, part, got)
		}
	}
}

// runPrivateSite runs a test once a job of the owner's has been held for a quota, which names it in an error and in a policy.
func runPrivateSite(t *testing.T, privateData string, body func(s *site)) {
	if os.Geteuid() != 0 {
		t.Skip("only root can run commands as other users")
	}
	with := setup{
		config:    strings.Replace(cpuNodes, "default", "exclusive = true\ndefault", 1) + "machine_type = 'c2-standard-4'\nplacement = { type = 'compact', scope = 'job' }",
		slurmConf: "FirstJobId=" + firstJob + "\nPrivateData=" + privateData,
	}
	runSite(t, with, func(_ *testing.T, s *site) {
		s.Must("chmod", "a+rx", s.Dir, filepath.Dir(s.Dir))
		s.Must("install", "-m", "755", os.Getenv(binaryVar), s.Path("slurm-gcpd"))
		s.check(s.cloud.SetQuota(project, region, gcesim.QuotaCPUs, 4))
		if output, err := s.as(owner, "sbatch", "-N2", "--exclusive", "--output=/dev/null", "--wrap=true"); err != nil {
			s.t.Fatal(err, output)
		}
		s.WaitFor("the job to be held", func() bool {
			story, _ := s.daemon.try("explain", firstJob)
			return strings.Contains(story, "stays held")
		})
		s.wantText("root's status", s.daemon.must("status", "--json"), firstJob)
		body(s)
	})
}

func TestPrivateJobsAreShownOnlyToTheirOwners(t *testing.T) {
	runPrivateSite(t, "jobs", func(s *site) {
		queue, err := s.as(stranger, "squeue", "--states=all")
		s.check(err)
		s.wantNone("squeue", queue, firstJob)

		check := func() {
			s.t.Helper()
			s.wantText("the owner's explain", s.answersTo(owner, "explain "+firstJob), node0[:len(node0)-1], "job "+firstJob+" needs 8 of quota", "scontrol release "+firstJob)
			others := s.answersTo(stranger, "status", "explain "+node0) + s.pages("/", "/?explain="+node0, "/readyz")
			s.wantText("what others see", others, node0, "quota", "Slurm called the hook", "PrivateData")
			s.wantNone("what others see", others, firstJob, "needs 8")
			s.wantNone("another's explain", s.answersTo(stranger, "explain "+firstJob, "explain 0"+firstJob)+s.pages("/?explain="+firstJob), "hpc-cpu", "quota")
			unknown := s.answersTo(stranger, "explain 7779999")
			if known := s.answersTo(stranger, "explain "+firstJob); regexp.MustCompile(`777\d+`).ReplaceAllString(known, "7779999") != unknown {
				s.t.Errorf("a job that exists gives\n%s\nand one that does not\n%s", known, unknown)
			}
		}
		check()
		s.StopController(s.daemon.host)
		s.daemon.stop()
		s.daemon.start()
		s.wantNone("what others see while Slurm is down", s.answersTo(stranger, "status", "explain "+node0, "explain "+firstJob)+s.pages("/"), "job "+firstJob+" needs", fmt.Sprint("-", firstJob, "-"))
	})
}

func TestPrivateNodesAreShownToNoUser(t *testing.T) {
	runPrivateSite(t, "jobs,nodes", func(s *site) {
		nodes, _ := s.as(stranger, "scontrol", "show", "nodes")
		s.wantNone("scontrol", nodes, node0)
		others := s.answersTo(stranger, "status") + s.pages("/")
		s.wantText("what others see", others, "nodes_failed", "PrivateData")
		s.wantNone("what others see", others, "hpc-cpu", firstJob, "c2-standard-4", "NODESET")
		s.wantNone("explain", s.answersTo(owner, "explain "+node0)+s.pages("/?explain="+node0), "Slurm called the hook", "CLOUD")
		s.wantText("the owner's explain", s.answersTo(owner, "explain "+firstJob), "needs 8 of quota")
	})
}

func TestWithoutPrivateDataAnyoneSeesAnyJob(t *testing.T) {
	runPrivateSite(t, "cloud", func(s *site) {
		others := s.answersTo(stranger, "explain "+firstJob, "status")
		s.wantText("what others see", others+s.pages("/?explain="+firstJob), "job "+firstJob+" needs 8 of quota", "NODESET")
		s.wantNone("what others see", others, "PrivateData")
	})
}
