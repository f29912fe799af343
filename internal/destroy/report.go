package destroy

import (
	"maps"
	"slices"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/plan"
)

const policyNoun = "placement policy"

// Result is what became of a Listing.
type Result struct {
	Deleted     []gce.Ref `json:"deleted"`
	Released    []string  `json:"released"` // addresses
	Policies    []string  `json:"deleted_policies"`
	MIGs        []string  `json:"deleted_instance_groups,omitempty"`
	PoweredDown []string  `json:"powered_down,omitempty"`
	Kept        []Kept    `json:"kept"`
	Failures    []Failure `json:"failures"`
}

// Kept is something of ours that is left alone.
type Kept struct {
	Target string `json:"target"` // a hostlist, an address or a policy
	Why    string `json:"why"`
}

// Failure is something that could not be done.
type Failure struct {
	Target string `json:"target"`
	Error  string `json:"error"`
}

// String says what would be deleted, and what kept.
func (l *Listing) String() string {
	var page plan.Page
	vms := map[string][]string{}
	for _, vm := range l.VMs {
		owner := "nodeset." + vm.Nodeset
		if vm.Group != "" {
			owner = "instances." + vm.Group
		}
		vms[owner] = append(vms[owner], vm.Name)
	}
	for _, owner := range slices.Sorted(maps.Keys(vms)) {
		page.Line("  - delete %s (%s of %s)", plan.Hosts(vms[owner]), plan.Count(len(vms[owner]), "VM"), owner)
	}
	for _, owned := range plan.ByOwner(l.Addresses) {
		page.Line("  - release %s (%s of %s)", plan.Brief(plan.Ranges(owned.IPs)), plan.Count(len(owned.IPs), "address"), owned.Owner)
	}
	policies := map[string][]string{}
	for _, p := range l.Policies {
		policies[p.Nodeset] = append(policies[p.Nodeset], p.Name)
	}
	for _, set := range slices.Sorted(maps.Keys(policies)) {
		page.Line("  - delete %s (%s of nodeset.%s)", plan.Brief(strings.Join(policies[set], ",")), plan.Count(len(policies[set]), policyNoun), set)
	}
	for _, m := range l.MIGs {
		queued := ""
		if len(m.Names) > 0 {
			queued = ", queued for " + plan.Hosts(m.Names)
		}
		page.Line("  - delete %s (%s of nodeset.%s%s)", m.Name, migNoun, m.Nodeset, queued)
	}
	for _, kept := range l.Kept {
		page.Line("    keep %s: %s", plan.Brief(kept.Target), kept.Why)
	}
	for _, note := range l.Notes {
		page.Line("Note: %s", note)
	}
	return page.String()
}

// Failed reports whether anything could not be done.
func (r *Result) Failed() bool { return len(r.Failures) > 0 }

// String gives each failure and a closing count.
func (r *Result) String() string {
	var page plan.Page
	if len(r.PoweredDown) > 0 {
		page.Line("Powered down in Slurm: %s", plan.Hosts(r.PoweredDown))
	}
	for _, f := range r.Failures {
		page.Line("FAILED %s: %s", f.Target, f.Error)
	}
	deleted := plan.Count(len(r.Deleted), "VM")
	if len(r.MIGs) > 0 {
		deleted += " and " + plan.Count(len(r.MIGs), migNoun) + ","
	}
	if len(r.Policies) > 0 {
		deleted += " and " + plan.Count(len(r.Policies), policyNoun) + ","
	}
	page.Line("Deleted %s and released %s, with %s.", deleted, plan.Count(len(r.Released), "address"), plan.Count(len(r.Failures), "failure"))
	return page.String()
}
