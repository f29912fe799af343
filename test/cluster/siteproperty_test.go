package cluster

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

const (
	siteGroups   = 4
	sitesInGroup = 6
	siteMachines = "c[01-02,05]"
)

// randomSite is a site's own files, and a config to go beside them.
type randomSite struct {
	conf, gres, config string
	joined             string // a line that the site adds along with the nodeset
}

func drawSite(seed uint64) (site randomSite) {
	random := rand.New(rand.NewPCG(seed, 15))
	pick := func(parts ...string) string { return parts[random.IntN(len(parts))] + "\n" }
	site.conf = pick("", "SelectTypeParameters=CR_Core_Memory", "SelectTypeParameters=CR_CPU") +
		pick("", "", "DefMemPerNode=50000", "DefMemPerCPU=3000", "MaxMemPerCPU=2000", "DefMemPerCPU=500\nMaxMemPerNode=60000") +
		pick("", "NodeName=DEFAULT Sockets=2 CoresPerSocket=8 TmpDisk=9000000", "NodeName=DEFAULT Procs=16 Feature=old,big MemSpecLimit=9000 RealMemory=64000 Weight=7") +
		"NodeName=" + siteMachines + " NodeAddr=127.0.0.[3-5] RealMemory=64000 # " + pick("", "ours") +
		pick("", "PartitionName=DEFAULT MaxTime=2-0 DefMemPerNode=40000", "PartitionName=DEFAULT Default=YES", "PartitionName=DEFAULT DefMemPerCPU=3000 State=UP") +
		pick("PartitionName=own Nodes="+siteMachines, "NodeSet=mine Nodes="+siteMachines+"\nPartitionName=own \\\n  Nodes=mine DefMemPerCPU=100") +
		pick("", "SuspendExcNodes=c[01-02]:1", "SuspendExcNodes=c01", "SuspendExcParts=own") +
		pick("", "", "SuspendTime=600", "SuspendTime=-1") +
		pick("", "PrivateData=usage", "SlurmctldParameters=enable_configless", "TreeWidth=20", "MaxNodeCount=500")
	if site.gres = pick("", "", "AutoDetect=nvml", "NodeName=c01 AutoDetect=nvml"); site.gres != "\n" {
		site.conf += "GresTypes=gpu\n"
	}
	site.joined = pick("", "PartitionName=cloud Nodes=a Default=NO", "PartitionName=both Nodes=c05,a Default=NO")
	site.config = "[nodeset.a]\ninstance_template = 'compute'\n" + ofType("c2-standard-4") + pick("max_nodes = 3", "max_nodes = 60") +
		pick("", "min_nodes = 2") + pick("", "placement.type = 'compact'") +
		pick("", "[nodeset.gpu]\ninstance_template = 'compute'\nmachine_type = 'a2-highgpu-2g'\nmax_nodes = 2") +
		"[partition.ours]\nnodesets = ['a']\n" + pick("", "exclusive = true")
	return site
}

// sitesOwn returns what Slurm shows of the site's nodes and partitions, and of what their jobs get.
func (s *site) sitesOwn() []string {
	shown := s.Must("scontrol", "-o", "show", "node", siteMachines) + "\n" + s.Must("scontrol", "-o", "show", "partition", "own")
	// Newer releases show these three defaults only once power saving is on.
	passing := regexp.MustCompile(` (LastBusyTime|State|Partitions|SuspendTime|Reason)=\S*| (Resume|Suspend)Timeout=GLOBAL| PowerDownOnIdle=NO`)
	return slices.Concat(strings.Fields(passing.ReplaceAllString(shown, "")),
		regexp.MustCompile(`(?m)^(MaxMemPer|Select).*`).FindAllString(s.Must("scontrol", "show", "config"), -1), []string{s.memoryOfAPlainJob("own")})
}

func (s *site) memoryOfAPlainJob(partition string) string {
	job := s.Sbatch("--hold", "--partition="+partition, "--wrap=true")
	defer s.Must("scancel", job.String())
	return regexp.MustCompile(`MinMemory\w+=\S+`).FindString(s.Must("scontrol", "show", "job", job.String()))
}

func TestRandomSitesStartAndKeepWhatIsTheirs(t *testing.T) {
	t.Parallel()
	for group := range uint64(siteGroups) {
		t.Run(fmt.Sprint("from seed ", group*sitesInGroup), func(t *testing.T) {
			runSite(t, setup{config: onlyNodeset, bare: true}, func(_ *testing.T, s *site) {
				for seed := range uint64(sitesInGroup) {
					s.trySite(group*sitesInGroup + seed)
				}
			})
		})
	}
}

func (s *site) trySite(seed uint64) {
	site := drawSite(seed)
	defer func() {
		if s.t.Failed() {
			s.t.Fatalf("seed %d: %+v\n%s", seed, site, s.readFile("cloud.conf"))
		}
	}()
	s.StopController(slurmtest.Primary)
	for _, name := range []string{"cloud.conf", "cloud_gres.conf", "gres.conf", "topology.conf", "topology.yaml", "state"} {
		s.check(os.RemoveAll(s.Path(name)))
	}
	s.check(os.Mkdir(s.Path("state"), 0o700))
	if s.Configure(site.conf); site.gres != "\n" {
		s.WriteFile("gres.conf", site.gres)
	}
	s.StartController(slurmtest.Primary)
	before := s.sitesOwn()

	s.Configure(site.conf, site.joined)
	s.apply(site.config)
	if diff := cmp.Diff(before, s.sitesOwn()); diff != "" {
		s.t.Errorf("(-before +after)\n%s", diff)
	}
	settings, err := s.Client.Settings(s.t.Context())
	s.check(err)
	for _, name := range []string{"c01", "c02", "c05"} {
		if settings.SuspendTimeFor(s.Node(name).Partitions) < slurm.Infinite && !hostlist.Contains(settings.AlwaysSpared(), name) {
			s.t.Errorf("power saving reaches %s", name)
		}
	}
	ours := s.Node("hpc-a-2")
	if want := (slurm.Size{CPUs: 4, Cores: 2, Memory: 15504}); ours.Size() != want || settings.SuspendTimeFor(ours.Partitions) == slurm.Infinite {
		s.t.Errorf("our node is %+v", ours)
	}
	if slices.ContainsFunc(settings.Partitions, func(p slurm.Partition) bool { return p.Default && p.Name != "own" }) {
		s.t.Errorf("the default partition has changed: %+v", settings.Partitions)
	}
	for _, partition := range []string{"own", "ours"} {
		s.Must("sbatch", "--hold", "--partition="+partition, "--wrap=true")
	}
	s.wantText("apply", s.daemon.must("apply"), "Nothing to do")
	s.daemon.stop()
}
