package rehearsal

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	// Variable holds a rehearsal's directory, and turns each command of ours to it.
	Variable = "SLURM_GCPD_REHEARSAL"
	// Relay is the hidden command by which the shell's stand-ins reach the rehearsal.
	Relay = "rehearsal-command"

	commandSocket = "commands"
	shellPatience = 2 * time.Second
)

func quoted(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// Open serves the stand-ins for Slurm's commands, and returns a file that turns a shell to the rehearsal.
func (c *Cluster) Open(ctx context.Context, binary string) (envFile string, err error) {
	bin, commands := filepath.Join(c.Dir, "bin"), c.commands()
	// The real sudo would drop the variable, and the command would reach the real daemon.
	scripts := map[string]string{"slurm-gcpd": "exec " + quoted(binary) + ` "$@"`, "sudo": `case $1 in -*) echo "sudo takes no options in a rehearsal" >&2; exit 1; esac; exec "$@"`}
	for name := range commands {
		scripts[name] = fmt.Sprintf(`exec %s %s %s "$@"`, quoted(binary), Relay, name)
	}
	err = os.Mkdir(bin, 0o755)
	for name, script := range scripts {
		err = errors.Join(err, os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	}
	if err != nil {
		return "", err
	} else if err := exec.CommandContext(ctx, filepath.Join(bin, "sudo"), "true").Run(); err != nil {
		return "", fmt.Errorf("%w; set TMPDIR to a directory from which programs may run", err) // the shell would pass over them
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", filepath.Join(c.Dir, commandSocket))
	if err != nil {
		return "", err
	}
	c.serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var args []string
		var out bytes.Buffer
		if json.NewDecoder(r.Body).Decode(&args) != nil || len(args) == 0 || commands[args[0]] == nil {
			http.Error(w, "the rehearsal has no such command", http.StatusNotFound)
		} else if err := commands[args[0]](args[1:], &out); err != nil {
			http.Error(w, out.String()+args[0]+": "+err.Error(), http.StatusUnprocessableEntity)
		} else {
			_, _ = out.WriteTo(w) // the caller has gone
		}
	}))
	configPath, err := filepath.Abs(c.Config.Path)
	if err != nil {
		return "", err
	}
	envFile = filepath.Join(c.Dir, "env")
	text := fmt.Sprintf("export %s=%s SLURM_CONF=%s PATH=%s:\"$PATH\" PS1='(rehearsal) $ '\nhash -r\n", Variable, quoted(c.Dir), quoted(c.Config.Slurm.Conf), quoted(bin))
	text += "export SLURM_GCPD_CONFIG=" + quoted(configPath) + "\n"
	// A terminal that has joined outlives the stand-ins, and would then find the real one.
	text += fmt.Sprintf("sudo() { %s \"$@\"; }\n", quoted(filepath.Join(bin, "sudo")))
	return envFile, os.WriteFile(envFile, []byte(text), 0o644)
}

// Shell returns one that is turned to the rehearsal. It reads none of the user's files, which could set PATH anew.
func Shell(ctx context.Context, envFile string) *exec.Cmd {
	const script = `. "$0"; unset ENV BASH_ENV; command -v bash >/dev/null && exec bash --norc; exec sh`
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", script, envFile)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGHUP) }, shellPatience
	return cmd
}

// ErrRefused means that Send has printed why.
var ErrRefused = errors.New("the command has failed")

// Send runs a stand-in's command in the rehearsal of a directory.
func Send(ctx context.Context, dir string, args []string, stdout, stderr io.Writer) error {
	body, err := json.Marshal(args)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://rehearsal/", bytes.NewReader(body))
	if err != nil {
		return err
	}
	client := http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(dir, commandSocket))
	}}}
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("the rehearsal does not answer, and may have ended: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		_, _ = io.Copy(stderr, response.Body) // it fails either way
		return ErrRefused
	}
	_, err = io.Copy(stdout, response.Body)
	return err
}
