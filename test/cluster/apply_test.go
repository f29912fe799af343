package cluster

import (
	"bufio"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

const secondNodeset = `
[nodeset.big]
instance_template = "compute"
max_nodes = 2

[partition.big]
nodesets = ["big"]
`

func ofType(machineType string) string { return fmt.Sprintf("machine_type = %q\n", machineType) }

// apply writes a config and applies it.
func (s *site) apply(config string, flags ...string) string {
	s.t.Helper()
	s.writeConfig(config)
	return s.daemon.must(append([]string{"apply", "--yes"}, flags...)...)
}

// files returns Slurm's.
func (s *site) files() map[string]string {
	paths, err := filepath.Glob(s.Path("*.conf"))
	s.check(err)
	files := map[string]string{}
	for _, path := range paths {
		files[path] = s.readFile(filepath.Base(path))
	}
	return files
}

func (s *site) wantFiles(want map[string]string) {
	s.t.Helper()
	if got := s.files(); !maps.Equal(got, want) {
		s.t.Errorf("the files are\n%v\nwant\n%v", got, want)
	}
}

// wantSettled checks that all agree, and that a further apply does nothing.
func (s *site) wantSettled() {
	s.t.Helper()
	s.systemd.takeChanges()
	started := s.readFile("slurmctld-primary.log")
	s.wantText("apply", s.daemon.must("apply"), "Nothing to do")
	if calls := s.systemd.takeChanges(); len(calls) > 0 || strings.Count(s.readFile("slurmctld-primary.log"), "econfigur") != strings.Count(started, "econfigur") {
		s.t.Errorf("an apply with nothing to do has reconfigured Slurm, or called %q", calls)
	}
	s.daemon.waitStatus("have no change pending", func(status control.Status) bool { return status.Pending == control.Pending{} })
	s.WaitFor("our reservations to go", func() bool { return !strings.Contains(s.Must("scontrol", "show", "reservation"), "slurm-gcpd") })
}

// wantRunning checks that the job has never been disturbed.
func (j longJob) wantRunning() {
	j.site.t.Helper()
	if state, restarts := j.site.jobField(j.id, "State"), j.site.jobField(j.id, "RestartCnt"); state != string(slurm.Running) || restarts != "0" {
		j.site.t.Fatalf("job %s is %s, after %s restarts", j.id, state, restarts)
	}
}

func (s *site) runLongJob(options ...string) longJob {
	s.t.Helper()
	job := s.submitLongJob(options...)
	job.waitRun(1)
	return job
}

func (s *site) wantCPUs(want int, nodes ...string) {
	s.t.Helper()
	for _, node := range nodes {
		if got := s.Node(node).CPUs; got != want {
			s.t.Errorf("%s has %d CPUs, want %d", node, got, want)
		}
	}
}

func TestApplyInstallsOnANewController(t *testing.T) {
	runSite(t, setup{config: cpuNodes, bare: true}, func(t *testing.T, s *site) {
		before := s.files()
		if _, err := s.daemon.try("apply"); err == nil || !strings.Contains(err.Error(), "nothing was changed") {
			t.Errorf("without an answer: %v", err)
		}
		s.wantFiles(before)

		s.wantText("apply", s.daemon.must("apply", "--yes"), "Include cloud.conf", "Applied.")
		if calls, want := s.systemd.takeChanges(), []string{"restart slurmctld", "enable --now slurm-gcpd"}; !slices.Equal(calls, want) {
			t.Errorf("systemctl got %q, want %q", calls, want)
		}
		s.wantSettled()
		s.Must("srun", "-N2", "true")
		s.waitInPool(node0, node1)
	})
}

func TestApplyAddsGrowsPlacesAndRemovesUnderAJob(t *testing.T) {
	const own = "NodeName=own NodeAddr=127.0.0.1\nPartitionName=both Nodes=own,big DefMemPerCPU=100"
	cpus := func(count int) string {
		return strings.Replace(cpuNodes, "= 3", fmt.Sprint("= ", count), 1) + ofType("c2-standard-4")
	}
	runSite(t, setup{config: cpus(3)}, func(t *testing.T, s *site) {
		job := s.runLongJob("--nodelist=" + node0)
		s.Configure(own, "Include cloud.conf") // which is not valid without the nodeset
		for _, config := range []string{cpus(3) + secondNodeset, cpus(5) + secondNodeset, cpus(5) + `placement.type = "compact"` + secondNodeset} {
			s.wantText("apply", s.apply(config), "Applied.")
			job.wantRunning()
			if restarted := slices.Contains(s.systemd.takeChanges(), "restart slurmctld"); restarted == s.Version.AtLeast(23, 11) {
				t.Errorf("on Slurm %s, whether it was restarted is %t", s.Version, restarted)
			}
		}
		s.wantText("topology", s.ourTopology(), "gcpd_root")
		other, added := s.submitLongJob("--partition=big", "--nodelist=hpc-big-0"), s.submitLongJob("--nodelist=hpc-cpu-4")
		other.waitRun(1)
		added.waitRun(1)
		waiting := s.Sbatch("--partition=big", "--begin=now+1hour", "--wrap=true")

		s.wantText("apply", s.apply(cpus(3)), "Applied what is safe now", "hpc-big-0,hpc-cpu-4", "partition big", "pending job ("+waiting.String()+")")
		for _, j := range []longJob{job, other, added} {
			j.wantRunning()
		}
		if _, err := s.Try("sbatch", "--partition=big", "--wrap=true"); err == nil || s.jobField(waiting, "State") != string(slurm.Pending) {
			t.Errorf("the partition that goes still takes jobs, or has lost one: %v", err)
		}
		other.finish(1)
		added.finish(1)
		s.WaitFor("the job to be moved", func() bool { // 24.11 refuses the first try with EAGAIN
			_, err := s.Try("scontrol", "update", "jobid="+waiting.String(), "partition=main")
			return err == nil
		})
		s.wantText("apply", s.daemon.must("apply", "--yes", "--wait"), "Applied.")
		job.wantRunning()
		s.wantSettled()
		if nodes := s.Must("sinfo", "--all", "--noheader", "--format=%N"); nodes != "hpc-cpu-[0-2],own" && nodes != "own,hpc-cpu-[0-2]" {
			t.Errorf("Slurm has %s", nodes)
		}
		s.WaitFor("the VMs of the nodes that have gone", func() bool { return len(s.cloud.VMs()) == 1 })
		job.finish(1)
	})
}

func TestApplyChangesAMachineTypeUnderAJob(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ from, to int }{"up": {2, 8}, "down": {8, 2}} {
		t.Run(name, func(t *testing.T) {
			from, to := fmt.Sprint("n2-standard-", c.from), fmt.Sprint("n2-standard-", c.to)
			runSite(t, setup{config: keepIdleNodes + cpuNodes + ofType(from)}, func(t *testing.T, s *site) {
				job := s.runLongJob("--nodelist=" + node0)
				s.powerUp(node1)
				s.wantText("apply", s.apply(keepIdleNodes+cpuNodes+ofType(to)), "Applied what is safe now", "1 job ("+job.id.String()+")")
				job.wantRunning()
				s.wantCPUs(c.from, node0)
				s.wantCPUs(c.to, node1, node2)
				s.WaitFor("the idle node's old VM to go", func() bool { // a rollout may try the new type on it
					vm, exists := s.cloud.FindVM(node1)
					return !exists || vm.MachineType == to
				})
				s.WaitFor("the status to name the one node", func() bool { return strings.Contains(s.daemon.must("status"), "change_pending "+node0) })
				s.daemon.waitMetric(1, "change_pending", `step="jobs"`)
				s.wantText("explain", s.daemon.must("explain", node0), "Its definition in Slurm is changing")
				s.wantText("apply", s.daemon.must("apply"), "Nothing more is safe now")

				next := s.submitLongJob("--nodelist=" + node0)
				s.runLongJob("--nodelist=" + node2).finish(1)
				job.finish(1)
				s.WaitFor("the old VM to go", func() bool { _, exists := s.cloud.FindVM(node0); return !exists })
				s.cloud.wantCreated(1, node0)
				s.wantText("apply", s.daemon.must("apply", "--yes"), "Applied.")
				next.waitRun(1)
				if s.wantCPUs(c.to, node0); s.cloud.waitVM(node0).MachineType != to || s.daemon.nodeset("cpu").Breaker {
					t.Errorf("%s is %+v", node0, s.cloud.waitVM(node0))
				}
				s.wantSettled()
			})
		})
	}
}

