package fleet

import (
	"testing"
	"time"
	"unsafe"
)

func TestHistoryIsKeptOnlyWhileThereIsOne(t *testing.T) {
	var n Node
	since := History{UnusableSince: time.Unix(1, 0)}
	n.setHistory(since)
	snapshot := n
	if n.setHistory(since); n.history != snapshot.history {
		t.Error("an unchanged history was copied")
	}
	if n.forget(func(h *History) { h.UnusableSince = time.Time{} }); n.history != nil {
		t.Errorf("an empty history is kept: %+v", n.History())
	}
	if snapshot.History() != since {
		t.Errorf("the snapshot has changed to %+v", snapshot.History())
	}
}

// The next class is an eighth larger, and the allocator's own header takes 8 bytes.
func TestNodeFitsItsSizeClass(t *testing.T) {
	if size := unsafe.Sizeof(Node{}); size > 1024-8 {
		t.Errorf("a node takes %d bytes", size)
	}
}
