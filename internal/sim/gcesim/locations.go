package gcesim

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
)

// zoneChooser deals a bulk call's VMs out to zones.
type zoneChooser struct {
	zones    []*zone
	room     map[*zone]int // what is left of maxCount
	balanced bool
	turn     int
}

func (c *Cloud) newZoneChooser(k *call, s *spec, policy *computepb.LocationPolicy, minCount int) (*zoneChooser, *refusal) {
	if k.zone != nil {
		return &zoneChooser{zones: []*zone{k.zone}, room: map[*zone]int{k.zone: maxBulkCount}}, c.checkZone(s, k.zone)
	}
	if s.machine.series == "a3" && s.machine.gpus == 8 {
		return nil, refuse(http.StatusBadRequest, "invalid", "CT machine types are not supported in regional scope.")
	}
	room, refused := allowedZones(k.region, policy)
	if refused != nil {
		return nil, refused
	}
	shape := policy.GetTargetShape()
	single := shape == "" || shape == "ANY_SINGLE_ZONE"
	chooser := &zoneChooser{room: room, balanced: shape == "BALANCED"}
	total := 0
	for _, z := range k.region.zones {
		if room[z] <= 0 || (single && room[z] < minCount) {
			continue
		}
		unfit := c.checkZone(s, z)
		if unfit == nil && c.unreachable[z.name] {
			unfit = unavailable()
		}
		if refused = cmp.Or(refused, unfit); unfit == nil {
			chooser.zones = append(chooser.zones, z)
			total += room[z]
		}
	}
	if total < minCount {
		return nil, cmp.Or(refused, invalid("resource.locationPolicy", shape, "The allowed zones cannot hold minCount instances."))
	}
	zones := chooser.zones
	c.rand.Shuffle(len(zones), func(i, j int) { zones[i], zones[j] = zones[j], zones[i] })
	if single {
		chooser.zones = zones[:1]
	}
	return chooser, nil
}

// allowedZones returns the most VMs that the policy allows in each zone.
func allowedZones(r *region, policy *computepb.LocationPolicy) (map[*zone]int, *refusal) {
	find := func(key string) (*zone, *refusal) {
		name, ok := strings.CutPrefix(key, "zones/")
		if z := r.project.zones[name]; ok && z != nil && z.region == r {
			return z, nil
		}
		return nil, invalid("resource.locationPolicy", key, "Must be 'zones/ZONE', with a zone of region '"+r.name+"'.")
	}
	room := map[*zone]int{}
	for _, entry := range policy.GetZones() {
		z, refused := find(entry.GetZone())
		if refused != nil {
			return nil, refused
		}
		room[z] = maxBulkCount
	}
	if len(room) == 0 {
		// locations is no allow-list: the zones that it leaves out are allowed.
		for _, z := range r.zones {
			room[z] = maxBulkCount
		}
	}
	for _, key := range slices.Sorted(maps.Keys(policy.GetLocations())) {
		z, refused := find(key)
		if refused != nil {
			return nil, refused
		}
		location := policy.GetLocations()[key]
		if location.GetPreference() == "DENY" {
			room[z] = 0
		} else if most := int(location.GetConstraints().GetMaxCount()); most > 0 {
			room[z] = min(room[z], most)
		}
	}
	return room, nil
}

// next prefers a zone where the VM fits. It returns nil once every maxCount is reached.
func (ch *zoneChooser) next(fits func(*zone) bool) *zone {
	var choice *zone
	for i := range ch.zones {
		at := (ch.turn + i) % len(ch.zones)
		z := ch.zones[at]
		if ch.room[z] <= 0 {
			continue
		}
		choice = cmp.Or(choice, z)
		if len(ch.zones) == 1 || fits(z) {
			choice, ch.turn = z, at
			break
		}
	}
	if ch.balanced {
		ch.turn++
	}
	ch.room[choice]--
	return choice
}
