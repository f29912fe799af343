package inbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

const (
	dirName = "inbox"
	dirMode = 0o750
)

// Owner is who must be able to use what root creates.
type Owner struct {
	UID, GID int
}

// Put stores a request durably in a state directory's inbox, creating both if
// need be. When root runs a hook by hand, what it creates goes to the state
// directory's owner, or else to slurmUser: otherwise Slurm's own hooks and the
// daemon would be locked out from then on.
func Put(stateDir string, r Request, slurmUser func() (Owner, bool)) error {
	data, err := r.Encode()
	if err != nil {
		return err
	}
	dir, owner, err := prepare(stateDir, slurmUser)
	if err != nil {
		return fmt.Errorf("open the inbox in %s: %w", stateDir, err)
	}
	defer func() { _ = dir.Close() }()
	if err := put(dir, fmt.Sprintf("%020d-%s.%s", r.At.UnixNano(), rand.Text()[:8], r.Kind), data, owner); err != nil {
		return fmt.Errorf("write to %s: %w", dir.Name(), err)
	}
	return nil
}

// prepare returns the inbox, and the owner for new files if that is not us.
// It works through os.Root because root must not follow links that the
// directory's owner could have planted.
func prepare(stateDir string, slurmUser func() (Owner, bool)) (*os.Root, *Owner, error) {
	_, err := os.Stat(stateDir)
	isNew := errors.Is(err, fs.ErrNotExist)
	if isNew {
		if err := makeDir(filepath.Clean(stateDir), dirMode); err != nil {
			return nil, nil, err
		}
	}
	state, err := os.OpenRoot(stateDir)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = state.Close() }()

	owner := ownerFor(state, slurmUser)
	if isNew && owner != nil {
		if err := state.Lchown(".", owner.UID, owner.GID); err != nil {
			return nil, nil, err
		}
	}
	switch err := state.Mkdir(dirName, dirMode); {
	case errors.Is(err, fs.ErrExist):
	case err != nil:
		return nil, nil, err
	default:
		if owner != nil {
			err = state.Lchown(dirName, owner.UID, owner.GID)
		}
		if err := errors.Join(err, syncDir(state)); err != nil {
			return nil, nil, err
		}
	}
	dir, err := state.OpenRoot(dirName)
	return dir, owner, err
}

// makeDir creates a directory whose new parents are passable whatever the
// umask, since the directory may be given to another user.
func makeDir(path string, mode fs.FileMode) error {
	parent := filepath.Dir(path)
	if _, err := os.Stat(parent); errors.Is(err, fs.ErrNotExist) && parent != path {
		if err := makeDir(parent, 0o755); err != nil {
			return err
		}
	}
	if err := os.Mkdir(path, mode); errors.Is(err, fs.ErrExist) {
		return nil // hooks overlap
	} else if err != nil {
		return err
	}
	return os.Chmod(path, mode)
}

func ownerFor(state *os.Root, slurmUser func() (Owner, bool)) *Owner {
	if os.Geteuid() != 0 {
		return nil
	}
	if info, err := state.Stat("."); err == nil {
		if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Uid != 0 {
			return &Owner{int(stat.Uid), int(stat.Gid)}
		}
	}
	if owner, ok := slurmUser(); ok {
		return &owner
	}
	return nil
}

func put(dir *os.Root, name string, data []byte, owner *Owner) error {
	listing, err := dir.Open(".")
	if err != nil {
		return err
	}
	defer func() { _ = listing.Close() }()
	if names, err := listing.Readdirnames(MaxDepth); err != nil && !errors.Is(err, io.EOF) {
		return err
	} else if len(names) >= MaxDepth {
		return fmt.Errorf("it is full at %d requests; start the daemon", MaxDepth)
	}

	unfinished := "." + name
	file, err := dir.OpenFile(unfinished, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o640)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err == nil && owner != nil {
		err = file.Chown(owner.UID, owner.GID)
	}
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = dir.Rename(unfinished, name)
	}
	if err != nil {
		_ = dir.Remove(unfinished) // the daemon clears what remains
		return err
	}
	return listing.Sync()
}

func syncDir(dir *os.Root) error {
	file, err := dir.Open(".")
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
