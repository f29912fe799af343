package gce

import (
	"cmp"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// shapeFields lists the properties that shape a VM, each with its default if
// it has one. The list is frozen: a newer SDK decodes more of the same
// template, which must not make a running VM look stale.
//
//go:embed shape_v1.txt
var shapeFields string

// Shape returns one "path=value" line for each property that shapes the VM,
// sorted. Two blueprints that make the same VM give the same lines. They hold
// metadata values, so they are for hashing and never for logs.
func (b *Blueprint) Shape() []string { return shapeOf(b.effective()) }

// Overrides is like Shape, for the part that the config says.
func (b *Blueprint) Overrides() []string { return append(shapeOf(b.edits), b.removals...) }

func shapeOf(properties *computepb.InstanceProperties) []string {
	defaults := map[string]string{}
	for line := range strings.Lines(shapeFields) {
		path, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		defaults[path] = value
	}
	properties = proto.CloneOf(properties)
	slices.SortFunc(properties.GetMetadata().GetItems(), func(a, b *computepb.Items) int { return cmp.Compare(a.GetKey(), b.GetKey()) })
	slices.Sort(properties.GetTags().GetItems())
	for _, nic := range properties.GetNetworkInterfaces() {
		if nic.GetSubnetwork() != "" {
			nic.Network = nil // implied
		}
	}

	var lines []string
	flatten(properties.ProtoReflect(), "", "", func(field, place, value string) {
		if usual, counts := defaults[field]; counts && value != usual {
			lines = append(lines, place+"="+strconv.Quote(partialLinkUnlessMetadata(field, value)))
		}
	})
	slices.Sort(lines)
	return lines
}

func partialLinkUnlessMetadata(field, value string) string {
	if strings.HasPrefix(field, "metadata.") {
		return value
	}
	return partialLink(value)
}

// flatten visits each scalar that is set. Its place is its field path with
// list positions and map keys added.
func flatten(m protoreflect.Message, field, place string, visit func(field, place, value string)) {
	m.Range(func(fd protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		field, place := field+string(fd.Name()), place+string(fd.Name())
		one := func(element protoreflect.FieldDescriptor, place string, v protoreflect.Value) {
			if element.Message() != nil {
				flatten(v.Message(), field+".", place+".", visit)
			} else {
				visit(field, place, v.String())
			}
		}
		switch {
		case fd.IsList():
			for i := range v.List().Len() {
				one(fd, fmt.Sprintf("%s[%d]", place, i), v.List().Get(i))
			}
		case fd.IsMap():
			v.Map().Range(func(key protoreflect.MapKey, v protoreflect.Value) bool {
				one(fd.MapValue(), fmt.Sprintf("%s[%q]", place, key.String()), v)
				return true
			})
		default:
			one(fd, place, v)
		}
		return true
	})
}
