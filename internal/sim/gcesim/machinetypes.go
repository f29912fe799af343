package gcesim

import (
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
)

type machineType struct {
	name, series, quotaMetric string
	cpus, memoryMB            int
	gpuType                   string
	gpus, tpuChips, ssdGB     int
	sharedCPU                 bool
}

func lookUpMachineType(name string) (machineType, bool) {
	m, ok := fixedMachineType(name)
	series, shape, _ := strings.Cut(name, "-")
	if series == "custom" {
		series, shape = "n1", name
	}
	class, size, _ := strings.Cut(shape, "-")
	switch {
	case ok:
	case class == "custom":
		m, ok = customMachineType(series, size)
	default:
		mbPerCPU, sizes := predefinedSizes(series, class)
		i := slices.IndexFunc(sizes, func(n int) bool { return strconv.Itoa(n) == size })
		if ok = i >= 0; ok {
			m = machineType{cpus: sizes[i], memoryMB: int(float64(sizes[i]) * mbPerCPU)}
		}
	}
	if series == "g2" {
		m.gpuType, m.gpus = "nvidia-l4", 1
		if m.cpus%24 == 0 {
			m.gpus = m.cpus / 12
		}
	}
	m.name, m.series, m.quotaMetric = name, series, cpuQuota(series)
	return m, ok
}

func cpuQuota(series string) string {
	switch series {
	case "e2", "n1":
		return "CPUS"
	case "n2", "n2d", "c2", "c2d", "c3", "m1", "t2a", "t2d":
		return strings.ToUpper(series) + "_CPUS"
	case "c3d", "c4", "h3", "h4d", "n4a", "z3":
		return "CPUS_PER_VM_FAMILY/" + strings.ToUpper(series)
	}
	return "" // one with accelerators takes only their quota
}

// migrates reports whether a VM with no further GPUs can be moved while it runs.
func (m machineType) migrates() bool {
	const mostSSD = 18 << 10
	return m.gpus+m.tpuChips == 0 && m.series != "h4d" && m.ssdGB <= mostSSD
}

// predefinedSizes gives the memory per CPU and the CPU counts of SERIES-CLASS-N.
func predefinedSizes(series, class string) (mbPerCPU float64, cpus []int) {
	classes := func(standard, highmem, highcpu float64, sizes ...int) (float64, []int) {
		gb := map[string]float64{"standard": standard, "highmem": highmem, "highcpu": highcpu}[class]
		if gb == 0 {
			return 0, nil
		}
		return gb * 1024, sizes
	}
	switch series {
	case "e2":
		return classes(4, 8, 1, 2, 4, 8, 16, 32)
	case "n1":
		return classes(3.75, 6.5, 0.9, 1, 2, 4, 8, 16, 32, 64, 96)
	case "n2":
		return classes(4, 8, 1, 2, 4, 8, 16, 32, 48, 64, 80, 96, 128)
	case "n2d":
		return classes(4, 8, 1, 2, 4, 8, 16, 32, 48, 64, 80, 96, 128, 224)
	case "c2":
		return classes(4, 0, 0, 4, 8, 16, 30, 60)
	case "c2d":
		return classes(4, 8, 2, 2, 4, 8, 16, 32, 56, 112)
	case "c3":
		return classes(4, 8, 2, 4, 8, 22, 44, 88, 176)
	case "c3d":
		return classes(4, 8, 2, 4, 8, 16, 30, 60, 90, 180, 360)
	case "c4":
		return classes(3.75, 7.75, 2, 2, 4, 8, 16, 24, 32, 48, 96, 144, 192, 288)
	case "n4a":
		return classes(4, 8, 2, 1, 2, 4, 8, 16, 32, 48, 64)
	case "t2a":
		return classes(4, 0, 0, 1, 2, 4, 8, 16, 32, 48)
	case "t2d":
		return classes(4, 0, 0, 1, 2, 4, 8, 16, 32, 48, 60)
	case "h3":
		return classes(4, 0, 0, 88)
	case "g2":
		return classes(4, 0, 0, 4, 8, 12, 16, 24, 32, 48, 96)
	}
	return 0, nil
}

