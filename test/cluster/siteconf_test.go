package cluster

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

const (
	// onlyNodeset leaves the partitions to slurm.conf.
	onlyNodeset = "[nodeset.a]\ninstance_template = \"compute\"\nmax_nodes = 6\n"
	ownMachine  = "NodeName=own NodeAddr=127.0.0.1 CPUs=2 RealMemory=1000\nPartitionName=own Nodes=own\n"
)

// checked returns what "check" prints, and whether it has found an error.
func (s *site) checked() (report string, failed bool) {
	report, err := s.daemon.try("check")
	return report, err != nil
}

// wantCheck takes words of the one error, or none.
func (s *site) wantCheck(parts ...string) {
	s.t.Helper()
	report, failed := s.checked()
	if s.wantText("check", report, parts...); failed != (len(parts) > 0) {
		s.t.Errorf("whether check fails is %t:\n%s", failed, report)
	}
}

// editSite changes slurm.conf as an administrator would who has forgotten about slurm-gcpd.
func (s *site) editSite(lines ...string) {
	s.t.Helper()
	s.Configure(lines...)
	s.StopController(slurmtest.Primary)
	s.StartController(slurmtest.Primary)
}

// wantSharing checks that six one-CPU tasks, and two jobs beside them, get one node.
func (s *site) wantSharing(partition string) {
	s.t.Helper()
	nodes := map[string]bool{}
	for _, tasks := range []string{"-n6", "-n1", "-n1"} {
		job := s.submitLongJob("--partition="+partition, tasks)
		job.waitRun(1)
		nodes[s.jobField(job.id, "NodeList")] = true
	}
	if len(nodes) != 1 || len(s.cloud.VMs()) != 1 {
		s.t.Errorf("the jobs have %v, with %d VMs", nodes, len(s.cloud.VMs()))
	}
}

func TestPlainJobsShareANodeWhateverTheSitesMemoryDefault(t *testing.T) {
	t.Parallel()
	const mine, ours = "PartitionName=mine Nodes=a", "[partition.mine]\nnodesets = ['a']"
	for name, c := range map[string]struct{ site, config string }{
		"none":                 {site: mine},
		"too much for a node":  {site: "DefMemPerNode=500000\n" + mine},
		"too much for a CPU":   {site: "DefMemPerCPU=40000\n" + mine},
		"only a maximum":       {site: "MaxMemPerNode=900000\n" + ownMachine, config: ours},
		"that of a DEFAULT":    {site: "PartitionName=DEFAULT DefMemPerNode=500000\n" + ownMachine, config: ours},
		"one for its machines": {site: strings.TrimSpace(ownMachine) + " DefMemPerCPU=10\n" + mine},
	} {
		t.Run(name, func(t *testing.T) {
			runSite(t, setup{config: onlyNodeset + ofType("n2-standard-16") + c.config, slurmConf: "SelectTypeParameters=CR_Core_Memory\n" + c.site}, func(_ *testing.T, s *site) {
				s.wantCheck()
				s.wantSharing("mine")
			})
		})
	}
}

func TestMemoryDefaultThatWouldReachTheSitesMachinesIsLeftToAnEdit(t *testing.T) {
	const own, edited = "SelectTypeParameters=CR_Core_Memory\n" + ownMachine, "PartitionName=mine Nodes=a DefMemPerCPU=3951"
	runSite(t, setup{config: onlyNodeset + ofType("n2-standard-16"), slurmConf: own + "PartitionName=mine Nodes=a"}, func(_ *testing.T, s *site) {
		s.wantCheck("error: "+s.Conf, edited)
		s.wantText("apply", s.daemon.must("apply"), edited)
		s.StartStaleSlurmd("own")
		job := s.runLongJob("--partition=own")
		s.wantText("the memory of a job on the site's machine", s.jobField(job.id, "tres-alloc"), "mem=1000M")

		s.Configure(own+edited, "Include cloud.conf")
		s.daemon.must("apply", "--yes")
		s.wantCheck()
		s.wantSharing("mine")
	})
}

func TestPowerSavingReachesNoMachineThatIsAddedLater(t *testing.T) {
	t.Parallel()
	const dynamic = "MaxNodeCount=20\nNodeSet=dyn Feature=dyn\nPartitionName=dyn Nodes=dyn\n"
	for name, c := range map[string]struct{ config, site string }{
		"our partition":                {cpuNodes, dynamic},
		"the site's, and a global one": {strings.Replace(onlyNodeset, ".a]", ".cpu]", 1), dynamic + "SuspendTime=2\nPartitionName=mine Nodes=cpu\n"},
	} {
		t.Run(name, func(t *testing.T) {
			runSite(t, setup{config: c.config, slurmConf: c.site}, func(t *testing.T, s *site) {
				s.editSite(c.site, "NodeName=late NodeAddr=127.0.0.1 Port=16000\nPartitionName=late Nodes=late", "Include cloud.conf")
				s.StartStaleSlurmd("late")
				s.AddHost("joined")
				s.StartDynamicSlurmd("joined", "Feature=dyn")
				s.waitUp("late", "joined")
				for range 2 { // by then they have idled for much longer than ours
					s.powerUp(node0)
					s.waitInPool(node0)
				}
				for _, node := range []string{"late", "joined"} {
					if n := s.Node(node); !isUp(n) {
						t.Errorf("%s is %s", node, n.State())
					}
				}
			})
		})
	}
}

