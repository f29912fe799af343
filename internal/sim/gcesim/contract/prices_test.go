package contract

import (
	"errors"
	"maps"
	"slices"
	"strings"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/api/iterator"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
)

// machineTypes returns a zone for each type that the region has.
func (p *project) machineTypes() map[string]string {
	client, err := compute.NewMachineTypesRESTClient(p.ctx, p.sdk...)
	p.must(err)
	zoneOf := map[string]string{}
	for _, zone := range p.zones {
		for types := client.List(p.ctx, &computepb.ListMachineTypesRequest{Project: p.id, Zone: zone}); ; {
			t, err := types.Next()
			if errors.Is(err, iterator.Done) {
				break
			}
			p.must(err)
			zoneOf[t.GetName()] = zone
		}
	}
	return zoneOf
}

// prices makes no VM. Some types on sale have no SKU, so only a common one must have a price.
func prices(p *project) {
	list, err := p.client.Prices(p.ctx, []string{p.region})
	p.must(err)
	table, zoneOf, unpriced := price.NewTable(list, nil), p.machineTypes(), map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(zoneOf)) {
		t, err := p.client.MachineType(p.ctx, p.id, zoneOf[name], name)
		p.must(err)
		for _, bought := range []config.Provisioning{config.Standard, config.Spot} {
			rate, err := table.Rate(t.Goods(p.region, name, bought))
			if err != nil {
				unpriced[err.Error()] = append(unpriced[err.Error()], name)
			}
			if p.Logf("%s %s: %s an hour", bought, name, rate.Running); name == "n2-standard-2" && (rate.Running < price.Dollars(0.01) || rate.Running > price.Dollars(0.5)) {
				p.Errorf("a %s %s costs %s an hour: %v", bought, name, rate.Running, err)
			}
		}
	}
	if p.found("%d machine types, and %d SKUs that may be theirs", len(zoneOf), len(list.SKUs)); zoneOf["n2-standard-2"] == "" {
		p.cannotSettle("the region has no n2-standard-2")
	}
	for _, why := range slices.Sorted(maps.Keys(unpriced)) {
		p.found("%s, for %s", why, strings.Join(unpriced[why], " "))
	}
}
