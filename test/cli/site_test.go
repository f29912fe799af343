package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/seed"
)

const patience = time.Minute

// muteScontrol says which cluster this is, and shows nodes only once a test has written
// some. So a VM follows the hooks alone.
const muteScontrol = `#!/bin/sh
PATH=/usr/bin:/bin
case "$*" in
*partition) ;;
*config) printf '%s\n' SLURM_VERSION=24.11.5 ClusterName=hpc 'SlurmctldHost[0]=ctl' ResumeRate=0 SuspendRate=0 \
	ResumeTimeout=600 SuspendTimeout=600 SlurmdTimeout=300 SuspendTime=600 "$(grep SlurmUser "$SLURM_CONF")" ;;
*nodes) cat "${0%/*}/nodes" ;;
*) echo 'Unable to contact slurm controller' >&2; exit 1 ;;
esac
`

const configFormat = `cluster = "hpc"
project = "my-project"
region  = "us-central1"

[daemon]
state_dir     = "var/state"
socket        = "run/sock"
listen        = "127.0.0.1:0"
sync_interval = "200ms"

[slurm]
conf    = "slurm.conf"
bin_dir = "no-slurm"

[compute]
endpoint = %q

[nodeset.n]
instance_template = "compute"
nodes = "n[1-20]"
`

// site is a config, its directory, and a simulated cloud.
type site struct {
	t      *testing.T
	dir    string
	cloud  *gcesim.Cloud
	server *httptest.Server
	user   *syscall.Credential // whom commands run as; nil is the test's own
}

func newSite(t *testing.T) site {
	t.Helper()
	dir, err := os.MkdirTemp("", "cli") // shorter than t.TempDir, for the sockets' sake
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	must(t, os.Chmod(dir, 0o755))
	s := site{t: t, dir: dir, cloud: gcesim.New(gcesim.Options{})}
	s.server = httptest.NewServer(s.cloud)
	t.Cleanup(s.server.Close)
	t.Cleanup(s.cloud.Close)
	cfg, err := config.Load(s.write("config.toml", fmt.Sprintf(configFormat, s.server.URL)))
	must(t, err)
	seed.Cloud(s.cloud, cfg, seed.DefaultMachineType)
	seed.Grant(s.cloud, seed.Uses(cfg)...)
	must(t, os.Chmod(s.write("no-slurm/scontrol", muteScontrol), 0o755))
	s.write("slurm.conf", "")
	return s
}

func parallelSite(t *testing.T) site {
	t.Helper()
	t.Parallel()
	return newSite(t)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s site) path(name string) string { return filepath.Join(s.dir, name) }

func (s site) write(name, text string) string {
	s.t.Helper()
	must(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	must(s.t, errors.Join(os.WriteFile(s.path(name), []byte(text), 0o644), os.Chmod(s.path(name), 0o644)))
	return s.path(name)
}

func (s site) read(name string) string {
	s.t.Helper()
	data, err := os.ReadFile(s.path(name))
	must(s.t, err)
	return string(data)
}

// powerDown has Slurm show nodes as it does when it calls the suspend hook.
func (s site) powerDown(nodes ...string) {
	s.t.Helper()
	must(s.t, os.Chmod(s.write("no-slurm/squeue", "#!/bin/sh\necho 'JOBID|'\n"), 0o755))
	var lines strings.Builder
	for _, node := range nodes {
		fmt.Fprintf(&lines, "NodeName=%s CPUTot=2 NodeAddr=%[1]s RealMemory=1 State=IDLE+CLOUD+POWERING_DOWN Partitions=main BootTime=None CurrentWatts=0 AveWatts=0\n", node)
	}
	s.write("no-slurm/nodes", lines.String())
}

func (s site) editConfig(old, replacement string) {
	s.t.Helper()
	text := s.read("config.toml")
	s.wantText(text, old)
	s.write("config.toml", strings.Replace(text, old, replacement, 1))
}

const nobodyID = 65534

// asNobody returns the site as an ordinary user meets it.
func (s site) asNobody() site {
	s.t.Helper()
	if os.Geteuid() != 0 {
		const why = "only root can run commands as two users"
		if os.Getenv("CI") == "true" {
			s.t.Fatal(why)
		}
		s.t.Skip(why)
	}
	s.user = &syscall.Credential{Uid: nobodyID, Gid: nobodyID}
	return s
}

// command has no PATH or HOME, like a hook under Slurm. A first word such as
// "-resume" chooses the binary's other name.
func (s site) command(args ...string) *exec.Cmd {
	program := os.Getenv(binaryVar)
	if len(args) > 0 && strings.HasPrefix(args[0], "-") && !strings.HasPrefix(args[0], "--") {
		program, args = program+args[0], args[1:]
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*patience)
	s.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = "/", []string{"SLURM_GCPD_CONFIG=" + s.path("config.toml")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.user}
	return cmd
}

// through runs a command by way of a shell script that ends in exec "$@".
func through(script string, cmd *exec.Cmd) *exec.Cmd {
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", script, "sh"}, cmd.Args...)
	return cmd
}

func withEnv(cmd *exec.Cmd, env ...string) *exec.Cmd {
	cmd.Env = append(cmd.Env, env...)
	return cmd
}

func (s site) finish(wantStatus int, cmd *exec.Cmd) (stdout, stderr string) {
	s.t.Helper()
	var out, errs strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != wantStatus {
		s.t.Fatalf("%.200s: %v, want status %d\n%s%s", cmd, err, wantStatus, &out, &errs)
	}
	return out.String(), errs.String()
}

// ok returns the result of a command that must succeed.
func (s site) ok(args ...string) string {
	s.t.Helper()
	stdout, _ := s.finish(0, s.command(args...))
	return stdout
}

// fails wants a status, a message on standard error, and no result.
func (s site) fails(status int, message string, args ...string) {
	s.t.Helper()
	stdout, stderr := s.finish(status, s.command(args...))
	s.wantText(stderr, message)
	if stdout != "" {
		s.t.Errorf("%q printed the result %q", args, stdout)
	}
}

func (s site) wantText(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func (s site) await(what string, happened func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("waited in vain for %s", what)
		}
	}
}

func (s site) awaitVMs(names ...string) {
	s.t.Helper()
	for _, name := range names {
		s.await("the VM "+name, func() bool {
			vm, _ := s.cloud.FindVM(name)
			return vm.Status == gcesim.StatusRunning
		})
	}
}

func waiting(t *testing.T, stateDir string) (requests []inbox.Request) {
	t.Helper()
	must(t, inbox.NewReader(stateDir).Take(func(r inbox.Request) error {
		requests = append(requests, r)
		return nil
	}))
	return requests
}

// wantWaiting checks the inbox, whose requests are given as "KIND NODES RESUME-FILE".
func (s site) wantWaiting(want ...string) {
	s.t.Helper()
	var got []string
	for _, r := range waiting(s.t, s.path("var/state")) {
		got = append(got, strings.TrimSpace(fmt.Sprintf("%s %s %s", r.Kind, r.Nodes, r.ResumeFile)))
	}
	if strings.Join(got, "\n") != strings.Join(want, "\n") {
		s.t.Errorf("the inbox holds %.200q, want %q", got, want)
	}
}
