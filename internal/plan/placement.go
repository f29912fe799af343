package plan

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/placement"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
)

func describePlacement(p *config.Placement) string {
	switch {
	case p == nil:
		return ""
	case p.PerJob():
		return p.String() + ", per job"
	}
	return p.String()
}

// placementChange shows the nodeset's placement, if the VM was made under another.
func (p *planner) placementChange(n *fleet.Node, vm instance.VM) []Value {
	if n.Set == nil {
		return nil
	}
	var had *config.Placement
	if vm.Policy != "" {
		had = &config.Placement{Policy: vm.Policy, Scope: config.ScopeNodeset}
	}
	want := n.Set.Placement
	reserved := slices.ContainsFunc(n.Set.Rungs, func(r config.Rung) bool { return r.Reservation != nil })
	switch job, part, ours := readPolicyName(vm.Policy); {
	case vm.MIG != "":
		return nil // its policy is its instance group's, and the VM does not show it
	case ours && p.wouldName(n.Set, vm, job, part):
		return nil
	case !ours && (want == nil || reserved || placement.Never(*want, vm.MachineType) || want.PerJob() && had == nil) && !p.madeUnder(had, n, vm):
		return nil // a template, a reservation, an old series or a one-node job may account for what it has
	}
	return changed(Value{Name: "placement", Old: describePlacement(had), New: describePlacement(want)})
}

// readPolicyName undoes placement.PolicyName.
func readPolicyName(name string) (job slurm.JobID, part int, ours bool) {
	fields := regexp.MustCompile(`-(\d{1,9})-(\d{1,9})-[0-9a-f]{10}$`).FindStringSubmatch(name)
	if fields == nil {
		return 0, 0, false
	}
	id, _ := strconv.ParseUint(fields[1], 10, 32) // nine digits fit
	part, _ = strconv.Atoi(fields[2])
	return slurm.JobID(id), part, true
}

// wouldName reports whether the nodeset's placement gives the VM's policy its
// name, which hashes the settings and the place: a zone, and a fallback's offer.
func (p *planner) wouldName(set *config.Nodeset, vm instance.VM, job slurm.JobID, part int) bool {
	if set.Placement == nil || set.Placement.PerJob() != (job != 0) {
		return false
	}
	for i, r := range set.Rungs {
		offer := placement.Offer{MachineType: vm.MachineType}
		if r.Reservation != nil {
			offer.Reservation = r.Reservation.String()
		}
		if placement.PolicyName(p.cfg.Cluster, set.Name, job, part, placement.Place(vm.Zone, i, offer), *set.Placement) == vm.Policy {
			return true
		}
	}
	return false
}

// madeUnder reports whether the VM's fingerprint is the nodeset's with that placement.
func (p *planner) madeUnder(had *config.Placement, n *fleet.Node, vm instance.VM) bool {
	before := *n.Set
	before.Placement = had
	return instance.ForNodeset(p.cfg, &before, p.catalog.Spec(before.Name).Blueprint.Template).FingerprintOf(n.Index) == vm.Fingerprint
}
