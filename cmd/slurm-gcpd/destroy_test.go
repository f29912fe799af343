package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/destroy"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

func TestDestroyCommand(t *testing.T) {
	for _, c := range []struct {
		args, stdin string
		status      int
		says        string
	}{
		{"login", "", exitFailure, "give --yes"},
		{"login", "no\n", exitFailure, "nothing was deleted"},
		{"login", "yes\n", 0, "Deleted 1 VM"},
		{"--all --yes", "", 0, "delete hpc-login-001 (1 VM of instances.login)"},
		{"login --yes --json", "", 0, `"name": "hpc-login-001"`},
		{"logn --yes", "", exitFailure, "is no nodeset or group"},
		{"--yes", "", exitWrongCall, "or give --all"},
		{"login --all --yes", "", exitWrongCall, "or give --all"},
	} {
		t.Run(c.args+" "+c.stdin, func(t *testing.T) {
			site := newExampleSite(t, "")
			path := filepath.Join(site.dir, "config.toml")
			text, err := os.ReadFile(path)
			if err == nil {
				err = os.WriteFile(path, bytes.Replace(text, []byte("[daemon]"), []byte("[daemon]\nsocket = 'none.sock'"), 1), 0o600)
			}
			if err != nil {
				t.Fatal(err)
			}
			labels := map[string]string{instance.ClusterLabel: "hpc", instance.GroupLabel: "login", instance.ManagedLabel: site.introduce().Stamp("")}
			if _, err := site.cloud.AddVM(gcesim.VM{Project: "my-project", Zone: "us-central1-a", Name: "hpc-login-001", Labels: labels}); err != nil {
				t.Fatal(err)
			}
			var out, errs bytes.Buffer
			args := append([]string{"slurm-gcpd", "--config", path, "destroy"}, strings.Fields(c.args)...)
			status := run(t.Context(), args, strings.NewReader(c.stdin), &out, &errs)
			if _, left := site.cloud.FindVM("hpc-login-001"); status != c.status || left != (status != 0) || !strings.Contains(out.String()+errs.String(), c.says) {
				t.Errorf("status %d, VM left %t:\n%s%s", status, left, &out, &errs)
			}
			if err := json.Unmarshal(out.Bytes(), &destroy.Result{}); err != nil && strings.Contains(c.args, "--json") {
				t.Errorf("%v in %s", err, &out)
			}
			t.Logf("\n%s%s", &out, &errs)
		})
	}
}
