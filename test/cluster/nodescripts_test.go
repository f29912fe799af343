package cluster

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// joined leaves what the startup script would on a node's VM, and returns the variable that leads there.
func (s *site) joined(node, settings string) string {
	dir := s.Path("vm-" + node)
	s.check(os.MkdirAll(dir, 0o700))
	s.WriteFile("vm-"+node+"/settings", fmt.Sprintf("node=%s console=%s/console PATH=%[2]s:$PATH\n%s\n", node, dir, settings))
	return "SLURM_GCPD_NODE_DIR=" + dir
}

func nodeScript(t *testing.T, name string) string {
	path, err := filepath.Abs("../../node/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// watchForNotice starts a node's watcher, and returns how to give the notice.
func (s *site) watchForNotice(t *testing.T, node string) (preempt func(), stop func()) {
	given := make(chan struct{})
	google := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("last_etag") == "before" {
			select {
			case <-given:
			case <-r.Context().Done():
			}
		}
		select {
		case <-given:
			_, _ = w.Write([]byte("TRUE"))
		default:
			w.Header().Set("ETag", "before")
			_, _ = w.Write([]byte("FALSE"))
		}
	}))
	watcher := s.Command(nodeScript(t, "preemption-watch"))
	watcher.Env = append(watcher.Env, s.joined(node, "signal=USR1 time_to_save=20"), "GCE_METADATA_HOST="+google.Listener.Addr().String())
	watcher.Stdout, watcher.Stderr = os.Stdout, os.Stderr
	s.check(watcher.Start())
	return func() { close(given) }, func() {
		_ = watcher.Process.Kill() // it may have ended
		_ = watcher.Wait()
		google.CloseClientConnections()
		google.Close()
	}
}

func TestNoticeLetsJobsSaveTheirWorkAndRequeuesThoseThatNeedIt(t *testing.T) {
	runSite(t, setup{config: keepIdleNodes + cpuNodes + "machine_type = 'n2-standard-16'\nprovisioning = 'spot'\nmin_nodes = 2"}, func(t *testing.T, s *site) {
		s.waitUp(node0, node1)
		// NAME ACTION runs until it is told to finish, and does that on the signal.
		script := s.WriteScript("job", `
[ "$2" = die ] || trap "touch saved-$1; $2" USR1
echo run >>runs-$1
until [ -e finish ]; do sleep 0.5; done`)
		submit := func(name, action string, options ...string) slurm.JobID {
			return s.Sbatch(append(options, "--job-name="+name, script, name, action)...)
		}
		runs := func(name string) int { return strings.Count(s.readFile("runs-"+name), "\n") }
		here := "--nodelist=" + node0
		jobs := map[string]slurm.JobID{
			"stays": submit("stays", "true", here), "fails": submit("fails", "exit 1", here), "dies": submit("dies", "die", here),
			"ends": submit("ends", "exit 0", here), "once": submit("once", "true", here, "--no-requeue"), "failsonce": submit("failsonce", "exit 1", here, "--no-requeue"),
			"array": submit("array", "true", "--array=1-2", "--hold"),
		}
		// The last task has the array's own id.
		array := jobs["array"].String()
		s.Must("scontrol", "update", "jobid="+array+"_1", "reqnodelist="+node1)
		s.Must("scontrol", "update", "jobid="+array+"_2", "reqnodelist="+node0)
		s.Must("scontrol", "release", array)
		srun := s.Command("srun", here, script, "srun", "true")
		s.check(srun.Start())
		for name := range jobs {
			s.WaitFor(name+" to run", func() bool { return runs(name) > 0 && runs("array") == 2 && runs("srun") == 1 })
		}

		old := s.cloud.waitVM(node0)
		preempt, stop := s.watchForNotice(t, node0)
		defer stop()
		preempt()
		s.WaitNode(node0, "drained", func(n slurm.Node) bool {
			return n.Has(slurm.Drain) && strings.HasPrefix(n.Reason, "slurm-gcpd: preempted:")
		})
		s.WaitJob(jobs["ends"], completed)
		s.WaitJob(jobs["failsonce"], "FAILED")
		for _, name := range []string{"fails", "dies", "stays"} {
			s.waitRequeue(jobs[name])
		}
		for _, name := range []string{"stays", "fails", "ends", "once", "failsonce", "array", "srun"} {
			if _, err := os.Stat(s.Path("saved-" + name)); err != nil {
				t.Errorf("%s was not signalled", name)
			}
		}
		s.WaitFor("the job that stays to be told", func() bool { return strings.Contains(s.jobField(jobs["once"], "admin_comment"), "has given notice") })
		for _, name := range []string{"fails", "stays"} {
			s.WaitFor("the hold to be lifted", func() bool {
				return regexp.MustCompile(`setting begin to \S+ for JobId=` + jobs[name].String() + `\b`).MatchString(s.readFile("slurmctld-primary.log"))
			})
		}
		s.cloud.wantRunning(old)

		s.WriteFile("finish", "")
		s.check(srun.Wait())
		s.WaitFor("the queue to empty", func() bool { return s.Must("squeue", "--noheader") == "" })
		for name, want := range map[string]int{"stays": 2, "fails": 2, "dies": 2, "array": 3, "ends": 1, "once": 1, "failsonce": 1, "srun": 1} {
			if got := runs(name); got != want {
				t.Errorf("%s ran %d times, want %d", name, got, want)
			}
		}
		s.cloud.wantCreated(2, node0)
		s.daemon.waitMetric(1, "preemptions_total")
	})
}

