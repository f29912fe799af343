package check

import "testing"

func (w *world) quota(metric string, limit int) {
	w.must(w.cloud.SetQuota("p", "us-central1", metric, limit))
}

// The world's three nodes are n2-standard-2.
func TestQuotas(t *testing.T) {
	const spot = "provisioning = 'spot'"
	oneFindingEach(t, []faultCase{
		{"", "just enough", func(w *world) { w.quota("N2_CPUS", 6) }},
		{Warning, "room for 2 VMs", func(w *world) { w.quota("N2_CPUS", 5) }},
		{Warning, "quota INSTANCES: is 2", func(w *world) { w.quota("INSTANCES", 2) }},
		{Warning, "quota CPUS: is 4", func(w *world) { w.extra = "machine_type = 'e2-standard-2'"; w.quota("CPUS", 4); w.quota("E2_CPUS", 99) }},
		{"", "a quota that nothing draws on", func(w *world) { w.extra = "machine_type = 'e2-standard-2'"; w.quota("E2_CPUS", 0) }},
		{"", "a series with a quota of its own", func(w *world) { w.quota("CPUS", 0); w.quota("N2_CPUS", 6) }},
		{"", "another series", func(w *world) { w.quota("C2_CPUS", 0) }},
		{"", "used by our own VM", func(w *world) { w.addVM("c-a-1", "10.0.0.9"); w.quota("INSTANCES", 3) }},
		{Warning, "others use 1", func(w *world) { w.addVM("db", "10.0.0.9"); w.quota("INSTANCES", 3) }},
		{Warning, "(nodeset a: 3 × 2; instances.login: 1 × 2)", func(w *world) {
			w.extra = "[instances.login]\ninstance_template = 't'"
			w.quota("N2_CPUS", 6)
		}},
		{"", "rungs do not add up", func(w *world) { w.extra = "fallback = [{ provisioning = 'spot' }]"; w.quota("N2_CPUS", 6) }},
		{Warning, "nodeset a, fallback 1: 3 × 4", func(w *world) {
			w.extra = "fallback = [{ machine_type = 'n2-standard-4' }]"
			w.quota("N2_CPUS", 6)
		}},
		{Warning, "quota N2_CPUS: is 4", func(w *world) { w.extra = spot; w.quota("PREEMPTIBLE_CPUS", 0); w.quota("N2_CPUS", 4) }},
		{Warning, "quota PREEMPTIBLE_CPUS: is 4", func(w *world) { w.extra = spot; w.quota("PREEMPTIBLE_CPUS", 4); w.quota("N2_CPUS", 0) }},
	})
}
