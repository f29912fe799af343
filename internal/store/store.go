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
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
)

const (
	formatVersion = 1
	fileName      = "state.db"

	metaBucket     = "meta"
	nodesBucket    = "nodes"
	attemptsBucket = "attempts"
	healthBucket   = "health"
	eventsBucket   = "events"
	versionKey     = "version"
)

// LostError reports that the records are gone and the store has begun afresh.
type LostError struct {
	Cause error
}

func (e *LostError) Error() string { return e.Cause.Error() }

type newerError struct {
	path    string
	version int
}

func (e *newerError) Error() string {
	return fmt.Sprintf("%s has format %d, from a newer slurm-gcpd; this release reads format %d. "+
		"Install the newer release again, or move the file away to start without its history", e.path, e.version, formatVersion)
}

// Store is an open state directory. It is safe for concurrent use.
type Store struct {
	dir string

	mu   sync.Mutex
	lock *os.File
	db   *bolt.DB // nil while it cannot be created, and read-only while it cannot be written
	file os.FileInfo
	lost error // not yet reported
}

// Open locks a state directory and opens its database. A disk that cannot be
// written or a damaged file does not fail it; the next Commit reports those.
func Open(dir string) (*Store, error) {
	s := &Store{dir: dir}
	err := s.open()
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
	err := s.openFile(true)
	if _, newer := errors.AsType[*newerError](err); newer {
		return err
	}
	return nil
}

func (s *Store) path() string { return filepath.Join(s.dir, fileName) }

func (s *Store) open() error {
	if err := s.lockDir(); err != nil {
		return err
	}
	err := s.openFile(false)
	_, newer := errors.AsType[*newerError](err)
	_, system := errors.AsType[syscall.Errno](err)
	if err == nil || newer || system {
		return err
	}
	if err := s.setAside(err); err != nil {
		return err
	}
	return s.openFile(false)
}

// lockDir locks the directory, not the file, which may be deleted or replaced.
func (s *Store) lockDir() error {
	if err := os.MkdirAll(s.dir, 0o750); err != nil {
		return fmt.Errorf("create the state directory: %w", err)
	}
	if s.lock != nil {
		if held, err := s.lock.Stat(); err == nil && stillAt(s.dir, held) {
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

func stillAt(path string, opened os.FileInfo) bool {
	now, err := os.Stat(path)
	return err == nil && os.SameFile(now, opened)
}

func (s *Store) openFile(readOnly bool) error {
	if err := checkPages(s.path()); err != nil {
		return err
	}
	err := guarded(func() (err error) {
		if s.db, err = bolt.Open(s.path(), 0o600, &bolt.Options{Timeout: time.Second, ReadOnly: readOnly, FreelistType: bolt.FreelistMapType}); err != nil {
			return fmt.Errorf("open %s: %w", s.path(), err)
		}
		if s.file, err = os.Stat(s.path()); err != nil {
			return err
		}
		return s.verify()
	})
	if errors.Is(err, errDamaged) {
		s.abandonFile()
	} else if err != nil {
		s.closeFile()
	}
	return err
}

// verify reads everything once, so that damage shows now and not in mid-work.
func (s *Store) verify() error {
	isNew := false
	err := s.db.View(func(tx *bolt.Tx) error {
		if first, _ := tx.Cursor().First(); first == nil {
			isNew = true
			return nil
		}
		version, err := strconv.Atoi(string(tx.Bucket([]byte(metaBucket)).Get([]byte(versionKey))))
		if err != nil {
			return errors.New("it has no format version")
		}
		if version > formatVersion {
			return &newerError{s.path(), version}
		}
		_, err = load(tx)
		return errors.Join(err, tx.Bucket([]byte(eventsBucket)).ForEach(func(_, value []byte) error {
			_, err := decodeEvent(value)
			return err
		}))
	})
	if !isNew {
		return err
	}
	return s.db.Update(func(tx *bolt.Tx) error {
		for _, name := range []string{metaBucket, nodesBucket, attemptsBucket, healthBucket, eventsBucket} {
			if _, err := tx.CreateBucket([]byte(name)); err != nil {
				return err
			}
		}
		return tx.Bucket([]byte(metaBucket)).Put([]byte(versionKey), []byte(strconv.Itoa(formatVersion)))
	})
}

var errDamaged = errors.New("a page is unreadable")

// guarded turns bbolt's reaction to a damaged page, a panic or a memory fault,
// into an error.
func guarded(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%w: %v", errDamaged, r)
		}
	}()
	return f()
}

func (s *Store) setAside(damage error) error {
	s.abandonFile()
	kept := s.path() + ".damaged"
	if err := os.Rename(s.path(), kept); err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("set aside the damaged database: %w", err)
	}
	s.lost = fmt.Errorf("%s was damaged (%w) and is kept as %s", s.path(), damage, kept)
	return nil
}

func (s *Store) closeFile() {
	if s.db != nil {
		_ = guarded(s.db.Close) // every commit was synced
		s.db = nil
	}
}

// abandonFile does not wait for the close: after a panic bbolt may hold its own locks for ever.
func (s *Store) abandonFile() {
	if db := s.db; db != nil {
		s.db = nil
		go func() { _ = guarded(db.Close) }()
	}
}

// ensureOpen notices a file that was deleted or replaced under us; writes to it
// would otherwise succeed, and vanish at the next start.
func (s *Store) ensureOpen() error {
	if s.db != nil && !stillAt(s.path(), s.file) {
		s.closeFile()
		s.lost = fmt.Errorf("%s was deleted or replaced", s.path())
	}
	if s.db != nil && s.db.IsReadOnly() {
		probe, err := os.OpenFile(s.path(), os.O_RDWR, 0)
		if err != nil {
			return err
		}
		_ = probe.Close() // nothing was written
		s.closeFile()
	}
	if s.db == nil {
		if err := s.open(); err != nil {
			return err
		}
	}
	if lost := s.lost; lost != nil {
		s.lost = nil
		return &LostError{lost}
	}
	return nil
}

// Close releases the directory.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeFile()
	if s.lock == nil {
		return nil
	}
	lock := s.lock
	s.lock = nil
	return lock.Close()
}
