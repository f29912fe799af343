package config

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const costHead = "cluster = 'c'\nproject = 'my-project'\nregion = 'us-central1'\n[cost]\n"

func TestCostTable(t *testing.T) {
	got := mustParse(t, costHead+"max_per_hour = '$2.50'\nmonthly_budget = 40_000\n[cost.prices]\n'N2-Highmem-4' = { standard = 0.21, spot = 0, flex_start = 1 }").Cost
	want := Cost{2.5, 40000, map[Purchase]float64{{"n2-highmem-4", Standard}: 0.21, {"n2-highmem-4", Spot}: 0, {"n2-highmem-4", FlexStart}: 1}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	for line, want := range map[string]string{
		"max_per_hour = 0": "remove the key", "max_per_hour = -1": "from 0 to", "max_per_hour = nan": "from 0 to", "monthly_budget = '40,000'": "no comma",
		"monthly_budget = true": "US dollars", "prices.n2-standard-2 = 1": "how the VM is bought", "prices.n2-standard-2 = { sopt = 1 }": `did you mean "spot"`,
	} {
		if err := problems(t, costHead+line); len(err.Problems) != 1 || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v", line, err)
		}
	}
}
