package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	// headBytes holds bbolt's two meta pages at any page size. Each commit changes one.
	headBytes = 128 << 10
	peekTries = 50
)

// Peek returns the records of a state directory, which has none if it has no
// database. It opens a copy: a running daemon holds the lock, and one that is
// starting must get it.
func Peek(dir string) (_ State, err error) {
	path := filepath.Join(dir, fileName)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return NewState(), nil
	} else if err != nil {
		return NewState(), err
	}
	defer func() { _ = file.Close() }() // opened for reading only
	scratch, err := os.MkdirTemp("", "slurm-gcpd-")
	if err != nil {
		return NewState(), fmt.Errorf("copy %s: %w", path, err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	if err := copyBetweenCommits(file, filepath.Join(scratch, fileName)); err != nil {
		return NewState(), fmt.Errorf("copy %s: %w", path, err)
	}
	copied := newStore(scratch)
	defer func() { err = errors.Join(err, copied.Close()) }()
	if err := copied.file.OpenAsItIs(false); err != nil {
		return NewState(), fmt.Errorf("read a copy of %s: %w", path, err)
	}
	return copied.Load()
}

func copyBetweenCommits(file *os.File, to string) error {
	for range peekTries {
		data, err := io.ReadAll(io.NewSectionReader(file, 0, 1<<40))
		if err != nil {
			return err
		}
		head := make([]byte, min(len(data), headBytes))
		if _, err := file.ReadAt(head, 0); err == nil && bytes.HasPrefix(data, head) {
			return os.WriteFile(to, data, 0o600)
		}
	}
	return errors.New("it keeps changing")
}
