package gce

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/googleapis/gax-go/v2"
	"google.golang.org/api/cloudbilling/v1"
	"google.golang.org/api/option"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
)

const (
	computeService = "services/6F81-5844-456A"
	skuFields      = "nextPageToken,skus(description,category(usageType),serviceRegions," +
		"pricingInfo(pricingExpression(usageUnit,baseUnit,baseUnitConversionFactor,tieredRates(unitPrice))))"
	// The catalog has some seven pages, of several megabytes each.
	skuPageTimeout = 2 * time.Minute
	maxSKUPages    = 200
)

// billing reaches Cloud Billing, which has a quota and a scope of its own.
type billing struct {
	http     *http.Client
	endpoint string
}

func newBilling(cfg config.Compute, compute *transport) billing {
	b, t := billing{endpoint: "https://cloudbilling.googleapis.com/"}, &transport{base: compute.base, userAgent: compute.userAgent}
	if cfg.OnLoopback() {
		b.endpoint = cfg.Endpoint + "/"
	}
	if compute.credentials != nil {
		t.credentials = newCredentialSource(cfg.CredentialsFile, t.base)
		t.credentials.scope = platformScope
	}
	b.http = &http.Client{Transport: t, CheckRedirect: refuseRedirect}
	return b
}

// Prices reads what Compute Engine sells in some regions from the Cloud Billing Catalog, which has no filter.
func (c *Client) Prices(ctx context.Context, regions []string) (price.List, error) {
	service, err := cloudbilling.NewService(ctx, option.WithHTTPClient(c.billing.http), option.WithEndpoint(c.billing.endpoint), option.WithLogger(slog.New(slog.DiscardHandler)))
	list, token, all := price.List{Read: time.Now(), Regions: regions}, "", 0
	for pages := 0; err == nil && (pages == 0 || token != ""); pages++ {
		var page *cloudbilling.ListSkusResponse
		if page, err = c.skuPage(ctx, service, token); err != nil {
			break
		}
		for _, sku := range page.Skus {
			if kept, sold := skuOf(sku, regions); sold {
				list.SKUs = append(list.SKUs, kept)
			}
		}
		if token, all = page.NextPageToken, all+len(page.Skus); pages == maxSKUPages || token == "" && all == 0 {
			err = &Error{Class: Unavailable, Message: "the list is empty, or does not end"}
		}
	}
	if err != nil {
		return price.List{}, fmt.Errorf("read the Cloud Billing Catalog: %w", err)
	}
	return list, nil
}

// skuPage tries again, which Google's client does not.
func (c *Client) skuPage(ctx context.Context, service *cloudbilling.APIService, token string) (*cloudbilling.ListSkusResponse, error) {
	call := service.Services.Skus.List(computeService).CurrencyCode(price.Currency).Fields(skuFields)
	if token != "" {
		call.PageToken(token)
	}
	for try := 1; ; try++ {
		bounded, cancel := context.WithTimeout(ctx, skuPageTimeout)
		page, err := call.Context(bounded).Do()
		if cancel(); err == nil {
			return page, nil
		}
		if e := replyError(err); try == readTries || !e.Class.passing() || gax.Sleep(ctx, jittered(firstRetry<<try, c.jitter)) != nil {
			return nil, e
		}
	}
}

// skuOf takes the latest price, and of that the first tier that is not free.
func skuOf(sku *cloudbilling.Sku, regions []string) (_ price.SKU, sold bool) {
	if sku == nil || sku.Category == nil || len(sku.PricingInfo) == 0 {
		return price.SKU{}, false
	}
	usage, latest := sku.Category.UsageType, cmp.Or(sku.PricingInfo[len(sku.PricingInfo)-1], &cloudbilling.PricingInfo{}).PricingExpression
	kept := price.SKU{Description: sku.Description, Preemptible: usage == "Preemptible"}
	kept.Regions = slices.DeleteFunc(slices.Clone(regions), func(region string) bool { return !slices.Contains(sku.ServiceRegions, region) })
	if latest == nil || len(kept.Regions) == 0 || usage != "OnDemand" && !kept.Preemptible {
		return kept, false
	}
	for _, tier := range latest.TieredRates {
		if tier != nil && tier.UnitPrice != nil && cmp.Or(tier.UnitPrice.CurrencyCode, price.Currency) == price.Currency && kept.PerHour == 0 {
			kept.PerHour = (float64(tier.UnitPrice.Units) + float64(tier.UnitPrice.Nanos)/1e9) * unitsPerHour(latest)
		}
	}
	kept.PerGiB = strings.Contains(latest.UsageUnit, "By")
	return kept, kept.PerHour > 0
}

// unitsPerHour returns how many of a SKU's units one thing, or one GiB, uses in an hour. It is 0 for what is not sold by time.
func unitsPerHour(e *cloudbilling.PricingExpression) float64 {
	switch factor := e.BaseUnitConversionFactor; {
	case e.UsageUnit == "h", e.UsageUnit == "GiBy.h":
		return 1
	case factor > 0 && e.BaseUnit == "s":
		return 3600 / factor
	case factor > 0 && e.BaseUnit == "By.s":
		return 3600 * (1 << 30) / factor
	}
	return 0
}

// Goods returns what the blueprint's VMs are billed for, as far as that is known. The machine type may be unread.
func (b *Blueprint) Goods(region string, bought config.Provisioning, t MachineType) price.Goods {
	shape := b.ShapeOn(t)
	t.Accelerators, t.LocalSSDs = shape.Accelerators, shape.LocalSSDs
	g := t.Goods(region, b.MachineType, bought)
	g.Disks = nil
	for _, disk := range b.Template.properties.GetDisks() {
		if params := disk.GetInitializeParams(); !isLocalSSD(disk) && disk.GetSource() == "" {
			g.Disks = append(g.Disks, price.Disk{
				Type: lastSegment(params.GetDiskType()), GB: int(cmp.Or(params.GetDiskSizeGb(), disk.GetDiskSizeGb())),
				IOPS: int(params.GetProvisionedIops()), MBps: int(params.GetProvisionedThroughput()), Regional: len(params.GetReplicaZones()) > 0,
			})
		}
	}
	return g
}

// Goods returns what a VM of the type is billed for, if it has one disk and nothing else is known of it.
func (t MachineType) Goods(region, name string, bought config.Provisioning) price.Goods {
	g := price.Goods{Region: region, MachineType: name, Provisioning: bought, CPUs: t.CPUs, MemoryMB: t.MemoryMB, LocalSSDs: t.LocalSSDs, Disks: []price.Disk{{}}}
	for _, a := range t.Accelerators {
		g.GPUs = append(g.GPUs, price.GPUs(a))
	}
	return g
}
