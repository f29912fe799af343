package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const (
	restPrefix   = "slurm-gcpd-rest-"
	strandedName = "slurm-gcpd-stranded"
	// A breaker has no end, nor does a reservation say when its window opens, but our reservation must expire if the daemon dies.
	breakerLease = 10 * time.Minute
)

// rests keeps Slurm's reservations in step with the nodesets that rest. DOWN or
// DRAIN would kill a job that has just been given the node.
type rests struct {
	outdated bool
	running  bool
	mayExist bool // Slurm may have a reservation of ours
}

func (d *Daemon) setHealth(nodeset string, health store.Health) {
	before, now := d.health[nodeset], time.Now()
	if reflect.DeepEqual(before, health) {
		return
	}
	d.health[nodeset], d.journal.health[nodeset] = health, true
	if reflect.ValueOf(health).IsZero() {
		delete(d.health, nodeset)
	}
	d.rests.outdated = true
	switch was, is := reconcile.Resting(before, now), reconcile.Resting(health, now); {
	case health.Breaker && !before.Breaker:
		d.note(note{reason: health.Cause, message: "breaker opened", detail: "nodeset " + nodeset, failure: true})
		d.metrics.trips.WithLabelValues(nodeset).Inc()
	case is && !was:
		d.note(note{reason: health.Cause, message: "nodeset rests", detail: fmt.Sprintf("%s, for %s", nodeset, health.Until.Sub(now).Round(time.Second)), failure: true})
		d.metrics.rests.WithLabelValues(nodeset).Inc()
	case was && !is:
		d.note(note{reason: before.Cause, message: "nodeset is back in use", detail: nodeset})
	}
}

func (d *Daemon) strike(n *node) {
	if d.strikesAgain(n) {
		return
	}
	d.setHealth(n.nodeset(), reconcile.AfterStrike(d.health[n.nodeset()], d.cfg.Daemon, time.Now(), n.Failure))
}

// trials powers up one node of each nodeset whose breaker is due for one. A job
// could not do that for us: it would be the one to suffer.
func (d *Daemon) trials(w *reconcile.World) []task {
	var tasks []task
	for _, set := range d.cfg.Nodesets {
		health := d.health[set.Name]
		if !health.Breaker || w.Now.Before(health.Until) {
			continue
		}
		i := slices.IndexFunc(set.Nodes, func(name string) bool { return d.nodes[name].Available() })
		if i < 0 {
			continue
		}
		n := d.nodes[set.Nodes[i]]
		d.setHealth(set.Name, reconcile.AfterTrial(health, d.cfg.Daemon, w.Now, n.ResumeTimeout))
		tasks = append(tasks, task{n, reconcile.Action{Verb: reconcile.Update, Reason: reconcile.Trial, Steps: []slurm.Transition{slurm.SetPowerUp}}})
	}
	return tasks
}

func (d *Daemon) steerRests() {
	r := &d.rests
	if !r.outdated || r.running {
		return
	}
	r.outdated = false
	wanted := d.wantedReservations(time.Now())
	if !d.masters.other { // the Toolkit makes its own
		wanted = append(wanted, d.wantedWindows(time.Now())...)
	}
	if len(wanted) == 0 && !r.mayExist {
		return
	}
	r.running = true
	judgesWindows := !d.masters.other && d.windowsKnown()
	d.spawn(func(ctx context.Context) func() {
		spared, err := steerReservations(ctx, d.opts.Slurm, wanted, judgesWindows)
		return func() {
			r.running, r.mayExist = false, len(wanted) > 0 || spared || err != nil
			d.noteClosed(wanted, err)
			if err != nil && len(wanted) > 0 {
				d.raise(problemReservation, err.Error())
			} else {
				d.resolve(problemReservation)
			}
		}
	})
}

// wantedReservations covers the nodes that are off or about to be, so that a
// node that has just failed is covered by the time it returns to the pool.
func (d *Daemon) wantedReservations(now time.Time) []slurm.Reservation {
	var wanted []slurm.Reservation
	stranded := slurm.Reservation{Name: strandedName, End: now.Truncate(breakerLease / 2).Add(breakerLease)}
	for _, set := range d.cfg.Nodesets {
		health := d.health[set.Name]
		r := slurm.Reservation{Name: restPrefix + set.Name, End: health.Until}
		if health.Breaker || d.catalog.dormant(set, now) {
			r.End = now.Truncate(breakerLease / 2).Add(breakerLease)
		}
		resting := r.End.Sub(now) >= tick
		for _, name := range set.Nodes {
			n := d.nodes[name]
			if n.Stranded { // a job that was given it would wait until the one that runs has ended
				stranded.Nodes = append(stranded.Nodes, name)
			}
			if !resting {
				if n.benched.Sub(now) >= tick && n.Boot == nil {
					r.Nodes, r.End = append(r.Nodes, name), slices.MaxFunc([]time.Time{r.End, n.benched}, time.Time.Compare)
				}
			} else if n.lastSeen.known && (n.Request != nil || n.Failure != nil || n.Boot == nil && !n.lastSeen.view().Up() || n.lastSeen.base == slurm.Down) {
				r.Nodes = append(r.Nodes, name)
			}
		}
		if len(r.Nodes) > 0 {
			wanted = append(wanted, r)
		}
	}
	if len(stranded.Nodes) > 0 {
		wanted = append(wanted, stranded)
	}
	return wanted
}

// steerReservations reports whether it has left windows as they are, for want of
// knowing whether they are needed.
func steerReservations(ctx context.Context, client *slurm.Client, wanted []slurm.Reservation, judgesWindows bool) (spared bool, err error) {
	listed, err := client.Reservations(ctx)
	if err != nil {
		return false, err
	}
	existing := make(map[string]slurm.Reservation, len(listed))
	for _, r := range listed {
		existing[r.Name] = r
	}
	var faults []error
	for _, r := range wanted {
		old, exists := existing[r.Name]
		if isWindow(r.Name) && !judgesWindows {
			r.Nodes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Nodes, old.Nodes))))
		}
		switch {
		case !exists:
			faults = append(faults, client.CreateReservation(ctx, r))
		case !old.End.After(time.Now()):
			// Slurm lists an expired reservation for a while, and will not extend it.
			faults = append(faults, client.DeleteReservation(ctx, r.Name), client.CreateReservation(ctx, r))
		case old.End.Sub(r.End).Abs() > 3*time.Second || hostlist.Sorted(old.Nodes) != hostlist.Sorted(r.Nodes):
			faults = append(faults, client.UpdateReservation(ctx, r))
		}
		delete(existing, r.Name)
	}
	// These go last, so that a window that has moved leaves no gap.
	for _, name := range slices.Sorted(maps.Keys(existing)) {
		if strings.HasPrefix(name, restPrefix) || name == strandedName || isWindow(name) && judgesWindows {
			faults = append(faults, client.DeleteReservation(ctx, name))
		} else {
			spared = spared || isWindow(name)
		}
	}
	return spared, errors.Join(faults...)
}