func TestApplyWaitsOrForces(t *testing.T) {
	runSite(t, setup{config: cpuNodes}, func(_ *testing.T, s *site) {
		job, bystander := s.runLongJob("--nodelist="+node2), s.runLongJob("--nodelist="+node0)
		s.writeConfig(strings.Replace(cpuNodes, "= 3", "= 2", 1))
		var output string
		var err error
		var waiting sync.WaitGroup
		waiting.Go(func() { output, err = s.daemon.try("apply", "--yes", "--wait") })
		s.daemon.waitStatus("wait for the job", func(status control.Status) bool { return status.Pending.Jobs && !status.Pending.Reload })
		job.wantRunning()
		job.finish(1)
		waiting.Wait()
		s.check(err)
		s.wantText("apply", output, "Applied.")

		doomed := s.runLongJob("--nodelist=" + node1)
		s.wantText("apply", s.apply(strings.Replace(cpuNodes, "= 3", "= 1", 1), "--force"), "cancel 1 job: "+doomed.id.String(), "Applied.")
		s.WaitJob(doomed.id, "CANCELLED")
		bystander.wantRunning()
		s.wantSettled()
	})
}

func TestDroppedPartitionEndsNoJobThatHasNamedIt(t *testing.T) {
	const spare = "[partition.spare]\nnodesets = ['cpu']\n"
	runSite(t, setup{config: cpuNodes + spare}, func(t *testing.T, s *site) {
		s.Must("scontrol", "update", "partitionname=spare", "state=down")
		running := s.runLongJob("--partition=spare,main")
		held := s.submitLongJob("--partition=spare,main", "--hold")
		s.wantText("apply", s.apply(cpuNodes), "- delete partition.spare", "Applied.")
		s.StopController(slurmtest.Primary)
		s.StartController(slurmtest.Primary)
		running.wantRunning()
		_, _ = s.Try("scontrol", "release", held.id.String()) // it complains of any closed partition, and releases the job
		held.waitRun(1)
		if _, err := s.Try("sbatch", "--partition=spare", "--wrap=true"); err == nil {
			t.Error("the partition still takes jobs")
		}
		s.wantSettled()
	})
}

