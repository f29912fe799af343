// Package metrics is the daemon's Prometheus metrics.
package metrics

import (
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/order"
	"github.com/slurm-gcpd/slurm-gcpd/internal/version"
)

const namespace = "slurm_gcpd"

// Metrics are the daemon's counters. No label holds a node or a job.
type Metrics struct {
	resumes, suspends, creates, stockouts, deletes, requests *prometheus.CounterVec
	fallbacks, losses, preemptions, throttled                *prometheus.CounterVec
	rests, trips, replacements, shadowed, unknown            *prometheus.CounterVec
	starts, spareTime, cost, unpriced                        *prometheus.CounterVec
	phases, deleteDuration, latency                          *prometheus.HistogramVec
	bulkSize                                                 prometheus.Histogram
	lastSync, lastReload, reloadOK                           prometheus.Gauge
	unknownCodes                                             map[string]bool
}

// New registers the metrics.
func New(registry prometheus.Registerer) *Metrics {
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
		throttled:      counter("compute_throttled_total", "Requests that Compute Engine refused under a rate limit.", "method"),
		fallbacks:      counter("fallbacks_total", "Nodes tried in another zone or with a fallback, by what the last try met.", "nodeset", "reason"),
		losses:         counter("node_losses_total", "Nodes that failed after their VM was created, by reason.", "nodeset", "reason"),
		preemptions:    counter("preemptions_total", "Spot VMs that Compute Engine took back from under a node.", "nodeset"),
		rests:          counter("rests_total", "Times that a nodeset began a back-off after failed creates.", "nodeset"),
		trips:          counter("breaker_trips_total", "Times that a nodeset's breaker opened.", "nodeset"),
		replacements:   counter("rollout_replacements_total", "Nodes that a rollout has taken out for replacement.", "nodeset"),
		shadowed:       counter("shadow_actions_total", "What the daemon would have done, had it not run with --shadow.", "action", "reason"),
		unknown:        counter("unknown_errors_total", "Creates that met a code of Google's which this release does not know.", "nodeset", "code"),
		starts:         counter("job_starts_total", "Jobs that were given nodes, by whether those were up (warm) or the job waited for a VM (cold).", "nodeset", "start"),
		spareTime:      counter("spare_idle_seconds_total", "Seconds that VMs have run without a job because they were spares.", "nodeset"),
		cost:           counter("cost_dollars_total", "Estimated cost of VMs and reservations, by what it was for.", "nodeset", "use"),
		unpriced:       counter("unpriced_vm_seconds_total", "Seconds for which VMs were billed at a price that is not known.", "nodeset"),
		unknownCodes:   map[string]bool{},
		phases:         seconds("resume_duration_seconds", "Time that a node's resume spent in each phase.", "nodeset", "phase"),
		deleteDuration: seconds("delete_duration_seconds", "Time from deciding to delete a node's VM until it was gone.", "nodeset"),
		latency:        seconds("compute_request_duration_seconds", "Time that Compute Engine took to answer.", "method"),
		lastSync:       gauge("sync_last_success_timestamp_seconds", "When a sync last read all of Slurm and the cloud."),
		reloadOK:       gauge("config_last_reload_successful", "Whether the latest attempt to load the config succeeded."),
		lastReload:     gauge("config_last_reload_success_timestamp_seconds", "When the config was last loaded, at the start or by a reload."),
		bulkSize: factory.NewHistogram(prometheus.HistogramOpts{
			Namespace: namespace, Name: "create_call_size", Help: "VMs asked for in one create call.", Buckets: []float64{1, 2, 5, 10, 50, 100, 500, 1000, 5000},
		}),
	}
	factory.NewGauge(prometheus.GaugeOpts{
		Namespace: namespace, Name: "build_info", Help: "Always 1; the labels name the release.",
		ConstLabels: prometheus.Labels{"version": version.String(), "goversion": runtime.Version()},
	}).Set(1)
	m.Reloaded(true)
	return m
}

