package slurmconf

import (
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

func TestDescribe(t *testing.T) {
	type shape struct{ cpus, sockets, cores, threads int }
	for _, c := range []struct {
		name                    string
		vCPUs, threads, visible int
		want                    shape
	}{
		{"c2-standard-60", 60, 1, 0, shape{30, 2, 15, 1}},
		{"c2-standard-30", 30, 0, 0, shape{30, 1, 15, 2}},
		{"c3-standard-88", 88, 0, 0, shape{88, 2, 22, 2}},
		{"c3-standard-176", 176, 1, 0, shape{88, 4, 22, 1}},
		{"n2-standard-32", 32, 0, 8, shape{16, 2, 4, 2}},
		{"n2d-standard-32", 32, 0, 0, shape{32, 1, 16, 2}},
		{"n2d-highmem-32", 32, 0, 0, shape{32, 2, 8, 2}},
		{"h3-standard-88", 88, 1, 0, shape{88, 2, 44, 1}},
		{"t2d-standard-4", 4, 2, 0, shape{4, 1, 4, 1}},
		{"n1-standard-1", 1, 1, 0, shape{1, 1, 1, 1}},
		{"custom-96-98304", 96, 0, 0, shape{96, 2, 24, 2}},
	} {
		h := Describe(&gce.Template{ThreadsPerCore: c.threads, VisibleCoreCount: c.visible}, gce.MachineType{Name: c.name, CPUs: c.vCPUs, MemoryMB: 245760})
		if got := (shape{h.CPUs, h.Sockets, h.CoresPerSocket, h.ThreadsPerCore}); got != c.want || h.RealMemory != 238160 {
			t.Errorf("%s: got %+v, want %+v", c.name, h, c.want)
		}
	}
}

func TestGPUsComeFromTheMachineTypeElseTheTemplate(t *testing.T) {
	template := &gce.Template{Accelerators: []gce.Accelerator{{Type: "nvidia-tesla-t4", Count: 2}}}
	for want, own := range map[int][]gce.Accelerator{2: nil, 8: {{Type: "nvidia-l4", Count: 8}}, 0: {{Type: "ct6e", Count: 4}}} {
		if got := Describe(template, gce.MachineType{Name: "n1-standard-8", CPUs: 8, Accelerators: own}).GPUs; got != want {
			t.Errorf("%v: %d GPUs, want %d", own, got, want)
		}
	}
}

func TestCustomTypesNeedNoCall(t *testing.T) {
	machine, err := MachineType(t.Context(), nil, "p", "z", "n2-custom-6-20480-ext")
	if err != nil || machine.CPUs != 6 || machine.MemoryMB != 20480 {
		t.Errorf("got %+v, %v", machine, err)
	}
}
