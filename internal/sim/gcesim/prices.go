package gcesim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/api/cloudbilling/v1"
)

const (
	catalogPath = "/v1/services/6F81-5844-456A/skus"
	skusPerPage = 200

	// The prices are made up, and near Google's in size. They are dollars an hour.
	corePrice, gibPrice, tpuPrice = 0.03, 0.004, 2.7
	spotShare, flexShare          = 0.3, 0.5
	// A Hyperdisk's performance beyond what is free costs this much a month.
	iopsPrice, mbpsPrice = 0.005, 0.04

	// imageGB is the size of a disk that takes its image's.
	imageGB    = 20
	monthHours = 744
	hyperdisk  = "hyperdisk-balanced"
)

// monthlyDiskPrice is for a GiB, with the SKU's description.
func monthlyDiskPrice(kind string) (float64, string) {
	switch kind {
	case "pd-standard":
		return 0.04, "Storage PD Capacity"
	case "pd-ssd":
		return 0.17, "SSD backed PD Capacity"
	case hyperdisk:
		return 0.08, "Hyperdisk Balanced Capacity"
	case "local-ssd":
		return 0.08, "SSD backed Local Storage"
	}
	return 0.1, "Balanced PD Capacity"
}

// gpuPrices are by type, with the SKU's description.
func gpuPrices() map[string]product {
	return map[string]product{
		"nvidia-tesla-t4": {"Nvidia Tesla T4 GPU", 0.35}, "nvidia-tesla-v100": {"Nvidia Tesla V100 GPU", 2.5}, "nvidia-l4": {"Nvidia L4 GPU", 0.6},
		"nvidia-tesla-a100": {"Nvidia Tesla A100 GPU", 3}, "nvidia-a100-80gb": {"Nvidia Tesla A100 80GB GPU", 4},
		"nvidia-h100-80gb": {"Nvidia H100 80GB GPU", 10}, "nvidia-h100-mega-80gb": {"Nvidia H100 80GB Mega GPU", 10.5},
		"nvidia-h200-141gb": {"Nvidia H200 141GB GPU", 11}, "nvidia-b200": {"A4 Nvidia B200 (1 gpu slice)", 16},
	}
}

type product struct {
	description string
	price       float64
}

// shareOf returns the part of the standard price that a model pays. It needs the lock.
func (c *Cloud) shareOf(model Provisioning) float64 {
	switch model {
	case Spot:
		return cmp.Or(c.spotShare, spotShare)
	case "FLEX_START":
		return flexShare
	}
	return 1
}

// SetSpotShare changes the part of the standard price that Spot VMs pay from now on.
func (c *Cloud) SetSpotShare(share float64) {
	c.do(func() {
		for _, v := range c.vms {
			c.meter(v)
		}
		c.spotShare = share
	})
}

// SetCatalogOff has the catalog answer as for a project that has not enabled the Cloud Billing API.
func (c *Cloud) SetCatalogOff(off bool) { c.do(func() { c.catalogOff = off }) }

// serveCatalog answers for Cloud Billing, and heeds neither the faults nor the limits of Compute Engine.
func (c *Cloud) serveCatalog(r *http.Request) (out reply, err error) {
	var (
		skus    []*cloudbilling.Sku
		refused *refusal
	)
	c.do(func() {
		switch c.catalogReads++; {
		case c.opts.Token != "" && r.Header.Get("Authorization") != "Bearer "+c.opts.Token:
			refused = refuse(http.StatusUnauthorized, "authError", "Request had invalid authentication credentials.")
		case c.catalogOff:
			refused = refuse(http.StatusForbidden, "accessNotConfigured", "Cloud Billing API has not been used in this project before or it is disabled.")
		default:
			skus = c.skus()
		}
	})
	if refused != nil {
		return refused.reply()
	}
	first, _ := strconv.Atoi(r.URL.Query().Get("pageToken")) // none is the first page
	first = min(max(0, first), len(skus))
	page := cloudbilling.ListSkusResponse{Skus: skus[first:min(first+skusPerPage, len(skus))]}
	if fields := r.URL.Query().Get("fields"); first+skusPerPage < len(skus) && (fields == "" || strings.Contains(fields, "nextPageToken")) {
		page.NextPageToken = strconv.Itoa(first + skusPerPage)
	}
	body, err := json.Marshal(page)
	return reply{http.StatusOK, body}, err
}

