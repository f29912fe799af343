package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
)

// Cost is what the config costs.
type Cost struct {
	Currency string `json:"currency"`
	control.Outlay
	Unpriced []string `json:"unpriced,omitempty"`
	Limited  bool     `json:"limited"` // so that those are not bought
	Caveat   string   `json:"caveat"`

	maxPerHour float64
}

func (p *planner) cost(ctx context.Context) {
	p.catalog.LoadPrices(ctx, p.cloud)
	outlay := p.catalog.Outlay(time.Now())
	p.Cost = Cost{
		Currency: price.Currency, Limited: p.cfg.Cost.Limited(), Caveat: price.Caveat, maxPerHour: p.cfg.Cost.MaxPerHour,
		Outlay: control.Outlay{Standing: outlay.Standing.Dollars(), Greatest: outlay.Greatest.Dollars(), Partial: len(outlay.Unpriced) > 0},
	}
	for _, u := range outlay.Unpriced {
		if kind := fmt.Sprintf("%s %s", u.Provisioning, u.MachineType); !slices.Contains(p.Cost.Unpriced, kind) {
			p.Cost.Unpriced = append(p.Cost.Unpriced, kind)
		}
	}
}

// writeCost shows how the hourly cost moves from that of the daemon's config.
func (p *Plan) writeCost(page *Page) {
	c, before := p.Cost, p.Cost.Outlay
	if p.Daemon.Cost != nil && p.Daemon.Cost.Partial == c.Partial {
		before = *p.Daemon.Cost
	}
	move := func(old, now float64) string {
		if price.Text(old) == price.Text(now) {
			return price.Text(now)
		}
		return price.Text(old) + " -> " + price.Text(now)
	}
	if c.Greatest > 0 || !c.Partial {
		page.Line("Cost for an hour: standing %s, greatest %s.", move(before.Standing, c.Standing), move(before.Greatest, c.Greatest))
		page.Line("  %s", c.Caveat)
	}
	if c.maxPerHour > 0 && p.Daemon.perHour > c.maxPerHour {
		page.Line("The present VMs cost %s an hour, which is over max_per_hour (%s). Running jobs go on, and no VM is bought until there is room.",
			price.Text(p.Daemon.perHour), price.Text(c.maxPerHour))
	}
	if consequence := "left out of the cost"; c.Partial {
		if c.Limited {
			consequence = "not bought under the limits in [cost]"
		}
		page.Line(`Without a price, and so %s: %s; "slurm-gcpd check" says what to add.`, consequence, Brief(strings.Join(c.Unpriced, ", ")))
	}
	page.Line("")
}
