package daemon

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/reconcile"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const (
	sweepInterval = 2 * time.Minute
	policyTimeout = 2 * time.Minute
)

// policies are the placement policies that we have made, or found with our mark.
type policies struct {
	known       map[string]*policy // by name, which is unique to the cluster
	outdated    bool               // one may have lost its last user
	nextSweep   time.Time
	sweeping    bool
	swept       bool
	lastDeleted time.Time
}

type policy struct {
	gce.Policy
	made      bool          // it is known to have existed
	ready     bool          // a create has lately used it
	deleting  chan struct{} // closed when the delete ends; nil if there is none
	notBefore time.Time     // no delete until then
}

func isPolicyQuota(e *gce.Error) bool {
	return e.Quota != nil && (e.Quota.Metric == "AFFINITY_GROUPS" || e.Quota.Metric == "RESOURCE_POLICIES")
}

// policyUse counts the VMs that each policy has, or is about to get.
func (d *Daemon) policyUse() map[string]int {
	use := map[string]int{}
	for _, n := range d.roster {
		for _, vm := range n.VMs {
			if vm.Policy != "" {
				use[vm.Policy]++
			}
		}
	}
	for _, a := range d.attempts {
		for name, count := range a.Policies {
			use[name] += count
		}
	}
	return use
}

// policyNames returns each node's policy, or none. A job's are filled in turn;
// a nodeset's follow from the index, so that separate resumes cannot overfill one.
func (d *Daemon) policyNames(nodes []*node, job slurm.JobID, choice placement.Choice, use func() map[string]int) []string {
	set := nodes[0].Set
	r := d.catalog.ladders[set.Name][choice.Rung]
	names := make([]string, len(nodes))
	if r.placement == nil || r.placement.PerJob() && job == 0 {
		return names
	}
	size := placement.PolicySize(*r.placement, r.offer.MachineType)
	if !r.placement.PerJob() {
		job = 0
	}
	part, name := -1, ""
	nameOf := func(p int) string {
		if p != part {
			nameUnder := func(cluster string, id gce.Identity) string {
				// With the identity in it, a namesake cluster's policy cannot take the name.
				place := placement.Place(choice.Zones[0], choice.Rung, r.offer) + id.Stamp("")
				return placement.PolicyName(cluster, set.Name, job, p, place, *r.placement)
			}
			if part, name = p, nameUnder(d.cfg.Cluster, d.ledger.Identity()); job == 0 {
				name = cmp.Or(d.neighboursPolicy(set, p, size, nameUnder), name)
			}
			if job == 0 && choice.Rung == 0 {
				name = cmp.Or(d.adoptedPolicy(set, p, size, choice.Zones[0]), name)
			}
		}
		return name
	}
	for i, n := range nodes {
		if job == 0 {
			names[i] = nameOf(n.Index / size)
			continue
		}
		for use()[nameOf(max(part, 0))] >= size {
			nameOf(part + 1)
		}
		names[i] = name
		use()[name]++
	}
	return names
}

// neighboursPolicy returns the policy that a part of a nodeset is already in, if
// only an earlier name or identity of the cluster sets it apart from the wanted one.
func (d *Daemon) neighboursPolicy(set *config.Nodeset, part, size int, nameUnder func(cluster string, id gce.Identity) string) string {
	compared := map[*policy]bool{nil: true}
	for _, name := range set.Nodes[part*size : min((part+1)*size, len(set.Nodes))] {
		vm, _ := d.nodes[name].Primary()
		p := d.policies.known[vm.Policy]
		if !compared[p] && p.Name == nameUnder(p.Cluster, p.Identity) {
			return p.Name
		}
		compared[p] = true
	}
	return ""
}

// awaitsPolicies reports whether a create now could miss its neighbours' policy.
func (d *Daemon) awaitsPolicies(set *config.Nodeset) bool {
	return !d.policies.swept && set.Placement != nil && !set.Placement.PerJob() && time.Since(d.listening) < 2*zoneSilence && d.anyRunning()
}

// neighboursZone returns the zone of the VMs that would share a node's nodeset policy.
func (d *Daemon) neighboursZone(n *node) string {
	r := d.catalog.ladders[n.Set.Name][0]
	if r.placement == nil || r.placement.PerJob() {
		return ""
	}
	size := placement.PolicySize(*r.placement, r.offer.MachineType)
	first := n.Index / size * size
	for _, name := range n.Set.Nodes[first:min(first+size, len(n.Set.Nodes))] {
		if other := d.nodes[name]; other.Request == nil && other.Boot != nil {
			return other.Boot.VM.Zone
		}
	}
	return ""
}