// CatalogReads counts the requests for the catalog's pages.
func (c *Cloud) CatalogReads() (count int) {
	c.do(func() { count = c.catalogReads })
	return count
}

func (c *Cloud) skus() (skus []*cloudbilling.Sku) {
	var regions []string
	for _, r := range c.allRegions() {
		regions = append(regions, r.name)
	}
	add := func(description string, model Provisioning, unit string, dollars float64) {
		units, fraction := math.Modf(dollars * c.shareOf(model))
		rate := &cloudbilling.PricingExpression{
			UsageUnit: unit, BaseUnit: "By.s", BaseUnitConversionFactor: map[string]float64{"h": 3600, "mo": monthHours * 3600, "GiBy.h": 3600 << 30, "GiBy.mo": monthHours * 3600 << 30}[unit],
			TieredRates: []*cloudbilling.TierRate{{UnitPrice: &cloudbilling.Money{CurrencyCode: "USD", Units: int64(units), Nanos: int64(math.Round(fraction * 1e9))}}},
		}
		if unit == "h" || unit == "mo" {
			rate.BaseUnit = "s"
		}
		category := &cloudbilling.Category{UsageType: "OnDemand"}
		if model == Spot {
			category.UsageType = "Preemptible"
		}
		skus = append(skus, &cloudbilling.Sku{Description: description, Category: category, ServiceRegions: regions, PricingInfo: []*cloudbilling.PricingInfo{{PricingExpression: rate}}})
	}
	for _, model := range []Provisioning{Standard, Spot, "FLEX_START"} {
		kind := map[Provisioning]string{Spot: "Spot Preemptible", "FLEX_START": "DWS Defined Duration"}[model]
		attached := func(what string) string {
			if kind == "" {
				return what
			}
			return fmt.Sprintf("%s attached to %s VMs", what, kind)
		}
		for family := range strings.SplitSeq("E2,N1 Predefined,Custom,N2,N2 Custom,N2D AMD,N2D AMD Custom,N4A,Compute optimized,C2D AMD,C3,C3D,C4,H3,H4D,T2A Arm,T2D AMD,Memory-optimized,Z3,G2,G2 Custom,A2,A3,A3Plus,A3Ultra", ",") {
			add(strings.TrimSpace(kind+" "+family)+" Instance Core running in Simulation", model, "h", corePrice)
			add(strings.TrimSpace(kind+" "+family)+" Instance Ram running in Simulation", model, "GiBy.h", gibPrice)
		}
		gpus := gpuPrices()
		for _, name := range slices.Sorted(maps.Keys(gpus)) {
			add(attached(gpus[name].description)+" running in Simulation", model, "h", gpus[name].price)
		}
		for _, chip := range []string{"TpuV5p", "TpuV6e", "TPU7x"} {
			add(attached(chip)+" running in Simulation", model, "h", tpuPrice)
		}
		dollars, description := monthlyDiskPrice("local-ssd")
		add(attached(description), model, "GiBy.mo", dollars)
	}
	for _, kind := range []string{"pd-standard", "pd-balanced", "pd-ssd", hyperdisk} {
		dollars, description := monthlyDiskPrice(kind)
		add(description, Standard, "GiBy.mo", dollars)
	}
	add("Hyperdisk Balanced IOPS", Standard, "mo", iopsPrice)
	add("Hyperdisk Balanced Throughput", Standard, "mo", mbpsPrice)
	return skus
}
