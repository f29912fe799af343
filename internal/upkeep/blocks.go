package upkeep

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/timelimit"
)

// A block keeps jobs off some nodes, and is a reservation in Slurm: DOWN or DRAIN would kill a job
// that has just been given the node. The name of a window holds its time, so one that moves is made anew.
const (
	restPrefix        = "slurm-gcpd-rest-"
	pausePrefix       = "slurm-gcpd-pause-"
	changingName      = "slurm-gcpd-changing"
	limitName         = "slurm-gcpd-limit"
	strandedName      = "slurm-gcpd-stranded"
	closedName        = "slurm-gcpd-closed"
	maintenancePrefix = "slurm-gcpd-maintenance-"
	expiryPrefix      = "slurm-gcpd-expiry-"
	windowStamp       = "20060102T150405Z"

	// A block without an end is renewed, so that it expires if the daemon dies.
	lease = 10 * time.Minute
	// A pause must hold while no daemon runs. Slurm takes no longer reservation than a year.
	pauseLease = 360 * 24 * time.Hour
	// usualWindow stands in for an end that was not announced.
	usualWindow = 4 * time.Hour
)

// isWindow matches the blocks that follow from VMs, and so are known only once those have been read.
func isWindow(name string) bool {
	return strings.HasPrefix(name, maintenancePrefix) || strings.HasPrefix(name, expiryPrefix) || name == closedName
}

// blocks gathers them by name.
type blocks struct {
	byName map[string]*slurm.Reservation
	leased time.Time
}

func (b blocks) add(name string, start, end time.Time, nodes ...*fleet.Node) {
	r := b.byName[name]
	if r == nil {
		r = &slurm.Reservation{Name: name, Start: start}
		b.byName[name] = r
	}
	if end.After(r.End) {
		r.End = end
	}
	for _, n := range nodes {
		if n.LastView().Known {
			r.Nodes = append(r.Nodes, n.Name)
		}
	}
}

// addWindow covers a node's whole slice.
func (b blocks) addWindow(name string, start, end time.Time, n *fleet.Node) {
	if r, hosts := b.byName[name], n.Hosts(); r == nil || len(r.Nodes) == 0 || r.Nodes[len(r.Nodes)-1] != hosts[len(hosts)-1].Name {
		b.add(name, start, b.leased, hosts...)
	}
	b.add(name, start, end)
}

func (b blocks) addExpiry(ends time.Time, margin time.Duration, n *fleet.Node) {
	start := ends.Add(-margin).Truncate(time.Minute)
	b.addWindow(expiryPrefix+start.Format(windowStamp), start, ends.Add(lease), n)
}

// Blocks returns every reason for keeping jobs off a node, in the order of their names.
func (u *Upkeep) Blocks() (list []slurm.Reservation) {
	f := u.fleet
	b := blocks{byName: map[string]*slurm.Reservation{}, leased: f.Now.Truncate(lease / 2).Add(lease)}
	announced := map[announcement]bool{}
	for _, set := range f.Config.Nodesets {
		u.addRests(b, set)
		if f.Mode != fleet.Watching { // the Toolkit makes its own
			u.addWindows(b, set, announced)
		}
	}
	u.addBars(b)
	u.reservations.announced = announced
	for _, name := range slices.Sorted(maps.Keys(b.byName)) {
		if r := b.byName[name]; len(r.Nodes) > 0 {
			hostlist.Sort(r.Nodes)
			r.Nodes = slices.Compact(r.Nodes)
			list = append(list, *r)
		}
	}
	u.blocks = list
	return list
}

// addRests covers the nodes that are off or about to be, so that one which has just
// failed is covered by the time it returns to the pool.
func (u *Upkeep) addRests(b blocks, set *config.Nodeset) {
	f, name := u.fleet, restPrefix+set.Name
	health := f.Nodeset(set.Name).Health
	until := health.Until
	if health.Breaker || u.catalog.Ladder(set.Name).Dormant(f.Now) {
		until = b.leased
	}
	soon := f.Now.Add(time.Second)
	resting := !until.Before(soon)
	for _, n := range f.In(set) {
		if n.Seen().Stranded { // a job that was given it would wait until the one that runs has ended
			b.add(strandedName, time.Time{}, b.leased, n)
		}
		if benched := n.History().BenchedUntil; !resting && !benched.Before(soon) && !n.HasBoot() {
			b.add(name, time.Time{}, benched, n)
		} else if resting && (n.HasRequest() || n.HasFailure() || !n.HasBoot() && !n.LastView().Up() || n.LastView().Base == slurm.Down) {
			b.add(name, time.Time{}, until, n)
		}
	}
}

// addBars covers the nodes that are paused or capped, and those whose definition is changing.
func (u *Upkeep) addBars(b blocks) {
	f := u.fleet
	pauseEnd := f.Now.Truncate(24 * time.Hour).Add(pauseLease)
	for _, n := range f.All() {
		if n.Paused() {
			b.add(pausePrefix+n.Set.Name, time.Time{}, pauseEnd, n)
		}
		if n.Capped() {
			b.add(limitName, time.Time{}, b.leased, n)
		}
		if n.Changing() || n.Set != nil && u.catalog.Ladder(n.Set.Name)[0].Capacity.TooSmallFor(n, f.Slurm) {
			b.add(changingName, time.Time{}, b.leased, n)
		}
	}
}

type announcement struct{ block, node string }

// addWindows covers the times in which nodes can run no job, so that Slurm starts none that would run into one.
func (u *Upkeep) addWindows(b blocks, set *config.Nodeset, announced map[announcement]bool) {
	lastEnd := u.catalog.Ladder(set.Name).LastEnd(u.fleet.Now)
	for _, n := range u.fleet.In(set) {
		if !lastEnd.IsZero() {
			// The first holds while a node passes from one to the other.
			if b.addExpiry(lastEnd, timelimit.ExpiryMargin, n); !n.HasBoot() || n.HasRequest() {
				b.addExpiry(lastEnd, timelimit.ClosingMargin, n)
			}
		}
		if n.Closed() || n.HasWork() {
			b.addWindow(closedName, time.Time{}, b.leased, n)
		}
		if vms := n.VMs(); len(vms) == 0 || len(vms) == 1 && vms[0].Outlook == nil || n.HasRequest() {
			continue
		}
		if ends, _ := n.Ends(); !ends.IsZero() {
			b.addExpiry(ends, timelimit.ExpiryMargin, n)
		}
		if vm, _ := n.Primary(); vm.Outlook != nil && vm.Outlook.Maintenance != nil && set.Maintenance != config.Ignore {
			name, start, end := maintenanceWindow(vm.Outlook.Maintenance)
			b.addWindow(name, start, end, n)
			if announced[announcement{name, n.Name}] = true; !u.reservations.announced[announcement{name, n.Name}] {
				n.Note(fleet.Maintenance, "host maintenance is announced", "Slurm reservation "+name)
			}
		}
	}
}

func maintenanceWindow(m *gce.Maintenance) (name string, start, end time.Time) {
	if m.Ongoing {
		return maintenancePrefix + "ongoing", start, end
	}
	if start, end = m.Start, m.End; !end.After(start) {
		end = start.Add(usualWindow)
	}
	start, end = start.Add(-timelimit.ExpiryMargin), end.Add(timelimit.ClockError)
	return fmt.Sprintf("%s%s-%dm", maintenancePrefix, start.Format(windowStamp), int(end.Sub(start).Minutes())), start, end
}
