package gce

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

func TestH4DTakesTheTightestPolicy(t *testing.T) {
	simulate(t, gcesim.Options{}, func(w *world) {
		tight := config.Placement{Type: config.Compact, MaxDistance: 1}
		w.must(w.client.CreatePolicy(w.Context(), ourPolicy("tight"), tight))
		cr := w.creation(names("n", 2), zoneA)
		cr.Blueprint, cr.Policy = w.blueprint("machine_type = 'h4d-standard-192'").Placed(&tight), "tight"
		expect(w, "outcomes", w.create(cr), "made:2")
	})
}

func ourPolicy(name string) Policy {
	return Policy{Project: project, Region: region, Name: name, Cluster: "hpc", Nodeset: "a"}
}

func TestAPolicyFromCreationToDeletion(t *testing.T) {
	for _, c := range []struct {
		settings    config.Placement
		machineType string
		single      bool
		maintenance string
	}{
		{config.Placement{Type: config.Compact}, "n2-standard-2", false, "MIGRATE"},
		{config.Placement{Type: config.Compact, MaxDistance: 1}, "c2-standard-8", false, "TERMINATE"},
		{config.Placement{Type: config.Compact, MaxDistance: 2}, "c2-standard-8", true, "TERMINATE"},
		{config.Placement{Type: config.Compact, GPUTopology: "1x72"}, "a4x-highgpu-4g", false, "TERMINATE"},
		{config.Placement{Type: config.Spread, AvailabilityDomains: 3}, "e2-micro", true, "MIGRATE"},
	} {
		t.Run(c.settings.String(), func(t *testing.T) {
			simulate(t, gcesim.Options{}, func(w *world) {
				p := ourPolicy("pol")
				w.fail("resourcePolicies.insert", 4, gcesim.Fault{Status: http.StatusServiceUnavailable})
				w.must(w.client.CreatePolicy(w.Context(), p, c.settings))
				inserts := w.calls("resourcePolicies.insert")
				expect(w, "a resend's requestId", inserts[4].RequestID, inserts[0].RequestID)
				expect(w, "policy", w.cloud.Policies()[0], gcesim.Policy{
					Project: project, Region: region, Name: "pol", Description: "slurm-gcpd:hpc:a", Status: "READY",
					MaxDistance: c.settings.MaxDistance, GPUTopology: c.settings.GPUTopology, AvailabilityDomains: c.settings.AvailabilityDomains,
				})

				cr := w.creation([]string{"n"}, zoneA)
				cr.Blueprint, cr.Policy, cr.Single = w.blueprint("machine_type = '"+c.machineType+"'").Placed(&c.settings), p.Name, c.single
				outcome := w.client.Create(w.Context(), cr)["n"]
				if outcome.VM == nil {
					w.Fatal(outcome.Err)
				}
				expect(w, "the VM's policy", outcome.VM.Policy, "pol")
				expect(w, "has a topology", outcome.VM.Block != "" && outcome.VM.SubBlock != "", c.settings.Type == config.Compact)
				expect(w, "maintenance", w.cloud.VMs()[0].Scheduling.OnHostMaintenance, c.maintenance)
				expect(w, "deleting it in use", ClassOf(w.client.DeletePolicy(w.Context(), "hpc", p)), InUse)
			})
		})
	}
}

func TestOnlyOurPoliciesAreReusedOrDeleted(t *testing.T) {
	simulate(t, gcesim.Options{}, func(w *world) {
		settings := config.Placement{Type: config.Compact, MaxDistance: 2}
		for name, description := range map[string]string{"plain": "", "theirs": "slurm-gcpd:other:a"} {
			w.must(w.cloud.AddPolicy(gcesim.Policy{Project: project, Region: region, Name: name, Description: description}))
			expect(w, "creating "+name, ClassOf(w.client.CreatePolicy(w.Context(), ourPolicy(name), settings)), Protected)
			expect(w, "deleting "+name, ClassOf(w.client.DeletePolicy(w.Context(), "hpc", ourPolicy(name))), Protected)
		}
		expect(w, "deleting for no cluster", ClassOf(w.client.DeletePolicy(w.Context(), "", ourPolicy("plain"))), Protected)
		var both sync.WaitGroup
		for range 2 {
			both.Go(func() {
				expect(w, "creating side by side", w.client.CreatePolicy(w.Context(), ourPolicy("ours"), settings), nil)
				expect(w, "status", w.cloud.Policies()[0].Status, "READY")
			})
		}
		both.Wait()
		listed, err := w.client.Policies(w.Context(), project, region)
		w.must(err)
		owners := ""
		for _, p := range listed {
			owners += fmt.Sprintf("%s:%s:%s:%v ", p.Name, p.Cluster, p.Nodeset, p.Created.IsZero())
		}
		expect(w, "listed", owners, "ours:hpc:a:false plain:::false theirs:other:a:false ")
		for range 2 {
			w.must(w.client.DeletePolicy(w.Context(), "hpc", ourPolicy("ours")))
		}
		expect(w, "policies left", len(w.cloud.Policies()), 2)

		w.must(w.cloud.SetQuota(project, region, gcesim.QuotaPolicies, 2))
		expect(w, "quota", *AsError(w.client.CreatePolicy(w.Context(), ourPolicy("more"), settings)).Quota, QuotaInfo{"AFFINITY_GROUPS", 2})
	})
}

func TestAPolicyThatIsBeingDeletedIsMadeAgain(t *testing.T) {
	simulate(t, gcesim.Options{}, func(w *world) {
		p, settings := ourPolicy("pol"), config.Placement{Type: config.Compact}
		w.must(w.client.CreatePolicy(w.Context(), p, settings))
		sent := make(chan struct{})
		w.cloud.SetFaults(func(r gcesim.Request) gcesim.Fault {
			if r.Method == "resourcePolicies.delete" {
				close(sent)
			}
			return gcesim.Fault{}
		})
		var deleting sync.WaitGroup
		deleting.Go(func() { expect(w, "delete", w.client.DeletePolicy(w.Context(), "hpc", p), nil) })
		<-sent
		time.Sleep(time.Millisecond) // virtual: the delete lands first
		w.must(w.client.CreatePolicy(w.Context(), p, settings))
		deleting.Wait()
		expect(w, "policies", len(w.cloud.Policies()), 1)
	})
}

func TestDiskLabelsKeepTheRestOfTheDisks(t *testing.T) {
	for _, single := range []bool{false, true} {
		simulate(t, gcesim.Options{}, func(w *world) {
			w.cloud.AddTemplate(gcesim.Template{Project: project, Name: "t", Disks: []gcesim.Disk{
				{Type: "pd-ssd", Image: "img", SizeGB: 50, Labels: map[string]string{"os": "rocky"}}, {LocalSSD: true}, {SizeGB: 10},
			}})
			cr := w.creation([]string{"n"}, zoneA)
			cr.Single, cr.DiskLabels = single, map[string]string{"job": "7"}
			expect(w, "outcomes", w.create(cr), "made:1")
			got := ""
			for _, d := range w.cloud.VMs()[0].Disks {
				got += fmt.Sprintln(d.Type, d.Image, d.SizeGB, d.Labels)
			}
			expect(w, "disks", got, "pd-ssd img 50 map[job:7 os:rocky]\nlocal-ssd  0 map[]\npd-balanced  10 map[job:7]\n")
			expect(w, "the template's labels", len(cr.Blueprint.Template.properties.GetDisks()[0].GetInitializeParams().GetLabels()), 1)
		})
	}
}
