package plan

import (
	"strings"
	"testing"
)

func TestLimitBelowThePresentCostIsSaid(t *testing.T) {
	for limit, said := range map[float64]bool{0: false, 1: true, 2: false} {
		p, page := &Plan{Cost: Cost{maxPerHour: limit}, Daemon: Daemon{perHour: 2}}, &Page{}
		if p.writeCost(page); strings.Contains(page.String(), "2.00 USD an hour, which is over max_per_hour (1.00 USD)") != said {
			t.Errorf("with a limit of %v:\n%s", limit, page)
		}
	}
}
