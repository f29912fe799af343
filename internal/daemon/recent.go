package daemon

import (
	"maps"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
)

// A failed node is back in the pool within seconds. It counts as a problem for
// this long, unless it comes up meanwhile.
const failureShownFor = 10 * time.Minute

// recent is what status needs of the past. Nothing is decided on it.
type recent struct {
	failed map[string]verdict   // by node
	bursts map[string]time.Time // when each nodeset's began
}

type verdict struct {
	at     time.Time
	reason reconcile.Reason
	detail string
}

func (v verdict) fresh() bool { return time.Since(v.at) < failureShownFor }

// tidyRecent runs in each sync, before that sees any node come up.
func (d *Daemon) tidyRecent() {
	before := d.recent.bursts
	d.recent.bursts = map[string]time.Time{}
	for _, set := range d.cfg.Nodesets {
		if oldest := oldestResume(d.nodesIn(set)); !oldest.IsZero() {
			d.recent.bursts[set.Name] = earlier(oldest, before[set.Name])
		}
	}
	// A long burst keeps its failures, or its bar would run backwards.
	maps.DeleteFunc(d.recent.failed, func(name string, v verdict) bool {
		n := d.nodes[name]
		return !v.fresh() && (n == nil || d.recent.bursts[n.nodeset()].IsZero())
	})
}

func (n *node) starting() bool {
	return n.Failure == nil && (n.Resuming() || n.Request == nil && n.Boot != nil && !n.Boot.Registered)
}

func oldestResume(nodes []*node) (oldest time.Time) {
	for _, n := range nodes {
		if n.starting() {
			oldest = earlier(oldest, n.resumedAt())
		}
	}
	return oldest
}

func (d *Daemon) burst(nodeset string, nodes []*node) control.Burst {
	burst := control.Burst{Since: earlier(oldestResume(nodes), d.recent.bursts[nodeset])}
	if burst.Since.IsZero() {
		return burst
	}
	for _, n := range nodes {
		switch {
		case n.starting():
		case !d.recent.failed[n.Name].at.Before(burst.Since):
			burst.Failed++
		case n.Boot != nil && n.Boot.Registered && !n.Boot.Asked.Before(burst.Since):
			burst.Up++
		default:
			continue
		}
		burst.Total++
	}
	return burst
}

// earlier takes the zero time for "none".
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
