package daemon

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// A reservation's name holds its window, so one that moves is made anew.
const (
	maintenancePrefix = "slurm-gcpd-maintenance-"
	expiryPrefix      = "slurm-gcpd-expiry-"
	closedName        = "slurm-gcpd-closed"
	windowStamp       = "20060102T150405Z"

	// usualWindow stands in for an end that was not announced.
	usualWindow = 4 * time.Hour
)

func isWindow(name string) bool {
	return strings.HasPrefix(name, maintenancePrefix) || strings.HasPrefix(name, expiryPrefix) || name == closedName
}

// windows are the times in which nodes can run no job. Slurm is told of them as
// reservations, so that it starts no job that would run into one.
type windows struct {
	// watched are the few nodes that have a window or a VM of a MIG.
	watched   map[*node]bool
	announced map[string]bool // the maintenance that has been noted, by reservation
	closed    map[string]bool // the nodes that Slurm is known to keep from new jobs
}

func (w *windows) watch(n *node) {
	if w.watched == nil {
		w.watched = map[*node]bool{}
	}
	w.watched[n] = true
}

// nodes returns the watched nodes in order, and lets go of those that no longer need it.
func (w *windows) nodes() []*node {
	maps.DeleteFunc(w.watched, func(n *node, _ bool) bool {
		return !n.Closed && n.Work == nil && !slices.ContainsFunc(n.VMs, func(vm reconcile.VM) bool { return vm.MIG != "" || vm.Outlook != nil })
	})
	return slices.SortedFunc(maps.Keys(w.watched), byRank)
}

// remember gives a node a VM that was read.
func (d *Daemon) remember(n *node, vm instance.VM) {
	if vm.Outlook != nil {
		vm.Outlook.ReservationEnds = d.catalog.reservationEnd(vm)
		if *vm.Outlook == (gce.Outlook{Reservation: vm.Outlook.Reservation}) && d.reservationsKnown() {
			vm.Outlook = nil // its reservation has no end
		}
	}
	n.remember(vm)
	if !vm.Ours || vm.MIG == "" && vm.Outlook == nil {
		return
	}
	d.windows.watch(n)
	d.rests.outdated = d.rests.outdated || vm.Outlook != nil
	// One of a nodeset that the config lacks is ours to delete only through its VMs.
	if vm.MIG != "" && (n.Set != nil || n.Boot != nil) {
		d.migs.add(gce.MIG{Name: vm.MIG, Project: vm.Project, Zone: vm.Zone, Cluster: d.cfg.Cluster, Nodeset: vm.Nodeset})
	}
}

// noteReservationEnds is for a reservation that was read later than its VMs.
func (d *Daemon) noteReservationEnds() {
	for n := range d.windows.watched {
		for _, vm := range n.VMs {
			if vm.Outlook != nil {
				vm.Outlook.ReservationEnds = d.catalog.reservationEnd(vm.VM)
			}
		}
	}
}

// windowsKnown reports whether a reservation that is not wanted is known not to be.
func (d *Daemon) windowsKnown() bool {
	return d.syncs.hasListed && d.syncs.settings != nil && d.reservationsKnown() && !slices.ContainsFunc(d.roster, func(n *node) bool {
		return n.Boot != nil && slices.ContainsFunc(n.VMs, reconcile.VM.Unread)
	})
}

