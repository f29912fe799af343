//go:build deploy

package deploy

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

var deb = flag.String("deb", "", "the package, for the test that boots a guest")

// guestRun points the daemon at the simulator, and gives the nodes addresses on the guest's own bridge.
// An emulator takes minutes to install Slurm.
const guestRun = `
run %q {
  variables {
    package  = %q
    config   = { compute = { endpoint = "http://127.0.0.1:8080" }, slurm = { resume_timeout = "15m" } }
    nodesets = {
      cpu = { machine_type = "n2-standard-2", provisioning = "spot", min_nodes = 1, static_ips = ["10.0.1.10"] }
      %s
    }
  }
}`

func TestRenderedScriptsRunACluster(t *testing.T) {
	if *deb == "" {
		t.Skip(`this boots a guest: run "make test-deploy-vms"`)
	}
	tests, _ := moduleTests(t)
	for _, run := range [][2]string{
		{"first", ""},
		{"second", `open = { machine_type = "n2-standard-2", metadata_for_jobs = true, static_ips = ["10.0.1.11"], setup_script = "#!/bin/sh\ntouch /set-up" }`},
		{"refused", `more = { machine_type = "n2-standard-2", max_nodes = 1, node_conf = { Nonsense = 1 } }`},
	} {
		tests += fmt.Sprintf(guestRun, run[0], *deb, run[1])
	}
	states, _ := apply(t, tests)

	rendered := t.TempDir()
	save := func(name string, metadata map[string]string) {
		for key, value := range metadata {
			write(t, filepath.Join(rendered, name, key), value)
		}
	}
	for run, state := range states {
		save(run, state.vm("controller"))
	}
	save("login", states["first"].vm("login"))
	for _, set := range []string{"cpu", "open"} {
		template, _ := states["second"].find("google_compute_instance_template", "nodes", `"`+set+`"`)
		save(set, template.Values.Metadata)
	}
	boot := exec.CommandContext(t.Context(), "./boot.sh", rendered, *deb)
	boot.Stdout, boot.Stderr = os.Stdout, os.Stderr
	must(t, boot.Run())
}
