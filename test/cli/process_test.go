package cli

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
)

// process is a command that runs in the background.
type process struct {
	site
	cmd     *exec.Cmd
	logName string
	ended   chan struct{}
}

func (s site) start(cmd *exec.Cmd) process {
	s.t.Helper()
	log, err := os.CreateTemp(s.dir, "log")
	must(s.t, err)
	cmd.Stdout, cmd.Stderr = log, log
	must(s.t, cmd.Start())
	must(s.t, log.Close())
	p := process{s, cmd, filepath.Base(log.Name()), make(chan struct{})}
	go func() {
		_ = cmd.Wait() // stop looks at the status
		close(p.ended)
	}()
	s.t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		<-p.ended
		if s.t.Failed() {
			s.t.Logf("%s:\n%s", cmd, p.log())
		}
	})
	return p
}

func (p process) log() string { return p.read(p.logName) }

// awaitLog returns the pattern's last group.
func (p process) awaitLog(pattern string) string {
	p.t.Helper()
	var match []string
	p.await(pattern+" in the log", func() bool {
		select {
		case <-p.ended:
			p.t.Fatalf("%s has ended: %s", p.cmd, p.cmd.ProcessState)
		default:
		}
		match = regexp.MustCompile(pattern).FindStringSubmatch(p.log())
		return match != nil
	})
	return match[len(match)-1]
}

func (p process) signal(signal syscall.Signal) { must(p.t, p.cmd.Process.Signal(signal)) }

func (p process) stop(signal syscall.Signal, wantStatus int) {
	p.t.Helper()
	p.signal(signal)
	<-p.ended
	if p.cmd.ProcessState.ExitCode() != wantStatus {
		p.t.Errorf("after %s: %s, want status %d", signal, p.cmd.ProcessState, wantStatus)
	}
}

type daemon struct {
	process
	address string
}

func (s site) serve() daemon {
	s.t.Helper()
	p := s.start(s.command("serve"))
	d := daemon{p, p.awaitLog(`serving.*"listen": "([^"]+)"`)}
	s.await("the daemon to take charge", func() bool { return s.status().Role == control.Active })
	return d
}

func (d daemon) get(path string, wantCode int) string {
	d.t.Helper()
	response, err := http.Get("http://" + d.address + path)
	must(d.t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	must(d.t, err)
	if response.StatusCode != wantCode {
		d.t.Errorf("%s: %s, want %d\n%s", path, response.Status, wantCode, body)
	}
	return string(body)
}

func (s site) status() (status control.Status) {
	s.t.Helper()
	must(s.t, json.Unmarshal([]byte(s.ok("status", "--json")), &status))
	return status
}

func (s site) problem(name string) (control.Problem, bool) {
	problems := s.status().Problems
	if i := slices.IndexFunc(problems, func(p control.Problem) bool { return p.Name == name }); i >= 0 {
		return problems[i], true
	}
	return control.Problem{}, false
}

// awaitProblem returns the problem's detail.
func (s site) awaitProblem(name string) string {
	s.t.Helper()
	var problem control.Problem
	s.await("the problem "+name, func() (found bool) {
		problem, found = s.problem(name)
		return found
	})
	return problem.Detail
}

func (s site) awaitResolved(name string) {
	s.t.Helper()
	s.await("the end of "+name, func() bool {
		_, found := s.problem(name)
		return !found
	})
}
