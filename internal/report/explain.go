package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

// Explanation gives the present, the timeline, what happens next, and what to do.
func (s Style) Explanation(e control.Explanation, now time.Time) string {
	var sections []string
	add := func(heading, body string) {
		if heading != "" {
			heading = s.paint(bold, heading) + "\n"
		}
		if body != "" {
			sections = append(sections, heading+body)
		}
	}
	if e.Node != nil {
		add("", s.node(e.Subject, *e.Node))
	}
	var waiting, problems, next, advice string
	for _, state := range control.States() {
		if nodes := e.Waiting[state]; nodes != "" {
			waiting += fmt.Sprintf("  %s %s\n", s.paint(colourOf(state), fmt.Sprintf("%-8s", state)), Hostlist(nodes))
		}
	}
	add("Job "+Printable(e.Subject)+" waits for:", waiting)
	if add("Timeline:", s.timeline(e.Events)); len(e.Events)+len(e.Hidden) == 0 && e.Cost == nil {
		add("", "Nothing has happened to it that the daemon remembers.\n")
	}
	add("Cost:", s.jobCost(e.Cost))
	add("Its latest VMs:", s.lives(e.Lives))
	for _, p := range e.Problems {
		problems += s.problem(p)
	}
	add("", problems)
	for _, step := range e.Next {
		if !step.At.IsZero() {
			step.What = fmt.Sprintf("at %s, in %s: %s", step.At.Local().Format(time.TimeOnly), max(0, step.At.Sub(now)).Round(time.Second), step.What)
		}
		next += s.fold("  ", step.What)
	}
	add("What happens next:", next)
	for _, line := range e.Advice {
		advice += s.fold("  ", line)
	}
	add("What to do:", advice)
	if len(e.Hidden) > 0 {
		add("", s.fold("", Hidden(e.Hidden)))
	}
	return strings.Join(sections, "\n")
}

func (s Style) node(name string, n control.NodeDetail) string {
	text := fmt.Sprintf("%s is %s.\n", s.paint(bold, Printable(name)), s.paint(colourOf(n.State), string(n.State)))
	if n.SlurmState != "" {
		text += indent("  ", strings.TrimSpace("Slurm:   "+Printable(n.SlurmState+" "+n.SlurmReason)))
	}
	for _, vm := range n.VMs {
		line := fmt.Sprintf("VM:      %s %s in %s, %s, id %d", vm.Status, vm.MachineType, vm.Zone, vm.IP, vm.ID)
		for _, mark := range []struct {
			set  bool
			text string
		}{{!vm.Ours, "not ours"}, {vm.Held, "held"}, {vm.Protected, "protected against deletion"}} {
			if mark.set {
				line += ", " + mark.text
			}
		}
		text += indent("  ", line)
	}
	if n.Waiting != "" {
		text += s.fold("  Waiting: ", n.Waiting)
	}
	return text
}

func (s Style) timeline(events []store.Event) string {
	var out strings.Builder
	for _, e := range events {
		reason := Printable(fmt.Sprintf("%-14s", e.Reason))
		if e.Failure {
			reason = s.paint(red, reason)
		}
		lead := fmt.Sprintf("  %s  %s ", s.paint(faint, e.At.Local().Format(time.DateTime)), reason)
		out.WriteString(s.fold(lead, strings.TrimSpace(Hostlist(e.Nodes)+" "+e.Message))) // so that no text can pose as an event
		out.WriteString(indent("    | ", e.Console))
	}
	return out.String()
}
