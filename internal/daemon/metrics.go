package daemon

import (
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/version"
)

const (
	namespace = "slurm_gcpd"

	resultOK reconcile.Reason = "ok"
	// severalZones stands for the zone of a stockout that spans more than one.
	severalZones = "several"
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
	fallbacks, losses, preemptions, throttled                *prometheus.CounterVec
	rests, trips, replacements, shadowed                     *prometheus.CounterVec
	phases, deleteDuration, latency                          *prometheus.HistogramVec
	bulkSize                                                 prometheus.Histogram
	lastSync, lastReload, reloadOK                           prometheus.Gauge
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
		throttled:      counter("compute_throttled_total", "Requests that Compute Engine refused under a rate limit.", "method"),
		fallbacks:      counter("fallbacks_total", "Nodes tried in another zone or on another rung, by what the last try met.", "nodeset", "reason"),
		losses:         counter("node_losses_total", "Nodes that failed after their VM was created, by reason.", "nodeset", "reason"),
		preemptions:    counter("preemptions_total", "Spot VMs that Compute Engine took back from under a node.", "nodeset"),
		rests:          counter("rests_total", "Times that a nodeset began to rest after failed creates.", "nodeset"),
		trips:          counter("breaker_trips_total", "Times that a nodeset's breaker opened.", "nodeset"),
		replacements:   counter("rollout_replacements_total", "Nodes that a rollout has taken out for replacement.", "nodeset"),
		shadowed:       counter("shadow_actions_total", "What the daemon would have done, had it not run with --shadow.", "action", "reason"),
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
	m.reloaded(true)
	return m
}

// configure starts the known series at zero, so that rates see the first event.
func (m *Metrics) configure(cfg *config.Config) {
	const stockout, quota = reconcile.Reason(gce.Stockout), reconcile.Reason(gce.Quota)
	shortages := []reconcile.Reason{stockout, quota, reconcile.Reason(gce.Reservation), reconcile.Reason(gce.IPExhausted)}
	refusals := []reconcile.Reason{reconcile.Withdrawn, reconcile.Held, reconcile.Protected}
	for _, class := range []gce.Class{gce.RateLimit, gce.Unavailable, gce.Internal, gce.Credentials, gce.Denied, gce.Invalid, gce.Unknown} {
		refusals = append(refusals, reconcile.Reason(class))
	}
	unborn := slices.Concat(shortages, refusals, []reconcile.Reason{
		reconcile.Timeout, reconcile.NameTaken, reconcile.Reason(gce.AddressInUse), reconcile.Reason(gce.NotFound), reconcile.Reason(gce.Exists),
	})
	for _, set := range cfg.Nodesets {
		zero := func(counter *prometheus.CounterVec, reasons []reconcile.Reason, more ...reconcile.Reason) {
			for _, reason := range slices.Concat(reasons, more) {
				counter.WithLabelValues(set.Name, string(reason))
			}
		}
		zero(m.resumes, unborn, resultOK, reconcile.Rollback)
		zero(m.suspends, refusals, resultOK)
		zero(m.fallbacks, shortages)
		zero(m.losses, nil, reconcile.Unregistered, reconcile.InvalidReg, reconcile.Preempted, reconcile.HostError,
			reconcile.Stopped, reconcile.Vanished, reconcile.SlurmdDead, reconcile.DrainedBySlurm)
		zero(m.deletes, nil, reconcile.Suspend, reconcile.ResumeFail, reconcile.Orphan, reconcile.Duplicate, reconcile.FreshBoot, reconcile.NodeRemoved)
		for _, counter := range []*prometheus.CounterVec{m.preemptions, m.rests, m.trips, m.replacements} {
			counter.WithLabelValues(set.Name)
		}
		m.deleteDuration.WithLabelValues(set.Name)
		for _, p := range []phase{phaseQueued, phasePlacement, phaseCreate, phaseBoot} {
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

// synced notes a sync that has read both sides whole. By then the zones and
// machine types are known, so their series can start at zero too.
func (m *Metrics) synced(ladders map[string][]*rung) {
	m.lastSync.SetToCurrentTime()
	for nodeset, ladder := range ladders {
		for i, r := range ladder {
			if r.spec == nil {
				continue
			}
			m.creates.WithLabelValues(nodeset, r.offer.MachineType, string(r.provisioning()), strconv.Itoa(i))
			m.stockouts.WithLabelValues(nodeset, severalZones)
			for _, zone := range r.zones {
				m.stockouts.WithLabelValues(nodeset, zone)
			}
		}
	}
}

// ObserveExchange counts a request to Compute Engine.
func (m *Metrics) ObserveExchange(e gce.Exchange) {
	m.requests.WithLabelValues(e.Method, strconv.Itoa(e.Status)).Inc()
	m.latency.WithLabelValues(e.Method).Observe(e.Elapsed.Seconds())
	if e.Class == gce.RateLimit {
		m.throttled.WithLabelValues(e.Method).Inc()
	}
}

func (m *Metrics) resumed(nodeset string, result reconcile.Reason) {
	m.resumes.WithLabelValues(nodeset, string(result)).Inc()
}

func (m *Metrics) created(a *attempt, vm gce.Instance) {
	m.creates.WithLabelValues(a.Nodeset, vm.MachineType, string(gce.ProvisioningOf(vm.Spot, vm.FlexStart)), strconv.Itoa(a.Rung)).Inc()
}

func (m *Metrics) suspended(nodeset string, result reconcile.Reason) {
	m.suspends.WithLabelValues(nodeset, string(result)).Inc()
}

func (m *Metrics) phase(nodeset string, p phase, took time.Duration) {
	m.phases.WithLabelValues(nodeset, string(p)).Observe(max(0, took.Seconds()))
}

func (m *Metrics) lost(nodeset string, reason reconcile.Reason) {
	m.losses.WithLabelValues(nodeset, string(reason)).Inc()
	if reason == reconcile.Preempted {
		m.preemptions.WithLabelValues(nodeset).Inc()
	}
}

func (m *Metrics) reloaded(ok bool) {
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
