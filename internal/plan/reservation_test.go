package plan

import (
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

func TestReservationEdits(t *testing.T) {
	const zoned, edit = twenty + "zones = ['us-central1-a']\n", "replace hpc-cpu-0: your edit | reservation "
	scenario(t, "added", zoned, func(s *site) {
		s.up("hpc-cpu-0")
		s.want(zoned+"reservation = 'old'", edit+">old")
	})
	scenario(t, "changed and removed", zoned+"reservation = 'old'", func(s *site) {
		s.must(s.cloud.AddReservation(gcesim.Reservation{Project: "p", Zone: "us-central1-a", Name: "old", Count: 1, MachineType: "n2-standard-2"}))
		s.up("hpc-cpu-0", func(vm *gcesim.VM) { vm.Reservation = "old" })
		s.want(zoned+"reservation = 'old'\nreplace_trigger = '2'", "replace hpc-cpu-0: replace_trigger changed")
		s.want(zoned+"reservation = 'new'", edit+"old>new")
		s.want(zoned, edit+"old>")
	})
}
