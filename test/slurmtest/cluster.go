package slurmtest

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// The controllers' host names. The test itself runs on Primary.
const (
	Primary = "primary"
	Backup  = "backup"
)

// Patience is how long WaitFor waits. Slurm holds a requeued job for two minutes, may take
// another to schedule it, and starts a job on booted nodes only every 30 seconds.
const Patience = 5 * time.Minute

// Options shape the base slurm.conf.
type Options struct {
	// Backup adds a second controller, which takes over some ten seconds after the first stops.
	Backup bool
	// Brisk has the scheduler run every second. It is for tests of something else than the
	// product on a site, which keep to Slurm's defaults.
	Brisk bool
}

// Cluster is a Slurm cluster on loopback.
type Cluster struct {
	Dir     string // holds slurm.conf, the state and the logs; jobs run in it
	Conf    string // path of slurm.conf
	Version slurm.Version
	Client  *slurm.Client

	t    *testing.T
	opts Options

	mu          sync.Mutex
	controllers map[string]*process
	slurmds     map[string]*process
	closed      bool
}

// New prepares a cluster and starts its munged. Call it inside Run, then Configure and Start.
// If the test fails, or SLURMTEST_LOGS is set, the ends of the files Dir/*.log are shown.
func New(t *testing.T, opts Options) *Cluster {
	t.Helper()
	if os.Getenv(insideVar) == "" {
		t.Fatal("slurmtest.New must be called inside slurmtest.Run")
	}
	c := &Cluster{t: t, opts: opts, controllers: map[string]*process{}, slurmds: map[string]*process{}}
	var err error
	c.Dir, err = os.MkdirTemp("", "c")
	c.check(err)
	c.Conf = c.Path("slurm.conf")
	c.Client = slurm.New(slurm.Exec{Conf: c.Conf})
	c.Version, err = c.Client.Version(t.Context())
	c.check(err)
	t.Cleanup(c.close)

	c.check(os.Mkdir(c.Path("state"), 0o700))
	c.check(os.WriteFile(c.Path("munge.key"), []byte(rand.Text()+rand.Text()), 0o600))
	c.Must("munged", "--force", "--key-file="+c.Path("munge.key"), "--socket="+c.Path("munge.sock"),
		"--pid-file="+c.Path("munged.pid"), "--seed-file="+c.Path("munge.seed"), "--log-file="+c.Path("munged.txt"))
	if c.Version.AtLeast(23, 2) {
		c.WriteFile("cgroup.conf", "CgroupPlugin=disabled\n")
	}
	c.Configure()
	return c
}

