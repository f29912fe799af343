package order

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/catalog"
	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
	"github.com/slurm-gcpd/slurm-gcpd/internal/upkeep"
)

// Call is an order that is recorded, with all that its calls to the cloud need.
type Call struct {
	*Order
	Creation gce.Creation
	Parts    []gce.Part
	// Needs are the placement policies that are to be made ready first, by name.
	Needs     map[string]upkeep.Policy
	Placement config.Placement
	// Payer is the job whose labels its VMs get, or 0.
	Payer slurm.JobID
}

// wave is what the orders of one turn share.
type wave struct {
	zones     jobZones
	policyUse func() map[string]int
	purse     Purse
}

// Purse is the money that one turn's orders may spend.
type Purse interface {
	Covers(r *catalog.Rung, nodes []*fleet.Node) (covered bool, why string)
	Spend(r *catalog.Rung, nodes []*fleet.Node)
}

// Place orders VMs for the nodes that are ready. The purse is nil without a spending limit.
func (b *Book) Place(isReady func(*fleet.Node) bool, purse Purse) (calls []Call) {
	groups := b.groups(isReady)
	if len(groups) == 0 {
		return nil
	}
	shared := wave{b.jobZones(), sync.OnceValue(func() map[string]int { return b.upkeep.PolicyUse(b.InPolicies()) }), purse}
	for i := 0; i < len(groups); i++ {
		nodes := make([]*fleet.Node, len(groups[i].Nodes))
		for k, name := range groups[i].Nodes {
			nodes[k] = b.fleet.Node(name)
		}
		if b.awaitsTransit(groups[i], nodes) {
			continue
		}
		r, smaller := b.route(groups[i], nodes, shared)
		if groups = slices.Insert(groups, i+1, smaller...); r != nil {
			calls = append(calls, b.place(groups[i], nodes, r, shared))
		}
	}
	return calls
}

func (b *Book) place(group placement.Group, nodes []*fleet.Node, to *route, shared wave) Call {
	set := nodes[0].Set
	rung := b.catalog.Ladder(set.Name)[to.Rung]
	o := &Order{nodes: nodes, otherModel: rung.OtherModel, Attempt: &store.Attempt{
		Order: gce.Order{
			RequestID: b.newID(), Project: set.Project, Region: set.Region, Zones: to.Zones, Names: group.Nodes,
			Together: group.Job != 0, Single: len(to.migs) == 0 && (len(set.StaticIPs) > 0 || rung.Spec.Blueprint.PerVM()), MIGs: to.migs,
		},
		Nodeset: set.Name, Job: group.Job, Rung: to.Rung, Kind: rung.Kind, Started: b.fleet.Now,
	}}
	call := Call{Order: o, Parts: partsOf(o, rung, b.policyNames(nodes, group.Job, to.Choice, shared.policyUse))}
	// The cloud may have received an interrupted order and show no sign of it yet.
	if before := b.repeatable(group.Unsent, set); before != nil && before.InParts == o.InParts && (o.InParts || slices.Equal(before.Names, o.Names)) {
		o.RequestID = before.RequestID
		b.transit.drop(o.Attempt)
	}
	if b.unsent[group.Unsent] != nil {
		delete(b.unsent, group.Unsent)
		b.unsaved[group.Unsent] = true
	}
	if o.Together && len(o.Zones) == 1 {
		shared.zones.add(set.Name, group.Job, o.Zones[0])
	}
	if b.add(o); shared.purse != nil {
		shared.purse.Spend(rung, nodes)
	}
	b.unsaved[o.RequestID] = true
	for _, n := range nodes {
		n.Order(o.RequestID)
	}
	b.fleet.Measure(fleet.OrderSize, float64(len(nodes)))
	b.fleet.Note(fleet.Note{Reason: fleet.Resume, Message: "creating VMs", Detail: describe(o, rung)}, nodes...)

	call.Creation = gce.Creation{Order: o.Order, Blueprint: rung.Spec.Blueprint, Labels: rung.Spec.Labels}
	if to.runFor != 0 {
		o.queue, call.Creation.Queue = &queue{runFor: to.runFor}, &gce.Queue{RunFor: to.runFor, MaxWait: set.Queueing.MaxWait}
	}
	if set.Placement != nil && set.Placement.Policy == "" {
		call.Needs, call.Placement = map[string]upkeep.Policy{}, *set.Placement
		for name := range o.Policies {
			call.Needs[name] = b.upkeep.NeedPolicy(set, name)
			o.trustedPolicy = o.trustedPolicy || call.Needs[name].Ready
		}
	}
	if jobs := nodes[0].Jobs(); set.JobLabels && len(jobs) == 1 {
		call.Payer = jobs[0]
	}
	return call
}

