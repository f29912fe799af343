package price

import (
	"fmt"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
)

// Table prices VMs. Its zero value knows no price.
type Table struct {
	perHour map[place]float64
	own     map[config.Purchase]float64
}

type place struct {
	name
	region string
}

// NewTable takes the dearer of two SKUs that claim one region, so that a limit errs on the safe side.
func NewTable(list List, own map[config.Purchase]float64) Table {
	t := Table{perHour: map[place]float64{}, own: own}
	for _, sku := range list.SKUs {
		item, bought := itemOf(sku)
		if sku.PerGiB && strings.HasSuffix(string(item), " throughput") {
			sku.PerHour /= 1024 // it is counted in MiB/s
		}
		for i := 0; item != "" && sku.PerHour > 0 && i < len(sku.Regions); i++ {
			at := place{name{item, bought}, sku.Regions[i]}
			t.perHour[at] = max(t.perHour[at], sku.PerHour)
		}
	}
	return t
}

// Rate is what a VM costs for an hour in each state. The zero value is unknown.
type Rate struct {
	Known     bool  `json:"known,omitempty"`
	Running   Money `json:"running,omitempty"`
	Suspended Money `json:"suspended,omitempty"` // memory and disks
	Stopped   Money `json:"stopped,omitempty"`   // disks
	// Whole is set if only Running is known, as from the config.
	Whole bool `json:"whole,omitempty"`
}

// Rate returns an unknown one with an error, which says what is missing.
func (t Table) Rate(g Goods) (Rate, error) {
	var sums [running + 1]float64
	add := func(lines []line) error {
		for _, l := range lines {
			each := 0.0
			for i := 0; each == 0 && i < len(l.names); i++ {
				each = t.perHour[place{l.names[i], g.Region}]
			}
			if each == 0 {
				return fmt.Errorf("the catalog has no %s price for %q in %s", l.names[0].bought, l.names[0].item, g.Region)
			}
			for s := l.state; s <= running; s++ {
				sums[s] += each * l.amount
			}
		}
		return nil
	}
	disksErr := fmt.Errorf("the machine type %s or its template has not been read", g.MachineType)
	if g.CPUs > 0 {
		disksErr = add(g.diskLines())
	}
	err := disksErr
	if err == nil {
		err = add(g.machineLines())
	}
	rate := Rate{Known: true, Running: Dollars(sums[running]), Suspended: Dollars(sums[suspended]), Stopped: Dollars(sums[stopped])}
	switch own, isOwn := t.own[config.Purchase{MachineType: g.MachineType, Provisioning: g.Provisioning}]; {
	case isOwn && disksErr != nil:
		return Rate{Known: true, Running: Dollars(own), Whole: true}, nil
	case isOwn:
		return Rate{Known: true, Running: Dollars(own), Suspended: min(Dollars(own), rate.Suspended), Stopped: min(Dollars(own), rate.Stopped)}, nil
	case err != nil:
		return Rate{}, err
	}
	return rate, nil
}

// Line returns what [cost.prices] needs for the goods to have a price.
func (g Goods) Line() string {
	return fmt.Sprintf("%q = { %s = PRICE }", g.MachineType, g.Provisioning)
}
