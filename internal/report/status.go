// Package report turns the daemon's answers into text for people.
package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const barWidth = 30

// Status leads with the problems, and then gives a line for each nodeset.
func (s Style) Status(status control.Status, now time.Time) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s: %s (slurm-gcpd %s)\n\n", s.paint(bold, "Cluster "+status.Cluster), Headline(status, now), status.Version)
	if len(status.Problems) == 0 {
		out.WriteString(s.paint(green, "No problems.") + "\n")
	}
	for _, p := range status.Problems {
		out.WriteString(s.problem(p))
		if len(p.Symptoms) > 0 {
			out.WriteString(s.fold("  Same cause: ", Symptoms(p)))
		}
		if p.Advice != "" {
			out.WriteString(s.fold("  Next: ", p.Advice))
		}
	}
	if len(status.Nodesets) > 0 {
		out.WriteString("\n" + s.nodesets(status.Nodesets))
	}
	if bars := s.progress(status.Nodesets, now); bars != "" {
		out.WriteString("\n" + bars)
	}
	if len(status.Groups) > 0 {
		rows := [][]string{{"INSTANCES", "RUNNING", "STOPPED", "MISSING", "OUT OF DATE"}}
		for _, g := range status.Groups {
			rows = append(rows, []string{g.Name, fmt.Sprint(g.Running), fmt.Sprint(g.Stopped), fmt.Sprint(g.Missing), fmt.Sprint(g.Stale)})
		}
		out.WriteString("\n" + s.table(rows, func(int, int) colour { return "" }))
	}
	if status.Cost != nil {
		out.WriteString("\n" + s.spending(*status.Cost))
	}
	unexplained := slices.DeleteFunc(slices.Clone(status.Failures), func(e store.Event) bool {
		return slices.ContainsFunc(status.Problems, func(p control.Problem) bool { return slices.Contains(p.Explains, e.Reason) })
	})
	if len(unexplained) > 0 {
		out.WriteString("\n" + s.paint(bold, "Recent failures:") + "\n" + s.timeline("  ", unexplained))
	}
	if len(status.Hidden) > 0 {
		out.WriteString("\n" + s.fold("", Hidden(status.Hidden)))
	}
	return out.String()
}

// Hidden says why an answer is not whole.
func Hidden(kinds []string) string {
	return "Left out for Slurm's PrivateData, or because that cannot be read: " + strings.Replace(strings.Join(kinds, ", "), "jobs", "others' jobs", 1) + ". Root sees all."
}

// Headline gives the daemon's role, and how fresh its picture is.
func Headline(status control.Status, now time.Time) string {
	synced := "no complete sync yet"
	if status.Role == control.Standby {
		synced = "another controller is in charge, or none"
	} else if !status.LastSync.IsZero() {
		synced = fmt.Sprintf("last sync %s ago", now.Sub(status.LastSync).Round(time.Second))
	}
	return string(status.Role) + ", " + synced
}

// Symptoms lists the first few things that a problem hides.
func Symptoms(p control.Problem) string {
	const most = 5
	if len(p.Symptoms) > most {
		return fmt.Sprintf("%s, and %d more", strings.Join(p.Symptoms[:most], ", "), len(p.Symptoms)-most)
	}
	return strings.Join(p.Symptoms, ", ")
}

// Purchases says what a nodeset's VMs are, and where.
func Purchases(set control.NodesetStatus) string {
	var bought []string
	for _, p := range set.VMs {
		bought = append(bought, fmt.Sprintf("%d %s %s in %s", p.Count, p.Provisioning, p.MachineType, p.Zone))
	}
	return Printable(strings.Join(bought, ", "))
}

func (s Style) problem(p control.Problem) string {
	c := yellow
	if p.Blocking {
		c = red
	}
	text := strings.TrimSpace(s.paint(bold+";"+c, "PROBLEM "+p.Name)+" "+Hostlist(p.Nodes)) + "\n"
	for line := range strings.Lines(p.Detail) {
		text += s.fold("  ", strings.TrimRight(line, "\r\n"))
	}
	return text
}

