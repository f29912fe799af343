package cli

import (
	"os"
	"syscall"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/test/slurmtest"
)

func TestReadOnlyStateDirectory(t *testing.T) {
	for name, prepare := range map[string]func(site){
		"that cannot be made": func(site) {},
		"that is empty":       func(s site) { must(s.t, os.Mkdir(s.path("var/state"), 0o750)) },
		"with a damaged file": func(s site) { s.write(database, "junk") },
		"with records": func(s site) {
			d := s.serve()
			s.ok("-resume", "n1")
			s.await("n1 to be recorded as created", func() bool { return s.status().Nodesets[0].Nodes["booting"] == 1 })
			d.stop(syscall.SIGTERM, 0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			slurmtest.Run(t, func(t *testing.T) {
				s := newSite(t)
				mountScratch(t, s.path("var"))
				remount := func(flags uintptr) { must(t, syscall.Mount("", s.path("var"), "", syscall.MS_REMOUNT|flags, "")) }
				prepare(s)
				remount(syscall.MS_RDONLY)

				d := s.serve()
				s.wantText(s.awaitProblem("state_unwritable"), "read-only file system")
				if len(s.cloud.VMs()) > 0 {
					s.wantText(s.ok("explain", "n1"), "is booting", "Slurm called the hook")
				}
				s.fails(1, "another", "serve")
				s.ok("-resume", "n2")
				s.awaitVMs("n2")
				s.wantText(s.ok("explain", "n2"), "Slurm called the hook")

				remount(0)
				s.awaitResolved("state_unwritable")
				d.stop(syscall.SIGTERM, 0)
				s.serve()
				s.wantText(s.ok("explain", "n2"), "Slurm called the hook")
			})
		})
	}
}

func TestStateDirectoryWithoutTheRightToWrite(t *testing.T) {
	s := parallelSite(t).asNobody()
	must(t, os.MkdirAll(s.path("var/state"), 0o755))
	must(t, os.Mkdir(s.path("run"), 0o755))
	must(t, os.Chown(s.path("run"), nobodyID, nobodyID))
	d := s.serve()
	s.wantText(s.awaitProblem("state_unwritable"), "permission denied")
	s.ok("-resume", "n1")
	s.awaitVMs("n1")
	d.stop(syscall.SIGTERM, 0)

	// One that cannot even be read is another user's.
	must(t, os.Chmod(s.path("var/state"), 0o700))
	s.fails(1, "run the daemon as", "serve")
}
