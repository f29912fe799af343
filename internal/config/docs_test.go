package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// The loader learns its keys by asking for them, so a load lists them all.
func TestManualListsExactlyTheKeys(t *testing.T) {
	root, err := parseDocument("c.toml", "[nodeset.NAME]\n[partition.NAME]\n")
	if err != nil {
		t.Fatal(err)
	}
	readConfig(root)
	var known []string
	for _, table := range root.doc.tables {
		for _, key := range table.known {
			if key := table.keyPath(key).String(); !slices.Contains([]string{"daemon", "slurm", "compute", "nodeset", "partition"}, key) {
				known = append(known, key)
			}
		}
	}

	manual, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	_, reference, _ := strings.Cut(string(manual), "\n## Keys\n")
	reference, _, _ = strings.Cut(reference, "\n## ")
	var documented []string
	prefix := ""
	for line := range strings.Lines(reference) {
		if heading, ok := strings.CutPrefix(line, "### `["); ok {
			prefix = strings.Trim(heading, "[]`\n") + "."
		} else if row, ok := strings.CutPrefix(line, "| `"); ok {
			key, _, _ := strings.Cut(row, "`")
			documented = append(documented, prefix+key)
		}
	}
	slices.Sort(known)
	slices.Sort(documented)
	if diff := cmp.Diff(known, documented); diff != "" {
		t.Errorf("-loader +manual:\n%s", diff)
	}
}

func TestExamplesLoad(t *testing.T) {
	paths, err := filepath.Glob("../../examples/*.toml")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	for _, path := range paths {
		if _, err := Load(path); err != nil {
			t.Error(err)
		}
	}
}
