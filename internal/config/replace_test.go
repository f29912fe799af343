package config

import "testing"

func TestPatternKnowsOnlyTheStar(t *testing.T) {
	for _, c := range []struct {
		pattern Pattern
		text    string
		want    bool
	}{
		{"NHC:*", "NHC: check_fs_mount: /home is not mounted", true},
		{"NHC:*", "NHC:", true},
		{"NHC:*", "after NHC: wait", false},
		{"NHC:*", "nhc: x", false},
		{"bad disk", "bad disk", true},
		{"bad disk", "bad disk, keep it", false},
		{"*GPU [0]?*", "dcgm: GPU [0]? failed", true},
		{"*GPU [0]?*", "dcgm: GPU 0x failed", false},
		{"a*b*b", "ab", false},
		{"a*b*b", "abxb", true},
		{"ab*b", "ab", false},
	} {
		if got := c.pattern.Matches(c.text); got != c.want {
			t.Errorf("%q on %q: got %t", c.pattern, c.text, got)
		}
	}
}
