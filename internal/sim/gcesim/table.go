package gcesim

import (
	"cmp"
	"iter"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// table holds resources by name. It sorts only when listed, and then only what
// is new, so that neither inserts nor pages cost a full sort.
type table[T any] struct {
	byName map[string]*row[T]
	byAge  []*row[T] // oldest first; may hold removed rows
	sorted []*row[T] // by name; may hold removed rows and lack the newest
	// lastSeq numbers the rows; sortedSeq is the newest in sorted.
	lastSeq, sortedSeq int
}

type row[T any] struct {
	name    string
	seq     int
	value   T
	removed bool
}

// get returns the zero value for an unknown name.
func (t *table[T]) get(name string) (value T) {
	if r := t.byName[name]; r != nil {
		value = r.value
	}
	return value
}

func (t *table[T]) put(name string, value T) {
	t.remove(name)
	if t.byName == nil {
		t.byName = map[string]*row[T]{}
	}
	t.lastSeq++
	r := &row[T]{name: name, seq: t.lastSeq, value: value}
	t.byName[name] = r
	t.byAge = append(t.byAge, r)
}

func (t *table[T]) remove(name string) {
	r := t.byName[name]
	if r == nil {
		return
	}
	r.removed = true
	delete(t.byName, name)
	if len(t.byAge) > 2*len(t.byName) {
		removed := func(r *row[T]) bool { return r.removed }
		t.byAge, t.sorted = slices.DeleteFunc(t.byAge, removed), slices.DeleteFunc(t.sorted, removed)
	}
}

func (t *table[T]) olderThan(seq int) int {
	return sort.Search(len(t.byAge), func(i int) bool { return t.byAge[i].seq >= seq })
}

// mergeNewRows merges from the back, in place.
func (t *table[T]) mergeNewRows() {
	added := slices.Clone(t.byAge[t.olderThan(t.sortedSeq+1):])
	slices.SortFunc(added, func(a, b *row[T]) int { return cmp.Compare(a.name, b.name) })
	old := len(t.sorted)
	t.sorted, t.sortedSeq = append(t.sorted, added...), t.lastSeq
	for i := len(added) - 1; i >= 0; i-- {
		at, _ := slices.BinarySearchFunc(t.sorted[:old], added[i].name, compareName)
		copy(t.sorted[at+i+1:], t.sorted[at:old])
		t.sorted[at+i], old = added[i], at
	}
}

func compareName[T any](r *row[T], name string) int { return strings.Compare(r.name, name) }

// from yields rows, each with its cursor, starting at a cursor or, given "", at the first.
func (t *table[T]) from(cursor string, newestFirst bool) iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		if newestFirst {
			seq, err := strconv.Atoi(cursor)
			if err != nil {
				seq = t.lastSeq
			}
			for _, r := range slices.Backward(t.byAge[:t.olderThan(seq+1)]) {
				if !r.removed && !yield(strconv.Itoa(r.seq), r.value) {
					return
				}
			}
			return
		}
		t.mergeNewRows()
		start, _ := slices.BinarySearchFunc(t.sorted, cursor, compareName)
		for _, r := range t.sorted[start:] {
			if !r.removed && !yield(r.name, r.value) {
				return
			}
		}
	}
}

func (t *table[T]) all() iter.Seq2[string, T] { return t.from("", false) }
