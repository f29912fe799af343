package check

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
)

// checkPrices leaves what cannot be read of Compute Engine to the other checks.
func checkPrices(ctx context.Context, cfg *config.Config, cloud *gce.Client) (f findings) {
	var regions []ownership.Region
	for _, c := range tableChecks(cfg) {
		regions = append(regions, ownership.Region{Project: c.Project, Name: c.Region})
	}
	bounded, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	read := catalog.Load(bounded, cfg, regions, cloud)
	if read.Err() != nil {
		return nil
	}
	read.LoadPrices(ctx, cloud)
	report, consequence := f.warn, "its hours are reported as unpriced"
	if cfg.Cost.Limited() {
		report, consequence = f.fail, "with a limit in [cost] it is not bought"
	}
	outlay := read.Outlay(time.Now())
	unpriced := slices.DeleteFunc(outlay.Unpriced, func(u catalog.Unpriced) bool { return u.CPUs == 0 })
	var lines []string
	for _, u := range unpriced {
		lines = append(lines, u.Line())
	}
	if _, err := read.Prices(); err != nil && len(unpriced) > 0 {
		report("prices", fmt.Sprintf("%v; a VM has no price meanwhile, and %s", err, consequence),
			`run "gcloud services enable cloudbilling.googleapis.com" in the credentials' project, and give this VM the scope cloud-platform; or add to [cost.prices]: `+strings.Join(slices.Compact(lines), ", "))
		return f
	}
	for i, u := range unpriced {
		if !slices.ContainsFunc(unpriced[:i], func(other catalog.Unpriced) bool { return other.Table == u.Table && other.Line() == u.Line() }) {
			report(u.Table, fmt.Sprintf("a %s %s has no price, so %s: %v", u.Provisioning, u.MachineType, consequence, u.Why), "add its price for an hour to [cost.prices]: "+u.Line())
		}
	}
	return append(f, checkLimit(cfg, read, outlay)...)
}

func checkLimit(cfg *config.Config, read *catalog.Catalog, outlay catalog.Outlay) (f findings) {
	const hoursInAMonth = 28 * 24
	hourly, monthly := price.Dollars(cfg.Cost.MaxPerHour), price.Dollars(cfg.Cost.MonthlyBudget)
	if monthly > 0 && outlay.Standing > monthly/hoursInAMonth {
		f.warn("monthly_budget", fmt.Sprintf("is spent with no job at all: login VMs, min_nodes, spares and reservations cost %s an hour", outlay.Standing), "raise it, or keep fewer VMs on")
	}
	if hourly > 0 && outlay.Standing > hourly {
		f.warn("max_per_hour", fmt.Sprintf("is less than the %s that login VMs, min_nodes, spares and reservations cost, so some are not bought", outlay.Standing), "raise it, or keep fewer VMs on")
		return f
	}
	for _, set := range cfg.Nodesets {
		affordable := func(r *catalog.Rung) bool {
			return r.Offer.Reservation != "" || price.Money(max(1, set.SliceSize))*r.Adds() <= hourly-outlay.Fixed
		}
		if hourly > 0 && !slices.ContainsFunc(read.Ladder(set.Name), affordable) {
			f.warn("nodeset "+set.Name, fmt.Sprintf("can run no job: a VM costs %s an hour, and max_per_hour leaves %s", read.Ladder(set.Name)[0].Adds(), hourly-outlay.Fixed), "raise max_per_hour")
		}
	}
	return f
}

// jobAge warns if Slurm forgets an ended job before a sync has read it.
func (v *slurmView) jobAge(cfg *config.Config) {
	if v.MinJobAge > 0 && v.MinJobAge < 2*cfg.Daemon.SyncInterval {
		v.warn("MinJobAge", fmt.Sprintf("is %s, so short jobs may be gone before they are charged, and their cost is reported as unseen", v.MinJobAge),
			fmt.Sprintf("set MinJobAge to %.0f or more", 2*cfg.Daemon.SyncInterval.Seconds()))
	}
}
