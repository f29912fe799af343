package fleet

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// Recover continues from the records. Every request among them has waited, so it is checked
// against Slurm and the cloud before anything more is done.
func (f *Fleet) Recover(state store.State) {
	for _, name := range slices.Sorted(maps.Keys(state.Nodes)) {
		n := f.Enrol(name)
		n.record = *state.Nodes[name]
		if boot := n.record.Boot; boot != nil {
			n.vms.list = []VM{{VM: instance.VM{Ref: boot.VM, Ours: true, Spot: boot.Spot}, Spent: boot.Registered}}
		}
		if notice := n.record.Notice; notice != nil {
			n.failure = &Failure{Cause: Cause{Reason: notice.Reason, Detail: notice.Detail}, Jobs: notice.Jobs, TellOnly: true}
		}
		e := &n.evidence
		n.hooks.latest, e.LacksJobData = n.Request().At, n.Resuming()
		e.Precaution = n.record.Member != nil && n.record.Member.RequestID == "" && f.Recorded && !f.HasBackup
		e.MayHaveVM = e.MayHaveVM || n.record.Unlisted || n.HasRequest() || n.Unregistered()
		n.Review()
	}
	for name, health := range state.Health {
		f.nodeset(name).Health = *health
	}
}

// MayLackRecords reports whether there can be VMs from before our term that neither records nor lists show.
func (w *World) MayLackRecords() bool {
	return (w.HasBackup || !w.Recorded) && w.Now.Sub(w.Listening) < ListCatchesUp
}

// Recall takes a VM that only the ledger speaks of, as if the lost records still did. Lists lag, so the sync reads it directly.
func (f *Fleet) Recall(vm gce.Ref) {
	if n := f.Node(vm.Name); !f.Recorded && n != nil && n.Set != nil && len(n.vms.list) == 0 && !n.Pending() && !n.CloudBusy() {
		n.vms.list, n.evidence.SearchedAt = []VM{{VM: instance.VM{Ref: vm, Ours: true}}}, time.Time{} // or a resume could take it unread
		n.touch()
	}
}

func (n *Node) save() {
	n.fleet.journal.nodes[n.Name] = true
	n.fleet.changes++
}

// SaveAll has every record written again, and those of these other nodes dropped.
func (f *Fleet) SaveAll(others ...string) {
	for _, name := range slices.Concat(others, Names(f.roster)) {
		f.journal.nodes[name] = true
	}
	for name := range f.nodesets {
		f.journal.health[name] = true
	}
	f.Registry.Saved(false)
}

// Unsaved adds the records that have changed to a commit. A nil one is to be dropped.
func (f *Fleet) Unsaved(changes *store.State) {
	if f.Registry.Changed() {
		changes.Estate = f.Registry.Estate()
	}
	for name := range f.journal.nodes {
		changes.Nodes[name] = nil
		if n := f.nodes[name]; n != nil && n.record != (store.Node{}) {
			changes.Nodes[name] = &n.record
		}
	}
	for name := range f.journal.health {
		changes.Health[name] = nil
		if health := f.Nodeset(name).Health; !reflect.ValueOf(health).IsZero() {
			changes.Health[name] = &health
		}
	}
}

// Saved notes that they have been written.
func (f *Fleet) Saved() {
	f.journal.nodes = map[string]bool{} // not cleared: it would stay as large as the largest burst, and as slow
	clear(f.journal.health)
	f.Registry.Saved(true)
}