// Configure starts the known series at zero, so that rates see the first event.
func (m *Metrics) Configure(cfg *config.Config) {
	const stockout, quota = fleet.Reason(gce.Stockout), fleet.Reason(gce.Quota)
	shortages := []fleet.Reason{stockout, quota, fleet.Reason(gce.Reservation), fleet.Reason(gce.IPExhausted)}
	refusals := []fleet.Reason{fleet.Withdrawn, fleet.Held, fleet.Protected}
	for _, class := range []gce.Class{gce.RateLimit, gce.Unavailable, gce.Internal, gce.Credentials, gce.Denied, gce.Invalid, gce.Unknown} {
		refusals = append(refusals, fleet.Reason(class))
	}
	unborn := slices.Concat(shortages, refusals, []fleet.Reason{
		fleet.Timeout, fleet.SpendingLimit, fleet.NameTaken, fleet.Reason(gce.AddressInUse), fleet.Reason(gce.NotFound), fleet.Reason(gce.Exists),
	})
	for _, set := range cfg.Nodesets {
		zero := func(counter *prometheus.CounterVec, reasons []fleet.Reason, more ...fleet.Reason) {
			for _, reason := range slices.Concat(reasons, more) {
				counter.WithLabelValues(set.Name, string(reason))
			}
		}
		zero(m.resumes, unborn, fleet.OK, fleet.Rollback)
		zero(m.suspends, refusals, fleet.OK)
		zero(m.fallbacks, shortages)
		zero(m.losses, nil, fleet.Unregistered, fleet.InvalidReg, fleet.Preempted, fleet.HostError,
			fleet.Stopped, fleet.Vanished, fleet.SlurmdDead, fleet.DrainedBySlurm, fleet.Unfit, fleet.Unhealthy)
		zero(m.deletes, nil, fleet.Suspend, fleet.ResumeFail, fleet.Orphan, fleet.Duplicate, fleet.FreshBoot, fleet.NodeRemoved)
		for _, counter := range []*prometheus.CounterVec{m.preemptions, m.rests, m.trips, m.replacements, m.spareTime, m.unpriced} {
			counter.WithLabelValues(set.Name)
		}
		for _, use := range ledger.Uses() {
			m.cost.WithLabelValues(set.Name, use.String())
		}
		m.unknown.WithLabelValues(set.Name, otherCode)
		m.starts.WithLabelValues(set.Name, string(fleet.Warm))
		m.starts.WithLabelValues(set.Name, string(fleet.Cold))
		m.deleteDuration.WithLabelValues(set.Name)
		for _, p := range []fleet.Stage{fleet.StageQueued, fleet.StagePlacement, fleet.StageCreate, fleet.StageBoot} {
			m.phases.WithLabelValues(set.Name, string(p))
		}
	}
	for _, method := range []string{
		"instances.bulkInsert", "regionInstances.bulkInsert", "instances.insert", "instances.delete",
		"instances.get", "instances.list", "zoneOperations.wait", "regionOperations.wait",
	} {
		m.requests.WithLabelValues(method, strconv.Itoa(http.StatusOK))
		m.latency.WithLabelValues(method)
		m.throttled.WithLabelValues(method)
	}
}

// Synced notes a sync that has read both sides whole. By then the zones and
// machine types are known, so their series can start at zero too.
func (m *Metrics) Synced(cfg *config.Config, c *catalog.Catalog) {
	m.lastSync.SetToCurrentTime()
	for _, set := range cfg.Nodesets {
		nodeset := set.Name
		for i, r := range c.Ladder(nodeset) {
			if r.Spec == nil {
				continue
			}
			m.creates.WithLabelValues(nodeset, r.Offer.MachineType, string(r.Provisioning()), strconv.Itoa(i))
			m.stockouts.WithLabelValues(nodeset, order.SeveralZones)
			for _, zone := range r.Zones {
				m.stockouts.WithLabelValues(nodeset, zone)
			}
		}
	}
}

// Add takes what the fleet has counted and timed.
func (m *Metrics) Add(samples ...fleet.Sample) {
	counters := [...]*prometheus.CounterVec{
		fleet.Resumes: m.resumes, fleet.Suspends: m.suspends, fleet.Creates: m.creates, fleet.Stockouts: m.stockouts, fleet.Deletes: m.deletes,
		fleet.Fallbacks: m.fallbacks, fleet.Losses: m.losses, fleet.Preemptions: m.preemptions, fleet.Rests: m.rests, fleet.Trips: m.trips,
		fleet.Replacements: m.replacements, fleet.Shadowed: m.shadowed, fleet.JobStarts: m.starts, fleet.SpareTime: m.spareTime,
		fleet.Cost: m.cost, fleet.UnpricedTime: m.unpriced,
	}
	for _, s := range samples {
		var take func(float64)
		switch s.Metric {
		case fleet.StageTime:
			take = m.phases.WithLabelValues(s.Labels...).Observe
		case fleet.DeleteTime:
			take = m.deleteDuration.WithLabelValues(s.Labels...).Observe
		case fleet.OrderSize:
			take = m.bulkSize.Observe
		case fleet.UnknownErrors:
			take = m.unknown.WithLabelValues(s.Labels[0], m.codeLabel(s.Labels[1])).Add
		default:
			take = counters[s.Metric].WithLabelValues(s.Labels...).Add
		}
		for range s.Again + 1 {
			take(s.Value)
		}
	}
}

// codeLabel bounds the series that text from outside can make.
func (m *Metrics) codeLabel(code string) string {
	const mostCodes = 20
	if code = strings.ToValidUTF8(code, ""); !m.unknownCodes[code] && len(m.unknownCodes) >= mostCodes {
		return otherCode
	}
	m.unknownCodes[code] = true
	return code
}

const otherCode = "other"

// ObserveExchange counts a request to Compute Engine.
func (m *Metrics) ObserveExchange(e gce.Exchange) {
	m.requests.WithLabelValues(e.Method, strconv.Itoa(e.Status)).Inc()
	m.latency.WithLabelValues(e.Method).Observe(e.Elapsed.Seconds())
	if e.Class == gce.RateLimit {
		m.throttled.WithLabelValues(e.Method).Inc()
	}
}

// Reloaded notes an attempt to load the config.
func (m *Metrics) Reloaded(ok bool) {
	m.reloadOK.Set(oneIf[float64](ok))
	if ok {
		m.lastReload.SetToCurrentTime()
	}
}

func oneIf[N int | float64](condition bool) N {
	if condition {
		return 1
	}
	return 0
}
