package reconcile

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/inbox"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// anyNode draws a node in any state, whether or not the daemon could reach it.
func anyNode(t *rapid.T, w *World) *Node {
	flip := func(label string) bool { return rapid.Bool().Draw(t, label) }
	rarely := func(label string) bool { return rapid.IntRange(0, 5).Draw(t, label) == 5 }
	past := func(label string) time.Time {
		return w.Now.Add(-rapid.SampledFrom([]time.Duration{0, time.Minute, time.Hour}).Draw(t, label))
	}
	n := &Node{Name: "c-n-0", Approved: flip("approved"), Confirmed: past("confirmed"), Checked: past("checked"), Unsure: rarely("unsure")}
	if !rarely("not configured") {
		n.Set, n.Static = w.Config.Nodesets[0], flip("static")
	}
	for id := range rapid.Uint64Range(0, 2).Draw(t, "VMs") {
		n.VMs = append(n.VMs, VM{Spent: flip("spent"), VM: instance.VM{
			Ref: gce.Ref{ID: id + 1}, Created: past("created"), Ours: !rarely("stranger"), Held: rarely("held"), Protected: rarely("protected"),
			Status: rapid.SampledFrom([]gce.Status{gce.Running, gce.Terminated, gce.Repairing, "STAGING", "NEW_STATUS"}).Draw(t, "status"),
		}})
	}
	if flip("boot") {
		n.Boot = &store.Boot{VM: gce.Ref{ID: 1}, Registered: flip("registered")}
	}
	if flip("request") {
		n.Request = &store.Request{Kind: rapid.SampledFrom([]inbox.Kind{inbox.Resume, inbox.Suspend, inbox.ResumeFail}).Draw(t, "kind"), At: past("at")}
	}
	n.Suspicion = Suspicion{Reason: rapid.SampledFrom([]Reason{"", Orphan, NodeRemoved, ReturnToPool, FreshBoot}).Draw(t, "suspicion"), Since: past("since")}
	if !rarely("Slurm unread") {
		v := &View{Known: !rarely("not in Slurm"), JobsRead: true}
		if v.Known {
			v.Base = rapid.SampledFrom([]slurm.Base{slurm.Idle, slurm.Allocated, slurm.Down}).Draw(t, "base")
			v.Flags = rapid.SampledFrom([]slurm.Flags{0, slurm.PoweredDown, slurm.PoweringUp, slurm.PoweringDown}).Draw(t, "power") |
				rapid.SampledFrom([]slurm.Flags{0, slurm.Drain, slurm.NotResponding}).Draw(t, "flag")
			v.Reason = rapid.SampledFrom([]string{"bad disk", "Not responding", "slurm-gcpd: stockout: x", "slurm-gcpd: stale: x"}).Draw(t, "reason")
		}
		n.Observe(v, w.Now)
	}
	return n
}

func TestNoStateLeadsToHarm(t *testing.T) {
	cfg, err := config.Parse("/c.toml", []byte("cluster = 'c'\nproject = 'project'\nregion = 'us-central1'\n[nodeset.n]\ninstance_template = 't'\nmax_nodes = 1"))
	if err != nil {
		t.Fatal(err)
	}
	w := &World{Config: cfg, Now: time.Unix(1e9, 0), Nodesets: map[string]Nodeset{"n": {Ready: true}}}
	nodes := rapid.Custom(func(t *rapid.T) *Node { return anyNode(t, w) })
	for seed := range 20000 {
		n := nodes.Example(seed)
		a := Decide(w, n)
		deletes := func(match func(VM) bool) bool { return a.Verb == Delete && slices.ContainsFunc(a.VMs, match) }
		for harm, happens := range map[string]bool{
			"deletes a VM that is not ours, held or protected": deletes(func(vm VM) bool { return !vm.Deletable() }),
			"deletes unasked without a direct read":            a.Verb == Delete && n.Request == nil && (n.Slurm == nil || !n.Approved || !n.confirmed(w.Now)),
			"deletes the only VM of a node that is up":         a.Verb == Delete && !n.Suspending() && n.Slurm.Up() && len(a.VMs) == len(n.Ours()),
			"creates a second VM":                              a.Verb == Create && (len(n.VMs) > 0 || n.Unsure),
			"changes Slurm without having read it":             a.Verb == Update && n.Slurm == nil,
			"clears an administrator's state":                  n.Admin != nil && (slices.Contains(a.Steps, slurm.SetResume) || slices.Contains(a.Steps, slurm.SetUndrain)),
		} {
			if happens {
				t.Fatalf("seed %d %s: %+v\nfor %+v\nwith %+v", seed, harm, a, n, n.Slurm)
			}
		}
	}
}
