package reconcile

import (
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

func TestNodeThatIsToPowerDownHasRegisteredOnlyIfItRunsAJob(t *testing.T) {
	for base, want := range map[slurm.Base]bool{slurm.Allocated: true, slurm.Mixed: true, slurm.Idle: false, slurm.Down: false} {
		n := &Node{
			Node:  store.Node{Boot: &store.Boot{}},
			VMs:   []VM{{VM: instance.VM{Ours: true, Status: gce.Running}}},
			Slurm: &View{Known: true, Node: slurm.Node{Base: base, Flags: slurm.Cloud | slurm.PowerDownRequested}},
		}
		if _, got := registered(&World{}, n); got != want {
			t.Errorf("%s: registered is %t, want %t", base, got, want)
		}
	}
}