func TestSitesNodeDefaultsDoNotReachOurs(t *testing.T) {
	const own = "GresTypes=nic\nNodeName=DEFAULT Sockets=2 CoresPerSocket=8 RealMemory=9000 TmpDisk=9000000 Features=old Gres=nic:1 MemSpecLimit=8000 CoreSpecCount=1\n" +
		"NodeName=own NodeAddr=127.0.0.1\nPartitionName=own Nodes=own\nSlurmdParameters=\"\"\n"
	// Without config_overrides, the node must be no larger than the machine that runs the test.
	runSite(t, setup{config: cpuNodes + "node_conf = { CPUs = 1, RealMemory = 200 }", slurmConf: own}, func(t *testing.T, s *site) {
		s.runLongJob("--nodelist=" + node0).finish(1)
		shown, err := s.Command("scontrol", "show", "node", node0).CombinedOutput()
		s.check(err)
		if text := string(shown); strings.Contains(text, "error") || strings.Contains(text, "old") || strings.Contains(text, "nic") || !strings.Contains(text, "TmpDisk=0") {
			t.Errorf("scontrol prints\n%s", text)
		}
		s.wantText("the site's node", s.Must("scontrol", "show", "node", "own"), "TmpDisk=9000000", "Sockets=2")
	})
}

func TestSitesAutoDetectDoesNotReachCloudNodes(t *testing.T) {
	t.Parallel()
	const gpus = "[nodeset.gpu]\ninstance_template = 'compute'\nmachine_type = 'a2-highgpu-1g'\nmax_nodes = 2\n"
	for name, config := range map[string]string{"with GPUs of ours": cpuNodes + gpus, "without": cpuNodes} {
		t.Run(name, func(t *testing.T) {
			runSite(t, setup{config: config, slurmConf: "GresTypes=gpu\n" + ownMachine, bare: true}, func(_ *testing.T, s *site) {
				s.WriteFile("gres.conf", "AutoDetect=nvml")
				s.wantText("apply", s.daemon.must("apply", "--yes"), "Applied.")
				s.wantText("gres.conf", s.readFile("gres.conf"), "AutoDetect=nvml\n", "\nInclude cloud_gres.conf\n")
				s.runLongJob().finish(1)
			})
		})
	}
}

func TestSuspendExcNodesWithACount(t *testing.T) {
	const own = "NodeName=c[01-02,05] NodeAddr=127.0.0.[3-5]\nPartitionName=own Nodes=c[01-02,05] SuspendTime=2\nSuspendExcNodes=c[01-02]:1"
	runSite(t, setup{config: cpuNodes + "min_nodes = 1", slurmConf: own}, func(t *testing.T, s *site) {
		s.waitUp(node0)
		s.powerUp(node1)
		s.waitInPool(node1)
		if s.cloud.wantCreated(1, node0); !s.ControllerRuns(slurmtest.Primary) || s.Node("c05").Has(inTransit|slurm.PoweredDown) {
			t.Errorf("c05 is %s", s.Node("c05").State())
		}
	})
}

func TestPartitionOfAllNodesMustBeDecided(t *testing.T) {
	const everyone = ownMachine + "PartitionName=everyone Nodes=ALL Default=YES DefMemPerCPU=10"
	config := onlyNodeset + "[partition.paid]\nnodesets = ['a']\npartition_conf.AllowGroups = 'root'\n"
	runSite(t, setup{config: config, slurmConf: everyone, bare: true}, func(t *testing.T, s *site) {
		s.Start()
		before := s.files()
		report, _ := s.checked()
		s.wantText("check", report, "error: "+s.Conf, "partition everyone has all nodes")
		_, err := s.daemon.try("apply", "--yes", "--force")
		s.wantText("apply", fmt.Sprint(err), "partition everyone has all nodes", `shared_partitions = ["everyone"]`, "PartitionName=everyone Nodes=own Default=YES")
		s.wantFiles(before)

		s.Configure(strings.Replace(everyone, "ALL", "own", 1))
		s.daemon.must("apply", "--yes")
		if s.wantCheck(); slices.Contains(s.Node("hpc-a-0").Partitions, "everyone") {
			t.Error("the partition has our nodes")
		}
		s.Configure(everyone, "Include cloud.conf")
		s.apply("slurm.shared_partitions = ['everyone']\n" + config)
		s.wantCheck()
		s.runLongJob("--nodelist=hpc-a-0").finish(1)
	})
}

