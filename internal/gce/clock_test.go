package gce

import (
	"net/http"
	"testing"
	"time"
)

func TestClockFollowsTheCloudsLead(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	var c clock
	for _, lead := range []time.Duration{0, 2 * time.Minute, -2*time.Minute - 400*time.Millisecond, 0} {
		// A long wait among the quick replies proves little, and must spoil nothing.
		for _, took := range []time.Duration{70 * time.Millisecond, 2 * time.Minute, 70 * time.Millisecond, 2 * time.Minute} {
			date := now.Add(took / 2).Add(lead).Format(http.TimeFormat)
			c.note(http.Header{"Date": {date}}, now, now.Add(took))
			now = now.Add(took)
		}
		c.note(http.Header{}, now, now)
		if off := c.past(now.Add(lead).Format(time.RFC3339Nano)).Sub(now).Abs(); off > 1100*time.Millisecond {
			t.Errorf("with a lead of %s, a timestamp is off by %s", lead, off)
		}
	}
	if got := c.past(""); !got.IsZero() {
		t.Errorf("no timestamp reads as %s", got)
	}
}
