package slurmconf

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/early"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	prologKey  = "PrologSlurmctld"
	prologName = hookPrefix + "prolog"
	noProlog   = "# " + prologKey + " is left out.\n"
)

// prolog names our PrologSlurmctld beside the site's own. Slurm fails every job if that is
// missing, so it is a script beside cloud.conf, which outlives the package and works without it.
func (r *renderer) prolog() {
	theirs, own := r.Site.Value(prologKey)
	path := filepath.Join(r.Hooks.OutDir, prologName)
	if !r.Config.Slurm.Prolog || filepath.Base(theirs) == prologName && theirs != path {
		return
	}
	if theirs == path {
		r.Files = append(r.Files, File{prologName, r.prologScript("", nil), 0o755})
		return
	}
	if why := r.prologObstacle(theirs); why != "" {
		r.note("%s is left out, so jobs on new VMs start up to 30 seconds late: %s", prologKey, why)
		r.conf.WriteString(noProlog)
		return
	}
	if r.Version.AtLeast(24, 11) {
		theirs = "" // Slurm runs each line's program; earlier releases, only the last
	} else if own != nil && own.Late {
		r.noteLate(own, prologKey)
	}
	r.Files = append(r.Files, File{prologName, r.prologScript(theirs, own), 0o755})
	r.conf.WriteString(line(prologKey, path).String())
}

// prologObstacle says why slurmctld might not be able to run the script, or returns "".
func (r *renderer) prologObstacle(theirs string) string {
	const override = "; once that is seen to, set prolog = true under [slurm]"
	_, backup := r.Site.Value("BackupController")
	switch dir := r.Hooks.OutDir; {
	case dir == "":
		return "it is a script, which only apply or --out writes"
	case !fitsProgram(dir) || r.Hooks.NoExec:
		return "Slurm cannot run a program in " + dir + "; put " + CloudConf + " in a directory that is not mounted noexec, and whose path has no blank, #, quote or backslash"
	case theirs != "" && r.Version == slurm.Version{}:
		return "how it goes beside yours depends on Slurm's release; give --slurm-version"
	case theirs != "" && r.Version.AtLeast(24, 5) && !r.Version.AtLeast(24, 11):
		return "it is not known how Slurm 24.05 runs a second one beside yours; upgrade Slurm"
	case r.Config.Slurm.Explicit.Prolog:
	case !r.Hooks.InPlace:
		return "slurm.conf does not include the files from " + dir + ", and every job would fail if the script were moved from there" + override
	case backup != nil || len(slices.Collect(r.Site.linesOf("SlurmctldHost"))) > 1:
		return "every job would fail under a backup controller that lacks " + filepath.Join(dir, prologName) + override
	}
	return ""
}

// prologScript starts our program only for a job that has nodes named like ours. It also runs the
// site's prolog, if given, and has its exit status. 22.05 starts it with SIGTERM blocked.
func (r *renderer) prologScript(theirs string, named *Line) string {
	ours := early.SocketVar + "=" + shellWord(r.Config.Daemon.Socket) + " " + r.Hooks.command("prolog")
	head := "#!/bin/sh\n" + header + "# Keep it while cloud.conf names it. It works without slurm-gcpd.\n"
	sift := "case ,$SLURM_JOB_NODELIST, in\n" + r.nodePatterns() + ") ;;\n"
	if theirs == "" {
		return head + sift + "*) exit 0 ;;\nesac\n" + ours + "\nexit 0\n"
	}
	// One that the site has done away with must not fail its jobs.
	which := "theirs=" + shellWord(theirs) + "\n" + `[ -e "$theirs" ] || grep -v '^[[:space:]]*#' ` + shellWord(named.Place.Path) + ` | grep -qF "$theirs" || theirs=/bin/true` + "\n"
	return head + which + sift + `*) exec "$theirs" "$@" ;;` + "\nesac\n" + ours + " &\n" + `"$theirs" "$@" || { status=$?; kill -9 $!; exit $status; }` + "\nwait\n"
}

// nodePatterns match a hostlist between commas that has one of our nodes. Their names are VMs', and so plain.
func (r *renderer) nodePatterns() string {
	patterns := []string{",,"} // so that there is one
	for _, node := range nodesOf(r.Config.Nodesets) {
		if pattern := "*," + strings.TrimRight(node, "0123456789") + "[0-9[,]*"; pattern != patterns[len(patterns)-1] {
			patterns = append(patterns, pattern)
		}
	}
	slices.Sort(patterns)
	return strings.Join(slices.Compact(patterns), " | ")
}