func TestWideJobLaunchesOnNodesThatCannotLookEachOtherUp(t *testing.T) {
	config := keepIdleNodes + strings.Replace(cpuNodes, "= 3", "= 52", 1) + "spread_over_zones = true"
	runSite(t, setup{config: config}, func(t *testing.T, s *site) {
		if s.Version.AtLeast(23, 11) {
			t.Skip("from 23.11 a message carries the addresses")
		}
		if got := strings.Fields(s.Must("srun", "-N52", "echo", "ran")); len(got) != 52 {
			t.Errorf("%d tasks ran", len(got))
		}
	})
}

func TestPlacementLeavesAMachineThatIsAddedLaterItsJobs(t *testing.T) {
	runSite(t, setup{config: cpuNodes + ofType("c2-standard-4") + `placement.type = "compact"`, slurmConf: ownMachine}, func(_ *testing.T, s *site) {
		s.editSite(ownMachine, "NodeName=late NodeAddr=127.0.0.1 Port=16000\nPartitionName=late Nodes=late", "Include cloud.conf")
		s.StartStaleSlurmd("late")
		s.runLongJob("--partition=late").finish(1)
		s.runLongJob("-N2", "--switches=1").finish(1)
	})
}

func TestFlexStartAndTPUPartitions(t *testing.T) {
	const config = `
[nodeset.flex]
instance_template = "compute"
machine_type = "a2-highgpu-1g"
provisioning = "flex-start"
flex_start.run_duration = "10h"
max_nodes = 2
[nodeset.tpu]
instance_template = "compute"
machine_type = "ct6e-standard-4t"
max_nodes = 2
[partition.flex]
nodesets = ["flex"]
[partition.tpu]
nodesets = ["tpu"]
`
	runSite(t, setup{config: config, slurmConf: "PartitionName=myflex Nodes=flex\nPartitionName=mytpu Nodes=tpu"}, func(_ *testing.T, s *site) {
		s.wantText("flex", s.Must("scontrol", "show", "partition", "flex"), "DefaultTime=05:00:00")
		settings, err := s.Client.Settings(s.t.Context())
		if s.check(err); !slices.ContainsFunc(settings.Partitions, func(p slurm.Partition) bool { return p.Name == "tpu" && p.Exclusive }) {
			s.t.Errorf("the partitions are %+v", settings.Partitions)
		}
		s.wantCheck("PartitionName=myflex Nodes=flex DefaultTime=300", "PartitionName=mytpu Nodes=tpu OverSubscribe=EXCLUSIVE")
	})
}

func TestIdleVMsGoInAPartitionThatTheSiteExempts(t *testing.T) {
	const own = "NodeName=own NodeAddr=127.0.0.1\nPartitionName=mixed Nodes=own,a DefMemPerCPU=1\nSuspendTime=2\nSuspendExcParts=mixed\n"
	runSite(t, setup{config: onlyNodeset, slurmConf: own}, func(t *testing.T, s *site) {
		s.powerUp("hpc-a-0")
		if s.waitInPool("hpc-a-0"); s.Node("own").Has(inTransit | slurm.PoweredDown) {
			t.Errorf("the site's machine is %s", s.Node("own").State())
		}

		// Below the Include, no rendering can help.
		s.editSite(own, "Include cloud.conf", "SuspendExcParts=mixed")
		s.powerUp("hpc-a-0")
		s.wantCheck("this SuspendExcParts comes after cloud.conf")
		s.WaitFor("explain to be true", func() bool { return strings.Contains(s.daemon.must("explain", "hpc-a-0"), "SuspendExcParts names") })
	})
}

func TestSmallerMachinesComeFirstOrTheCostIsNamed(t *testing.T) {
	const config = onlyNodeset + `
[nodeset.gpu]
instance_template = "compute"
machine_type = "a2-highgpu-1g"
max_nodes = 2
[partition.both]
nodesets = ["a", "gpu"]
default  = true
`
	runSite(t, setup{config: config, noDaemon: true}, func(t *testing.T, s *site) {
		s.check(os.MkdirAll(s.Path("primary.state"), 0o700))
		var nodes string
		for range 2 {
			job := s.Sbatch("--exclusive", "--wrap=true")
			s.WaitJob(job, slurm.Configuring)
			nodes += s.jobField(job, "NodeList")
			s.WaitNode(s.jobField(job, "NodeList"), "booting", isBooting)
		}
		report, _ := s.checked()
		preview, _ := s.daemon.try("apply")
		const warning = "a job that fits nodeset a can buy a VM of nodeset gpu"
		if wasteful := strings.Contains(nodes, "gpu"); wasteful != strings.Contains(report, warning) || wasteful != strings.Contains(preview, warning) {
			t.Errorf("on Slurm %s the jobs have %s, and it is said:\n%s\n%s", s.Version, nodes, report, preview)
		}
	})
}
