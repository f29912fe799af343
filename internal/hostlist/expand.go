// Package hostlist reads and writes Slurm's hostlist expressions, such as
// "gpu[001-064],login1".
package hostlist

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// MaxNames is the most names one expression may stand for: the size of
// Slurm's largest cluster.
const MaxNames = 65536

const (
	maxNameLen = 255 // DNS's limit, which also keeps a whole list under 16 MiB
	maxDigits  = 19  // every such number fits the 64 bits that Slurm keeps
)

// ErrTooMany is wrapped by the error for an expression past MaxNames.
var ErrTooMany = errors.New("more than 65536 names, which is Slurm's limit for a cluster")

// span is a run of numbers, zero-padded to width.
type span struct {
	lo, hi uint64
	width  int
}

// group is one pair of brackets and the text before it.
type group struct {
	prefix string
	spans  []span
}

// pattern is one item of a list.
type pattern struct {
	groups []group
	suffix string
	count  int
}

// Expand returns the names an expression stands for, in Slurm's order and with
// duplicates kept. Malformed input that Slurm would turn into arbitrary names,
// such as "n[1-]", is refused.
func Expand(expr string) ([]string, error) {
	// Count first, so that an oversized list costs no memory.
	total := 0
	for item, rest := nextItem(expr); item != ""; item, rest = nextItem(rest) {
		p, err := parsePattern(item)
		if total += p.count; err == nil && total > MaxNames {
			err = ErrTooMany
		}
		if err != nil {
			return nil, fmt.Errorf("node list %q: %w", shorten(item), err)
		}
	}
	names := make([]string, 0, total)
	for item, rest := nextItem(expr); item != ""; item, rest = nextItem(rest) {
		p, _ := parsePattern(item) // it parsed above
		names = p.appendNames(names)
	}
	return names, nil
}

// nextItem cuts off the first item. Commas and blanks separate items, except
// inside brackets.
func nextItem(expr string) (item, rest string) {
	expr = strings.TrimLeft(expr, ", \t\r\n")
	inside := false
	for i := range len(expr) {
		switch expr[i] {
		case '[', ']':
			inside = expr[i] == '['
		case ',', ' ', '\t', '\r', '\n':
			if !inside {
				return expr[:i], expr[i:]
			}
		}
	}
	return expr, ""
}

func parsePattern(item string) (pattern, error) {
	p := pattern{count: 1}
	longest, finalDigits := 0, 0
	for {
		text, rest, bracket := strings.Cut(item, "[")
		if i := strings.IndexFunc(text, forbidden); i >= 0 {
			return p, fmt.Errorf("unexpected %q", text[i])
		}
		if longest += len(text); longest > maxNameLen {
			return p, fmt.Errorf("a name is longer than %d characters", maxNameLen)
		}
		stem := strings.TrimRight(text, digits)
		if stem != "" {
			finalDigits = 0
		}
		finalDigits += len(text) - len(stem)
		if !bracket {
			if finalDigits > maxDigits {
				return p, fmt.Errorf("a number has more than %d digits", maxDigits)
			}
			p.suffix = text
			return p, nil
		}
		body, after, closed := strings.Cut(rest, "]")
		if !closed {
			return p, errors.New(`"[" is never closed`)
		}
		spans, count, width, err := parseSpans(body)
		if err != nil {
			return p, err
		}
		if count > MaxNames/p.count {
			return p, ErrTooMany
		}
		p.count *= count
		p.groups = append(p.groups, group{text, spans})
		longest += width
		finalDigits += width
		item = after
	}
}

// forbidden also covers braces: they call a function that only slurmctld can
// evaluate.
func forbidden(r rune) bool {
	return r < ' ' || r == 0x7f || r == ']' || r == '{' || r == '}'
}

// parseSpans reads "1,5-7", and says how many numbers that is and how wide the
// widest prints.
func parseSpans(body string) (spans []span, count, width int, err error) {
	for text := range strings.SplitSeq(body, ",") {
		loText, hiText, isRange := strings.Cut(text, "-")
		if !isRange {
			hiText = loText
		}
		lo, loOK := parseNumber(loText)
		hi, hiOK := parseNumber(hiText)
		switch {
		case !loOK || !hiOK:
			return nil, 0, 0, fmt.Errorf("%q is not a number or a range such as 1-8", shorten(text))
		case hi < lo:
			return nil, 0, 0, fmt.Errorf("the range %s runs backwards", text)
		case hi-lo >= uint64(MaxNames-count):
			return nil, 0, 0, ErrTooMany
		}
		// The lower bound alone sets the padding: n[01-3] ends in n03.
		spans = append(spans, span{lo, hi, len(loText)})
		count += int(hi-lo) + 1
		width = max(width, len(loText), len(hiText))
	}
	return spans, count, width, nil
}

func parseNumber(text string) (uint64, bool) {
	n, err := strconv.ParseUint(text, 10, 64)
	return n, err == nil && len(text) <= maxDigits
}

// appendNames follows Slurm's order: the last group counts fastest, then the
// first, the second and so on.
func (p pattern) appendNames(names []string) []string {
	if len(p.groups) == 0 {
		return append(names, p.suffix)
	}
	heads := []string{""}
	last := len(p.groups) - 1
	for _, g := range p.groups[:last] {
		var longer []string
		for _, part := range g.appendTo(nil, "", "") {
			for _, head := range heads {
				longer = append(longer, head+part)
			}
		}
		heads = longer
	}
	for _, head := range heads {
		names = p.groups[last].appendTo(names, head, p.suffix)
	}
	return names
}

func (g group) appendTo(names []string, head, tail string) []string {
	buf := append(append(make([]byte, 0, 64), head...), g.prefix...)
	for _, s := range g.spans {
		for n := s.lo; n <= s.hi; n++ {
			names = append(names, string(append(appendPadded(buf, n, s.width), tail...)))
		}
	}
	return names
}

func appendPadded(buf []byte, n uint64, width int) []byte {
	var scratch [maxDigits + 1]byte
	text := strconv.AppendUint(scratch[:0], n, 10)
	for range width - len(text) {
		buf = append(buf, '0')
	}
	return append(buf, text...)
}

func shorten(text string) string {
	const limit = 60
	if len(text) <= limit {
		return text
	}
	return text[:limit] + "..."
}
