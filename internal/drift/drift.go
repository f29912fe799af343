// Package drift compares a running daemon's config with what is on disk: the config file, and Slurm's files.
package drift

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"sync"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

// Question is what the daemon runs with.
type Question struct {
	Config   *config.Config
	Hardware map[string]slurmconf.Hardware // nil until it is known
	Version  slurm.Version                 // zero until it is
}

// Disk is the answer.
type Disk struct {
	ConfigEdited bool
	*Files       // the same pointer until they change
}

// Files is what Slurm's files hold.
type Files struct {
	Nodes    map[string]*slurm.Definition // those of our cloud.conf
	Outdated []string                     // the files that would be rendered differently
	Waits    slurmconf.Waits
	Err      error
}

// Watcher reads and renders again only when something has changed. The zero value is ready.
type Watcher struct {
	mu    sync.Mutex
	asked Question
	paths []string
	stamp string
	files *Files
}

// Look compares.
func (w *Watcher) Look(q Question) Disk {
	w.mu.Lock()
	defer w.mu.Unlock()
	same := w.files != nil && w.files.Err == nil && q.Config == w.asked.Config && q.Version == w.asked.Version && maps.Equal(q.Hardware, w.asked.Hardware)
	if stamp := stampOf(w.paths); !same || stamp != w.stamp {
		// A stamp from before the read can only cause one more.
		w.asked, w.stamp = q, stamp
		w.files, w.paths = compare(q)
	}
	return Disk{q.Config.Edited(), w.files}
}

func stampOf(paths []string) string {
	var stamp strings.Builder
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(&stamp, path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp.String()
}

func compare(q Question) (_ *Files, paths []string) {
	in, err := slurmconf.Gather(q.Config, "")
	if errors.Is(err, slurm.ErrNoConf) {
		return &Files{}, nil // then no command of Slurm's works either, and that is reported
	} else if err != nil {
		return &Files{Err: err}, nil
	}
	files := &Files{Nodes: in.Site.Defined()}
	if in.Hardware, in.Version = q.Hardware, q.Version; !in.Site.IncludesOurs() || q.Hardware == nil || q.Version == (slurm.Version{}) {
		return files, in.Paths()
	}
	output, err := slurmconf.Render(in)
	if files.Waits = output.Waits; err == nil {
		files.Outdated, err = output.Outdated(in)
	}
	files.Err = err
	return files, in.Paths()
}
