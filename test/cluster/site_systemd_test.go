package cluster

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

// systemd stands behind a systemctl on PATH, and manages the primary's two services.
type systemd struct {
	site    *site
	toolkit atomic.Bool // slurmcmd.timer is active

	mu      sync.Mutex
	changes []string        // the calls that were to change something
	failing map[string]bool // calls that fail once, having stopped their unit
	refuses bool            // all do
}

func (s *site) standInSystemd() *systemd {
	listener, err := new(net.ListenConfig).Listen(s.t.Context(), "tcp", "127.0.0.1:0")
	s.check(err)
	s.t.Cleanup(func() { _ = listener.Close() })
	s.check(os.Mkdir(s.Path("bin"), 0o755))
	script := fmt.Sprintf("#!/bin/bash\nexec 3<>/dev/tcp/127.0.0.1/%d\necho \"$*\" >&3\nread -r status state <&3\necho $state\nexit $status\n", listener.Addr().(*net.TCPAddr).Port)
	s.check(os.WriteFile(s.Path("bin/systemctl"), []byte(script), 0o755))
	s.check(os.Setenv("PATH", s.Path("bin")+":"+os.Getenv("PATH"))) // the test has a process to itself

	d := &systemd{site: s, failing: map[string]bool{}}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			call, _ := bufio.NewReader(conn).ReadString('\n') // its caller may have been killed
			_, _ = fmt.Fprintln(conn, d.serve(strings.TrimSpace(call)))
			_ = conn.Close()
		}
	}()
	return d
}

func (d *systemd) serve(call string) (answer string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.site
	if strings.HasPrefix(call, "is-active") {
		if strings.HasSuffix(call, " slurmctld") && s.ControllerRuns(slurmtest.Primary) || strings.HasSuffix(call, " slurm-gcpd") && s.daemon.process != nil ||
			strings.Contains(call, "slurmcmd.timer") && d.toolkit.Load() {
			return "0 active"
		}
		return "3 inactive"
	}
	d.changes = append(d.changes, call)
	fails := d.failing[call] || d.refuses
	delete(d.failing, call)
	switch call {
	case "restart slurmctld":
		if s.StopController(slurmtest.Primary); !fails {
			s.SpawnController(slurmtest.Primary)
		}
	case "restart slurm-gcpd", "enable --now slurm-gcpd":
		if s.daemon.process != nil {
			s.daemon.stop()
		}
		if !fails {
			s.daemon.spawn()
		}
	default:
		fails = true
	}
	if fails {
		return "1 failed"
	}
	return "0"
}

func (d *systemd) failOnce(call string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failing[call] = true
}

func (d *systemd) refuseAll() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.refuses = true
}

// takeChanges returns those since it was last called.
func (d *systemd) takeChanges() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	changes := slices.Clone(d.changes)
	d.changes = nil
	return changes
}
