package placement

import (
	"maps"
	"slices"
	"strconv"
	"time"
)

// A stockout is remembered for this long.
const shortageMemory = 3 * time.Minute

// Offer is what can run out in a zone.
type Offer struct {
	Project, MachineType string
	Reservation          string
	Template             uint64 // its GPUs and disks can run out too
	Spot, FlexStart      bool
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

// Rung is one step of a nodeset's ladder: its own settings, or a fallback's.
type Rung struct {
	Offer
	Zones []string // none if it cannot be used just now
}

// AnyZone marks a rung whose regional call has failed. Compute Engine picks one
// zone for an all-or-nothing call and tries no other, so we then pick ourselves.
const AnyZone = "*"

// Mark names a zone of a rung in Wish.Tried.
func Mark(rung int, zone string) string { return strconv.Itoa(rung) + "/" + zone }

// Wish is what decides where a call goes.
type Wish struct {
	Rungs []Rung
	Tried []string // marks of what has failed in this resume
	// Begun is where the cloud may have the order already, as in a queue. No pin
	// or shortage takes it from there.
	Begun []Choice
	// Pinned is the zone of the job's other VMs. It binds if any rung has it.
	Pinned string
	// Preferred is tried first.
	Preferred string
	// OneZone is set if the call cannot leave the choice to Compute Engine.
	OneZone bool
	// Zonal are the machine types for which it never can.
	Zonal map[string]bool
	Short func(offer Offer, zone string) bool
}

// Choice is where a call goes.
type Choice struct {
	Rung  int
	Zones []string
}

// Candidates returns where a call may go, the best first: where it has begun, and
// then each rung that has zones left to try. What is remembered as short comes
// last, and is still asked before a node fails. More marks only shorten the list.
func Candidates(w Wish) []Choice {
	open := func(rung int, zone string) bool {
		return rung < len(w.Rungs) && slices.Contains(w.Rungs[rung].Zones, zone) && !slices.Contains(w.Tried, Mark(rung, zone))
	}
	list := slices.DeleteFunc(slices.Clone(w.Begun), func(c Choice) bool {
		return slices.ContainsFunc(c.Zones, func(zone string) bool { return !open(c.Rung, zone) })
	})
	pinned := slices.ContainsFunc(w.Rungs, func(r Rung) bool { return slices.Contains(r.Zones, w.Pinned) })
	listed := make([]bool, len(w.Rungs))
	for _, skipShort := range []bool{true, false} {
		for i, rung := range w.Rungs {
			zones := slices.DeleteFunc(slices.Clone(rung.Zones), func(zone string) bool {
				return listed[i] || pinned && zone != w.Pinned || !open(i, zone) || skipShort && w.Short(rung.Offer, zone)
			})
			switch {
			case len(zones) == 0:
				continue
			case slices.Contains(zones, w.Preferred):
				zones = []string{w.Preferred}
			case w.OneZone, w.Zonal[rung.MachineType], slices.Contains(w.Tried, Mark(i, AnyZone)):
				zones = zones[:1]
			}
			list, listed[i] = append(list, Choice{i, zones}), true
		}
	}
	return list
}

// Agreed returns the zone that all of zones are, or "".
func Agreed(zones []string) string {
	if len(zones) == 0 || slices.ContainsFunc(zones, func(zone string) bool { return zone != zones[0] }) {
		return ""
	}
	return zones[0]
}