func TestApplyKeepsWhatAnAdministratorHasSetInSlurm(t *testing.T) {
	runSite(t, setup{config: cpuNodes + secondNodeset}, func(_ *testing.T, s *site) {
		s.Must("scontrol", "update", "partitionname=main", "state=down")
		s.Must("scontrol", "create", "reservation=course", "starttime=now+1day", "duration=60", "users=root", "nodes=hpc-big-[0-1]")
		s.wantText("apply", s.apply(cpuNodes), "set partition main DOWN again", "reservation course has only nodes that go")
		s.wantText("the partition", s.Must("scontrol", "show", "partition", "main"), "State=DOWN")
		s.wantText("the reservations", s.Must("scontrol", "show", "reservation"), "ReservationName=course")
		s.Must("scontrol", "delete", "reservation=course")
		s.wantText("apply", s.daemon.must("apply", "--yes"), "Applied.")
		s.wantSettled()
	})
}

func TestForceCancelsNothingForAChangeThatIsRefused(t *testing.T) {
	runSite(t, setup{config: cpuNodes, slurmConf: ownMachine}, func(t *testing.T, s *site) {
		s.StartStaleSlurmd("own")
		jobs := []longJob{s.runLongJob("--partition=own", "--mem=1"), s.runLongJob("--nodelist=" + node2)}
		s.Configure("Include cloud.conf")
		s.writeConfig(strings.Replace(cpuNodes, "= 3", "= 2", 1))
		if _, err := s.daemon.try("apply", "--yes", "--force"); err == nil || !strings.Contains(err.Error(), "no longer defines own") {
			t.Errorf("got %v", err)
		}
		for _, job := range jobs {
			job.wantRunning()
		}
	})
}

