package waiting

import (
	"fmt"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/problem"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
	"github.com/slurm-gcpd/slurm-gcpd/internal/upkeep"
)

// The reader may be in another time zone than the controller, and may read it a day later.
func clock(t time.Time) string { return t.Local().Format("Jan 2 15:04:05 MST") }

// wordsFor names no node, since Slurm's PrivateData may hide those.
func wordsFor(f *fleet.Fleet, bar *upkeep.Bar, n *fleet.Node) Wait {
	wait := func(reason fleet.Reason, format string) Wait {
		return Wait{reason, fmt.Sprintf(format, n.Nodeset()), n.Nodeset()}
	}
	switch health := f.Nodeset(n.Nodeset()).Health; {
	case bar.Reason == fleet.Paused:
		return wait(fleet.Paused, "an administrator has paused nodeset %s, so it takes no jobs until it is unpaused")
	case bar.Reason == fleet.Redefined:
		return wait(fleet.Reason(problem.ChangePending), "nodes of nodeset %s are being changed, and take jobs again once an administrator has applied the change")
	case bar.Reason == fleet.Maintenance && bar.Start.After(f.Now):
		return wait(bar.Reason, "its time limit reaches into host maintenance of nodeset %s, from "+clock(bar.Start)+"; a job that ends before that can start")
	case bar.Reason == fleet.Expiring && bar.Start.After(f.Now):
		return wait(bar.Reason, "its time limit reaches past "+clock(bar.Start)+", when VMs of nodeset %s end; a job that ends before that can start")
	case bar.Reason != upkeep.Rest:
		return wait(bar.Reason, "nodes of nodeset %s take no new job until their present VMs have been repaired or replaced")
	case fleet.Resting(health, f.Now):
		return BackOff(n.Nodeset(), health)
	case f.Now.Before(n.History().BenchedUntil):
		return wait(fleet.Reason(problem.Benched), "nodes of nodeset %s are out of use until "+clock(n.History().BenchedUntil)+", because something else has their addresses or their disks' names")
	case bar.Dormant:
		return wait(fleet.Reason(problem.Dormant), "nodeset %s has only a Compute Engine reservation whose dates do not include now")
	}
	return Wait{} // it has just ended
}

// BackOff words a nodeset's back-off, or its open breaker.
func BackOff(nodeset string, h store.Health) Wait {
	if h.Breaker {
		text := fmt.Sprintf("nodeset %s takes no jobs until a test node has joined Slurm, because %s; the next test is at %s", nodeset, fleet.InWords(h.Cause), clock(h.Until))
		return Wait{fleet.Reason(problem.Breaker), text, nodeset}
	}
	return Wait{fleet.Reason(problem.Resting), fmt.Sprintf("nodeset %s is in back-off until %s, because %s", nodeset, clock(h.Until), fleet.InWords(h.Cause)), nodeset}
}

func wordsForAside(n *fleet.Node) Wait {
	wait := func(reason fleet.Reason, why string) Wait {
		return Wait{reason, "it needs a node of nodeset " + n.Nodeset() + " that is out of use until " + why, n.Nodeset()}
	}
	if vm, kept := n.Find(fleet.VM.Kept); kept {
		return wait(fleet.KeepFailed, clock(vm.KeptUntil.Time())+", since its VM is kept for debugging")
	} else if n.Has(func(vm fleet.VM) bool { return !vm.Deletable() }) && n.LastView().Off() {
		return wait(fleet.Held, "an administrator lets its VM go")
	} else if n.LastView().Off() {
		return wait(fleet.Stale, "its last VM has been deleted")
	}
	return wait(fleet.Stale, "its present jobs have ended and its VM has been replaced")
}
