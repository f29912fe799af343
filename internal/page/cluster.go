package page

import (
	"fmt"
	"html"
	"html/template"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/report"
)

const (
	// Past this many nodes a cell stands for several, so that a browser stays quick.
	maxCells = 12000
	// A nodeset with more cells than this gets smaller ones.
	maxLargeCells = 600
)

type cluster struct {
	control.Overview
	Headline string
	Totals   []report.Part
	Sets     []nodeset
	PerCell  int
	Spend    *spend
}

type nodeset struct {
	control.NodesetStatus
	Counts    []report.Part // without the zeros
	Purchases string
	Bars      []bar
	Dense     bool
	Cells     template.HTML
}

type bar struct {
	report.Progress
	Stretches []stretch
}

type stretch struct {
	report.Part
	Start int
}

func describe(o control.Overview, now time.Time) *cluster {
	c := &cluster{Overview: o, Headline: report.Headline(o.Status, now), Spend: chart(o, now)}
	nodes := 0
	for _, state := range control.States() {
		total := report.Part{State: state}
		for _, set := range o.Nodesets {
			total.Count += set.Nodes[state]
		}
		c.Totals, nodes = append(c.Totals, total), nodes+total.Count
	}
	c.PerCell = max(1, (nodes+maxCells-1)/maxCells)
	for i, status := range o.Nodesets {
		set := nodeset{NodesetStatus: status, Purchases: report.Purchases(status), Cells: cells(o.Maps[i], c.PerCell)}
		set.Dense = len(o.Maps[i].Names) > maxLargeCells*c.PerCell
		for _, state := range control.States() {
			if count := status.Nodes[state]; count > 0 {
				set.Counts = append(set.Counts, report.Part{State: state, Count: count})
			}
		}
		for _, p := range report.Progresses(status, now) {
			b, start := bar{Progress: p}, 0
			for _, part := range p.Parts {
				b.Stretches, start = append(b.Stretches, stretch{part, start}), start+part.Count
			}
			set.Bars = append(set.Bars, b)
		}
		c.Sets = append(c.Sets, set)
	}
	return c
}

// cells draws the map. A cell of several nodes shows, and links to, the one that
// most deserves a look. The template would take ten times as long over this.
func cells(m control.NodeMap, perCell int) template.HTML {
	interest := []control.State{control.Off, control.Up, control.Draining, control.Deleting, control.Booting, control.Creating, control.Down}
	var out strings.Builder
	for first := 0; first < len(m.Names); first += perCell {
		shown := first
		for i := first; i < min(first+perCell, len(m.Names)); i++ {
			if slices.Index(interest, m.States[i]) > slices.Index(interest, m.States[shown]) {
				shown = i
			}
		}
		name, state := m.Names[shown], html.EscapeString(string(m.States[shown]))
		fmt.Fprintf(&out, `<a class="%s" href="?explain=%s" title="%s: %s" tabindex="-1"></a>`, state, url.QueryEscape(name), html.EscapeString(name), state)
	}
	return template.HTML(out.String())
}
