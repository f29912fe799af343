package destroy

import (
	"os"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

func identityOf(clusterName string) gce.Identity {
	return ownership.IdentityOf(clusterName, "localhost")
}

func stamp() string { return identityOf("c").Stamp("") }

func (s *site) record(state store.State) {
	records, err := store.Open(s.Config.Daemon.StateDir)
	s.must(err)
	s.t.Cleanup(func() { s.must(records.Close()) }) // it stays locked, as by a daemon
	s.must(records.Commit(state, nil))
}

func (s *site) ref(name string) gce.Ref {
	vm := s.vm(name)
	return gce.Ref{Project: vm.Project, Zone: vm.Zone, Name: name, ID: vm.ID}
}

func TestWhatIsNotKnownToBeOursIsKeptAndNamed(t *testing.T) {
	for says, mark := range map[string]string{"no identity": "", "another cluster's": identityOf("staging").Stamp("")} {
		scenario(t, says, func(s *site) {
			s.addVM("c-a-9", "", instance.ClusterLabel, "c", instance.NodesetLabel, "a", instance.SpecLabel, "v1", instance.ManagedLabel, mark)
			s.label("login-002", instance.ManagedLabel, mark)
			s.reserve("doubted", "10.0.0.99", strings.TrimSuffix("slurm-gcpd:c:a:"+mark, ":"))
			s.addPolicy("doubted", strings.TrimSuffix("slurm-gcpd:c:a:"+mark, ":"))
			s.Force = true
			result, err := s.destroy("")
			s.must(err)
			s.wantLeft("10.0.0.11 10.0.0.12 10.0.0.99 c-a-3 c-a-9 dynamic login-002")
			s.wantPolicies("doubted")
			if k := result.Kept; len(k) != 2 || k[0].Target != "c-a-9,login-002" || k[1].Target != "doubted,10.0.0.99" || !strings.Contains(k[0].Why, says) {
				s.t.Errorf("kept %v", k)
			}
		})
	}
	scenario(t, "neither Slurm nor its file can be read", func(s *site) {
		s.must(s.slurm.StopController("localhost"))
		s.must(os.Remove(s.Config.Slurm.Conf))
		s.Force = true
		_, err := s.destroy("")
		s.wantRefusal(err, "ClusterName and SlurmctldHost")
	})
}

func TestRecordsVouchOnlyForTheirOwnCluster(t *testing.T) {
	for name, c := range map[string]struct {
		estate  *store.Estate
		witness string // a node that the records have as registered
		deleted bool
	}{
		"ours":                            {&store.Estate{Identity: identityOf("c")}, "c-a-3", true},
		"copied":                          {&store.Estate{Identity: identityOf("production")}, "c-a-0", false},
		"the first release's":             {nil, "c-a-0", true},
		"the first release's, and copied": {nil, "c-a-3", false},
	} {
		scenario(t, name, func(s *site) {
			s.addVM("c-a-9", "", instance.ClusterLabel, "c", instance.SpecLabel, "v1")
			s.record(store.State{Estate: c.estate, Nodes: map[string]*store.Node{
				"c-a-9":   {Boot: &store.Boot{VM: s.ref("c-a-9")}},
				c.witness: {Boot: &store.Boot{VM: s.ref(c.witness), Registered: true}},
			}})
			_, err := s.destroy("c-a-9")
			s.must(err)
			if deleted := s.vm("c-a-9").ID == 0; deleted != c.deleted {
				s.t.Errorf("deleted: %t", deleted)
			}
		})
	}
}

func TestLeftovers(t *testing.T) {
	for _, all := range []bool{false, true} {
		scenario(t, "", func(s *site) {
			s.cloud.AddRegion("old", "europe-west4")
			s.record(store.State{Estate: &store.Estate{Identity: identityOf("c"), Places: []store.Holding{
				{Place: store.Place{Kind: store.VMs, Cluster: "c", Project: "old", Region: "europe-west4"}, Occupied: true},
			}}})
			_, err := s.cloud.AddVM(gcesim.VM{
				Project: "old", Zone: "europe-west4-a", Name: "c-gone-0", Labels: map[string]string{instance.ClusterLabel: "c", instance.ManagedLabel: stamp()},
			})
			s.must(err)
			s.addVM("before-a-0", "", instance.ClusterLabel, "before", instance.NodesetLabel, "a", instance.ManagedLabel, stamp())
			s.reserve("before", "10.0.0.98", "slurm-gcpd:before:a:"+stamp())
			s.addPolicy("before", "slurm-gcpd:before:a:"+stamp())
			s.order("before", "machine_type = 'ct6e-standard-4t'\nplacement.tpu_topology = '2x4'") // another identity's
			s.Leftovers = !all
			result, err := s.destroy("")
			s.must(err)
			if len(result.Failures) > 0 || len(result.Policies) != 1 {
				s.t.Error(result)
			}
			if all {
				s.wantLeft("10.0.0.11 10.0.0.12 before-x-0 before-x-1 c-a-3 dynamic")
			} else {
				s.wantLeft(strings.Replace(everything, " c-a-0", " before-x-0 before-x-1 c-a-0", 1))
			}
		})
	}
}
