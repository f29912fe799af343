package daemon

import (
	"context"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// A group's new VM gets this many syncs to boot before the next is replaced.
const memberBootSyncs = 4

func (d *Daemon) unsettledMembers(w *reconcile.World, group *config.Group) int {
	unsettled := 0
	for _, name := range group.Names {
		unsettled += oneIf[int](!d.nodes[name].Settled(w.Now, memberBootSyncs*d.cfg.Daemon.SyncInterval))
	}
	return unsettled
}

// keepPlace records where a group's VM is, for the one that takes its place.
func (d *Daemon) keepPlace(n *node, vm instance.VM, stale bool) {
	if n.Member == nil {
		n.Member = &store.Member{}
	}
	place := store.Member{Zone: vm.Zone, Address: vm.IP, Made: n.Member.Made}
	if n.Member.Doomed == vm.ID && !vm.Held && !vm.Protected && (stale || vm.Status != gce.Running) {
		place.Doomed = vm.ID
	}
	if *n.Member != place {
		*n.Member = place
		d.save(n)
	}
}

// createMember makes a VM of an [instances.*] table.
func (d *Daemon) createMember(n *node) {
	group, spec := n.Group, d.catalog.groupSpecs[n.Group.Name]
	zone := n.MemberZone(d.catalog.zonesOfGroup(group))
	if n.Member == nil {
		n.Member = &store.Member{}
	}
	// One that a crash left is sent again: the cloud may have it and show no sign yet.
	if n.Member.RequestID == "" || n.Member.Zone != zone {
		n.Member.RequestID = d.opts.NewID()
	}
	n.Member.Zone, n.CloudBusy, n.touched = zone, true, d.epoch
	d.save(n)

	member := gce.Part{Names: []string{n.Name}, Address: n.Member.Address, Labels: spec.LabelsOf(n.Index)}
	static, isStatic := group.Address(n.Index)
	if isStatic {
		member.Address = static.String()
	}
	order := gce.Order{RequestID: n.Member.RequestID, Project: group.Project, Region: group.Region, Zones: []string{zone}, Names: member.Names, Single: true}
	d.note(note{reason: reconcile.Missing, message: "creating VMs", detail: spec.Blueprint.MachineType + " in " + zone}, n)
	d.spawn(func(ctx context.Context) func() {
		sending, cancel := context.WithTimeout(ctx, searchTimeout)
		defer cancel()
		creation := gce.Creation{Order: order, Blueprint: spec.Blueprint, Withdrawn: sending}
		outcome := d.opts.Cloud.CreateParts(ctx, creation, []gce.Part{member}, nil)[order.Names[0]]
		return func() { d.memberCreated(n, outcome, isStatic) }
	})
}

func (d *Daemon) memberCreated(n *node, outcome gce.Outcome, isStatic bool) {
	n.CloudBusy, n.Confirmed, n.Member.RequestID = false, time.Time{}, ""
	d.touch(n)
	d.save(n)
	e := outcome.Err
	switch {
	case outcome.VM != nil:
		n.remember(d.read(*outcome.VM))
		n.Member.Made, n.LastError, n.Setbacks = time.Now(), nil, 0
		d.note(note{reason: reconcile.Missing, message: "VMs created", detail: outcome.VM.Zone}, n)
	case e == nil:
		n.setBack(nil)
	case !isStatic && n.Member.Address != "" && (e.Class == gce.AddressInUse || e.Class == gce.Invalid && strings.Contains(e.Message, n.Member.Address)):
		n.Member.Address = "" // its last ephemeral address was worth a try, and no more
	default:
		d.note(note{reason: reconcile.Reason(e.Class), message: "create failed, and will be tried again", detail: e.Error(), failure: true}, n)
		n.Unsure = n.Unsure || e.MayHaveApplied
		if n.setBack(e); reconcile.Lasting(e) {
			n.NotBefore = time.Now().Add(min(d.cfg.Daemon.Backoff<<min(n.Setbacks-1, 10), d.cfg.Daemon.MaxBackoff))
		}
	}
}

func (d *Daemon) groupStatus(w *reconcile.World, group *config.Group) control.GroupStatus {
	status := control.GroupStatus{Name: group.Name, ReservesIPs: group.ReserveIPs}
	for _, name := range group.Names {
		n := d.nodes[name]
		vm, exists := n.Current()
		_, stale := n.Stale(w)
		status.Missing += oneIf[int](!exists)
		status.Stopped += oneIf[int](exists && vm.Status.Halted())
		status.Running += oneIf[int](exists && !vm.Status.Halted())
		status.Stale += oneIf[int](stale)
	}
	return status
}

func (d *Daemon) groupProblems() []control.Problem {
	var list []control.Problem
	for _, group := range d.cfg.Groups {
		for _, name := range group.Names {
			if n := d.nodes[name]; len(n.VMs) == 0 && n.LastError != nil {
				list = append(list, control.Problem{
					Name: string(reconcile.Missing), Nodes: name, Detail: n.LastError.Error(),
					Advice: "it is tried again at " + n.NotBefore.Local().Format(time.TimeOnly) + ", or after a reload; no other VM of the group is replaced meanwhile",
				})
			}
		}
	}
	return list
}
