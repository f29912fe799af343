package status

import (
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
)

func TestWhatAFailedCreateShowedBrieflyIsNotAmongANodesVMs(t *testing.T) {
	described := describeLives([]ledger.Life{
		{VM: gce.Ref{Zone: "stockout"}, Kind: &ledger.Kind{}, Level: ledger.Gone},
		{VM: gce.Ref{Zone: "ran"}, Kind: &ledger.Kind{}, Level: ledger.Gone, Started: ledger.Minute},
	})
	if len(described) != 1 || described[0].Zone != "ran" {
		t.Errorf("described %+v", described)
	}
}
