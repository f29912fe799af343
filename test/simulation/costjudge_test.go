package simulation

import (
	"fmt"
	"math"
	"net/http"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

// tolerance is how far the ledger may be from the cloud's own bill.
const tolerance = 0.001

func isOurs(c gcesim.Charge) bool {
	return c.Labels[instance.ClusterLabel] == "c" && c.Labels[strangerLabel] == ""
}

// purchase checks invariant 6 as a VM is made. It leaves out the VMs that the daemon could not know of.
func (j *judge) purchase(vm gcesim.VM) {
	limit := j.w.config().Cost.MaxPerHour
	if limit == 0 || vm.Reservation != "" {
		return
	}
	var unknown []uint64
	j.note(func() {
		for id := range j.planted {
			unknown = append(unknown, id)
		}
		unknown = append(unknown, j.twins...)
	})
	hourly := j.w.cloud.PerHour(func(c gcesim.Charge) bool { return isOurs(c) && !slices.Contains(unknown, c.ID) })
	var blind bool // to the VMs that lists do not show yet
	j.note(func() {
		blind = anyBetween(j.forgotAt, time.Now().Add(-fleet.ListCatchesUp), time.Now()) && j.w.setup.cloud.ListLag > 0
	})
	if hourly > limit+1e-6 && !blind {
		j.violated(6, fmt.Sprintf("with %s the VMs cost %.4f an hour, and the limit is %.4f", vm.Name, hourly, limit))
	}
}

func (w *world) costs(q ledger.Query) ledger.Report {
	w.t.Helper()
	report, err := w.daemon().ledger.Report(q)
	must(w.t, err)
	return report
}

// audit holds the ledger against the cloud's own bill, and returns both.
func (j *judge) audit() (report ledger.Report, bill float64) {
	w := j.w
	// A Spot VM's first minute may yet be free, and a delete is charged when it has ended. A repair or a rollout can begin either.
	for open, tries := true, 0; open && tries < 5; tries++ {
		since := time.Now()
		time.Sleep(2 * time.Minute)
		j.note(func() { open = j.lastBoot.After(since) })
		open = open || slices.ContainsFunc(w.cloud.Bill(since, time.Now()), func(c gcesim.Charge) bool { return !c.Doomed.IsZero() && c.Until.After(since) })
	}
	report = w.costs(ledger.Query{By: ledger.ByJob})
	j.mu.Lock()
	defer j.mu.Unlock()
	knowable, sum := 0.0, 0.0
	for _, c := range w.cloud.Bill(report.Began, report.Until) {
		if !isOurs(c) {
			continue
		}
		if bill += c.Dollars; !j.planted[c.ID] && !slices.Contains(j.twins, c.ID) {
			knowable += c.Dollars
		}
		j.auditVM(c, report.Began)
	}
	for _, row := range report.Rows {
		sum += row.Cost
	}
	switch {
	case math.Abs(sum-report.Total) > 1e-6, report.UnpricedVMHours > 0:
		w.t.Errorf("the ledger's rows add up to %f of %f, and %f hours have no price", sum, report.Total, report.UnpricedVMHours)
	case report.AtLeast > bill*(1+tolerance), report.AtMost < knowable*(1-tolerance) && !j.costsLost:
		w.t.Errorf("the ledger has %f, from %f to %f, and the bill is %f", report.Total, report.AtLeast, report.AtMost, bill)
	}
	return report, bill
}

// auditVM wants the figure itself, and not only its bounds, of a VM that ran until we deleted it under the daemon's eyes.
func (j *judge) auditVM(c gcesim.Charge, began time.Time) {
	lives, err := j.w.daemon().ledger.Ended(c.Name)
	must(j.w.t, err)
	i := slices.IndexFunc(lives, func(l ledger.Life) bool { return l.VM.ID == c.ID })
	if i < 0 || len(j.w.hosts) > 1 || lives[i].Created.Time().Before(began) || j.costsLost || j.planted[c.ID] {
		return
	}
	spent, slack := lives[i].Spent, c.Dollars*tolerance+lives[i].Kind.Rate.Stopped.For(time.Second).Dollars() // the cloud's clock is known to a second
	// Where a delete's end was missed, the disks are charged until it was noticed, and that is marked.
	missed := min(spent.Less, lives[i].Kind.Rate.Stopped.For(max(0, lives[i].Charged.Time().Sub(c.Until)))).Dollars()
	switch least, most := (spent.Cost - spent.Less).Dollars(), (spent.Cost + spent.More).Dollars(); {
	case least > c.Dollars+slack, most < c.Dollars-slack:
		j.w.t.Errorf("the ledger has %f to %f for %s, id %d, and the bill %f: %+v", least, most, c.Name, c.ID, c.Dollars, lives[i])
	case c.Deleted && (spent.More == 0 || lives[i].Started != 0 && j.sawDelete(c, lives[i].Charged.Time())) && math.Abs(spent.Cost.Dollars()-c.Dollars) > slack+missed:
		j.w.t.Errorf("the ledger has %f for %s, id %d, and the bill %f: %+v", spent.Cost.Dollars(), c.Name, c.ID, c.Dollars, lives[i])
	}
}

// sawDelete reports whether the daemon has learnt when a VM's delete began, could follow it to its end, and has lived to write that down.
// It can notice the end long after it, at closed.
func (j *judge) sawDelete(c gcesim.Charge, closed time.Time) bool {
	sent, written := c.Doomed.Add(-time.Second), c.Until.Add(max(0, closed.Sub(c.Until))+time.Minute)
	return j.accepted[strconv.FormatUint(c.ID, 10)] && !anyBetween(j.downAt, sent, written) && !anyBetween(j.refusedAt, sent, written)
}

// replied takes the cloud's reply to the daemon, which is nil if there was none.
func (j *judge) replied(r *http.Request, reply *http.Response) {
	j.note(func() {
		switch {
		case reply == nil, reply.StatusCode != http.StatusOK && reply.StatusCode != http.StatusNotFound:
			j.refusedAt = append(j.refusedAt, time.Now())
		case r.Method == http.MethodDelete && reply.StatusCode == http.StatusOK:
			j.accepted[path.Base(r.URL.Path)] = true
		}
	})
}
