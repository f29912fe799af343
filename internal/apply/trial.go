package apply

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/plan"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

// trialScript runs where there is no network but a loopback of its own, and whatever it starts ends with it.
// Slurm's getaddrinfo wants a second address there. Power saving is set up a moment after the start.
const trialScript = `
ip link set lo up && ip address add 127.0.0.2/8 dev lo || exit
: >isolated
SLURM_CONF=$PWD/whole.conf "$1" show hostnames x >/dev/null || exit
export SLURM_CONF=$PWD/slurm.conf
"$2" -D -i &
until "$1" ping >/dev/null 2>&1; do kill -0 $! 2>/dev/null || { wait $!; exit 1; }; sleep 0.1; done
sleep 1
kill -0 $! && "$1" show config >config && "$1" -a -o show nodes >nodes
`

// trialSettings come after those of the site's that are harmless. Power saving needs two programs, and has no node to run them for.
const trialSettings = `SlurmctldHost=localhost(127.0.0.1)
SlurmUser=%s
AuthType=auth/none
CredType=cred/none
StateSaveLocation=state
SlurmctldPidFile=pid
SlurmctldLogFile=log
SlurmctldSyslogDebug=quiet
MessageTimeout=2
MailProg=/bin/true
MpiDefault=none
PrivateData=cloud
ResumeProgram=/bin/true
SuspendProgram=/bin/true
`

// trial is what a slurmctld has made of the new files.
type trial struct {
	nodes      map[string]slurm.Node
	partitions []string
}

// try starts a slurmctld on the new files, since that has no way to only check them.
func (a *Apply) try(ctx context.Context, s *state) (*trial, error) {
	draft, err := s.output.Draft(s.input)
	if err != nil {
		return nil, err
	}
	scontrol, scontrolErr := a.Slurm.Find("scontrol")
	slurmctld, err := a.Slurm.Find("slurmctld")
	if err = errors.Join(scontrolErr, err); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "slurm-gcpd-trial")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // a temporary directory
	if err := stage(dir, filepath.Dir(s.input.Site.Path), draft); err != nil {
		return nil, fmt.Errorf("prepare the test slurmctld: %w", err)
	}

	output, err := isolated(ctx, dir, "sh", "-c", trialScript, "trial", scontrol, slurmctld)
	if _, isolatedErr := os.Stat(filepath.Join(dir, "isolated")); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if isolatedErr != nil {
		return nil, fmt.Errorf("the test slurmctld must have no network, and that takes root, unshare and ip: %w: %s", err, slurm.CleanText(output))
	} else if err != nil {
		return nil, fmt.Errorf("Slurm would not start on the new files: %s", complaints(output, dir, draft, err)) //nolint:staticcheck // a name
	}
	if !s.ranOnTheFiles() {
		if err := findPlugins(dir, s.input.Site); err != nil {
			return nil, fmt.Errorf("Slurm would not start on the new files: %w", err) //nolint:staticcheck // a name
		}
	}
	printed, err := os.ReadFile(filepath.Join(dir, "nodes"))
	return &trial{slurm.ParseNodes(printed).Nodes, draft.Partitions()}, err
}

// findPlugins looks for those that the trial has not loaded, since they would reach outside it.
func findPlugins(dir string, site *slurmconf.Site) error {
	config, err := os.ReadFile(filepath.Join(dir, "config"))
	shown := regexp.MustCompile(`(?m)^PluginDir *= (.+)$`).FindSubmatch(config)
	if shown == nil {
		return errors.Join(errors.New("the test slurmctld shows no PluginDir"), err)
	}
	var installed []os.DirEntry
	for _, dir := range filepath.SplitList(string(shown[1])) {
		entries, _ := os.ReadDir(dir) // Slurm passes over one that is missing too
		installed = append(installed, entries...)
	}
	for _, line := range site.Plugins() {
		key, name := line.Settings[0].Key, line.Settings[0].Value
		file := "_" + strings.ReplaceAll(name, "/", "_") + ".so"
		if !slices.ContainsFunc(installed, func(entry os.DirEntry) bool { return strings.HasSuffix("_"+entry.Name(), file) }) {
			return fmt.Errorf("%s: %s names %q, and %s has no such plugin", line.Place, key, name, shown[1])
		}
	}
	return nil
}

