package instance

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"unique"

	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
)

// Labels is a VM's labels, without those that differ from VM to VM: its
// fingerprint and its request. Equal sets share their memory. The zero value
// means that they have not been read.
type Labels struct {
	lines unique.Handle[string] // "key=value\n", sorted
}

func labelsOf(labels map[string]string) Labels {
	return Labels{unique.Make(string(appendLines(make([]byte, 0, 1024), labels)))}
}

func encode(labels map[string]string) string { return string(appendLines(nil, labels)) }

// appendLines need not allocate: each sync comes here for every VM.
func appendLines(text []byte, labels map[string]string) []byte {
	keys := make([]string, 0, 64)
	for key := range labels {
		if key != SpecLabel && key != gce.RequestLabel {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	for _, key := range keys {
		text = append(append(append(append(text, key...), '='), labels[key]...), '\n')
	}
	return text
}

// Equal reports whether two sets are the same.
func (l Labels) Equal(other Labels) bool { return l == other }

// All yields the labels in the order of their keys.
func (l Labels) All() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		if l == (Labels{}) {
			return
		}
		for line := range strings.Lines(l.lines.Value()) {
			if key, value, _ := strings.Cut(line[:len(line)-1], "="); !yield(key, value) {
				return
			}
		}
	}
}

// Map returns a copy of the labels.
func (l Labels) Map() map[string]string { return maps.Collect(l.All()) }