// repeatable returns an order that a crash interrupted, if the config still allows it.
func (b *Book) repeatable(id string, set *config.Nodeset) *store.Attempt {
	before, ladder := b.unsent[id], b.catalog.Ladder(set.Name)
	if before == nil || before.Project != set.Project || before.Rung >= len(ladder) ||
		slices.ContainsFunc(before.Zones, func(zone string) bool { return !slices.Contains(ladder[before.Rung].UsableZones(b.fleet.Now), zone) }) {
		return nil
	}
	return before
}

// partsOf splits an order into calls, and notes in its record what that needs.
func partsOf(o *Order, rung *catalog.Rung, policies []string) (parts []gce.Part) {
	for i, m := range o.MIGs {
		parts = append(parts, gce.Part{Names: m.Names, MIG: &o.MIGs[i], Labels: rung.Spec.LabelsOf(0)})
	}
	for i := 0; len(o.MIGs) == 0 && i < len(o.nodes); i++ {
		n := o.nodes[i]
		if last := len(parts) - 1; o.Single || last < 0 || parts[last].Policy != policies[i] || len(parts[last].Names) == gce.MaxBulk {
			part := gce.Part{Policy: policies[i], Labels: rung.Spec.LabelsOf(n.Index)}
			if addr, static := n.Set.Address(n.Index); static {
				part.Address = addr.String()
			}
			parts = append(parts, part)
		}
		parts[len(parts)-1].Names = append(parts[len(parts)-1].Names, n.Name)
		if policies[i] != "" {
			if o.Policies == nil {
				o.Policies = map[string]int{}
			}
			o.Policies[policies[i]]++
		}
	}
	o.InParts = !o.Whole(parts)
	return parts
}

func describe(o *Order, r *catalog.Rung) string {
	text := fmt.Sprintf("%s %s in %s", r.Provisioning(), r.Offer.MachineType, strings.Join(o.Zones, " or "))
	if r.Offer.Reservation != "" {
		text += ", from reservation " + r.Offer.Reservation
	}
	if o.Rung > 0 {
		text += fmt.Sprintf(" (fallback %d)", o.Rung)
	}
	if policies := slices.Sorted(maps.Keys(o.Policies)); len(policies) > 0 {
		text += ", placed by " + strings.Join(policies, ", ")
	}
	switch {
	case len(o.MIGs) > 1:
		return fmt.Sprintf("%s, instance group %s and %d more", text, o.MIGs[0].Name, len(o.MIGs)-1)
	case len(o.MIGs) == 1:
		return fmt.Sprintf("%s, instance group %s", text, o.MIGs[0].Name)
	case o.Single:
		return text // a line for all such nodes, not for each
	}
	return text + ", request " + o.RequestID
}

// MemberCall is Call for a VM of an [instances.*] table.
type MemberCall struct {
	Node     *fleet.Node
	Creation gce.Creation
	Part     gce.Part
	Started  time.Time
	Static   bool // its address is the config's
}

// PlaceMember orders such a VM. It has one zone and no fallback, so no ladder.
func (b *Book) PlaceMember(n *fleet.Node) MemberCall {
	group, spec, names := n.Group, b.catalog.Spec(n.Group.Name), []string{n.Name}
	n.OrderMember(n.MemberZone(b.catalog.ZonesOfGroup(group)), b.newID)
	member := n.Member()
	call := MemberCall{Node: n, Started: b.fleet.Now, Part: gce.Part{Names: names, Address: member.Address, Labels: spec.LabelsOf(n.Index)}, Creation: gce.Creation{
		Order: gce.Order{RequestID: member.RequestID, Project: group.Project, Region: group.Region, Zones: []string{member.Zone}, Names: names, Single: true}, Blueprint: spec.Blueprint,
	}}
	if addr, static := group.Address(n.Index); static {
		call.Part.Address, call.Static = addr.String(), true
	}
	n.Note(fleet.Missing, "creating VMs", spec.Blueprint.MachineType+" in "+member.Zone)
	return call
}
