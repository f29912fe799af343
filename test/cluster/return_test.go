package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

func TestSlurmAnswersWhileNodesFail(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 100} {
		t.Run(fmt.Sprint(6*size, " nodes"), func(t *testing.T) {
			runSite(t, setup{
				config: strings.Replace(cpuNodes, "max_nodes = 3", fmt.Sprint("max_nodes = ", 6*size), 1),
				// A slurmd on the controller, at the port that every node has.
				slurmConf: "NodeName=own NodeAddr=127.0.0.1\nPartitionName=own Nodes=own\nSlurmdDebug=debug2", onePort: true,
			}, func(t *testing.T, s *site) {
				s.StartSlurmd("own")
				s.waitUp("own")
				s.cloud.setStock("", 0)
				s.daemon.stop()
				var jobs []slurm.JobID
				for range 6 {
					jobs = append(jobs, s.Sbatch(fmt.Sprint("-N", size), "--exclusive", "--wrap=true"))
				}
				s.WaitNode(fmt.Sprint("hpc-cpu-", 6*size-1), "booting", isBooting)
				s.daemon.start()
				for _, job := range jobs {
					s.waitRequeue(job)
				}
				s.WaitFor("all nodes to be back", func() bool {
					return s.Must("sinfo", "-h", "-p", "main", "-O", "NodeAIOT:30") == fmt.Sprintf("0/%d/0/%[1]d", 6*size)
				})
				s.waitInPool(node0)
				s.wantNoLookUps()
				if log := s.readFile("slurmd-own.log"); !strings.Contains(log, "debug2") || strings.Contains(log, "TERMINATE_JOB") {
					t.Errorf("the controller's slurmd was sent what was meant for a cloud node, or logs too little to tell:\n%s", log)
				}
			})
		})
	}
}

func TestCancelAndReconfigureLookUpNoBootingNode(t *testing.T) {
	runSite(t, setup{config: "daemon.sync_interval = '10m'\n" + cpuNodes}, func(_ *testing.T, s *site) {
		s.cloud.holdBack(node0)
		job := s.Sbatch("--nodelist="+node0, "--wrap=true")
		s.WaitNode(node0, "booting, with an address", func(n slurm.Node) bool { return isBooting(n) && n.Addr != node0 })
		s.Must("scontrol", "reconfigure")
		s.Must("scancel", job.String())
		s.WaitJob(job, "CANCELLED")
		s.wantNoLookUps()
	})
}

func TestReturnedNodeHasTheStandInAddressBeforeAnySync(t *testing.T) {
	runSite(t, setup{config: "daemon.sync_interval = '10m'\n" + cpuNodes}, func(_ *testing.T, s *site) {
		s.powerUp(node0)
		s.update(node0, "state=power_down")
		s.waitInPool(node0)
		s.WaitNode(node0, "given the stand-in address", func(n slurm.Node) bool { return slurm.IsNowhere(n.Addr) })
		s.daemon.kill()
		job := s.Sbatch("--nodelist="+node0, "--wrap=true")
		s.WaitNode(node0, "booting", isBooting)
		s.Must("scancel", job.String())
		s.WaitJob(job, "CANCELLED")
		s.wantNoLookUps()
	})
}

func TestNoNodeIsLookedUpWhileTheDaemonIsDown(t *testing.T) {
	runSite(t, setup{config: cpuNodes}, func(_ *testing.T, s *site) {
		s.daemon.waitSyncs(2)
		s.daemon.stop()
		job := s.Sbatch("--nodelist="+node0, "--wrap=true")
		s.WaitNode(node0, "booting", isBooting)
		s.Must("scontrol", "reconfigure")
		s.Must("scancel", job.String())
		s.WaitJob(job, "CANCELLED")
		s.Must("sinfo")
		s.wantNoLookUps()
	})
}

func TestFailedNodeComesBackWithCloudDNS(t *testing.T) {
	runSite(t, setup{config: cpuNodes, slurmConf: "SlurmctldParameters=cloud_dns"}, func(_ *testing.T, s *site) {
		s.cloud.setStock("", 0)
		job := s.submitLongJob("--nodelist=" + node0)
		s.waitRequeue(job.id)
		s.waitInPool(node0)
		s.wantNoLookUps()

		s.AddHost(node0)
		s.cloud.setStock("", 3)
		s.startNow(job.id)
		job.finish(1)
	})
}

func TestReturnedNodesOutlastAReconfigureAndARestart(t *testing.T) {
	runSite(t, setup{config: cpuNodes}, func(_ *testing.T, s *site) {
		s.cloud.setStock("", 0)
		_, _ = s.Try("srun", "--nodelist="+node0, "true") // it fails
		s.waitInPool(node0)
		s.cloud.setStock("", 3)

		// This is how the first release returned a node.
		s.daemon.stop()
		s.update(node1, "state=down", "reason="+stockoutReason+"none")
		s.update(node1, "state=resume")
		s.Must("scontrol", "reconfigure")
		s.StopController(slurmtest.Primary)
		s.StartController(slurmtest.Primary)
		s.daemon.start()
		s.submitLongJob("-N3").finish(1)
	})
}

