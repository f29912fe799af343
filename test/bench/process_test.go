//go:build bench

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// cpu returns the daemon's own processor time so far.
func (s *site) cpu() time.Duration {
	s.t.Helper()
	var used unix.Timespec
	s.check(unix.ClockGettime(int32(^s.daemon.Process.Pid<<3|2), &used)) // what clock_getcpuclockid gives
	return time.Duration(used.Nano())
}

// settle waits until the daemon has gone quiet, so that one step's work does not count as the next one's.
func (s *site) settle() {
	s.t.Helper()
	for before := time.Duration(0); s.runsCommand() || s.cpu()-before > 10*time.Millisecond; time.Sleep(300 * time.Millisecond) {
		before = s.cpu()
	}
}

// runsCommand reports whether the daemon waits for Slurm, which on a large cluster it can do for seconds.
func (s *site) runsCommand() bool {
	s.t.Helper()
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", s.daemon.Process.Pid))
	s.check(err)
	return slices.ContainsFunc(threads, func(path string) bool {
		children, _ := os.ReadFile(path) // a thread that has ended has none
		return len(children) > 0
	})
}

// commandsCPU returns the processor time of the Slurm commands that the daemon has run.
func (s *site) commandsCPU() time.Duration {
	s.t.Helper()
	const cutime, cstime, tick = 15, 16, 10 * time.Millisecond
	fields := strings.Fields(s.proc("stat"))
	return time.Duration(s.integer(fields[cutime])+s.integer(fields[cstime])) * tick
}

// memory returns a line of /proc/PID/status, such as VmHWM, in MiB.
func (s *site) memory(key string) float64 {
	s.t.Helper()
	_, rest, _ := strings.Cut(s.proc("status"), key+":")
	return float64(s.integer(strings.Fields(rest)[0])) / 1024
}

func (s *site) proc(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", s.daemon.Process.Pid, name))
	s.check(err)
	return string(text)
}

func (s *site) integer(text string) int {
	s.t.Helper()
	n, err := strconv.Atoi(text)
	s.check(err)
	return n
}
