package cluster

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

const (
	dynamicNode = "hpc-dyn-x7k2"

	toolkitConfig = `
slurm_cluster_name: hpc
slurm_bin_dir: /usr/bin
project: ` + project + `
nodeset:
  cpu:
    nodeset_name: cpu
    node_count_static: 1
    node_count_dynamic_max: 3
    instance_template: https://www.googleapis.com/compute/v1/projects/` + project + `/global/instanceTemplates/hpc-cpu
    subnetwork: https://www.googleapis.com/compute/v1/projects/` + project + `/regions/` + region + `/subnetworks/default
    zone_policy_allow: [` + region + `-a]
    enable_placement: true
    reservation_name: ""
    node_conf: {}
nodeset_dyn:
  dyn: {nodeset_name: dyn, nodeset_feature: dyn}
partitions:
  main: {partition_name: main, partition_nodeset: [cpu], partition_conf: {Default: "YES"}, enable_job_exclusive: false}
`
	dynamicLines = "MaxNodeCount=20\nTreeWidth=65533\nNodeSet=dyn Feature=dyn\nPartitionName=dyn Nodes=dyn\nSuspendExcParts=dyn\n"
	toolkitHooks = "ResumeProgram=$DIR/resume_wrapper.sh\nSuspendProgram=$DIR/suspend_wrapper.sh\nResumeFailProgram=$DIR/suspend_wrapper.sh\n"
)

func toolkitLabels(nodeset string) map[string]string {
	return map[string]string{instance.ClusterLabel: "hpc", instance.RoleLabel: "compute", instance.NodesetLabel: nodeset}
}

// asTheToolkit makes a VM as its scripts do: their labels, and no fingerprint.
func (s *site) asTheToolkit(name, nodeset, policy string) gcesim.VM {
	s.t.Helper()
	vm, err := s.cloud.AddVM(gcesim.VM{Project: project, Zone: region + "-a", Name: name, MachineType: "c2-standard-4", Policy: policy, Labels: toolkitLabels(nodeset)})
	s.check(err)
	return vm
}

// serveToolkitHook does the scripts' part for the next so many nodes that Slurm resumes.
func (s *site) serveToolkitHook(count int, policy string) (vms []gcesim.VM) {
	s.t.Helper()
	var names []string
	s.WaitFor("Slurm to call the scripts", func() bool {
		names, _ = hostlist.Expand(strings.Join(strings.Fields(s.readFile("resumed")), ",")) // it may be half written
		return len(names) == count
	})
	s.check(os.Remove(s.Path("resumed")))
	for _, name := range names {
		vms = append(vms, s.asTheToolkit(name, "cpu", policy))
	}
	return vms
}

func (s *site) prepareToolkit() {
	s.cloud.AddTemplate(gcesim.Template{Project: project, Name: "hpc-cpu", MachineType: "c2-standard-4", Labels: toolkitLabels("cpu")})
	s.WriteScript("resume_wrapper.sh", `echo "$1" >>`+s.Path("resumed"))
	s.WriteScript("suspend_wrapper.sh", "")
	s.WriteScript("systemctl", "cat "+s.Path("timer"))
	s.WriteFile("timer", "active\ninactive\n")
	s.t.Setenv("PATH", s.Dir+":"+os.Getenv("PATH"))
	s.setup.config = s.Must(os.Getenv(binaryVar), "import", "toolkit", s.WriteFile("config.yaml", toolkitConfig))
	// Slurm 22.05 does not apply SuspendExcParts to a node that has joined later.
	s.setup.config = strings.Replace(s.setup.config, "[slurm]\n", "[slurm]\nsuspend_time = '1h'\n", 1)
}

func hasProblem(status control.Status, name string) bool {
	return slices.ContainsFunc(status.Problems, func(p control.Problem) bool { return p.Name == name })
}

