package cost

import (
	"cmp"
	"slices"
)

// claim is a job's share of a node for some time.
type claim struct {
	from, until millis
	share       float64
}

// divide returns the part of a stretch of time that each claim gets. Where they add up to more than the node, all are scaled down.
func divide(claims []claim, from, until millis) []float64 {
	type edge struct {
		at    millis
		claim int
		sign  float64
	}
	edges, parts := make([]edge, 0, 2*len(claims)), make([]float64, len(claims))
	for i, c := range claims {
		if c.from, c.until = max(c.from, from), min(c.until, until); c.from < c.until {
			edges = append(edges, edge{c.from, i, 1}, edge{c.until, i, -1})
		}
	}
	slices.SortStableFunc(edges, func(a, b edge) int { return cmp.Compare(a.at, b.at) })
	// elapsed is the part of the stretch so far, with each moment scaled.
	elapsed, claimed, last := 0.0, 0.0, from
	for _, e := range edges {
		elapsed += float64(e.at-last) / float64(until-from) / max(1, claimed)
		parts[e.claim] -= e.sign * claims[e.claim].share * elapsed
		claimed, last = claimed+e.sign*claims[e.claim].share, e.at
	}
	return parts
}
