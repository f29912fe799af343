package gcesim

import (
	"net/http"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// mask is a parsed fields parameter, keyed by JSON name, map key or "*". Nil selects all.
type mask map[string]mask

func parseMask(text string, of protoreflect.MessageDescriptor) (mask, *refusal) {
	if text == "" {
		return nil, nil
	}
	m := mask{}
	if rest, ok := m.parseList(text); !ok || rest != "" || !m.fits(of) {
		return nil, refuse(http.StatusBadRequest, "invalidParameter", "Invalid field selection %s", text)
	}
	return m, nil
}

func (m mask) parseList(text string) (rest string, ok bool) {
	for {
		if text, ok = m.parsePath(text); !ok {
			return "", false
		}
		if text, ok = strings.CutPrefix(text, ","); !ok {
			return text, true
		}
	}
}

func (m mask) parsePath(text string) (rest string, ok bool) {
	name, rest := cutAtAny(text, ",/.()")
	if name = strings.TrimSpace(name); name == "" {
		return "", false
	}
	if rest == "" || rest[0] == ',' || rest[0] == ')' {
		m[name] = nil
		return rest, true
	}
	child, seen := m[name]
	if child == nil {
		child = mask{}
	}
	if !seen { // else it is already there, or already selected whole
		m[name] = child
	}
	if rest[0] != '(' {
		return child.parsePath(rest[1:])
	}
	if rest, ok = child.parseList(rest[1:]); !ok {
		return "", false
	}
	return strings.CutPrefix(rest, ")")
}

// fits reports whether every selected field exists. A scalar's descriptor is nil.
func (m mask) fits(of protoreflect.MessageDescriptor) bool {
	for name, child := range m {
		if of == nil {
			return false
		}
		f := of.Fields().ByJSONName(name)
		switch {
		case name == "*" && child == nil:
		case f == nil:
			return false
		case f.IsMap():
			for _, entry := range child {
				if !entry.fits(f.MapValue().Message()) {
					return false
				}
			}
		case !child.fits(f.Message()):
			return false
		}
	}
	return true
}

// at returns the mask of a field or map key, and whether that is selected.
func (m mask) at(name string) (mask, bool) {
	if child, ok := m["*"]; ok || m == nil {
		return child, true
	}
	child, ok := m[name]
	return child, ok
}

func (m mask) below(name string) mask { child, _ := m.at(name); return child }
func (m mask) wants(name string) bool { _, ok := m.at(name); return ok }

// apply returns the selected part of src, and leaves src as it is.
func (m mask) apply(src protoreflect.Message) protoreflect.Message {
	if m.wants("*") {
		return src
	}
	dst, fields := src.New(), src.Descriptor().Fields()
	for name, child := range m {
		f := fields.ByJSONName(name)
		if !src.Has(f) {
			continue
		}
		value := src.Get(f)
		switch {
		case child == nil:
			dst.Set(f, value)
		case f.IsMap():
			for key, entry := range value.Map().Range {
				if entryMask, ok := child.at(key.String()); ok {
					dst.Mutable(f).Map().Set(key, entryMask.applyValue(entry))
				}
			}
		case f.IsList():
			list := dst.Mutable(f).List()
			for i := range value.List().Len() {
				list.Append(child.applyValue(value.List().Get(i)))
			}
		default:
			dst.Set(f, child.applyValue(value))
		}
	}
	return dst
}

func (m mask) applyValue(v protoreflect.Value) protoreflect.Value {
	if m == nil {
		return v
	}
	return protoreflect.ValueOfMessage(m.apply(v.Message()))
}
