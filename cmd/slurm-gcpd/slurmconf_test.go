package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSlurmConfCommand(t *testing.T) {
	site := newExampleSite(t, "")
	out, notes := site.run(0, "slurm-conf")
	for _, want := range []string{
		"NodeName=hpc-cpu-[0-199] State=CLOUD CPUs=30 Boards=1 SocketsPerBoard=2 CoresPerSocket=15 ThreadsPerCore=1 RealMemory=238160",
		"Gres=gpu:a100:8 CoreSpecCount=2", "PrivateData=cloud",
	} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in\n%s", want, out)
		}
	}
	if !strings.Contains(notes, "use --out DIR") || !strings.Contains(notes, "once slurm.conf exists") {
		t.Errorf("notes: %s", notes)
	}

	site.run(exitWrongCall, "slurm-conf", "--slurm-version", "new")
	if out, _ := site.run(0, "slurm-conf", "--slurm-version", "24.11", "--out", site.dir, "--json"); !strings.Contains(out, "PowerDownOnIdle=YES") {
		t.Errorf("for 24.11: %s", out)
	}
	if info, err := os.Stat(filepath.Join(site.dir, "slurm-gcpd-resume")); err != nil || info.Mode() != 0o755 {
		t.Errorf("the wrapper: %v, %v", info, err)
	}

	site.cloud.RemoveTemplate("my-project", "", "hpc-gpu")
	if out, errs := site.run(exitFailure, "slurm-conf"); out != "" || !strings.Contains(errs, "nodeset gpu") {
		t.Errorf("without a template: %s%s", out, errs)
	}
}
