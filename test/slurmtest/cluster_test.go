package slurmtest_test

import (
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

func TestJobsRunAndSurviveARestart(t *testing.T) {
	slurmtest.Run(t, func(t *testing.T) {
		c := slurmtest.New(t, slurmtest.Options{Brisk: true})
		c.Configure(slurmtest.LocalNodes("NodeName=a[1-2] State=CLOUD\nNodeName=b1 State=CLOUD"),
			"PartitionName=p Nodes=ALL Default=YES", "PrivateData=cloud",
			"ResumeProgram=/bin/true", "SuspendProgram=/bin/true", "SuspendTime=600")
		c.Start()
		id := c.Sbatch("-N3", "--wrap=srun true")
		for _, name := range []string{"a1", "a2", "b1"} {
			c.WaitNode(name, "powering up", func(n slurm.Node) bool { return n.Has(slurm.PoweringUp) })
			c.StartSlurmd(name)
		}
		c.WaitJob(id, "COMPLETED")

		c.StopController(slurmtest.Primary)
		c.StartController(slurmtest.Primary)
		if got := c.Must("srun", "--nodelist=b1", "printenv", "SLURMD_NODENAME"); got != "b1" {
			t.Errorf("the job ran on %q, want b1", got)
		}
	})
}
