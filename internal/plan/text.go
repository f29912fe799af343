package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/slurm-gcpd/slurm-gcpd/internal/hostlist"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurmconf"
)

// Text shows this much of a list; JSON has all of it.
const (
	maxListText = 160
	maxItems    = 8
)

// String returns the plan as text for people.
func (p *Plan) String() string {
	var page Page
	signs := map[Action]string{Create: "+", Update: "~", Replace: "-/+", Delete: "-"}
	totals := map[Action]int{}
	for _, c := range p.Changes {
		totals[c.Action]++
		page.Line("%3s %s %s (%s)", signs[c.Action], c.Action, Brief(c.Target), Count(c.Count, string(c.Kind)))
		page.Line("      why: %s", c.Why)
		for _, v := range c.Values[:min(len(c.Values), 2*maxItems)] {
			if c.Action == Create {
				page.Line("      %s: %s", v.Name, Brief(v.New))
			} else {
				page.Line("      %s: %s -> %s", v.Name, cmp.Or(Brief(v.Old), "(none)"), cmp.Or(Brief(v.New), "(none)"))
			}
		}
		if more := len(c.Values) - 2*maxItems; more > 0 {
			page.Line("      and %d more values", more)
		}
		if c.Budget > 0 {
			page.Line("      at most %d at a time", c.Budget)
		}
		if len(c.Jobs) > 0 {
			page.Line("      waits for %s: %s", Count(len(c.Jobs), "job"), Some(c.Jobs))
		}
		page.Line("")
	}
	for _, note := range p.Notes {
		page.Line("Note: %s", strings.TrimPrefix(Brief(note.Target)+": "+note.Text, ": "))
	}
	WriteFindings(&page, p.Slurm.Findings)
	if p.Slurm.Advice != "" {
		page.Line("Slurm: %s", p.Slurm.Advice)
	}
	if jobs := p.Slurm.Waits.Jobs; len(jobs) > 0 {
		page.Line("Slurm: part of the change waits for %s: %s", Count(len(jobs), "job"), Some(jobs))
	}
	if p.Daemon.Advice != "" {
		page.Line("Daemon: %s", p.Daemon.Advice)
	}
	if len(p.Notes) > 0 || p.Slurm.Advice+p.Daemon.Advice != "" || p.Slurm.Waits.Any() {
		page.Line("")
	}
	if p.writeCost(&page); len(p.Changes) == 0 {
		page.Line("No changes to nodes, VMs or addresses.")
	} else {
		page.Line("Plan: %d to create, %d to update, %d to replace, %d to delete.", totals[Create], totals[Update], totals[Replace], totals[Delete])
	}
	return page.String()
}

// WriteFindings shows each with the edit that it calls for.
func WriteFindings(page *Page, findings []slurmconf.Finding) {
	for _, f := range findings {
		lead := "Edit"
		if f.Level == slurmconf.Cost {
			lead = "Warning:"
		}
		page.Line("%s %s: %s", lead, f.Place, f.Problem)
		if f.Line == "" {
			page.Line("  %s", f.Fix)
		} else {
			page.Line("  %s:", f.Fix)
			page.Line("    %s", f.Line)
		}
		page.Line("")
	}
}

// Page is text in which nothing from the cloud or Slurm can start a line of
// its own or steer the terminal.
type Page struct{ text strings.Builder }

// Line adds one line, with what is not printable spelt out.
func (p *Page) Line(format string, args ...any) {
	for _, r := range fmt.Sprintf(format, args...) {
		if strconv.IsPrint(r) {
			p.text.WriteRune(r)
		} else {
			p.text.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	p.text.WriteByte('\n')
}

func (p *Page) String() string { return p.text.String() }

// Brief cuts a list that would fill the screen, as scattered nodes' can.
func Brief(list string) string {
	if len(list) <= maxListText {
		return list
	}
	cut := strings.LastIndexByte(list[:maxListText], ',') + 1
	return strings.ToValidUTF8(list[:cmp.Or(cut, maxListText)], "") + "..."
}

// Hosts returns a brief hostlist.
func Hosts(names []string) string { return Brief(hostlist.Sorted(names)) }

// Some lists the first few items.
func Some[T fmt.Stringer](items []T) string {
	var words []string
	for _, item := range items[:min(len(items), maxItems)] {
		words = append(words, item.String())
	}
	if len(items) > maxItems {
		words = append(words, fmt.Sprintf("and %d more", len(items)-maxItems))
	}
	return strings.Join(words, ", ")
}

// Count puts a number before a noun.
func Count(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "s"):
		noun += "es"
	case strings.HasSuffix(noun, "cy"):
		noun = strings.TrimSuffix(noun, "y") + "ies"
	default:
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Ranges writes addresses as static_ips does, in the order given.
func Ranges(addresses []netip.Addr) string {
	var ranges []string
	for start, end := 0, 0; start < len(addresses); start = end {
		for end++; end < len(addresses) && addresses[end] == addresses[end-1].Next(); {
			end++
		}
		text := addresses[start].String()
		if end-start > 1 {
			text += "-" + addresses[end-1].String()
		}
		ranges = append(ranges, text)
	}
	return strings.Join(ranges, ",")
}
