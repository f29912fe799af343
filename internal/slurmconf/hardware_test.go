package slurmconf

import (
	"fmt"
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
		{"custom-96-98304", 96, 0, 0, shape{96, 1, 48, 2}},
		{"c4a-standard-72", 72, 1, 0, shape{72, 1, 72, 1}},
		{"t2a-standard-48", 48, 0, 0, shape{48, 1, 48, 1}},
		{"h4d-standard-192", 192, 1, 0, shape{192, 2, 96, 1}},
		{"c2-standard-60", 60, 1, 12, shape{12, 2, 6, 1}},
		{"c2-standard-60", 60, 2, 0, shape{60, 2, 15, 2}},
	} {
		h := Describe(&gce.Template{ThreadsPerCore: c.threads, VisibleCoreCount: c.visible}, gce.MachineType{Name: c.name, CPUs: c.vCPUs, MemoryMB: 245760})
		if got := (shape{h.CPUs, h.Sockets, h.CoresPerSocket, h.ThreadsPerCore}); got != c.want || h.RealMemory != 238160 {
			t.Errorf("%s: got %+v, want %+v", c.name, h, c.want)
		}
	}
}

// Each series is tried on both sides of each of the Toolkit's thresholds.
func TestSockets(t *testing.T) {
	for name, byCPUs := range map[string]map[int]int{
		"a3-highgpu": {26: 2, 208: 2}, "h3-standard": {88: 2}, "h4d-highmem": {192: 2},
		"c2-standard": {30: 1, 31: 2}, "c2d-highcpu": {56: 1, 57: 2}, "c3d-standard": {180: 1, 181: 2, 384: 2},
		"c3-highmem": {44: 1, 45: 2, 88: 2, 89: 4}, "c4-standard": {48: 1, 49: 2, 96: 2, 97: 4, 288: 4},
		"c4d-standard": {192: 1, 193: 2}, "n1-standard": {64: 1, 65: 2}, "n2-standard": {31: 1, 32: 2, 128: 2}, "n2-custom": {30: 1, 32: 2},
		"n2d-standard": {24: 1, 64: 1, 65: 2}, "n2d-highmem": {23: 1, 24: 2},
		"a2-megagpu": {96: 1}, "a4-highgpu": {224: 1}, "e2-standard": {32: 1}, "m3-ultramem": {128: 1},
	} {
		for cpus, want := range byCPUs {
			if got := Describe(&gce.Template{}, gce.MachineType{Name: fmt.Sprint(name, "-", cpus), CPUs: cpus}).Sockets; got != want {
				t.Errorf("%s-%d: %d sockets, want %d", name, cpus, got, want)
			}
		}
	}
}

func TestMemoryRoundsDown(t *testing.T) {
	for mb, want := range map[int]int{3840: 3350, 8192: 7552, 14746: 13926} {
		if got := Describe(&gce.Template{}, gce.MachineType{Name: "n1-standard-2", CPUs: 2, MemoryMB: mb}).RealMemory; got != want {
			t.Errorf("%d MB: RealMemory is %d, want %d", mb, got, want)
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