func TestFailedApplyWithEditsOfTheSitesOwn(t *testing.T) {
	runSite(t, setup{config: cpuNodes}, func(t *testing.T, s *site) {
		fails := func(want string) {
			t.Helper()
			if _, err := s.daemon.try("apply", "--yes"); err == nil || !strings.Contains(err.Error(), want) {
				t.Fatalf("want an error with %q, got %v", want, err)
			}
		}
		const mine = "PartitionName=mine Nodes=big" // which is not valid with the old files
		s.Configure(mine, "Include cloud.conf")
		s.writeConfig(cpuNodes + secondNodeset)
		s.daemon.stop()
		s.systemd.failOnce("enable --now slurm-gcpd")
		fails("Slurm keeps the new files")
		s.wantText("the partitions", s.Must("sinfo"), "mine")
		s.wantText("apply", s.daemon.must("apply", "--yes"), "Applied.")

		s.Configure(mine+" TRESBillingWeights=gres/none=1", "Include cloud.conf") // which no trial can judge
		fails("Look at the edits of " + s.Conf)
		s.Configure(mine, "Include cloud.conf")
		s.daemon.must("apply", "--yes")
		s.wantSettled()
	})
}

func TestApplyRefusesWhatSlurmWouldNotSurvive(t *testing.T) {
	const own = "NodeName=own NodeAddr=127.0.0.1 CPUs=2\nPartitionName=own Nodes=own"
	runSite(t, setup{config: cpuNodes, slurmConf: own}, func(t *testing.T, s *site) {
		s.StartStaleSlurmd("own")
		job := s.runLongJob("--partition=own", "--mem=1")
		for want, c := range map[string]struct{ config, site string }{
			"Nonsense":                {cpuNodes + "node_conf.Nonsense = 1", own},
			"slurm.conf:17":           {cpuNodes, "Typo=1\n" + own},
			"nowhere":                 {cpuNodes + secondNodeset, own + "\nPartitionName=x Nodes=nowhere"},
			"no longer defines own":   {cpuNodes + secondNodeset, "PartitionName=own Nodes=cpu"},
			"changes the cores of ow": {cpuNodes, strings.Replace(own, "CPUs=2", "CPUs=4", 1)},
			`names "sched/backfil"`:   {cpuNodes, own + "\nSchedulerType=sched/backfil"},
			"gone.conf is missing":    {cpuNodes, own + "\nInclude gone.conf"},
		} {
			s.writeConfig(c.config)
			s.Configure(c.site, "Include cloud.conf")
			before := s.files()
			if _, err := s.daemon.try("apply", "--yes"); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("want an error about %q, got %v", want, err)
			}
			s.wantFiles(before)
		}
		s.writeConfig(cpuNodes)
		s.Configure(own, "Include cloud.conf")
		if calls := s.systemd.takeChanges(); len(calls) > 0 {
			t.Errorf("systemctl got %q", calls)
		}
		job.wantRunning()
		s.wantSettled()
	})
}

func TestApplyPutsTheOldFilesBack(t *testing.T) {
	runSite(t, setup{config: cpuNodes}, func(t *testing.T, s *site) {
		job, before := s.runLongJob("--nodelist="+node0), s.files()
		fails := func(config string) {
			t.Helper()
			s.writeConfig(config)
			if _, err := s.daemon.try("apply", "--yes"); err == nil || !strings.Contains(err.Error(), "The old files are back, and slurmctld is running") {
				t.Fatalf("got %v", err)
			}
			s.wantFiles(before)
			job.wantRunning()
			s.wantCPUs(2, node0, node1)
		}
		edited := cpuNodes + ofType("c2-standard-4") + `placement.type = "compact"` + secondNodeset
		// Only a slurmctld with its accounting would know, and this one has none.
		fails(edited + "partition_conf.TRESBillingWeights = 'gres/none=1'")

		s.daemon.stop()
		s.systemd.failOnce("enable --now slurm-gcpd")
		fails(edited)
		s.wantText("apply", s.daemon.must("apply", "--yes"), "Applied what is safe now")
		job.wantRunning()
	})
}

