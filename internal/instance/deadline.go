package instance

import (
	"strconv"
	"strings"
	"time"
)

// deadlinePrefix begins a value of HoldLabel that ends by itself. Another format would get another prefix.
const deadlinePrefix = "v1-until-"

// Deadline is when a hold ends, in seconds since 1970.
type Deadline uint32

// DeadlineOf rounds a time down to one.
func DeadlineOf(t time.Time) Deadline { return Deadline(t.Unix()) }

// Time returns it as a time.
func (d Deadline) Time() time.Time { return time.Unix(int64(d), 0) }

// Label returns it as a value of HoldLabel.
func (d Deadline) Label() string { return deadlinePrefix + strconv.FormatUint(uint64(d), 10) }

// deadlineIn returns 0 for any other value, which then holds for good.
func deadlineIn(label string) Deadline {
	digits, found := strings.CutPrefix(label, deadlinePrefix)
	if !found {
		return 0
	}
	seconds, _ := strconv.ParseUint(digits, 10, 32)
	return Deadline(seconds)
}
