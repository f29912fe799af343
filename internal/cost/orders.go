package cost

import (
	"cmp"
	"maps"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/instance"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
)

// order says what its VMs are, and bounds the cost of those that come and go unseen.
type order struct {
	ledger.Order
	open  bool // its call runs in this term
	came  []*life
	ended millis // when that has ended
}

func (m *Meter) expect(id string, o *order) {
	m.orders[id] = o
	for _, name := range o.Names {
		if before := m.expected[name]; before == nil || before.Since <= o.Since {
			m.expected[name] = o
		}
	}
}

// Ordered notes that a call for VMs leaves, or is followed after a restart.
func (m *Meter) Ordered(id, nodeset string, names []string, kind *ledger.Kind, since time.Time) {
	if o := m.orders[id]; o != nil {
		since, kind = min(o.Since, ledger.At(since)).Time(), cmp.Or(kind, o.Kind)
	}
	if m.Loaded() && kind != nil {
		m.expect(id, &order{Order: ledger.Order{Nodeset: nodeset, Kind: kind, Names: names, Since: ledger.At(since)}, open: true})
		m.unsaved.orders[id] = true
	}
}

// arrived returns the kind of a new VM, if an order accounts for it.
func (m *Meter) arrived(vm *instance.VM, l *life) *ledger.Kind {
	o := m.expected[vm.Name]
	if o == nil || ledger.At(vm.Created) < o.Since-clockError || o.Kind.MachineType != vm.MachineType || o.Kind.Provisioning != vm.Provisioning() {
		return nil
	}
	if delete(m.expected, vm.Name); o.open && vm.Status != gce.Running {
		o.came = append(o.came, l)
	}
	return o.Kind
}

// OrderEnded follows Saw for the order's VMs. unmade reports whether a name is known to have had none.
func (m *Meter) OrderEnded(id string, unmade func(name string) bool) {
	o := m.orders[id]
	if o == nil || o.ended != 0 {
		return
	}
	for _, name := range o.Names {
		if m.expected[name] == o && unmade(name) {
			delete(m.expected, name)
		}
	}
	for _, l := range o.came {
		if l.Started == 0 && l.Level != ledger.Gone && unmade(l.VM.Name) {
			l.unmade(m.now())
			m.changed(l)
		}
	}
	m.end(id, o)
}

// end bounds what the missing VMs can have cost, if they came and went between two lists.
func (m *Meter) end(id string, o *order) {
	missing := 0
	for _, name := range o.Names {
		if m.expected[name] == o {
			missing++
		}
	}
	unseen := m.now() - max(o.Since, m.head.Listed-listLag) + minimum
	m.charge(ledger.Key{Period: ledger.HourOf(m.now()), Nodeset: o.Nodeset, Use: ledger.Unseen}, ledger.Amount{More: price.Money(missing) * o.Kind.Rate.Running.For(unseen.Duration())})
	o.open, o.ended, o.came, m.unsaved.orders[id] = false, m.now(), nil, true
	if missing == 0 { // or else a restart must still know what the VMs are
		delete(m.orders, id)
	}
}

// forgetOrders ends those that an earlier term has left, and drops the names that no VM has come for.
func (m *Meter) forgetOrders() {
	stale := func(_ string, o *order) bool { return !o.open && m.head.Listed-o.ended > listLag }
	for id, o := range m.orders {
		if !o.open && o.ended == 0 {
			m.end(id, o)
		} else if stale(id, o) {
			delete(m.orders, id)
			m.unsaved.orders[id] = true
		}
	}
	maps.DeleteFunc(m.expected, stale)
	if len(m.expected) == 0 {
		m.expected = map[string]*order{} // or it would stay as large as the largest burst
	}
}
