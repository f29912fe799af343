package cli

import (
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func TestSimulateServesAConfig(t *testing.T) {
	s := parallelSite(t)
	s.editConfig("\nnodes =", "\nzones = ['us-central1-f']\nnodes =")
	trace := s.write("trace", "")
	simulator := s.start(withEnv(s.command("simulate", "--listen", "localhost:0", "--latency", "1ms", "--operation-time", "10ms",
		"--machine-type", "c2-standard-60", "--capacity", "0", "--capacity", "us-central1-f=1",
		"--on-boot", `echo "boot $VM_NAME $VM_ZONE $VM_IP $VM_ID" >>"$TRACE"`, "--on-death", `echo "death $VM_NAME" >>"$TRACE"`), "TRACE="+trace))
	s.editConfig(s.server.URL, simulator.awaitLog(`Simulating Compute Engine at (\S+) `))

	s.wantText(s.ok("slurm-conf"), "NodeName=n[1-20]", "CPUs=60")
	if report, _ := s.finish(1, s.command("check")); !strings.Contains(report, "1 error") || !strings.Contains(report, "Slurm") {
		t.Errorf("check should miss only Slurm:\n%s", report)
	}
	s.serve()
	s.ok("-resume", "n1")
	s.await("the boot command", func() bool { return s.read("trace") != "" })
	s.ok("-resume", "n2")
	s.await("a stockout", func() bool { return strings.Contains(s.ok("status"), "stockout") })
	simulator.stop(syscall.SIGINT, 0)
	if got := s.read("trace"); !regexp.MustCompile(`^boot n1 us-central1-f 127[.\d]+ \d+\ndeath n1\n$`).MatchString(got) {
		t.Errorf("the commands wrote %q", got)
	}
}

func TestSimulateRefusals(t *testing.T) {
	s := parallelSite(t)
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "127.0.0.1"} {
		s.fails(2, "not a loopback address", "simulate", "--listen", address)
	}
	s.fails(2, "there is no zone", "simulate", "--capacity", "us-central1-z=1")
	s.fails(2, "not a number of VMs", "simulate", "--capacity", "-1")
	s.fails(2, "negative", "simulate", "--latency", "-1s")
	s.fails(2, "no machine type", "simulate", "--machine-type", "n2-huge")
	s.fails(1, s.server.Listener.Addr().String(), "simulate") // the default address is the config's, which is taken
	s.editConfig("endpoint =", "# endpoint =")
	s.fails(2, `set endpoint = "http://127.0.0.1:8080" under [compute]`, "simulate")
}

func TestDemoStopsCleanly(t *testing.T) {
	s := parallelSite(t)
	must(t, os.Mkdir(s.path("tmp"), 0o755))
	demo := s.start(withEnv(s.command("demo"), "TMPDIR="+s.path("tmp")))
	demo.awaitLog("has booted")
	demo.stop(syscall.SIGINT, 1)
	s.wantText(demo.log(), "interrupted")
	if left, err := os.ReadDir(s.path("tmp")); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v (%v)", left, err)
	}
}
