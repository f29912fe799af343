package slurmconf

import (
	"path/filepath"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

const (
	prologKey  = "PrologSlurmctld"
	prologName = hookPrefix + "prolog"
)

// prolog names our PrologSlurmctld beside the site's own. On 22.05 only the
// last such line counts, so before 24.11 a wrapper runs the two.
func (r *renderer) prolog() {
	theirs, own := r.Site.Value(prologKey)
	if !r.Config.Slurm.Prolog || filepath.Base(theirs) == prologName {
		return
	}
	both := own != nil && !r.Version.AtLeast(24, 11)
	dir := r.Config.Slurm.HookDir
	if beside := filepath.Dir(r.Hooks.Binary); dir == "" && r.Hooks.Config == config.DefaultPath && exists(filepath.Join(beside, prologName)) {
		dir = beside
	}
	switch {
	case dir != "" && !both:
	case r.Hooks.OutDir == "" || !fitsProgram(r.Hooks.OutDir):
		r.note("slurm.prolog needs a wrapper, so %s is left out; use --out with a directory whose path has no blank, #, quote or backslash", prologKey)
		r.conf.WriteString("#" + prologKey + "=\n")
		return
	case both:
		dir, r.Files = r.Hooks.OutDir, append(r.Files, File{prologName, r.Hooks.prologBeside(theirs), 0o755})
		if own.Late {
			r.noteLate(own, prologKey)
		}
	default:
		dir, r.Files = r.Hooks.OutDir, append(r.Files, File{prologName, r.Hooks.prologAlone(), 0o755})
	}
	r.conf.WriteString(line(prologKey, filepath.Join(dir, prologName)).String())
}

// prologAlone spares the job even if the binary has gone.
func (h Hooks) prologAlone() string {
	return "#!/bin/sh\n" + header + h.command("prolog") + "\nexit 0\n"
}

// prologBeside runs the two side by side, as later releases do, and has the
// site's exit status. 22.05 starts it with SIGTERM blocked.
func (h Hooks) prologBeside(theirs string) string {
	return "#!/bin/sh\n" + header + h.command("prolog") + " &\n" +
		shellWord(theirs) + ` "$@" || { status=$?; kill -9 $!; exit $status; }` + "\nwait\n"
}
