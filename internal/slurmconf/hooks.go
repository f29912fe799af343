package slurmconf

import (
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

const hookPrefix = "slurm-gcpd-"

// Hooks says where the three hooks can be found or put. Its paths are absolute.
type Hooks struct {
	Binary string
	Config string
	Linked bool   // the hooks' symlinks lie beside the binary
	OutDir string // where the files will be written; empty if they will not
	// InPlace is set if Slurm reads cloud.conf from there. Otherwise the files may be moved.
	InPlace bool
	NoExec  bool // that directory is mounted so
}

type hook struct{ key, command string }

func allHooks() []hook {
	return []hook{{"ResumeProgram", "resume"}, {"SuspendProgram", "suspend"}, {"ResumeFailProgram", "resume-fail"}}
}

// FindHooks looks for the hooks' symlinks beside the binary.
func FindHooks(binary, configPath, outDir string) (Hooks, error) {
	h := Hooks{Binary: binary, Linked: true}
	for _, hook := range allHooks() {
		h.Linked = h.Linked && exists(filepath.Join(filepath.Dir(binary), hookPrefix+hook.command))
	}
	var err error
	if h.Config, err = filepath.Abs(configPath); err == nil && outDir != "" {
		h.OutDir, err = filepath.Abs(outDir)
		h.NoExec = isNoExec(h.OutDir)
	}
	return h, err
}

// isNoExec goes by the nearest directory that exists.
func isNoExec(dir string) bool {
	var mount unix.Statfs_t
	if unix.Statfs(dir, &mount) != nil {
		return dir != "/" && isNoExec(filepath.Dir(dir))
	}
	return mount.Flags&unix.ST_NOEXEC != 0
}

// hooks names the programs. Slurm gives them no flags and no environment, so
// only a wrapper can point them at a config outside the default path.
func (r *renderer) hooks() error {
	dir, explicit := r.Config.Slurm.HookDir, r.Config.Slurm.HookDir != ""
	wrap := !explicit && (!r.Hooks.Linked || r.Hooks.Config != config.DefaultPath)
	switch {
	case wrap && r.Hooks.OutDir != "":
		dir = r.Hooks.OutDir
	case !explicit:
		dir = filepath.Dir(r.Hooks.Binary)
	}

	named := false
	for _, hook := range allHooks() {
		name := hookPrefix + hook.command
		path := filepath.Join(dir, name)
		theirs, own := r.Site.Value(hook.key)
		written := r.scalar(hook.key, path, explicit)
		named = named || written
		if !written && filepath.Base(theirs) != name {
			r.note("%s: this %s is kept; unless it runs \"slurm-gcpd %s\", remove it", own.Place, hook.key, hook.command)
		}
		if wrap && r.Hooks.OutDir != "" && (written || theirs == path) {
			r.Files = append(r.Files, File{name, r.Hooks.wrapper(hook.command), 0o755})
		}
	}
	if named && !fitsProgram(dir) {
		return fmt.Errorf("a hook's path cannot hold a blank, #, quote or backslash, as %q does; use another directory, or set slurm.hook_dir", dir)
	}
	if named && wrap && r.Hooks.OutDir == "" {
		r.note("the hooks named here will not work: they must be symlinks beside %s, and then read only %s; "+
			"use --out DIR, which also writes wrappers that read %s, or set slurm.hook_dir", r.Hooks.Binary, config.DefaultPath, r.Hooks.Config)
	}
	return nil
}

func fitsProgram(path string) bool { return config.FitsSlurmConf(path) && !strings.Contains(path, " ") }

func (h Hooks) wrapper(command string) string {
	return "#!/bin/sh\n" + header + "exec " + h.command(command) + ` -- "$@"` + "\n"
}

func (h Hooks) command(name string) string {
	return shellWord(h.Binary) + " --config " + shellWord(h.Config) + " " + name
}

func shellWord(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
