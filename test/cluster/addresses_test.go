package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

const staticNodes = cpuNodes + `static_ips = ["127.77.0.10-127.77.0.12"]` + "\n"

func twoNetworks(s *site) {
	s.check(s.cloud.AddSubnet(gcesim.Subnet{Project: project, Region: region, Name: "hpc", CIDR: "127.77.0.0/24"}))
	s.check(s.cloud.AddSubnet(gcesim.Subnet{Project: project, Region: region, Name: "storage", CIDR: "127.78.0.0/24"}))
	s.cloud.AddTemplate(gcesim.Template{
		Project: project, Name: "compute",
		NICs:     []gcesim.NIC{{Subnet: "hpc"}, {Subnet: "storage", Type: "GVNIC"}},
		Labels:   map[string]string{"team": "ml"},
		Metadata: map[string]string{"startup-script": "join"},
	})
}

func TestNodesKeepTheirAddresses(t *testing.T) {
	runSite(t, setup{config: staticNodes, prepare: twoNetworks}, func(t *testing.T, s *site) {
		nodes := []string{node0, node1, node2}
		for run := range 3 {
			job := s.submitLongJob("-N3")
			job.waitRun(1)
			for i, node := range nodes {
				vm := s.cloud.waitVM(node)
				got := fmt.Sprint(vm.IP, " ", len(vm.NICs), " ", vm.NICs[len(vm.NICs)-1].Subnet, " ", vm.NICs[len(vm.NICs)-1].Type, " ", vm.Labels["team"], " ", vm.Metadata["startup-script"])
				if want := fmt.Sprint("127.77.0.1", i, " 2 storage GVNIC ml join"); got != want {
					t.Errorf("run %d, %s: got %q, want %q", run, node, got, want)
				}
			}
			job.finish(1)
			s.waitInPool(nodes...)
		}
		s.cloud.wantCreated(3, nodes...)
	})
}

func TestJobWithATakenAddressLeavesNoVM(t *testing.T) {
	runSite(t, setup{config: staticNodes, prepare: twoNetworks}, func(t *testing.T, s *site) {
		s.cloud.brokenImage.Store(true) // no VM runs slurmd, the stranger's least of all
		stranger, err := s.cloud.AddVM(gcesim.VM{Project: project, Zone: region + "-b", Name: "database", NICs: []gcesim.NIC{{Subnet: "hpc", IP: "127.77.0.11"}}})
		s.check(err)
		job := s.submitLongJob("-N3")
		s.WaitFor("the job to be told", func() bool {
			return strings.Contains(s.jobField(job.id, "admin_comment"), "127.77.0.11 is held by VM database")
		})
		s.waitInPool(node0, node1, node2)
		if vms := s.cloud.VMs(); len(vms) != 1 {
			t.Errorf("VMs that remain: %+v", vms)
		}
		s.cloud.wantRunning(stranger)
	})
}
