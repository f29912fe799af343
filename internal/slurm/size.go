package slurm

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Size is the part of a node's definition that Slurm holds its jobs and its slurmd to. A job does
// not survive a change of it.
type Size struct {
	CPUs, Cores int
	Memory      int    // MB
	TmpDisk     int    // MB
	GPUs        int    // of any type
	Gres        string // spelt the same, whether it is from slurm.conf or from scontrol
}

// Definition is a node as a file has it.
type Definition struct {
	Size Size
	Kept bool // it is as it was, for a job's sake
}

// Size returns the node's.
func (n Node) Size() Size {
	return Size{CPUs: n.CPUs, Cores: int(n.Cores), Memory: n.RealMemory, TmpDisk: int(n.TmpDisk)}.With(n.Gres)
}

// Exceeds reports whether a machine of the other size would lack something.
func (s Size) Exceeds(other Size) bool {
	if s.CPUs > other.CPUs || s.Cores > other.Cores || s.Memory > other.Memory || s.TmpDisk > other.TmpDisk {
		return true
	} else if s.Gres == other.Gres {
		return false
	}
	has := gresCounts(other.Gres)
	for kind, count := range gresCounts(s.Gres) {
		if count > has[kind] {
			return true
		}
	}
	return false
}

// With gives a size that has none its Gres.
func (s Size) With(gres string) Size {
	if gres == "" {
		return s
	}
	counts := gresCounts(gres)
	var items []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		if items = append(items, fmt.Sprint(kind, ":", counts[kind])); kind == "gpu" || strings.HasPrefix(kind, "gpu:") {
			s.GPUs += counts[kind]
		}
	}
	s.Gres = strings.Join(items, ",")
	return s
}

// gresCounts reads items such as gpu:l4:2(S:0,1), by name and type.
func gresCounts(gres string) map[string]int {
	if gres == "" {
		return nil
	}
	for strings.Contains(gres, "(") {
		before, rest, _ := strings.Cut(gres, "(")
		_, after, _ := strings.Cut(rest, ")")
		gres = before + after
	}
	counts := map[string]int{}
	for item := range strings.SplitSeq(gres, ",") {
		parts, count := strings.Split(strings.Replace(item, ":no_consume", "", 1), ":"), 1
		if n, isCount := parseCount(parts[len(parts)-1]); isCount && len(parts) > 1 {
			parts, count = parts[:len(parts)-1], n
		}
		if count > 0 && parts[0] != "" {
			counts[strings.Join(parts, ":")] += count
		}
	}
	return counts
}

func parseCount(text string) (int, bool) {
	digits := strings.TrimRight(text, "KMGTPkmgtp")
	n, err := strconv.Atoi(digits)
	if suffix := strings.ToUpper(text[len(digits):]); suffix != "" {
		n <<= 10 * (strings.Index("KMGTP", suffix) + 1)
	}
	return n, err == nil
}
