// Package service connects a daemon to its surroundings: the state directory,
// the control socket, the HTTP port and systemd.
package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/drift"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/metrics"
	"github.com/slurm-gcpd/slurm-gcpd/internal/toolkit"

	"github.com/google/uuid"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/exporter-toolkit/web"
	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"
	"golang.org/x/sync/errgroup"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/daemon"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/page"
	"github.com/slurm-gcpd/slurm-gcpd/internal/privacy"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
	"github.com/slurm-gcpd/slurm-gcpd/internal/version"
)

// Options say what to serve.
type Options struct {
	Config *config.Config
	Load   func() (*config.Config, error) // at each reload
	Slurm  *slurm.Client
	Log    *zap.Logger
	// Shadow changes nothing in the cloud or in Slurm.
	Shadow bool
	// Reloads asks for the config to be read again, as SIGHUP does.
	Reloads <-chan os.Signal
	// Ready, if set, is called with the HTTP port's address once requests are served.
	Ready func(listen net.Addr)
}

// Run serves until ctx ends.
func Run(ctx context.Context, opts Options) (err error) {
	cfg := opts.Config
	if err := web.Validate(cfg.Daemon.WebConfig); err != nil {
		return fmt.Errorf("daemon.web_config %s: %w; fix that, or take web_config out of the config", cfg.Daemon.WebConfig, err)
	}
	// The lock comes first, so that a second daemon disturbs nothing.
	state, dir, err := openState(cfg.Daemon.StateDir, opts.Shadow)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, state.Close()) }()
	costs := ledger.New(dir)
	defer costs.Close()

	registry := prometheus.NewRegistry()
	counters := metrics.New(registry)
	cloud, err := gce.New(ctx, cfg.Compute, gce.Options{Observe: counters.ObserveExchange, UserAgent: version.UserAgent()})
	if err != nil {
		return err
	}
	defer cloud.Close()
	hostname, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("read the host name: %w", err)
	}
	d := daemon.New(daemon.Options{
		Config:       cfg,
		LoadConfig:   opts.Load,
		Cloud:        cloud,
		Slurm:        opts.Slurm,
		Store:        state,
		Ledger:       costs,
		Inbox:        inbox.NewReader(dir),
		Metrics:      counters,
		Log:          opts.Log,
		Hostname:     hostname,
		NewID:        uuid.NewString,
		Shadow:       opts.Shadow,
		Disk:         new(drift.Watcher).Look,
		ToolkitSyncs: toolkit.Syncs,
	})
	registry.MustRegister(metrics.Collector(d.Status), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	socket, err := control.Listen(ctx, cfg.Daemon.Socket)
	if err != nil {
		return err
	}
	port, err := new(net.ListenConfig).Listen(ctx, "tcp", cfg.Daemon.Listen)
	if err != nil {
		return errors.Join(fmt.Errorf("%w; stop what uses the port, or change daemon.listen", err), socket.Close())
	}

	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error {
		d.Run(ctx)
		return nil
	})
	guard := privacy.NewGuard(opts.Slurm, cfg.Slurm.Conf)
	parts.Go(func() error {
		guard.Run(ctx)
		return nil
	})
	commands := control.NewServer(d, func(uid int) control.Reader { return guard.View(d, uid) })
	serve(ctx, parts, commands, socket, commands.Serve)
	public := guard.View(d, control.Anyone)
	pages := &http.Server{Handler: newRoutes(d, public, registry, page.New(public)), ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute}
	serve(ctx, parts, pages, port, func(l net.Listener) error {
		// Its notes at the start only repeat ours.
		log := slog.New(zapslog.NewHandler(opts.Log.WithOptions(zap.IncreaseLevel(max(zap.WarnLevel, opts.Log.Level()))).Core()))
		return web.Serve(l, pages, &web.FlagConfig{WebConfigFile: &cfg.Daemon.WebConfig}, log)
	})
	parts.Go(func() error {
		if d.Ping(ctx) == nil {
			opts.Log.Info("serving", zap.String("version", version.String()), zap.String("config", cfg.Path),
				zap.String("socket", cfg.Daemon.Socket), zap.Stringer("listen", port.Addr()))
			if opts.Ready != nil {
				opts.Ready(port.Addr())
			}
			supervise(ctx, d, opts.Reloads, opts.Log)
		}
		return nil
	})
	err = parts.Wait()
	opts.Log.Info("stopped; VMs are left as they are")
	return err
}

// openState keeps a shadow apart. It must take no request from the real inbox,
// and leave no record of something that it only would have done.
func openState(dir string, shadow bool) (*store.Store, string, error) {
	if shadow {
		dir = filepath.Join(dir, "shadow")
	}
	state, err := store.Open(dir)
	return state, dir, err
}

func serve(ctx context.Context, parts *errgroup.Group, server *http.Server, listener net.Listener, run func(net.Listener) error) {
	parts.Go(func() error {
		if err := run(listener); !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("serve %s: %w", listener.Addr(), err)
		}
		return nil
	})
	parts.Go(func() error {
		<-ctx.Done()
		return server.Close()
	})
}
