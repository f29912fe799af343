package gce

import (
	"net/http"
	"sync"
	"time"
)

// clock turns the cloud's timestamps into this machine's time, so that no age is
// the difference of two clocks.
type clock struct {
	mu   sync.Mutex
	lead time.Duration // of the cloud's
}

// note takes in a reply's Date, which is the second in which the cloud made it. The
// lead moves only as far as that proves it wrong, so clocks that agree stay at zero.
func (c *clock) note(header http.Header, sent, received time.Time) {
	date, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lead = min(max(c.lead, date.Sub(received)), date.Add(time.Second).Sub(sent))
}

// past reads a timestamp of something that has happened. None is zero, which reads as old.
func (c *clock) past(text string) time.Time { return stampOf(text).Time(c.currentLead()) }

func (c *clock) currentLead() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lead
}

// Stamp is a time on the cloud's clock, in milliseconds since 1970, or 0 for none.
type Stamp int64

func stampOf(text string) Stamp {
	if t := timeOf(text); !t.IsZero() {
		return Stamp(t.UnixMilli())
	}
	return 0
}

// Time returns the stamp on this machine's clock, given the lead of the cloud's.
func (s Stamp) Time(lead time.Duration) time.Time {
	if s == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(s)).Add(-lead).UTC()
}

// Usage is what a VM's record says of its bill. The length of a run is exact only if both ends are read with one Lead.
type Usage struct {
	Started, Stopped Stamp // last
	Lead             time.Duration
	BootDiskGB       int
}

// Teardown is when a delete began and ended. Either is 0 if no operation has shown it.
type Teardown struct{ Began, Ended Stamp }
