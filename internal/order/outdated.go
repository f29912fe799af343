package order

import (
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

const remade = "the instance template has been made anew since it was read"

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

// Outdated returns the outcomes of an order whose template has been made anew. Its VMs, which have yet to
// boot, are given up, and it is sent again.
func Outdated(names []string, outcomes map[string]gce.Outcome) map[string]gce.Outcome {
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
