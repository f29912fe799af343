package order

import (
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

const (
	remade = "the instance template has been made anew since it was read"
	// deleteAndBoot allows for a slow one of each.
	deleteAndBoot = 4 * time.Minute
)

// ShowsTemplate reports whether a template that has been made anew would matter to some outcomes: a VM was
// made, or the request was refused. A shortage goes on down the ladder without a read.
func ShowsTemplate(outcomes map[string]gce.Outcome) bool {
	for _, outcome := range outcomes {
		if e := outcome.Err; outcome.VM != nil || e != nil && (e.Class == gce.Invalid || e.Class == gce.NotFound || e.Class == gce.Denied) {
			return true
		}
	}
	return false
}

// Outdated returns the outcomes of an order whose template has been made anew, so that it is sent again. VMs
// are given up for that, before they have booted, only if they have parts of the old template and their jobs
// can afford the time. Otherwise they serve those jobs, and are then stale.
func (b *Book) Outdated(call Call, outcomes map[string]gce.Outcome) map[string]gce.Outcome {
	names, now := call.Names, b.fleet.Now
	mixed := call.Creation.Blueprint.Resends() || call.Single || call.Payer != 0
	late := slices.ContainsFunc(call.awaiting(), func(n *fleet.Node) bool {
		return n.Request().At.Add(n.Seen().ResumeTimeout).Sub(now) < now.Sub(call.Started)+deleteAndBoot
	})
	if (!mixed || late) && slices.ContainsFunc(names, func(name string) bool { return outcomes[name].VM != nil }) {
		return outcomes
	}
	outdated := make(map[string]gce.Outcome, len(names))
	for _, name := range names {
		was := outcomes[name]
		outdated[name] = gce.Outcome{VM: was.VM, Err: &gce.Error{
			Class: gce.Outdated, Message: remade, MayHaveApplied: was.Err != nil && was.Err.MayHaveApplied,
		}}
	}
	return outdated
}

func isOutdated(e *gce.Error) bool { return e != nil && e.Message == remade }
