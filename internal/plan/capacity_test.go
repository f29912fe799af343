package plan

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

const (
	compact = twenty + "placement = { type = 'compact' }\n"
	spread  = twenty + "placement = { type = 'spread' }\n"
	perJob  = twenty + "placement = { type = 'compact', scope = 'job' }\n"
)

func ofType(name string) func(*gcesim.VM) { return func(vm *gcesim.VM) { vm.MachineType = name } }

func (s *site) inPolicy(name string) func(*gcesim.VM) {
	s.must(s.cloud.AddPolicy(gcesim.Policy{Project: "p", Region: "us-central1", Name: name}))
	return func(vm *gcesim.VM) { vm.Policy = name }
}

func TestAFallbacksVMIsNotChangedByHand(t *testing.T) {
	const fallback = twenty + "fallback = [{ machine_type = 'n2-standard-4' }, { instance_template = 'u', machine_type = 'n2-standard-16' }]\n"
	scenario(t, "its machine type", fallback, func(s *site) {
		s.up("hpc-cpu-0", ofType("n2-standard-4"))
		s.up("hpc-cpu-1", ofType("n2-standard-16"), func(vm *gcesim.VM) { vm.Labels["from"] = "its-template" })
		s.want(fallback)
		s.up("hpc-cpu-2", ofType("n2-standard-8"))
		s.want(fallback, "note hpc-cpu-2: machine type n2-standard-8, not n2-standard-2: someone changed the VM by hand, or it is from a fallback...")
		s.want(twenty + "fallback = [{ instance_template = 'u' }]\n")
	})
}

func TestPlacementEdits(t *testing.T) {
	const edit, other = "replace hpc-cpu-0: your edit", "metadata = { key = 'new' }\n"
	const otherAlone = edit + " | metadata.key (hidden)>(hidden)"
	scenario(t, "added", twenty, func(s *site) {
		s.up("hpc-cpu-0")
		s.want(compact+other, edit+" | placement >compact | metadata.key (hidden)>(hidden)")
		s.want(perJob, edit+" | placement >compact, per job")
		s.want(twenty+"[nodeset.new]\nmax_nodes = 1\nzones = ['us-central1-a']\nreservation = 'r'\nplacement.type = 'compact'",
			"create nodeset.new: your edit: Slurm has none of its nodes | nodes >hpc-new-0 | machine_type >n2-standard-2 | provisioning >standard"+
				" | placement >compact | reservation >r")
	})
	scenario(t, "changed and removed", compact, func(s *site) {
		name := placement.PolicyName("hpc", "cpu", 0, 0, "us-central1-a", *s.cfg.Nodesets[0].Placement)
		s.up("hpc-cpu-0", s.inPolicy(name))
		s.want(compact+other, otherAlone)
		s.want(spread, edit+" | placement policy "+name+">spread, availability_domains 2")
		s.want(perJob, edit+" | placement policy "+name+">compact, per job")
		s.want(twenty, edit+" | placement policy "+name+">")
	})
	scenario(t, "an existing policy", twenty+"placement.policy = 'rack'\n", func(s *site) {
		s.up("hpc-cpu-0", s.inPolicy("rack"))
		s.want(twenty+"placement.policy = 'rack'\n"+other, otherAlone)
		s.want(twenty, edit+" | placement policy rack>")
	})
	scenario(t, "a one-node job has none", perJob, func(s *site) {
		s.up("hpc-cpu-0")
		s.want(perJob+other, otherAlone)
	})
}

func TestTopologyFiles(t *testing.T) {
	wantFiles := func(s *site, tables string, files ...string) {
		s.Helper()
		if got := s.want(tables).Slurm; !slices.Equal(got.Files, files) || got.Regenerate != (len(files) > 0) || got.Restart != got.Regenerate {
			s.Errorf("got %+v, want %v", got, files)
		}
	}
	const tight = twenty + "placement = { type = 'compact', gpu_topology = '1x72' }\n"
	scenario(t, "ours", twenty, func(s *site) {
		wantFiles(s, compact, "cloud.conf", "topology.conf")
		s.render(s.parse(compact))
		wantFiles(s, compact)
		wantFiles(s, tight, "topology.conf")
		wantFiles(s, twenty, "cloud.conf", "topology.conf")
	})
	scenario(t, "the site's own", twenty, func(s *site) {
		s.must(os.WriteFile(filepath.Join(s.dir, "topology.conf"), []byte("SwitchName=top Nodes=hpc-cpu-[0-19]\n"), 0o600))
		wantFiles(s, twenty)
		wantFiles(s, compact, "gcpd_topology.conf")
		s.render(s.parse(compact))
		wantFiles(s, compact)
	})
}

func TestAGroupsMachineTypeMustBeOffered(t *testing.T) {
	scenario(t, "in each new VM's zone", twenty+login, func(s *site) {
		s.create("hpc-login-[001-002]")
		s.cloud.SetWithdrawn("us-central1-a", "n2-standard-4", true)
		for _, edit := range []string{
			"machine_type = 'n2-standrad-4'", "machine_type = 'n2-standrad-4'\nreplace_trigger = '2'", "machine_type = 'n2-standard-4'\nreplace_trigger = '2'",
		} {
			if p, err := s.plan(twenty + login + edit); err == nil || !strings.Contains(err.Error(), "instances.login: us-central1-a does not offer the machine type") {
				s.Errorf("%s: got %v, %v", edit, p, err)
			}
		}
		s.want(twenty+login+"machine_type = 'n2-standard-4'\nreplace_trigger = '2'\nzone = 'us-central1-b'", "replace hpc-login-[001-002]...")
	})
}
