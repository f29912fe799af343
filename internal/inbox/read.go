package inbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	rejectedDir = "inbox-rejected"
	maxRejected = 100
	// A hook that has not finished its file by then never will.
	abandonedAfter = time.Hour
)

// Reader is the daemon's end of an inbox. It yields each file once, and removes
// it only when told that its request is recorded elsewhere.
type Reader struct {
	stateDir string
	taken    map[string]bool // true if the file is to be removed
}

// NewReader returns the reader of a state directory's inbox.
func NewReader(stateDir string) *Reader {
	return &Reader{stateDir: stateDir, taken: map[string]bool{}}
}

func (r *Reader) path(name string) string { return filepath.Join(r.stateDir, dirName, name) }

// Take passes each new request to accept, oldest first. A file that cannot be
// read, or that accept refuses, is set aside; the error names each.
func (r *Reader) Take(accept func(Request) error) error {
	entries, err := os.ReadDir(r.path(""))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // the first hook creates it
	} else if err != nil {
		return err
	}
	var faults []error
	for _, entry := range entries {
		name := entry.Name()
		if _, seen := r.taken[name]; seen {
			continue
		}
		if strings.HasPrefix(name, ".") {
			if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter {
				r.taken[name] = true
			}
			continue
		}
		request, err := r.read(entry)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE), errors.Is(err, syscall.ENOMEM):
			// The file is not at fault. It and the later ones wait for the next call.
			return errors.Join(append(faults, err)...)
		case err == nil:
			err = accept(request)
		}
		r.taken[name] = err == nil
		if err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", r.setAside(name), err))
		}
	}
	return errors.Join(faults...)
}

func (r *Reader) read(entry fs.DirEntry) (Request, error) {
	info, err := entry.Info()
	if err != nil {
		return Request{}, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxFile {
		return Request{}, fmt.Errorf("it is not a regular file of at most %d bytes", maxFile)
	}
	data, err := os.ReadFile(r.path(entry.Name()))
	if err != nil {
		return Request{}, err
	}
	return Decode(data)
}

// setAside keeps a bad file for the administrator, and returns where it is.
func (r *Reader) setAside(name string) string {
	dir := filepath.Join(r.stateDir, rejectedDir)
	kept := filepath.Join(dir, name)
	if os.MkdirAll(dir, dirMode) != nil {
		return r.path(name)
	}
	if old, _ := os.ReadDir(dir); len(old) >= maxRejected {
		_ = os.RemoveAll(filepath.Join(dir, old[0].Name())) // at worst one more is kept
	}
	if os.Rename(r.path(name), kept) != nil {
		return r.path(name)
	}
	delete(r.taken, name)
	return kept
}

// Done removes the files whose requests were taken. A file that stays, or comes
// back after a power cut, is only read again as a request that has waited.
func (r *Reader) Done() {
	for name, remove := range r.taken {
		if !remove {
			continue
		}
		if err := os.Remove(r.path(name)); err == nil || errors.Is(err, fs.ErrNotExist) {
			delete(r.taken, name)
		}
	}
}
