package cli

import (
	"os/user"
	"strconv"
	"syscall"
	"testing"
)

func TestOtherUsersChangeNothingWithoutTheDaemon(t *testing.T) {
	s := parallelSite(t)
	stranger := s.asNobody()
	d := s.serve()
	s.ok("-resume", "n1")
	s.awaitVMs("n1")
	d.stop(syscall.SIGTERM, 0)
	refused := func() {
		t.Helper()
		for _, args := range [][]string{{"destroy", "--all", "--yes", "--force"}, {"destroy", "n", "--force"}, {"claim", "--yes"}, {"check", "--smoke"}} {
			stranger.fails(1, "only root and the daemon's own user", args...)
		}
		s.awaitVMs("n1")
	}
	refused()

	// A state directory of one's own does not make one the daemon's user.
	s.write("slurm.conf", "ClusterName=hpc\nSlurmctldHost=localhost(127.0.0.1)\nSlurmUser=daemon\n")
	for _, name := range []string{"var", "var/state", database} {
		must(t, syscall.Chown(s.path(name), nobodyID, nobodyID))
	}
	refused()

	nobody, err := user.LookupId(strconv.Itoa(nobodyID))
	must(t, err)
	s.write("slurm.conf", "ClusterName=hpc\nSlurmctldHost=localhost(127.0.0.1)\nSlurmUser="+nobody.Username+"\n")
	s.wantText(stranger.ok("destroy", "--all", "--yes", "--force"), "Deleted 1 VM")
}

func TestDestroyFindsWhatAnEarlierConfigMade(t *testing.T) {
	for old, edited := range map[string]string{`"hpc"`: `"renamed"`, `"us-central1"`: `"europe-west4"`, `"my-project"`: `"elsewhere"`} {
		t.Run(edited, func(t *testing.T) {
			s := parallelSite(t)
			s.cloud.AddRegion("my-project", "europe-west4")
			s.cloud.AddRegion("elsewhere", "us-central1")
			d := s.serve()
			s.ok("-resume", "n[1-2]")
			s.awaitVMs("n1", "n2")
			d.stop(syscall.SIGTERM, 0)

			s.editConfig(old, edited)
			s.serve()
			s.wantText(s.awaitProblem("leftover_vms"), "n[1-2]")
			s.wantText(s.ok("destroy", "--all", "--yes", "--force"), "delete n[1-2]", "Deleted 2 VMs")
			s.awaitResolved("leftover_vms")
		})
	}
}
