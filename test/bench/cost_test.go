//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// writeMonth fills a ledger hour by hour, as a daemon would. Every tenth job runs into a second hour.
func writeMonth(s *site, jobs int) {
	const hours = 30 * 24
	l := ledger.New(s.Path("daemon"))
	defer l.Close()
	first := ledger.HourOf(ledger.At(time.Now())) - hours*ledger.Hour
	for hour := range hours {
		at := first + ledger.Millis(hour)*ledger.Hour
		batch := &ledger.Batch{Head: ledger.Head{Sequence: uint64(hour + 1), Began: first, Through: at + ledger.Hour}, Charges: map[ledger.Key]ledger.Amount{}}
		for i := max(0, hour*jobs/hours-jobs/hours/10); i < (hour+1)*jobs/hours; i++ {
			id, by := slurm.JobID(i+1), slurm.Submitter{User: fmt.Sprint("user", i%500), Account: fmt.Sprint("account", i%50), Partition: "main", UID: uint32(i % 500)}
			batch.Charges[ledger.Key{Period: at, Nodeset: "cpu", Job: ledger.Job{ID: id, Ref: slurm.JobRef(id.String()), Submitter: by}}] =
				ledger.Amount{Cost: price.Money(i*7919%1000003) * 1009, Time: ledger.Millis(i * 31 % 3600000)}
		}
		s.check(l.Commit(batch))
	}
}

func TestMonthsReport(t *testing.T) {
	rounds(t, 1, func(t *testing.T) {
		s := newSite(t, setup{tables: nodeset("spare", probes), syncInterval: "15s", prepare: func(s *site) { writeMonth(s, 1_000_000) }})
		report := func(flags ...string) float64 {
			began := time.Now()
			s.check(s.program(append([]string{"cost", "--since=31d"}, flags...)...).Run())
			return time.Since(began).Seconds()
		}
		if csv, err := s.program("cost", "--since=31d", "--by=job", "--csv").Output(); err != nil || bytes.Count(csv, []byte("\n")) != 1_000_001 {
			t.Fatalf("the report has %d bytes: %v", len(csv), err)
		}
		for range 5 {
			s.record(reportByUser, report(), 0)
			s.record(reportByJob, report("--by=job"), 0)
			s.record(reportCSV, report("--by=job", "--csv"), 0)
			s.record(reportJSON, report("--by=job", "--json"), 0)
		}
		var worst time.Duration
		for i := range probes {
			var reporting sync.WaitGroup
			reporting.Go(func() { report("--by=job") })
			time.Sleep(time.Duration(i+1) * 50 * time.Millisecond)
			worst = max(worst, s.timeResume(i))
			reporting.Wait()
		}
		s.record(reportResume, worst.Seconds(), s.hookFloor().Seconds())
		s.record(reportMemory, s.memory("VmHWM"), 0)
	})
}
