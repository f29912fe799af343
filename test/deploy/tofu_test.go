//go:build deploy

package deploy

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// gcloud notes its calls. Files beside it make it list VMs, or fail for the controller.
const gcloud = `#!/bin/sh
cd "${0%/*}"
echo "$*" >>calls
case "$*" in
*' list '*) cat left 2>/dev/null; exit 0 ;;
*' start '*) [ ! -e gone ] ;;
*'bash -s'*) grep -q '^main "' && [ ! -e refuses ] ;;
esac
`

type resource struct {
	Type, Name string
	Index      json.RawMessage
	Values     struct {
		Metadata    map[string]string
		Permissions []string
	}
}

type module struct {
	Resources []resource
	Children  []module `json:"child_modules"`
}

// find returns a resource of the module or of those that it calls. index is JSON, or empty.
func (m module) find(kind, name, index string) (resource, bool) {
	for _, r := range m.Resources {
		if r.Type == kind && r.Name == name && string(r.Index) == index {
			return r, true
		}
	}
	for _, child := range m.Children {
		if r, found := child.find(kind, name, index); found {
			return r, true
		}
	}
	return resource{}, false
}

func (m module) vm(name string) map[string]string {
	r, _ := m.find("google_compute_instance", name, "")
	return r.Values.Metadata
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o755))
}

// standInGcloud puts one first on the PATH, and returns its directory.
func standInGcloud(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	write(t, filepath.Join(dir, "gcloud"), gcloud)
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return dir
}

// moduleTests returns the module's own: their mocks and variables, and their runs.
func moduleTests(t *testing.T) (mocks, runs string) {
	t.Helper()
	mocks, runs, _ = strings.Cut(read(t, "../../deploy/tests/module.tftest.hcl"), "\nrun ")
	return mocks, "\nrun " + strings.ReplaceAll(runs, "command = plan", "command = apply")
}

// apply carries out the runs of a test file on a copy, and returns each one's state and gcloud's calls.
func apply(t *testing.T, tests string) (states map[string]module, calls string) {
	t.Helper()
	repo, bin := t.TempDir(), standInGcloud(t)
	for _, dir := range []string{"deploy", "node", "examples"} {
		must(t, os.CopyFS(filepath.Join(repo, dir), os.DirFS("../../"+dir)))
	}
	write(t, filepath.Join(repo, "deploy", "applied", "all.tftest.hcl"), tests)
	t.Setenv("TF_DATA_DIR", t.TempDir())
	var output []byte
	for _, args := range [][]string{{"get"}, {"test", "-json", "-verbose"}} {
		tofu := exec.CommandContext(t.Context(), "tofu", append(args, "-test-directory=applied")...)
		tofu.Dir = filepath.Join(repo, "deploy")
		var err error
		if output, err = tofu.CombinedOutput(); err != nil {
			t.Errorf("tofu %s: %v", args[0], err)
		}
	}
	states = map[string]module{}
	for line := range bytes.Lines(output) {
		var message struct {
			Level string `json:"@level"`
			Run   string `json:"@testrun"`
			State *struct {
				Values struct {
					Root module `json:"root_module"`
				}
			} `json:"test_state"`
		}
		if err := json.Unmarshal(line, &message); err != nil || message.Level == "error" {
			t.Fatalf("tofu says %.3000s (%v)", line, err)
		} else if message.State != nil {
			states[message.Run] = message.State.Values.Root
		}
	}
	return states, read(t, filepath.Join(bin, "calls"))
}
