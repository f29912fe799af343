package main

import (
	"strings"
	"testing"
	"time"
)

func TestMoments(t *testing.T) {
	now := time.Date(2027, 3, 15, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"2027-03-01": "03-01 00:00", "2027-3-1": "03-01 00:00", "2027-02": "02-01 00:00", "2027-03-01 14:05": "03-01 14:05", "2027-03-01T14:05:59": "03-01 14:05",
		"2027-03-01T14:05:00Z": "03-01 15:05", "2027-03-01t14:05-02:00": "03-01 17:05", "Today": "03-15 00:00", "yesterday": "03-14 00:00", "7d": "03-08 12:00", "90m": "03-15 10:30",
		"03/01/2027": "", "7": "", "-7d": "", "2027-02-30": "", "": "", "0001-01-01": "",
	} {
		if got, err := parseMoment(text, now); (err != nil) != (want == "") || err == nil && got.In(now.Location()).Format("01-02 15:04") != want {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
}

func TestCostQuery(t *testing.T) {
	day := func(month time.Month, day int) time.Time { return time.Date(2027, month, day, 0, 0, 0, 0, time.Local) }
	for _, until := range []time.Time{{}, day(4, 1)} {
		if q, err := costQuery(time.Time{}, until, "Jobs", day(3, 15)); err != nil || !q.Since.Equal(day(3, 1)) || q.By != "job" {
			t.Errorf("until %v: %+v, %v", until, q, err)
		}
	}
	for want, args := range map[string][2]time.Time{"future": {day(5, 1)}, "next day": {day(3, 2), day(3, 2)}} {
		if _, err := costQuery(args[0], args[1], "day", day(3, 15)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gives %v", args, err)
		}
	}
}
