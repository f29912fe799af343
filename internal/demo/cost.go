package demo

import (
	"context"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/report"
)

func (c *cluster) showCost(ctx context.Context) (err error) {
	var costs ledger.Report
	ended := time.Now()
	if err := c.await(ctx, "the last VM to be charged", func() bool {
		costs, err = c.Daemon.Cost(ctx, ledger.Query{Since: c.voice.began, By: ledger.ByPartition})
		status, _ := c.Daemon.Status(ctx) // without an answer it has no cost
		return err == nil && status.Cost != nil && status.Cost.PerHour == 0 && !costs.Until.Before(ended.Add(-time.Second))
	}); err != nil {
		return err
	}
	c.voice.text("  Google bills each VM for a minute at least, so jobs of one second leave most of it idle.")
	c.voice.quote("slurm-gcpd cost --by partition", report.Style{}.Cost(costs))
	return nil
}
