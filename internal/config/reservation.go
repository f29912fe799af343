package config

import (
	"fmt"
	"strings"
)

// ReservationRef names a reservation, or a block or sub-block of one. Its zone
// is that of its VMs.
type ReservationRef struct {
	Project  string // the owner
	Name     string
	Block    string
	SubBlock string
}

// String returns the reference as a VM of another project gives it.
func (r ReservationRef) String() string { return r.From("") }

// From returns the reference as a VM of a project gives it: only a shared
// reservation names its owner.
func (r ReservationRef) From(project string) string {
	text := r.Name
	if r.Project != project {
		text = "projects/" + r.Project + "/reservations/" + text
	}
	if r.Block != "" {
		text += "/reservationBlocks/" + r.Block
	}
	if r.SubBlock != "" {
		text += "/reservationSubBlocks/" + r.SubBlock
	}
	return text
}

// parseReservation reads a name or a link, and the zone that a link may hold.
func parseReservation(text, project string) (ref ReservationRef, zone string, err error) {
	path := strings.Trim(strings.ToLower(text), "/")
	if _, rest, found := strings.Cut(path, "/projects/"); found && strings.Contains(path, "//") {
		path = "projects/" + rest
	}
	parts := strings.Split(path, "/")
	if len(parts)%2 == 1 {
		parts = append([]string{"reservations"}, parts...)
	}
	ok := true
	take := func(collection string, valid func(string) bool) (name string) {
		if len(parts) > 0 && parts[0] == collection {
			name, parts = parts[1], parts[2:]
			ok = ok && valid(name)
		}
		return name
	}
	if ref.Project = take("projects", func(id string) bool { _, err := parseProject(id); return err == nil }); ref.Project == "" {
		ref.Project = project
	}
	zone = take("zones", isName)
	ref.Name = take("reservations", isName)
	ref.Block = take("reservationblocks", isName)
	ref.SubBlock = take("reservationsubblocks", isName)
	if !ok || len(parts) > 0 || ref.Name == "" || (ref.SubBlock != "" && ref.Block == "") {
		return ref, "", fmt.Errorf("%s is neither a reservation's name nor projects/OWNER/reservations/NAME, "+
			"which /reservationBlocks/BLOCK and then /reservationSubBlocks/SUB may follow", quote(text))
	}
	return ref, zone, nil
}

// readReservation gives a machine the table's reservation, and returns the
// machine's zones. A link's zone stands in unless the table has the zone key.
func readReservation(t *table, m *Machine, zoneKey string, zones []string) []string {
	linked := ""
	m.Reservation = optional(t, "reservation", func(text string) (*ReservationRef, error) {
		ref, zone, err := parseReservation(text, m.Project)
		if err == nil && zone != "" {
			linked, err = parseZone(zone, m.Region)
		}
		return &ref, err
	})
	if m.Reservation == nil {
		return zones
	}
	if linked != "" && !t.has(zoneKey) {
		zones = []string{linked}
	}
	switch {
	case m.Provisioning == Spot:
		t.fail("reservation", `cannot be used by Spot VMs; set provisioning = "standard" beside it`)
	case m.Provisioning == FlexStart:
		t.fail("reservation", `cannot be used by flex-start VMs; set provisioning = "standard" beside it`)
	case t.faulty[zoneKey]:
	case len(zones) != 1:
		t.fail("reservation", "lies in one zone; name that zone, and no other, in %s beside it", zoneKey)
	case linked != "" && linked != zones[0]:
		t.fail("reservation", "is in %s, but %s names %s; change one of the two", linked, zoneKey, zones[0])
	}
	return zones
}
