package order

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

const (
	// A resume gets this many calls that fail inside Google or give no reason.
	maxTries = 4
	// SeveralZones stands for the zone of a stockout that spans more than one.
	SeveralZones = "several"
)

// result is an order that has ended, with what its nodes' outcomes share.
type result struct {
	*Order
	made int
	// lost is set if an all-or-nothing order has failed in part. No minCount
	// spans several calls, so the VMs that were made are ours to give up. So are those of an outdated order.
	lost *gce.Error

	zones           func() jobZones
	policyIsLeaving func() bool
	hopeless        map[slurm.JobID]string
	madeWay         *bool // nil until spares have been asked to
}

// End gives each node of an order its own outcome.
func (b *Book) End(o *Order, outcomes map[string]gce.Outcome) {
	b.unsaved[o.RequestID] = true
	delete(b.byID, o.RequestID)
	o.explainWithdrawal(outcomes)
	r := &result{
		Order: o, zones: sync.OnceValue(b.jobZones), hopeless: map[slurm.JobID]string{},
		policyIsLeaving: sync.OnceValue(func() bool { return b.upkeep.PolicyIsLeaving(o.Started) }),
	}
	r.tally(outcomes)
	for name := range o.Policies {
		b.upkeep.PolicyUsed(name, r.made > 0)
	}
	for _, m := range o.MIGs {
		b.upkeep.Release(m, outcomes)
	}
	if r.made > 0 {
		b.delivered(o)
	}

	b.countUnrecognised(o, slices.Collect(maps.Values(outcomes)))

	var failure *gce.Error
	var job slurm.JobID
	hasty := o.nodes[0].CameStraightBack(b.multiNodeJob(o.nodes[0], o))
	for _, n := range o.nodes {
		if e := b.endNode(n, r, outcomes[n.Name]); e != nil && !n.OnlySpare() { // spares back off by themselves
			failure, job = e, b.multiNodeJob(n, o)
		}
	}
	switch f, health := b.fleet, b.fleet.Nodeset(o.Nodeset).Health; {
	case r.made > 0:
		f.SetHealth(o.Nodeset, fleet.AfterCreate(health))
	case failure != nil && !isOneNodesTrouble(failure) && failure.Class != gce.Queued:
		if hasty { // it can be back before it is given a delay, and then only a rest stops it
			health.FailedJobs = slices.DeleteFunc(slices.Clone(health.FailedJobs), func(id slurm.JobID) bool { return id == job })
		}
		f.SetHealth(o.Nodeset, fleet.AfterFailedCreate(health, f.Config.Daemon, f.Now, failure, job))
	}
}

// countUnrecognised counts each code that is new to us once for an order.
func (b *Book) countUnrecognised(o *Order, outcomes []gce.Outcome) {
	for _, outcome := range outcomes {
		if e := outcome.Err; e.Unrecognised() && !slices.Contains(o.unrecognised, e.Code) {
			o.unrecognised = append(o.unrecognised, e.Code)
			b.fleet.Count(fleet.UnknownErrors, o.Nodeset, e.Code)
		}
	}
}

func (r *result) tally(outcomes map[string]gce.Outcome) {
	var cause *gce.Error
	for _, name := range r.Names {
		switch outcome := outcomes[name]; {
		case isOutdated(outcome.Err):
			r.lost = outcome.Err
		case outcome.VM != nil && r.MadeAny(*outcome.VM):
			r.made++
		case outcome.Err != nil && cause == nil && !transient(outcome.Err) && outcome.Err.Lasting() && !outcome.Err.MayHaveApplied:
			cause = outcome.Err
		}
	}
	if r.Together && cause != nil && r.made > 0 {
		r.made, r.lost = 0, cause
	}
}

