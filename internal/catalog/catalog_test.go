package catalog_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/tabletop"
)

func TestLadderFollowsTheConfig(t *testing.T) {
	c := tabletop.New(t, "max_nodes = 1\nprovisioning = 'spot'\nfallback = [{ provisioning = 'standard', machine_type = 'n2-standard-4', zones = ['us-central1-b'] }]")
	var got string
	for _, r := range c.Catalog.Ladder("n") {
		got += fmt.Sprintln(r.Provisioning(), r.Offer.MachineType, r.UsableZones(c.Fleet.Now))
	}
	if want := "spot n2-standard-2 [us-central1-a us-central1-b us-central1-c]\nstandard n2-standard-4 [us-central1-b]\n"; got != want {
		t.Errorf("the ladder is\n%swant\n%s", got, want)
	}
}

func TestNothingIsReadyOrReadTwiceBeforeItsAnswer(t *testing.T) {
	cfg := tabletop.New(t, "max_nodes = 1").Fleet.Config
	c, now := catalog.New(cfg), time.Unix(1e9, 0)
	if reads := c.Refresh(nil, now); len(reads) != 1 || len(c.Refresh(nil, now.Add(time.Hour))) > 0 || c.Nodeset(cfg.Nodesets[0]).Ready {
		t.Errorf("%d reads, and the nodeset is %+v", len(reads), c.Nodeset(cfg.Nodesets[0]))
	}
}