func fixedMachineType(name string) (machineType, bool) {
	plain := func(cpus, gb int) (machineType, bool) { return machineType{cpus: cpus, memoryMB: gb * 1024}, true }
	tpu := func(chips, cpus, gb int) (machineType, bool) {
		return machineType{cpus: cpus, memoryMB: gb * 1024, tpuChips: chips}, true
	}
	gpu := func(kind string, cpus, gb int) (machineType, bool) {
		count, err := strconv.Atoi(strings.TrimSuffix(name[strings.LastIndexByte(name, '-')+1:], "g"))
		return machineType{cpus: cpus * count, memoryMB: gb * count * 1024, gpuType: kind, gpus: count}, err == nil
	}
	switch name {
	case "e2-micro", "e2-small", "e2-medium":
		return machineType{cpus: 2, memoryMB: 1024 << slices.Index([]string{"e2-micro", "e2-small", "e2-medium"}, name), sharedCPU: true}, true
	case "m1-ultramem-40":
		return plain(40, 961)
	case "m1-ultramem-80":
		return plain(80, 1922)
	case "m1-ultramem-160":
		return plain(160, 3844)
	case "h4d-standard-192":
		return plain(192, 720)
	case "z3-highmem-88-standardlssd":
		return machineType{cpus: 88, memoryMB: 704 << 10, ssdGB: 18000}, true
	case "z3-highmem-88-highlssd":
		return machineType{cpus: 88, memoryMB: 704 << 10, ssdGB: 36000}, true
	case "z3-highmem-176-standardlssd":
		return machineType{cpus: 176, memoryMB: 1408 << 10, ssdGB: 36000}, true
	case "m1-megamem-96":
		return machineType{cpus: 96, memoryMB: 1468006}, true
	case "a2-highgpu-1g", "a2-highgpu-2g", "a2-highgpu-4g", "a2-highgpu-8g":
		return gpu("nvidia-tesla-a100", 12, 85)
	case "a2-megagpu-16g":
		return gpu("nvidia-tesla-a100", 6, 85)
	case "a2-ultragpu-1g", "a2-ultragpu-2g", "a2-ultragpu-4g", "a2-ultragpu-8g":
		return gpu("nvidia-a100-80gb", 12, 170)
	case "a3-highgpu-1g", "a3-highgpu-2g", "a3-highgpu-4g", "a3-highgpu-8g", "a3-edgegpu-8g":
		return gpu("nvidia-h100-80gb", 26, 234)
	case "a3-megagpu-8g":
		return gpu("nvidia-h100-mega-80gb", 26, 234)
	case "a3-ultragpu-8g":
		return gpu("nvidia-h200-141gb", 28, 369)
	case "a4-highgpu-8g":
		return gpu("nvidia-b200", 28, 496)
	case "a4x-highgpu-4g":
		return gpu("nvidia-gb200", 35, 221)
	case "ct5p-hightpu-4t":
		return tpu(4, 208, 448)
	case "ct6e-standard-1t":
		return tpu(1, 44, 176)
	case "ct6e-standard-4t":
		return tpu(4, 180, 720)
	case "ct6e-standard-8t":
		return tpu(8, 360, 1440)
	case "tpu7x-standard-4t":
		return tpu(4, 224, 960)
	}
	return machineType{}, false
}

// customMachineType reads CPUS-MB[-ext].
func customMachineType(series, size string) (machineType, bool) {
	cpuText, memoryText, _ := strings.Cut(strings.TrimSuffix(size, "-ext"), "-")
	cpus, cpuErr := strconv.Atoi(cpuText)
	memory, memoryErr := strconv.Atoi(memoryText)
	ok := cpuErr == nil && memoryErr == nil && slices.Contains([]string{"e2", "g2", "n1", "n2", "n2d"}, series) &&
		cpus > 0 && cpus <= 224 && (cpus == 1 || cpus%2 == 0) && memory > 0 && memory%256 == 0 && memory < 1<<24
	return machineType{cpus: cpus, memoryMB: memory}, ok
}

func (c *Cloud) offers(z *zone, machineType string) bool {
	return !c.withdrawn[Pool{Zone: z.name, MachineType: machineType}]
}

func (c *Cloud) getMachineType(k *call) (proto.Message, *refusal) {
	path := k.zone.path + "/machineTypes/" + k.name
	m, ok := lookUpMachineType(k.name)
	if !ok || !c.offers(k.zone, k.name) {
		return nil, notFound(path)
	}
	out := &computepb.MachineType{
		Kind: new("compute#machineType"), Name: &m.name, Zone: &k.zone.name, SelfLink: new(linkPrefix + path),
		GuestCpus: new(int32(m.cpus)), MemoryMb: new(int32(m.memoryMB)), IsSharedCpu: &m.sharedCPU, Architecture: new("X86_64"),
	}
	if m.series == "t2a" || m.series == "n4a" || m.series == "a4x" {
		out.Architecture = new("ARM64")
	}
	if m.gpus > 0 {
		out.Accelerators = []*computepb.Accelerators{{GuestAcceleratorType: &m.gpuType, GuestAcceleratorCount: new(int32(m.gpus))}}
	}
	return out, nil
}

// listMachineTypes has only a few of those that get knows.
func (c *Cloud) listMachineTypes(k *call) (proto.Message, *refusal) {
	list := &computepb.MachineTypeList{Kind: new("compute#machineTypeList")}
	for name := range strings.FieldsSeq("a2-highgpu-1g c2-standard-4 ct6e-standard-4t e2-micro n2-standard-2") {
		if c.offers(k.zone, name) {
			list.Items = append(list.Items, &computepb.MachineType{Name: &name})
		}
	}
	return list, nil
}