// endNode returns the error that has failed the node, if one has.
func (b *Book) endNode(n *fleet.Node, r *result, outcome gce.Outcome) *gce.Error {
	n.End()
	var vm fleet.VM
	isNew := outcome.VM != nil && r.MadeAny(*outcome.VM)
	if outcome.VM != nil {
		if vm = n.Found(*outcome.VM); r.lost != nil {
			n.Spend(vm.Ref) // it goes when its node is tried elsewhere or powered down
		}
	}
	// Should Google have forgotten a request, its resend has made a twin in another zone.
	if outcome.Err != nil && outcome.Err.MayHaveApplied || r.resent && len(r.Zones) > 1 {
		n.Unaccounted()
	}
	if !n.Awaits(r.RequestID) {
		return nil
	}
	if isNew && r.lost == nil {
		if n.Note(fleet.Resume, "VMs created", vm.Zone); n.Calls().Contest.Begun {
			delete(b.respites, r.Nodeset)
		}
		b.fleet.Took(r.Nodeset, fleet.StageCreate, r.Started)
		b.fleet.Count(fleet.Creates, r.Nodeset, vm.MachineType, string(vm.Provisioning()), strconv.Itoa(r.Rung))
		n.Serve(vm, r.Started)
		return nil
	}

	if n.Unserved(); outcome.Err != nil && isOneNodesTrouble(outcome.Err) {
		n.Bench(outcome.Err) // Slurm would give the job this same node again
	}
	e := cmp.Or(r.lost, outcome.Err)
	switch {
	case e != nil:
	case outcome.VM != nil:
		return nil // an older VM has the name, and the rules know what to do about that
	case r.made > 0:
		return nil // the rest of a partial result; a call of its own gets the reason
	default:
		e = &gce.Error{Class: gce.Unknown, Message: "Compute Engine made no VM and gave no reason"}
	}
	switch {
	case b.tryAgain(n, r, e) || b.tryOtherwise(n, r, e, isNew):
		return nil
	case isNew: // the rollback takes it once the job has been told, unless another job has come to it
		n.Serve(vm, r.Started)
		return nil
	case n.Request().MayFit:
		n.Fail(fleet.Cause{Reason: fleet.Reason(e.Class), Detail: e.Error()})
	default:
		n.Fail(fleet.Cause{Reason: fleet.Reason(e.Class), Detail: b.neverFits(n, r, e), Hold: b.multiNodeJob(n, r.Order)})
	}
	return e
}

// isOneNodesTrouble matches a taken address, and a leftover disk of the node's name.
func isOneNodesTrouble(e *gce.Error) bool {
	return e.Class == gce.AddressInUse || e.Class == gce.Exists
}

func transient(e *gce.Error) bool {
	return e.Class == gce.Internal || e.Class == gce.Unknown && e.Code == ""
}

// placed puts the zones that a create failed in before Google's words.
func placed(e *gce.Error) string {
	if len(e.Zones) == 0 {
		return e.Error()
	}
	return strings.Join(e.Zones, ", ") + " said " + e.Error()
}

// tryAgain reports whether the same order may yet work, and if so delays it.
func (b *Book) tryAgain(n *fleet.Node, r *result, e *gce.Error) bool {
	switch {
	case !e.Lasting(), isOutdated(e):
	case (transient(e) || e.Unrecognised() && !b.leadsFurther(n, r, e)) && n.Calls().Mishaps+1 < maxTries:
		n.Mishap()
	case e.MayHaveApplied && r.stage == accepted, r.stage == recovered:
	case r.trustedPolicy && (e.Class == gce.NotFound || e.Class == gce.Invalid):
	case isPolicyQuota(e) && r.policyIsLeaving():
	case e.RefusesModel() && b.tryOtherModel(r.Order):
	case e.MismatchesReservation() && b.dropPolicy(n, r.Order):
	default:
		return false
	}
	n.Note(fleet.Reason(e.Class), "create failed, and will be tried again", placed(e))
	n.SetBack(fleet.Create, e)
	return true
}

