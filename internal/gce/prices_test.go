package gce_test

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
)

// catalog answers each request with the next of its replies. A number is an HTTP status.
type catalog struct {
	replies []string
	queries []string
}

func (c *catalog) RoundTrip(r *http.Request) (*http.Response, error) {
	w, reply := httptest.NewRecorder(), c.replies[min(len(c.queries), len(c.replies)-1)]
	c.queries = append(c.queries, r.URL.Host+r.URL.Path+"?"+r.URL.RawQuery)
	if _, err := fmt.Sscan(reply, &w.Code); err == nil {
		w.WriteHeader(w.Code)
		reply = `{"error":{"message":"no"}}`
	}
	_, _ = w.WriteString(reply) // in memory
	return w.Result(), nil
}

func readPrices(t *testing.T, c *catalog) (list price.List, err error) {
	synctest.Test(t, func(t *testing.T) {
		var client *gce.Client
		if client, err = gce.New(t.Context(), config.Compute{Endpoint: "http://127.0.0.1:1"}, gce.Options{Transport: c}); err == nil {
			defer client.Close()
			list, err = client.Prices(t.Context(), []string{"us-east4"})
		}
	})
	return list, err
}

func sku(usage, regions string, expressions ...string) string {
	return fmt.Sprintf(`{"description":"Thing running in Americas","category":{"usageType":%q},"serviceRegions":[%s],"pricingInfo":[{"pricingExpression":%s}]}`,
		usage, regions, strings.Join(expressions, `},{"pricingExpression":`))
}

func rates(unit string, prices ...string) string {
	return `{` + unit + `,"tieredRates":[{"unitPrice":` + strings.Join(prices, `},{"unitPrice":`) + `}]}`
}

func TestWhatASKUCostsForAnHour(t *testing.T) {
	const here, hour, one = `"us-east4"`, `"usageUnit":"h"`, `{"units":"1"}`
	for name, test := range map[string]struct {
		sku  string
		want float64 // 0 if it is left out
	}{
		"units and nanos":       {sku("OnDemand", here, rates(hour, `{"units":"2","nanos":500000000}`)), 2.5},
		"the latest price":      {sku("OnDemand", here, rates(hour, `{"units":"9"}`), rates(hour, one)), 1},
		"a free first tier":     {sku("Preemptible", here, rates(hour, `{"units":"0"}`, one, `{"units":"7"}`)), 1},
		"GB and not GiB":        {sku("OnDemand", here, rates(`"usageUnit":"GBy.h","baseUnit":"By.s","baseUnitConversionFactor":3.6e12`, one)), 1.073741824},
		"a month of 744 hours":  {sku("OnDemand", here, rates(`"usageUnit":"GiBy.mo","baseUnit":"By.s","baseUnitConversionFactor":2875910101401600`, `{"units":"744"}`)), 1},
		"no rates":              {sku("OnDemand", here, `{`+hour+`,"tieredRates":[]}`), 0},
		"another currency":      {sku("OnDemand", here, rates(hour, `{"currencyCode":"IDR","units":"327"}`)), 0},
		"a commitment":          {sku("Commit1Yr", here, rates(hour, one)), 0},
		"not all the Americas":  {sku("OnDemand", `"us-east1","us-west1"`, rates(hour, one)), 0},
		"not sold by time":      {sku("OnDemand", here, rates(`"usageUnit":"GiBy","baseUnit":"By","baseUnitConversionFactor":1073741824`, one)), 0},
		"with nothing but null": {`null,{"pricingInfo":[null],"category":{}}`, 0},
	} {
		list, err := readPrices(t, &catalog{replies: []string{`{"skus":[` + test.sku + `]}`}})
		got := append(list.SKUs, price.SKU{})[0].PerHour
		if err != nil || math.Abs(got-test.want) > 1e-9 {
			t.Errorf("%s: %v (%v), want %v", name, got, err, test.want)
		}
	}
}

func TestCatalogIsReadWholeOrNotAtAll(t *testing.T) {
	page := `{"skus":[` + sku("OnDemand", `"us-east4"`, rates(`"usageUnit":"h"`, `{"units":"1"}`)) + `]`
	first, last := page+`,"nextPageToken":"next"}`, page+`}`
	c := &catalog{replies: []string{first, "503", last}}
	if list, err := readPrices(t, c); err != nil || len(list.SKUs) != 2 || !strings.Contains(c.queries[2], "pageToken=next") || !strings.HasPrefix(c.queries[0], "127.0.0.1:1/v1/services/") {
		t.Errorf("%+v, %v after %q", list, err, c.queries)
	}
	for _, replies := range [][]string{{first, "403"}, {first, "503"}, {`{}`}, {first}, {first, `{"skus":[{"desc`}} {
		if list, err := readPrices(t, &catalog{replies: replies}); err == nil || len(list.SKUs) > 0 {
			t.Errorf("%q gives %d SKUs and %v", replies, len(list.SKUs), err)
		}
	}
}
