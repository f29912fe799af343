package monitoring

import (
	"fmt"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
)

func TestPageDrawsTheCostOfEachDay(t *testing.T) {
	inBrowser(t, func(t *testing.T) {
		s := newSite(t, "[cost]\nmonthly_budget = 400000\n[nodeset.cpu]\ninstance_template = 'compute'\nmax_nodes = 40\n")
		now := ledger.At(time.Now())
		batch := &ledger.Batch{Head: ledger.Head{Sequence: 1, Began: ledger.DayOf(now, -40), Through: now}, Charges: map[ledger.Key]ledger.Amount{}}
		for day := range 40 {
			for i, nodeset := range []string{"gpu", "cpu", "<b>old", "d", "e", "f", "g"} {
				cost := price.Dollars(float64((1+day%5)*400) / float64(int(1)<<i))
				for use, part := range map[ledger.Use]price.Money{ledger.Jobs: 3, ledger.Idle: 1} {
					batch.Charges[ledger.Key{Period: ledger.DayOf(now, -day), Nodeset: nodeset, Use: use}] = ledger.Amount{Cost: cost * part / 4}
				}
			}
		}
		book := ledger.New(s.cfg.Daemon.StateDir)
		must(t, book.Commit(batch))
		book.Close()
		s.serve()
		s.await("the ledger to be read", func() bool { return s.status().Cost != nil })

		page := s.browse("cost", paused)
		page.wantInert()
		page.wantText("36000.00 USD", "<b>old", "others", "25%", "of at most 400000.00 USD", "estimates", fmt.Sprintf("%s, gpu: 400.00 USD", time.Now().Format("Jan 2")))
	})
}
