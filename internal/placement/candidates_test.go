package placement

import (
	"fmt"
	"testing"
)

func TestCandidates(t *testing.T) {
	queued := []Choice{{1, []string{"b"}}}
	for name, c := range map[string]struct {
		wish Wish
		want string
	}{
		"each rung once, what is short last":   {Wish{}, "[{1 [a b]} {0 [a]}]"},
		"where it has begun comes first":       {Wish{Begun: queued, Pinned: "a"}, "[{1 [b]} {1 [a]} {0 [a]}]"},
		"unless that is ruled out":             {Wish{Begun: queued, Tried: []string{Mark(1, "b")}}, "[{1 [a]} {0 [a]}]"},
		"or the config no longer has the zone": {Wish{Begun: []Choice{{0, []string{"b"}}}}, "[{1 [a b]} {0 [a]}]"},
		"or the rung":                          {Wish{Begun: []Choice{{2, []string{"a"}}}}, "[{1 [a b]} {0 [a]}]"},
		"nothing is left":                      {Wish{Begun: queued, Tried: []string{Mark(0, "a"), Mark(1, "a"), Mark(1, "b")}}, "[]"},
	} {
		c.wish.Rungs = []Rung{{Offer{Spot: true}, []string{"a"}}, {Offer{}, []string{"a", "b"}}}
		c.wish.Short = func(offer Offer, _ string) bool { return offer.Spot }
		if got := fmt.Sprint(Candidates(c.wish)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
