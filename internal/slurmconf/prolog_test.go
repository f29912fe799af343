package slurmconf

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// inPlace renders into slurm.conf's directory, for a program that notes each of its starts in the file "ran".
func inPlace(t *testing.T, version, site, extra string) Input {
	t.Helper()
	path := writeSite(t, map[string]string{"slurm.conf": site})
	in, dir := input(t, version, extra, path), filepath.Dir(path)
	in.Dir, in.Hooks = dir, Hooks{Binary: filepath.Join(dir, "it's ours"), Config: "/c.toml", OutDir: dir, InPlace: true}
	must(t, os.WriteFile(in.Hooks.Binary, []byte("#!/bin/sh\necho ours >>ran; exit 3\n"), 0o755))
	return in
}

func TestPrologIsRenderedOnlyWhereSlurmWillFindIt(t *testing.T) {
	const backup, insist = "SlurmctldHost=a\nSlurmctldHost=b", "[slurm]\nprolog=true"
	staged := func(h *Hooks) { h.InPlace = false }
	for name, c := range map[string]struct {
		version, site, config string
		change                func(*Hooks)
		rendered              bool
		note                  string
	}{
		"by default":                {"22.05", "", "", nil, true, ""},
		"whatever hook_dir has":     {"24.11", "", "[slurm]\nhook_dir='/h'", nil, true, ""},
		"switched off":              {"24.11", "", "[slurm]\nprolog=false", nil, false, ""},
		"named by the site":         {"24.11", "PrologSlurmctld=/x/slurm-gcpd-prolog", "", nil, false, ""},
		"printed":                   {"24.11", "", insist, func(h *Hooks) { h.OutDir = "" }, false, "only apply or --out"},
		"noexec":                    {"24.11", "", insist, func(h *Hooks) { h.NoExec = true }, false, "noexec"},
		"to be moved":               {"24.11", "", "", staged, false, "moved"},
		"to be moved, and insisted": {"24.11", "", insist, staged, true, ""},
		"a backup":                  {"24.11", backup, "", nil, false, "backup controller"},
		"a backup, and insisted":    {"24.11", backup, insist, nil, true, ""},
		"beside another on 24.05":   {"24.05", "PrologSlurmctld=/theirs", "", nil, false, "24.05"},
	} {
		in := inPlace(t, c.version, c.site, c.config)
		if c.change != nil {
			c.change(&in.Hooks)
		}
		out, err := Render(in)
		must(t, err)
		named, notes := strings.Contains(out.Files[0].Content, prologKey+"="+filepath.Join(in.Dir, prologName)), strings.Join(out.Notes, "\n")
		if named != c.rendered || out.has(prologName) != c.rendered || strings.Contains(notes, prologKey) != (c.note != "") || !strings.Contains(notes, c.note) {
			t.Errorf("%s: got %s and the notes %s", name, out.Files[0].Content, notes)
		}
	}
}

func TestPrologScriptStartsTheProgramOnlyForOurNodes(t *testing.T) {
	theirs := filepath.Join(t.TempDir(), "theirs")
	must(t, os.WriteFile(theirs, []byte("#!/bin/sh\necho theirs >>ran; [ $SLURM_JOB_NODELIST != refused ]\n"), 0o755))
	for _, c := range []struct{ version, site string }{{"22.05", ""}, {"22.05", theirs}, {"24.11", theirs}} {
		in := inPlace(t, c.version, prologKey+"="+c.site, "")
		out, err := Render(in)
		must(t, err)
		must(t, out.Write(in.Dir))
		wraps := c.site != "" && c.version == "22.05"
		for nodes, ours := range map[string]bool{"c-a-0": true, "c-a-[0-1],own": true, "own[1-2],c-a-3": true, "own": false, "xc-a-0": false, "c-a-big-0": false, "refused": false} {
			script := exec.CommandContext(t.Context(), filepath.Join(in.Dir, prologName))
			script.Dir, script.Env = t.TempDir(), []string{"SLURM_JOB_NODELIST=" + nodes}
			failure := script.Run()
			ran, _ := readFile(filepath.Join(script.Dir, "ran")) // perhaps nothing has
			if strings.Contains(ran, "ours") != ours || strings.Contains(ran, "theirs") != wraps || (failure != nil) != (wraps && nodes == "refused") {
				t.Errorf("%v, on %s: ran %q, and ended with %v", c, nodes, ran, failure)
			}
		}
	}
}

func TestPrologScriptIsOutdatedOnceTheSiteHasAProlog(t *testing.T) {
	in := inPlace(t, "22.05", "", "")
	for _, want := range []string{"", prologName} {
		out, err := Render(in)
		must(t, err)
		if want == "" {
			must(t, out.Write(in.Dir))
		}
		if names, err := out.Outdated(in); err != nil || strings.Join(names, " ") != want {
			t.Errorf("got %q and %v, want %q", names, err, want)
		}
		must(t, os.WriteFile(in.Site.Path, []byte(prologKey+"=/theirs\n"), 0o644))
		in.Site, err = Read(in.Site.Path)
		must(t, err)
	}
}

func TestPrintedFilesAreNotOutdatedForTheirLackOfAProlog(t *testing.T) {
	in := inPlace(t, "24.11", "", "")
	printed := in
	printed.Hooks.OutDir = ""
	out, err := Render(printed)
	must(t, err)
	must(t, out.Write(in.Dir))
	out, err = Render(in)
	must(t, err)
	if names, err := out.Outdated(in); err != nil || len(names) > 0 {
		t.Error(names, err)
	}
}

func TestSitesPrologThatHasGoneFailsJobsOnlyWhileItIsNamed(t *testing.T) {
	in := inPlace(t, "22.05", prologKey+"=/no/such/prolog", "")
	out, err := Render(in)
	must(t, err)
	must(t, out.Write(in.Dir))
	for conf, fails := range map[string]bool{prologKey + "=/no/such/prolog": true, " #" + prologKey + "=/no/such/prolog": false, "": false} {
		must(t, os.WriteFile(in.Site.Path, []byte(conf), 0o644))
		script := exec.CommandContext(t.Context(), filepath.Join(in.Dir, prologName))
		script.Env = []string{"SLURM_JOB_NODELIST=own"}
		if err := script.Run(); (err != nil) != fails {
			t.Errorf("with %q it ends with %v", conf, err)
		}
	}
}
