package monitoring

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/service"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/seed"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const patience = 2 * time.Minute

const configFormat = `cluster = "hpc"
project = "my-project"
region  = "us-central1"

[compute]
endpoint = %q

[daemon]
state_dir     = "state"
socket        = "sock"
listen        = "127.0.0.1:0"
sync_interval = "1s"
backoff       = "15m"
%s`

// site is the daemon between the two simulators, in real time. No slurmd starts
// until the test says so.
type site struct {
	t       testing.TB
	dir     string
	cfg     *config.Config
	cloud   *gcesim.Cloud
	slurm   *slurmsim.Sim
	daemon  control.Client
	address string
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// need returns a program's path. Without it the test is skipped, or fails under CI=true.
func need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		why := program + " is missing; scripts/setup-monitoring.sh installs it"
		if os.Getenv("CI") == "true" {
			t.Fatal(why)
		}
		t.Skip(why)
	}
	return path
}

// newSite takes further [daemon] keys, and then the nodesets.
func newSite(t testing.TB, settings string) *site {
	t.Helper()
	dir, err := os.MkdirTemp("", "mon") // shorter than t.TempDir, for the socket's sake
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	s := &site{t: t, dir: dir}
	s.cloud = gcesim.New(gcesim.Options{InsertDuration: 200 * time.Millisecond, OnDeath: func(vm gcesim.VM) { s.slurm.StopSlurmd(vm.Name) }})
	server := httptest.NewServer(s.cloud)
	t.Cleanup(server.Close)
	t.Cleanup(s.cloud.Close)
	s.cfg, err = config.Load(s.write("config.toml", fmt.Sprintf(configFormat, server.URL, settings)))
	must(t, err)
	seed.Cloud(s.cloud, s.cfg, seed.DefaultMachineType)
	seed.Grant(s.cloud, seed.Uses(s.cfg)...)
	s.daemon = control.Client{Socket: s.cfg.Daemon.Socket}

	conf := slurmsim.Config{
		ClusterName: s.cfg.Cluster, SuspendTime: slurm.Infinite, ResumeTimeout: 10 * time.Minute, RequeueHold: time.Hour,
		JobStartTick: 100 * time.Millisecond, OnHook: s.hook,
	}
	for _, set := range s.cfg.Nodesets {
		nodes := hostlist.Compress(set.Nodes)
		conf.Nodes = append(conf.Nodes, slurmsim.NodeSpec{Names: nodes})
		conf.Partitions = append(conf.Partitions, slurm.Partition{Name: set.Name, Nodes: nodes})
	}
	s.slurm, err = slurmsim.New(conf)
	must(t, err)
	t.Cleanup(s.slurm.Close)
	return s
}

func (s *site) write(name, text string) string {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	must(s.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (s *site) hook(call slurmsim.Hook) {
	request := inbox.Request{Kind: inbox.Kind(call.Kind), At: time.Now(), Nodes: call.Nodes, ResumeFile: call.ResumeFile}
	if err := inbox.Put(s.cfg.Daemon.StateDir, request, func() (inbox.Owner, bool) { return inbox.Owner{}, false }); err != nil {
		s.t.Error(err)
	}
	_ = s.daemon.Wake(s.t.Context()) // the daemon may have stopped
}

// remember puts events in the history of a daemon that has yet to start.
func (s *site) remember(events ...store.Event) {
	state, err := store.Open(s.cfg.Daemon.StateDir)
	must(s.t, err)
	must(s.t, state.Commit(store.State{}, events))
	must(s.t, state.Close())
}

func (s *site) run(ctx context.Context, ready func(net.Addr)) error {
	return service.Run(ctx, service.Options{Config: s.cfg, Slurm: slurm.New(s.slurm), Log: zap.NewNop(), Ready: ready})
}

func (s *site) serve() {
	s.t.Helper()
	ready := make(chan net.Addr, 1)
	var running sync.WaitGroup
	running.Go(func() {
		defer close(ready)
		if err := s.run(s.t.Context(), func(port net.Addr) { ready <- port }); err != nil {
			s.t.Error(err)
		}
	})
	s.t.Cleanup(running.Wait)
	port, started := <-ready
	if !started {
		s.t.FailNow()
	}
	s.address = port.String()
	s.await("the first sync", func() bool { return !s.status().LastSync.IsZero() })
}

func (s *site) await(what string, happened func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("waited in vain for %s; the status is %+v", what, s.status())
		}
	}
}

func (s *site) status() control.Status {
	s.t.Helper()
	status, err := s.daemon.Status(s.t.Context())
	must(s.t, err)
	return status
}

func (s *site) awaitNodes(state control.State, want int) {
	s.t.Helper()
	s.await(fmt.Sprint(want, " nodes to be ", state), func() bool {
		count := 0
		for _, set := range s.status().Nodesets {
			count += set.Nodes[state]
		}
		return count == want
	})
}

func (s *site) submit(partition string, nodes int) slurm.JobID {
	s.t.Helper()
	id, err := s.slurm.Submit(slurmsim.JobSpec{Partition: partition, Nodes: nodes, Exclusive: true})
	must(s.t, err)
	return id
}

func (s *site) startSlurmd(vms []gcesim.VM) {
	s.t.Helper()
	for _, vm := range vms {
		must(s.t, s.slurm.StartSlurmd(vm.Name, slurmsim.Slurmd{Addr: vm.IP}))
	}
}

// get asks again after a 503, which a busy machine draws from a handler with a time limit.
func get(t testing.TB, client *http.Client, url string) (status int, body string) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		if status, body = getOnce(t, client, url); status != http.StatusServiceUnavailable || time.Now().After(deadline) {
			return status, body
		}
	}
}

func getOnce(t testing.TB, client *http.Client, url string) (status int, body string) {
	t.Helper()
	response, err := client.Get(url)
	must(t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(text)
}
