package apply

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

const (
	undoName    = ".slurm-gcpd-undo.json"
	undoVersion = 1
)

// undo is how to put back the files that slurmctld last ran on. It is on disk from before the first
// write until the change is through, so its presence also tells of a run that was interrupted.
type undo struct {
	Version int       `json:"version"`
	Written bool      `json:"written"` // all the new files are in place
	Files   []oldFile `json:"files"`
	path    string
	found   bool
}

// oldFile is a path as it was. With nothing else set, there was no such file.
type oldFile struct {
	Path     string      `json:"path"`
	Content  []byte      `json:"content,omitempty"`
	Mode     fs.FileMode `json:"mode,omitempty"`
	Link     string      `json:"link,omitempty"`
	Appended string      `json:"appended,omitempty"` // to a file of the site's, of which no copy is kept
}

// openUndo takes up that of an interrupted run, unless slurmctld has taken its files.
func openUndo(dir string, taken bool) (*undo, error) {
	u := &undo{Version: undoVersion, path: filepath.Join(dir, undoName)}
	data, err := os.ReadFile(u.path)
	if errors.Is(err, fs.ErrNotExist) {
		return u, nil
	}
	if err == nil {
		err = json.Unmarshal(data, u)
	}
	if err == nil && u.Version != undoVersion {
		err = fmt.Errorf("its version is %d", u.Version)
	}
	if err != nil {
		return nil, fmt.Errorf("read what an interrupted apply has saved in %s: %w; remove that file to go on without it", u.path, err)
	}
	if u.found = true; u.Written && taken {
		u.Files = nil
	}
	return u, nil
}

func (u *undo) pending() bool { return len(u.Files) > 0 }

func (u *undo) save(written bool) error {
	u.Written = written
	data, err := json.Marshal(u)
	if err != nil {
		return err
	}
	return renameio.WriteFile(u.path, data, 0o600, renameio.WithTempDir(filepath.Dir(u.path)))
}

func (u *undo) write(writes []slurmconf.Write) error {
	for _, w := range writes {
		if slices.ContainsFunc(u.Files, func(f oldFile) bool { return f.Path == w.Path }) {
			continue
		}
		old, err := remember(w)
		if err != nil {
			return err
		}
		u.Files = append(u.Files, old)
	}
	if err := u.save(false); err != nil {
		return fmt.Errorf("save the old files: %w", err)
	}
	for _, w := range writes {
		if err := w.Do(); err != nil {
			return err
		}
	}
	return u.save(true)
}

func remember(w slurmconf.Write) (old oldFile, err error) {
	old.Path = w.Path
	switch info, err := os.Lstat(w.Path); {
	case w.Append:
		old.Appended = w.Content
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return old, err
	case info.Mode().Type() == fs.ModeSymlink:
		old.Link, err = os.Readlink(w.Path)
		return old, err
	default:
		old.Content, err = os.ReadFile(w.Path)
		old.Mode = info.Mode().Perm()
		return old, err
	}
	return old, nil
}

func (u *undo) restore() (err error) {
	for _, old := range slices.Backward(u.Files) {
		err = errors.Join(err, old.restore())
	}
	return err
}

func (old oldFile) restore() error {
	switch {
	case old.Appended != "":
		text, err := os.ReadFile(old.Path)
		if before, stillLast := bytes.CutSuffix(text, []byte(old.Appended)); err == nil && stillLast {
			err = os.Truncate(old.Path, int64(len(before)))
		}
		return err
	case old.Link != "":
		return renameio.Symlink(old.Link, old.Path)
	case old.Mode != 0:
		if err := renameio.WriteFile(old.Path, old.Content, old.Mode, renameio.WithTempDir(filepath.Dir(old.Path))); err != nil {
			return err
		}
		return os.Chmod(old.Path, old.Mode) // that keeps the mode of the file that it replaces
	}
	return remove(old.Path)
}

func (u *undo) forget() error { return remove(u.path) }

func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
