package simulation

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/check"
	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// example returns a file's tables, moved to this world's project and region.
func example(t *testing.T, path string) setup {
	text, err := os.ReadFile(path)
	must(t, err)
	own := regexp.MustCompile(`(?m)^(cluster|project|region|sync_interval) *=.*$|^\[daemon\]$`)
	return setup{seeded: true, nodesets: strings.ReplaceAll(own.ReplaceAllString(string(text), ""), "us-east5", region)}
}

// grantWhatCheckAsks leaves the daemon only the permissions that "check" has asked about, and wants the manual to have each.
func (w *world) grantWhatCheckAsks() {
	client, err := gce.New(w.t.Context(), w.config().Compute, gce.Options{Transport: w.cloud.Transport()})
	must(w.t, err)
	defer client.Close()
	asked := map[string]bool{}
	w.cloud.SetGrants(func(_, permission string) bool {
		asked[permission] = true
		return true
	})
	check.All(w.t.Context(), w.config(), client, slurm.New(w.slurm))
	w.cloud.SetGrants(func(_, permission string) bool { return asked[permission] })

	var manual []byte
	for _, path := range []string{"../../examples/iam-role.yaml", "../../docs/permissions.md"} {
		text, err := os.ReadFile(path)
		must(w.t, err)
		manual = append(manual, text...)
	}
	for permission := range asked {
		w.contains("the manual", string(manual), permission)
	}
}

// skipTo has every create meet a stockout until the daemon has come to a rung.
func (w *world) skipTo(rung int) {
	w.cloud.SetFaults(func(r gcesim.Request) (f gcesim.Fault) {
		locked(w, func() {
			for _, line := range slices.Backward(w.trace) {
				if strings.Contains(line, "creating VMs") {
					creates := strings.HasSuffix(r.Method, "bulkInsert") || r.Method == "instanceGroupManagers.insert"
					f.OperationCode = ifElse(creates && rung > 0 && !strings.Contains(line, fmt.Sprintf("(fallback %d)", rung)), "ZONE_RESOURCE_POOL_EXHAUSTED", "")
					return
				}
			}
		})
		return f
	})
}

func (w *world) buysAndDeletes(set *config.Nodeset, rung int) {
	w.t.Helper()
	w.skipTo(rung)
	before := w.counter("vm_creates_total", set.Name, fmt.Sprint(rung))
	nodes := set.Nodes[len(set.Nodes)-max(2, set.SliceSize):]
	job := w.submit(hourOn(hostlist.Compress(nodes)))
	w.awaitJob(5*time.Minute, job, slurm.Running)
	equal(w, fmt.Sprintf("VMs from rung %d of %s", rung, set.Name), w.counter("vm_creates_total", set.Name, fmt.Sprint(rung))-before, len(nodes))
	vm := w.vm(nodes[0])
	w.slurm.Cancel(job)
	w.await(10*time.Minute, "its VMs go", func() bool { return !w.exists(vm) })
	time.Sleep(4 * time.Minute) // until no stockout is remembered
}

func TestEachExampleWorksUnderTheDocumentedPermissions(t *testing.T) {
	paths, err := filepath.Glob("../../examples/*.toml")
	must(t, err)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			simulate(t, example(t, path), func(w *world) {
				time.Sleep(2 * time.Minute)
				for _, set := range w.config().Nodesets {
					for rung := range set.Rungs {
						w.buysAndDeletes(set, rung)
					}
				}
				for _, group := range w.config().Groups {
					vm := w.vm(group.Names[0])
					w.replace(vm.Name)
					w.await(5*time.Minute, "the login VM is made anew", func() bool { _, made := w.cloud.FindVM(vm.Name); return made && !w.exists(vm) })
				}
				equal(w, "leftover instance groups", fmt.Sprint(w.leftoverMIGs()), "[]")
				w.wantNoProblemBut()
			})
		})
	}
}
