package node

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func write(t *testing.T, dir, name, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
}

// machine returns a directory with a VM's settings, and the only programs that it has.
func machine(t *testing.T, settings string, standIns map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range strings.Fields("timeout findmnt stat tail grep sed sort paste find touch") {
		path, err := exec.LookPath(name)
		if err == nil {
			err = os.Symlink(path, filepath.Join(dir, name))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	programs := map[string]string{"df": "echo Avail; echo 9000", "journalctl": ":", "nvidia-smi": "echo '0, 0'; echo '1, [N/A]'"}
	for name, usual := range programs {
		if body, given := standIns[name]; !given {
			write(t, dir, name, "#!/bin/sh\n"+usual+"\n")
		} else if body != "" {
			write(t, dir, name, "#!/bin/sh\n"+body+"\n")
		}
	}
	write(t, dir, "settings", "export PATH="+dir+" console="+dir+"/console checks='mounts disk gpus' gpus=2 mounts=(/)\n"+settings+"\n")
	return dir
}

func TestHealthCheckFindsEachFault(t *testing.T) {
	xid := func(code string) map[string]string {
		return map[string]string{"journalctl": "echo 'NVRM: Xid (PCI:0000:00:04): " + code + ", pid=7, text'"}
	}
	smi := func(body string) map[string]string { return map[string]string{"nvidia-smi": body} }
	for name, c := range map[string]struct {
		settings string
		programs map[string]string
		want     string
	}{
		"none":                     {want: "healthy"},
		"a lost mount":             {settings: "mounts=(/ /etc/passwd)", want: "/etc/passwd is not mounted"},
		"a full disk":              {programs: map[string]string{"df": `echo Avail; [ "$3" = /tmp ] && echo '  12' || echo 9000`}, want: "/tmp has only 12 MiB free"},
		"no df":                    {programs: map[string]string{"df": ""}, want: "df cannot read /;"},
		"a lost GPU":               {programs: smi("echo '0, 0'"), want: "only 1 of 2 GPUs answer"},
		"ECC errors":               {programs: smi("echo '0, 0'; echo '1, 3'"), want: "GPU 1 has 3 uncorrected ECC errors"},
		"a GPU that needs a reset": {programs: smi("echo '0, [GPU requires reset]'; echo '1, 0'"), want: "GPU 0 says [GPU requires reset]"},
		"no driver":                {programs: smi("echo 'no driver'; exit 9"), want: "nvidia-smi has failed: no driver"},
		"no nvidia-smi":            {programs: smi(""), want: "nvidia-smi is missing"},
		"none is needed":           {settings: "gpus=0", programs: smi(""), want: "healthy"},
		"a fatal XID":              {programs: xid("79"), want: "GPU PCI:0000:00:04 has had XID 79"},
		"a job's own XID":          {programs: xid("13"), want: "healthy"},
		"one that begins alike":    {programs: xid("480"), want: "healthy"},
		"a process of that name":   {programs: map[string]string{"journalctl": "echo 'x NVRM: Xid (a): 79, segfault'"}, want: "healthy"},
		"no journalctl":            {programs: map[string]string{"journalctl": ""}, want: "XIDs cannot be checked"},
		"two faults":               {settings: "mounts=(/etc/passwd)", programs: smi(""), want: "not mounted; nvidia-smi is missing"},
		"a check that is off":      {settings: "checks=disk", programs: smi(""), want: "healthy"},
	} {
		dir := machine(t, c.settings, c.programs)
		check := exec.CommandContext(t.Context(), "../../node/health-check", "--report")
		check.Env = []string{"SLURM_GCPD_NODE_DIR=" + dir}
		said, err := check.Output()
		console, _ := os.ReadFile(filepath.Join(dir, "console")) // a sound VM has written none
		if healthy := c.want == "healthy"; !strings.Contains(string(said), c.want) || healthy != (err == nil) || healthy == strings.Contains(string(console), c.want) {
			t.Errorf("%s: it says %q (%v), and on the console %q; want %q", name, said, err, console, c.want)
		}
	}
}

func TestHealthCheckDoesNothingWhereTheStartupScriptHasNotRun(t *testing.T) {
	check := exec.CommandContext(t.Context(), "../../node/health-check")
	check.Env = []string{"SLURM_GCPD_NODE_DIR=" + t.TempDir(), "PATH=/nowhere", "SLURMD_NODENAME=own"}
	if said, err := check.CombinedOutput(); err != nil || len(said) > 0 {
		t.Errorf("it says %q (%v)", said, err)
	}
}

func TestTimerYieldsToSlurm(t *testing.T) {
	dir := machine(t, "mounts=(/etc/passwd)", nil)
	run := func(env string, flags ...string) string {
		check := exec.CommandContext(t.Context(), "../../node/health-check", flags...)
		check.Env = []string{"SLURM_GCPD_NODE_DIR=" + dir, env}
		said, _ := check.Output() // a fault is a failure
		return string(said)
	}
	if alone, bySlurm, after := run("A=", "--timer"), run("SLURMD_NODENAME=n"), run("A=", "--timer"); alone == "" || bySlurm == "" || after != "" {
		t.Errorf("the timer says %q, then Slurm's run %q, and the timer again %q", alone, bySlurm, after)
	}
}

// The rules are only printed. They are loaded in the guest of "make test-deploy-vms", for other addresses.
func TestGuardClosesGooglesAddressesByDefault(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "systemctl", "#!/bin/sh\necho root\n")
	guard := exec.CommandContext(t.Context(), "../../node/guard", "print")
	guard.Env = []string{"PATH=" + dir + ":" + os.Getenv("PATH")}
	rules, err := guard.Output()
	for _, want := range []string{
		"meta skuid 0 accept",
		"ip daddr 169.254.169.254 meta skuid >= 1000 tcp dport != 53 reject",
		"ip6 daddr fd20:ce::254 meta skuid >= 1000 tcp dport != 53 reject",
	} {
		if err != nil || !strings.Contains(string(rules), want) {
			t.Errorf("%q is missing (%v):\n%s", want, err, rules)
		}
	}
}

func TestStartupScriptHasTheLatestFiles(t *testing.T) {
	want, err := exec.CommandContext(t.Context(), "../../scripts/bundle-startup.sh").Output()
	if err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile("../../examples/startup-script.sh"); err != nil || string(got) != string(want) {
		t.Errorf("run: make examples/startup-script.sh (%v)", err)
	}
}
