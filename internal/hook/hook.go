// Package hook is what runs when Slurm calls ResumeProgram, SuspendProgram or
// ResumeFailProgram. Slurm ignores the exit status, never retries, and may be
// held up by a slow hook; so a hook puts the request on disk, wakes the daemon
// and exits.
package hook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"strconv"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/journal"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

const (
	wakeTimeout = 20 * time.Millisecond
	patience    = 5 * time.Second // a stopping slurmctld waits ten for its hooks
)

// Call is one call of a hook.
type Call struct {
	Kind       inbox.Kind
	Nodes      string // a hostlist
	At         time.Time
	ConfigPath string
	Stderr     io.Writer
}

// Validate refuses a node list that the daemon could not use.
func (c Call) Validate() error {
	if len(c.Nodes) > inbox.MaxNodeList {
		return fmt.Errorf("the node list is longer than %d bytes", inbox.MaxNodeList)
	}
	names, err := hostlist.Expand(c.Nodes)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return errors.New("the node list is empty")
	}
	return nil
}

// Deliver hands the call to the daemon, whether or not that is running.
func (c Call) Deliver(ctx context.Context) error {
	request := inbox.Request{Kind: c.Kind, At: c.At, Nodes: c.Nodes}
	if path := os.Getenv("SLURM_RESUME_FILE"); path != "" && c.Kind == inbox.Resume {
		var err error
		if request.ResumeFile, err = readResumeFile(path); err != nil {
			// Not yet: a write to a pipe that nobody reads would end or hang the hook.
			defer c.warn(fmt.Sprintf("going on without the job data: %v", err))
		}
	}
	stateDir, socket, slurmConf := config.HookPaths(c.ConfigPath)
	daemon := control.Client{Socket: socket}

	err := inbox.Put(stateDir, request, func() (inbox.Owner, bool) { return slurmUser(slurmConf) })
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, wakeTimeout)
		defer cancel()
		_ = daemon.Wake(ctx) // it reads the inbox when it starts, and every second
		return nil
	}

	// A full disk need not lose the request while the daemon runs.
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if direct := daemon.Submit(ctx, request); direct != nil {
		err = fmt.Errorf("%w, and %w; the daemon's next sync will serve these nodes from Slurm's state", err, direct)
		c.toJournal(err.Error())
		return err
	}
	c.warn(fmt.Sprintf("%v; the request went to the daemon directly", err))
	return nil
}

// readResumeFile reads the file now, since it is a descriptor of Slurm's that
// is closed when the hook exits.
func readResumeFile(path string) ([]byte, error) {
	// By then the path may name some other descriptor, such as a pipe.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > inbox.MaxResumeFile {
		return nil, fmt.Errorf("%s is not a regular file of at most %d bytes", path, inbox.MaxResumeFile)
	}
	data, err := io.ReadAll(io.LimitReader(file, inbox.MaxResumeFile))
	if err != nil {
		return nil, err
	}
	return data, nil
}

func slurmUser(configured string) (inbox.Owner, bool) {
	name := "slurm"
	if conf, err := slurm.FindConf(configured); err == nil {
		name = cmp.Or(slurmconf.SlurmUser(conf), name)
	}
	account, err := user.Lookup(name)
	if err != nil {
		return inbox.Owner{}, false
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	return inbox.Owner{UID: uid, GID: gid}, uidErr == nil && gidErr == nil
}

func (c Call) warn(message string) {
	_, _ = fmt.Fprintln(c.Stderr, "slurm-gcpd:", message) // Slurm may have closed it
	c.toJournal(message)
}

// toJournal leaves a trace, because Slurm does not log what a hook prints.
func (c Call) toJournal(message string) {
	_ = journal.Send(message, journal.PriErr, map[string]string{"SYSLOG_IDENTIFIER": "slurm-gcpd-" + string(c.Kind)}) // there may be no journal
}
