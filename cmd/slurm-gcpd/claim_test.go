package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/claim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

func TestClaimCommand(t *testing.T) {
	for _, c := range []struct {
		args, stdin string
		status      int
		says        string
	}{
		{"oldhost2", "", exitFailure, "give --yes"},
		{"oldhost2", "no\n", exitFailure, "nothing was claimed"},
		{"oldhost2", "yes\n", 0, "Claimed 1 VM"},
		{"oldhost2 --yes --json", "", 0, `"hpc-login-001"`},
		{"mistyped --yes", "", exitFailure, "has the identity mistyped"},
		{"hpc-login-001 --yes", "", exitWrongCall, "is no identity"},
	} {
		t.Run(c.args+" "+c.stdin, func(t *testing.T) {
			site := newExampleSite(t, "")
			want := site.introduce().Stamp("")
			for name, text := range map[string]string{"scontrol": "echo NodeName=own CPUTot=1 RealMemory=1 State=IDLE BootTime=None", "squeue": "echo 'JOBID|'"} {
				if err := os.WriteFile(filepath.Join(site.dir, name), []byte("#!/bin/sh\n"+text+"\n"), 0o755); err != nil {
					t.Fatal(err)
				}
			}
			labels := map[string]string{instance.ClusterLabel: "hpc", instance.GroupLabel: "login", instance.ManagedLabel: "v2-oldhost2"}
			if _, err := site.cloud.AddVM(gcesim.VM{Project: "my-project", Zone: "us-central1-a", Name: "hpc-login-001", Labels: labels}); err != nil {
				t.Fatal(err)
			}
			var out, errs bytes.Buffer
			args := append([]string{"slurm-gcpd", "--config", filepath.Join(site.dir, "config.toml"), "claim"}, strings.Fields(c.args)...)
			status := run(t.Context(), args, strings.NewReader(c.stdin), &out, &errs)
			vm, _ := site.cloud.FindVM("hpc-login-001")
			if claimed := vm.Labels[instance.ManagedLabel] == want; status != c.status || claimed != (status == 0) || !strings.Contains(out.String()+errs.String(), c.says) {
				t.Errorf("status %d, claimed %t:\n%s%s", status, claimed, &out, &errs)
			}
			if err := json.Unmarshal(out.Bytes(), &claim.Result{}); err != nil && strings.Contains(c.args, "--json") {
				t.Errorf("%v in %s", err, &out)
			}
		})
	}
}
