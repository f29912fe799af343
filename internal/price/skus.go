package price

import (
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

// List is the part of Google's catalog that some regions need.
type List struct {
	Read    time.Time `json:"read"`
	Regions []string  `json:"regions"`
	SKUs    []SKU     `json:"skus"`
}

// Covers reports whether the list was read for all of some regions.
func (l List) Covers(regions []string) bool {
	return !slices.ContainsFunc(regions, func(region string) bool { return !slices.Contains(l.Regions, region) })
}

// SKU is one thing that Google sells by time, with no commitment.
type SKU struct {
	Description string   `json:"description"`
	Preemptible bool     `json:"preemptible,omitempty"`
	Regions     []string `json:"regions"`
	PerHour     float64  `json:"per_hour"`          // dollars for one,
	PerGiB      bool     `json:"per_gib,omitempty"` // or for a GiB
}

// item is a SKU's description without its place, its maker and the way in which it is bought.
type item string

// itemOf returns none for the SKUs of other ways to buy, which are "OnDemand" too.
func itemOf(sku SKU) (item, config.Provisioning) {
	text, _, _ := strings.Cut(strings.ToLower(sku.Description), " running in ")
	text, _, _ = strings.Cut(text, " in ")
	bought := config.Standard
	if sku.Preemptible || strings.Contains(text, "preemptible") {
		bought = config.Spot
	} else if strings.Contains(text, "dws defined duration") || strings.Contains(text, "dws flex start") {
		bought = config.FlexStart
	}
	if whole := strings.ToLower(sku.Description); containsAny(whole, "reserved", "calendar", "sole tenancy", "commitment", "capacity optimized", "licensing") {
		return "", bought
	}
	words := slices.DeleteFunc(strings.Fields(text), func(word string) bool {
		switch word {
		case "instance", "predefined", "amd", "arm", "nvidia", "tesla", "spot", "preemptible", "attached", "to", "vms", "dws", "defined", "duration", "flex", "start":
			return true
		}
		return false
	})
	return canonical(strings.Join(words, " ")), bought
}

// canonical gives one name to the accelerators that Google spells in several ways.
func canonical(text string) item {
	switch {
	case strings.Contains(text, "premium") && !strings.HasPrefix(text, upgradePremium):
		return ""
	case containsAny(text, "h100 80gb mega", "h100 mega 80gb", "h100 80gb plus"):
		return "h100 mega 80gb gpu"
	case strings.Contains(text, "h200 141gb gpu"):
		return "h200 141gb gpu"
	case strings.Contains(text, string(a4Slice)):
		return a4Slice
	case text == "rtx 6000 96gb", text == "rtx 6000 96gb gpu":
		return "rtx pro 6000 gpu"
	case text == "v5p", text == "v6e", text == "7x":
		return item("tpu" + text)
	}
	return item(text)
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