// stage gives the trial a directory like slurm.conf's.
func stage(dir, confDir string, draft *slurmconf.Draft) error {
	me, err := user.Current()
	if err != nil {
		return err
	}
	own := regexp.MustCompile(`(?m)=(state|pid|log)$`).ReplaceAllString(fmt.Sprintf(trialSettings, me.Username), "="+dir+"/$1")
	files := map[string]string{"whole.conf": draft.Conf(), "slurm.conf": draft.Harmless() + own, "gres.conf": draft.Gres()}
	for name, text := range draft.Topology {
		files[name] = text
	}
	entries, err := os.ReadDir(confDir)
	err = errors.Join(err, os.Mkdir(filepath.Join(dir, "state"), 0o700))
	for _, entry := range entries {
		// A topology of the site's, and what it may include.
		name := entry.Name()
		if _, staged := files[name]; !staged && (strings.Contains(name, "topo") || strings.Contains(name, "switch")) {
			err = errors.Join(err, os.Symlink(filepath.Join(confDir, name), filepath.Join(dir, name)))
		}
	}
	for name, text := range files {
		if text != "" {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		}
	}
	return err
}

func isolated(ctx context.Context, dir string, command ...string) (string, error) {
	flags := []string{"--net", "--pid", "--fork", "--kill-child", "--mount-proc"}
	if os.Geteuid() != 0 {
		flags = append(flags, "--map-current-user", "--keep-caps")
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "unshare", append(flags, command...)...)
	cmd.Dir, cmd.WaitDelay, cmd.SysProcAttr = dir, time.Second, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Env = []string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin:/usr/bin:/sbin:/bin", "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// complaints picks Slurm's own out of its log, in terms of the site's files.
func complaints(log, dir string, draft *slurmconf.Draft, ending error) string {
	const most = 4
	// A new slurmctld has no state, and a site's may lack any of these plugins.
	usual := regexp.MustCompile(`(?i)state file|state save file|default partition|mpi|Unable to process configuration|specified more than once|whole\.conf`)
	var found []string
	for line := range strings.Lines(log) {
		_, text, isError := strings.Cut(strings.TrimSpace(strings.Replace(line, "fatal: ", "error: ", 1)), "error: ")
		if _, key, unknown := strings.Cut(text, "unrecognized key: "); unknown {
			if place, stands := draft.PlaceOf(key); stands {
				text = fmt.Sprintf("%s: it knows no key %s", place, key)
			}
		}
		if isError && !usual.MatchString(text) && !slices.Contains(found, text) {
			found = append(found, text)
		}
	}
	if len(found) == 0 {
		return ending.Error() + ": " + slurm.CleanText(log[max(0, len(log)-400):])
	}
	return slurm.CleanText(strings.ReplaceAll(strings.Join(found[max(0, len(found)-most):], "; "), dir+"/", ""))
}

// spares fails if the files would end a job. What we render does not, but slurm.conf may hold edits of the site's.
func (t *trial) spares(live *slurmconf.Live, except []slurm.JobRef) error {
	var doomed []slurm.JobRef
	cause := ""
	for _, job := range live.Jobs {
		why := t.ends(job, live)
		if why != "" && !slices.Contains(except, job.Job) {
			doomed, cause = append(doomed, job.Job), why
		}
	}
	if len(doomed) == 0 {
		return nil
	}
	return fmt.Errorf("an edit of slurm.conf would end %s (%s), since %s; undo that edit, or wait", plan.Count(len(doomed), "job"), plan.Some(doomed), cause)
}

func (t *trial) ends(job slurm.Needs, live *slurmconf.Live) (why string) {
	for _, name := range job.Held {
		before := live.Nodes[name]
		switch after, known := t.nodes[name]; {
		case before.Name == "" || before.Has(slurm.Dynamic):
		case !known:
			return "it no longer defines " + name
		case after.Cores != before.Cores:
			return "it changes the cores of " + name
		}
	}
	for _, name := range job.Partitions {
		if !slices.Contains(t.partitions, name) {
			return "it does not define partition " + name
		}
	}
	return ""
}
