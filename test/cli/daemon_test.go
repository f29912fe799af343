package cli

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

func TestExitStatus(t *testing.T) {
	s := parallelSite(t)
	s.wantText(s.ok("--help"), "serve", "demo", "simulate")
	s.wantText(s.ok("help", "serve"), "SIGHUP")
	s.wantText(s.ok("completion", "bash"), "slurm-gcpd")
	s.wantText(s.ok("version"), "slurm-gcpd")
	for _, args := range [][]string{
		{"serv"}, {"serve", "now"}, {"status", "--jsno"}, {"explain"}, {"reset"}, {"hold", "n["}, {"demo", "x"},
		{"-resume"}, {"-suspend", ""}, {"resume", "n[2-1]"}, {"help", "serv"}, {"completion", "csh"},
	} {
		s.fails(2, "--help", args...)
	}
	for _, args := range [][]string{{"status"}, {"status", "--json"}, {"reload"}, {"explain", "n1"}} {
		s.fails(1, "no daemon answers at "+s.path("run/sock"), args...)
	}
	s.fails(1, s.path("missing.toml"), "serve", "--config", s.path("missing.toml"))
	s.editConfig("instance_template", "instance_templat")
	s.fails(1, `did you mean "instance_template"`, "serve")
	s.wantWaiting()
}

func TestSystemdNotifications(t *testing.T) {
	s := parallelSite(t)
	socket, err := net.ListenPacket("unixgram", s.path("notify"))
	must(t, err)
	defer func() { _ = socket.Close() }()
	must(t, socket.SetDeadline(time.Now().Add(patience)))
	next := func(prefix string) string {
		t.Helper()
		for buffer := make([]byte, 4096); ; {
			n, _, err := socket.ReadFrom(buffer)
			must(t, err)
			if message := string(buffer[:n]); strings.HasPrefix(message, prefix) {
				return message
			} else if !strings.HasPrefix(message, "WATCHDOG=1") {
				t.Fatalf("got %q, want %s", message, prefix)
			}
		}
	}
	p := s.start(withEnv(s.command("serve"), "NOTIFY_SOCKET="+s.path("notify"), "WATCHDOG_USEC=300000"))
	next("READY=1")
	s.ok("status")
	s.wantText(next("WATCHDOG=1"), "STATUS=")
	p.signal(syscall.SIGHUP)
	s.wantText(next("RELOADING=1"), "MONOTONIC_USEC=")
	next("READY=1")
	s.wantText(p.log(), "config reloaded")
	p.signal(syscall.SIGTERM)
	next("STOPPING=1")
}

func TestSecondDaemonIsRefused(t *testing.T) {
	s := parallelSite(t)
	d := s.serve()
	s.fails(1, "already running on "+s.path("var/state"), "serve")
	s.editConfig("var/state", "var/other")
	s.fails(1, "another daemon listens", "serve")
	s.ok("status")
	s.editConfig("run/sock", "run/other")
	s.editConfig("127.0.0.1:0", d.address)
	s.fails(1, "change daemon.listen", "serve")
}

func TestStoppingLeavesVMs(t *testing.T) {
	for signal, status := range map[syscall.Signal]int{syscall.SIGTERM: 0, syscall.SIGINT: 0, syscall.SIGKILL: -1} {
		t.Run(signal.String(), func(t *testing.T) {
			s := parallelSite(t)
			d := s.serve()
			s.ok("-resume", "n[1-2]")
			s.awaitVMs("n1", "n2")
			d.stop(signal, status)

			s.serve()
			s.ok("-resume", "n3")
			s.awaitVMs("n3")
			s.wantText(s.ok("explain", "n1"), "Slurm called the hook")
			if vms, deletes := len(s.cloud.VMs()), s.cloud.Counts()["instances.delete"]; vms != 3 || deletes > 0 {
				t.Errorf("%d VMs after %d deletes", vms, deletes)
			}
		})
	}
}

func TestRequestThatWaitedNeedsSlurm(t *testing.T) {
	s := parallelSite(t)
	s.ok("-resume", "n1")
	s.serve()
	s.ok("-resume", "n2")
	s.awaitVMs("n2")
	s.wantText(s.ok("explain", "n1"), "Slurm called the hook")
	if _, exists := s.cloud.FindVM("n1"); exists {
		t.Error("a request from before the start was served unchecked")
	}
}

func TestOtherUsersMayOnlyLook(t *testing.T) {
	s := parallelSite(t)
	stranger := s.asNobody()
	const secret = "token=swordfish"
	state, err := store.Open(s.path("var/state"))
	must(t, err)
	must(t, state.Commit(store.State{}, []store.Event{{Nodes: "n1", Message: "never registered", Console: secret}}))
	must(t, state.Close())
	s.serve()

	for _, args := range [][]string{{"reload"}, {"hold", "n1"}, {"release", "n1"}, {"reset", "n"}, {"-resume", "n1"}, {"-suspend", "n1"}} {
		stranger.fails(1, "only root and the daemon's own user", args...)
	}
	s.wantText(stranger.ok("status"), "Cluster hpc")
	s.wantText(s.ok("explain", "n1"), secret)
	if text := stranger.ok("explain", "n1", "--json"); strings.Contains(text, secret) || !strings.Contains(text, "never registered") {
		t.Errorf("another user sees:\n%s", text)
	}
}

