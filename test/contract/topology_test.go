package contract

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

// placedConfig has policies of 22 nodes in near, and slices of two in gpu.
const placedConfig = `cluster = "c"
project = "p"
region = "r1"
[nodeset.near]
instance_template = "t"
max_nodes = 44
placement = { type = "compact", max_distance = 1 }
[nodeset.gpu]
instance_template = "t"
max_nodes = 6
placement = { type = "compact", gpu_topology = "1x8" }
[nodeset.plain]
instance_template = "t"
max_nodes = 2
[partition.near]
nodesets = "near"
exclusive = true
[partition.gpu]
nodesets = "gpu"
exclusive = true
`

// placedSite is a cluster whose files slurmconf renders. Its nodes never boot.
type placedSite struct {
	*world
	c   *slurmtest.Cluster
	cfg *config.Config
}

func newPlacedSite(t *testing.T, lines ...string) *placedSite {
	c := slurmtest.New(t, slurmtest.Options{Brisk: true})
	c.Configure(append(lines, "ResumeProgram=/bin/true", "SuspendProgram=/bin/true", "ResumeFailProgram=/bin/true",
		"SlurmctldParameters=power_save_interval=1",
		"NodeName=own1 State=CLOUD NodeAddr=127.0.0.1 Port=16001", "NodeName=later1 State=FUTURE NodeAddr=127.0.0.1 Port=16002", "Include cloud.conf", "PartitionName=all Nodes=ALL")...)
	return &placedSite{c: c, world: newWorld(t, scenario{}, realSlurm{c}, &nodeReader{client: c.Client}, c.Version)}
}

func (s *placedSite) render(text string) {
	s.Helper()
	in := slurmconf.Input{Gres: &slurmconf.Site{}, Version: s.version, Hardware: map[string]slurmconf.Hardware{}}
	var err error
	s.cfg, err = config.Parse(config.DefaultPath, []byte(text))
	s.must(err)
	in.Config = s.cfg
	in.Site, err = slurmconf.Read(s.c.Conf)
	s.must(err)
	in.Topology, err = slurmconf.FindTopology(s.c.Dir)
	s.must(err)
	for _, set := range s.cfg.Nodesets {
		in.Hardware[set.Name] = slurmconf.Hardware{CPUs: 1, Sockets: 1, CoresPerSocket: 1, ThreadsPerCore: 1, RealMemory: 1000}
	}
	out, err := slurmconf.Render(in)
	s.must(err)
	out.Files[0].Content = slurmtest.LocalNodes(out.Files[0].Content)
	s.must(out.Write(s.c.Dir))
}

func (s *placedSite) shows(topology, name, nodes string) {
	s.Helper()
	args := []string{"show", "topology"}
	if s.version.HasLiveTopology() {
		args = append(args, topology)
	}
	output := s.c.Must("scontrol", args...)
	for line := range strings.Lines(output + "\n") {
		if strings.Contains(line, "Name="+name+" ") && strings.Contains(strings.ReplaceAll(line, "\n", " "), " Nodes="+nodes+" ") {
			return
		}
	}
	s.Fatalf("%s does not hold %s:\n%s", name, nodes, output)
}

// allocate submits a job and returns the nodes it gets.
func (s *placedSite) allocate(args ...string) string {
	s.Helper()
	id := s.c.Sbatch(append(args, "--wrap=true")...)
	s.jobBecomes(id, slurm.Configuring)
	return s.c.Must("squeue", "--noheader", "--format=%N", "--jobs="+id.String())
}

func (s *placedSite) couldRun(args ...string) {
	s.Helper()
	s.c.Must("sbatch", append(args, "--test-only", "--wrap=true")...)
}

func (s *placedSite) hasTree() string {
	s.Helper()
	has, err := s.client.HasTopology(s.Context(), slurmconf.TreeTopology)
	s.must(err)
	return fmt.Sprint(has)
}

