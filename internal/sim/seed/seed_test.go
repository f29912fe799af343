package seed_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap/zaptest"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/seed"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

func TestEveryNodesetCanBeSurveyed(t *testing.T) {
	cfg, err := config.Parse("config.toml", []byte(`
cluster = "hpc"
project = "my-project"
region = "us-central1"
compute.endpoint = "http://127.0.0.1:1"
nodeset.plain = { instance_template = "node", max_nodes = 1 }
nodeset.gpu = { instance_template = "node", max_nodes = 1, machine_type = "a2-highgpu-8g", zones = ["us-central1-f"] }
nodeset.shared = { instance_template = "projects/image-project/global/instanceTemplates/node", max_nodes = 1 }
nodeset.far = { instance_template = "projects/far-project/regions/europe-west4/instanceTemplates/node", max_nodes = 1, project = "far-project", region = "europe-west4" }
`))
	if err != nil {
		t.Fatal(err)
	}
	cloud := gcesim.New(gcesim.Options{})
	defer cloud.Close()
	if zones := seed.Cloud(cloud, cfg, "c2-standard-8"); len(zones) != 7 || !slices.Contains(zones, "us-central1-f") {
		t.Errorf("zones: %v", zones)
	}
	client, err := gce.New(t.Context(), cfg.Compute, gce.Options{Transport: cloud.Transport()})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if hardware, err := slurmconf.Survey(t.Context(), client, cfg); err != nil || len(hardware) != len(cfg.Nodesets) {
		t.Errorf("got %v, %v", hardware, err)
	}
}

func TestCheckMachineType(t *testing.T) {
	for name, known := range map[string]bool{"e2-micro": true, "a2-highgpu-8g": true, "n2-custom-2-4096": true, "n2-standard-3": false, "": false} {
		if err := seed.CheckMachineType(name); (err == nil) != known {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func TestGuestsRunInOrderAndGetTextAsText(t *testing.T) {
	trace := filepath.Join(t.TempDir(), "trace")
	t.Setenv("TRACE", trace)
	guests := seed.NewGuests(`echo "boot $VM_NAME $VM_ZONE $VM_IP $VM_ID" >>"$TRACE"; sleep 600`, `echo "death $VM_ID" >>"$TRACE"`, zaptest.NewLogger(t))
	defer guests.Close()
	await := func(lines ...string) {
		t.Helper()
		want := strings.Join(lines, "\n") + "\n"
		for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(5 * time.Millisecond) {
			if got, _ := os.ReadFile(trace); string(got) == want {
				return
			} else if time.Now().After(deadline) {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	}
	first := gcesim.VM{Name: "$(echo n); x", Zone: "z", IP: "127.0.0.9", ID: 1}
	second := first
	second.ID = 2

	guests.Boot(first)
	await("boot $(echo n); x z 127.0.0.9 1")
	guests.Die(first)
	guests.Boot(second)
	await("boot $(echo n); x z 127.0.0.9 1", "death 1", "boot $(echo n); x z 127.0.0.9 2")
	guests.Close()
	await("boot $(echo n); x z 127.0.0.9 1", "death 1", "boot $(echo n); x z 127.0.0.9 2", "death 2")
}
