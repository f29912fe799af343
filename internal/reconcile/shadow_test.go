package reconcile_test

import (
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/tabletop"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestShadowCountsADeedOnceThoughAnOlderReadEndsLater(t *testing.T) {
	c := tabletop.New(t, "max_nodes = 1\nlabels = { team = 'a' }")
	call, vm := c.Order("c-n-0", 1), c.VM(c.Fleet.Node("c-n-0"))
	delete(vm.Labels, "team")
	c.Orders.End(call.Order, map[string]gce.Outcome{"c-n-0": {VM: &vm}})
	c.Fleet.Mode = fleet.Shadow
	for _, flags := range []slurm.Flags{0, slurm.PoweringUp, 0} {
		c.Sync("c-n-0", tabletop.View(slurm.Idle, flags))
		reconcile.Plan(c.Cluster)
	}
	deeds := 0
	for _, sample := range c.Fleet.TakeSamples() {
		if sample.Metric == fleet.Shadowed {
			deeds += 1 + sample.Again
		}
	}
	if deeds != 1 {
		t.Errorf("%d deeds are counted, want the one relabel", deeds)
	}
}
