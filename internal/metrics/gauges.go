package metrics

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
)

const scrapeTimeout = 5 * time.Second

// statusCollector reports the daemon's state as it is at the scrape.
type statusCollector struct {
	status                                       func(context.Context) (control.Status, error)
	nodes, depth, age, problems, active, pending *prometheus.Desc
	ofNodeset                                    []nodesetGauge
	cost                                         costGauges
}

type nodesetGauge struct {
	desc *prometheus.Desc
	read func(control.NodesetStatus) int
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(namespace+"_"+name, help, labels, nil)
}

// Collector returns the metrics that describe the daemon's current state.
func Collector(status func(context.Context) (control.Status, error)) prometheus.Collector {
	type set = control.NodesetStatus
	gauge := func(name, help string, read func(set) int) nodesetGauge {
		return nodesetGauge{describe(name, help, "nodeset"), read}
	}
	return &statusCollector{
		status:   status,
		cost:     newCostGauges(),
		nodes:    describe("nodes", "Nodes by state.", "nodeset", "state"),
		depth:    describe("queue_depth", "Nodes whose resume or suspend has yet to be carried out.", "nodeset", "kind"),
		age:      describe("queue_oldest_age_seconds", "How long the oldest of those has waited; 0 if there is none.", "nodeset", "kind"),
		problems: describe("problems", "Current problems, by the name that status shows.", "problem"),
		active:   describe("active", "Whether this daemon is in charge."),
		pending:  describe("change_pending", "Whether a step of a change has yet to be taken.", "step"),
		ofNodeset: []nodesetGauge{
			gauge("nodeset_paused", "Whether a nodeset is paused.", func(s set) int { return oneIf[int](s.Paused) }),
			gauge("nodeset_resting", "Whether a nodeset is kept from new jobs by a back-off or a breaker.", func(s set) int { return oneIf[int](s.Resting) }),
			gauge("breaker_open", "Whether a nodeset's breaker is open.", func(s set) int { return oneIf[int](s.Breaker) }),
			gauge("stale_vms", "VMs that wait to be replaced.", func(s set) int { return s.Rollout.Stale }),
			gauge("rollout_active", "Whether a nodeset's VMs are being replaced.", func(s set) int { return oneIf[int](s.Rollout.Active) }),
			gauge("rollout_halted", "Whether a rollout has stopped because a new VM did not come up.", func(s set) int { return oneIf[int](s.Rollout.Halted != "") }),
			gauge("rollout_unavailable_nodes", "Nodes that count against replace.max_unavailable.", func(s set) int { return s.Rollout.Unavailable }),
			gauge("flex_start_queued_nodes", "Nodes whose VMs wait in the flex-start queue.", func(s set) (count int) {
				for _, order := range s.Queued {
					count += order.Count
				}
				return count
			}),
			gauge("spare_nodes_wanted", "Spare nodes that the config calls for now.", func(s set) int { return cmp.Or(s.Spares, &control.Spares{}).Wanted }),
			gauge("spare_nodes_ready", "Spare nodes that are up and idle.", func(s set) int { return cmp.Or(s.Spares, &control.Spares{}).Ready }),
			gauge("orphans", "Nodes that are off in Slurm and have a VM, which goes after orphan_grace.", func(s set) int { return s.Orphans }),
		},
	}
}

func (c *statusCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range append(c.cost.all(), c.nodes, c.depth, c.age, c.problems, c.active, c.pending) {
		out <- desc
	}
	for _, g := range c.ofNodeset {
		out <- g.desc
	}
}

func (c *statusCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	status, err := c.status(ctx)
	if err != nil {
		out <- prometheus.NewInvalidMetric(c.active, err)
		return
	}
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	now := time.Now()
	c.cost.collect(status.Cost, gauge)
	gauge(c.active, oneIf[float64](status.Role == control.Active))
	p := status.Pending
	for step, pending := range map[string]bool{"reload": p.Reload, "files": p.Files, "slurmctld": p.Slurmctld, "jobs": p.Jobs} {
		gauge(c.pending, oneIf[float64](pending), step)
	}
	for _, set := range status.Nodesets {
		for _, g := range c.ofNodeset {
			gauge(g.desc, float64(g.read(set)), set.Name)
		}
		for state, count := range set.Nodes {
			gauge(c.nodes, float64(count), set.Name, string(state))
		}
		for kind, queue := range map[inbox.Kind]control.Queue{inbox.Resume: set.Resumes, inbox.Suspend: set.Suspends} {
			gauge(c.depth, float64(queue.Depth), set.Name, string(kind))
			gauge(c.age, now.Sub(fleet.Earlier(queue.Oldest, now)).Seconds(), set.Name, string(kind))
		}
	}
	counts := map[string]float64{}
	for name := range problem.Kinds() {
		counts[string(name)] = 0
	}
	for _, p := range status.Problems {
		counts[p.Name]++
	}
	for name, count := range counts {
		gauge(c.problems, count, name)
	}
}
