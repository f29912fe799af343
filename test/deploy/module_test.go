//go:build deploy

package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/iam"
)

func TestEachConfigIsSoundAndHasTheRoleThatItNeeds(t *testing.T) {
	mocks, runs := moduleTests(t)
	states, _ := apply(t, mocks+runs)
	examples, err := os.ReadDir("../../deploy/examples")
	must(t, err)
	for _, example := range examples {
		if _, tested := states[example.Name()]; !tested {
			t.Errorf("the example %s has no run", example.Name())
		}
	}
	for run, state := range states {
		path := filepath.Join(t.TempDir(), "config.toml")
		write(t, path, state.vm("controller")["slurm-gcpd-config"])
		said, err := exec.CommandContext(t.Context(), os.Getenv("SLURM_GCPD_BINARY"), "check", "--offline", "--config", path).CombinedOutput()
		if err != nil || !strings.Contains(string(said), "0 errors, 0 warnings") {
			t.Fatalf("%s: %s (%v)\n%s", run, said, err, read(t, path))
		}
		cfg, err := config.Load(path)
		must(t, err)

		uses := iam.LeastRole()
		for _, set := range cfg.Nodesets {
			for _, rung := range set.Rungs {
				uses = append(uses, iam.Of(&rung.Machine, set)...)
			}
		}
		if run == "every_feature" {
			uses = append(uses, iam.OwnImage, iam.ExternalOnSubnet, iam.FixedExternal) // check learns of these from the templates
			if got := cfg.Nodesets[slices.IndexFunc(cfg.Nodesets, func(s *config.Nodeset) bool { return s.Name == "t4" })].Metadata["text"]; got != "a: \"b\": <c>\\\n${d} é" {
				t.Errorf("a text has become %q", got)
			}
		}
		role, _ := state.find("google_project_iam_custom_role", "daemon", "")
		if diff := cmp.Diff(iam.Permissions(uses...), slices.Sorted(slices.Values(role.Values.Permissions))); diff != "" {
			t.Errorf("%s: the role is not what the table calls for:\n%s", run, diff)
		}
	}
}

func TestControllerIsCalledForEachChangeAndAtTheEnd(t *testing.T) {
	mocks, _ := moduleTests(t)
	states, calls := apply(t, mocks+`
run "first" {}
run "again" {}
run "changed" {
  variables { slurm_conf = "MaxArraySize=5000" }
}`)
	revision := func(run string) string { return states[run].vm("controller")["slurm-gcpd-revision"] }
	var got []string
	for _, call := range regexp.MustCompile(`bash -s -- (.*)`).FindAllStringSubmatch(calls, -1) {
		got = append(got, call[1])
	}
	if diff := cmp.Diff([]string{"apply " + revision("first"), "apply " + revision("changed"), "destroy"}, got); diff != "" {
		t.Error(diff)
	}
	if !strings.Contains(calls, "--zone=us-central1-b ") {
		t.Errorf("the controller is not in the first ordinary zone:\n%s", calls)
	}
}

func TestDestroyStopsWhileAVMIsLeft(t *testing.T) {
	for files, want := range map[string]string{"": "", "gone": "", "gone left": "are left: hpc-cpu-3", "left": "are left: hpc-cpu-3", "refuses": "its disks stay"} {
		dir := standInGcloud(t)
		for name := range strings.FieldsSeq(files) {
			write(t, filepath.Join(dir, name), "hpc-cpu-3\n")
		}
		destroy := exec.CommandContext(t.Context(), "../../deploy/scripts/remote.sh", "destroy")
		destroy.Env = append(os.Environ(), "PROJECT=p", "ZONE=z", "CONTROLLER=c", "CLUSTER=hpc", "ACCOUNTS=node")
		if said, err := destroy.CombinedOutput(); (err == nil) != (want == "") || !strings.Contains(string(said), want) {
			t.Errorf("with %q it says %q (%v), want %q", files, said, err, want)
		}
	}
}

func TestRoleKeepsWhatARemovedNodesetNeeded(t *testing.T) {
	const role = `{ title = %q, permissions = [%s], deleted = false, description = "", id = "", name = "", role_id = "", stage = "GA" }`
	mocks, _ := moduleTests(t)
	states, _ := apply(t, mocks+fmt.Sprintf(`
run "later" {
  override_data {
    target = data.google_project_iam_custom_roles.all
    values = { roles = [`+role+`, `+role+`] }
  }
}`, "slurm-gcpd of hpc", `"compute.instanceGroupManagers.delete", "compute.instances.update"`, "slurm-gcpd of other", `"compute.addresses.deleteInternal"`))
	got, _ := states["later"].find("google_project_iam_custom_role", "daemon", "")
	want := append(iam.Permissions(iam.LeastRole()...), "compute.instanceGroupManagers.delete")
	if diff := cmp.Diff(want, got.Values.Permissions, cmpopts.SortSlices(strings.Compare)); diff != "" {
		t.Error(diff)
	}
}

func TestChangeThatWouldCostADiskOrTheControllerIsRefused(t *testing.T) {
	mocks, _ := moduleTests(t)
	_, calls := apply(t, mocks+`
run "first" {}
run "smaller" {
  command = plan
  variables { home_gb = 50 }
  expect_failures = [terraform_data.applied]
}
run "newer_series" {
  command = plan
  variables { controller_machine_type = "n4-standard-4" }
  expect_failures = [google_compute_instance.controller]
}
run "larger" {
  variables { home_gb = 500 }
}`)
	if grown := regexp.MustCompile(`disks resize \S+ \S+`).FindAllString(calls, -1); !slices.Equal(grown, []string{"disks resize hpc-home --size=500GB"}) {
		t.Errorf("the calls to grow /home are %q", grown)
	}
}