func TestApplyCanBeKilledAtEachStep(t *testing.T) {
	runSite(t, setup{config: cpuNodes}, func(t *testing.T, s *site) {
		job := s.runLongJob("--nodelist=" + node0)
		for i, step := range []string{"trying", "writing", "slurmctld", "slurmctld", "reloading", "checking"} {
			config := strings.Replace(cpuNodes, "= 3", fmt.Sprint("= ", 4+i), 1) + fmt.Sprintf("node_conf.RealMemory = %d", 7000-i)
			s.writeConfig(config)
			cmd := s.Command(os.Getenv(binaryVar), "--config", s.daemon.config, "apply", "--yes")
			progress, err := cmd.StderrPipe()
			s.check(err)
			s.check(cmd.Start())
			reached := false
			for lines := bufio.NewScanner(progress); !reached && lines.Scan(); {
				reached = strings.Contains(lines.Text(), step) && (step == "trying" || !strings.Contains(lines.Text(), "test slurmctld"))
			}
			if i == 3 {
				time.Sleep(100 * time.Millisecond) // so that the call has left
			}
			if s.check(cmd.Process.Kill()); !reached {
				t.Fatalf("apply never came to %s: %v", step, cmd.Wait())
			}
			_ = cmd.Wait()
			s.WaitFor("slurmctld to answer", func() bool { _, err := s.Try("squeue"); return err == nil })
			job.wantRunning()

			s.daemon.must("apply", "--yes")
			if node := s.Node(fmt.Sprint("hpc-cpu-", 3+i)); node.RealMemory != 7000-i || s.daemon.nodeset("cpu").Nodes[control.Off] != 3+i {
				t.Fatalf("after a kill at %s: %+v, %+v", step, node, s.daemon.nodeset("cpu"))
			}
		}
		job.finish(1)
		s.daemon.must("apply", "--yes", "--wait")
		s.wantSettled()
	})
}

func TestTwoAppliesAtOnceDoNotMix(t *testing.T) {
	runSite(t, setup{config: cpuNodes}, func(t *testing.T, s *site) {
		s.writeConfig(cpuNodes + secondNodeset)
		outputs, errs := make([]string, 2), make([]error, 2)
		var runs sync.WaitGroup
		for i := range outputs {
			runs.Go(func() { outputs[i], errs[i] = s.daemon.try("apply", "--yes", "--json") })
		}
		runs.Wait()
		if writers := strings.Count(outputs[0]+outputs[1], `"writing `); errs[0] != nil || errs[1] != nil || writers != 1 {
			t.Errorf("%d have written: %v, %q", writers, errs, outputs)
		}
		s.wantSettled()
	})
}

