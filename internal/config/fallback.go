package config

import (
	"cmp"
	"slices"
)

// maxFallbacks is more than one ResumeTimeout has time for.
const maxFallbacks = 16

// Rung is one way to get a nodeset's VMs: the nodeset itself, or the nodeset
// with a fallback entry's overrides.
type Rung struct {
	Machine
	Zones []string // empty: the region's
}

func (r Rung) sameAs(other Rung) bool {
	reservation := func(r Rung) ReservationRef { return *cmp.Or(r.Reservation, &ReservationRef{}) }
	return r.Template == other.Template && r.MachineType == other.MachineType && r.Provisioning == other.Provisioning &&
		reservation(r) == reservation(other) && slices.Equal(r.Zones, other.Zones)
}

func readZones(t *table, region string) []string {
	return t.list("zones", func(text string) (string, error) { return parseZone(text, region) })
}

// readCapacity reads the keys that say where a nodeset's VMs come from. It
// copies the nodeset's Machine, so that must be complete.
func readCapacity(t *table, set *Nodeset) {
	set.Zones = readReservation(t, &set.Machine, "zones", readZones(t, set.Region))
	set.Placement = readPlacement(t, &set.Machine)
	set.SpreadOverZones = t.boolean("spread_over_zones")
	if set.SpreadOverZones && set.Placement != nil {
		t.fail("spread_over_zones", "cannot go with placement, which arranges VMs within one zone; keep one of the two")
	}
	add := func(t *table, rung Rung) {
		if rung.Reservation != nil && set.Placement != nil && set.Placement.Type == Spread {
			t.fail("reservation", "cannot be used with spread placement; keep one of the two")
		}
		set.Rungs = append(set.Rungs, rung)
	}
	add(t, Rung{set.Machine, set.Zones})
	entries := t.tables("fallback")
	if len(entries) > maxFallbacks {
		t.fail("fallback", "has %d entries, and the most is %d", len(entries), maxFallbacks)
	}
	for i, entry := range entries {
		rung := readRung(entry, set)
		// A mistake in an entry, which is reported anyway, can make it look like another.
		understood := len(entry.faulty)+len(t.faulty) == 0 && !entry.hasUnknown()
		if understood && slices.ContainsFunc(set.Rungs, rung.sameAs) {
			t.fail("fallback", "entry %d repeats the nodeset or an earlier entry; each overrides the nodeset alone, so change or remove it", i+1)
		}
		add(entry, rung)
	}
}

func readRung(t *table, set *Nodeset) Rung {
	m := set.Machine
	m.MachineType = parsed(t, "machine_type", m.MachineType, parseMachineType)
	m.Provisioning = cmp.Or(choice(t, "provisioning", Standard, Spot, FlexStart), m.Provisioning)
	m.Template = readTemplate(t, &m)
	zones := readZones(t, m.Region)
	if !t.has("zones") {
		zones = set.Zones
	}
	zones = readReservation(t, &m, "zones", zones)
	return Rung{m, zones}
}
