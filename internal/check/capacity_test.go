package check

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/seed"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const inZoneA = "zones = ['us-central1-a']\n"

// reserved uses a reservation that fits the nodeset until edit changes it.
func reserved(keys string, edit func(*gcesim.Reservation)) func(*world) {
	return func(w *world) {
		r := gcesim.Reservation{Project: "p", Zone: "us-central1-a", Name: "r", MachineType: "n2-standard-2", Count: 3}
		edit(&r)
		w.cloud.AddRegion(r.Project, "us-central1")
		w.must(w.cloud.AddReservation(r))
		w.extra = inZoneA + "reservation = 'projects/" + r.Project + "/reservations/r'\n" + keys
	}
}

func TestReservations(t *testing.T) {
	type R = gcesim.Reservation
	const v6e, tpu, compact = "VM_FAMILY_CLOUD_TPU_LITE_POD_SLICE_CT6E", "machine_type = 'ct6e-standard-4t'", "placement.type = 'compact'"
	oneFindingEach(t, []faultCase{
		{"", "matching", reserved("", func(*R) {})},
		{"", "matching GPUs", reserved("machine_type = 'a2-highgpu-2g'", func(r *R) { r.MachineType = "a2-highgpu-2g" })},
		{Error, "machine type: it has c2-standard-8, they have n2-standard-2", reserved("", func(r *R) { r.MachineType = "c2-standard-8" })},
		{Error, "GPUs: it has 2 nvidia-tesla-t4, they have none; local SSDs: it has 1, they have 0", reserved("", func(r *R) {
			r.GPUs, r.LocalSSDs = []gcesim.GPU{{Type: "nvidia-tesla-t4", Count: 2}}, 1
		})},
		{"", "any platform", reserved("", func(r *R) { r.MinCPUPlatform = "Any CPU Platform" })},
		{"", "an automatic one", reserved("", func(r *R) { r.MinCPUPlatform = "AUTOMATIC" })},
		{Error, "it has Intel Ice Lake, they have none", reserved("", func(r *R) { r.MinCPUPlatform = "Intel Ice Lake" })},
		{Error, "is in us-central1-b, and the VMs are in us-central1-a", reserved("", func(r *R) { r.Zone = "us-central1-b" })},
		{Error, "correct reservation", reserved("", func(r *R) { r.Name = "other" })},
		{Warning, "holds 2 VMs, and there are 3", reserved("", func(r *R) { r.Count = 2 })},
		{"", "a fallback takes the rest", reserved("fallback = [{}]", func(r *R) { r.Count = 2 })},
		{"", "a matching aggregate one", reserved(tpu, func(r *R) { r.TPUFamily, r.Count = v6e, 12 })},
		{Warning, "holds 8 chips, which is 2 VMs of 4 chips", reserved(tpu, func(r *R) { r.TPUFamily, r.Count = v6e, 8 })},
		{Error, "holds 3 chips", reserved(tpu, func(r *R) { r.TPUFamily = v6e })},
		{Error, "CT5P, they have CT6E", reserved(tpu, func(r *R) { r.TPUFamily, r.Count = "VM_FAMILY_CLOUD_TPU_POD_SLICE_CT5P", 12 })},
		{Error, "they have none (n2-standard-2)", reserved("", func(r *R) { r.TPUFamily = v6e })},
		{Warning, "compute.reservations.get in owner", reserved("", func(r *R) { r.Project, r.Unreadable = "owner", true })},
		{Error, "account compute.reservations.get", reserved("", func(r *R) { r.Unreadable = true })},
		{Warning, "outside its window", reserved("", func(r *R) { r.Start, r.End = time.Now().Add(time.Hour), time.Now().Add(2*time.Hour) })},
		{Warning, "is CREATING", reserved("", func(r *R) { r.Status = "CREATING" })},
		{Warning, "VMs in it get none", reserved(compact, func(*R) {})},
		{Warning, "its own placement policy, theirs", reserved(compact, func(r *R) { r.Policy = "theirs" })},
		{"", "a dense one takes ours", reserved(compact, func(r *R) { r.Dense = true })},
	})
}

func TestPlacementAndFallbacks(t *testing.T) {
	with := func(keys string) func(*world) { return func(w *world) { w.extra = keys } }
	perJob := func(key string, p slurm.Partition) func(*world) {
		return func(w *world) {
			p.Name = "p"
			w.settings.Partitions, w.nodes = []slurm.Partition{p, {Name: "unrelated"}}, append(w.nodes, "c-b-0")
			w.extra = "[nodeset.b]\ninstance_template = 't'\nmax_nodes = 1\n" + key
		}
	}
	const jobScope = "placement = { type = 'compact', scope = 'job' }"
	oneFindingEach(t, []faultCase{
		{Warning, "n2-standard-2 is not known to support placement (compact, max_distance 1)", with("placement = { type = 'compact', max_distance = 1 }")},
		{Warning, "fallback 1: e2-standard-2 is not known", with("placement.type = 'compact'\nfallback.machine_type = 'e2-standard-2'")},
		{Error, "correct placement.policy", with("placement.policy = 'gone'\nfallback.provisioning = 'spot'")},
		{"", "exclusive", perJob(jobScope, slurm.Partition{Exclusive: true, PowerDownOnIdle: true})},
		{Error, "c-b-0: partition p is not exclusive, and placement.scope", perJob(jobScope, slurm.Partition{})},
		{Error, "oversubscribes, and job_labels", perJob("job_labels = true", slurm.Partition{Oversubscribes: true})},
		{Warning, "PowerDownOnIdle", perJob(jobScope, slurm.Partition{Exclusive: true})},
		{"", "a larger rung", with("fallback.machine_type = 'c2-standard-4'")},
		{Error, "fallback 1 (n1-highmem-1) has 1 CPUs where Slurm expects 2 and 6076 MB", with("fallback.machine_type = 'n1-highmem-1'")},
		{Error, "MB where Slurm expects 7552", with("fallback.machine_type = 'n2-highcpu-2'")},
		{Error, "1 GPUs where Slurm expects 2", func(w *world) {
			w.node.Gres, w.extra = "gpu:a100:2(S:0,1),nic:4", "machine_type = 'a2-highgpu-2g'\nfallback.machine_type = 'a2-highgpu-1g'"
		}},
		{Error, "t2a-standard-2 is ARM64, and the nodeset's n2-standard-2 is X86_64", with("fallback.machine_type = 't2a-standard-2'")},
		{Error, "fallback 2: read instance template", with("fallback = [{ provisioning = 'spot' }, { instance_template = 'gone' }]")},
		{Error, "fallback 1: there is no zone", with("fallback.zones = ['us-central1-z']")},
	})
}

func TestASeededCloudFitsItsConfig(t *testing.T) {
	paths, err := filepath.Glob("../../examples/*.toml")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	for _, path := range append(paths, "testdata/everything.toml") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			w := &world{t: t, cloud: gcesim.New(gcesim.Options{})}
			defer w.cloud.Close()
			cfg, err := config.Load(path)
			w.must(err)
			seed.Cloud(w.cloud, cfg, seed.DefaultMachineType)
			client, err := gce.New(t.Context(), config.Compute{Endpoint: "http://127.0.0.1:1"}, gce.Options{Transport: w.cloud.Transport()})
			w.must(err)
			defer client.Close()
			if found, _ := checkCloud(t.Context(), cfg, client); len(found) > 0 {
				t.Error(found.report(path))
			}
		})
	}
}
