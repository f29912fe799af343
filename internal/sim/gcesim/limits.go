package gcesim

import (
	"cmp"
	"net/http"
)

type rateKey struct {
	project, region string
	write           bool
}

type rateWindow struct {
	minute int64
	spent  int
}

// spendRate charges a call to its rate quota.
func (c *Cloud) spendRate(k *call) *refusal {
	limit, name, metric := c.opts.Limits.ReadsPerMinute, "Read requests", "read_requests"
	if k.Write {
		limit, name, metric = c.opts.Limits.WritesPerMinute, "Write requests", "write_requests"
	}
	key := rateKey{k.Project, k.Region, k.Write}
	w := c.windows[key]
	if minute := c.now.Unix() / 60; w.minute != minute {
		w = rateWindow{minute: minute}
	}
	if limit > 0 && w.spent >= limit {
		return refuse(http.StatusForbidden, "rateLimitExceeded",
			"Quota exceeded for quota metric '%s' and limit '%[1]s per minute per region' of service 'compute.googleapis.com' for consumer 'project:%s'.", name, k.Project).
			withInfo("RATE_LIMIT_EXCEEDED", map[string]string{
				"quotaMetric": "compute.googleapis.com/" + metric, "location": cmp.Or(k.Region, "global"),
			})
	}
	w.spent++
	c.windows[key] = w
	return nil
}

// admit applies the caps on running operations and on VMs in creation.
func (c *Cloud) admit(k *call, kind string, limit, newVMs int) *refusal {
	r, creating := k.region, c.opts.Limits.CreatingVMs
	tooManyVMs := newVMs > 0 && creating > 0 && r.creating+newVMs > creating
	if !tooManyVMs && (limit <= 0 || r.running["instances_"+kind] < limit) {
		return nil
	}
	return refuse(http.StatusForbidden, "rateLimitExceeded", "Rate Limit Exceeded").
		withInfo("CONCURRENT_OPERATIONS_QUOTA_EXCEEDED", map[string]string{
			"containerType": "PROJECT", "containerId": k.Project, "location": r.name,
			"quotaMetric":   "compute.googleapis.com/regional_concurrent_operations",
			"quotaLimit":    "RegionalConcurrentOperationsPerProjectOperationType",
			"operationType": "instances_" + kind,
		})
}

// Pool selects some of a zone's VMs. An empty MachineType or Provisioning matches all.
type Pool struct {
	Zone, MachineType string
	Provisioning      Provisioning
}

// pools lists every Pool that a VM of this spec falls in.
func (s *spec) pools(z *zone) [4]Pool {
	name, model := s.machine.name, s.provisioning()
	if model != Spot && model != FlexStart {
		model = Standard
	}
	return [4]Pool{{z.name, "", ""}, {z.name, name, ""}, {z.name, "", model}, {z.name, name, model}}
}

// shortage says what keeps one more VM out of the zone, if anything.
func (c *Cloud) shortage(s *spec, z *zone) *failure {
	for _, cost := range s.costs() {
		if z.region.exceeds(cost.metric, cost.amount) {
			return overQuota(z.region, cost.metric)
		}
	}
	if f := s.policy.refuses(s, z); f != nil {
		return f
	}
	if s.reservation != nil {
		return s.reservationIn(z).refuses(s)
	}
	for _, pool := range s.pools(z) {
		if limit, ok := c.capacity[pool]; ok && c.occupied[pool] >= limit {
			return stockout(z, s.machine.name)
		}
	}
	return nil
}

// occupy takes or gives back a VM's stock and quota.
func (c *Cloud) occupy(v *vm, on bool) {
	if v.occupying == on {
		return
	}
	v.occupying = on
	delta := -1
	if on {
		delta = 1
	}
	for _, cost := range v.spec.costs() {
		v.zone.region.usage[cost.metric] += delta * cost.amount
	}
	if v.reservation != nil {
		v.reservation.used += delta * v.reservation.cost(v.spec)
		return
	}
	for _, pool := range v.spec.pools(v.zone) {
		c.occupied[pool] += delta
	}
}

type cost struct {
	metric string
	amount int
}

func (s *spec) costs() [5]cost {
	ssd := 0
	for _, disk := range s.props.GetDisks() {
		if params := disk.GetInitializeParams(); params.GetDiskType() == "pd-ssd" || params.GetDiskType() == "pd-balanced" {
			ssd += int(params.GetDiskSizeGb())
		}
	}
	m := s.machine
	return [5]cost{{QuotaCPUs, m.cpus}, {m.quotaMetric, m.cpus}, {"GPUS_PER_GPU_FAMILY/" + m.gpuType, m.gpus}, {QuotaInstances, 1}, {QuotaSSD, ssd}}
}

func (r *region) exceeds(metric string, amount int) bool {
	limit, ok := r.quota[metric]
	return ok && r.usage[metric]+amount > limit
}
