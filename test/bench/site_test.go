//go:build bench

package bench

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

// A sync would disturb a measurement that is not about one.
const noSyncs = "1h"

// setup describes a site.
type setup struct {
	tables       string // of the config
	slurm        string // further [slurm] keys
	syncInterval string
	// slurmdOn begins the names of the VMs that run slurmd. If there are none, Slurm's calls are
	// caught, so that the benchmark can start the hook and knows when it did.
	slurmdOn  string
	boot      time.Duration // until a VM starts its slurmd
	plain     bool          // Slurm schedules by its defaults
	templates int           // named t0 and so on, besides "compute"
	prepare   func(*site)   // before the daemon starts
}

// site is a real slurmctld, a simulated cloud, and the program between them.
type site struct {
	*slurmtest.Cluster
	t       *testing.T
	setup   setup
	cloud   *cloud
	daemon  *exec.Cmd
	control control.Client
}

func newSite(t *testing.T, with setup) *site {
	t.Helper()
	s := &site{Cluster: slurmtest.New(t, slurmtest.Options{Brisk: !with.plain}), t: t, setup: with}
	s.cloud, s.control = newCloud(s), control.Client{Socket: s.Path("sock")}
	s.writeConfig(with.syncInterval)

	// With no SlurmdTimeout, nodes can pass for up without a slurmd each.
	conf := []string{"SlurmctldParameters=power_save_interval=1", "SlurmdTimeout=0", "SlurmctldLogFile=" + s.Path("slurmctld.txt")}
	if with.plain {
		conf = conf[2:]
	}
	s.Configure(conf...)
	s.Must(os.Getenv(binaryVar), "--config", s.Path("config.toml"), "slurm-conf", "--out", s.Dir)
	if with.slurmdOn == "" {
		s.catchHooks()
	} else {
		s.WriteFile("cloud.conf", slurmtest.LocalNodes(s.readFile("cloud.conf")))
	}
	s.Configure(append(conf, "Include cloud.conf")...)
	if s.Start(); with.prepare != nil {
		with.prepare(s)
	}
	s.startDaemon()
	return s
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) readFile(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(s.Path(name))
	s.check(err)
	return string(text)
}

func (s *site) writeConfig(syncInterval string) {
	keys := s.setup.slurm
	if s.setup.slurmdOn == "" {
		keys += "\nprolog = false" // no node registers, so it would poll throughout
	}
	s.WriteFile("config.toml", fmt.Sprintf(`
cluster = "hpc"
project = %q
region = %q
compute.endpoint = %q
daemon = { state_dir = %q, socket = %q, sync_interval = %q }

[slurm]
conf = %q
resume_timeout = "1h"
suspend_timeout = "1h"
suspend_time = "2h"
%s
%s`, project, region, s.cloud.url, s.Path("daemon"), s.control.Socket, syncInterval, s.Conf, keys, s.setup.tables))
}

func (s *site) setSyncInterval(interval string) {
	s.t.Helper()
	s.writeConfig(interval)
	_, err := s.control.Reload(s.t.Context())
	s.check(err)
}

func (s *site) program(args ...string) *exec.Cmd {
	return s.Command(os.Getenv(binaryVar), append([]string{"--config", s.Path("config.toml")}, args...)...)
}

func (s *site) startDaemon() {
	s.t.Helper()
	log, err := os.Create(s.Path("slurm-gcpd.log"))
	s.check(err)
	s.daemon = s.program("serve")
	s.daemon.Stdout, s.daemon.Stderr = log, log
	s.check(errors.Join(s.daemon.Start(), log.Close()))
	s.t.Cleanup(func() { s.check(errors.Join(s.daemon.Process.Signal(syscall.SIGTERM), s.daemon.Wait())) })
	s.WaitFor("the first sync", func() bool {
		status, err := s.control.Status(s.t.Context())
		return err == nil && status.Synced
	})
	s.settle()
}

// waitNodes waits until so many of a nodeset's nodes are in a state.
func (s *site) waitNodes(nodeset string, state control.State, count int) {
	s.t.Helper()
	s.WaitFor(fmt.Sprint(count, " nodes of ", nodeset, " to be ", state), func() bool { return s.hasNodes(nodeset, state, count) })
}

func (s *site) hasNodes(nodeset string, state control.State, count int) bool {
	s.t.Helper()
	status, err := s.control.Status(s.t.Context())
	s.check(err)
	for _, set := range status.Nodesets {
		if set.Name == nodeset {
			return set.Nodes[state] == count
		}
	}
	return false
}

// update is "scontrol update nodename=LIST".
func (s *site) update(list string, settings ...string) {
	s.t.Helper()
	s.Must("scontrol", append([]string{"update", "nodename=" + list}, settings...)...)
}

// register has Slurm show booting nodes as up. FUTURE is the one state that clears the power flags.
func (s *site) register(list string) {
	s.t.Helper()
	s.update(list, "state=future")
	s.update(list, "state=down", "reason=bench")
	s.update(list, "state=idle")
}

// logged returns when slurmctld last logged a text, or the zero time.
func (s *site) logged(text string) (last time.Time) {
	s.t.Helper()
	for line := range strings.Lines(s.readFile("slurmctld.txt")) {
		if stamp, message, _ := strings.Cut(line, " "); strings.Contains(message, text) {
			var err error
			last, err = time.ParseInLocation("[2006-01-02T15:04:05.000]", stamp, time.Local)
			s.check(err)
		}
	}
	return last
}

func nodeset(name string, nodes int, more ...string) string {
	return fmt.Sprintf("[partition.%[1]s]\nnodesets = [%[1]q]\nexclusive = true\n[nodeset.%[1]s]\ninstance_template = \"compute\"\nmax_nodes = %d\n%s\n",
		name, nodes, strings.Join(more, "\n"))
}

func nodesOf(nodeset string, count int) string { return fmt.Sprintf("hpc-%s-[0-%d]", nodeset, count-1) }

func milliseconds(d time.Duration) float64 { return 1000 * d.Seconds() }
