package check

import (
	"fmt"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

func TestStaticIPsDecideHowManyInstancesThereAre(t *testing.T) {
	const group = "cluster = 'hpc'\nproject = 'p'\nregion = 'us-central1'\n[instances.g]\ninstance_template = 't'\nstatic_ips = '10.0.0.5-6'\n"
	for count, noted := range map[string]bool{"num_instances = 5": true, "num_instances = 1": true, "num_instances = 0": true, "num_instances = 2": false, "": false} {
		cfg, err := config.Parse("c.toml", []byte(group+count))
		if err != nil {
			t.Fatal(err)
		}
		if names := fmt.Sprint(cfg.Groups[0].Names); names != "[hpc-g-001 hpc-g-002]" {
			t.Errorf("%q gives %s", count, names)
		}
		if report := Offline(cfg); report.Errors > 0 || strings.Contains(report.String(), count+" is ignored") != noted {
			t.Errorf("%q gives:\n%s", count, report)
		}
	}
}
