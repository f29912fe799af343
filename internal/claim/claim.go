package claim

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/slurm-gcpd/slurm-gcpd/internal/destroy"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ownership"
	"github.com/slurm-gcpd/slurm-gcpd/internal/plan"
)

const maxWrites = 64

// Result is what became of a Listing.
type Result struct {
	Identity  gce.Identity      `json:"identity"`
	Claimed   []string          `json:"claimed"` // VMs
	Addresses []string          `json:"claimed_addresses"`
	Policies  []string          `json:"deleted_policies"`
	MIGs      []string          `json:"deleted_instance_groups"`
	Failures  []destroy.Failure `json:"failures"`
}

// Run claims what List has shown and somebody has agreed to, and nothing that has
// appeared since: VMs go by id, and the rest is read again before it is changed.
func (c *Claimer) Run(ctx context.Context, l *Listing) *Result {
	result := &Result{Identity: l.Identity, Claimed: []string{}, Addresses: []string{}, Policies: []string{}, MIGs: []string{}, Failures: []destroy.Failure{}}
	var (
		mu    sync.Mutex
		calls errgroup.Group
	)
	calls.SetLimit(maxWrites)
	change := func(target string, done *[]string, call func() error) {
		calls.Go(func() error {
			err := call()
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				*done = append(*done, target)
			} else if gce.ClassOf(err) != gce.NotFound {
				result.Failures = append(result.Failures, destroy.Failure{Target: target, Error: err.Error()})
			}
			return nil
		})
	}
	for _, vm := range l.VMs {
		change(vm.Name, &result.Claimed, func() error {
			return c.Cloud.Relabel(ctx, vm.Ref, map[string]string{instance.ManagedLabel: vm.Restamped(l.Identity)})
		})
	}
	for _, a := range l.Addresses {
		change(a.IP.String(), &result.Addresses, func() error { return c.Cloud.ClaimAddress(ctx, a, l.Identity) })
	}
	for _, p := range l.Policies {
		change(p.Name, &result.Policies, func() error { return c.Cloud.DeletePolicy(ctx, p.Cluster, p) })
	}
	for _, m := range l.MIGs {
		change(string(m.Name), &result.MIGs, func() error { return c.Cloud.DeleteMIG(ctx, m) })
	}
	_ = calls.Wait() // they report through result

	for _, done := range [][]string{result.Claimed, result.Addresses, result.Policies, result.MIGs} {
		slices.Sort(done)
	}
	slices.SortFunc(result.Failures, func(a, b destroy.Failure) int { return cmp.Compare(a.Target, b.Target) })
	return result
}

// String says what would be claimed.
func (l *Listing) String() string {
	var page plan.Page
	page.Line("This cluster has %s.", ownership.Spell(l.Identity))
	vms := map[gce.Identity][]string{}
	for _, vm := range l.VMs {
		vms[vm.Identity] = append(vms[vm.Identity], vm.Name)
	}
	for _, id := range slices.Sorted(maps.Keys(vms)) {
		page.Line("  ~ claim %s (%s with %s)", plan.Hosts(vms[id]), plan.Count(len(vms[id]), "VM"), ownership.Spell(id))
	}
	for _, owned := range plan.ByOwner(l.Addresses) {
		page.Line("  ~ claim %s (%s of %s)", plan.Brief(plan.Ranges(owned.IPs)), plan.Count(len(owned.IPs), "address"), owned.Owner)
	}
	var policies []string
	for _, p := range l.Policies {
		policies = append(policies, p.Name)
	}
	if len(policies) > 0 {
		page.Line("  - delete %s (%s with no VM)", plan.Brief(strings.Join(policies, ",")), plan.Count(len(policies), "placement policy"))
	}
	for _, m := range l.MIGs {
		page.Line("  - delete %s (instance group of nodeset.%s with no VM; if it waits in a queue, that order is cancelled)", m.Name, m.Nodeset)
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
	for _, f := range r.Failures {
		page.Line("FAILED %s: %s", f.Target, f.Error)
	}
	deleted := ""
	if len(r.Policies)+len(r.MIGs) > 0 {
		deleted = ", and deleted " + plan.Count(len(r.Policies), "placement policy") + " and " + plan.Count(len(r.MIGs), "instance group")
	}
	page.Line("Claimed %s and %s%s, with %s.", plan.Count(len(r.Claimed), "VM"), plan.Count(len(r.Addresses), "address"), deleted, plan.Count(len(r.Failures), "failure"))
	return page.String()
}
