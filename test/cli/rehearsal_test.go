package cli

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const searchPath = "PATH=/usr/bin:/bin"

// rehearsal is one that runs with no shell, and is joined as from another terminal.
type rehearsal struct {
	site
	envFile, page string
}

func (s site) startRehearsal() rehearsal {
	s.t.Helper()
	cmd := withEnv(s.command("simulate", "--cluster"), searchPath)
	out, err := cmd.StdoutPipe()
	must(s.t, errors.Join(err, cmd.Start()))
	r := rehearsal{site: s}
	s.t.Cleanup(func() {
		must(s.t, errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()))
		if _, err := os.Stat(filepath.Dir(r.envFile)); err == nil {
			s.t.Errorf("%s is left behind", filepath.Dir(r.envFile))
		}
	})
	for lines := bufio.NewScanner(out); lines.Scan() && !strings.Contains(lines.Text(), "ends the rehearsal"); {
		if _, page, found := strings.Cut(lines.Text(), "page is at "); found {
			r.page = page
		} else if _, file, found := strings.Cut(lines.Text(), "run: . "); found {
			r.envFile = file
		}
	}
	if r.envFile == "" {
		s.t.Fatal("the rehearsal has not started")
	}
	return r
}

func (r rehearsal) run(command string) (string, error) {
	cmd := exec.CommandContext(r.t.Context(), "/bin/sh", "-c", ". "+r.envFile+"; "+command)
	cmd.Env, cmd.Dir, cmd.SysProcAttr = []string{searchPath}, "/", &syscall.SysProcAttr{Credential: r.user}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// await repeats a command until it prints some text.
func (r rehearsal) await(command, text string) {
	r.t.Helper()
	var output string
	for deadline := time.Now().Add(patience); !strings.Contains(output, text); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("%s prints no %q, but:\n%s", command, text, output)
		}
		output, _ = r.run(command) // it may fail at first
	}
}

func TestRehearsalReachesNothingOfTheSites(t *testing.T) {
	s := parallelSite(t).asNobody()
	r := s.startRehearsal()
	r.await(`sbatch -N2 --wrap "sleep 600"`, "Submitted")
	r.await("squeue", "RUNNING")
	r.await("slurm-gcpd cost --by job", "\n1 ")
	r.await("sudo slurm-gcpd pause n", "aused")
	for _, command := range []string{"slurm-gcpd apply --yes", "slurm-gcpd destroy --all --yes", "srun true"} {
		if output, err := r.run(command); err == nil {
			t.Errorf("%s works: %s", command, output)
		}
	}
	response, err := http.Get(r.page + "?vms")
	must(t, err)
	body, err := io.ReadAll(response.Body)
	must(t, errors.Join(err, response.Body.Close()))
	s.wantText(string(body), "n2</a>")
	if _, err := os.Stat(s.path("var")); err == nil || len(s.cloud.Counts()) > 0 {
		t.Errorf("the config's own state directory or endpoint was used: %v, %v", err, s.cloud.Counts())
	}
}

func TestRehearsalRunsAScript(t *testing.T) {
	s := parallelSite(t)
	cmd := withEnv(s.command("simulate", "--cluster"), searchPath)
	cmd.Stdin = strings.NewReader("sinfo\npreempt n1\n")
	output, err := cmd.CombinedOutput()
	if s.wantText(string(output), "idle~", "n1 has no VM"); err == nil {
		t.Error("the script's failure is not the rehearsal's")
	}
}

func TestEachExampleCanBeRehearsed(t *testing.T) {
	examples, err := filepath.Glob("../../examples/*.toml")
	must(t, err)
	for _, example := range examples {
		t.Run(filepath.Base(example), func(t *testing.T) {
			s := parallelSite(t)
			text, err := os.ReadFile(example)
			must(t, err)
			s.write("config.toml", string(text))
			r := s.startRehearsal()
			r.await("sbatch --time=0:10:00", "Submitted")
			r.await("squeue", "RUNNING")
		})
	}
}

func TestTerminalThatOutlivesARehearsalHasNoSudo(t *testing.T) {
	s := parallelSite(t)
	must(t, os.Chmod(s.write("real/sudo", "#!/bin/sh\necho reached\n"), 0o755))
	cmd := withEnv(s.command("simulate", "--cluster"), searchPath)
	cmd.Stdin = strings.NewReader(`cp "$SLURM_GCPD_REHEARSAL/env" ` + s.path("env"))
	must(t, cmd.Run())
	output, err := rehearsal{site: s, envFile: s.path("env")}.run("PATH=" + s.path("real") + ":$PATH; sudo true")
	if err == nil || strings.Contains(output, "reached") {
		t.Errorf("sudo gives %q, %v", output, err)
	}
}

func TestRehearsalGoesByItsOwnConfig(t *testing.T) {
	s := parallelSite(t)
	r := s.startRehearsal()
	r.await("slurm-gcpd status --config "+s.path("config.toml"), "NODESET")
	output, err := r.run("slurm-gcpd reload --config /etc/hostname")
	if s.wantText(output, "the rehearsal runs on "+s.path("config.toml")); err == nil {
		t.Error("another config is reloaded")
	}
	output, err = r.run("slurm-gcpd __complete explain n")
	must(t, err)
	s.wantText(output, "n2\n")
}
