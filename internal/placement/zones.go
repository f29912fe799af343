package placement

import (
	"maps"
	"slices"
	"time"
)

// A stockout is remembered for this long.
const shortageMemory = 3 * time.Minute

// Offer is what can run out in a zone.
type Offer struct {
	Project, MachineType string
	Spot                 bool
}

type offerInZone struct {
	Offer
	zone string
}

type shortage struct {
	size  int // the smallest request that failed
	until time.Time
}

// Shortages remembers recent stockouts, narrowly. The zero value is empty.
type Shortages struct {
	recent map[offerInZone]shortage
}

// Note records that a zone could not supply that many VMs at once.
func (s *Shortages) Note(offer Offer, zone string, size int, now time.Time) {
	maps.DeleteFunc(s.recent, func(_ offerInZone, old shortage) bool { return !now.Before(old.until) })
	if s.recent == nil {
		s.recent = map[offerInZone]shortage{}
	}
	key := offerInZone{offer, zone}
	if old, known := s.recent[key]; !known || size <= old.size {
		s.recent[key] = shortage{size, now.Add(shortageMemory)}
	}
}

// Short reports whether a zone has lately failed a request of that size, or a smaller one.
func (s *Shortages) Short(offer Offer, zone string, size int, now time.Time) bool {
	recent := s.recent[offerInZone{offer, zone}]
	return now.Before(recent.until) && size >= recent.size
}

// Wish is what decides where a call goes.
type Wish struct {
	Allowed []string // in order of preference
	Tried   []string // those that have failed this resume
	// Taken is where the job's other new VMs are.
	Taken []string
	// OneZone is set if the call cannot leave the choice to Compute Engine.
	OneZone bool
	Short   func(zone string) bool
}

// Zones returns the zones for the next call, or none if all have been tried. A
// zone that is remembered as short comes last, and is still asked before a node
// fails.
func Zones(w Wish) []string {
	zones := w.Allowed
	if taken := slices.Compact(slices.Sorted(slices.Values(w.Taken))); len(taken) == 1 && slices.Contains(zones, taken[0]) {
		zones = taken
	}
	zones = slices.DeleteFunc(slices.Clone(zones), func(zone string) bool { return slices.Contains(w.Tried, zone) })
	if promising := slices.DeleteFunc(slices.Clone(zones), w.Short); len(promising) > 0 {
		zones = promising
	}
	if w.OneZone {
		return zones[:min(1, len(zones))]
	}
	return zones
}
