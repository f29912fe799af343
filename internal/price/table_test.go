package price

import (
	"math"
	"strings"
	"testing"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

const region = "us-central1"

// tableOf takes made-up prices, by description.
func tableOf(own map[config.Purchase]float64, skus map[string]float64) Table {
	var list List
	for description, perHour := range skus {
		list.SKUs = append(list.SKUs, SKU{Description: description, Regions: []string{region}, PerHour: perHour})
	}
	return NewTable(list, own)
}

// vm has 4 CPUs and 16 GiB, and no disk.
func vm(machineType string, edits ...func(*Goods)) Goods {
	g := Goods{Region: region, MachineType: machineType, Provisioning: config.Standard, CPUs: 4, MemoryMB: 16 << 10}
	for _, edit := range edits {
		edit(&g)
	}
	return g
}

func spot(g *Goods) { g.Provisioning = config.Spot }
func flex(g *Goods) { g.Provisioning = config.FlexStart }
func ssds(g *Goods) { g.LocalSSDs = 2 }

func gpus(kind string) func(*Goods) { return func(g *Goods) { g.GPUs = []GPUs{{kind, 2}} } }
func disk(d Disk) func(*Goods)      { return func(g *Goods) { g.Disks = append(g.Disks, d) } }

// family prices a core at 1 and a GiB at 0.1, which makes 5.6 for a vm.
func family(name string, more map[string]float64) map[string]float64 {
	skus := map[string]float64{name + " Core running in Americas": 1, name + " Ram running in Americas": 0.1}
	for description, perHour := range more {
		skus[description] = perHour
	}
	return skus
}

// decoys are dearer, so that one which is taken for the SKU shows.
func withDecoys(skus map[string]float64) map[string]float64 {
	all := map[string]float64{}
	for description, perHour := range skus {
		all[description] = perHour
		for _, lead := range []string{"Reserved ", "Calendar Mode ", "Sole Tenancy ", "Sole Tenancy Premium for ", "Capacity Optimized ", "Commitment v1: ", "Licensing Fee for "} {
			all[lead+description] = 1000
		}
	}
	return all
}

func wantRate(t *testing.T, table Table, g Goods, want float64) {
	t.Helper()
	if rate, err := table.Rate(g); err != nil || math.Abs(rate.Running.Dollars()-want) > 1e-8 {
		t.Errorf("a %s %s costs %v (%v), want %v", g.Provisioning, g.MachineType, rate.Running.Dollars(), err, want)
	}
}

func TestEachSeriesHasItsSKUs(t *testing.T) {
	families := map[string]string{
		"n2d-standard-4": "N2D AMD Instance", "c2d-standard-4": "C2D AMD Instance", "t2d-standard-4": "T2D AMD Instance",
		"t2a-standard-4": "T2A Arm Instance", "c4a-standard-4": "C4A Arm Instance", "n1-standard-4": "N1 Predefined Instance",
		"c2-standard-4": "Compute optimized", "m1-megamem-96": "Memory-optimized Instance", "m3-megamem-64": "M3 Memory-optimized Instance",
		"a3-megagpu-8g": "A3Plus Instance", "a3-ultragpu-8g": "A3Ultra Instance", "m4-ultramem-224": "M4Ultramem224 Instance",
		"custom-4-16384": "Custom Instance", "n2-custom-4-16384": "N2 Custom Instance", "n2d-custom-4-16384": "N2D AMD Custom Instance",
	}
	for series := range strings.FieldsSeq("n2 e2 n4 n4a n4d c3 c3d c4 c4d h3 h4d m4 z3 a2 a3 g2 g4") {
		families[series+"-standard-4"] = strings.ToUpper(series) + " Instance"
	}
	for machineType, name := range families {
		skus := family(name, family("Spot Preemptible "+name, nil))
		skus["Spot Preemptible "+name+" Core running in Americas"] = 0.5
		for _, other := range families {
			if other != name {
				skus[other+" Core running in Americas"], skus[other+" Ram running in Americas"] = 50, 50
			}
		}
		table := tableOf(nil, withDecoys(skus))
		wantRate(t, table, vm(machineType), 5.6)
		wantRate(t, table, vm(machineType, spot), 3.6)
	}
}

func TestEachGPUHasItsSKU(t *testing.T) {
	descriptions := map[string]string{
		"Nvidia Tesla T4 GPU": "nvidia-tesla-t4", "Nvidia Tesla P4 GPU": "nvidia-tesla-p4", "Nvidia Tesla P100 GPU": "nvidia-tesla-p100",
		"Nvidia Tesla V100 GPU": "nvidia-tesla-v100", "Nvidia Tesla A100 GPU": "nvidia-tesla-a100", "Nvidia Tesla A100 80GB GPU": "nvidia-a100-80gb",
		"Nvidia L4 GPU": "nvidia-l4", "Nvidia H100 80GB GPU": "nvidia-h100-80gb", "RTX 6000 96GB": "nvidia-rtx-pro-6000", "A3 Ultra H200 141GB GPU": "nvidia-h200-141gb",
		"Nvidia H100 80GB Mega GPU": "nvidia-h100-mega-80gb", "Nvidia H100 Mega 80GB GPU": "nvidia-h100-mega-80gb", "Nvidia H100 80GB Plus GPU": "nvidia-h100-mega-80gb",
	}
	for description, kind := range descriptions {
		skus := family("N1 Predefined Instance", family("Spot Preemptible N1 Predefined Instance", family("DWS Defined Duration N1", nil)))
		for other, its := range descriptions {
			if its != kind {
				skus[other+" running in Americas"] = 500
			}
		}
		skus[description+" running in Americas"], skus["Reserved "+description+" running in Americas"] = 10, 1000
		skus[description+" attached to Spot Preemptible VMs running in Americas"] = 3
		skus[description+" attached to DWS Defined Duration VMs running in Americas"] = 6
		table := tableOf(nil, skus)
		wantRate(t, table, vm("n1-standard-4", gpus(kind)), 25.6)
		wantRate(t, table, vm("n1-standard-4", gpus(kind), spot), 11.6)
		wantRate(t, table, vm("n1-standard-4", gpus(kind), flex), 17.6)
	}
}

func TestWhatElseIsBilled(t *testing.T) {
	type skus = map[string]float64
	n2 := func(more skus) skus { return family("N2 Instance", more) }
	memory := func(gib int) func(*Goods) { return func(g *Goods) { g.MemoryMB = gib << 10 } }
	for name, test := range map[string]struct {
		goods Goods
		skus  skus
		want  float64
	}{
		"C2 with Instance":    {vm("c2-standard-4"), family("Compute optimized Instance", nil), 5.6},
		"M2 adds a premium":   {vm("m2-ultramem-208"), family("Memory-optimized Instance", family("Memory Optimized Upgrade Premium for Memory-optimized Instance", nil)), 11.2},
		"extended memory":     {vm("n2-custom-4-40960-ext", memory(40)), family("N2 Custom Instance", skus{"N2 Custom Extended Instance Ram running in Americas": 1}), 4 + 3.2 + 8},
		"that of N1":          {vm("custom-4-40960-ext", memory(40)), family("Custom Instance", skus{"Custom Extended Instance Ram running in Americas": 1}), 4 + 2.6 + 14},
		"e2-micro":            {vm("e2-micro", memory(1)), family("E2 Instance", nil), 0.35},
		"e2-small":            {vm("e2-small", memory(2)), family("E2 Instance", nil), 0.7},
		"e2-medium":           {vm("e2-medium", memory(4)), family("E2 Instance", nil), 1.4},
		"A4 has all in one":   {vm("a4-highgpu-8g", gpus("nvidia-b200")), family("A4 Instance", skus{"A4 Nvidia B200 (1 gpu slice) running in Americas": 10}), 80},
		"its Spot SKU":        {vm("a4-highgpu-8g", spot), skus{"Spot Preemptible A4 Nvidia B200 (1 gpu slice) running in Americas": 3, "A4 Nvidia B200 (1 gpu slice) running in Americas": 10}, 24},
		"v5p":                 {vm("ct5p-hightpu-4t"), skus{"TpuV5p running in Americas": 4}, 16},
		"v6e":                 {vm("ct6e-standard-8t"), skus{"TpuV6e running in Americas": 3}, 24},
		"7x":                  {vm("tpu7x-standard-4t"), skus{"TPU7x running in Americas": 5}, 20},
		"a Spot TPU":          {vm("ct6e-standard-4t", spot), skus{"TpuV6e attached to Spot Preemptible VMs running in Americas": 1, "TpuV6e running in Americas": 3}, 4},
		"a flex-start TPU":    {vm("ct6e-standard-4t", flex), skus{"DWS Defined Duration V6e running in Americas": 2, "TpuV6e running in Americas": 3}, 8},
		"flex-start H4D":      {vm("h4d-standard-192", flex), family("DWS Flex Start H4D Instance", nil), 5.6},
		"flex-start is apart": {vm("a2-highgpu-1g"), family("A2 Instance", skus{"DWS Defined Duration A2 Core running in Americas": 9}), 5.6},
		"Local SSD":           {vm("n2-standard-4", ssds), n2(skus{"SSD backed Local Storage": 0.01, "C4 Instance Local SSD running in Americas": 9}), 13.1},
		"that of C4":          {vm("c4-standard-4-lssd", ssds), family("C4 Instance", skus{"SSD backed Local Storage": 9, "C4 Instance Local SSD running in Americas": 0.01}), 13.1},
		"that of Spot":        {vm("n2-standard-4", ssds, spot), family("Spot Preemptible N2 Instance", skus{"SSD backed Local Storage": 9, "SSD backed Local Storage attached to Spot Preemptible VMs in Iowa": 0.01}), 13.1},
		"three disks": {
			vm("n2-standard-4", disk(Disk{Type: "pd-standard", GB: 100}), disk(Disk{Type: "pd-balanced", GB: 10}), disk(Disk{Type: "pd-ssd", GB: 1})),
			n2(skus{"Storage PD Capacity": 1, "Balanced PD Capacity in Iowa": 2, "SSD backed PD Capacity": 3, "Regional Balanced PD Capacity": 99}), 128.6,
		},
		"a Hyperdisk": {
			vm("n2-standard-4", disk(Disk{Type: "hyperdisk-balanced", GB: 10, IOPS: 3100, MBps: 150})),
			n2(skus{"Hyperdisk Balanced Capacity in Iowa": 1, "Hyperdisk Balanced IOPS in Iowa": 0.2, "Hyperdisk Balanced Throughput in Iowa": 3}), 65.6,
		},
		"a Spot VM's disk":     {vm("n2-standard-4", spot, disk(Disk{Type: "pd-ssd", GB: 1})), family("Spot Preemptible N2 Instance", skus{"SSD backed PD Capacity": 3}), 8.6},
		"the dearer of two":    {vm("n2-standard-4"), n2(skus{"N2 Instance Core running in Northern Virginia": 2}), 9.6},
		"a free SKU is no SKU": {vm("n2-standard-4"), n2(skus{"N2 Instance Core running in Iowa": 0}), 5.6},
	} {
		t.Run(name, func(t *testing.T) { wantRate(t, tableOf(nil, withDecoys(test.skus)), test.goods, test.want) })
	}
}

func TestMissingPriceIsUnknownAndNotZero(t *testing.T) {
	table := tableOf(nil, family("N2 Instance", nil))
	elsewhere := func(g *Goods) { g.Region = "us-east4" }
	for lacks, g := range map[string]Goods{
		"n9 core": vm("n9-standard-4"), "l4 gpu": vm("n2-standard-4", gpus("nvidia-l4")), "spot": vm("n2-standard-4", spot), "flex-start": vm("n2-standard-4", flex),
		"pd-extreme": vm("n2-standard-4", disk(Disk{Type: "pd-extreme"})), "us-east4": vm("n2-standard-4", elsewhere), "n2 custom": vm("n2-custom-4-16384"),
		"not been read": {MachineType: "n2-standard-4"},
	} {
		if rate, err := table.Rate(g); rate.Known || err == nil || !strings.Contains(err.Error(), lacks) {
			t.Errorf("without %s: %+v, %v", lacks, rate, err)
		}
	}
}

func TestOwnPriceWins(t *testing.T) {
	own := map[config.Purchase]float64{{MachineType: "n2-standard-4", Provisioning: config.Standard}: 2, {MachineType: "n9-standard-4", Provisioning: config.Spot}: 3}
	table := tableOf(own, family("N2 Instance", family("Spot Preemptible N2 Instance", map[string]float64{"SSD backed PD Capacity": 0.5})))
	withDisk := disk(Disk{Type: "pd-ssd", GB: 1})
	wantRate(t, table, vm("n2-standard-4", withDisk), 2)
	wantRate(t, table, vm("n2-standard-4", withDisk, spot), 6.1)
	wantRate(t, table, vm("n9-standard-4", spot), 3)
	if rate, _ := table.Rate(vm("n2-standard-4", withDisk, spot)); rate.Stopped != Dollars(0.5) || rate.Suspended != Dollars(2.1) {
		t.Errorf("a VM that does not run costs %+v", rate)
	}
}
