package cost

import (
	"cmp"
	"slices"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/fleet"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
)

// listLag is how long a new VM can be missing from lists.
const listLag = millis(fleet.ListCatchesUp / time.Millisecond)

// Saw takes a VM that a read has shown, and that has been judged.
func (m *Meter) Saw(vm *instance.VM, began time.Time) {
	l := m.lives[vm.ID]
	if l == nil && (!m.Loaded() || !vm.Ours && vm.Group == "") {
		return
	} else if l == nil {
		l = m.open(vm)
	}
	if l.removed || l.Level == ledger.Gone && ledger.At(began) <= l.known() {
		return
	}
	if l.BootGB == 0 && vm.Usage.BootDiskGB > 0 {
		l.BootGB = int32(vm.Usage.BootDiskGB)
		m.reprice(l)
	}
	firstListed := vm.EverListed && !l.Listed
	if l.Listed = l.Listed || vm.EverListed; l.see(vm.Status, vm.Usage, ledger.At(began), m.now()) || firstListed {
		m.changed(l)
	}
}

// open charges no VM for a time at which the lists have shown that it was not ours. It may have been charged before.
func (m *Meter) open(vm *instance.VM) *life {
	l := &life{Life: ledger.Life{
		VM: vm.Ref, BootGB: int32(vm.Usage.BootDiskGB), Nodeset: cmp.Or(vm.Group, vm.Nodeset), Lead: millis(vm.Usage.Lead.Milliseconds()), Created: cmp.Or(ledger.At(vm.Created), m.now()), Level: ledger.Stopped, Use: ledger.Idle,
	}}
	if set, _ := m.fleet.Config.NodesetOf(vm.Name); set != nil {
		l.Nodeset = set.Name
	} else if vm.Group != "" {
		l.Use = ledger.Login
	}
	kind := m.arrived(vm, l)
	if kind == nil {
		kind = m.catalog.KindOf(l.Nodeset, vm.Ref, vm.MachineType, vm.Provisioning())
	}
	reservation := kind.Reservation
	if vm.Outlook != nil && vm.Outlook.Reservation != "" {
		reservation = vm.Zone + "/" + vm.Outlook.Reservation
	}
	l.Kind, l.Charged = m.priced(kindKey{kind, l.BootGB, reservation}), max(l.Created, m.head.Began, m.head.Listed-listLag)
	m.lives[vm.ID] = l
	m.changed(l)
	return l
}

// kindKey is a kind, with what a VM has shown of itself.
type kindKey struct {
	*ledger.Kind
	bootGB      int32
	reservation string
}

// priced returns a kind at the present price, or the same one if nothing has changed. A price that is no longer known stays.
func (m *Meter) priced(key kindKey) *ledger.Kind {
	if m.kinds[key] == nil {
		kind := *key.Kind
		sized := len(kind.Disks) > 0 && kind.Disks[0].GB == 0 && key.bootGB > 0
		if kind.Reservation = key.reservation; sized {
			kind.Disks = slices.Clone(kind.Disks)
			kind.Disks[0].GB = int(key.bootGB)
		}
		if rate, err := m.catalog.Rate(kind.Goods); err == nil {
			kind.Rate = rate
		}
		if m.kinds[key] = key.Kind; sized || kind.Rate != key.Rate || kind.Reservation != key.Reservation {
			m.kinds[key] = &kind
		}
	}
	return m.kinds[key]
}

// reprice gives a VM the present price.
func (m *Meter) reprice(l *life) {
	key := kindKey{l.Kind, l.BootGB, l.Kind.Reservation}
	if l.Kind.CPUs == 0 {
		if known := m.catalog.KindOf(l.Nodeset, l.VM, l.Kind.MachineType, l.Kind.Provisioning); known.CPUs > 0 {
			key.Kind, key.reservation = known, cmp.Or(key.reservation, known.Reservation)
			if m.fleet.Config.NodesIn(l.Nodeset) == nil { // so only the order has known the template
				kind := *known
				kind.Disks, kind.LocalSSDs = l.Kind.Disks, max(kind.LocalSSDs, l.Kind.LocalSSDs)
				if key.Kind = &kind; len(kind.GPUs) == 0 {
					kind.GPUs = l.Kind.GPUs
				}
			}
		}
	}
	if kind := m.priced(key); kind != l.Kind {
		l.Kind = kind
		m.changed(l)
	}
}

// CatalogRead prices the VMs that have had no price. The others keep theirs until they have been charged up to now.
func (m *Meter) CatalogRead() {
	clear(m.kinds)
	for _, l := range m.lives {
		if !l.Kind.Rate.Known || l.Kind.CPUs == 0 {
			m.reprice(l)
		}
	}
}

// Listed follows Saw for each VM of some zones' lists, which began at those times, or have failed. whole says that no zone is missing.
func (m *Meter) Listed(began map[gce.Zone]time.Time, whole bool) {
	oldest := m.now()
	for _, at := range began {
		oldest = min(oldest, cmp.Or(ledger.At(at), oldest))
	}
	for _, l := range m.lives {
		listed, asked := began[l.VM.Location()]
		at := ledger.At(listed)
		if !asked && whole { // the cluster has long had nothing there
			at = oldest
		}
		if l.Level == ledger.Gone || l.deleting || at <= l.shownAt || !l.Listed && at-l.Created < listLag {
			continue
		}
		// Pages are no snapshot: a VM can slip between two as others go.
		if l.misses++; l.misses > 1 {
			l.vanish(m.now())
			m.changed(l)
		}
	}
	if whole && m.Loaded() {
		m.head.Listed = oldest
	}
}

// Unlisted returns the VM of a name that no list has shown yet, so that only a direct read can tell that it has gone.
func (m *Meter) Unlisted(name string) (vm gce.Ref, exists bool) {
	if l := m.unlisted[name]; l != nil {
		return l.VM, true
	}
	return vm, false
}

// Vanished takes a direct read's word that a VM has gone.
func (m *Meter) Vanished(vm gce.Ref) {
	if l := m.lives[vm.ID]; l != nil && l.Level != ledger.Gone && !l.deleting {
		l.vanish(m.now())
		m.changed(l)
	}
}

// Deleting notes that our delete of a VM leaves. It may have been read only before it was known to be ours.
func (m *Meter) Deleting(vm *instance.VM) {
	if m.lives[vm.ID] == nil && vm.Status != "" {
		m.Saw(vm, vm.Created)
	}
	if l := m.lives[vm.ID]; l != nil {
		l.deleting = true
	}
}

// Deleted takes its outcome.
func (m *Meter) Deleted(vm gce.Ref, t gce.Teardown, err error) {
	l := m.lives[vm.ID]
	if l == nil {
		return
	}
	if l.deleting = false; err == nil && l.Level != ledger.Gone {
		l.removed = true
		l.deleted(t, m.now())
		m.changed(l)
	}
	l.halted = 0
}
