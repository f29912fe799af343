package inbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func nobody() (Owner, bool) { return Owner{}, false }

func resumeAt(second int64, nodes string) Request {
	return Request{Kind: Resume, At: time.Unix(second, 0), Nodes: nodes}
}

func take(r *Reader) (nodes []string, err error) {
	err = r.Take(func(request Request) error {
		nodes = append(nodes, request.Nodes)
		return nil
	})
	return nodes, err
}

func wantTaken(t *testing.T, r *Reader, want ...string) {
	t.Helper()
	if got, err := take(r); err != nil || !slices.Equal(got, want) {
		t.Errorf("took %q (%v), want %q", got, err, want)
	}
}

func files(t *testing.T, path ...string) int {
	t.Helper()
	entries, err := os.ReadDir(filepath.Join(path...))
	must(t, err)
	return len(entries)
}

// The file is never made anew: every later release must read it.
func TestReadsFormat1(t *testing.T) {
	data, err := os.ReadFile("testdata/format-1.resume")
	must(t, err)
	got, err := Decode(data)
	must(t, err)
	want := Request{
		Kind: Resume, At: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Nodes: "n[1-2]",
		ResumeFile: []byte(`{"all_nodes":"n[1-2]","jobs":[{"job_id":7,"nodes":"n[1-2]"}]}`),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestRequestsStayUntilDone(t *testing.T) {
	dir := t.TempDir()
	reader := NewReader(dir)
	wantTaken(t, reader)
	must(t, Put(dir, resumeAt(10, "second"), nobody))
	must(t, Put(dir, resumeAt(9, "first"), nobody))
	wantTaken(t, reader, "first", "second")
	wantTaken(t, reader)
	wantTaken(t, NewReader(dir), "first", "second") // as after a crash
	must(t, Put(dir, resumeAt(11, "untaken"), nobody))
	reader.Done()
	wantTaken(t, NewReader(dir), "untaken")
}

func TestOverlappingFirstHooksUnderAStrictUmask(t *testing.T) {
	parent := filepath.Join(t.TempDir(), "new")
	dir := filepath.Join(parent, "state")
	defer syscall.Umask(syscall.Umask(0o077))
	var hooks sync.WaitGroup
	for range 20 {
		hooks.Go(func() {
			if err := Put(dir, resumeAt(1, "n1"), nobody); err != nil {
				t.Error(err)
			}
		})
	}
	hooks.Wait()
	wantTaken(t, NewReader(dir), slices.Repeat([]string{"n1"}, 20)...)
	if info, err := os.Stat(parent); err != nil || info.Mode().Perm() != 0o755 {
		t.Errorf("other users cannot pass %s: %v, %v", parent, info, err)
	}
}

func TestBadFilesAreSetAside(t *testing.T) {
	holding := func(text string) func(string) error {
		return func(path string) error { return os.WriteFile(path, []byte(text), 0o600) }
	}
	for name, create := range map[string]func(string) error{
		"empty":     holding(""),
		"cut":       holding(`{"version":1,"kind":"resume"}`),
		"newer":     holding(`{"version":2,"kind":"resume"}` + "\n"),
		"no hook":   holding(`{"version":1,"kind":"reboot"}` + "\n"),
		"directory": func(path string) error { return os.Mkdir(path, 0o700) },
		"pipe":      func(path string) error { return syscall.Mkfifo(path, 0o600) },
		"link":      func(path string) error { return os.Symlink("nowhere", path) },
		"huge":      func(path string) error { return errors.Join(holding("")(path), os.Truncate(path, maxFile+1)) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			must(t, Put(dir, resumeAt(1, "good"), nobody))
			must(t, create(filepath.Join(dir, dirName, "0")))
			reader := NewReader(dir)
			got, err := take(reader)
			if len(got) != 1 || err == nil || !strings.Contains(err.Error(), filepath.Join(dir, rejectedDir, "0")) {
				t.Errorf("took %q, with the error %v", got, err)
			}
			wantTaken(t, reader)
		})
	}
}

func TestLeftoversAreBounded(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, dirName), dirMode))
	names := []string{".being-written", ".abandoned"}
	for i := range maxRejected + 10 {
		names = append(names, fmt.Sprint("bad", i))
	}
	for _, name := range names {
		must(t, os.WriteFile(filepath.Join(dir, dirName, name), nil, 0o600))
	}
	must(t, os.Chtimes(filepath.Join(dir, dirName, ".abandoned"), time.Time{}, time.Now().Add(-2*abandonedAfter)))
	reader := NewReader(dir)
	_, err := take(reader)
	reader.Done()
	if left, kept := files(t, dir, dirName), files(t, dir, rejectedDir); err == nil || left != 1 || kept != maxRejected {
		t.Errorf("%d files are left and %d set aside (%v)", left, kept, err)
	}
}

func TestRequestOutlastsAShortageOfDescriptors(t *testing.T) {
	dir := t.TempDir()
	must(t, Put(dir, resumeAt(1, "first"), nobody))
	must(t, Put(dir, resumeAt(2, "second"), nobody))
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	reader := NewReader(dir)
	err := reader.Take(func(Request) error { return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}) })
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
	if !errors.Is(err, syscall.EMFILE) {
		t.Errorf("got %v", err)
	}
	wantTaken(t, reader, "second")
}
