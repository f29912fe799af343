package daemon

import (
	"context"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
)

const (
	namespace = "slurm_gcpd"

	resultOK reconcile.Reason = "ok"

	scrapeTimeout = 5 * time.Second
)

type phase string

const (
	phaseQueued    phase = "queued"
	phasePlacement phase = "placement"
	phaseCreate    phase = "create"
	phaseBoot      phase = "boot"
)

// Metrics are the daemon's counters. No label holds a node or a job.
type Metrics struct {
	resumes, suspends, creates, stockouts, deletes, requests *prometheus.CounterVec
	phases, deleteDuration, latency                          *prometheus.HistogramVec
	bulkSize                                                 prometheus.Histogram
	lastSync, reloadOK                                       prometheus.Gauge
}

// NewMetrics registers the metrics.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	factory := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}, labels)
	}
	seconds := func(name, help string, labels ...string) *prometheus.HistogramVec {
		buckets := []float64{.025, .1, .25, 1, 2.5, 10, 30, 60, 120, 300, 900}
		return factory.NewHistogramVec(prometheus.HistogramOpts{Namespace: namespace, Name: name, Help: help, Buckets: buckets}, labels)
	}
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Namespace: namespace, Name: name, Help: help})
	}
	m := &Metrics{
		resumes:        counter("node_resumes_total", "Nodes whose resume has ended, by result.", "nodeset", "result"),
		suspends:       counter("node_suspends_total", "Nodes that Slurm has powered down, by result.", "nodeset", "result"),
		creates:        counter("vm_creates_total", "VMs created for nodes, by what was bought; rung 0 is the first choice.", "nodeset", "machine_type", "provisioning", "rung"),
		stockouts:      counter("stockouts_total", "Nodes that a zone had no stock for, whether or not a later try worked.", "nodeset", "zone"),
		deletes:        counter("vm_deletes_total", "VMs deleted, by reason.", "nodeset", "reason"),
		requests:       counter("compute_requests_total", "Requests to Compute Engine, by HTTP status; 0 is no answer.", "method", "code"),
		phases:         seconds("resume_duration_seconds", "Time that a node's resume spent in each phase.", "nodeset", "phase"),
		deleteDuration: seconds("delete_duration_seconds", "Time from deciding to delete a node's VM until it was gone.", "nodeset"),
		latency:        seconds("compute_request_duration_seconds", "Time that Compute Engine took to answer.", "method"),
		lastSync:       gauge("sync_last_success_timestamp_seconds", "When a sync last read all of Slurm and the cloud."),
		reloadOK:       gauge("config_last_reload_successful", "Whether the latest attempt to load the config succeeded."),
		bulkSize: factory.NewHistogram(prometheus.HistogramOpts{
			Namespace: namespace, Name: "create_call_size", Help: "VMs asked for in one create call.", Buckets: []float64{1, 2, 5, 10, 50, 100, 500, 1000, 5000},
		}),
	}
	m.reloadOK.Set(1)
	return m
}

// configure starts the known series at zero, so that rates see the first event.
func (m *Metrics) configure(cfg *config.Config) {
	for _, set := range cfg.Nodesets {
		for _, result := range []string{string(resultOK), string(gce.Stockout), string(gce.Quota)} {
			m.resumes.WithLabelValues(set.Name, result)
		}
		m.suspends.WithLabelValues(set.Name, string(resultOK))
		m.deleteDuration.WithLabelValues(set.Name)
		for _, p := range []phase{phaseQueued, phasePlacement, phaseCreate, phaseBoot} {
			m.phases.WithLabelValues(set.Name, string(p))
		}
	}
}

// ObserveExchange counts a request to Compute Engine.
func (m *Metrics) ObserveExchange(e gce.Exchange) {
	m.requests.WithLabelValues(e.Method, strconv.Itoa(e.Status)).Inc()
	m.latency.WithLabelValues(e.Method).Observe(e.Elapsed.Seconds())
}

func (m *Metrics) resumed(nodeset string, result reconcile.Reason) {
	m.resumes.WithLabelValues(nodeset, string(result)).Inc()
}

func (m *Metrics) created(a *attempt, vm gce.Instance) {
	m.creates.WithLabelValues(a.Nodeset, vm.MachineType, string(provisioningOf(vm.Spot)), strconv.Itoa(a.Rung)).Inc()
}

func (m *Metrics) suspended(nodeset string, result reconcile.Reason) {
	m.suspends.WithLabelValues(nodeset, string(result)).Inc()
}

func (m *Metrics) phase(nodeset string, p phase, took time.Duration) {
	m.phases.WithLabelValues(nodeset, string(p)).Observe(max(0, took.Seconds()))
}

func (m *Metrics) reloaded(ok bool) { m.reloadOK.Set(oneIf[float64](ok)) }

func oneIf[N int | float64](condition bool) N {
	if condition {
		return 1
	}
	return 0
}

// statusCollector reports the daemon's state as it is at the scrape.
type statusCollector struct {
	daemon                                  *Daemon
	nodes, stale, resting, problems, active *prometheus.Desc
}

// Collector returns the metrics that describe the daemon's current state.
func (d *Daemon) Collector() prometheus.Collector {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(namespace+"_"+name, help, labels, nil)
	}
	return &statusCollector{
		daemon:   d,
		nodes:    describe("nodes", "Nodes by state.", "nodeset", "state"),
		stale:    describe("stale_vms", "VMs that wait to be replaced.", "nodeset"),
		resting:  describe("nodeset_resting", "Whether a nodeset is kept from new jobs by a back-off or a breaker.", "nodeset"),
		problems: describe("problems", "Current problems, by the name that status shows.", "problem"),
		active:   describe("active", "Whether this daemon is in charge."),
	}
}

func (c *statusCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.nodes, c.stale, c.resting, c.problems, c.active} {
		out <- desc
	}
}

func (c *statusCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	status, err := c.daemon.Status(ctx)
	if err != nil {
		out <- prometheus.NewInvalidMetric(c.active, err)
		return
	}
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	gauge(c.active, oneIf[float64](status.Role == control.Active))
	for _, set := range status.Nodesets {
		gauge(c.resting, oneIf[float64](set.Resting), set.Name)
		gauge(c.stale, float64(set.Rollout.Stale), set.Name)
		for state, count := range set.Nodes {
			gauge(c.nodes, float64(count), set.Name, string(state))
		}
	}
	counts := map[string]float64{}
	for _, p := range status.Problems {
		counts[p.Name]++
	}
	for name, count := range counts {
		gauge(c.problems, count, name)
	}
}