func TestHealthCheckHasABadVMReplacedAndSparesWhatIsOthers(t *testing.T) {
	runSite(t, setup{
		config:    keepIdleNodes + cpuNodes + "min_nodes = 2",
		slurmConf: "HealthCheckProgram=$DIR/health\nHealthCheckInterval=2\nNodeName=own NodeAddr=127.0.0.1 Port=16999\nPartitionName=own Nodes=own",
		prepare: func(s *site) {
			s.WriteScript("health", "SLURM_GCPD_NODE_DIR="+s.Path("vm-$SLURMD_NODENAME")+" "+nodeScript(s.t, "health-check")+"\necho run >>"+s.Path("checks-$SLURMD_NODENAME"))
		},
	}, func(t *testing.T, s *site) {
		const lost, reason = "checks=mounts mounts=(/nowhere)", "slurm-gcpd: unhealthy: /nowhere is not mounted"
		drained := func(n slurm.Node) bool { return n.Has(slurm.Drain) && n.Reason == reason }
		s.StartSlurmd("own")
		s.waitUp("own", node0, node1)
		s.update(node1, "state=drain", "reason=mine")
		s.joined("own", lost)
		s.joined(node1, lost)

		job := s.submitLongJob("--nodelist=" + node0)
		job.waitRun(1)
		old := s.cloud.waitVM(node0)
		s.joined(node0, lost)
		s.WaitNode(node0, "drained", drained)
		s.joined(node0, "checks=mounts mounts=(/)")
		s.WaitNode(node0, "in service again", func(n slurm.Node) bool { return !n.Has(slurm.Drain) })
		s.joined(node0, lost)
		s.WaitNode(node0, "drained again", drained)
		s.daemon.waitSyncs(2)
		s.wantText("status", s.daemon.must("explain", node0), "A health check has drained it")
		s.cloud.wantRunning(old)

		s.check(os.Remove(s.Path("vm-" + node0 + "/settings"))) // so the next VM is sound
		s.check(s.cloud.SetConsole(old.ID, s.readFile("vm-"+node0+"/console")))
		job.finish(1)
		s.WaitFor("a new VM", func() bool { return s.cloud.created(node0) == 2 })
		s.waitUp(node0)
		s.wantText("the evidence", s.daemon.must("explain", node0), "slurm-gcpd health check: /nowhere is not mounted")

		if own := s.Node("own"); own.Has(slurm.Drain) || s.readFile("vm-own/console") == "" {
			t.Errorf("the site's node is %s, or was never checked", own.State())
		}
		if theirs := s.Node(node1); theirs.Reason != "mine" || s.cloud.created(node1) != 1 {
			t.Errorf("the administrator's node has the reason %q, and has had %d VMs", theirs.Reason, s.cloud.created(node1))
		}
	})
}

func TestUnfitVMIsFailedAtOnceAndItsJobIsTold(t *testing.T) {
	runSite(t, setup{config: keepIdleNodes + cpuNodes}, func(t *testing.T, s *site) {
		s.cloud.brokenImage.Store(true)
		job := s.submitLongJob("--no-requeue", "--nodelist="+node0)
		vm := s.cloud.waitVM(node0)
		s.Must("env", s.joined(node0, ""), "bash", "-c", `. "$0" && load_settings && report_unfit "$1" "$2"`,
			nodeScript(t, "slurm.sh"), fmt.Sprint(vm.ID), "only 7 of 8 \"GPUs\"\nanswer")
		s.waitRequeue(job.id)
		s.wantText("the comment", s.jobField(job.id, "admin_comment"), "unfit: only 7 of 8 GPUs answer")
		s.Must("env", s.joined(node0, ""), "bash", "-c", `. "$0" && load_settings && forget_unfit`, nodeScript(t, "slurm.sh"))
		if shown := s.Must("scontrol", "show", "node", node0); strings.Contains(shown, "[/slurm-gcpd]") {
			t.Errorf("the report is still there:\n%s", shown)
		}
		s.cloud.brokenImage.Store(false)
		s.startNow(job.id)
		job.waitRun(1)
		job.finish(1)
	})
}
