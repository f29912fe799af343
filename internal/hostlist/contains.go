package hostlist

import "strings"

// Contains reports whether an expression stands for a name, without expanding it.
// A malformed item stands for none.
func Contains(expr, name string) bool {
	for item, rest := nextItem(expr); item != ""; item, rest = nextItem(rest) {
		if head, _, _ := strings.Cut(item, "["); !strings.HasPrefix(name, head) {
			continue
		}
		if p, err := parsePattern(item); err == nil && p.matches(name) {
			return true
		}
	}
	return false
}

func (p pattern) matches(name string) bool {
	if len(p.groups) == 0 {
		return name == p.suffix
	}
	g, after := p.groups[0], pattern{groups: p.groups[1:], suffix: p.suffix}
	name, found := strings.CutPrefix(name, g.prefix)
	// What follows the brackets can begin with a digit too.
	for end := 1; found && end <= len(name) && isDigit(name[end-1]); end++ {
		if g.has(name[:end]) && after.matches(name[end:]) {
			return true
		}
	}
	return false
}

func (g group) has(number string) bool {
	n, ok := parseNumber(number)
	for _, s := range g.spans {
		if ok && s.lo <= n && n <= s.hi && string(appendPadded(nil, n, s.width)) == number {
			return true
		}
	}
	return false
}
