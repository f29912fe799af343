package cli

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
)

const resumeFile = `{"all_nodes":"n[1-2]","jobs":[{"job_id":7,"nodes":"n[1-2]"}]}`

func (s site) resumeWith(file, nodes string) (stderr string) {
	s.t.Helper()
	_, stderr = s.finish(0, withEnv(s.command("-resume", nodes), "SLURM_RESUME_FILE="+file))
	return stderr
}

func TestHooksByNameAndSubcommandWithNoDaemon(t *testing.T) {
	s := parallelSite(t)
	s.resumeWith(s.write("resume.json", resumeFile), "n[1-2]")
	s.ok("-resume", "n3", "fast&spot") // as for sbatch --reboot
	s.ok("-suspend", "n4")
	s.ok("-resume-fail", "n5")
	for _, hook := range []string{"resume", "suspend", "resume-fail"} {
		s.ok(hook, "n6")
	}
	s.wantWaiting("resume n[1-2] "+resumeFile, "resume n3", "suspend n4", "resume-fail n5", "resume n6", "suspend n6", "resume-fail n6")
}

func TestHookRefusesANodesetFromAPerson(t *testing.T) {
	s := parallelSite(t)
	for hook, meant := range map[string]string{"resume": "unpause", "suspend": "pause"} {
		s.fails(2, "slurm-gcpd "+meant+" n", hook, "n")
	}
	s.wantWaiting()
}

// Each of these warns, and the warning must neither land in the request nor come before it.
func TestHookWithNowhereToPrint(t *testing.T) {
	s := parallelSite(t)
	missing := "SLURM_RESUME_FILE=" + s.path("missing")
	s.finish(0, through(`exec "$@" <&- >&- 2>&-`, withEnv(s.command("-resume", "n1"), missing)))

	reader, writer, err := os.Pipe()
	must(t, err)
	must(t, reader.Close())
	cmd := withEnv(s.command("-resume", "n2"), missing)
	cmd.Stderr = writer
	_ = cmd.Run() // SIGPIPE ends it
	must(t, writer.Close())
	s.wantWaiting("resume n1", "resume n2")
}

func TestHookWhileTheDaemonHangs(t *testing.T) {
	s := parallelSite(t)
	d := s.serve()
	d.signal(syscall.SIGSTOP)
	s.ok("-resume", "n1")
	s.wantWaiting("resume n1")
	d.signal(syscall.SIGCONT)
	s.awaitVMs("n1")
}

func TestHookFindsItsPathsInABrokenConfig(t *testing.T) {
	s := parallelSite(t)
	s.editConfig(`nodes =`, `ndoes =`)
	s.ok("-resume", "n1")
	s.editConfig(`cluster = "hpc"`, `cluster = "hpc`)
	s.ok("-resume", "n2")
	s.wantWaiting("resume n1", "resume n2")
}

func TestOrdinaryUserAfterRootRanAHook(t *testing.T) {
	for name, prepare := range map[string]func(site){
		"no state directory": func(s site) { s.write("slurm.conf", "SlurmUser=nobody\n") },
		"the user's state directory": func(s site) {
			must(s.t, os.MkdirAll(s.path("var/state"), 0o755))
			must(s.t, os.Chown(s.path("var/state"), nobodyID, nobodyID))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := parallelSite(t)
			user := s.asNobody()
			prepare(s)
			s.finish(0, through(`umask 077; exec "$@"`, s.command("resume", "n1")))
			user.ok("-resume", "n2")
			s.wantWaiting("resume n1", "resume n2")

			must(t, os.Mkdir(s.path("run"), 0o755))
			must(t, os.Chown(s.path("run"), nobodyID, nobodyID))
			user.serve()
			for _, node := range []string{"n1", "n2"} {
				s.wantText(s.ok("explain", node), "Slurm called the hook")
			}
		})
	}
}

func TestBadResumeFileLosesOnlyTheJobData(t *testing.T) {
	s := parallelSite(t)
	s.serve()
	must(t, os.Truncate(s.write("huge", ""), inbox.MaxResumeFile+1))
	must(t, syscall.Mkfifo(s.path("pipe"), 0o600))
	for i, name := range []string{"missing", "huge", "pipe", "."} {
		s.wantText(s.resumeWith(s.path(name), fmt.Sprint("n", 1+i)), "without the job data")
	}
	s.resumeWith(s.write("broken", `{"jobs":[`), "n5")
	s.awaitVMs("n1", "n2", "n3", "n4", "n5")
	s.wantText(s.ok("status"), "the resume file is unreadable")
}

func TestEveryResumeFileSchemaNamesTheJob(t *testing.T) {
	s := parallelSite(t)
	s.serve()
	const job = `"nodes_resume":"NODE","nodes_alloc":"NODE","partition":"p","oversubscribe":"NO","features":null,"reservation":null,"extra":null`
	for id, file := range map[string]string{
		"1": `{"all_nodes":"NODE","jobs":[{"job_id":1,"nodes":"NODE"}]}`,
		"2": `{"all_nodes_resume":"NODE","jobs":[{"job_id":2,` + job + `}]}`,
		"3": `{"all_nodes_resume":"NODE","jobs":[{"job_id":3,` + job + `,"exclusive":"NODE","priority":1}]}`,
	} {
		s.resumeWith(s.write("resume.json", strings.ReplaceAll(file, "NODE", "n"+id)), "n"+id)
		s.awaitVMs("n" + id)
		s.wantText(s.ok("explain", id), "n"+id)
	}
}

func TestHookLimits(t *testing.T) {
	s := parallelSite(t)
	s.fails(2, "65536", "-resume", "n[1-65537]")
	s.fails(2, "65536", "-resume", "n[1-60000]x[1-60000]")
	s.ok("-resume", "n[1-65536]")
	s.wantWaiting("resume n[1-65536]")

	s = newSite(t)
	filler := s.write("filler", "")
	s.ok("-resume", "n2")
	for i := range inbox.MaxDepth - 1 {
		must(t, os.Link(filler, s.path(fmt.Sprint("var/state/inbox/.", i))))
	}
	s.fails(1, "full at 10000 requests", "-resume", "n1")
	s.serve()
	s.ok("-resume", "n1")
}
