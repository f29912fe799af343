package reconcile

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
)

// The world looks wrong when a sync would destroy more than this many nodes, and more
// than half of those that have a VM.
const alarmFloor = 20

// halt is a sync's doubt of its picture.
type halt struct {
	since   time.Time // when the world began to look wrong
	allowed bool      // a person has said to go on
}

// AllowSync lets a halted sync go on, and reports whether it was halted.
func (c *Cluster) AllowSync() (halted bool) {
	c.halt.allowed = !c.halt.since.IsZero()
	halted = c.halt.allowed
	for _, n := range c.Fleet.All() {
		halted = halted || n.Withheld()
		n.Withhold(false)
	}
	return halted
}

// mayEndAJob is also true of a VM that Slurm has never given up, but has off. Slurm has
// then lost its state, and with it the VM's boot and all knowledge of what runs there.
func mayEndAJob(n *fleet.Node) bool {
	v := n.Slurm()
	forgotten := func(vm fleet.VM) bool { return vm.Alive() && !n.ReportedBoot(vm) }
	return v == nil || v.Started() || v.Off() && !n.Seen().Released && n.HasBoot() && n.Has(forgotten)
}

func count[T any](items []T, match func(T) bool) (n int) {
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// guard caps a sync's repairs, and holds the alarming ones back when there are too many.
func (c *Cluster) guard(repairs []rules.Action) (approved []rules.Action) {
	f, before := c.Fleet, c.halt
	withVM := count(f.All(), func(n *fleet.Node) bool { return n.HasBoot() || len(n.VMs()) > 0 })
	alarming := count(repairs, func(a rules.Action) bool { return a.Alarming })
	looksWrong := alarming > alarmFloor && alarming > withVM/2
	if c.halt = (halt{}); looksWrong {
		c.halt = halt{since: cmp.Or(before.since, f.Now), allowed: before.allowed}
	}
	delayed, withheld := 0, 0
	for _, a := range repairs {
		switch doubted := a.Alarming && !before.allowed; {
		case doubted && mayEndAJob(a.Node) && (looksWrong || a.Node.Withheld()):
			a.Node.Withhold(true)
			withheld++
		case doubted && looksWrong && f.Now.Sub(c.halt.since) < rules.HaltFor:
			delayed++
		default:
			approved = append(approved, a)
		}
	}
	c.reportHalt(delayed, withheld, withVM)

	// New VMs that lists do not show yet come last. Of the rest, whoever was read
	// longest ago goes first, so that none starves.
	lagging := func(a rules.Action) int {
		return oneIf(a.Reason == fleet.Unlisted && a.Node.Has(func(vm fleet.VM) bool { return vm.MissingFromList && !vm.EverListed }))
	}
	slices.SortFunc(approved, func(a, b rules.Action) int {
		return cmp.Or(lagging(a)-lagging(b), a.Node.Evidence().SearchedAt.Compare(b.Node.Evidence().SearchedAt), cmp.Compare(a.Node.Name, b.Node.Name))
	})
	return c.syncsShare(approved)
}

// syncsShare returns as many actions as one sync may start.
func (c *Cluster) syncsShare(actions []rules.Action) []rules.Action {
	return actions[:min(len(actions), c.Fleet.Config.Daemon.MaxRepairsPerSync)]
}

func (c *Cluster) reportHalt(delayed, withheld, withVM int) {
	if delayed+withheld == 0 {
		c.Problems.Resolve(problem.SyncHalted)
		return
	}
	detail := fmt.Sprintf("the sync would delete or fail %d of the %d nodes that have a VM", delayed+withheld, withVM)
	if delayed > 0 {
		detail += fmt.Sprintf("; %d without a job follow at %s", delayed, c.halt.since.Add(rules.HaltFor).Format(time.TimeOnly))
	}
	if withheld > 0 {
		detail += fmt.Sprintf("; %d may be running a job, and wait for a person", withheld)
	}
	c.Problems.Raise(problem.SyncHalted, detail)
}
