package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	bolt "go.etcd.io/bbolt"

	"github.com/slurm-gcpd/slurm-gcpd/internal/boltfile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(dir)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func history(t *testing.T, s *Store) (events []Event) {
	t.Helper()
	must(t, s.Events(func(e Event) bool {
		events = append(events, e)
		return true
	}))
	return events
}

// sample is what testdata/format-1.db holds.
func sample() (State, []Event) {
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	state := NewState()
	state.Nodes["n1"] = &Node{Request: &Request{Kind: inbox.Resume, At: at, Jobs: []slurm.JobID{7}, Attempt: "request-1", Tries: 1}}
	state.Nodes["n2"] = &Node{
		Boot:  &Boot{VM: gce.Ref{Project: "my-project", Zone: "us-central1-a", Name: "n2", ID: 1<<63 + 1}, Nodeset: "n", Since: at, Registered: true},
		Admin: &Admin{State: slurm.SetDrain, Reason: "bad disk", Restore: true},
	}
	state.Attempts["request-1"] = &Attempt{
		Order:   gce.Order{RequestID: "request-1", Project: "my-project", Region: "us-central1", Zones: []string{"us-central1-a"}, Names: []string{"n1"}},
		Nodeset: "n", Job: 7, Started: at,
	}
	state.Health["n"] = &Health{Failures: 3, Rests: 1, Until: at, Cause: "stockout", Detail: "none left"}
	return state, []Event{{At: at, Nodes: "n[1-2]", Jobs: []slurm.JobID{7}, Reason: "resume", Message: "Slurm called the hook", Console: "login:"}}
}

func wantSample(t *testing.T, s *Store) {
	t.Helper()
	state, events := sample()
	wantStored(t, s, state, events)
}

func wantStored(t *testing.T, s *Store, state State, events []Event) {
	t.Helper()
	got, err := s.Load()
	must(t, err)
	if diff := cmp.Diff(state, got) + cmp.Diff(events, history(t, s)); diff != "" {
		t.Error(diff)
	}
}

// wantRecovery checks that the loss is reported once, and that writes last from then on.
func wantRecovery(t *testing.T, s *Store) {
	t.Helper()
	if err := s.Commit(sample()); !errors.As(err, new(*boltfile.LostError)) {
		t.Fatalf("got %v, want the loss reported", err)
	}
	must(t, s.Commit(sample()))
	must(t, s.Close())
	wantSample(t, open(t, s.dir))
}

func withFile(t *testing.T, data []byte) string {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, fileName), data, 0o600))
	return dir
}

func TestSecondOpenIsRefused(t *testing.T) {
	s := open(t, t.TempDir())
	must(t, os.Remove(s.path()))
	if _, err := Open(s.dir); err == nil || !strings.Contains(err.Error(), "already running") {
		t.Errorf("got %v", err)
	}
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	s := open(t, t.TempDir())
	must(t, s.file.Update(func(tx *bolt.Tx) error {
		return tx.Bucket([]byte(boltfile.MetaBucket)).Put([]byte("version"), []byte("2"))
	}))
	must(t, s.Close())
	before, err := os.ReadFile(s.path())
	must(t, err)
	if _, err := Open(s.dir); err == nil || !strings.Contains(err.Error(), s.path()+" has format 2") {
		t.Errorf("got %v", err)
	}
	if after, err := os.ReadFile(s.path()); err != nil || !bytes.Equal(before, after) {
		t.Errorf("the file has changed (%v)", err)
	}
}

func TestHistoryIsBounded(t *testing.T) {
	s := open(t, t.TempDir())
	events := make([]Event, MaxEvents+500)
	for i := range events {
		events[i].Message = strconv.Itoa(i)
	}
	huge := strings.Repeat("x", 1<<20)
	must(t, s.Commit(State{}, events))
	must(t, s.Commit(State{}, []Event{{Nodes: huge, Message: huge, Console: huge + "end"}}))
	got := history(t, s)
	if len(got) != MaxEvents || got[len(got)-1].Message != "501" {
		t.Errorf("%d events are kept, back to %s", len(got), got[len(got)-1].Message)
	}
	if e := got[0]; len(e.Nodes+e.Message+e.Console) > 3*maxEventBytes || !strings.HasSuffix(e.Console, "end") {
		t.Errorf("an event kept %d, %d and %d bytes", len(e.Nodes), len(e.Message), len(e.Console))
	}
}