// missTheTimeout has Slurm give up a node whose VM runs, while the daemon is away. When that
// has returned, the VM's delete is held back.
func (s *site) missTheTimeout(node string) *gate {
	s.t.Helper()
	s.cloud.brokenImage.Store(true)
	s.update(node, "state=power_up")
	s.cloud.waitVM(node)
	s.daemon.stop()
	s.cloud.brokenImage.Store(false)
	s.WaitNode(node, "timed out", func(n slurm.Node) bool { return n.Base == slurm.Down })
	return s.cloud.holdBack(node)
}

const shortBoots = "slurm.resume_timeout = '20s'\n"

func TestLateRegistrationLeavesNoNodeDown(t *testing.T) {
	runSite(t, setup{config: shortBoots + cpuNodes}, func(_ *testing.T, s *site) {
		deletion := s.missTheTimeout(node0)
		s.StartSlurmd(node0)
		s.WaitNode(node0, "registered", func(n slurm.Node) bool { return !n.Has(slurm.PoweredDown) })
		deletion.open()
		s.daemon.start()
		s.waitInPool(node0)
		s.submitLongJob("--nodelist=" + node0).finish(1)
	})
}

func TestNodeThatItsScriptsDrainComesBack(t *testing.T) {
	t.Parallel()
	for _, script := range []string{"Prolog", "Epilog"} {
		t.Run(script, func(t *testing.T) {
			runSite(t, setup{
				config: keepIdleNodes + cpuNodes, slurmConf: script + "=$DIR/check",
				prepare: func(s *site) { s.WriteScript("check", "[ -e "+s.Path("fixed")+" ]") },
			}, func(_ *testing.T, s *site) {
				s.update(node2, "state=drain", "reason="+script+" error on this rack, do not use")
				for _, nodes := range []string{node0 + "," + node1, node0} {
					s.Sbatch("--nodelist="+nodes, "--wrap=srun true")
					s.cloud.waitVM(node0)
					s.waitInPool(node0)
					s.Must("scancel", "--me")
				}
				s.WaitFor("the losses to be counted", func() bool { return s.daemon.metric("node_losses_total", `reason="drained_by_slurm"`) >= 2 })
				s.WriteFile("fixed", "")
				s.submitLongJob("--nodelist=" + node0).finish(1)
				s.wantLasting(node2, "drained", func(n slurm.Node) bool { return n.Has(slurm.Drain) })
			})
		})
	}
}

func TestJobBesideASoldOutNodesetStopsBuying(t *testing.T) {
	t.Parallel()
	const config = keepIdleNodes + `
		partition.main = { nodesets = ["cpu", "big"], default = true }
		partition.big = { nodesets = ["big"] }
		nodeset.cpu = { instance_template = "compute", max_nodes = 1 }
		nodeset.big = { instance_template = "compute", max_nodes = 1, machine_type = "n2-standard-8" }`
	const scarce = "hpc-big-0"
	for name, options := range map[string][]string{
		"plain":            {"-N2"},
		"in a reservation": {"-N2", "--reservation=site"},
		"heterogeneous":    {"--nodelist=" + node0, ":", "--partition=big"},
	} {
		t.Run(name, func(t *testing.T) {
			runSite(t, setup{config: config}, func(t *testing.T, s *site) {
				if slices.Contains(options, "--reservation=site") {
					s.reserve("nodes=ALL")
				}
				s.cloud.setStock("n2-standard-8", 0)
				job := s.Sbatch(append(options, "--wrap=true")...)
				failed := func(times int) bool { return strings.HasPrefix(s.jobField(job, "RestartCnt"), fmt.Sprint(times)) }
				// More than once, since the daemon sets a wait of its own just after the requeue.
				skipWait := func(failures int) {
					if strings.Contains(s.jobField(job, "Reason"), "BeginTime") && failed(failures) {
						s.skipDelay(job)
					}
				}
				for try := 1; try <= 3; try++ {
					s.WaitFor(fmt.Sprint("failure ", try), func() bool { skipWait(try - 1); return failed(try) })
					s.waitInPool(node0, scarce)
				}
				s.cloud.setStock("n2-standard-8", 1)
				if bought := s.cloud.created(node0); bought > 1 {
					t.Errorf("%d VMs were bought in vain", bought)
				}
				s.WaitFor("the job's end", func() bool { skipWait(3); return strings.HasPrefix(s.jobField(job, "State"), string(completed)) })
			})
		})
	}
}

func TestHeterogeneousJobIsTriedAgainOnAQuietCluster(t *testing.T) {
	const config = keepIdleNodes + `
		partition.main = { nodesets = ["cpu"], default = true }
		nodeset.cpu = { instance_template = "compute", max_nodes = 2 }`
	runSite(t, setup{config: config}, func(_ *testing.T, s *site) {
		s.cloud.setStock("n2-standard-2", 0)
		job := s.Sbatch("--nodelist="+node0, ":", "--nodelist="+node1, "--wrap=true")
		s.WaitFor("its failure", func() bool { return strings.HasPrefix(s.jobField(job, "RestartCnt"), "1") })
		s.waitInPool(node0, node1)
		s.cloud.setStock("n2-standard-2", 2)
		// Less than Slurm's own wait, but enough for backfill to have seen the last change.
		s.Must("scontrol", "update", "jobid="+job.String(), "starttime=now+75")
		s.WaitJob(job, completed)
	})
}
