package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

// randomAccelerators are nodesets whose VMs come through instance groups, and a plain one.
func randomAccelerators(random *rand.Rand) string {
	return fmt.Sprintf(`
[slurm]
resume_timeout = "3m"

[nodeset.any]
instance_template = "base"
max_nodes = 3
min_nodes = 1
maintenance = %q
replace_trigger = "first"

[nodeset.flex]
instance_template = "base"
machine_type = "a3-highgpu-8g"
max_nodes = 6
zones = ["us-central1-a", "us-central1-b"]
%s

[nodeset.tpu]
instance_template = "base"
machine_type = "ct6e-standard-4t"
placement.tpu_topology = "4x4"
max_nodes = 8
min_nodes = %d
zones = ["us-central1-a", "us-central1-c"]
maintenance = %[1]q
replace_trigger = "first"
%[4]s
`,
		pick(random, "reserve", "start-early"),
		pick(random,
			`provisioning = "flex-start"`,
			"provisioning = \"flex-start\"\nflex_start = { run_duration = \"20m\", max_wait = \"90s\" }",
			"provisioning = \"spot\"\nfallback = [{ provisioning = \"flex-start\" }, { provisioning = \"standard\" }]\nflex_start.max_wait = \"1m\""),
		pick(random, 0, 0, 4),
		pick(random, "", `provisioning = "spot"`, "provisioning = \"spot\"\nfallback = [{ provisioning = \"flex-start\" }]"))
}

func (w *world) usesMIGs() bool {
	return slices.ContainsFunc(w.setupConfig.Nodesets, (*config.Nodeset).UsesMIGs)
}

// sliceOf returns the nodes that live and die with one.
func (w *world) sliceOf(name string) []string {
	if set, i := w.setupConfig.NodesetOf(name); set != nil {
		return set.SliceOf(i)
	}
	return []string{name}
}

// acceleratorFaults are part of every run with instance groups.
func (c *chaos) acceleratorFaults() []fault {
	return []fault{
		{"no flex-start capacity", func() {
			room := c.random.IntN(3)
			c.forAWhile(4*time.Minute, func(on bool) {
				for _, zone := range []string{zoneA, zoneB, zoneC} {
					c.cloud.SetCapacity(gcesim.Pool{Zone: zone, Provisioning: gcesim.FlexStart}, ifElse(on, room, gcesim.Unlimited))
				}
			})
		}},
		pick(c.random,
			fault{"maintenance is announced", func() {
				if vm, exists := c.cloud.FindVM(c.busyNode()); exists && vm.Labels[strangerLabel] == "" {
					start := time.Now().Add(between(c.random, time.Minute, 15*time.Minute))
					c.log(fmt.Sprintf("   on %s: %v", vm.Name, c.cloud.AnnounceMaintenance(vm.ID, gcesim.Maintenance{Start: start, End: start.Add(10 * time.Minute)})))
				}
			}},
			fault{"report-faulty", func() { _ = errOf(c.daemon().ReportFaulty(c.t.Context(), control.ReportFaulty{Nodes: c.busyNode()})) }},
		),
	}
}
