package simulation

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/iam"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/slurmsim"
)

func (w *world) addToolkitPolicy(name string) string {
	w.grant(iam.Placement)
	must(w.t, w.cloud.AddPolicy(gcesim.Policy{Project: project, Region: region, Name: name}))
	return name
}

func (w *world) hasPolicy(name string) bool {
	return slices.ContainsFunc(w.cloud.Policies(), func(p gcesim.Policy) bool { return p.Name == name })
}

func TestSyncHoldsBackWhileTheToolkitsTimerIsActive(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		w.set(func(s *switches) { s.toolkitTimer = true })
		w.contains("problem", w.awaitProblem(time.Minute, "two_masters").Detail, "slurmcmd.timer")
		policy := w.addToolkitPolicy("c-slurmgcp-managed-n-7-0")
		orphan, err := w.cloud.AddVM(gcesim.VM{
			Project: project, Zone: zoneA, Name: "c-n-5", Policy: policy,
			Labels: map[string]string{instance.ClusterLabel: "c", instance.RoleLabel: "compute", instance.ManagedLabel: w.stamp(), muteLabel: "true"},
		})
		must(t, err)

		w.slurm.Cancel(w.run("c-n-0")) // hooks are still served
		w.awaitPool(5*time.Minute, "c-n-0")
		w.set(func(s *switches) { s.loseHooks = true })
		job := w.submit(slurmsim.JobSpec{NodeList: "c-n-1"})
		time.Sleep(2 * time.Minute)
		w.slurm.Cancel(job)
		time.Sleep(10 * time.Minute)
		equal(w, "create calls", w.creates(), 1)
		equal(w, "the orphan exists", w.exists(orphan), true)
		equal(w, "the policy exists", w.hasPolicy(policy), true)

		w.set(func(s *switches) { s.toolkitTimer, s.loseHooks = false, false })
		w.awaitNoVMs(5 * time.Minute)
		w.await(5*time.Minute, "the policy goes", func() bool { return !w.hasPolicy(policy) })
		_, shown := w.problem("two_masters")
		equal(w, "still reported", shown, false)
	})
}

func TestSlicesAndWindowsWaitForTheToolkitsTimer(t *testing.T) {
	simulate(t, twoSlices(""), func(w *world) {
		job := w.run(firstSlice)
		w.set(func(s *switches) { s.toolkitTimer = true })
		w.awaitProblem(time.Minute, "two_masters")
		w.slurm.Cancel(job)
		w.announce("c-n-2", 24*time.Hour)
		time.Sleep(10 * time.Minute)
		equal(w, "windows", w.windows(), "")
		equal(w, "VMs of the idle slice", len(w.nodeVMs()), 4)

		w.set(func(s *switches) { s.toolkitTimer = false })
		w.awaitNoVMs(5 * time.Minute)
	})
}

func TestToolkitsPolicyIsJoinedAndGoesWithItsLastVM(t *testing.T) {
	s := oneNodeset(inZoneA + "machine_type = \"c2-standard-4\"\nplacement = { type = \"compact\" }")
	simulate(t, s, func(w *world) {
		w.hosts[0].kill()
		w.set(func(s *switches) { s.loseHooks = true })
		policy := w.addToolkitPolicy("c-slurmgcp-managed-n-0-0")
		others := []string{w.addToolkitPolicy("c-slurmgcp-managed-dyn-0-0"), w.addToolkitPolicy("c-x-slurmgcp-managed-n-0-0"), w.addToolkitPolicy("c-slurmgcp-managed-n-mine-0")}
		first := w.submit(slurmsim.JobSpec{NodeList: "c-n-0"})
		time.Sleep(5 * time.Second)
		theirs, err := w.cloud.AddVM(gcesim.VM{
			Project: project, Zone: zoneA, Name: "c-n-0", MachineType: "c2-standard-4", Policy: policy,
			Labels: map[string]string{instance.ClusterLabel: "c", instance.RoleLabel: "compute", instance.NodesetLabel: "n"},
		})
		must(w.t, err)
		time.Sleep(time.Minute)
		w.set(func(s *switches) { s.loseHooks = false })
		w.hosts[0].start()
		time.Sleep(time.Minute)

		second := w.run("c-n-1")
		equal(w, "the new VM's policy", w.vm("c-n-1").Policy, policy)
		equal(w, "the adopted VM exists", w.exists(theirs), true)
		w.slurm.Cancel(first)
		w.slurm.Cancel(second)
		w.await(10*time.Minute, "the policy goes", func() bool { return !w.hasPolicy(policy) })
		for _, name := range others {
			equal(w, name+" exists", w.hasPolicy(name), true)
		}
	})
}

// addMember gives a node a VM that one of the Toolkit's groups has made, and waits until the daemon has taken it over.
func (w *world) addMember(node, group string) gcesim.VM {
	w.t.Helper()
	w.hosts[0].kill()
	w.set(func(s *switches) { s.loseHooks = true })
	w.admin(node, "power_up")
	time.Sleep(5 * time.Second)
	must(w.t, w.cloud.AddRegionalGroup(project, region, group))
	vm, err := w.cloud.AddVM(gcesim.VM{Project: project, Zone: zoneA, Name: node, MIG: group, Labels: map[string]string{instance.ClusterLabel: "c", instance.RoleLabel: "compute"}})
	must(w.t, err)
	job := w.run(node)
	w.set(func(s *switches) { s.loseHooks = false })
	w.hosts[0].start()
	time.Sleep(3 * time.Minute)
	w.slurm.Cancel(job)
	return vm
}

func TestVMOfAnothersGroupIsDeletedThroughIt(t *testing.T) {
	simulate(t, oneNodeset(inZoneA), func(w *world) {
		vm := w.addMember("c-n-0", "c-n-mig-0")
		time.Sleep(10 * time.Minute)
		equal(w, "without the permission, the VM exists", w.exists(vm), true)

		w.grant(iam.ToolkitGroups)
		w.awaitNoVMs(5 * time.Minute)
		time.Sleep(10 * time.Minute)
		equal(w, "VMs", len(w.nodeVMs()), 0)
		equal(w, "direct deletes", w.cloud.Counts()["instances.delete"], 0)
		equal(w, "groups", fmt.Sprint(w.cloud.RegionalGroups()), "[c-n-mig-0]")
		w.takesAJobAfterAReconfigure()
	})
}

func TestToolkitsEmptiedFlexGroupGoes(t *testing.T) {
	simulate(t, oneNodeset(flexStart), func(w *world) {
		w.grant(iam.ToolkitGroups)
		for _, name := range []string{"c-n-job-6-0000abcd", "other-n-0000abcd", "c-unknown-0000abcd"} {
			must(t, w.cloud.AddRegionalGroup(project, region, name))
		}
		w.addMember("c-n-0", "c-n-job-7-1234abcd")
		w.await(10*time.Minute, "the group goes", func() bool { return len(w.cloud.RegionalGroups()) == 3 })
		w.contains("one that has had no VM of ours", w.awaitProblem(0, "unclaimed_resources").Detail, "the instance group c-n-job-6-0000abcd")
	})
}
