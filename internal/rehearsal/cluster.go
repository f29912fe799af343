// Package rehearsal runs the real daemon, on any config, between the simulated Slurm and the simulated Compute Engine.
// It touches nothing outside a temporary directory and loopback ports of its own.
package rehearsal

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/service"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/seed"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	// A person watches, and a preemption shows only at a sync.
	longestSync   = 2 * time.Second
	headerTimeout = 10 * time.Second
	// No real slurmctld listens there, so a real command of Slurm's reaches none.
	slurmConf = "ClusterName=rehearsal\nSlurmctldHost=localhost(127.0.0.1)\nSlurmctldPort=1\n"
)

// Options say what to rehearse.
type Options struct {
	Load        func() (*config.Config, error)
	MachineType string // of the templates
	BootTime    time.Duration
	// Cloud's OnBoot and OnDeath are the cluster's own.
	Cloud gcesim.Options
	// Slurm gets its nodes, partitions and timeouts from the config. Its OnHook only watches.
	Slurm slurmsim.Config
}

// Cluster is the daemon and the simulators around it.
type Cluster struct {
	Dir    string
	Config *config.Config
	Zones  []string
	Cloud  *gcesim.Cloud
	Slurm  *slurmsim.Sim
	Daemon control.Client
	Port   net.Addr
	Faults chan error // the first thing that broke in the background

	opts     Options
	endpoint string
	sizes    map[string]slurm.Size // by nodeset
	cleanups []func() error

	mu    sync.Mutex
	boots map[string]*time.Timer // by node
}

// Start returns once the daemon answers. The caller closes it.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	c := &Cluster{opts: opts, Faults: make(chan error, 1), boots: map[string]*time.Timer{}}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Socket returns that of the daemon which rehearses in a directory.
func Socket(dir string) string { return filepath.Join(dir, "sock") }

func (c *Cluster) start(ctx context.Context) (err error) {
	if c.Dir, err = os.MkdirTemp("", "gcpd-"); err != nil {
		return err
	}
	c.onClose(func() error { return os.RemoveAll(c.Dir) })
	if len(c.Dir) > 90 { // a socket's path has at most 107 bytes
		return fmt.Errorf("%s is too long a path for a socket; set TMPDIR to a shorter path", c.Dir)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	c.endpoint = "http://" + listener.Addr().String()
	if c.Config, err = c.load(); err == nil {
		err = os.WriteFile(c.Config.Slurm.Conf, []byte(slurmConf), 0o644)
	}
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	c.Daemon = control.Client{Socket: c.Config.Daemon.Socket}
	c.startCloud(listener)
	if err := c.startSlurm(ctx); err != nil {
		return err
	}
	return c.startDaemon(ctx)
}

// load reads the config, and turns all that it says of the outside to the rehearsal's own.
func (c *Cluster) load() (*config.Config, error) {
	loaded, err := c.opts.Load()
	if err != nil {
		return nil, err
	}
	cfg := *loaded
	d, s := &cfg.Daemon, &cfg.Slurm
	d.StateDir, d.Socket, d.Listen, d.WebConfig, d.SyncInterval = filepath.Join(c.Dir, "state"), Socket(c.Dir), "127.0.0.1:0", "", min(d.SyncInterval, longestSync)
	s.Conf, s.BinDir, s.Controller = filepath.Join(c.Dir, "slurm.conf"), c.Dir, ""
	cfg.Compute.Endpoint, cfg.Compute.CredentialsFile = c.endpoint, ""
	return &cfg, nil
}

func (c *Cluster) onClose(cleanup func() error) { c.cleanups = append(c.cleanups, cleanup) }

// Close ends all of it, and leaves nothing behind.
func (c *Cluster) Close() (err error) {
	for i := len(c.cleanups) - 1; i >= 0; i-- {
		err = errors.Join(err, c.cleanups[i]())
	}
	return err
}

func (c *Cluster) report(fault error) {
	if fault == nil {
		return
	}
	select {
	case c.Faults <- fault:
	default:
	}
}

func (c *Cluster) startCloud(listener net.Listener) {
	opts := c.opts.Cloud
	opts.OnBoot, opts.OnDeath = c.boot, c.die
	c.Cloud = gcesim.New(opts)
	c.Zones = seed.Cloud(c.Cloud, c.Config, c.opts.MachineType)
	c.serve(listener, c.Cloud)
	c.onClose(func() error {
		c.Cloud.Close()
		return nil
	})
}

func (c *Cluster) serve(listener net.Listener, handler http.Handler) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: headerTimeout}
	go func() { c.report(server.Serve(listener)) }()
	c.onClose(server.Close)
}

// boot starts a node's slurmd after a while. A login VM has none.
func (c *Cluster) boot(vm gcesim.VM) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var timer *time.Timer
	timer = time.AfterFunc(c.opts.BootTime, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if _, isNode := c.Slurm.Node(vm.Name); isNode && c.boots[vm.Name] == timer {
			c.report(c.Slurm.StartSlurmd(vm.Name, slurmsim.Slurmd{Addr: vm.IP}))
		}
	})
	c.boots[vm.Name] = timer
}

func (c *Cluster) die(vm gcesim.VM) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.boots, vm.Name)
	c.Slurm.StopSlurmd(vm.Name)
}

// runHook does what the hook's process does once it has read Slurm's resume file.
func (c *Cluster) runHook(ctx context.Context, call slurmsim.Hook) error {
	if c.opts.Slurm.OnHook != nil {
		c.opts.Slurm.OnHook(call)
	}
	request := inbox.Request{Kind: inbox.Kind(call.Kind), At: time.Now(), Nodes: call.Nodes, ResumeFile: call.ResumeFile}
	err := inbox.Put(c.Config.Daemon.StateDir, request, func() (inbox.Owner, bool) { return inbox.Owner{}, false })
	_ = c.Daemon.Wake(ctx) // it looks every second anyway
	return err
}

func (c *Cluster) startDaemon(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	ready, stopped := make(chan net.Addr, 1), make(chan struct{})
	go func() {
		defer close(stopped)
		c.report(service.Run(ctx, service.Options{
			Config: c.Config, Load: c.load, Slurm: slurm.New(c.Slurm), Log: zap.NewNop(), Ready: func(port net.Addr) { ready <- port },
		}))
	}()
	c.onClose(func() error {
		stop()
		<-stopped
		return nil
	})
	select {
	case c.Port = <-ready:
		return nil
	case err := <-c.Faults:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