// The real slurmctld is not running, so whatever reaches the node's port or runs a program is the trial.
func TestTrialReachesNothingAndRunsNothing(t *testing.T) {
	own := "NodeName=own NodeAddr=127.0.0.1\nNodeName=named\nPartitionName=own Nodes=own,named\nSlurmctldLogFile=$DIR/touched\nJobCompType=jobcomp/filetxt\nJobCompLoc=$DIR/touched\n"
	for _, key := range []string{"SlurmctldPrimaryOnProg", "SlurmctldPrimaryOffProg", "PrologSlurmctld", "HealthCheckProgram"} {
		own += key + "=$DIR/touch\n"
	}
	runSite(t, setup{config: cpuNodes + "min_nodes = 1", slurmConf: own, bare: true}, func(t *testing.T, s *site) {
		s.WriteScript("touch", "touch "+s.Path("touched"))
		var reached []net.Listener
		for _, port := range []string{"6818", "17001"} {
			listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:"+port)
			s.check(err)
			reached = append(reached, listener)
		}
		s.systemd.refuseAll()
		if _, err := s.daemon.try("apply", "--yes"); err == nil || !strings.Contains(err.Error(), "systemctl restart slurmctld") {
			t.Fatalf("the trial did not pass: %v", err)
		}
		for _, listener := range reached {
			s.check(listener.(*net.TCPListener).SetDeadline(time.Now().Add(100 * time.Millisecond)))
			if conn, err := listener.Accept(); err == nil {
				t.Errorf("%s was reached from %s", listener.Addr(), conn.RemoteAddr())
			}
		}
		state, err := os.ReadDir(s.Path("state"))
		s.check(err)
		for _, name := range []string{"touched", "slurmctld.pid", "cloud.conf", "primary.state"} {
			if _, err := os.Stat(s.Path(name)); err == nil || len(state) > 0 {
				t.Errorf("%s exists, or the state directory has %v", name, state)
			}
		}
	})
}

func TestApplyWithABackupController(t *testing.T) {
	runSite(t, setup{config: cpuNodes, backup: true}, func(t *testing.T, s *site) {
		s.writeConfig(cpuNodes + secondNodeset)
		if _, err := s.backup.try("apply", "--yes"); err == nil || !strings.Contains(err.Error(), "on primary is in charge; run this there") {
			t.Errorf("on the backup: %v", err)
		}
		s.wantText("apply", s.daemon.must("apply", "--yes"), slurmtest.Backup+" needs the same "+s.Path("cloud.conf"), slurmtest.Backup+" needs the same config")
	})
}

// The steps of the first release, with a job that is submitted between any two.
func TestStepsByHandEndNoJobAndBuyNoWrongVM(t *testing.T) {
	runSite(t, setup{config: keepIdleNodes + cpuNodes + secondNodeset, slurmConf: "PartitionName=mine Nodes=big"}, func(t *testing.T, s *site) {
		jobs := []longJob{s.runLongJob("--nodelist=" + node0), s.runLongJob("--partition=mine", "--nodelist=hpc-big-1")}
		s.writeConfig(keepIdleNodes + cpuNodes + ofType("n2-standard-8"))
		s.daemon.waitStatus("see the edit", func(status control.Status) bool { return status.Pending.Reload })
		s.wantText("plan", s.daemon.must("plan"), "needs a reload", "waits for 2 jobs")
		_, page := s.daemon.get("/")
		s.wantText("the page", page, "change_pending")

		s.daemon.must("slurm-conf", "--out", s.Dir)
		early := s.submitLongJob("--nodelist=" + node1)
		s.daemon.waitSyncs(5)
		s.daemon.waitMetric(1, "change_pending", `step="slurmctld"`)
		if s.Version.AtLeast(23, 11) {
			s.Must("scontrol", "reconfigure")
		} else {
			s.StopController(slurmtest.Primary)
			s.StartController(slurmtest.Primary)
		}
		s.update(node2, "state=power_up")
		s.daemon.waitStatus("hold the resume back", func(status control.Status) bool {
			return !status.Pending.Slurmctld && status.Nodesets[1].Nodes[control.Creating] == 1
		})
		s.daemon.waitSyncs(5)
		s.cloud.wantCreated(0, node1, node2)

		s.daemon.must("reload")
		early.waitRun(1)
		for _, node := range []string{node1, node2} {
			if vm := s.cloud.waitVM(node); vm.MachineType != "n2-standard-8" {
				t.Errorf("%s got a %s", node, vm.MachineType)
			}
		}
		for _, job := range append(jobs, early) {
			job.wantRunning()
		}

		s.StopController(slurmtest.Primary)
		kept := s.readFile("cloud.conf")
		s.wantText("slurm-conf", s.daemon.must("slurm-conf", "--out", s.Dir, "--json"), "could not see which nodes are busy")
		if s.readFile("cloud.conf") != kept {
			t.Errorf("without slurmctld, cloud.conf has become\n%s", s.readFile("cloud.conf"))
		}
	})
}
