package slurmconf

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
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
		{"c4-standard-288", 288, 1, 18, shape{18, 1, 18, 1}},
		{"c4-standard-288", 288, 1, 2, shape{2, 1, 2, 1}},
		{"a3-highgpu-1g", 26, 0, 0, shape{26, 1, 13, 2}},
		{"a4-highgpu-8g", 224, 0, 0, shape{224, 2, 56, 2}},
		{"a4x-highgpu-4g", 140, 1, 0, shape{140, 2, 70, 1}},
		{"a4x-maxgpu-4g-metal", 144, 0, 0, shape{144, 2, 72, 1}},
		{"n4a-standard-8", 8, 0, 0, shape{8, 1, 8, 1}},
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
		"a3-highgpu": {52: 2, 208: 2}, "h3-standard": {88: 2}, "h4d-highmem": {192: 2},
		"c2-standard": {28: 1, 32: 2}, "c2d-highcpu": {56: 1, 60: 2}, "c3d-standard": {180: 1, 184: 2, 384: 2},
		"c3-highmem": {44: 1, 48: 2, 88: 2, 96: 4}, "c4-standard": {48: 1, 52: 2, 96: 2, 104: 4, 288: 4},
		"c4d-standard": {192: 1, 196: 2}, "n1-standard": {64: 1, 68: 2}, "n2-standard": {28: 1, 32: 2, 128: 2}, "n2-custom": {28: 1, 32: 2},
		"n2d-standard": {24: 1, 64: 1, 68: 2}, "n2d-highmem": {20: 1, 24: 2},
		"a2-megagpu": {96: 1}, "e2-standard": {32: 1}, "m3-ultramem": {128: 1},
	} {
		for cpus, want := range byCPUs {
			if got := Describe(&gce.Template{}, gce.MachineType{Name: fmt.Sprint(name, "-", cpus), CPUs: cpus}).Sockets; got != want {
				t.Errorf("%s-%d: %d sockets, want %d", name, cpus, got, want)
			}
		}
	}
}

// It tries every size, which is quicker than drawing some.
func TestSlurmGetsTheCPUsThatTheVMHas(t *testing.T) {
	const smt, arm = "a2 a3 a4 c2 c2d c3 c3d c4 c4d custom e2 g2 m3 n1 n2 n2d n2d-highmem z3 new9", "t2a c4a n4a a4x new9a"
	for series := range strings.FieldsSeq(smt + " t2d h3 h4d " + arm) {
		threaded, architecture := slices.Contains(strings.Fields(smt), series), "X86_64"
		if slices.Contains(strings.Fields(arm), series) {
			architecture = "ARM64"
		}
		for vCPUs := 1; vCPUs <= 384; vCPUs++ {
			kind, cores, most := gce.MachineType{Name: fmt.Sprint(series, "-standard-", vCPUs), CPUs: vCPUs, Architecture: architecture}, vCPUs, 1
			if threaded && vCPUs%2 == 0 {
				cores, most = vCPUs/2, 2
			}
			for threads := range 3 {
				for visible := range min(cores, 40) + 1 {
					want := cmp.Or(visible, cores) * min(cmp.Or(threads, most), most)
					if h := Describe(&gce.Template{ThreadsPerCore: threads, VisibleCoreCount: visible}, kind); h.CPUs != want || h.Sockets*h.CoresPerSocket*h.ThreadsPerCore != want {
						t.Fatalf("%s with %d threads and %d visible cores has %d CPUs, and gets %+v", kind.Name, threads, visible, want, h)
					}
				}
			}
		}
	}
}

type predefinedG2 struct{ Catalog }

func (predefinedG2) MachineType(_ context.Context, _, _, name string) (gce.MachineType, error) {
	return gce.MachineType{Name: name, CPUs: 48, MemoryMB: 1, Accelerators: []gce.Accelerator{{Type: "nvidia-l4", Count: map[string]int{"g2-standard-48": 4}[name]}}}, nil
}

func TestCustomG2HasItsGPUs(t *testing.T) {
	kind, err := MachineType(t.Context(), predefinedG2{}, "p", "z", "g2-custom-48-221184")
	if h := Describe(&gce.Template{}, kind); err != nil || h.GPUs != 4 || h.CPUs != 48 || kind.MemoryMB != 221184 {
		t.Errorf("got %+v, %v", h, err)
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
