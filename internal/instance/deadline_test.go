package instance

import (
	"testing"
	"time"
)

// The value is a stored format.
func TestDeadlineOfAHold(t *testing.T) {
	const label = "v1-until-1798761600"
	if at := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC); DeadlineOf(at).Label() != label || !deadlineIn(label).Time().Equal(at) {
		t.Errorf("got %s and %s", DeadlineOf(at).Label(), deadlineIn(label).Time())
	}
	for _, other := range []string{"true", "v2-until-1798761600", "v1-until-", "v1-until-x"} {
		if deadlineIn(other) != 0 {
			t.Errorf("%s ends by itself", other)
		}
	}
}