func (c *Cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// Path returns the path of a file in Dir.
func (c *Cluster) Path(name string) string { return filepath.Join(c.Dir, name) }

// WriteFile writes a file in Dir and returns its path.
func (c *Cluster) WriteFile(name, text string) string {
	c.t.Helper()
	c.check(os.WriteFile(c.Path(name), []byte(text), 0o644))
	return c.Path(name)
}

// WriteScript writes a shell script that Slurm can run as a hook, and returns its path.
func (c *Cluster) WriteScript(name, body string) string {
	c.t.Helper()
	path := c.WriteFile(name, fmt.Sprintf("#!/bin/sh\nexport PATH=%s SLURM_CONF=%s\n%s\n", systemPath, c.Conf, body))
	c.check(os.Chmod(path, 0o755))
	return path
}

// Configure writes slurm.conf afresh: a base that has no nodes, partitions or power saving, then
// lines. Of a repeated key the last wins.
func (c *Cluster) Configure(lines ...string) {
	c.t.Helper()
	me, err := user.Current()
	c.check(err)
	base := strings.NewReplacer("$DIR", c.Dir, "$USER", me.Username, "$PRIMARY", Primary).Replace(`ClusterName=test
SlurmctldHost=$PRIMARY(127.0.0.1)
SlurmUser=$USER
SlurmdUser=$USER
AuthInfo=socket=$DIR/munge.sock
StateSaveLocation=$DIR/state
SlurmdSpoolDir=$DIR/spool/%n
SlurmctldPidFile=$DIR/slurmctld.pid
SlurmdPidFile=$DIR/spool/%n/pid
SlurmdLogFile=$DIR/slurmd-%n.log
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SlurmdParameters=config_overrides
`)
	if c.opts.Backup {
		// Each controller listens on its own address only, so that they can share the port.
		base += "SlurmctldHost=" + Backup + "(127.0.0.2)\nCommunicationParameters=NoCtldInAddrAny\nSlurmctldTimeout=10\n"
	}
	if c.opts.Brisk {
		base += "SchedulerParameters=batch_sched_delay=0,sched_interval=1\n"
	}
	c.WriteFile("slurm.conf", base+strings.Join(lines, "\n")+"\n")
}

// LocalNodes gives each node that conf defines an address, and a port of its own, without which only one
// slurmd can run. Pass all NodeName lines in one call.
func LocalNodes(conf string) string {
	port := 17001
	lines := strings.Split(conf, "\n")
	for i, line := range lines {
		list, isNode := strings.CutPrefix(line, "NodeName=")
		list, settings, _ := strings.Cut(list, " ")
		names, err := hostlist.Expand(list)
		if !isNode || list == "DEFAULT" || err != nil {
			continue
		}
		local := fmt.Sprintf("Port=[%d-%d]", port, port+len(names)-1)
		if !strings.Contains(settings, "NodeAddr=") {
			local += " NodeAddr=127.0.0.1"
		}
		lines[i] = strings.TrimSpace("NodeName=" + list + " " + local + " " + settings)
		port += len(names)
	}
	return strings.Join(lines, "\n")
}

// Command prepares any program to run in Dir, with SLURM_CONF set.
func (c *Cluster) Command(program string, args ...string) *exec.Cmd {
	return c.inCluster(exec.Command(program, args...))
}

// CommandOn is Command for a program that is to see the given host name.
func (c *Cluster) CommandOn(host, program string, args ...string) *exec.Cmd {
	return c.Command("unshare", append([]string{"--uts", "sh", "-c", `hostname "$0" && exec "$@"`, host, program}, args...)...)
}

func (c *Cluster) inCluster(cmd *exec.Cmd) *exec.Cmd {
	cmd.Dir = c.Dir
	cmd.Env = append(os.Environ(), "SLURM_CONF="+c.Conf)
	return cmd
}

// Try runs a program, such as srun or scontrol, for at most twice Patience, and returns its output.
// An error holds what it wrote to stderr.
func (c *Cluster) Try(program string, args ...string) (string, error) {
	var stdout, stderr strings.Builder
	cmd := c.Command(program, args...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, 5*time.Second
	err := cmd.Start()
	if err == nil {
		defer time.AfterFunc(2*Patience, func() { _ = cmd.Process.Kill() }).Stop()
		err = cmd.Wait()
	}
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", program, strings.Join(args, " "), err, stderr.String())
	}
	return strings.TrimSpace(stdout.String()), err
}

// Must is Try for a program that has to succeed.
func (c *Cluster) Must(program string, args ...string) string {
	c.t.Helper()
	output, err := c.Try(program, args...)
	c.check(err)
	return output
}

// Sbatch submits a job, as in Sbatch("-N2", "--wrap=hostname"). Its output goes to Dir/slurm-ID.out.
func (c *Cluster) Sbatch(args ...string) slurm.JobID {
	c.t.Helper()
	id, err := strconv.ParseUint(c.Must("sbatch", append([]string{"--parsable"}, args...)...), 10, 32)
	c.check(err)
	return slurm.JobID(id)
}

// close ends the daemons, and shows their logs after a failure.
func (c *Cluster) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for _, group := range []map[string]*process{c.controllers, c.slurmds} {
		for _, p := range group {
			p.end(os.Kill)
		}
	}
	if !c.t.Failed() && os.Getenv("SLURMTEST_LOGS") == "" {
		return
	}
	logs, _ := filepath.Glob(c.Path("*.log")) // the pattern is sound
	for _, path := range logs {
		keep := 250
		if strings.HasPrefix(filepath.Base(path), "slurmd-") {
			keep = 8
		}
		if text, err := os.ReadFile(path); err == nil {
			lines := strings.Split(strings.TrimSpace(string(text)), "\n")
			c.t.Logf("end of %s:\n%s", filepath.Base(path), strings.Join(lines[max(len(lines)-keep, 0):], "\n"))
		}
	}
}
