package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/BurntSushi/toml"
)

// document is a parsed file being read. Decoding into structs would stop at
// the first mistake, so values are asked for one by one and mistakes collected.
type document struct {
	path   string
	meta   toml.MetaData
	tables []*table
	report Error
}

// table is one TOML table. Asking for a key is what makes it a known key.
type table struct {
	doc     *document
	parent  *table
	path    toml.Key
	entries map[string]toml.Primitive
	known   []string
	open    bool            // its keys are the user's own names
	faulty  map[string]bool // keys already reported
	// The library keeps one line for a key, so in a list only the last table's are right.
	shadowed bool
}

func parseDocument(path, text string) (*table, error) {
	if err := checkDepth(text); err != nil {
		return nil, err
	}
	doc := &document{path: path}
	root := doc.newTable(nil, nil)
	var err error
	doc.meta, err = toml.Decode(text, &root.entries)
	return root, err
}

func (d *document) newTable(parent *table, path toml.Key) *table {
	t := &table{doc: d, parent: parent, path: path, shadowed: parent != nil && parent.shadowed}
	d.tables = append(d.tables, t)
	return t
}

// value returns what the file has for a key, or nil.
func (t *table) value(key string) any {
	if !t.open && !slices.Contains(t.known, key) {
		t.known = append(t.known, key)
	}
	var value any
	if entry, ok := t.entries[key]; !ok || t.doc.meta.PrimitiveDecode(entry, &value) != nil {
		return nil
	}
	return value
}

func (t *table) has(key string) bool { return t.value(key) != nil }

// table returns a nested table, which is empty if the file has none.
func (t *table) table(key string) *table {
	child := t.doc.newTable(t, t.keyPath(key))
	switch value := t.value(key).(type) {
	case nil:
	case map[string]any:
		if err := t.doc.meta.PrimitiveDecode(t.entries[key], &child.entries); err != nil {
			t.fail(key, "%v", err)
		}
	default:
		t.mistyped(key, value, "a table, such as ["+child.path.String()+"] or { key = value }")
	}
	return child
}

// tables returns a list of tables. One table is a list of one.
func (t *table) tables(key string) []*table {
	value := t.value(key)
	switch value := value.(type) {
	case nil:
		return nil
	case map[string]any:
		return []*table{t.table(key)}
	case []any:
		if slices.ContainsFunc(value, func(item any) bool { _, ok := item.(map[string]any); return !ok }) {
			t.fail(key, "must hold tables, such as [{ key = value }]")
			return nil
		}
	}
	var items []map[string]toml.Primitive
	if t.doc.meta.PrimitiveDecode(t.entries[key], &items) != nil {
		t.mistyped(key, value, "a table or a list of tables, such as [{ key = value }]")
		return nil
	}
	children := make([]*table, len(items))
	for i, entries := range items {
		child := t.doc.newTable(t, t.keyPath(key))
		if len(items) > 1 {
			child.path = append(child.path, strconv.Itoa(i+1))
		}
		child.entries, child.shadowed = entries, child.shadowed || i < len(items)-1
		children[i] = child
	}
	return children
}

// hasUnknown reports whether the table has a key that nothing has asked for.
func (t *table) hasUnknown() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(t.entries)), func(key string) bool { return !slices.Contains(t.known, key) })
}

// names returns the sorted keys of a table whose keys the user chooses.
func (t *table) names() []string {
	t.open = true
	return slices.Sorted(maps.Keys(t.entries))
}

func (t *table) keyPath(key string) toml.Key { return append(slices.Clip(t.path), key) }

// fail reports a mistake in a key. Only its first is kept: others follow from it.
func (t *table) fail(key, format string, args ...any) {
	t.suggest(key, fmt.Sprintf(format, args...), nil)
}

// suggest is fail with a guess at what was meant, made only if it will be shown.
func (t *table) suggest(key, message string, guess func() string) {
	if t.faulty[key] {
		return
	}
	if t.faulty == nil {
		t.faulty = map[string]bool{}
	}
	t.faulty[key] = true
	report := &t.doc.report
	if len(report.Problems) == maxProblems {
		report.Omitted++
		return
	}
	problem := Problem{File: t.doc.path, Line: t.line(key), Key: t.keyPath(key).String(), Message: message}
	if guess != nil {
		problem.Suggestion = guess()
	}
	report.Problems = append(report.Problems, problem)
}

// require reports a missing key, unless a misspelling of it will be reported.
func (t *table) require(key, advice string) {
	if t.has(key) {
		return
	}
	for other := range t.entries {
		if !slices.Contains(t.known, other) && nearestKey(other, []string{key}) != "" {
			return
		}
	}
	t.fail(key, "is missing; %s", advice)
}

// line returns the line of a key, or else that of its table.
func (t *table) line(key string) int {
	if entry, ok := t.entries[key]; ok && !t.shadowed {
		if line := t.doc.line(entry); line > 0 {
			return line
		}
	}
	if t.parent == nil {
		return 0
	}
	return t.parent.line(t.path[len(t.path)-1])
}

// refusal fails to decode: the library gives a key's line only in an error.
type refusal struct{}

// UnmarshalTOML implements toml.Unmarshaler.
func (*refusal) UnmarshalTOML(any) error { return errors.ErrUnsupported }

func (d *document) line(entry toml.Primitive) int {
	if err, ok := errors.AsType[toml.ParseError](d.meta.PrimitiveDecode(entry, &refusal{})); ok && err.Position.Line > 0 {
		return err.Position.Line
	}
	// [a.b] implies the table a, which has no line but its child's.
	var children map[string]toml.Primitive
	if d.meta.PrimitiveDecode(entry, &children) != nil || len(children) == 0 {
		return 0
	}
	return d.line(children[slices.Min(slices.Collect(maps.Keys(children)))])
}

// finish reports the keys that nothing asked for, and returns every problem.
func (d *document) finish() error {
	for _, t := range d.tables {
		if t.open {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(t.entries)) {
			if !slices.Contains(t.known, key) {
				t.suggest(key, "unknown key", func() string { return d.meant(t, key) })
			}
		}
	}
	if len(d.report.Problems) == 0 {
		return nil
	}
	slices.SortStableFunc(d.report.Problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return &d.report
}

// meant guesses at an unknown key: a slip, or a key under the wrong heading.
func (d *document) meant(t *table, key string) string {
	if guess := nearestKey(key, t.known); guess != "" {
		return guess
	}
	for _, other := range d.tables {
		if slices.Contains(other.known, key) {
			return other.keyPath(key).String()
		}
	}
	return ""
}
