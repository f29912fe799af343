package fleet

import (
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// InGroup reports whether the name belongs, or once belonged, to an
// [instances.*] table. Such a VM is no Slurm node, and Slurm has no say in it.
func (n *Node) InGroup() bool {
	return n.Set == nil && (n.Group != nil || n.record.Member != nil || n.Has(func(vm VM) bool { return vm.Group != "" }))
}

// Member returns where such a VM is, or was.
func (n *Node) Member() store.Member { return valueOf(n.record.Member) }

// MemberZone returns where a group's VM is created: where the config says, else
// where it was, else round-robin. The region's zones can change; a VM stays.
func (n *Node) MemberZone(regionZones []string) string {
	switch {
	case n.Group.Zone != "":
		return n.Group.Zone
	case slices.Contains(regionZones, n.Member().Zone):
		return n.Member().Zone
	}
	usual := gce.UsualZones(regionZones)
	return usual[n.Index%len(usual)]
}

// KeepPlace records where a group's VM is, for the one that takes its place.
func (n *Node) KeepPlace(vm VM, stale bool) {
	before := n.Member()
	place := store.Member{Zone: vm.Zone, Address: vm.IP, Made: before.Made}
	if before.Doomed == vm.ID && !vm.Held && !vm.Protected && (stale || vm.Status != gce.Running) {
		place.Doomed = vm.ID
	}
	if place != before {
		mark(n, &n.record.Member, &place)
	}
}

// OrderMember is Order for a group's VM. An order that a crash has left is sent again: the
// cloud may have it, and show no sign yet.
func (n *Node) OrderMember(zone string, newID func() string) {
	member := n.Member()
	if member.RequestID == "" || member.Zone != zone {
		member.RequestID = newID()
	}
	member.Zone = zone
	mark(n, &n.record.Member, &member)
	n.Begin(Create)
}

// EndMemberCreate takes its outcome.
func (n *Node) EndMemberCreate(outcome gce.Outcome, hasStaticIP bool) {
	n.End()
	n.save()
	member, cfg := n.record.Member, n.fleet.Config.Daemon
	member.RequestID = ""
	switch e := outcome.Err; {
	case outcome.VM != nil:
		n.Found(*outcome.VM)
		member.Made, n.calls.LastError, n.calls.Retries[Create] = n.fleet.Now, nil, 0
		n.Note(Missing, "VMs created", outcome.VM.Zone)
	case e == nil:
		n.SetBack(Create, nil)
	case !hasStaticIP && member.Address != "" && (e.Class == gce.AddressInUse || e.Class == gce.Invalid && strings.Contains(e.Message, member.Address)):
		member.Address = "" // its last ephemeral address was worth a try, and no more
	default:
		n.Warn(Reason(e.Class), "create failed, and will be tried again", e.Error())
		n.evidence.MayHaveVM = n.evidence.MayHaveVM || e.MayHaveApplied
		if n.SetBack(Create, e); e.Lasting() {
			n.calls.NotBefore = n.fleet.Now.Add(min(cfg.Backoff<<min(n.calls.Retries[Create]-1, 10), cfg.MaxBackoff))
		}
	}
}
