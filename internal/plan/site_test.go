package plan

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

// site is a cluster that agrees with the config it was set up from.
type site struct {
	*testing.T
	dir      string
	cfg      *config.Config
	template gcesim.Template
	cloud    *gcesim.Cloud
	client   *gce.Client
	slurm    *slurmsim.Sim
}

func identity() gce.Identity { return ownership.IdentityOf("sim", "localhost") }

func scenario(t *testing.T, name, tables string, test func(*site)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := &site{T: t, dir: t.TempDir()}
			s.cloud = gcesim.New(gcesim.Options{OnRequest: func(r gcesim.Request) {
				if r.Write {
					t.Errorf("plan sent %s", r.Method)
				}
			}})
			defer s.cloud.Close()
			s.cloud.AddRegion("p", "us-central1")
			s.must(s.cloud.AddSubnet(gcesim.Subnet{Project: "p", Region: "us-central1", Name: "hpc", CIDR: "10.0.0.0/16"}))
			s.template = gcesim.Template{Project: "p", Name: "t", NICs: []gcesim.NIC{{Subnet: "hpc"}}, Metadata: map[string]string{"key": "old-secret"}}
			s.cloud.AddTemplate(s.template)
			s.cfg = s.parse(tables)
			var err error
			s.client, err = gce.New(t.Context(), s.cfg.Compute, gce.Options{Transport: s.cloud.Transport()})
			s.must(err)
			s.must(os.WriteFile(s.cfg.Slurm.Conf, []byte("Include cloud.conf\n"), 0o600))
			sim := slurmsim.Config{SuspendTime: slurm.Infinite, OnCommand: func(c slurmsim.Command) {
				if c.Changes() && !c.Admin {
					t.Errorf("plan ran %s", c)
				}
			}}
			hardware := s.render(s.cfg)
			for _, set := range s.cfg.Nodesets {
				sim.Nodes = append(sim.Nodes, slurmsim.NodeSpec{Names: hostlist.Compress(set.Nodes), CPUs: hardware[set.Name].CPUs, RealMemory: hardware[set.Name].RealMemory})
			}
			s.slurm, err = slurmsim.New(sim)
			s.must(err)
			defer s.slurm.Close()
			test(s)
		})
	})
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// parse gives every table the template.
func (s *site) parse(tables string) *config.Config {
	text := "cluster = 'hpc'\nproject = 'p'\nregion = 'us-central1'\nslurm.conf = 'slurm.conf'\ndaemon.state_dir = 'state'\ncompute.endpoint = 'http://127.0.0.1:1'\n"
	for line := range strings.Lines(tables + "\n") {
		if text += line; line[0] == '[' {
			text += "instance_template = 't'\n"
		}
	}
	cfg, err := config.Parse(filepath.Join(s.dir, "config.toml"), []byte(text))
	s.must(err)
	return cfg
}

func (s *site) render(cfg *config.Config) map[string]slurmconf.Hardware {
	hardware, err := slurmconf.Survey(s.Context(), s.client, cfg)
	s.must(err)
	topology, err := slurmconf.FindTopology(s.dir)
	s.must(err)
	output, err := slurmconf.Render(slurmconf.Input{
		Config: cfg, Site: &slurmconf.Site{}, Gres: &slurmconf.Site{}, Version: slurm.Version{Major: 24, Minor: 11}, Hardware: hardware, Topology: topology,
		Hooks: slurmconf.Hooks{Binary: "/usr/bin/slurm-gcpd", Config: cfg.Path, OutDir: s.dir, InPlace: true},
	})
	s.must(err)
	s.must(output.Write(s.dir))
	return hardware
}

// create adds VMs as the daemon would have made them, after any edits.
func (s *site) create(list string, edits ...func(*gcesim.VM)) (vms []gcesim.VM) {
	specs := catalog.Load(s.Context(), s.cfg, nil, s.client)
	names, err := hostlist.Expand(list)
	s.must(err)
	for _, name := range names {
		var spec *instance.Spec
		set, index := s.cfg.NodesetOf(name)
		if group, i := s.cfg.GroupOf(name); group != nil {
			spec, index = specs.Spec(group.Name), i
		} else {
			spec = specs.Spec(set.Name)
		}
		vm := gcesim.VM{
			Project: "p", Zone: "us-central1-a", Name: name, MachineType: spec.Blueprint.MachineType,
			Labels: spec.Stamped(identity()).LabelsOf(index), Metadata: s.template.Metadata, NICs: []gcesim.NIC{{Subnet: "hpc"}},
		}
		if addr, static := s.cfg.AddressOf(name); static {
			vm.NICs[0].IP = addr.String()
		}
		for _, edit := range edits {
			edit(&vm)
		}
		vm, err = s.cloud.AddVM(vm)
		s.must(err)
		vms = append(vms, vm)
	}
	return vms
}

// up brings nodes up.
func (s *site) up(list string, edits ...func(*gcesim.VM)) {
	s.admin(list, "state=power_up")
	for _, vm := range s.create(list, edits...) {
		s.must(s.slurm.StartSlurmd(vm.Name, slurmsim.Slurmd{Addr: vm.IP}))
	}
	time.Sleep(5 * time.Second)
}

func (s *site) admin(list string, args ...string) {
	s.must(s.slurm.Admin(append([]string{"update", "nodename=" + list}, args...)...))
	time.Sleep(5 * time.Second)
}

func (s *site) startJob(list string) {
	_, err := s.slurm.Submit(slurmsim.JobSpec{NodeList: list})
	s.must(err)
	time.Sleep(5 * time.Second)
}

func (s *site) plan(tables string) (*Plan, error) {
	return Make(s.Context(), s.parse(tables), s.client, slurm.New(s.slurm))
}

// want plans, and expects a line for each change and note. One that ends in "..." is a prefix.
func (s *site) want(tables string, want ...string) *Plan {
	s.Helper()
	p, err := s.plan(tables)
	s.must(err)
	var got []string
	for _, c := range p.Changes {
		line := fmt.Sprintf("%s %s: %s", c.Action, c.Target, c.Why)
		for _, v := range c.Values {
			line += fmt.Sprintf(" | %s %s>%s", v.Name, v.Old, v.New)
		}
		got = append(got, line)
	}
	for _, n := range p.Notes {
		got = append(got, "note "+n.Target+": "+n.Text)
	}
	for i := range min(len(got), len(want)) {
		if prefix, cut := strings.CutSuffix(want[i], "..."); cut && strings.HasPrefix(got[i], prefix) {
			got[i] = want[i]
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		s.Errorf("(-want +got)\n%s\n%s", diff, p)
	}
	s.Logf("\n%s", p)
	return p
}
