package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	// Every machine type with slices of several hosts has four chips.
	chipsPerHost = 4
	// A pod of v5p has this many chips, and one of 7x a few more.
	v5pChips, tpu7xChips = 8960, 9216
)

// TPUChips returns how many chips a topology such as "4x4" has, or 0 if it is none.
func TPUChips(topology string) int {
	sides, chips := strings.Split(topology, "x"), 1
	for _, text := range sides {
		side, err := strconv.ParseUint(text, 10, 10)
		if chips *= int(side); err != nil || len(sides) < 2 || len(sides) > 3 || text[0] == '0' {
			return 0
		}
	}
	return chips
}

func parseTPUTopology(text string) (string, error) {
	topology := strings.NewReplacer(" ", "", "×", "x").Replace(strings.ToLower(text))
	if TPUChips(topology) == 0 {
		return "", fmt.Errorf(`%s is not a TPU topology, such as "4x4" or "2x2x4"`, quote(text))
	}
	return topology, nil
}

// SliceHosts returns how many VMs of a machine type form a topology. With no
// machine type, it takes any that offers it. An error says what would fit.
func SliceHosts(machineType, topology string) (int, error) {
	const anyCube = ", and from 4x4x4 any rising multiples of four, such as 4x4x8"
	flat, small := strings.Fields("2x2 2x4 4x4 4x8 8x8 8x16 16x16"), strings.Fields("2x2x1 2x2x2 2x2x4 2x4x4")
	offered, perHost, mostChips := small, chipsPerHost, 0
	switch machineType {
	case "ct6e-standard-1t":
		offered, perHost = []string{"1x1"}, 1
	case "ct6e-standard-8t":
		offered, perHost = []string{"2x4"}, 8
	case "ct6e-standard-4t":
		offered = flat
	case "ct5p-hightpu-4t":
		mostChips = v5pChips
	case "tpu7x-standard-4t":
		mostChips = tpu7xChips
	case "":
		offered, mostChips = slices.Concat([]string{"1x1"}, flat, small), tpu7xChips
	default:
		return 0, fmt.Errorf("%s has no TPU slices; use ct5p-hightpu-4t, ct6e-standard-4t or tpu7x-standard-4t", machineType)
	}
	chips := TPUChips(topology)
	if slices.Contains(offered, topology) || isCube(topology) && chips <= mostChips {
		return max(1, chips/perHost), nil
	}
	fits := strings.Join(offered, ", ")
	if mostChips > 0 {
		fits += fmt.Sprintf("%s, up to %d chips", anyCube, mostChips)
	}
	return 0, fmt.Errorf("%s is not a shape that %s offers; use one of %s", topology, cmp.Or(machineType, "any TPU"), fits)
}

func isCube(topology string) bool {
	var a, b, c int
	n, _ := fmt.Sscanf(topology, "%dx%dx%d", &a, &b, &c)
	return n == 3 && a%4+b%4+c%4 == 0 && a <= b && b <= c
}

// readSlices follows readCapacity, and makes a nodeset with a TPU topology a row of slices.
func readSlices(t *table, set *Nodeset) {
	if set.Placement == nil || set.Placement.TPUTopology == "" || t.faulty["machine_type"] {
		return
	}
	topology := set.Placement.TPUTopology
	size, err := SliceHosts(set.MachineType, topology)
	if err != nil {
		t.fail("placement", "tpu_topology: %v", err)
		return
	}
	set.SliceSize = size
	for i, r := range set.Rungs[1:] {
		if other, err := SliceHosts(r.MachineType, topology); err != nil {
			t.fail("fallback", "entry %d: %v", i+1, err)
		} else if other != size {
			t.fail("fallback", "entry %d has %d hosts in a %s slice, and the nodeset %d; use another machine_type", i+1, other, topology, size)
		}
	}
	whole := func(key string, count int) {
		if below := count / size * size; below == 0 && count > 0 {
			t.fail(key, "gives %d of the %d hosts in a %s slice; use %[2]d, or a multiple of it", count, size, topology)
		} else if below != count {
			t.fail(key, "gives %d nodes, and a %s slice has %d hosts; use %d or %d", count, topology, size, below, below+size)
		}
	}
	if t.has("nodes") {
		whole("nodes", len(set.Nodes))
	} else {
		whole("max_nodes", len(set.Nodes))
	}
	whole("min_nodes", set.MinNodes)
	if size > 1 && len(set.StaticIPs) > 0 {
		t.fail("static_ips", "cannot go with a slice, whose hosts come from one template; keep one of the two")
	}
	if size > 1 && set.JobLabels {
		t.fail("job_labels", "cannot go with a slice, which serves one job after another; keep one of the two")
	}
}

// SliceOf returns the nodes that live and die together with the one at an index.
func (s *Nodeset) SliceOf(index int) []string {
	size := max(s.SliceSize, 1)
	first := index / size * size
	return s.Nodes[first : first+size]
}

// SlicedNodeset returns one of the partition's nodesets whose slices have several hosts, or nil.
func (c *Config) SlicedNodeset(p *Partition) *Nodeset {
	for _, name := range p.Nodesets {
		if set := c.Nodeset(name); set != nil && set.SliceSize > 1 {
			return set
		}
	}
	return nil
}

// requireWholeSlices refuses a partition that would have Slurm power a host down singly.
func (c *Config) requireWholeSlices(t *table, p *Partition) {
	sliced := c.SlicedNodeset(p)
	if sliced == nil {
		return
	}
	if value, _ := Lookup(p.Conf, "PowerDownOnIdle"); strings.EqualFold(value, "YES") {
		t.fail("partition_conf", "has PowerDownOnIdle=YES, which would power down single hosts of nodeset %s; remove it", sliced.Name)
	}
	for _, name := range p.Nodesets {
		if set := c.Nodeset(name); set != nil && set.PerJobKey() != "" {
			t.fail("nodesets", "%s has %s, so its nodes go down after each job, and the hosts of %s must not; give each a partition of its own", name, set.PerJobKey(), sliced.Name)
		}
	}
}
