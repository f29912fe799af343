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
	const nested = `
access_config = {}
additional_networks = { access_config = {}, ipv6_access_config = {}, alias_ip_range = {} }
`
	root, err := parseDocument("c.toml", "[nodeset.NAME]\nfallback = {}\nschedule = {}"+nested+"[instances.NAME]"+nested+"[partition.NAME]\n")
	if err != nil {
		t.Fatal(err)
	}
	readConfig(root)
	var known []string
	for _, table := range root.doc.tables {
		for _, key := range table.known {
			// These are mere headings.
			if !slices.Contains([]string{"daemon", "slurm", "compute", "cost", "nodeset", "instances", "partition", "replace", "placement", "flex_start"}, key) {
				known = append(known, table.keyPath(key).String())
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
	prefixes := []string{""}
	for line := range strings.Lines(reference) {
		if heading, ok := strings.CutPrefix(line, "### `["); ok {
			prefixes = []string{strings.Trim(heading, "[]`\n") + "."}
		} else if line == "### Keys of every VM\n" {
			prefixes = []string{"nodeset.NAME.", "instances.NAME."}
		} else if line == "### Keys of an additional network\n" {
			prefixes = []string{"nodeset.NAME.additional_networks.", "instances.NAME.additional_networks."}
		} else if row, ok := strings.CutPrefix(line, "| `"); ok {
			key, _, _ := strings.Cut(row, "`")
			for _, prefix := range prefixes {
				documented = append(documented, prefix+key)
			}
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
