package page

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
	"github.com/slurm-gcpd/slurm-gcpd/internal/report"
)

const (
	chartDays = 30
	// The styles have this many colours, and the cheapest nodesets share the last.
	colours = 6
	others  = "others"
)

// spend is the chart of the last days. A bar's height is 100.
type spend struct {
	Summary, Unpriced, Caveat string
	Top, First, Last          string // the axes' labels
	Blocks                    []block
	Legend                    []entry
}

type block struct {
	Day, Colour int
	Y, Height   float64
	NoJob       bool
	Title       string
}

type entry struct {
	Name, Cost, NoJob string
	Colour            int
}

func chart(o control.Overview, now time.Time) *spend {
	if o.Cost == nil {
		return nil
	}
	year, month, today := now.Date()
	dayOf := func(i int) time.Time { return time.Date(year, month, today+1-chartDays+i, 0, 0, 0, 0, now.Location()) }
	days := slices.DeleteFunc(slices.Clone(o.Days), func(d control.DaySpend) bool { return d.Day.Before(dayOf(0)) || d.Cost <= 0 })
	names := ranked(days)
	var sums [chartDays + 1][colours]control.DaySpend // the last is of all days
	var totals [chartDays]float64
	for _, d := range days {
		i, colour := min(int(d.Day.Sub(dayOf(0)).Round(24*time.Hour)/(24*time.Hour)), chartDays-1), min(slices.Index(names, d.Nodeset), colours-1)
		for _, sum := range []*control.DaySpend{&sums[i][colour], &sums[chartDays][colour]} {
			sum.Cost, sum.NoJob = sum.Cost+d.Cost, sum.NoJob+d.NoJob
		}
		totals[i] += d.Cost
	}
	if len(names) > colours {
		names = append(names[:colours-1], others)
	}
	top := slices.Max(totals[:])
	s := &spend{Summary: report.Spending(*o.Cost), Unpriced: report.Unpriced(*o.Cost), Caveat: o.Cost.Caveat, Top: price.Text(top), First: dayOf(0).Format("Jan 2"), Last: now.Format("Jan 2")}
	for colour, name := range names {
		all := sums[chartDays][colour]
		s.Legend = append(s.Legend, entry{name, price.Text(all.Cost), report.Share(all.NoJob, all.Cost), colour})
	}
	for i := range chartDays {
		y := 100.0
		for colour, name := range names {
			sum := sums[i][colour]
			title := fmt.Sprintf("%s, %s: %s, %s without a job", dayOf(i).Format("Jan 2"), name, price.Text(sum.Cost), report.Share(sum.NoJob, sum.Cost))
			for part, cost := range []float64{sum.Cost - sum.NoJob, sum.NoJob} {
				if height := 100 * cost / top; cost > 0 {
					y -= height
					s.Blocks = append(s.Blocks, block{i, colour, y, height, part == 1, title})
				}
			}
		}
	}
	return s
}

// ranked returns the nodesets, the dearest first.
func ranked(days []control.DaySpend) []string {
	costs := map[string]float64{}
	for _, d := range days {
		costs[d.Nodeset] += d.Cost
	}
	return slices.SortedFunc(maps.Keys(costs), func(a, b string) int { return cmp.Or(cmp.Compare(costs[b], costs[a]), cmp.Compare(a, b)) })
}
