// Package boltfile keeps a bbolt file open through damage, deletion and a full disk. A damaged
// file is set aside, not repaired.
package boltfile

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
	"sync"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
)

// MetaBucket holds "version" in decimal, and whatever else a format puts there.
const (
	MetaBucket = "meta"
	versionKey = "version"
)

// bbolt copies a whole transaction each time that the file outgrows its mapping. This takes only address space.
const (
	mapped = 256 << 20
	growth = 256 << 10 // of the file, which would otherwise begin at 16 MiB
)

// LostError reports that the records are gone and the file has begun afresh.
type LostError struct {
	Cause error
}

func (e *LostError) Error() string { return e.Cause.Error() }

// NewerError reports a file of a later release, which is left as it is.
type NewerError struct {
	path        string
	found, ours int
}

func (e *NewerError) Error() string {
	return fmt.Sprintf("%s has format %d, from a newer slurm-gcpd; this release reads format %d. "+
		"Install the newer release again, or move the file away to start without its history", e.path, e.found, e.ours)
}

// Format is what a file holds.
type Format struct {
	Version int
	Buckets []string
	// Verify reads a file once it is opened, so that damage shows then and not in mid-work.
	Verify func(*bolt.Tx) error
}

// File is safe for concurrent use.
type File struct {
	path    string
	format  Format
	prepare func() error

	mu   sync.Mutex
	db   *bolt.DB // nil while it cannot be created, and read-only while it cannot be written
	info os.FileInfo
	lost error // not yet reported
}

// New opens nothing yet. prepare runs before each attempt to open the file for writing.
func New(path string, format Format, prepare func() error) *File {
	return &File{path: path, format: format, prepare: prepare}
}

// Open creates the file if need be. That a damaged one was set aside is reported by the next Update.
func (f *File) Open() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.db != nil {
		return nil
	}
	return f.open()
}

// OpenAsItIs fails on a damaged file, and leaves it where it is.
func (f *File) OpenAsItIs(readOnly bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.openFile(readOnly)
}

func (f *File) open() error {
	if err := f.prepare(); err != nil {
		return err
	}
	err := f.openFile(false)
	_, newer := errors.AsType[*NewerError](err)
	_, system := errors.AsType[syscall.Errno](err)
	if err == nil || newer || system {
		return err
	}
	if err := f.setAside(err); err != nil {
		return err
	}
	return f.openFile(false)
}

func (f *File) openFile(readOnly bool) error {
	if err := CheckPages(f.path); err != nil {
		return err
	}
	err := guarded(func() (err error) {
		options := &bolt.Options{Timeout: time.Second, ReadOnly: readOnly, FreelistType: bolt.FreelistMapType, InitialMmapSize: mapped}
		if f.db, err = bolt.Open(f.path, 0o600, options); err != nil {
			return fmt.Errorf("open %s: %w", f.path, err)
		}
		f.db.AllocSize = growth
		if f.info, err = os.Stat(f.path); err != nil {
			return err
		}
		return f.verify()
	})
	if errors.Is(err, errDamaged) {
		f.abandon()
	} else if err != nil {
		f.close()
	}
	return err
}

func (f *File) verify() error {
	isNew := false
	err := f.db.View(func(tx *bolt.Tx) error {
		if first, _ := tx.Cursor().First(); first == nil {
			isNew = true
			return nil
		}
		version, err := strconv.Atoi(string(tx.Bucket([]byte(MetaBucket)).Get([]byte(versionKey))))
		if err != nil {
			return errors.New("it has no format version")
		}
		if version > f.format.Version {
			return &NewerError{f.path, version, f.format.Version}
		}
		return f.format.Verify(tx)
	})
	if !isNew {
		return err
	}
	return f.db.Update(func(tx *bolt.Tx) error {
		for _, name := range append([]string{MetaBucket}, f.format.Buckets...) {
			if _, err := tx.CreateBucket([]byte(name)); err != nil {
				return err
			}
		}
		return tx.Bucket([]byte(MetaBucket)).Put([]byte(versionKey), []byte(strconv.Itoa(f.format.Version)))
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

func (f *File) setAside(damage error) error {
	f.abandon()
	kept := f.path + ".damaged"
	if err := os.Rename(f.path, kept); err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("set aside the damaged database: %w", err)
	}
	f.lost = fmt.Errorf("%s was damaged (%w) and is kept as %s", f.path, damage, kept)
	return nil
}

func (f *File) close() {
	if f.db != nil {
		_ = guarded(f.db.Close) // every commit was synced
		f.db = nil
	}
}

// abandon does not wait for the close: after a panic bbolt may hold its own locks for ever.
func (f *File) abandon() {
	if db := f.db; db != nil {
		f.db = nil
		go func() { _ = guarded(db.Close) }()
	}
}

// StillAt reports whether a path still leads to what was opened there.
func StillAt(path string, opened os.FileInfo) bool {
	now, err := os.Stat(path)
	return err == nil && os.SameFile(now, opened)
}

// ensureOpen notices a file that was deleted or replaced under us; writes to it
// would otherwise succeed, and vanish at the next start.
func (f *File) ensureOpen() error {
	if f.db != nil && !StillAt(f.path, f.info) {
		f.close()
		f.lost = fmt.Errorf("%s was deleted or replaced", f.path)
	}
	if f.db != nil && f.db.IsReadOnly() {
		probe, err := os.OpenFile(f.path, os.O_RDWR, 0)
		if err != nil {
			return err
		}
		_ = probe.Close() // nothing was written
		f.close()
	}
	if f.db == nil {
		if err := f.open(); err != nil {
			return err
		}
	}
	if lost := f.lost; lost != nil {
		f.lost = nil
		return &LostError{lost}
	}
	return nil
}

// View reads nothing while the file is not open.
func (f *File) View(read func(*bolt.Tx) error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.db == nil {
		return nil
	}
	err := guarded(func() error { return f.db.View(read) })
	if errors.Is(err, errDamaged) {
		return errors.Join(err, f.setAside(err)) // the next Update begins afresh
	}
	return err
}

// Update writes in one synced transaction, or with nil only checks that it could. After a
// *LostError nothing was written, and the caller must write all that it knows.
func (f *File) Update(write func(*bolt.Tx) error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.ensureOpen(); err != nil || write == nil {
		return err
	}
	err := guarded(func() error { return f.db.Update(write) })
	if errors.Is(err, errDamaged) {
		if err := f.setAside(err); err != nil {
			return err
		}
		return f.ensureOpen()
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", f.path, err)
	}
	return nil
}

// Close leaves the file to be opened again by the next Update.
func (f *File) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.close()
}
