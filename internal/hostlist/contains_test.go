package hostlist

import (
	"slices"
	"testing"
)

func TestContainsAgreesWithExpand(t *testing.T) {
	lists := map[string][]string{}
	candidates := []string{"", "n", "n-1", "n99999999999999999999999"}
	for _, expr := range []string{"", "n1", "n[1-12]", "n[01-12]", "n[8-11,007]", "n1[0-2]", "n[1-11]1", "r[1-2]n[1-3],n[5]", "n[1-12][1-2]", "n[0-1]-ib login", "n[1-]"} {
		lists[expr], _ = Expand(expr) // a malformed list has no names
		candidates = append(candidates, lists[expr]...)
	}
	for expr, names := range lists {
		for _, name := range candidates {
			if got, want := Contains(expr, name), slices.Contains(names, name); got != want {
				t.Errorf("Contains(%q, %q) = %t", expr, name, got)
			}
		}
	}
}
