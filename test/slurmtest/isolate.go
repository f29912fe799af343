// Package slurmtest runs a real Slurm cluster for a test, as root or an ordinary user.
//
//	func TestSomething(t *testing.T) {
//		slurmtest.Run(t, func(t *testing.T) {
//			c := slurmtest.New(t, slurmtest.Options{})
//			c.Configure(slurmtest.LocalNodes("NodeName=n[1-3]"), "PartitionName=p Nodes=ALL Default=YES")
//			c.Start()
//			...
//		})
//	}
package slurmtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	insideVar  = "SLURMTEST_INSIDE" // holds the name of the test that this process was started for
	systemPath = "/usr/sbin:/usr/bin:/sbin:/bin"
)

// Run runs body in a new process with network, PID, mount and host-name namespaces of its own, so
// that clusters can share ports and every daemon ends with the test. The test runs in parallel with
// others. Whatever it does before calling Run is done in both processes.
//
// If Slurm or namespaces are missing the test is skipped, or fails under CI=true.
func Run(t *testing.T, body func(t *testing.T)) {
	t.Helper()
	if os.Getenv(insideVar) == t.Name() {
		prepareNamespace(t)
		body(t)
		return
	}
	if why := unavailable(); why != "" {
		if os.Getenv("CI") == "true" {
			t.Fatal(why)
		}
		t.Skip(why)
	}
	t.Parallel()

	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	args := []string{self, "-test.v", "-test.run=" + exactly(t.Name()), fmt.Sprint("-test.short=", testing.Short())}
	if deadline, ok := t.Deadline(); ok {
		// The inner process times out first, so that its stacks are shown.
		args = append(args, fmt.Sprint("-test.timeout=", time.Until(deadline)*9/10))
	}
	// Short, because sockets are made in it; and ours to remove, in case the inner process crashes.
	dir, err := os.MkdirTemp("", "slurm")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	cmd := isolated(append(userFlags(), "--net", "--uts"), args...)
	cmd.Env = append(os.Environ(), insideVar+"="+t.Name(), "TMPDIR="+dir, "PATH="+os.Getenv("PATH")+":"+systemPath)
	output, err := cmd.CombinedOutput()
	// The prefix keeps "go test" from taking the inner results for its own.
	report := "\n| " + strings.ReplaceAll(strings.TrimSpace(string(output)), "\n", "\n| ")
	switch {
	case err != nil:
		t.Fatalf("%v%s", err, report)
	case strings.Contains(report, "--- SKIP: "+t.Name()+" ("):
		t.Skip(report)
	case !strings.Contains(report, "--- PASS: "+t.Name()+" ("):
		t.Fatalf("the test did not run in its namespace%s", report)
	}
	t.Log(report)
}

// exactly is the -test.run pattern for one test.
func exactly(name string) string {
	return "^" + strings.ReplaceAll(regexp.QuoteMeta(name), "/", "$/^") + "$"
}

func userFlags() []string {
	if os.Getuid() == 0 {
		return nil
	}
	// Not --map-root-user: Slurm's daemons would then try setgroups.
	return []string{"--map-current-user", "--keep-caps"}
}

// isolated returns a command whose descendants all end with it. The shell stays, as the PID
// namespace's first process, to reap orphans.
func isolated(flags []string, command ...string) *exec.Cmd {
	cmd := exec.Command("unshare", slices.Concat(flags,
		[]string{"--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", `"$@"; exit`, "init"}, command)...)
	dieWithParent(cmd)
	return cmd
}

// unavailable says why no cluster can run here, or returns "".
func unavailable() string {
	if runtime.GOOS != "linux" {
		return "a real Slurm needs Linux"
	}
	dirs := filepath.SplitList(os.Getenv("PATH") + ":" + systemPath)
	for _, program := range []string{"slurmctld", "slurmd", "scontrol", "munged", "ip", "unshare"} {
		if !slices.ContainsFunc(dirs, func(dir string) bool {
			_, err := exec.LookPath(filepath.Join(dir, program))
			return err == nil
		}) {
			return program + " is not installed: run scripts/setup-slurm.sh"
		}
	}
	if output, err := isolated(append(userFlags(), "--net", "--uts", "--time"), "true").CombinedOutput(); err != nil {
		return fmt.Sprintf("this user cannot make namespaces (%v: %s): allow user namespaces, or run as root",
			err, strings.TrimSpace(string(output)))
	}
	return ""
}

// prepareNamespace sets up loopback, and names that resolve without DNS.
func prepareNamespace(t *testing.T) {
	t.Helper()
	if os.Getppid() != 1 {
		t.Fatalf("%s is set outside a test's namespace: unset it", insideVar)
	}
	// With 127.0.0.1 as the only address, getaddrinfo fails and slurmctld does not start.
	const script = `
		ip link set lo up
		ip addr add 127.0.0.2/8 dev lo
		hostname "$1"
		cd "$TMPDIR"
		printf '127.0.0.1 localhost %s\n127.0.0.2 %s\n' "$1" "$2" >hosts
		mount -n --bind hosts /etc/hosts
		sed 's/^hosts:.*/hosts: files/' /etc/nsswitch.conf >nsswitch.conf
		mount -n --bind nsswitch.conf /etc/nsswitch.conf`
	if output, err := exec.Command("sh", "-ec", script, "prepare", Primary, Backup).CombinedOutput(); err != nil {
		t.Fatalf("preparing the namespace: %v: %s", err, output)
	}
}

// AddHost makes a name resolve to loopback, in the test's own namespace.
func (c *Cluster) AddHost(name string) {
	c.t.Helper()
	hosts, err := os.OpenFile(filepath.Join(os.TempDir(), "hosts"), os.O_WRONLY|os.O_APPEND, 0)
	c.check(err)
	_, err = fmt.Fprintln(hosts, "127.0.0.1", name)
	c.check(errors.Join(err, hosts.Close()))
}
