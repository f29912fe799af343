package contract

import (
	"os"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/toolkit"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

// The lines name NodeSets that only the cloud.conf below them defines.
func TestSlurmTakesAnImportedClustersLines(t *testing.T) {
	slurmtest.Run(t, func(t *testing.T) {
		sample, err := os.ReadFile("../../internal/toolkit/testdata/mixed.yaml")
		if err != nil {
			t.Fatal(err)
		}
		imported, err := toolkit.Import("mixed.yaml", strings.NewReader(string(sample)))
		if err != nil {
			t.Fatal(err)
		}
		const copiedByHand = "NodeName=ml-prod-pods-[0-1] State=CLOUD\n"
		lines := strings.Replace(imported.SlurmLines, "JobSubmitPlugins=lua\n", "", 1) // its script is the Toolkit's
		s := newPlacedSite(t, "MaxNodeCount=100", strings.ReplaceAll(copiedByHand+lines, "State=CLOUD", "State=CLOUD NodeAddr=127.0.0.1"))
		s.render(imported.Config)
		s.c.Start()

		for partition, nodes := range map[string]string{
			"cpu": "ml-prod-cpu-[0-7]", "everything": "ml-prod-cpu-[0-7],ml-prod-pods-[0-1]", "tpu": "ml-prod-v4-[0-3]",
		} {
			if shown := s.c.Must("scontrol", "-o", "show", "partition", partition); !strings.Contains(shown, " Nodes="+nodes+" ") {
				t.Errorf("partition %s does not hold %s: %s", partition, nodes, shown)
			}
		}
		s.c.Must("scontrol", "show", "partition", "mig")
		if nodes := s.allocate("-p", "cpu", "-N", "8"); nodes != "ml-prod-cpu-[0-7]" {
			t.Errorf("a job got %s", nodes)
		}
	})
}
