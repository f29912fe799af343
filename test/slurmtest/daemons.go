package slurmtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// bootedMachine returns unshare's flags for a machine whose uptime begins at the time returned. That is
// in a later second than now, because Slurm can put a boot a second early, and so before its resume call.
func bootedMachine() (flags []string, booted time.Time) {
	now := time.Now()
	hostBooted := now.Add(-uptime())
	offset := now.Truncate(time.Second).Add(2 * time.Second).Sub(hostBooted).Truncate(time.Second)
	return []string{"--time", fmt.Sprintf("--boottime=-%d", offset/time.Second)}, hostBooted.Add(offset)
}

// process is a daemon that runs, or is about to.
type process struct {
	signals chan os.Signal
	done    chan struct{}
}

// stopTimeout is how long systemd waits by default before it kills a service that has been told to stop.
const stopTimeout = 90 * time.Second

// spawn starts cmd after a delay and a preparation, unless it is ended first. Its output is added to log.
func (c *Cluster) spawn(cmd *exec.Cmd, log string, delay time.Duration, prepare func() error) *process {
	p := &process{signals: make(chan os.Signal), done: make(chan struct{})}
	go func() {
		defer close(p.done)
		select {
		case <-p.signals:
			return
		case <-time.After(delay):
		}
		file, err := os.OpenFile(c.Path(log), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		if err == nil {
			cmd.Stdout, cmd.Stderr = file, file
			err = errors.Join(prepare(), cmd.Start(), file.Close())
		}
		if err != nil {
			c.t.Errorf("starting %s: %v", cmd, err)
			return
		}
		exited := make(chan struct{})
		go func() {
			_ = cmd.Wait() // most end by our signal; the log tells of the rest
			close(exited)
		}()
		var signal os.Signal
		var again, overdue <-chan time.Time
		for {
			select {
			case signal = <-p.signals:
				overdue = time.After(stopTimeout)
			case <-overdue: // slurmctld 22.05 can hang as it saves its state
				signal = os.Kill
			case <-again: // a slurmctld that is starting itself anew for a reconfigure can miss one
			case <-exited:
				return
			}
			_ = cmd.Process.Signal(signal) // it may have just exited
			again = time.After(10 * time.Second)
		}
	}()
	return p
}

// end signals the process, if there is one, and waits for it.
func (p *process) end(signal os.Signal) {
	if p == nil {
		return
	}
	select {
	case p.signals <- signal:
		<-p.done
	case <-p.done:
	}
}

// Start starts the controllers and waits until they answer.
func (c *Cluster) Start() {
	c.t.Helper()
	c.StartController(Primary)
	if c.opts.Backup {
		c.StartController(Backup)
	}
}

// SpawnController starts slurmctld on Primary or Backup, from the saved state. It may be called from any goroutine.
func (c *Cluster) SpawnController(host string) {
	c.KillController(host)
	p := c.spawn(c.CommandOn(host, "slurmctld", "-D", "-i"), "slurmctld-"+host+".log", 0, func() error {
		// The controllers share slurm.conf, and a new one would kill the holder of its pid file.
		return os.RemoveAll(c.Path("slurmctld.pid"))
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.controllers[host] = p
}

// ControllerRuns reports whether that process has yet to end.
func (c *Cluster) ControllerRuns(host string) bool {
	p := c.controller(host)
	if p == nil {
		return false
	}
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// StartController is SpawnController, and waits until it answers.
func (c *Cluster) StartController(host string) {
	c.t.Helper()
	c.SpawnController(host)
	c.WaitFor("slurmctld on "+host, func() bool {
		if !c.ControllerRuns(host) {
			c.t.Fatalf("slurmctld on %s exited", host)
		}
		controllers, err := c.Client.Controllers(c.t.Context())
		return err == nil && slices.Contains(controllers, slurm.Controller{Host: host, Up: true})
	})
}

// StopController lets a slurmctld save its state and exit.
func (c *Cluster) StopController(host string) { c.controller(host).end(syscall.SIGTERM) }

// KillController ends a slurmctld as a crash would. The last few seconds of state may be lost.
func (c *Cluster) KillController(host string) { c.controller(host).end(os.Kill) }

func (c *Cluster) controller(host string) *process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.controllers[host]
}

// StartSlurmd boots a machine for a node, in place of any other. It returns at once, and may be
// called from any goroutine.
func (c *Cluster) StartSlurmd(node string) { c.StartSlurmdAfter(node, 0) }

// StartSlurmdAfter is StartSlurmd for a machine that takes a while to boot.
func (c *Cluster) StartSlurmdAfter(node string, boot time.Duration) {
	flags, booted := bootedMachine()
	// Slurm takes a boot that seems later than a node's last answer for a reboot, and a late message makes it seem so.
	c.replaceSlurmd(node, max(boot, time.Until(booted)+time.Second), flags, "-N", node)
}

// StartStaleSlurmd is StartSlurmd for a machine that has been up for long, which Slurm does not
// accept as the answer to a resume.
func (c *Cluster) StartStaleSlurmd(node string) { c.replaceSlurmd(node, 0, nil, "-N", node) }

// StartDynamicSlurmd is StartSlurmd for a node that slurm.conf lacks. It takes the default port, so there can be one.
func (c *Cluster) StartDynamicSlurmd(node, settings string) {
	c.replaceSlurmd(node, 0, nil, "-Z", "-N", node, "--conf", settings)
}

// KillSlurmd ends a node's machine, if it has one, with the jobs on it. It may be called from any goroutine.
func (c *Cluster) KillSlurmd(node string) { c.replaceSlurmd(node, 0, nil) }

func (c *Cluster) replaceSlurmd(node string, delay time.Duration, namespaces []string, args ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.slurmds[node].end(os.Kill)
	if c.closed || len(args) == 0 {
		return
	}
	cmd := c.inCluster(isolated(namespaces, append([]string{"slurmd", "-D"}, args...)...))
	c.slurmds[node] = c.spawn(cmd, "slurmd-"+node+".txt", delay, func() error {
		spool := c.Path("spool/" + node)
		return errors.Join(os.RemoveAll(spool), os.MkdirAll(spool, 0o755))
	})
}
