package toolkit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits on a file. A real one has some 10 KiB, and 1 KiB more for each nodeset.
const (
	maxFileSize = 1 << 20
	maxDepth    = 32
	maxKeySize  = 256
	// An alias repeats its anchor, so a small file can stand for a huge one.
	maxExpanded = 4 << 20
	valueCost   = 64 // what a value counts towards maxExpanded, beside its text
)

// decoder turns YAML's nodes into values, with aliases and merge keys resolved.
type decoder struct{ budget int }

func newDecoder() *decoder { return &decoder{budget: maxExpanded} }

// decode reads one document into a value whose key, line and parent are set.
func (d *decoder) decode(data []byte, into *value) error {
	stream := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		if err := stream.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s; this is not YAML, so if it was edited or pasted, look for tabs and stray characters", printable(strings.TrimPrefix(err.Error(), "yaml: ")))
		}
		switch top := document.Content[0]; {
		case top.ShortTag() == "!!null":
		case into.isSet():
			return fmt.Errorf("line %d: a second document starts here; the file must hold one", document.Line)
		default:
			if err := d.fill(into, top, 0); err != nil {
				return err
			}
		}
	}
}

func (d *decoder) fill(v *value, node *yaml.Node, depth int) error {
	if d.budget -= valueCost + len(v.key) + len(node.Value); d.budget < 0 {
		return fmt.Errorf("line %d: with its aliases written out, the file passes %d MiB; is it the right file?", node.Line, maxExpanded>>20)
	}
	if depth > maxDepth {
		return fmt.Errorf("line %d: is nested more than %d deep, or an alias contains itself; is it the right file?", node.Line, maxDepth)
	}
	switch node.Kind {
	case yaml.AliasNode:
		return d.fill(v, node.Alias, depth+1)
	case yaml.MappingNode:
		return d.fillMap(v, node, depth)
	case yaml.SequenceNode:
		for _, item := range node.Content {
			child := &value{parent: v, line: item.Line}
			if err := d.fill(child, item, depth+1); err != nil {
				return err
			}
			if child.isSet() {
				v.items = append(v.items, child)
			}
		}
	default:
		if node.ShortTag() != "!!null" {
			v.text, v.isBool = strings.TrimSpace(node.Value), node.ShortTag() == "!!bool"
		}
	}
	return nil
}

func (d *decoder) fillMap(v *value, node *yaml.Node, depth int) error {
	lines := map[string]int{}
	var fields, merged []*value
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		if key.Kind != yaml.ScalarNode || len(key.Value) > maxKeySize {
			return fmt.Errorf("line %d: a key must be text of at most %d bytes", key.Line, maxKeySize)
		}
		if first, repeated := lines[key.Value]; repeated {
			return fmt.Errorf("line %d: repeats the key %q of line %d; keep one", key.Line, key.Value, first)
		}
		lines[key.Value] = key.Line
		child := &value{parent: v, key: key.Value, line: key.Line}
		if err := d.fill(child, pair[1], depth+1); err != nil {
			return err
		}
		if key.ShortTag() == "!!merge" {
			merged = append(child.items, child) //nolint:gocritic // one map or a list of them
		} else {
			fields = append(fields, child)
		}
	}
	for _, source := range merged {
		for _, field := range slices.Concat(source.fields, source.unset) {
			if _, overridden := lines[field.key]; !overridden {
				lines[field.key], field.parent = field.line, v
				fields = append(fields, field)
			}
		}
	}
	slices.SortFunc(fields, func(a, b *value) int { return strings.Compare(a.key, b.key) })
	for _, field := range fields {
		if field.isSet() {
			v.fields = append(v.fields, field)
		} else {
			v.unset = append(v.unset, field)
		}
	}
	return nil
}
