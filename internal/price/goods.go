package price

import (
	"cmp"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/machine"
)

const (
	a4Slice        = item("a4 b200 (1 gpu slice)")
	upgradePremium = "memory optimized upgrade premium for "

	// AssumedDiskGB stands for the size of a disk that takes its image's, until a VM has shown that.
	AssumedDiskGB = 100

	freeIOPS, freeMBps = 3000, 140 // of a Hyperdisk Balanced
)

// Goods are what a VM is billed for.
type Goods struct {
	Region       string              `json:"region"`
	MachineType  string              `json:"machine_type"`
	Provisioning config.Provisioning `json:"provisioning"`
	CPUs         int                 `json:"cpus,omitempty"` // 0 until its machine type and template have been read
	MemoryMB     int                 `json:"memory_mb,omitempty"`
	GPUs         []GPUs              `json:"gpus,omitempty"`
	LocalSSDs    int                 `json:"local_ssds,omitempty"`
	Disks        []Disk              `json:"disks,omitempty"` // that are made with it; the boot disk first
}

// GPUs are some of one type, such as "nvidia-l4".
type GPUs struct {
	Type  string `json:"type"`
	Count int    `json:"count"`
}

// Disk is as a template has it: zero leaves a value to Google.
type Disk struct {
	Type     string `json:"type,omitempty"`
	GB       int    `json:"gb,omitempty"`
	IOPS     int    `json:"iops,omitempty"`
	MBps     int    `json:"mbps,omitempty"`
	Regional bool   `json:"regional,omitempty"`
}

// line is so much of an item, which the first of its names that the catalog has stands for.
type line struct {
	amount float64
	state  state // the least in which it is billed
	names  []name
}

type name struct {
	item
	bought config.Provisioning
}

type state uint8

const (
	stopped state = iota
	suspended
	running
)

func (g Goods) line(amount float64, billedWhile state, items ...item) line {
	l := line{amount: amount, state: billedWhile}
	for _, item := range items {
		l.names = append(l.names, name{item, g.Provisioning})
	}
	return l
}

func (g Goods) machineLines() (lines []line) {
	t := machine.Of(g.MachineType)
	if _, chips := t.TPU(); chips > 0 {
		return []line{g.line(float64(chips), running, item(strings.Replace(t.Series, "ct", "tpuv", 1)))}
	}
	if t.Series == "a4" {
		lines = append(lines, g.line(float64(t.GPUs()), running, a4Slice))
	} else {
		lines = g.coresAndMemory(t)
		for _, gpu := range g.GPUs {
			words := strings.NewReplacer("nvidia-", "", "tesla-", "", "-", " ").Replace(gpu.Type)
			lines = append(lines, g.line(float64(gpu.Count), running, item(words+" gpu")))
		}
	}
	if g.LocalSSDs > 0 {
		lines = append(lines, g.localSSDs(t.Series))
	}
	return lines
}

func (g Goods) coresAndMemory(t machine.Type) (lines []line) {
	family, cores, gib := familyOf(g.MachineType, t.Series), float64(g.CPUs), float64(g.MemoryMB)/1024
	families := []string{family}
	if t.Series == "e2" {
		size := strings.Split(strings.Replace(g.MachineType, "-custom-", "-", 1)+"-", "-")[1]
		cores = cmp.Or(map[string]float64{"micro": 0.25, "small": 0.5, "medium": 1}[size], cores)
	}
	if strings.Contains(g.MachineType, "custom-") {
		custom, usualGiB := t.Series+" custom", 8*cores
		if t.Series == "custom" || t.Series == "n1" {
			custom, usualGiB = "custom", 6.5*cores
		}
		if families = []string{custom}; t.Series == "e2" { // E2 has long had one price for both
			families = append(families, family)
		}
		if strings.HasSuffix(g.MachineType, "-ext") && gib > usualGiB {
			lines, gib = append(lines, g.line(gib-usualGiB, suspended, item(custom+" extended ram"))), usualGiB
		}
	}
	add := func(families ...string) {
		var core, ram []item
		for _, family := range families {
			core, ram = append(core, item(family+" core")), append(ram, item(family+" ram"))
		}
		lines = append(lines, g.line(cores, running, core...), g.line(gib, suspended, ram...))
	}
	if add(families...); t.Series == "m2" {
		add(upgradePremium + family)
	}
	return lines
}

func familyOf(machineType, series string) string {
	switch {
	case strings.HasPrefix(machineType, "a3-megagpu-"):
		return "a3plus"
	case strings.HasPrefix(machineType, "a3-ultragpu-"):
		return "a3ultra"
	case machineType == "m4-ultramem-224":
		return "m4ultramem224"
	}
	return cmp.Or(map[string]string{"c2": "compute optimized", "m1": "memory-optimized", "m2": "memory-optimized", "m3": "m3 memory-optimized"}[series], series)
}

func (g Goods) localSSDs(series string) line {
	gib, items := 375.0, []item{item(series + " local ssd")}
	if series == "z3" {
		gib = 3000
	}
	if series != "c4" && series != "c4a" && series != "c4d" {
		items = append(items, "ssd backed local storage")
	}
	l := g.line(gib*float64(g.LocalSSDs), running, items...)
	for i := 0; g.Provisioning == config.FlexStart && i < len(items); i++ {
		l.names = append(l.names, name{items[i], config.Standard}) // no flex-start price is known for them
	}
	return l
}

// diskLines are the same however the VM is bought.
func (g Goods) diskLines() (lines []line) {
	g.Provisioning = config.Standard
	for _, d := range g.Disks {
		kind, gb, scope := cmp.Or(d.Type, usualDisk(machine.Of(g.MachineType).Series)), cmp.Or(d.GB, AssumedDiskGB), ""
		if d.Regional {
			scope = "regional "
		}
		sold := cmp.Or(map[string]string{"pd-standard": "storage pd", "pd-balanced": "balanced pd", "pd-ssd": "ssd backed pd", "hyperdisk-balanced": "hyperdisk balanced"}[kind], kind)
		if lines = append(lines, g.line(float64(gb), stopped, item(scope+sold+" capacity"))); kind != "hyperdisk-balanced" {
			continue
		}
		if iops := cmp.Or(d.IOPS, min(freeIOPS+6*gb, 160000)); iops > freeIOPS {
			lines = append(lines, g.line(float64(iops-freeIOPS), stopped, item(sold+" iops")))
		}
		if mbps := cmp.Or(d.MBps, min(freeMBps+3*gb/2, 2400)); mbps > freeMBps {
			lines = append(lines, g.line(float64(mbps-freeMBps), stopped, item(sold+" throughput")))
		}
	}
	return lines
}

// usualDisk is the type that Google gives a disk which names none.
func usualDisk(series string) string {
	switch series {
	case "custom", "f1", "g1", "e2", "n1", "n2", "n2d", "c2", "c2d", "t2a", "t2d", "m1", "m2", "a2":
		return "pd-standard"
	case "c3", "c3d", "m3", "h3", "g2", "a3", "z3", "ct5p":
		return "pd-balanced"
	}
	return "hyperdisk-balanced"
}