func TestSaysWhatIsDown(t *testing.T) {
	for name, test := range map[string]struct {
		problem string
		arrange func(site)
	}{
		"Slurm absent": {"slurm_unreadable", func(site) {}},
		"cloud gone":   {"cloud_unreadable", func(s site) { s.server.Close() }},
		"cloud failing": {"cloud_unreadable", func(s site) {
			s.cloud.SetFaults(func(gcesim.Request) gcesim.Fault { return gcesim.Fault{Status: http.StatusServiceUnavailable} })
		}},
		"no credentials": {"credentials_rejected", func(s site) { s.cloud.SetToken("wanted") }},
	} {
		t.Run(name, func(t *testing.T) {
			s := parallelSite(t)
			test.arrange(s)
			d := s.serve()
			d.get("/readyz", http.StatusServiceUnavailable)
			s.awaitProblem(test.problem)
			s.wantText(s.ok("status"), "PROBLEM "+test.problem, "Next: ")
			s.wantText(d.get("/healthz", http.StatusOK), "ok")
			s.wantText(d.get("/readyz", http.StatusServiceUnavailable), test.problem)
			s.wantText(d.get("/metrics", http.StatusOK), fmt.Sprintf(`slurm_gcpd_problems{problem=%q} 1`, test.problem))
			s.wantText(d.log(), test.problem)
			d.stop(syscall.SIGTERM, 0)
		})
	}
}

func TestFixedMetrics(t *testing.T) {
	s := parallelSite(t)
	d := s.serve()
	awaitSeries := func(series ...string) {
		t.Helper()
		for _, line := range series {
			s.await(line, func() bool { return strings.Contains(d.get("/metrics", http.StatusOK), "\nslurm_gcpd_"+line+"\n") })
		}
	}
	awaitSeries(`nodes{nodeset="n",state="off"} 20`, `node_resumes_total{nodeset="n",result="ok"} 0`, `node_suspends_total{nodeset="n",result="ok"} 0`)
	s.ok("-resume", "n[1-3]")
	awaitSeries(`nodes{nodeset="n",state="booting"} 3`, `node_resumes_total{nodeset="n",result="ok"} 3`,
		`resume_duration_seconds_count{nodeset="n",phase="create"} 3`, `compute_requests_total{code="200",method="regionInstances.bulkInsert"} 1`)
	s.powerDown("n1", "n2", "n3")
	s.ok("-suspend", "n[1-3]")
	awaitSeries(`node_suspends_total{nodeset="n",result="ok"} 3`, `compute_requests_total{code="200",method="instances.delete"} 3`)
	if page := d.get("/metrics", http.StatusOK); strings.Contains(page, `"n1"`) {
		t.Errorf("a label holds a node:\n%s", page)
	}
}

func TestReload(t *testing.T) {
	s := parallelSite(t)
	d := s.serve()
	s.editConfig(`"n[1-20]"`, `"n[1-30]`)
	s.fails(1, "config.toml:20", "reload")
	s.wantText(s.awaitProblem("reload_failed"), "config.toml:20")
	s.wantText(d.get("/metrics", http.StatusOK), "slurm_gcpd_config_last_reload_successful 0")
	s.ok("-resume", "n1")
	s.awaitVMs("n1")

	s.editConfig(`"n[1-30]`, `"n[1-30]"`)
	s.wantText(s.ok("reload"), "Reloaded")
	s.awaitResolved("reload_failed")
	s.ok("-resume", "n30")
	s.awaitVMs("n30")

	s.editConfig(`"hpc"`, `"other"`)
	d.signal(syscall.SIGHUP)
	s.wantText(s.awaitProblem("reload_failed"), "cannot change cluster")
	s.wantText(s.ok("status"), "Cluster hpc")
}

func TestBadInboxFile(t *testing.T) {
	s := parallelSite(t)
	s.write("var/state/inbox/0-junk", "\x00junk")
	s.write("var/state/inbox/1-list", `{"version":1,"kind":"resume","nodes":"n["}`+"\n")
	s.serve()
	s.wantText(s.awaitProblem("inbox_file_rejected"), "inbox-rejected/0-junk", "inbox-rejected/1-list")
	s.ok("-resume", "n1")
	s.awaitVMs("n1")
	s.await("an empty inbox", func() bool {
		left, err := os.ReadDir(s.path("var/state/inbox"))
		return err == nil && !slices.ContainsFunc(left, func(e os.DirEntry) bool { return e.Type().IsRegular() })
	})
}
