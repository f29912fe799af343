package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/check"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

// exampleSite is the fuller example on a simulated cloud, with no Slurm yet.
type exampleSite struct {
	t     *testing.T
	dir   string
	cloud *gcesim.Cloud
}

func newExampleSite(t *testing.T, extra string) exampleSite {
	s := exampleSite{t, t.TempDir(), gcesim.New(gcesim.Options{})}
	server := httptest.NewServer(s.cloud)
	t.Cleanup(server.Close)
	t.Cleanup(s.cloud.Close)
	s.cloud.AddRegion("my-project", "us-central1")
	s.cloud.AddTemplate(gcesim.Template{Project: "my-project", Name: "hpc-compute", ThreadsPerCore: 1})
	s.cloud.AddTemplate(gcesim.Template{Project: "my-project", Name: "hpc-gpu"})
	example, err := os.ReadFile("../../examples/cpu-and-gpu.toml")
	if err != nil {
		t.Fatal(err)
	}
	text := strings.Replace(string(example), "[slurm]", "[compute]\nendpoint = '"+server.URL+"'\n[slurm]\nconf = 'slurm.conf'\nbin_dir = '.'", 1)
	if err := os.WriteFile(filepath.Join(s.dir, "config.toml"), []byte(text+extra), 0o600); err != nil {
		t.Fatal(err)
	}
	return s
}

// introduce writes a slurm.conf that has the test's user as SlurmUser, and returns the cluster's identity.
func (s exampleSite) introduce() gce.Identity {
	text := fmt.Sprintf("ClusterName=hpc\nSlurmctldHost=localhost(127.0.0.1)\nSlurmUser=%d\n", os.Geteuid())
	if err := os.WriteFile(filepath.Join(s.dir, "slurm.conf"), []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return ownership.IdentityOf("hpc", "localhost")
}

func (s exampleSite) run(wantStatus int, args ...string) (stdout, stderr string) {
	s.t.Helper()
	var out, errs bytes.Buffer
	args = append([]string{"slurm-gcpd", "--config", filepath.Join(s.dir, "config.toml")}, args...)
	if status := run(s.t.Context(), args, nil, &out, &errs); status != wantStatus {
		s.t.Fatalf("%q: status %d, want %d\n%s%s", args, status, wantStatus, &out, &errs)
	}
	return out.String(), errs.String()
}

func TestCheckCommand(t *testing.T) {
	site := newExampleSite(t, "")
	if out, _ := site.run(0, "check", "--offline"); !strings.Contains(out, "0 errors") || len(site.cloud.Counts()) > 0 {
		t.Errorf("offline: %s after the requests %v", out, site.cloud.Counts())
	}
	site.run(exitWrongCall, "check", "--offline", "--smoke")
	site.run(exitWrongCall, "check", "--node", "hpc-cpu-0")
	own := newExampleSite(t, "")
	own.introduce()
	if out, _ := own.run(exitFailure, "check", "--smoke"); !strings.Contains(out, "smoke test: was not run") {
		t.Errorf("a smoke test after an error: %s", out)
	}
	out, _ := site.run(exitFailure, "check", "--json")
	var report check.Report
	if err := json.Unmarshal([]byte(out), &report); err != nil || len(report.Findings) != 1 || report.Findings[0].Subject != "Slurm" {
		t.Errorf("without Slurm: %s (%v)", out, err)
	}
	if out, _ := newExampleSite(t, "exclusiv = true").run(exitFailure, "check"); !strings.Contains(out, `did you mean "exclusive"?`) {
		t.Errorf("with a slip: %s", out)
	}
}

func TestCheckNamesMissingPrices(t *testing.T) {
	const limit = "\n[cost]\nmax_per_hour = 6\n"
	for _, test := range []struct {
		extra      string
		catalogOff bool
		want       string
	}{
		{"", true, "warning: prices: "},
		{limit, true, "error: prices: "},
		{limit, false, "warning: nodeset gpu: can run no job"},
		{limit + "[nodeset.x]\ninstance_template = 'hpc-gpu'\nmax_nodes = 1\nmachine_type = 'a4x-highgpu-4g'", false, `error: nodeset x: a standard a4x-highgpu-4g has no price`},
	} {
		site := newExampleSite(t, test.extra)
		site.cloud.SetCatalogOff(test.catalogOff)
		if out, _ := site.run(exitFailure, "check"); !strings.Contains(out, test.want) || !strings.Contains(test.want, "no job") && !strings.Contains(out, "= PRICE }") {
			t.Errorf("%q is missing from:\n%s", test.want, out)
		}
	}
}
