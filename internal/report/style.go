package report

import (
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
)

const maxHostlist = 200

// Style says how to print. Its zero value is plain text.
type Style struct {
	Colour bool
	Width  int // at which long lines are folded; 0 is never
}

// colour is a parameter of the terminal's Select Graphic Rendition.
type colour string

const (
	bold    colour = "1"
	faint   colour = "2"
	red     colour = "31"
	green   colour = "32"
	yellow  colour = "33"
	magenta colour = "35"
	cyan    colour = "36"
)

func (s Style) paint(c colour, text string) string {
	if !s.Colour || text == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

func colourOf(state control.State) colour {
	switch state {
	case control.Creating, control.Draining:
		return yellow
	case control.Booting:
		return cyan
	case control.Up:
		return green
	case control.Deleting:
		return magenta
	case control.Down:
		return red
	}
	return faint
}

// table aligns its columns first and colours them afterwards, as escape
// sequences have no width. tint may return "" for no colour.
func (s Style) table(rows [][]string, tint func(row, column int) colour) string {
	var aligned, out strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = w.Write([]byte(strings.Join(row, "\t") + "\n")) // a Builder never fails
	}
	_ = w.Flush()
	for i, line := range strings.Split(aligned.String(), "\n")[:len(rows)] {
		for j, cell := range rows[i] {
			padding, rest, _ := strings.Cut(line, cell)
			if i == 0 {
				cell = s.paint(bold, cell)
			} else if c := tint(i-1, j); c != "" {
				cell = s.paint(c, cell)
			}
			out.WriteString(padding + cell)
			line = rest
		}
		out.WriteString("\n")
	}
	return out.String()
}

// Hostlist cuts a list of nodes that would fill the screen.
func Hostlist(list string) string {
	if len(list) > maxHostlist {
		list = list[:maxHostlist] + "..."
	}
	return Printable(list)
}

func indent(prefix, text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString(prefix + Printable(strings.TrimRight(line, "\r\n")) + "\n")
	}
	return out.String()
}

// fold puts a line of text after a lead, and breaks it at blanks to fit the width.
// What follows a break is indented further than any line begins.
func (s Style) fold(lead, text string) string {
	const hang = "      "
	var out strings.Builder
	out.WriteString(lead)
	column := visibleLength(lead)
	for i, word := range strings.Split(Printable(text), " ") {
		length := utf8.RuneCountInString(word)
		if i > 0 && s.Width > 0 && column+1+length >= s.Width {
			out.WriteString("\n" + hang)
			column = len(hang)
		} else if i > 0 {
			out.WriteString(" ")
			column++
		}
		out.WriteString(word)
		column += length
	}
	return out.String() + "\n"
}

// Printable keeps text from jobs, VMs or the cloud from steering a terminal, or
// from turning the text around it backwards.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}
