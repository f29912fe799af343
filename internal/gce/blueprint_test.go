package gce

import (
	"fmt"
	"strings"
	"testing"
	"time"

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

func TestAnotherMachineTypeGetsAMaintenanceBehaviourThatItAllows(t *testing.T) {
	for _, c := range []struct{ template, keys, want string }{
		{"MIGRATE", "machine_type = 'h4d-standard-192'", "TERMINATE"},
		{"TERMINATE", "machine_type = 'e2-standard-4'", "MIGRATE"},
		{"TERMINATE", "machine_type = 'e2-standard-4'\nprovisioning = 'spot'", "TERMINATE"},
		{"TERMINATE", "machine_type = 'n2-standard-4'", "TERMINATE"},
	} {
		simulate(t, gcesim.Options{}, func(w *world) {
			w.cloud.AddTemplate(gcesim.Template{Project: project, Name: "t", Scheduling: gcesim.Scheduling{OnHostMaintenance: c.template}})
			cr := w.creation(names("n", 1), zoneA)
			cr.Blueprint = w.blueprint(c.keys)
			expect(w, c.keys, w.create(cr), "made:1")
			for _, vm := range w.cloud.VMs() {
				expect(w, c.keys, vm.Scheduling.OnHostMaintenance, c.want)
			}
		})
	}
	simulate(t, gcesim.Options{}, func(w *world) {
		metal := w.blueprint("machine_type = 'c3-highcpu-192-metal'")
		expect(w, "bare metal", metal.effective().GetScheduling().GetOnHostMaintenance(), "TERMINATE")
	})
}

func TestWhatBulkInsertRefusesIsMadeSingly(t *testing.T) {
	const snapshot = "global/snapshots/s"
	for name, c := range map[string]struct {
		template gcesim.Template
		perVM    bool
	}{
		"sole tenant":               {gcesim.Template{NodeGroup: "g"}, true},
		"boot disk from a snapshot": {gcesim.Template{Disks: []gcesim.Disk{{Snapshot: snapshot}}}, true},
		"data disk from a snapshot": {gcesim.Template{Disks: []gcesim.Disk{{}, {Snapshot: snapshot}}}, false},
	} {
		simulate(t, gcesim.Options{}, func(w *world) {
			c.template.Project, c.template.Name = project, "t"
			w.cloud.AddTemplate(c.template)
			cr := w.creation(names("n", 1), zoneA)
			cr.Single = cr.Blueprint.PerVM()
			expect(w, name+" is per VM", cr.Single, c.perVM)
			expect(w, name, w.create(cr), "made:1")
		})
	}
}

func TestOnlySpotVMsAreOrderedWithTheNotice(t *testing.T) {
	const notice = 2 * time.Minute
	spot, noticed := gcesim.Scheduling{Provisioning: gcesim.Spot}, gcesim.Scheduling{Provisioning: gcesim.Spot, Notice: notice}
	for _, c := range []struct {
		template gcesim.Scheduling
		keys     string
		want     time.Duration
	}{
		{gcesim.Scheduling{}, "", 0},
		{gcesim.Scheduling{}, "provisioning = 'spot'", notice},
		{gcesim.Scheduling{}, "provisioning = 'spot'\npreemption_notice = false", 0},
		{spot, "", notice},
		{spot, "provisioning = 'standard'", 0},
		{noticed, "", notice},
		{noticed, "preemption_notice = false", 0},
		{noticed, "provisioning = 'standard'", 0},
	} {
		for _, single := range []bool{false, true} {
			simulate(t, gcesim.Options{}, func(w *world) {
				w.cloud.AddTemplate(gcesim.Template{Project: project, Name: "t", Scheduling: c.template})
				cr := w.creation(names("n", 1), zoneA)
				cr.Blueprint, cr.Single = w.blueprint(c.keys), single
				expect(w, c.keys, w.create(cr), "made:1")
				expect(w, c.keys, w.cloud.VMs()[0].Scheduling.Notice, c.want)
				without := w.blueprint(strings.ReplaceAll(c.keys, "preemption_notice = false", "") + "\npreemption_notice = false")
				expect(w, "the shape", fmt.Sprint(cr.Blueprint.Shape(), cr.Blueprint.Overrides()), fmt.Sprint(without.Shape(), without.Overrides()))
			})
		}
	}
	simulate(t, gcesim.Options{}, func(w *world) {
		expect(w, "a slice", w.create(w.slice(config.Spot)), "made:4")
		expect(w, "a slice", w.cloud.VMs()[0].Scheduling.Notice, notice)
	})
}
