package check

import (
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func TestSlicesAndQueues(t *testing.T) {
	flex := func(w *world, machineType string) {
		w.extra, w.settings.ResumeTimeout = "provisioning = 'flex-start'\nflex_start.max_wait = '1h'\n", 2*time.Hour
		w.template.MachineType = machineType
	}
	slice := func(w *world) {
		w.size, w.extra = "max_nodes = 2", "placement.tpu_topology = '2x4'"
		w.template.MachineType, w.nodes, w.settings.SuspendExcNodes = "ct6e-standard-4t", w.nodes[:2], "c-a-[0-1]"
	}
	oneFindingEach(t, []faultCase{
		{"", "a sound queue", func(w *world) { flex(w, "a3-highgpu-8g") }},
		{Warning, "not known to support flex-start", func(w *world) { flex(w, "n2-standard-2") }},
		{Warning, "take no placement", func(w *world) { flex(w, "a3-highgpu-8g"); w.extra += "placement.type = 'compact'" }},
		{Warning, "take no max_distance of 3", func(w *world) {
			flex(w, "a3-ultragpu-8g")
			w.extra += "placement = { type = 'compact', max_distance = 3 }"
		}},
		{Error, "compute.instanceGroups.delete", func(w *world) { flex(w, "a3-highgpu-8g"); w.withhold("compute.instanceGroups.delete", "") }},
		{Error, "compute.resourcePolicies.list", func(w *world) { flex(w, "a3-highgpu-8g"); w.withhold("compute.resourcePolicies.list", "") }},
		{Warning, "compute.instanceGroupManagers.use", func(w *world) { flex(w, "a3-highgpu-8g"); w.withhold("compute.instanceGroupManagers.use", "") }},
		{Warning, "loses its place", func(w *world) { flex(w, "a3-highgpu-8g"); w.settings.ResumeTimeout = time.Hour }},
		{Error, "compute.instanceGroupManagers.update", func(w *world) { flex(w, "a3-highgpu-8g"); w.withhold("compute.instanceGroupManagers.update", "") }},
		{Error, "compute.instances.performMaintenance", func(w *world) {
			w.extra = "maintenance = 'start-early'"
			w.withhold("compute.instances.performMaintenance", "")
		}},
		{"", "a sound slice", slice},
		{Error, "has 1 host, and 2 were assumed", func(w *world) { slice(w); w.template.MachineType = "ct6e-standard-8t" }},
		{Error, "suspend them singly", func(w *world) { slice(w); w.settings.SuspendExcNodes = "" }},
		{Error, "has PowerDownOnIdle", func(w *world) {
			slice(w)
			w.settings.Partitions = []slurm.Partition{{Name: "p", PowerDownOnIdle: true}}
		}},
	})
}
