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
func (c *clock) past(text string) time.Time {
	t := timeOf(text)
	if t.IsZero() {
		return t
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return t.Add(-c.lead)
}
