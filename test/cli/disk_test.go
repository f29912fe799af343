package cli

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

const database = "var/state/state.db"

func TestLostDatabase(t *testing.T) {
	overwrite := func(s site) { s.write(database, strings.Repeat("junk", 20000)) }
	for name, test := range map[string]struct {
		lose    func(site)
		stopped bool
		detail  string
	}{
		"damaged while stopped": {overwrite, true, "state.db.damaged"},
		"damaged while running": {overwrite, false, "state.db.damaged"},
		"deleted":               {func(s site) { must(s.t, os.Remove(s.path(database))) }, false, "deleted"},
		"directory deleted":     {func(s site) { must(s.t, os.Rename(s.path("var"), s.path("trash"))) }, false, "deleted"},
	} {
		t.Run(name, func(t *testing.T) {
			s := parallelSite(t)
			d := s.serve()
			s.ok("-resume", "n1")
			s.await("n1 to be recorded as created", func() bool { return strings.Contains(s.ok("explain", "n1"), "is booting") })
			if test.stopped {
				d.stop(syscall.SIGTERM, 0)
			}
			test.lose(s)
			if test.stopped {
				d = s.serve()
			}
			s.ok("-resume", "n2")
			s.awaitVMs("n1", "n2")
			s.wantText(s.awaitProblem("state_lost"), test.detail)
			s.fails(1, "already running", "serve")

			d.stop(syscall.SIGTERM, 0)
			s.serve()
			s.wantText(s.ok("explain", "n2"), "Slurm called the hook")
		})
	}
}

func TestNewerDatabaseIsRefused(t *testing.T) {
	s := parallelSite(t)
	db, err := bolt.Open(s.write(database, ""), 0o600, nil)
	must(t, err)
	must(t, errors.Join(db.Update(func(tx *bolt.Tx) error {
		meta, err := tx.CreateBucket([]byte("meta"))
		if err != nil {
			return err
		}
		return meta.Put([]byte("version"), []byte("99"))
	}), db.Close()))
	s.fails(1, s.path(database)+" has format 99, from a newer slurm-gcpd", "serve")
}

// mountScratch must be called inside slurmtest.Run, whose mounts are private.
func mountScratch(t *testing.T, dir string) {
	t.Helper()
	must(t, os.MkdirAll(dir, 0o755))
	must(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=1m,mode=755"))
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
}

func (s site) fillDisk() (free func()) {
	s.t.Helper()
	if err := os.WriteFile(s.path("var/filler"), make([]byte, 2<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		s.t.Fatalf("filling the disk: %v", err)
	}
	return func() { must(s.t, os.Remove(s.path("var/filler"))) }
}

func TestFullDisk(t *testing.T) {
	slurmtest.Run(t, func(t *testing.T) {
		s := newSite(t)
		mountScratch(t, s.path("var"))
		free := s.fillDisk()
		s.fails(1, "no space left", "-resume", "n1")
		s.wantWaiting()

		// First from the start, and then with a database in use.
		d := s.serve()
		for _, nodes := range [][2]string{{"n2", "n2"}, {"n[3-20]", "n20"}} {
			_, stderr := s.finish(0, s.command("-resume", nodes[0]))
			s.wantText(stderr, "no space left", "went to the daemon directly")
			s.awaitVMs(nodes[1])
			s.wantText(s.awaitProblem("state_unwritable"), "no space left")
			free()
			s.awaitResolved("state_unwritable")
			free = s.fillDisk()
		}
		d.stop(syscall.SIGTERM, 0)
		s.serve()
		s.wantText(s.ok("explain", "n2"), "Slurm called the hook")
	})
}

func TestHookFallsBackToTheDefaultPaths(t *testing.T) {
	slurmtest.Run(t, func(t *testing.T) {
		s := newSite(t)
		mountScratch(t, "/var/lib")
		mountScratch(t, "/run")
		s.write("config.toml", "\x00[[ not TOML")
		s.ok("-resume", "n1")
		must(t, os.Remove(s.path("config.toml")))
		s.ok("-suspend", "n2")
		if got := waiting(t, config.DefaultStateDir); len(got) != 2 || got[0].Nodes != "n1" || got[1].Nodes != "n2" {
			t.Errorf("the default inbox holds %+v", got)
		}
	})
}
