package gce

import (
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

func TestSpotOverridesAStandardTemplateOnEveryRoute(t *testing.T) {
	for _, route := range []string{"bulk", "single", "group"} {
		simulate(t, gcesim.Options{}, func(w *world) {
			cr, want := w.creation(names("n", 1), zoneA), "made:1"
			cr.Blueprint, cr.Single = w.blueprint("provisioning = 'spot'"), route == "single"
			if route == "group" {
				cr, want = w.slice(config.Spot), "made:4"
			}
			expect(w, route, w.create(cr), want)
			for _, vm := range w.cloud.VMs() {
				expect(w, route, vm.Scheduling.Provisioning, gcesim.Spot)
			}
		})
	}
}
