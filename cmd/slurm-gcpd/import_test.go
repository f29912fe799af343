package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/toolkit"
)

const toolkitSample = "../../internal/toolkit/testdata/cluster.yaml"

func (s exampleSite) write(name, text string) string {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return path
}

func readText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestImportFailsUntilEachLossIsAccepted(t *testing.T) {
	site := newExampleSite(t, "")
	file := site.write("config.yaml", strings.ReplaceAll(readText(t, toolkitSample), "maintenance_interval: null", "maintenance_interval: PERIODIC")+"novelty: 1\n")

	config, errs := site.run(exitFailure, "import", "toolkit", file)
	for _, want := range []string{"not carried over: nodeset.mpi.maintenance_interval: ", "not carried over: novelty: ", "left alone: dynamic nodeset burst", "4 to accept"} {
		if !strings.Contains(errs, want) {
			t.Errorf("no %q in\n%s", want, errs)
		}
	}
	if _, errs := site.run(exitFailure, "import", "toolkit", file, "--accept", "nodeset.mpi.maintenance_interval,novelty,slip"); !strings.Contains(errs, "2 to accept") ||
		!strings.Contains(errs, `"slip" names no setting`) {
		t.Errorf("with some accepted: %s", errs)
	}
	if out, errs := site.run(0, "import", "toolkit", file, "--accept", "maintenance_interval", "--accept", "novelty"); out != config || !strings.Contains(errs, "accepted: novelty") {
		t.Errorf("with all accepted: %s%s", out, errs)
	}
	out, _ := site.run(0, "import", "toolkit", file, "--accept-all", "--json")
	var result toolkit.Result
	if err := json.Unmarshal([]byte(out), &result); err != nil || result.Config != config || len(result.Losses) != 4 || !result.Losses[0].Accepted {
		t.Errorf("as JSON: %s (%v)", out, err)
	}

	if out, errs := site.run(exitFailure, "import", "toolkit", "--accept-all", filepath.Join(site.dir, "absent")); out != "" || !strings.Contains(errs, toolkit.UsualPath) {
		t.Errorf("without a file: %s%s", out, errs)
	}
	for _, call := range [][]string{{"import"}, {"import", file}, {"import", "toolkit"}, {"import", "toolkit", file, "--json", "--slurm-lines"}} {
		site.run(exitWrongCall, call...)
	}
}

func TestAStockConfigOfAnyReleaseImports(t *testing.T) {
	site := newExampleSite(t, "")
	for _, release := range []string{"1.25", "1.40", "1.95", "1.106"} {
		config, _ := site.run(0, "import", "toolkit", "../../internal/toolkit/testdata/stock-"+release+".yaml")
		site.write("config.toml", strings.Replace(config, "[slurm]", "[slurm]\nconf = 'slurm.conf'", 1))
		site.run(0, "check", "--offline")
	}
}

func TestImportNamesAnEmptyUnknownKeyAndSucceeds(t *testing.T) {
	site := newExampleSite(t, "")
	file := site.write("config.yaml", readText(t, toolkitSample)+"novelty: false\n")
	if _, errs := site.run(0, "import", "toolkit", file); !strings.Contains(errs, "note: novelty: ") {
		t.Error(errs)
	}
}

// testdata/toolkit-cloud.conf is what the Toolkit's formulas give for the sample.
func TestAnImportedClusterKeepsItsSizesAndItsLines(t *testing.T) {
	site := newExampleSite(t, "")
	const stamp = "-2026061109301234560000000"
	site.cloud.AddRegion("my-project", "europe-west4", "europe-west4-a")
	for _, template := range []gcesim.Template{
		{Name: "hpc-compute-mpi" + stamp + "1", MachineType: "c2-standard-60", ThreadsPerCore: 1},
		{Name: "hpc-compute-batch" + stamp + "2", MachineType: "n2-standard-32"},
		{Name: "hpc-compute-gpu" + stamp + "3", MachineType: "a2-highgpu-8g", ThreadsPerCore: 1, Region: "europe-west4"},
	} {
		template.Project = "my-project"
		site.cloud.AddTemplate(template)
	}
	_, endpoint, _ := strings.Cut(readText(t, filepath.Join(site.dir, "config.toml")), "endpoint = ")
	endpoint, _, _ = strings.Cut(endpoint, "\n")
	config, _ := site.run(0, "import", "toolkit", toolkitSample)
	site.write("config.toml", strings.Replace(config, "[slurm]", "[compute]\nendpoint = "+endpoint+"\n[slurm]\nconf = 'slurm.conf'", 1))
	site.run(0, "check", "--offline")

	lines, _ := site.run(0, "import", "toolkit", toolkitSample, "--slurm-lines")
	site.write("slurm.conf", "MaxNodeCount=64000\n"+lines+"include cloud.conf\n")
	site.write("cloud.conf", readText(t, "testdata/toolkit-cloud.conf"))
	out, notes := site.run(0, "slurm-conf", "--slurm-version", "24.11")
	if strings.Contains(notes, "cloud.conf:") {
		t.Errorf("something is lost or changed: %s", notes)
	}
	for _, want := range []string{
		"NodeName=hpc-mpi-[0-199] State=CLOUD CPUs=30 Boards=1 SocketsPerBoard=2 CoresPerSocket=15 ThreadsPerCore=1 RealMemory=238160",
		"SuspendExcNodes=hpc-batch-[0-1],hpc-gpu-[0-3]\n", "Default=YES DefMemPerCPU=3963 ", "DefMemPerCPU=13902 ",
		"DefMemPerCPU=7938 OverSubscribe=EXCLUSIVE PowerDownOnIdle=YES",
	} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in\n%s", want, out)
		}
	}
}
