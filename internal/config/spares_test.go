package config

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func parseSpares(keys string) (Spares, error) {
	cfg, err := Parse("/c.toml", []byte("cluster='c'\nproject='p'\nregion='r1'\n[nodeset.a]\ninstance_template='t'\nmax_nodes=16\n"+keys))
	if err != nil {
		return Spares{}, err
	}
	return cfg.Nodesets[0].Spares, nil
}

func TestScheduleGivesTheNumberAndItsNextChange(t *testing.T) {
	const berlin, office = `time_zone = "Europe/Berlin", spare_nodes = 8`, `days = "Mon-Fri", from = "08:00", until = "19:00", `
	for _, c := range []struct {
		entry, now, next string
		count            int
	}{
		{office + berlin, "2027-01-04T07:59:59+01:00", "2027-01-04T08:00:00+01:00", 1},
		{office + berlin, "2027-01-04T08:00:00+01:00", "2027-01-04T19:00:00+01:00", 8},
		{office + berlin, "2027-03-26T19:00:00+01:00", "2027-03-29T08:00:00+02:00", 1},
		{`days = "Fri", from = "10pm", until = 06:00:00, ` + berlin, "2027-01-09T05:00:00+01:00", "2027-01-09T06:00:00+01:00", 8},
		{`days = "Fri", from = "22:00", until = "6:00", ` + berlin, "2027-01-08T05:00:00+01:00", "2027-01-08T22:00:00+01:00", 1},
		{`days = ["saturday – Sun", "MON"], ` + berlin, "2027-01-09T12:00:00+01:00", "2027-01-12T00:00:00+01:00", 8},
		{berlin, "2027-01-09T12:00:00+01:00", "", 8},
		// The clocks skip from 02:00 to 03:00 on 28 March, and show 02:00 to 03:00 twice on 31 October.
		{`from = "02:30", until = "04:00", ` + berlin, "2027-03-28T01:59:00+01:00", "2027-03-28T03:00:00+02:00", 1},
		{`days = "Sun", from = "02:10", until = "02:50", ` + berlin, "2027-03-21T03:00:00+01:00", "2027-04-04T02:10:00+02:00", 1},
		{`from = "01:00", until = "02:30", ` + berlin, "2027-10-31T02:15:00+02:00", "2027-10-31T02:30:00+02:00", 8},
		{`from = "01:00", until = "02:30", ` + berlin, "2027-10-31T02:15:00+01:00", "2027-11-01T01:00:00+01:00", 1},
		{`days = "Sat,Sun", time_zone = "utc", spare_nodes = 0`, "2027-01-09T12:00:00Z", "2027-01-11T00:00:00Z", 0},
		{office + berlin + `}, {from = "12:00", until = "24:00", time_zone = "UTC", spare_nodes = 4`, "2027-01-04T14:00:00+01:00", "2027-01-04T19:00:00+01:00", 8},
	} {
		spares, err := parseSpares("spare_nodes = 1\nschedule = [{" + c.entry + "}]")
		now, _ := time.Parse(time.RFC3339, c.now)
		if at, _ := spares.Next(now); err != nil || spares.At(now) != c.count || at.IsZero() != (c.next == "") || c.next != "" && at.Format(time.RFC3339) != c.next {
			t.Errorf("%s at %s: %d until %s, %v", c.entry, c.now, spares.At(now), at, err)
		}
	}
}

func TestNumberHoldsUntilItsNextChange(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var s Spares
		for range 1 + random.IntN(3) {
			zone, err := time.LoadLocation([]string{"Europe/Berlin", "America/Havana", "Australia/Lord_Howe", "Asia/Kathmandu"}[random.IntN(4)])
			if err != nil {
				t.Fatal(err)
			}
			w := Window{From: time.Duration(random.IntN(8)) * 30 * time.Minute, Zone: zone, Spares: 1 + random.IntN(3)}
			w.Until = w.From + time.Duration(1+random.IntN(47))*30*time.Minute
			w.Days[random.IntN(7)], w.Days[time.Sunday] = true, true
			s.Schedule = append(s.Schedule, w)
		}
		now := time.Date(2027, []time.Month{3, 10}[random.IntN(2)], 1+random.IntN(40), random.IntN(24), 0, 0, 0, time.UTC)
		next, count := s.Next(now)
		for at := now; at.Before(next); at = at.Add(15 * time.Minute) {
			if s.At(at) != s.At(now) {
				t.Fatalf("%+v changes at %s, and not at %s", s, at, next)
			}
		}
		if next.IsZero() || s.At(next) != count || count == s.At(now) {
			t.Fatalf("%+v does not change at %s", s, next)
		}
	}
}

func TestSparesAreRefusedWithTheReason(t *testing.T) {
	const entry = "[[nodeset.a.schedule]]\nspare_nodes = 1\n"
	for keys, want := range map[string]string{
		"spare_nodes = 17": "only 16 nodes",
		"spare_nodes = 1\nplacement = { type = 'compact', scope = 'job' }":                   "joins its job's policy",
		"provisioning = 'flex-start'\n" + entry + "time_zone = 'UTC'":                        "wait in a queue",
		"spare_nodes = 2\nmachine_type = 'ct6e-standard-4t'\nplacement.tpu_topology = '4x4'": "a multiple of 4",
		entry:                                                       "time_zone: is missing",
		entry + "time_zone = 'EST'":                                 "full name",
		entry + "time_zone = 'Europe/Atlantis'":                     "full name",
		entry + "time_zone = 'UTC'\ndays = '1-5'":                   "no day",
		entry + "time_zone = 'UTC'\ndays = []":                      "names no day",
		entry + "time_zone = 'UTC'\nfrom = 8":                       "no time of day",
		entry + "time_zone = 'UTC'\nuntil = '0:00'\nfrom = '00:00'": "the same as from",
		"schedule = { time_zone = 'UTC' }":                          "spare_nodes: is missing",
	} {
		if _, err := parseSpares(keys); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}