func (d *Daemon) wantedWindows(now time.Time) []slurm.Reservation {
	// One that is open lasts as long as its cause, but must expire if the daemon dies.
	lease := now.Truncate(breakerLease / 2).Add(breakerLease)
	wanted, covered := map[string]*slurm.Reservation{}, map[[2]string]bool{}
	reserve := func(n *node, name string, start, end time.Time) {
		if wanted[name] == nil {
			wanted[name] = &slurm.Reservation{Name: name, Start: start, End: lease}
		}
		if end.After(wanted[name].End) {
			wanted[name].End = end
		}
		hosts := n.Set.SliceOf(n.Index)
		if key := [2]string{name, hosts[0]}; !covered[key] {
			covered[key] = true
			wanted[name].Nodes = append(wanted[name].Nodes, slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return !d.nodes[host].lastSeen.known })...)
		}
	}
	expire := func(n *node, ends time.Time, margin time.Duration) {
		start := ends.Add(-margin).Truncate(time.Minute)
		reserve(n, expiryPrefix+start.Format(windowStamp), start, ends.Add(breakerLease))
	}
	for _, set := range d.cfg.Nodesets {
		if ends := d.catalog.lastEnd(set, now); !ends.IsZero() {
			for _, n := range d.nodesIn(set) {
				// The first holds while a node passes from one to the other.
				if expire(n, ends, reconcile.ExpiryMargin); n.Boot == nil || n.Request != nil {
					expire(n, ends, reconcile.ClosingMargin)
				}
			}
		}
	}
	d.noteReservationEnds()
	announced := map[string]bool{}
	for _, n := range d.windows.nodes() {
		if n.Set == nil {
			continue
		}
		if n.Closed || n.Work != nil {
			reserve(n, closedName, time.Time{}, lease)
		}
		vm, _ := n.Primary()
		if vm.Outlook == nil || n.Request != nil {
			continue
		}
		if ends := n.Ends(); !ends.IsZero() {
			expire(n, ends, reconcile.ExpiryMargin)
		}
		if m := vm.Outlook.Maintenance; m != nil && n.Set.Maintenance != config.Ignore {
			name, start, end := maintenanceWindow(m)
			reserve(n, name, start, end)
			if announced[name+n.Name] = true; !d.windows.announced[name+n.Name] {
				d.note(note{reason: reconcile.Maintenance, message: "host maintenance is announced", detail: "Slurm reservation " + name}, n)
			}
		}
	}
	d.windows.announced = announced
	var list []slurm.Reservation
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if r := wanted[name]; len(r.Nodes) > 0 {
			hostlist.Sort(r.Nodes)
			list = append(list, *r)
		}
	}
	return list
}

// noteClosed takes the outcome of steering the reservations. Host work that has
// waited for it goes by a later read of Slurm.
func (d *Daemon) noteClosed(wanted []slurm.Reservation, err error) {
	before := d.windows.closed
	d.windows.closed = nil
	i := slices.IndexFunc(wanted, func(r slurm.Reservation) bool { return r.Name == closedName })
	if i < 0 || err != nil {
		return
	}
	d.windows.closed = map[string]bool{}
	for _, name := range wanted[i].Nodes {
		d.windows.closed[name] = true
		if n := d.nodes[name]; !before[name] && n != nil && n.Work != nil && n.sliced() {
			d.touch(n)
			d.askSlurm(n)
		}
	}
}

// windowSteps says what is ahead of the node's VM.
func (n *node) windowSteps() (steps []control.Step) {
	vm, _ := n.Primary()
	if vm.Outlook == nil || n.Request != nil {
		return nil
	}
	if m := vm.Outlook.Maintenance; m != nil && !m.Ongoing {
		steps = append(steps, control.Step{What: "the window for its host's maintenance opens", At: m.Start})
	}
	if ends := vm.Outlook.Ends; !ends.IsZero() {
		steps = append(steps, control.Step{What: "the run duration of its VM ends; Slurm starts no job that would outlast it", At: ends})
	}
	if ends := vm.Outlook.ReservationEnds; !ends.IsZero() {
		steps = append(steps, control.Step{What: "its reservation ends, and its VM with it; Slurm starts no job that would outlast that", At: ends})
	}
	return steps
}

func maintenanceWindow(m *gce.Maintenance) (name string, start, end time.Time) {
	if m.Ongoing {
		return maintenancePrefix + "ongoing", start, end
	}
	if start, end = m.Start, m.End; !end.After(start) {
		end = start.Add(usualWindow)
	}
	start, end = start.Add(-reconcile.ExpiryMargin), end.Add(reconcile.ClockError)
	return fmt.Sprintf("%s%s-%dm", maintenancePrefix, start.Format(windowStamp), int(end.Sub(start).Minutes())), start, end
}
