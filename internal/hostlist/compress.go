package hostlist

import (
	"cmp"
	"slices"
	"strings"
)

const digits = "0123456789"

// split cuts a name before its final number, which is empty if there is none.
func split(name string) (prefix, number string) {
	i := len(name)
	for i > 0 && isDigit(name[i-1]) {
		i--
	}
	i = max(i, len(name)-maxDigits)
	return name[:i], name[i:]
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// Compress returns an expression for the names, in the order given. As in
// Slurm, only each name's final number is folded.
func Compress(names []string) string {
	var out []byte
	for len(names) > 0 {
		if len(out) > 0 {
			out = append(out, ',')
		}
		prefix, number := split(names[0])
		n := 1
		for ; number != "" && n < len(names); n++ {
			if p, next := split(names[n]); p != prefix || next == "" {
				break
			}
		}
		if n == 1 {
			out = append(out, names[0]...)
		} else {
			out = appendFolded(out, prefix, names[:n])
		}
		names = names[n:]
	}
	return string(out)
}

// appendFolded writes names that are all prefix and a number.
func appendFolded(out []byte, prefix string, names []string) []byte {
	out = append(append(out, prefix...), '[')
	var next []byte
	for i := 0; i < len(names); {
		first := names[i][len(prefix):]
		last := first
		n, _ := parseNumber(first) // split only cuts off numbers that parse
		for i++; i < len(names); i++ {
			n++
			next = appendPadded(next[:0], n, len(first))
			if names[i][len(prefix):] != string(next) {
				break
			}
			last = names[i][len(prefix):]
		}
		out = append(out, first...)
		if last != first {
			out = append(append(out, '-'), last...)
		}
		out = append(out, ',')
	}
	out[len(out)-1] = ']'
	return out
}

// Sort puts names in Slurm's order: prefixes naturally (c2 before c10), then
// final numbers by width and value (n2 before n01).
func Sort(names []string) {
	slices.SortFunc(names, func(a, b string) int {
		aPrefix, aNumber := split(a)
		bPrefix, bNumber := split(b)
		if aPrefix != bPrefix {
			return compareNaturally(aPrefix, bPrefix)
		}
		return compareNumbers(aNumber, bNumber)
	})
}

// Sorted returns an expression for the names in Slurm's order, and leaves the
// slice as it is.
func Sorted(names []string) string {
	names = slices.Clone(names)
	Sort(names)
	return Compress(names)
}

func compareNumbers(a, b string) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

func compareNaturally(a, b string) int {
	for a != "" && b != "" {
		if !isDigit(a[0]) || !isDigit(b[0]) {
			if a[0] != b[0] {
				return cmp.Compare(a[0], b[0])
			}
			a, b = a[1:], b[1:]
			continue
		}
		aRest, bRest := strings.TrimLeft(a, digits), strings.TrimLeft(b, digits)
		if c := compareNumbers(a[:len(a)-len(aRest)], b[:len(b)-len(bRest)]); c != 0 {
			return c
		}
		a, b = aRest, bRest
	}
	return cmp.Compare(len(a), len(b))
}

// Ranges is Compress in pieces, none of which has a comma.
func Ranges(names []string) (pieces []string) {
	for item, rest := nextItem(Compress(names)); item != ""; item, rest = nextItem(rest) {
		prefix, spans, folded := strings.Cut(strings.TrimSuffix(item, "]"), "[")
		if !folded {
			pieces = append(pieces, item)
			continue
		}
		for span := range strings.SplitSeq(spans, ",") {
			pieces = append(pieces, prefix+"["+span+"]")
		}
	}
	return pieces
}
