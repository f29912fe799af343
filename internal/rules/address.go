package rules

import (
	"cmp"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

// keepAddress spares slurmctld the look-up of a name that has no VM behind it. It makes one
// whenever a job leaves the node, and may answer nobody for ten seconds meanwhile.
func keepAddress(w *World, n node) (Action, bool) {
	if w.Mode == fleet.Shadow {
		return pass() // the address would never change, and whatever waits for it would never be seen
	}
	if n.Slurm() == nil {
		// Without this, Slurm could not reach the VM when it registers.
		return Action{Verb: AskSlurm}, n.Seen().Nowhere && !w.slurm().KeepsAddresses() && w.Slurm != nil && (n.Has(fleet.VM.Alive) || n.Resuming() && !w.Failing)
	}
	addr := n.wantedAddress(w)
	return Action{Verb: Update, Reason: fleet.Address, Addr: addr}, addr != "" && addr != n.Slurm().Addr
}

// wantedAddress returns "" for an address that is not ours to change.
func (n node) wantedAddress(w *World) string {
	v, settings := n.Slurm(), w.slurm()
	failing := n.Phase() == fleet.Failing && v.Active()
	// Where a registration sets no address, only we would put the name back. A VM that came while
	// we were away could not be reached, so there it is given up only while jobs lose nodes.
	exposed := v.Booting() && (settings.KeepsAddresses() || w.Failing)
	// Slurm may write to a node before its hook has reached us, as when we are away.
	exposed = exposed || v.Has(slurm.PoweredDown) && v.Off() && !v.Has(slurm.PoweringDown) && settings.KeepsAddresses()
	needsOne := v.Addr == n.Name && (failing || exposed && n.Set != nil && w.Mode != fleet.Watching)
	vm, _ := n.Primary()
	switch hasVM := vm.Alive(); {
	case !needsOne && !n.Seen().Nowhere:
		return ""
	case !hasVM && (failing || exposed):
		if !failing && (n.Evidence().MayHaveVM || n.mayHaveComeUp()) {
			return "" // it could overwrite the address of a VM that has just registered
		}
		return settings.Nowhere()
	case w.Slurm == nil, v.Leaving(), v.Has(slurm.PoweringDown) && settings.KeepsAddresses():
		return ""
	case hasVM && v.Active() && settings.KeepsAddresses():
		// Its registration says the same, so it does not matter which comes first.
		return cmp.Or(vm.IP, n.Name)
	}
	return n.Name
}

func (w *World) slurm() slurm.Settings {
	if w.Slurm == nil {
		return slurm.Settings{}
	}
	return *w.Slurm
}