// preparePolicies returns what a create's task calls to make one of its policies ready.
func (d *Daemon) preparePolicies(set *config.Nodeset, a *attempt) func(context.Context, string) error {
	if set.Placement == nil || set.Placement.Policy != "" {
		return func(context.Context, string) error { return nil }
	}
	term, settings, needed := d.ctx, *set.Placement, map[string]policy{}
	for name := range a.Policies {
		p := d.policies.known[name]
		if p == nil {
			p = &policy{Policy: gce.Policy{Project: set.Project, Region: set.Region, Name: name, Cluster: d.cfg.Cluster, Nodeset: set.Name, Identity: d.ledger.Identity()}}
			d.policies.known[name] = p
		}
		needed[name], a.trustedPolicy = *p, a.trustedPolicy || p.ready
	}
	return func(ctx context.Context, name string) error {
		p, began := needed[name], time.Now()
		if p.ready {
			return nil
		}
		if p.deleting != nil {
			<-p.deleting // or it would go from under the new VMs
		}
		err := d.opts.Cloud.CreatePolicy(ctx, p.Policy, settings)
		if err == nil {
			d.post(term, func() { d.policyMade(name) })
		}
		d.metrics.phase(p.Nodeset, phasePlacement, time.Since(began))
		return err
	}
}

func (d *Daemon) policyMade(name string) {
	if p := d.policies.known[name]; p != nil {
		p.made = true
	}
}

// policiesUsed notes whether a create's policies have worked.
func (d *Daemon) policiesUsed(a *attempt, worked bool) {
	for name := range a.Policies {
		if p := d.policies.known[name]; p != nil {
			p.ready, d.policies.outdated = worked, true
		}
	}
}

// policyIsLeaving reports whether quota for a policy is about to come free, or
// has since a time.
func (d *Daemon) policyIsLeaving(since time.Time) bool {
	if !d.policies.lastDeleted.Before(since) {
		return true
	}
	for _, p := range d.policies.known {
		if p.deleting != nil && p.made {
			return true
		}
	}
	for _, n := range d.pending {
		if n.deleting > 0 && slices.ContainsFunc(n.VMs, func(vm reconcile.VM) bool { return vm.Policy != "" }) {
			return true
		}
	}
	return false
}

// steerPolicies deletes each policy whose last VM has gone. The cloud refuses
// one that has a VM we do not know of.
func (d *Daemon) steerPolicies() {
	if !d.policies.outdated || len(d.policies.known) == 0 {
		return
	}
	d.policies.outdated = false
	use := d.policyUse()
	for _, name := range slices.Sorted(maps.Keys(d.policies.known)) {
		p := d.policies.known[name]
		if use[name] > 0 || p.deleting != nil || time.Now().Before(p.notBefore) {
			continue
		}
		if d.opts.Shadow {
			d.wouldDelete(p)
			continue
		} else if p.Toolkit && !d.mayTidy() {
			continue // its scripts may be about to use it
		}
		target, ended := p.Policy, make(chan struct{})
		p.ready, p.deleting = false, ended
		d.spawn(func(ctx context.Context) func() {
			defer close(ended)
			ctx, cancel := context.WithTimeout(ctx, policyTimeout)
			defer cancel()
			err := d.opts.Cloud.DeletePolicy(ctx, target.Cluster, target)
			return func() { d.policyDeleted(p, err) }
		})
	}
}

func (d *Daemon) policyDeleted(p *policy, err error) {
	p.deleting = nil
	switch class := gce.ClassOf(err); {
	case class == gce.InUse, class == gce.Unavailable:
		p.notBefore = time.Now().Add(tick)
	case err != nil && class != gce.Protected:
		d.raise(problemPolicies, err.Error())
	case d.policyUse()[p.Name] == 0: // else a create has been waiting to make it anew
		if delete(d.policies.known, p.Name); p.made {
			d.policies.lastDeleted = time.Now()
			d.note(note{reason: reconcile.Placement, message: "placement policy deleted", detail: p.Name})
		}
	}
}

// sweepPolicies finds the policies that a crash or another controller has left.
func (d *Daemon) sweepPolicies() {
	s := &d.policies
	if s.outdated = true; s.sweeping || time.Now().Before(s.nextSweep) {
		return
	}
	regions := d.ledger.Regions(store.Policies)
	s.sweeping, s.nextSweep = true, time.Now().Add(sweepInterval)
	d.spawn(func(ctx context.Context) func() {
		ctx, cancel := context.WithTimeout(ctx, policyTimeout)
		defer cancel()
		answers := listRegions(regions, func(project, region string) ([]gce.Policy, error) { return d.opts.Cloud.Policies(ctx, project, region) })
		return func() { d.policiesFound(answers) }
	})
}

func (d *Daemon) policiesFound(answers []found[gce.Policy]) {
	s := &d.policies
	ours, doubted, err := sortOut(d, store.Policies, answers, d.ledger.Policy)
	d.leftovers.doubted.Policies = doubted
	for _, p := range ours {
		if s.known[p.Name] == nil {
			// A call that a crash cut off may be about to use it.
			s.known[p.Name] = &policy{Policy: p, made: true, notBefore: p.Created.Add(d.cfg.Daemon.OrphanGrace)}
		}
	}
	// A site without placement need not grant the permission.
	wanted := slices.ContainsFunc(d.cfg.Nodesets, func(set *config.Nodeset) bool { return set.Placement != nil && set.Placement.Policy == "" })
	if err != nil && (wanted || gce.ClassOf(err) != gce.Denied) {
		s.nextSweep = time.Time{}
		d.raise(problemPolicies, err.Error())
	}
	if !s.swept {
		d.reviewPending()
	}
	s.sweeping, s.outdated, s.swept = false, true, true
}

func (d *Daemon) reviewPending() {
	for _, n := range d.pending {
		d.review(n)
	}
}