// dropPolicy learns that a reservation that we may not read takes no policy of
// ours, as only a dense one does, and reports whether that is news to the order.
func (b *Book) dropPolicy(n *fleet.Node, o *Order) bool {
	ladder := b.catalog.Ladder(o.Nodeset)
	if n.Set == nil || len(o.Policies) == 0 || o.Rung >= len(ladder) || ladder[o.Rung].Reservation != nil || ladder[o.Rung].Offer.Reservation == "" {
		return false
	}
	if rung := ladder[o.Rung]; rung.Placement != nil {
		b.catalog.TakesNoPolicy(rung)
		n.Warn(fleet.Placement, "the reservation refuses the placement policy of the nodeset, so its VMs get none", rung.Offer.Reservation)
	}
	return true
}

// tryOtherModel learns that a reservation wants the provisioning model that an order did not have, and
// reports whether that is worth a try. If both are refused, the next resume begins with the first again.
func (b *Book) tryOtherModel(o *Order) bool {
	ladder := b.catalog.Ladder(o.Nodeset)
	if o.Rung >= len(ladder) || ladder[o.Rung].Offer.Reservation == "" {
		return false
	}
	b.catalog.UseOtherModel(ladder[o.Rung], !o.otherModel)
	return !o.otherModel
}

// tryOtherwise reports whether another order could serve the node. A requeue costs a batch job minutes, and kills an srun.
func (b *Book) tryOtherwise(n *fleet.Node, r *result, e *gce.Error, hasVM bool) bool {
	if b.neverFits(n, r, e) == "" {
		n.MayFit()
	}
	if e.Class == gce.Stockout {
		b.fleet.Count(fleet.Stockouts, r.Nodeset, cmp.Or(placement.Agreed(e.Zones), SeveralZones))
	}
	switch noteLack(n, r, e); {
	case b.descend(n, r, e):
		n.Note(fleet.Reason(e.Class), "create failed, so another zone or fallback is tried", placed(e))
		b.fleet.Count(fleet.Fallbacks, r.Nodeset, string(e.Class))
		n.HeldUp(e)
	case b.sparesMakeWay(n, r):
		n.Note(fleet.Reason(e.Class), "create failed, and is tried again as spare nodes make way", placed(e))
		n.RuleOut(nil)
		n.SetBack(fleet.Create, e)
	case r.Together && len(n.Jobs()) > 1 && !hasVM && !isOneNodesTrouble(e):
		n.PassOver(r.Job) // another job names the node too, and may fit where this one did not
	default:
		return false
	}
	return true
}

// descend notes what a failed call rules out, and reports whether anything is left to try.
func (b *Book) descend(n *fleet.Node, r *result, e *gce.Error) bool {
	if n.Set == nil {
		return false
	}
	if ladder := b.catalog.Ladder(r.Nodeset); e.RefusesRegion() && r.Rung < len(ladder) {
		b.zonal[ladder[r.Rung].Offer.MachineType] = true
	}
	next, short, _ := b.descentOf(n).After(placement.Choice{Rung: r.Rung, Zones: r.Zones}, e)
	size := 1
	if r.Together {
		size = len(r.Names)
	}
	for _, zone := range short {
		b.shortages.Note(next.Ladder[r.Rung].Offer, zone, size, b.fleet.Now)
	}
	leads := b.leadsFurther(n, r, e)
	n.RuleOut(next.Tried)
	return leads
}

// leadsFurther reports whether a failed call would leave anything else to try.
func (b *Book) leadsFurther(n *fleet.Node, r *result, e *gce.Error) bool {
	if n.Set == nil {
		return false
	}
	next, _, moved := b.descentOf(n).After(placement.Choice{Rung: r.Rung, Zones: r.Zones}, e)
	return moved && len(next.Candidates(b.wishFor(n.Set, r.Job, 1, r.zones()), b.fleet.Now)) > 0
}
