package cluster

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/seed"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

// baseConfig is what every site's config starts from. Timeouts far beyond slurmtest.Patience make
// a test fail if it is Slurm that ends a wait, and not the daemon.
const baseConfig = `
cluster = "hpc"
project = "` + project + `"
region  = "` + region + `"

[daemon]
sync_interval = "1s"
orphan_grace  = "3s"
backoff       = "5s"
max_backoff   = "5s"

[slurm]
resume_timeout  = "10m"
suspend_timeout = "10m"
suspend_time    = "3s"
`

// cpuNodes is the usual config: hpc-cpu-0 to hpc-cpu-2 in one partition. Keys that follow it are the nodeset's.
const cpuNodes = `
[partition.main]
nodesets = ["cpu"]
default  = true

[nodeset.cpu]
instance_template = "compute"
max_nodes = 3
`

// keepIdleNodes goes in front of a config whose nodes must not be powered down unasked.
const keepIdleNodes = "slurm.suspend_time = '1h'\n"

const (
	node0 = "hpc-cpu-0"
	node1 = "hpc-cpu-1"
	node2 = "hpc-cpu-2"
	node3 = "hpc-cpu-3"
)

// setup describes a site.
type setup struct {
	// config is TOML, laid over baseConfig key by key. $DIR is the cluster's directory.
	config string
	// slurmConf is added to slurm.conf, ahead of the generated file. It may use $DIR too.
	slurmConf string
	// cloud's OnBoot, OnDeath and OnMutation are the site's own.
	cloud gcesim.Options
	// prepare runs before anything is rendered or started, to add templates or subnets, say.
	prepare func(*site)
	// backup adds a second controller with a daemon of its own.
	backup bool
	// bare leaves all to apply: nothing is rendered or started.
	bare bool
	// noDaemon leaves starting it to the test.
	noDaemon bool
	// onePort leaves all nodes on slurmd's usual port, where only one of them can run.
	onePort bool
}

// site is a real Slurm, a simulated cloud, and the program between them.
type site struct {
	*slurmtest.Cluster
	t      *testing.T
	cloud  *cloud
	daemon *daemon
	backup *daemon // nil unless asked for

	systemd *systemd

	setup setup
	ports map[string]int // each nodeset's first
}

// writeOwnHooks puts hooks in the cluster's directory, which read the config of the host that they run on.
func (s *site) writeOwnHooks() {
	for _, hook := range []string{"resume", "suspend", "resume-fail"} {
		s.WriteScript("slurm-gcpd-"+hook, fmt.Sprintf(`exec '%s' --config "%s/$(uname -n).toml" %s "$@"`, os.Getenv(binaryVar), s.Dir, hook))
	}
}

// runSite runs a test, in parallel with others, on a site whose daemon is in charge and has synced.
func runSite(t *testing.T, with setup, body func(t *testing.T, s *site)) {
	t.Helper()
	slurmtest.Run(t, func(t *testing.T) {
		s := &site{Cluster: slurmtest.New(t, slurmtest.Options{Backup: with.backup}), t: t, setup: with}
		s.cloud = newCloud(t, s.Cluster, with.cloud)
		s.systemd, s.ports = s.standInSystemd(), map[string]int{}
		s.daemon = newDaemon(s, slurmtest.Primary, "127.0.0.1:10847")
		if with.backup {
			s.backup = newDaemon(s, slurmtest.Backup, "127.0.0.2:10847")
			// Real controllers each have a config at the same path. These two share a file system.
			s.writeOwnHooks()
		}
		if with.prepare != nil {
			with.prepare(s)
		}
		s.writeConfig(s.setup.config)
		if with.bare {
			s.Configure(strings.ReplaceAll(with.slurmConf, "$DIR", s.Dir))
			body(t, s)
			return
		}
		s.renderSlurmConf()
		s.Start()
		if !with.noDaemon {
			for _, d := range s.daemons() {
				d.start()
			}
			s.daemon.waitInCharge()
		}
		body(t, s)
	})
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) daemons() []*daemon {
	if s.backup == nil {
		return []*daemon{s.daemon}
	}
	return []*daemon{s.daemon, s.backup}
}

// writeConfig writes each daemon's config file afresh, as setup.config does. It reloads nothing.
func (s *site) writeConfig(fragment string) {
	s.t.Helper()
	for _, d := range s.daemons() {
		local := fmt.Sprintf("compute.endpoint = %q\ndaemon = { state_dir = %q, socket = %q, listen = %q }\nslurm.conf = %q\n",
			s.cloud.url, s.Path(d.host+".state"), s.Path(d.host+".sock"), d.listen, s.Conf)
		if s.backup != nil {
			local += fmt.Sprintf("slurm.controller = %q\nslurm.hook_dir = %q\n", d.host, s.Dir)
		}
		merged := table{}
		for _, text := range []string{baseConfig, local, strings.ReplaceAll(fragment, "$DIR", s.Dir)} {
			var layer table
			s.check(toml.Unmarshal([]byte(text), &layer))
			overlay(merged, layer)
		}
		text, err := toml.Marshal(merged)
		s.check(err)
		cfg, err := config.Parse(d.config, text)
		if err == nil {
			s.cloud.grant(seed.Uses(cfg)...)
		}
		if err == nil && !s.setup.onePort {
			overlay(merged, s.ownPorts(cfg))
			text, err = toml.Marshal(merged)
			s.check(err)
		}
		s.check(os.WriteFile(d.config, text, 0o644))
	}
}

// ownPorts gives each node a port of its own, without which only one slurmd can run.
func (s *site) ownPorts(cfg *config.Config) table {
	sets := table{}
	for _, set := range cfg.Nodesets {
		first := cmp.Or(s.ports[set.Name], 17001+1000*len(s.ports))
		s.ports[set.Name], sets[set.Name] = first, table{"node_conf": table{"Port": fmt.Sprintf("[%d-%d]", first, first+len(set.Nodes)-1)}}
	}
	return table{"nodeset": sets}
}

type table = map[string]any

func overlay(base, layer table) {
	for key, value := range layer {
		below, both := base[key].(table)
		if above, ok := value.(table); ok && both {
			overlay(below, above)
		} else {
			base[key] = value
		}
	}
}

// renderSlurmConf connects the config to Slurm as the manual says. All else is Slurm's default,
// and no node's name resolves; only the ports differ from a real site's.
func (s *site) renderSlurmConf() {
	s.t.Helper()
	own := strings.ReplaceAll(s.setup.slurmConf, "$DIR", s.Dir)
	s.Configure(own)
	s.daemon.must("slurm-conf", "--out", s.Dir)
	s.Configure(own, "Include cloud.conf")
}

// readFile returns a file in the cluster's directory, or "" if there is none yet.
func (s *site) readFile(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(s.Path(name))
	if !os.IsNotExist(err) {
		s.check(err)
	}
	return string(text)
}

func (s *site) wantText(what, got string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			s.t.Errorf("%s lacks %q:\n%s", what, part, got)
		}
	}
}
