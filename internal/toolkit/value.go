package toolkit

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"
)

// value is a text, a list or a map of config.yaml. Whatever is absent, null,
// "", {} or [] is an unset value, and items and fields hold only set ones.
type value struct {
	parent *value
	key    string
	line   int

	text   string
	isBool bool
	items  []*value
	fields []*value // sorted by key
	unset  []*value // the map's other fields, likewise

	known bool // it has been asked for
}

func (v *value) isSet() bool { return v.text != "" || len(v.items)+len(v.fields) > 0 }

// isEmpty reports whether the value is unset or false, or holds only such values.
func (v *value) isEmpty() bool {
	holds := func(inner *value) bool { return !inner.isEmpty() }
	return (v.text == "" || strings.EqualFold(v.text, "false")) && !slices.ContainsFunc(v.items, holds) && !slices.ContainsFunc(v.fields, holds)
}

// find returns a field that the file has, set or not, or else nil.
func (v *value) find(key string) *value {
	for _, fields := range [][]*value{v.fields, v.unset} {
		if i, found := slices.BinarySearchFunc(fields, key, func(field *value, key string) int { return strings.Compare(field.key, key) }); found {
			return fields[i]
		}
	}
	return nil
}

// get returns a field, which may be unset. Asking is what makes a key known.
func (v *value) get(key string) *value {
	field := v.find(key)
	if field == nil {
		return &value{parent: v, key: key, line: v.line}
	}
	field.known = true
	return field
}

// skip marks keys as known, for settings that go on working without us.
func (v *value) skip(keys string) {
	for key := range strings.FieldsSeq(keys) {
		v.get(key)
	}
}

func (v *value) unknown() []*value {
	return slices.DeleteFunc(slices.Concat(v.fields, v.unset), func(field *value) bool { return field.known })
}

// path returns the dotted keys that lead to the value.
func (v *value) path() string {
	var keys toml.Key
	for ; v.parent != nil; v = v.parent {
		if v.key != "" {
			keys = append(keys, v.key)
		}
	}
	slices.Reverse(keys)
	return printable(keys.String())
}

// printable spells out whatever could end a comment or steer a terminal.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// The readers below note a mistake and return the unset value, so that reading goes on.

func (im *importer) text(v *value) string {
	if v.isSet() && v.text == "" {
		im.fail(v, "must be one value, not a list or a map")
	}
	return v.text
}

func (im *importer) table(v *value) *value {
	if v.isSet() && len(v.fields) == 0 {
		im.fail(v, "must be a map of keys to values")
	}
	return v
}

// tableList returns the maps of a list.
func (im *importer) tableList(v *value) []*value {
	if v.isSet() && len(v.items) == 0 {
		im.fail(v, "must be a list of maps")
	}
	for _, item := range v.items {
		im.table(item)
	}
	return v.items
}

// list returns distinct texts. One text is a list of one.
func (im *importer) list(v *value) []string {
	if len(v.fields) > 0 {
		im.fail(v, "must be a list, not a map")
	}
	if v.text != "" {
		return []string{v.text}
	}
	var texts []string
	seen := map[string]bool{"": true}
	for _, item := range v.items {
		if text := im.text(item); !seen[text] {
			seen[text], texts = true, append(texts, text)
		}
	}
	return texts
}

// flag is false when unset. The modules' defaults are written out in the file,
// and the scripts have none of their own.
func (im *importer) flag(v *value) bool {
	switch text := im.text(v); strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true
	case "false", "no", "off", "0", "":
	default:
		im.fail(v, "must be true or false, not %s", quote(text))
	}
	return false
}

func (im *importer) number(v *value) int {
	text := im.text(v)
	n, err := strconv.Atoi(strings.TrimSuffix(text, ".0"))
	if text != "" && (err != nil || n < 0 || n > math.MaxInt32) {
		im.fail(v, "must be a whole number from 0, not %s", quote(text))
		return 0
	}
	return n
}

// quote shows a value from the file in a message.
func quote(text string) string {
	const limit = 100
	if len(text) > limit {
		return fmt.Sprintf("%q...", text[:limit])
	}
	return strconv.Quote(text)
}
