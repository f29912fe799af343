package slurm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// ErrNoConf means that no slurm.conf was found.
var ErrNoConf = errors.New("no slurm.conf")

// Exec runs Slurm's real commands. Either field may be empty, to look in the usual places.
type Exec struct {
	BinDir string // holds scontrol and squeue
	Conf   string // path of slurm.conf
}

// Run implements Runner. The command is killed when ctx ends.
func (e Exec) Run(ctx context.Context, program string, args []string, stdin io.Reader, stdout io.Writer) error {
	path, err := e.Find(program)
	if err != nil {
		return err
	}
	// Without a slurm.conf a command would ask DNS for a controller, and retry for a minute.
	conf, err := FindConf(e.Conf)
	if slices.Equal(args, []string{"--version"}) {
		// Some releases parse slurm.conf even for this, and the site's may be absent or unfinished.
		if stub, stubErr := writeStubConf(); stubErr == nil {
			defer os.Remove(stub) //nolint:errcheck // a temporary file
			conf, err = stub, nil
		}
	}
	if err != nil {
		return err
	}

	var stderr headBuffer
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = environment(conf)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &stderr
	cmd.WaitDelay = 5 * time.Second // a site's wrapper script may leave a child holding the pipes
	err = cmd.Run()
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	} else if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return &CommandError{Program: program, ExitCode: exit.ExitCode(), Stderr: string(stderr)}
	}
	if len(stderr) > 0 {
		return fmt.Errorf("%s: %w, after: %s", program, err, CleanText(string(stderr)))
	}
	return fmt.Errorf("%s: %w", program, err)
}

// Find returns the path of one of Slurm's programs. A daemon is in the sbin beside the commands' bin.
func (e Exec) Find(program string) (string, error) {
	if e.BinDir != "" {
		path, err := exec.LookPath(e.BinDir + "/" + program)
		if daemon, daemonErr := exec.LookPath(e.BinDir + "/../sbin/" + program); err != nil && daemonErr == nil {
			return daemon, nil
		}
		if err != nil {
			return "", fmt.Errorf("%w; set slurm.bin_dir to the directory that holds %s", err, program)
		}
		return path, nil
	}
	dirs := []string{"/usr/bin", "/usr/local/bin", "/opt/slurm/bin", "/usr/local/slurm/bin"}
	for i := 0; program == "slurmctld" && i < len(dirs); i++ {
		dirs[i] = filepath.Join(dirs[i], "../sbin")
	}
	for _, dir := range slices.Concat([]string{""}, dirs) { // PATH comes first
		if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s: %w or in %s; install Slurm's commands or set slurm.bin_dir",
		program, exec.ErrNotFound, strings.Join(dirs, ", "))
}

// FindConf returns the path of slurm.conf: the configured one, else $SLURM_CONF, else the
// first of the usual places. A path that was named and is missing is an error, never passed over.
func FindConf(configured string) (string, error) {
	for _, named := range []struct{ path, by string }{{configured, "slurm.conf in the config"}, {os.Getenv("SLURM_CONF"), "$SLURM_CONF"}} {
		if named.path == "" {
			continue
		}
		if err := checkFile(named.path); err != nil {
			return "", fmt.Errorf("%w: %w; correct the path given by %s", ErrNoConf, err, named.by)
		}
		return filepath.Abs(named.path)
	}
	usual := []string{
		"/etc/slurm/slurm.conf", "/usr/local/etc/slurm/slurm.conf", "/usr/local/etc/slurm.conf",
		"/etc/slurm-llnl/slurm.conf", "/opt/slurm/etc/slurm.conf", "/run/slurm/conf/slurm.conf",
	}
	for _, path := range usual {
		if checkFile(path) == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%w at %s; set conf under [slurm] in the config", ErrNoConf, strings.Join(usual, ", "))
}

func checkFile(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file", path)
	}
	return err
}

func writeStubConf() (string, error) {
	file, err := os.CreateTemp("", "slurm-gcpd-*.conf")
	if err != nil {
		return "", err
	}
	_, err = file.WriteString("ClusterName=none\nSlurmctldHost=localhost(127.0.0.1)\n")
	if err = errors.Join(err, file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return file.Name(), nil
}

// environment is ours without the settings that filter, reformat or redirect Slurm's answers.
func environment(conf string) []string {
	env := slices.DeleteFunc(os.Environ(), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		if name == "SLURM_JWT" || name == "SLURM_SACK_SOCKET" { // authentication
			return false
		}
		family, _, _ := strings.Cut(name, "_")
		return family == "SLURM" || family == "SQUEUE" || family == "SCONTROL"
	})
	// scontrol reads its input through readline, which would apply the user's key bindings.
	return append(env, "SLURM_CONF="+conf, "SLURM_TIME_FORMAT=%s", "SLURM_BITSTR_LEN=0", "INPUTRC=/dev/null")
}

// headBuffer keeps the first megabyte or so written to it.
type headBuffer []byte

func (b *headBuffer) Write(p []byte) (int, error) {
	if len(*b) < 1<<20 {
		*b = append(*b, p...)
	}
	return len(p), nil
}
