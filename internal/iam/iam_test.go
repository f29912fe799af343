package iam

import (
	"encoding/json"
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the table into the manual, the example role and the module")

// keepsTo wants the part of a file that follows a heading to be a text.
func keepsTo(t *testing.T, path, part, want string) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	at := regexp.MustCompile(part).FindSubmatchIndex(text)
	if at == nil {
		t.Fatalf("%s has nothing that matches %s", path, part)
	}
	if *update {
		err = os.WriteFile(path, []byte(string(text[:at[2]])+want+string(text[at[3]:])), 0o600)
	} else if got := string(text[at[2]:at[3]]); got != want {
		t.Errorf("%s has\n%s\nand -update would write\n%s", path, got, want)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestExampleRoleIsTheTables(t *testing.T) {
	keepsTo(t, "../../examples/iam-role.yaml", `(?s)includedPermissions:\n(.*)`, "  - "+strings.Join(Permissions(LeastRole()...), "\n  - ")+"\n")
}

func TestManualHasEachFurtherUse(t *testing.T) {
	var rows strings.Builder
	for _, r := range Table()[len(LeastRole()):] {
		rows.WriteString("| " + r.With + " | `" + strings.Join(r.Permissions, "`, `") + "` |\n")
	}
	keepsTo(t, "../../docs/permissions.md", `\| With \| Permissions \|\n\|---\|---\|\n((?:\|.*\n)*)`, rows.String())
}

// deploy/accounts.tf says which of these a cluster needs, and test/deploy tests that.
func TestModuleHasTheTablesPermissions(t *testing.T) {
	uses := map[string][]Use{
		"always": LeastRole(), "own_image": {OwnImage}, "external": {ExternalOnSubnet, FixedExternal},
		"static_ips": {StaticIPs}, "reserve_ips": {ReserveIPs}, "job_labels": {JobLabels}, "early_maintenance": {EarlyMaintenance},
		"policy": {Policy}, "placement": {Placement}, "reservation": {Reservation}, "groups": {Groups, GroupsPerhaps}, "slices": {SlicesPerhaps},
	}
	permissions := map[string][]string{}
	for name, list := range uses {
		permissions[name] = Permissions(list...)
	}
	want, err := json.MarshalIndent(permissions, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	keepsTo(t, "../../deploy/permissions.json", `(?s)(.*)`, string(want)+"\n")
}
