package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap/zapcore"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/logging"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/seed"
)

const exampleSimulator = "127.0.0.1:8080"

// simulation is the flags of "simulate".
type simulation struct {
	listen, machineType    string
	onBoot, onDeath        string
	latency, operationTime time.Duration
	capacity               []string
}

func newSimulateCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "simulate",
		Short: "Rehearse a config on a simulated cluster, or serve a simulated Compute API",
		Long: "With --cluster, run the daemon on your config between a simulated Slurm and a simulated Compute Engine,\n" +
			"and open a shell in which you can submit jobs, cause a stockout or a preemption, and use status, explain\n" +
			"and cost. It needs no root, Slurm or cloud, changes no file of yours, and leaves nothing behind.\n\n" +
			"Without it, serve only a simulated Compute API on loopback, with the projects, zones and templates that the\n" +
			"config names. Point compute.endpoint at it, and check, slurm-conf and serve use it.\n\n" +
			"--on-boot and --on-death are run by /bin/sh with VM_NAME, VM_ZONE, VM_IP and VM_ID set.\n" +
			"A boot command that stays in the foreground gets SIGTERM when its VM dies.\n" +
			"All VMs die when the simulator stops.",
		Args: noArgs,
	}
	var s simulation
	flags := cmd.Flags()
	flags.StringVar(&s.listen, "listen", "", "loopback `ADDR` to serve on (default: that of compute.endpoint)")
	flags.StringVar(&s.machineType, "machine-type", seed.DefaultMachineType, "machine `TYPE` of the templates")
	flags.DurationVar(&s.latency, "latency", 50*time.Millisecond, "how long a request takes")
	flags.DurationVar(&s.operationTime, "operation-time", time.Second, "how long creating or deleting a VM takes")
	flags.StringSliceVar(&s.capacity, "capacity", nil, "room for `[ZONE=]N` VMs in each zone, or in one; later ones win (default: unlimited)")
	flags.StringVar(&s.onBoot, "on-boot", "", "shell `COMMAND` to run when a VM boots")
	flags.StringVar(&s.onDeath, "on-death", "", "shell `COMMAND` to run when a VM dies")
	cluster := flags.Bool("cluster", false, "simulate Slurm too, run the daemon, and open a shell")
	for _, flag := range []string{"listen", "on-boot", "on-death"} {
		cmd.MarkFlagsMutuallyExclusive("cluster", flag)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := s.validate(); err != nil {
			return wrongCall{err}
		}
		cfg, err := a.loadConfig()
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		if *cluster {
			return s.rehearse(ctx, cmd, a)
		}
		return s.serve(ctx, cmd, cfg)
	}
	return cmd
}

func (s simulation) validate() error {
	if s.latency < 0 || s.operationTime < 0 {
		return errors.New("--latency and --operation-time cannot be negative")
	}
	return seed.CheckMachineType(s.machineType)
}

// address resolves no name, so that what is checked is what is bound.
func (s simulation) address(cfg *config.Config) (netip.AddrPort, error) {
	text := s.listen
	if text == "" {
		endpoint, err := url.Parse(cfg.Compute.Endpoint)
		if err != nil || endpoint.Scheme != "http" || endpoint.Path != "" {
			return netip.AddrPort{}, fmt.Errorf("%s does not point at a simulator; set endpoint = %q under [compute], or give --listen",
				cfg.Path, "http://"+exampleSimulator)
		}
		text = net.JoinHostPort(endpoint.Hostname(), cmp.Or(endpoint.Port(), "80"))
	}
	if port, ok := strings.CutPrefix(text, "localhost:"); ok {
		text = "127.0.0.1:" + port
	}
	address, err := netip.ParseAddrPort(text)
	if err != nil || !address.Addr().IsLoopback() {
		return address, fmt.Errorf("%q is not a loopback address and port, such as %s; the simulator lets anyone in", text, exampleSimulator)
	}
	return address, nil
}

func (s simulation) limitCapacity(cloud *gcesim.Cloud, zones []string) error {
	for _, limit := range s.capacity {
		limited, count := zones, limit
		if zone, rest, named := strings.Cut(limit, "="); named {
			if !slices.Contains(zones, zone) {
				return fmt.Errorf("--capacity: there is no zone %q; the zones are %s", zone, strings.Join(zones, ", "))
			}
			limited, count = []string{zone}, rest
		}
		vms, err := strconv.Atoi(count)
		if err != nil || vms < 0 {
			return fmt.Errorf("--capacity: %q is not a number of VMs; write N or ZONE=N", count)
		}
		for _, zone := range limited {
			cloud.SetCapacity(gcesim.Pool{Zone: zone}, vms)
		}
	}
	return nil
}

func (s simulation) serve(ctx context.Context, cmd *cobra.Command, cfg *config.Config) error {
	address, err := s.address(cfg)
	if err != nil {
		return wrongCall{err}
	}
	guests := seed.NewGuests(s.onBoot, s.onDeath, logging.New(cmd.ErrOrStderr(), zapcore.InfoLevel))
	defer guests.Close()
	cloud := gcesim.New(gcesim.Options{
		// A daemon may remember VM ids from an earlier run, and real ones never repeat.
		Seed:           uint64(time.Now().UnixNano()),
		RequestLatency: s.latency, InsertDuration: s.operationTime, DeleteDuration: s.operationTime, OperationDuration: s.operationTime,
		OnBoot: guests.Boot, OnDeath: guests.Die,
	})
	defer cloud.Close()
	zones := seed.Cloud(cloud, cfg, s.machineType)
	if err := s.limitCapacity(cloud, zones); err != nil {
		return wrongCall{err}
	}

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address.String())
	if err != nil {
		return fmt.Errorf("%w; stop what uses the port, or choose another", err)
	}
	endpoint := "http://" + listener.Addr().String()
	if err := say(cmd, fmt.Sprintf("Simulating Compute Engine at %s with the zones %s", endpoint, strings.Join(zones, ", "))); err != nil {
		return errors.Join(err, listener.Close())
	}
	if s.listen != "" && endpoint != cfg.Compute.Endpoint {
		cmd.PrintErrf("note: to use it, set endpoint = %q under [compute]\n", endpoint)
	}
	server := &http.Server{Handler: cloud, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