func (s Style) nodesets(sets []control.NodesetStatus) string {
	states, header := control.States(), []string{"NODESET"}
	for _, state := range states {
		header = append(header, strings.ToUpper(string(state)))
	}
	rows := [][]string{append(header, "VMS")}
	for _, set := range sets {
		row := []string{set.Name}
		for _, state := range states {
			row = append(row, fmt.Sprint(set.Nodes[state]))
		}
		rows = append(rows, append(row, cmp.Or(Purchases(set), "none")))
	}
	return s.table(rows, func(row, column int) colour {
		switch {
		case column == 0 || column > len(states):
			return ""
		case sets[row].Nodes[states[column-1]] == 0:
			return faint
		}
		return colourOf(states[column-1])
	})
}

// Progress is a burst or a rollout that is under way.
type Progress struct {
	Verb  string
	Text  string
	Total int
	Parts []Part // the most advanced first; what they leave of Total has not begun
}

// Part is a stretch of a progress bar.
type Part struct {
	State control.State
	Count int
}

// Progresses returns what is under way in a nodeset.
func Progresses(set control.NodesetStatus, now time.Time) (list []Progress) {
	if b := set.Burst; b.Total > 0 {
		p := Progress{Verb: "Starting", Total: b.Total, Text: fmt.Sprintf("%d/%d up", b.Up, b.Total)}
		p.Parts = []Part{{control.Up, b.Up}, {control.Down, b.Failed}, {control.Booting, set.Nodes[control.Booting]}}
		for i, count := range []int{set.Nodes[control.Booting], set.Nodes[control.Creating], b.Failed} {
			if count > 0 {
				p.Text += fmt.Sprintf(", %d %s", count, []string{"booting", "creating", "failed"}[i])
			}
		}
		p.Text += fmt.Sprintf(", after %s", max(0, now.Sub(b.Since)).Round(time.Second))
		list = append(list, p)
	}
	if r := set.Rollout; r.Active {
		p := Progress{Verb: "Replacing", Total: r.Total, Parts: []Part{{control.Up, r.Done}, {control.Booting, r.Total - r.Done - r.Stale}}}
		p.Text = fmt.Sprintf("%d/%d up to date, %d to replace, %d draining, %d of at most %d unavailable", r.Done, r.Total, r.Stale, r.Draining, r.Unavailable, r.Budget)
		if r.SetAside != "" {
			p.Text += "; " + Hostlist(r.SetAside) + " waits until an administrator lifts its DRAIN or DOWN"
		}
		if r.Halted != "" {
			p.Verb = "Halted replacing"
		}
		list = append(list, p)
	}
	if set.Spares != nil {
		list = append(list, spares(*set.Spares))
	}
	return append(list, queued(set.Queued, now)...)
}

// queued shows the orders that have waited longest for capacity.
func queued(orders []control.QueuedOrder, now time.Time) (list []Progress) {
	const most = 5
	for i, order := range orders[:min(len(orders), most)] {
		text := Hostlist(order.Nodes)
		if len(order.Jobs) > 0 {
			text += " for job " + order.Jobs[0].String()
		}
		text += fmt.Sprintf(" in %s since %s (%s)", order.Zone, order.Since.Local().Format(time.DateTime), max(0, now.Sub(order.Since)).Round(time.Second))
		if i == most-1 && len(orders) > most {
			text += fmt.Sprintf(", and %d later orders", len(orders)-most)
		}
		list = append(list, Progress{Verb: "Queued", Text: text, Total: order.Count})
	}
	return list
}

func (s Style) progress(sets []control.NodesetStatus, now time.Time) string {
	var labels, bars []string
	width := 0
	for _, set := range sets {
		for _, p := range Progresses(set, now) {
			label := p.Verb + " " + set.Name + ":"
			labels, bars, width = append(labels, label), append(bars, s.bar(p)+" "+p.Text), max(width, len(label))
		}
	}
	var out strings.Builder
	for i, label := range labels {
		fmt.Fprintf(&out, "%-*s %s\n", width, label, bars[i])
	}
	return out.String()
}

// bar gives each part a character of its own, so that it reads without colour.
func (s Style) bar(p Progress) string {
	marks := map[control.State]string{control.Up: "#", control.Down: "x", control.Booting: "="}
	text, counted, drawn := "", 0, 0
	for _, part := range p.Parts {
		counted += max(0, part.Count)
		end := min(barWidth, counted*barWidth/max(1, p.Total))
		text, drawn = text+s.paint(colourOf(part.State), strings.Repeat(marks[part.State], end-drawn)), end
	}
	return "[" + text + s.paint(faint, strings.Repeat(".", barWidth-drawn)) + "]"
}
