//go:build bench

package bench

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
)

// call is one of Slurm's calls of a hook, caught.
type call struct {
	kind       inbox.Kind
	nodes      string
	resumeFile string
}

func (s *site) catchHooks() {
	for _, kind := range []inbox.Kind{inbox.Resume, inbox.Suspend, inbox.ResumeFail} {
		s.WriteScript("slurm-gcpd-"+string(kind), `cd `+s.Dir+`
[ -z "$SLURM_RESUME_FILE" ] || cat "$SLURM_RESUME_FILE" >call-$$.json
printf %s "$1" >call-$$; mv call-$$ call-$$.`+string(kind))
	}
}

// catch waits until Slurm has called a hook for so many nodes.
func (s *site) catch(kind inbox.Kind, count int) (calls []call) {
	s.t.Helper()
	s.WaitFor("Slurm to call "+string(kind), func() bool {
		paths, err := filepath.Glob(s.Path("call-*." + string(kind)))
		s.check(err)
		for _, path := range paths {
			c := call{kind, s.readFile(filepath.Base(path)), path[:len(path)-len(kind)] + "json"}
			names, err := hostlist.Expand(c.nodes)
			s.check(errors.Join(err, os.Remove(path)))
			calls, count = append(calls, c), count-len(names)
		}
		return count <= 0
	})
	s.settle()
	return calls
}

func (s *site) powerUp(list string, count int) []call {
	s.t.Helper()
	s.update(list, "state=power_up")
	return s.catch(inbox.Resume, count)
}

func (s *site) powerDown(list string, count int) []call {
	s.t.Helper()
	s.update(list, "state=power_down")
	return s.catch(inbox.Suspend, count)
}

// hook runs the hooks for some calls, and returns when the first started and how long they all took.
func (s *site) hook(calls []call) (began time.Time, took time.Duration) {
	s.t.Helper()
	began = time.Now()
	for _, c := range calls {
		cmd := s.program(string(c.kind), c.nodes)
		cmd.Env = []string{"SLURM_CONF=" + s.Conf, "SLURM_RESUME_FILE=" + c.resumeFile}
		s.check(cmd.Run())
	}
	return began, time.Since(began)
}

// hookFloor is the least that any hook of this binary costs: a process start and one fsync.
func (s *site) hookFloor() time.Duration {
	s.t.Helper()
	start, began := s.processStart(), time.Now()
	file, err := os.CreateTemp(s.Dir, "floor")
	s.check(err)
	_, err = file.WriteString("request")
	s.check(errors.Join(err, file.Sync(), file.Close()))
	return start + time.Since(began)
}

func (s *site) processStart() time.Duration {
	s.t.Helper()
	began := time.Now()
	s.check(s.program("version").Run())
	return time.Since(began)
}
