// Package store keeps the daemon's records in a bbolt file, state.db. Losing it
// loses history and nothing else, so a damaged file is set aside, not repaired.
//
// Format 1: the bucket "meta" holds "version" in decimal. "nodes", "attempts"
// and "health" map a name to a record in JSON. "events" maps a big-endian
// sequence number to an Event.
package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	bolt "go.etcd.io/bbolt"

	"github.com/slurm-gcpd/slurm-gcpd/internal/boltfile"
)

const (
	formatVersion = 1
	fileName      = "state.db"

	nodesBucket    = "nodes"
	attemptsBucket = "attempts"
	healthBucket   = "health"
	eventsBucket   = "events"
)

// Store is an open state directory. It is safe for concurrent use.
type Store struct {
	dir  string
	file *boltfile.File
	lock *os.File // changed only under the file's own lock, and by Close
}

func newStore(dir string) *Store {
	s := &Store{dir: dir}
	format := boltfile.Format{Version: formatVersion, Buckets: []string{nodesBucket, attemptsBucket, healthBucket, eventsBucket}, Verify: verify}
	s.file = boltfile.New(s.path(), format, s.lockDir)
	return s
}

// Open locks a state directory and opens its database. A disk that cannot be
// written or a damaged file does not fail it; the next Commit reports those.
func Open(dir string) (*Store, error) {
	s := newStore(dir)
	err := s.file.Open()
	if unwritable(err) {
		err = s.openToRead()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func unwritable(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return slices.Contains([]syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, syscall.EROFS, syscall.EACCES, syscall.EPERM, syscall.EIO}, errno)
}

// openToRead makes what it can of the records. It fails only if they are not ours to work from.
func (s *Store) openToRead() error {
	if s.lock == nil {
		if _, err := os.ReadDir(s.dir); errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("%w; run the daemon as the user who owns its state directory", err)
		}
		return nil
	}
	err := s.file.OpenAsItIs(true)
	if _, newer := errors.AsType[*boltfile.NewerError](err); newer {
		return err
	}
	return nil
}

func (s *Store) path() string { return filepath.Join(s.dir, fileName) }

// lockDir locks the directory, not the file, which may be deleted or replaced.
func (s *Store) lockDir() error {
	if err := os.MkdirAll(s.dir, 0o750); err != nil {
		return fmt.Errorf(`create the state directory: %w; run the daemon as SlurmUser, or set daemon.state_dir; to try a config, use "slurm-gcpd simulate --cluster"`, err)
	}
	if s.lock != nil {
		if held, err := s.lock.Stat(); err == nil && boltfile.StillAt(s.dir, held) {
			return nil
		}
		_ = s.lock.Close() // its directory is gone
		s.lock = nil
	}
	dir, err := os.Open(s.dir)
	if err != nil {
		return fmt.Errorf("open the state directory: %w", err)
	}
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = dir.Close() // opened for reading only
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return fmt.Errorf("another slurm-gcpd is already running on %s; stop it, or give this one its own daemon.state_dir", s.dir)
		}
		return fmt.Errorf("lock %s: %w", s.dir, err)
	}
	s.lock = dir
	return nil
}

func verify(tx *bolt.Tx) error {
	_, err := load(tx)
	return errors.Join(err, tx.Bucket([]byte(eventsBucket)).ForEach(func(_, value []byte) error {
		_, err := decodeEvent(value)
		return err
	}))
}

// Close releases the directory.
func (s *Store) Close() error {
	if s.file.Close(); s.lock == nil {
		return nil
	}
	lock := s.lock
	s.lock = nil
	return lock.Close()
}
