package reconcile_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inventory"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/tabletop"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestIdleNodesAreBroughtToTheNumberOfSpares(t *testing.T) {
	const nodes = 8
	const off, asked, idle, busy, drained = 0, 1, 2, 3, 4
	views := []fleet.View{
		off: tabletop.View(slurm.Idle, slurm.PoweredDown), asked: tabletop.View(slurm.Idle, slurm.PoweredDown|slurm.PowerUpRequested), idle: tabletop.View(slurm.Idle, 0),
		busy: tabletop.View(slurm.Mixed, 0, slurm.Job{ID: 7, State: slurm.Running}), drained: tabletop.View(slurm.Idle, slurm.PoweredDown|slurm.Drain),
	}
	views[drained].Reason = "an administrator's"
	random := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		wanted := 1 + random.IntN(nodes)
		c := tabletop.New(t, fmt.Sprintf("max_nodes = %d\nspare_nodes = %d", nodes, wanted))
		c.Fleet.Slurm.SuspendExcNodes = "c-n-[0-7]"
		var answer inventory.Answer
		var have [drained + 1]int
		for _, n := range c.Fleet.All() {
			kind := random.IntN(len(views))
			if have[kind]++; kind == idle || kind == busy {
				c.Start(n.Name)
			}
			answer.Views = append(answer.Views, views[kind])
		}
		c.Advance(2 * time.Hour)
		answer.Began = c.Fleet.Now
		c.Synced(c.Fleet.All(), answer, c.Fleet.BeginRead(), false)

		sent := map[slurm.Transition]int{}
		if u := reconcile.Plan(c.Cluster).Updating; u != nil {
			for _, update := range slices.DeleteFunc(u.Updates, func(u slurm.NodeUpdate) bool { return u.State == "" }) {
				sent[update.State] += len(update.Nodes)
			}
		}
		up, down := min(max(0, wanted-have[idle]-have[asked]), have[off]), max(0, have[idle]-wanted)
		if sent[slurm.SetPowerUp] != up || sent[slurm.SetPowerDown] != down {
			t.Fatalf("with %v for %d spares it sends %v, and not %d up and %d down", have, wanted, sent, up, down)
		}
	}
}

func TestAnswerAboutPartOfANodesetStartsNoSpare(t *testing.T) {
	c := tabletop.New(t, "max_nodes = 3\nspare_nodes = 1")
	c.Fleet.Slurm.SuspendExcNodes = "c-n-[0-2]"
	c.Show("c-n-[0-1]", tabletop.View(slurm.Idle, slurm.PoweredDown))
	if work := reconcile.Plan(c.Cluster); calls(work) > 0 {
		t.Errorf("it plans %+v", work.Updating)
	}
}
