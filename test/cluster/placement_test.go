package cluster

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const exclusiveNodes = `
partition.main = { nodesets = ["cpu"], default = true, exclusive = true }

[nodeset.cpu]
instance_template = "compute"
machine_type = "c2-standard-4"
max_nodes    = 4
placement    = { type = "compact", max_distance = 2, scope = "job" }
job_labels   = true
`

// wantOwnPolicy checks that a running job's two VMs have a policy to themselves, and the job's labels.
func (j longJob) wantOwnPolicy(account string) {
	s := j.site
	s.t.Helper()
	j.waitRun(1)
	nodes, err := hostlist.Expand(s.jobField(j.id, "NodeList"))
	s.check(err)
	members := map[string]int{}
	for _, policy := range s.cloud.Policies() {
		members[policy.Name] = policy.VMs
	}
	user := s.jobField(j.id, "UserName")
	for _, node := range nodes {
		vm := s.cloud.waitVM(node)
		if !strings.HasPrefix(vm.Policy, "hpc-cpu-"+j.id.String()+"-") || members[vm.Policy] != 2 {
			s.t.Errorf("%s of job %s has the policy %q, of %v", node, j.id, vm.Policy, members)
		}
		for what, labels := range map[string]map[string]string{"VM": vm.Labels, "disk": vm.Disks[0].Labels} {
			if labels["slurm_job_id"] != j.id.String() || labels["slurm_job_user"] != user || labels["slurm_job_account"] != account {
				s.t.Errorf("the %s of %s, for job %s, has the labels %v", what, node, j.id, labels)
			}
		}
	}
}

func (s *site) waitPolicies(count int) {
	s.t.Helper()
	s.WaitFor("the policies to go", func() bool { return len(s.cloud.Policies()) == count })
}

func TestExclusiveJobsGetAPolicyEach(t *testing.T) {
	addOthers := func(s *site) {
		s.check(s.cloud.AddPolicy(gcesim.Policy{Project: project, Region: region, Name: "hpc-cpu-9-0-0", Description: "slurm-gcpd:other:cpu"}))
	}
	runSite(t, setup{config: exclusiveNodes, prepare: addOthers}, func(t *testing.T, s *site) {
		first, second := s.submitLongJob("-N2", "--account=Fluids.Lab"), s.submitLongJob("-N2", "--account=ml")
		first.wantOwnPolicy("fluids_lab")
		second.wantOwnPolicy("ml")

		first.finish(1)
		s.waitPolicies(2)
		second.wantOwnPolicy("ml")
		second.finish(1)
		s.waitInPool(node0, node1, node2, node3)
		s.waitPolicies(1)
		if left := s.cloud.Policies()[0]; left.Description != "slurm-gcpd:other:cpu" {
			t.Errorf("%+v is left in place of another cluster's policy", left)
		}
	})
}

func TestKillLeavesNoPolicy(t *testing.T) {
	t.Parallel()
	for name, moment := range map[string]struct {
		method string
		fault  gcesim.Fault
	}{
		"policy made": {"resourcePolicies.insert", gcesim.Fault{Hang: true, AfterEffect: true}},
		"VMs ordered": {"bulkInsert", gcesim.Fault{Hang: true, AfterEffect: true}},
		"VMs deleted": {"resourcePolicies.delete", gcesim.Fault{Hang: true}},
	} {
		t.Run(name, func(t *testing.T) {
			runSite(t, setup{config: exclusiveNodes}, func(_ *testing.T, s *site) {
				var reached atomic.Bool
				s.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
					if !strings.HasSuffix(r.Method, moment.method) {
						return gcesim.Fault{}
					}
					reached.Store(true)
					return moment.fault
				})
				crash := func() {
					s.WaitFor(moment.method, reached.Load)
					s.daemon.kill()
					s.cloud.SetFaults(nil)
					s.daemon.start()
				}
				job := s.submitLongJob("-N2", "--account=ml", "--nodelist="+node0+","+node1)
				if moment.fault.AfterEffect {
					crash()
				}
				job.wantOwnPolicy("ml")
				job.finish(1)
				if !moment.fault.AfterEffect {
					crash()
				}
				s.waitInPool(node0, node1)
				s.waitPolicies(0)
				s.cloud.wantCreated(1, node0, node1)
			})
		})
	}
}

func TestPlacedNodesInSlurmsTopology(t *testing.T) {
	config := keepIdleNodes + cpuNodes + `machine_type = "c2-standard-4"` + "\n" + `placement = { type = "compact", max_distance = 1 }`
	runSite(t, setup{config: config}, func(t *testing.T, s *site) {
		s.wantText("the topology", s.ourTopology(), "gcpd_cpu_all")
		s.Must("srun", "-N2", "--nodelist="+node0+","+node1, "true")
		if a, b := s.cloud.waitVM(node0), s.cloud.waitVM(node1); a.Policy == "" || a.Policy != b.Policy {
			t.Errorf("the VMs have the policies %q and %q", a.Policy, b.Policy)
		}
		if !s.Version.HasLiveTopology() {
			return
		}
		place := s.WaitNode(node0, "in its sub-block", func(n slurm.Node) bool { return strings.Contains(n.Topology, "gcpd_subblock_") }).Topology
		s.WaitNode(node1, "in the same sub-block", func(n slurm.Node) bool { return n.Topology == place })
		s.wantText("the live topology", s.ourTopology(), "gcpd_block_")
		s.Must("srun", "-N3", "true")
	})
}

// ourTopology names it where there can be several, since the default one is flat.
func (s *site) ourTopology() string {
	if s.Version.HasLiveTopology() {
		return s.Must("scontrol", "show", "topology", "slurm-gcpd")
	}
	return s.Must("scontrol", "show", "topology")
}
