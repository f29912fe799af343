package slurmconf

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// writeSite writes files, and returns the path of slurm.conf among them.
func writeSite(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(text), 0o644))
	}
	return filepath.Join(dir, "slurm.conf")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestReadFollowsSlurmsSyntax(t *testing.T) {
	path := writeSite(t, map[string]string{
		"slurm.conf": "ClusterName=hpc\r\nSlurmUser=first\n# Commented=1 \\\nSpaced = a # b\nEscaped=a\\#b\nQuoted=\"a b\"\n" +
			"Joined=a,\\ # comment\nb\nSingle='a b'\ninclude d/%c.conf\nInclude cloud.conf\nInclude absent.conf\nDangling=a\\",
		"d/hpc.conf":    "slurmuser=slurm\nInclude nested.conf\nInclude top.conf",
		"d/nested.conf": "Nested=1",
		"top.conf":      "Top=1",
		"cloud.conf":    "Ours=1\nTop=2",
	})
	site, err := Read(path)
	must(t, err)
	for key, want := range map[string]string{
		"clustername": "hpc", "Commented": "", "Spaced": "a", "Escaped": "a#b", "Quoted": "a b", "Joined": "a,b",
		"Single": "'a", "Nested": "1", "Top": "1", "Ours": "", "Dangling": "a",
	} {
		if got, _ := site.Value(key); got != want {
			t.Errorf("%s = %q, want %q", key, got, want)
		}
	}
	if _, line := site.Value("Joined"); line.Place.String() != path+":7" || line.Late {
		t.Errorf("Joined is at %+v", line)
	}
	if last := site.Includes[len(site.Includes)-1]; !last.Missing {
		t.Errorf("%+v is not missing", last)
	}
	if got := SlurmUser(path); got != "slurm" {
		t.Errorf("SlurmUser = %q", got)
	}
}

func TestReadStopsAtItsLimits(t *testing.T) {
	for want, other := range map[string]string{
		"includes itself":         "Include slurm.conf",
		"more than 4096 includes": strings.Repeat("Include absent\n", maxIncludes),
		"past 32 MiB":             "Include /dev/zero",
	} {
		path := writeSite(t, map[string]string{"slurm.conf": "SlurmUser=slurm\nInclude other", "other": other})
		if _, err := Read(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if got := SlurmUser(path); got != "slurm" {
			t.Errorf("%s: SlurmUser = %q", want, got)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add("A = \"b c\" D=e\\\n,f # g\nNodeName=n[1-2] State=CLOUD\nSuspendExcNodes=a\\#:1\n")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(strings.NewReplacer("\\", "", "\n", "").Replace(text)), "include") {
			return // it would open arbitrary paths
		}
		out := render(t, "22.05", "min_nodes = 1", writeSite(t, map[string]string{"slurm.conf": text}))
		if !strings.HasPrefix(out.Files[0].Content, header) {
			t.Error("cloud.conf has no header")
		}
	})
}