func TestReadingHistoryDoesNotHoldUpCommits(t *testing.T) {
	s := open(t, t.TempDir())
	must(t, s.Commit(State{}, make([]Event, 2)))
	visits := 0
	must(t, s.Events(func(Event) bool {
		visits++
		return s.Commit(sample()) == nil
	}))
	if visits != 2 {
		t.Errorf("%d visits, want 2", visits)
	}
}

func TestLossWhileOpen(t *testing.T) {
	overwrite := func(from int64) func(*Store) error {
		return func(s *Store) error {
			file, err := os.OpenFile(s.path(), os.O_WRONLY, 0)
			if err != nil {
				return err
			}
			_, err = file.WriteAt(bytes.Repeat([]byte{0xa5}, 1<<20), from)
			return errors.Join(err, file.Close())
		}
	}
	for name, lose := range map[string]func(*Store) error{
		"file deleted":      func(s *Store) error { return os.Remove(s.path()) },
		"directory deleted": func(s *Store) error { return os.RemoveAll(s.dir) },
		"emptied":           func(s *Store) error { return os.Truncate(s.path(), 0) },
		"all overwritten":   overwrite(0),
		"data overwritten":  overwrite(2 * int64(os.Getpagesize())),
	} {
		for _, readFirst := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, read first %t", name, readFirst), func(t *testing.T) {
				s := open(t, t.TempDir())
				must(t, s.Commit(sample()))
				must(t, lose(s))
				if readFirst {
					_, _ = s.Load() // it may or may not notice
				}
				wantRecovery(t, s)
			})
		}
	}
}

// bigFile has branch pages, overflow pages and free pages.
func bigFile(t *testing.T) []byte {
	s := open(t, t.TempDir())
	for round := range 3 {
		state := NewState()
		for i := range 100 {
			state.Nodes[fmt.Sprint("n", round, i)] = &Node{Request: &Request{Kind: inbox.Resume}}
		}
		must(t, s.Commit(state, append(make([]Event, 50), Event{Console: strings.Repeat("x", 9000)})))
	}
	must(t, boltfile.CheckPages(s.path()))
	data, err := os.ReadFile(s.path())
	must(t, err)
	must(t, s.file.View(func(tx *bolt.Tx) error {
		data = data[:tx.Size()]
		return nil
	}))
	return data
}

func TestRandomDamageIsSurvived(t *testing.T) {
	intact, pageSize, noticed := bigFile(t), os.Getpagesize(), 0
	const seeds = 300
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, data := rand.New(rand.NewPCG(seed, 0)), bytes.Clone(intact)
			for range 1 + random.IntN(3) {
				page := data[random.IntN(len(data)/pageSize)*pageSize:][:pageSize]
				switch random.IntN(4) {
				case 0:
					clear(page)
				case 1:
					_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(page[random.IntN(64):]) // it never fails
				default: // sizes and links are at a page's start
					page[random.IntN(48)] ^= 1 << random.IntN(8)
				}
			}
			if random.IntN(10) == 0 {
				data = data[:1+random.IntN(len(data))]
			}
			s := open(t, withFile(t, data))
			_, err := s.Load()
			must(t, err)
			if _, err := os.Stat(s.path() + ".damaged"); err == nil {
				noticed++
				wantRecovery(t, s)
				return
			}
			// Damage to a free page, a key or a text need not show.
			if err := s.Commit(sample()); errors.As(err, new(*boltfile.LostError)) {
				must(t, s.Commit(sample()))
			} else {
				must(t, err)
			}
		})
	}
	if noticed < seeds/4 {
		t.Errorf("only %d files were found damaged", noticed)
	}
}

func TestPageThatPointsAtItselfIsDamage(t *testing.T) {
	const branchPage, headerSize = 0x01, 16
	data, pageSize := bigFile(t), os.Getpagesize()
	for page := data; len(page) > 0; page = page[pageSize:] {
		if binary.NativeEndian.Uint16(page[8:]) == branchPage {
			copy(page[headerSize+8:], page[:8])
		}
	}
	wantRecovery(t, open(t, withFile(t, data)))
}

func TestHealthyFileIsNeverTakenForDamaged(t *testing.T) {
	s, random := open(t, t.TempDir()), rand.New(rand.NewPCG(1, 0))
	for round := range 60 {
		changes := NewState()
		for range random.IntN(2000) {
			name := fmt.Sprint("n", random.IntN(1000))
			if changes.Nodes[name] = nil; round%10 < 5 {
				changes.Nodes[name] = &Node{Admin: &Admin{Reason: strings.Repeat("x", 1<<random.IntN(14))}}
			}
		}
		must(t, s.Commit(changes, make([]Event, random.IntN(500))))
		must(t, boltfile.CheckPages(s.path()))
	}
}
