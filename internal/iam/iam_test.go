package iam

import (
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the table into the manual and the example role")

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
