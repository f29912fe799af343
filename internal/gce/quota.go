package gce

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
)

const localSSDGB = 375 // the least that one has

// QuotaInfo says which quota a call ran into.
type QuotaInfo struct {
	Metric string // such as "C2_CPUS"
	Limit  float64
}

// quotaOf prefers the message, which names a metric as a region does. The details,
// which only operations have, name some otherwise: SSD_TOTAL_GB is ssd_total_storage.
func quotaOf(class Class, message string, details []*computepb.ErrorDetails) *QuotaInfo {
	if class != Quota {
		return nil
	}
	if match := regexp.MustCompile(`Quota '(\w+)' exceeded\.\s+Limit: (\d+(?:\.\d+)?(?:[eE]\+?\d+)?)`).FindStringSubmatch(message); match != nil {
		if limit, err := strconv.ParseFloat(match[2], 64); err == nil {
			return &QuotaInfo{Metric: match[1], Limit: limit}
		}
	}
	for _, detail := range details {
		if info := detail.GetQuotaInfo(); info.GetMetricName() != "" && info.Limit != nil {
			return &QuotaInfo{Metric: strings.Replace(strings.ToUpper(lastSegment(info.GetMetricName())), "_TOTAL_STORAGE", "_TOTAL_GB", 1), Limit: info.GetLimit()}
		}
	}
	return nil
}

// Demand returns the least that one of a blueprint's VMs takes of a quota that
// such a VM ran into. A metric that may not be about this VM is not known.
func Demand(metric string, b *Blueprint, t MachineType) (perVM float64, known bool) {
	metric, spotOnly := strings.CutPrefix(metric, "PREEMPTIBLE_")
	if spotOnly && !b.Spot() && !b.Queues() {
		return 0, false
	}
	series, n := strings.ToUpper(b.Machine().Series), 0
	switch metric {
	case "INSTANCES":
		n = 1
	case "CPUS", "CPUS_ALL_REGIONS", "CPUS_PER_VM_FAMILY", series + "_CPUS":
		n = t.CPUs
	case "IN_USE_ADDRESSES":
		for _, nic := range b.nics() {
			n += len(nic.GetAccessConfigs())
		}
	case "SSD_TOTAL_GB":
		n = b.diskGB("pd-ssd", "pd-balanced")
	case "DISKS_TOTAL_GB":
		n = b.diskGB("pd-standard")
	case "LOCAL_SSD_TOTAL_GB", "LOCAL_SSD_GB", "LOCAL_SSD_TOTAL_GB_PER_VM_FAMILY":
		n = b.ShapeOn(t).LocalSSDs * localSSDGB
	default:
		for _, gpu := range b.ShapeOn(t).Accelerators {
			model := strings.NewReplacer("TESLA-", "", "H100-80GB", "H100", "-", "_").Replace(strings.ToUpper(gpu.Type))
			if metric == "GPUS_ALL_REGIONS" || metric == "GPUS_PER_GPU_FAMILY" || metric == model+"_GPUS" {
				n += gpu.Count
			}
		}
	}
	return float64(n), n > 0
}

// Pool returns which of a metric's separate pools the blueprint's VMs draw on. Most metrics have one.
func Pool(metric string, b *Blueprint, t MachineType) string {
	switch gpus := b.ShapeOn(t).Accelerators; {
	case metric == "GPUS_PER_GPU_FAMILY" && len(gpus) > 0:
		return gpus[0].Type
	case strings.HasSuffix(metric, "_FAMILY"), metric == "CPUS" && b.Machine().CPUQuota() != metric:
		return b.Machine().Series
	}
	return ""
}

// diskGB leaves out a disk that takes its size from its image.
func (b *Blueprint) diskGB(types ...string) (total int) {
	for _, disk := range b.Template.properties.GetDisks() {
		if params := disk.GetInitializeParams(); slices.Contains(types, lastSegment(params.GetDiskType())) {
			total += int(params.GetDiskSizeGb())
		}
	}
	return total
}
