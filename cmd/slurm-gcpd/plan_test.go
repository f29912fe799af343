package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/plan"
)

func TestPlanCommand(t *testing.T) {
	site := newExampleSite(t, "")
	if out, errs := site.run(exitFailure, "plan", "--json"); out != "" || !strings.Contains(errs, "reading Slurm whole") {
		t.Errorf("without Slurm: %s%s", out, errs)
	}
	for name, text := range map[string]string{
		"slurm.conf": "NodeName=own\n",
		"scontrol": `#!/bin/sh
case $* in
*nodes) echo NodeName=own CPUTot=1 RealMemory=1 State=IDLE BootTime=None ;;
*reservation) echo No reservations in the system ;;
*config) printf '%s=1\n' ResumeRate SuspendRate ResumeTimeout SuspendTimeout SlurmdTimeout SuspendTime; echo SLURM_VERSION=24.11 ;;
esac`,
		"squeue": "#!/bin/sh\necho 'JOBID|'\n",
	} {
		if err := os.WriteFile(filepath.Join(site.dir, name), []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	out, _ := site.run(0, "plan", "--json")
	var result plan.Plan
	if err := json.Unmarshal([]byte(out), &result); err != nil || len(result.Changes) == 0 || result.Changes[0].Action != plan.Create {
		t.Errorf("got %s (%v)", out, err)
	}
	if out, _ := site.run(0, "plan"); out != result.String() {
		t.Errorf("the text is not the JSON's:\n%s", out)
	}
}
