package check

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// account is SlurmUser. Its uid is empty if /etc/passwd lacks it, as with LDAP.
type account struct {
	name, uid string
	groups    []string
}

func lookUp(name string) account {
	found, err := user.Lookup(name)
	if err != nil {
		return account{name: name}
	}
	groups, _ := found.GroupIds() // without them the primary group still counts
	return account{name, found.Uid, append(groups, found.Gid)}
}

// may reports whether the mode bits grant these rights, given as rwx bits.
func (a account) may(info fs.FileInfo, rights fs.FileMode) bool {
	owner, ok := info.Sys().(*syscall.Stat_t)
	mode := info.Mode().Perm()
	switch {
	case !ok || a.uid == "" || a.uid == "0":
		return true
	case a.uid == strconv.Itoa(int(owner.Uid)):
		mode >>= 6
	case slices.Contains(a.groups, strconv.Itoa(int(owner.Gid))):
		mode >>= 3
	}
	return mode&rights == rights
}

// barrier returns the file or directory that denies the rights to a path, or "".
func (a account) barrier(path string, rights fs.FileMode) string {
	for ; ; path, rights = filepath.Dir(path), 0o1 {
		if info, err := os.Stat(path); err == nil && !a.may(info, rights) {
			return path
		}
		if path == filepath.Dir(path) {
			return ""
		}
	}
}

// checkHost checks the files that a hook needs, as SlurmUser sees them.
func checkHost(cfg *config.Config, s slurm.Settings) (f findings) {
	who := lookUp(s.SlurmUser)
	if who.uid == "" {
		f.warn("SlurmUser", who.name+" is not in /etc/passwd, so its rights were not checked", "make sure that it can run the hooks and write to "+cfg.Daemon.StateDir)
	}
	f.hook(cfg, who, "ResumeProgram", s.ResumeProgram, "resume")
	f.hook(cfg, who, "SuspendProgram", s.SuspendProgram, "suspend")
	f.hook(cfg, who, "ResumeFailProgram", s.ResumeFailProgram, "resume-fail")
	if i := slices.IndexFunc(s.Prologs, func(path string) bool { return filepath.Base(path) == "slurm-gcpd-prolog" }); i >= 0 {
		f.hook(cfg, who, "PrologSlurmctld", s.Prologs[i], "prolog")
		if !strings.HasPrefix(readHead(s.Prologs[i]), "#!") {
			f.warn("PrologSlurmctld", "is the program itself, so every job will fail once that is removed", "remove any such line from slurm.conf, then "+regenerate)
		}
	} else if cfg.Slurm.Prolog && cfg.Slurm.Explicit.Prolog {
		f.warn("slurm.prolog", "is set, but Slurm does not run that prolog, so jobs on new VMs start up to 30 seconds late", regenerate)
	}

	if path, err := filepath.Abs(cfg.Path); err == nil && who.barrier(path, 0o4) != "" {
		f.fail(cfg.Path, who.name+" cannot read it, and runs the hooks", "let "+who.name+" read "+who.barrier(path, 0o4))
	}
	dir := cfg.Daemon.StateDir
	create := fmt.Sprintf("run: install -d -o %s -m 0750 %s", who.name, dir)
	switch info, err := os.Stat(dir); {
	case errors.Is(err, fs.ErrNotExist):
		f.warn("daemon.state_dir", dir+" does not exist yet", "start the daemon, or "+create)
	case err == nil && !info.IsDir():
		f.fail("daemon.state_dir", dir+" is not a directory", "name another")
	case who.barrier(dir, 0o3) != "":
		f.fail("daemon.state_dir", fmt.Sprintf("%s is closed to %s, so the hooks cannot store requests", who.barrier(dir, 0o3), who.name), create)
	}
	return f
}

// hook checks one program. Slurm switches power saving off, with only a log
// line, if it is missing or others can write to it.
func (f *findings) hook(cfg *config.Config, who account, key, path, command string) {
	if path == "" {
		f.fail(key, "is not set", regenerate)
		return
	}
	switch info, err := os.Stat(path); {
	case err != nil:
		f.fail(key, err.Error(), regenerate)
	case !info.Mode().IsRegular() || info.Mode()&0o111 == 0:
		f.fail(key, path+" is not executable", "run chmod 755 on it, and restart slurmctld")
	case info.Mode()&0o022 != 0:
		f.fail(key, path+" is writable by its group or by everyone, so Slurm will not use it", "run chmod go-w on it, and restart slurmctld")
	case who.barrier(path, 0o1) != "":
		f.fail(key, who.name+" cannot run "+path, "run chmod o+rx on "+who.barrier(path, 0o1))
	default:
		f.hookTarget(cfg, key, path, command)
	}
}

// hookTarget checks that a program leads to this config's daemon.
func (f *findings) hookTarget(cfg *config.Config, key, path, command string) {
	name, head := filepath.Base(path), readHead(path)
	script := strings.HasPrefix(head, "#!")
	switch {
	case script && strings.Contains(head, "slurm-gcpd"):
	case script || !strings.HasPrefix(name, "slurm-gcpd"):
		f.warn(key, path+" does not seem to run slurm-gcpd", "remove "+key+" from slurm.conf, then "+regenerate)
	case name != "slurm-gcpd-"+command && (command != "resume-fail" || name != "slurm-gcpd-suspend"):
		f.fail(key, "is "+path+", and the name picks the command", "name slurm-gcpd-"+command+" instead")
	default:
		if stateDir, _, _ := config.HookPaths(config.DefaultPath); stateDir != cfg.Daemon.StateDir {
			f.fail(key, fmt.Sprintf("%s reads %s, and so stores requests in %s and not in %s", path, config.DefaultPath, stateDir, cfg.Daemon.StateDir),
				"move the config there, or unset slurm.hook_dir and "+regenerate)
		}
	}
}

// readHead returns as much of a file's start as can be read.
func readHead(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close() //nolint:errcheck // only read
	head, _ := io.ReadAll(io.LimitReader(file, 64<<10))
	return string(head)
}
