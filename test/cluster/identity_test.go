package cluster

import (
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

// staging starts a second slurmctld, under another ClusterName, whose daemon has
// copies of this site's config and state directory.
func (s *site) staging() *site {
	other := &site{Cluster: slurmtest.New(s.t, slurmtest.Options{}), t: s.t, cloud: s.cloud, setup: s.setup, ports: s.ports}
	other.setup.slurmConf = "ClusterName=staging\nSlurmctldPort=6917"
	other.daemon = newDaemon(other, slurmtest.Primary, "127.0.0.1:10848")
	s.check(os.CopyFS(other.Path("primary.state"), os.DirFS(s.Path("primary.state"))))
	other.writeConfig(other.setup.config)
	other.renderSlurmConf()
	other.Start()
	other.daemon.start()
	other.daemon.waitInCharge()
	return other
}

func hasIdentity(vm gcesim.VM) bool {
	return strings.HasPrefix(vm.Labels[instance.ManagedLabel], "v2-")
}

// forgetIdentity leaves the VMs and the records of a stopped daemon as the first release would have.
func (s *site) forgetIdentity() {
	for _, vm := range s.cloud.VMs() {
		if hasIdentity(vm) {
			vm.Labels[instance.ManagedLabel] = vm.Labels[instance.ManagedLabel][len("v2-12345678"):]
			s.check(s.cloud.SetLabels(vm.ID, vm.Labels))
		}
	}
	old, err := store.Open(s.Path("primary.state"))
	s.check(err)
	state, err := old.Load()
	s.check(err)
	s.check(old.Close())
	s.check(os.Remove(s.Path("primary.state/state.db")))
	fresh, err := store.Open(s.Path("primary.state"))
	s.check(err)
	s.check(fresh.Commit(store.State{Nodes: state.Nodes}, nil))
	s.check(fresh.Close())
}

func TestStagingControllerLeavesProductionAlone(t *testing.T) {
	for name, marked := range map[string]bool{"marked": true, "released": false} {
		t.Run(name, func(t *testing.T) {
			runSite(t, setup{config: keepIdleNodes + cpuNodes}, func(t *testing.T, s *site) {
				job := s.submitLongJob("--nodelist=" + node0)
				job.waitRun(1)
				s.powerUp(node1)
				s.daemon.waitSyncs(2)
				if s.daemon.stop(); !marked {
					s.forgetIdentity()
				}
				vm, writes := s.cloud.waitVM(node0), s.cloud.writes()

				staging := s.staging()
				staging.daemon.waitSyncs(7)
				staging.update(node0, "state=power_up")
				staging.WaitFor("the node to be refused", func() bool { return strings.Contains(staging.daemon.must("explain", node0), "name_taken") })
				staging.daemon.waitSyncs(3)
				staging.daemon.stop()
				s.wantText("destroy", staging.daemon.must("destroy", "--all", "--yes", "--force"), "keep hpc-cpu-[0-1]", "Deleted 0 VMs")
				if _, err := staging.daemon.try("claim", "--yes"); marked == (err != nil) {
					t.Errorf("claim: %v", err) // it finds nothing to claim, or refuses
				}
				if now := s.cloud.writes(); !maps.Equal(now, writes) {
					t.Fatalf("the cloud had been sent %v, and now %v", writes, now)
				}

				// One node is powered down while no daemon listens, and its hook is lost.
				s.update(node1, "state=power_down")
				s.WaitFor("the hook", func() bool {
					files, _ := os.ReadDir(s.Path("primary.state/inbox")) // it may not be there yet
					return len(files) > 0
				})
				s.check(os.RemoveAll(s.Path("primary.state/inbox")))
				s.update(node1, "state=resume")
				s.WaitNode(node1, "off", isOff)
				s.daemon.start()
				s.WaitFor("an identity on the busy VM", func() bool { return hasIdentity(s.cloud.waitVM(node0)) })
				s.waitInPool(node1)
				s.cloud.wantRunning(vm)
				job.finish(1)
				s.update(node0, "state=power_down")
				s.waitInPool(node0)
			})
		})
	}
}

func TestMovedControllerClaimsItsOwn(t *testing.T) {
	runSite(t, setup{config: keepIdleNodes + cpuNodes}, func(t *testing.T, s *site) {
		job := s.submitLongJob("--nodelist=" + node0)
		job.waitRun(1)
		vm := s.cloud.waitVM(node0)

		s.StopController(slurmtest.Primary)
		s.WriteFile("slurm.conf", strings.Replace(s.readFile("slurm.conf"), "SlurmctldHost="+slurmtest.Primary, "SlurmctldHost=moved", 1))
		s.StartController("moved")
		s.daemon.must("reload")
		s.daemon.waitStatus("notice the move", func(status control.Status) bool { return hasProblem(status, "other_cluster") })
		s.daemon.waitSyncs(5)
		s.cloud.wantRunning(vm)

		s.WaitFor("the claim", func() bool { return strings.Contains(s.daemon.must("claim", "--yes"), "Claimed 1 VM") })
		if said, _ := s.daemon.try("status", "--json"); !strings.Contains(said, `"cluster"`) || strings.Contains(said, "other_cluster") {
			t.Errorf("just after the claim, status says %s", said)
		}
		s.daemon.waitStatus("have its VM back", func(status control.Status) bool { return len(status.Problems) == 0 })
		job.finish(1)
		s.update(node0, "state=power_down")
		s.waitInPool(node0)
		s.cloud.wantCreated(1, node0)
	})
}

func TestRenamedClustersVMsStayInView(t *testing.T) {
	runSite(t, setup{config: keepIdleNodes + cpuNodes}, func(_ *testing.T, s *site) {
		s.powerUp(node0, node1)
		s.daemon.stop()
		s.writeConfig("cluster = 'renamed'\n" + s.setup.config)
		s.wantText("plan, before the daemon has seen the edit", s.daemon.must("plan"), "hpc-cpu-[0-1]", `cluster "hpc"`)
		s.daemon.start()
		s.daemon.waitStatus("report the VMs", func(status control.Status) bool { return hasProblem(status, "leftover_vms") })
		s.wantText("status", s.daemon.must("status"), "hpc-cpu-[0-1]")
		s.wantText("the log", s.readFile("slurm-gcpd-primary.log"), "leftover_vms")
		s.wantText("plan", s.daemon.must("plan"), "hpc-cpu-[0-1]", `cluster "hpc"`)
		s.wantText("destroy", s.daemon.must("destroy", "--all", "--yes"), "delete hpc-cpu-[0-1]", "Deleted 2 VMs", "with 0 failures")
		s.daemon.waitStatus("see them gone", func(status control.Status) bool { return !hasProblem(status, "leftover_vms") })
	})
}
