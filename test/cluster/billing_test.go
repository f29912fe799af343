package cluster

import (
	"testing"
)

func TestReusedVMIsBilledToTheNextJob(t *testing.T) {
	const config = keepIdleNodes + `
[partition.main]
nodesets  = ["cpu"]
default   = true
exclusive = true

[nodeset.cpu]
instance_template = "compute"
max_nodes  = 1
job_labels = true
`
	runSite(t, setup{config: config}, func(_ *testing.T, s *site) {
		for _, account := range []string{"physics", "maths"} {
			job := s.submitLongJob("--account=" + account)
			job.waitRun(1)
			s.WaitFor("the VM and its disk to be billed to "+account, func() bool {
				vm := s.cloud.waitVM(node0)
				return vm.Labels["slurm_job_id"] == job.id.String() && vm.Labels["slurm_job_account"] == account && vm.Disks[0].Labels["slurm_job_account"] == account
			})
			job.finish(1)
		}
		if !s.Version.AtLeast(23, 2) { // later ones power the node down after each job
			s.cloud.wantCreated(1, node0)
		}
	})
}