func TestTakeOverFromTheToolkit(t *testing.T) {
	runSite(t, setup{slurmConf: dynamicLines + toolkitHooks, prepare: (*site).prepareToolkit, noDaemon: true}, func(t *testing.T, s *site) {
		const staticPolicy, jobPolicy = "hpc-slurmgcp-managed-cpu-0-0", "hpc-slurmgcp-managed-cpu-2-0"
		for _, name := range []string{staticPolicy, jobPolicy} {
			s.check(s.cloud.AddPolicy(gcesim.Policy{Project: project, Region: region, Name: name}))
		}
		dynamic := s.asTheToolkit(dynamicNode, "dyn", "")
		s.WaitNode(dynamicNode, "up", isUp)
		jobs := []longJob{s.submitLongJob("--nodelist=" + node0)}
		vms := s.serveToolkitHook(1, staticPolicy)
		jobs[0].waitRun(1)

		if plan := s.daemon.must("plan", "--json"); strings.Contains(plan, `"replace"`) || strings.Contains(plan, `"delete"`) {
			t.Errorf("the imported config would cost a VM:\n%s", plan)
		}

		// A job starts under the shadow's eyes.
		s.daemon.start("--shadow")
		s.daemon.waitInCharge()
		jobs = append(jobs, s.submitLongJob("--nodelist="+node1+","+node2), s.submitLongJob("--partition=dyn"))
		vms = append(vms, s.serveToolkitHook(2, jobPolicy)...)
		jobs[1].waitRun(1)
		jobs[2].waitRun(1)
		s.daemon.waitMetric(2, "shadow_actions_total", `action="create"`)
		s.daemon.waitMetric(3, "shadow_actions_total", `action="relabel"`)
		s.daemon.waitSyncs(5)
		s.daemon.waitMetric(0, "shadow_actions_total", `action="update"`)
		s.daemon.stop()

		// The real one waits for the timer, and then for the hooks.
		s.daemon.start()
		s.daemon.waitInCharge()
		for _, timer := range []string{"inactive\nactivating\n", "inactive\ninactive\n"} {
			s.WriteFile("timer", timer)
			s.daemon.waitSyncs(3)
			if !hasProblem(s.daemon.status(), "two_masters") {
				t.Errorf("two masters are not reported: %+v", s.daemon.status().Problems)
			}
		}
		if writes := s.cloud.writes(); len(writes) > 0 {
			t.Fatalf("written before the take-over: %v", writes)
		}
		s.setup.slurmConf = dynamicLines
		s.renderSlurmConf()
		s.StopController(slurmtest.Primary)
		s.Start()
		s.daemon.must("reload")
		s.daemon.waitStatus("be the only master", func(status control.Status) bool { return len(status.Problems) == 0 })
		for _, vm := range vms {
			s.WaitFor("a fingerprint on "+vm.Name, func() bool { return s.cloud.waitVM(vm.Name).Labels[instance.SpecLabel] != "" })
		}
		s.daemon.waitSyncs(5)
		if writes := s.cloud.writes(); !maps.Equal(writes, map[string]int{"instances.setLabels": len(vms)}) {
			t.Errorf("the take-over wrote %v", writes)
		}
		for _, job := range jobs {
			job.finish(1)
		}

		s.update(node1+","+node2, "state=power_down")
		s.waitInPool(node1, node2)
		s.WaitFor("the job's policy to go", func() bool { return len(s.cloud.Policies()) == 1 })
		s.Must("srun", "--nodelist="+node3, "true")
		if got := s.cloud.waitVM(node3).Policy; got != staticPolicy {
			t.Errorf("a new VM is in policy %q, apart from its neighbour", got)
		}
		s.cloud.wantRunning(vms[0])
		if now := s.cloud.waitVM(dynamicNode); now.ID != dynamic.ID || !maps.Equal(now.Labels, dynamic.Labels) {
			t.Errorf("the dynamic node's VM was changed: %+v", now)
		}
	})
}