func TestGeneratedTopology(t *testing.T) {
	slurmtest.Run(t, func(t *testing.T) {
		s := newPlacedSite(t)
		s.render(placedConfig)
		s.c.Start()
		s.shows(slurmconf.TreeTopology, "gcpd_near_p1", "c-near-[22-43]")
		s.shows(slurmconf.TreeTopology, "gcpd_gpu_p2", "c-gpu-[4-5]")
		s.couldRun("-pall", "-N53")
		s.couldRun("-pall", "--nodelist=own1,c-plain-0,c-gpu-0,c-near-43")
		for n := range 6 {
			s.couldRun("-pgpu", fmt.Sprint("-N", n+1))
		}

		// Without a topology, each second job would follow straight on from the first. The site has machines, so a job must ask.
		s.allocate("-pnear", "--nodelist=c-near-[0-9]")
		s.equal("the job's nodes", s.allocate("-pnear", "-N22", "--switches=1"), "c-near-[22-43]")
		s.allocate("-pgpu", "--nodelist=c-gpu-0")
		s.equal("the job's slice", s.allocate("-pgpu", "-N2", "--switches=1", "--exclude=c-gpu-5"), "c-gpu-[2-3]")

		if s.version.HasLiveTopology() {
			s.shows("slurm-gcpd-slices-of-2", "gcpd_gpu_p1", "c-gpu-[2-3]")
			s.moveLive()
		}

		s.c.StopController(slurmtest.Primary)
		s.render(strings.ReplaceAll(placedConfig, "placement =", "# placement ="))
		s.c.StartController(slurmtest.Primary) // from 25.05, with a node still in its physical block
		s.couldRun("-pall", "--nodelist=own1,c-near-[11-12]")
		if output, _ := s.c.Try("scontrol", "show", "topology"); strings.Contains(output, "Name=gcpd") {
			t.Errorf("without placement, the topology is\n%s", output)
		}
		if s.version.HasLiveTopology() {
			s.equal("whether Slurm has the tree", s.hasTree(), "false")
		}
	})
}

func (s *placedSite) moveLive() {
	s.equal("whether Slurm has the tree", s.hasTree(), "true")
	nodes := []string{"c-near-10", "c-near-11"}
	s.powerUp(nodes[0])
	s.powerUp(nodes[1])
	place := slurmconf.LiveTopology(s.cfg.Nodeset("near"), "a block: [1-2]", strings.Repeat("7", 100))
	s.must(s.client.Describe(s.Context(), []slurm.NodeFacts{{Nodes: nodes, InstanceType: "c2-standard-60", Topology: place}}))
	s.equal("the node's facts", s.node(nodes[1]).InstanceType+" "+s.node(nodes[1]).Topology, "c2-standard-60 "+place)
	s.shows(slurmconf.TreeTopology, place[strings.LastIndex(place, ":")+1:], hostlist.Compress(nodes))
	s.couldRun("-pnear", "--nodelist=c-near-[10-12]")

	s.set(nodes[1], slurm.SetPowerDownForce, "")
	s.becomes(nodes[1], "IDLE+POWERING_DOWN")
	s.set(nodes[1], slurm.SetResume, "")
	s.equal("the place after a power-down", s.node(nodes[1]).Topology, "")
	s.shows(slurmconf.TreeTopology, "gcpd_near_p0", "c-near-[0-9,11-21]")
}

func TestDynamicNodesStillRunJobs(t *testing.T) {
	slurmtest.Run(t, func(t *testing.T) {
		s := newPlacedSite(t, "MaxNodeCount=99")
		s.render(placedConfig)
		s.c.Start()
		s.must(s.admin("create", "nodename=dyn1", "nodeaddr=127.0.0.1", "cpus=1", "state=cloud"))
		s.couldRun("-pall", "--nodelist=dyn1,c-near-0")
	})
}

// TestJoiningASitesTopology does as the notes say.
func TestJoiningASitesTopology(t *testing.T) {
	slurmtest.Run(t, func(t *testing.T) {
		s := newPlacedSite(t, "TopologyPlugin=topology/tree")
		if s.version.HasLiveTopology() {
			const theirs = "- topology: theirs\n  cluster_default: true\n  flat: true\n"
			s.c.WriteFile(slurmconf.TopologyYAML, theirs)
			s.render(placedConfig)
			ours, err := os.ReadFile(s.c.Path("gcpd_topology.yaml"))
			s.must(err)
			s.c.WriteFile(slurmconf.TopologyYAML, theirs+string(ours))
		} else {
			s.c.WriteFile(slurmconf.TopologyConf, "Include gcpd_topology.conf\nSwitchName=rack Nodes=own1\nSwitchName=top Switches=rack,gcpd_root\n")
		}
		s.render(placedConfig)
		s.c.Start()
		s.couldRun("-pall", "--nodelist=own1,c-near-0")
		s.allocate("-pnear", "--nodelist=c-near-[0-9]")
		s.equal("the job's nodes", s.allocate("-pnear", "-N22"), "c-near-[22-43]")
	})
}
