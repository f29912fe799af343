package rules_test

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/rules"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/tabletop"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// anyNode draws a node in any state, whether or not the daemon could reach it.
func anyNode(t *rapid.T, empty tabletop.Cluster) (tabletop.Cluster, *fleet.Node) {
	flip := func(label string) bool { return rapid.Bool().Draw(t, label) }
	rarely := func(label string) bool { return rapid.IntRange(0, 5).Draw(t, label) == 5 }
	age := rapid.SampledFrom([]time.Duration{0, time.Minute, time.Hour})
	record, nodeName := &store.Node{}, name
	if flip("boot") {
		record.Boot = &store.Boot{VM: gce.Ref{ID: 1}, Registered: flip("registered")}
	}
	if flip("request") {
		kind := rapid.SampledFrom([]inbox.Kind{inbox.Resume, inbox.Suspend, inbox.ResumeFail}).Draw(t, "kind")
		record.Request = &store.Request{Kind: kind, At: empty.Fleet.Now.Add(-age.Draw(t, "asked"))}
	}
	if rarely("not configured") {
		nodeName = "c-n-9"
	}
	c := empty.With(store.State{Nodes: map[string]*store.Node{nodeName: record}})
	n := c.Fleet.Node(nodeName)
	n.Static = n.Set != nil && flip("static")
	n.Suspect(rapid.SampledFrom([]fleet.Reason{"", fleet.Orphan, fleet.NodeRemoved, fleet.ReturnToPool, fleet.FreshBoot}).Draw(t, "suspicion"))
	c.Advance(age.Draw(t, "suspected for"))
	n.EndSearch(nil, !rarely("may have a VM"), nil)
	for id := range rapid.Uint64Range(0, 2).Draw(t, "VMs") {
		vm := n.Remember(instance.VM{
			Ref: gce.Ref{ID: id + 1}, Created: c.Fleet.Now.Add(-age.Draw(t, "created")), Ours: !rarely("stranger"), Held: rarely("held"), Protected: rarely("protected"),
			Status: rapid.SampledFrom([]gce.Status{gce.Running, gce.Terminated, gce.Repairing, "STAGING", "NEW_STATUS"}).Draw(t, "status"),
		})
		if flip("spent") {
			n.Spend(vm.Ref)
		}
	}
	n.Approve(flip("approved"))
	c.Advance(age.Draw(t, "since the search"))
	if rarely("not in Slurm") {
		c.Show(nodeName, fleet.View{JobsRead: true})
	} else if !rarely("Slurm unread") {
		v := tabletop.View(rapid.SampledFrom([]slurm.Base{slurm.Idle, slurm.Allocated, slurm.Down}).Draw(t, "base"),
			rapid.SampledFrom([]slurm.Flags{0, slurm.PoweredDown, slurm.PoweringUp, slurm.PoweringDown}).Draw(t, "power")|
				rapid.SampledFrom([]slurm.Flags{0, slurm.Drain, slurm.NotResponding}).Draw(t, "flag"))
		v.Reason = rapid.SampledFrom([]string{"bad disk", "Not responding", "slurm-gcpd: stockout: x", "slurm-gcpd: stale: x"}).Draw(t, "reason")
		c.Show(nodeName, v)
	}
	return c, n
}

func TestNoStateLeadsToHarm(t *testing.T) {
	empty, verbs := tabletop.New(t, "max_nodes = 1"), map[rules.Verb]bool{}
	actions := rapid.Custom(func(t *rapid.T) rules.Action {
		c, n := anyNode(t, empty)
		return rules.Decide(c.World(), n)
	})
	for seed := range 20000 {
		a := actions.Example(seed)
		n, deletes := a.Node, a.Verb == rules.Delete
		verbs[a.Verb] = true
		for harm, happens := range map[string]bool{
			"deletes a VM that is not ours, held or protected": deletes && slices.ContainsFunc(a.VMs, func(vm fleet.VM) bool { return !vm.Deletable() }),
			"deletes unasked without a direct read":            deletes && !n.HasRequest() && (n.Slurm() == nil || !n.Evidence().Approved || !n.Searched()),
			"deletes the only VM of a node that is up":         deletes && !n.Suspending() && n.Slurm().Up() && len(a.VMs) == len(n.Ours()),
			"creates a second VM":                              a.Verb == rules.Create && (len(n.VMs()) > 0 || n.Evidence().MayHaveVM),
			"changes Slurm without having read it":             a.Verb == rules.Update && n.Slurm() == nil,
			"clears an administrator's state":                  n.Admin().State != "" && (slices.Contains(a.Steps, slurm.SetResume) || slices.Contains(a.Steps, slurm.SetUndrain)),
		} {
			if happens {
				t.Fatalf("seed %d %s: %+v\nfor %+v\nwith %+v", seed, harm, a, n, n.Slurm())
			}
		}
	}
	if !verbs[rules.Delete] || !verbs[rules.Create] || !verbs[rules.Update] {
		t.Errorf("the states reach only the verbs %v", verbs)
	}
}
