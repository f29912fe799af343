package reconcile

import (
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// One rule finds a lost VM and another checks it again. They must agree, or the node
// would be failed and spared without end.
func TestLostVMIsNotFailedOnASearchFromBeforeTheBoot(t *testing.T) {
	now := time.Unix(1e9, 0)
	for booted, want := range map[time.Duration]Verb{time.Hour: Fail, time.Second: Verify} {
		vm := VM{VM: instance.VM{Ref: gce.Ref{ID: 1}, Ours: true, Status: gce.Terminated}}
		n := &Node{Set: &config.Nodeset{}, VMs: []VM{vm}, Approved: true, Confirmed: now.Add(-10 * time.Second)}
		n.Boot = &store.Boot{VM: vm.Ref, Registered: true}
		n.Slurm = &View{Known: true, JobsRead: true, Node: slurm.Node{Base: slurm.Idle, Addr: "127.0.0.9", BootTime: now.Add(-booted)}}
		if got, _ := lostVM(&World{Now: now}, n); got.Verb != want {
			t.Errorf("booted %s ago: verb %d, want %d", booted, got.Verb, want)
		}
	}
}
