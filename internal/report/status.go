// Package report turns the daemon's answers into text for people.
package report

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const maxHostlist = 200

// Status leads with the problems, and then gives a line for each nodeset.
func Status(s control.Status, now time.Time) string {
	var out strings.Builder
	synced := "no complete sync yet"
	if !s.LastSync.IsZero() {
		synced = fmt.Sprintf("last sync %s ago", now.Sub(s.LastSync).Round(time.Second))
	}
	if s.Role == control.Standby {
		synced = "another controller is in charge, or none"
	}
	fmt.Fprintf(&out, "Cluster %s: %s, %s (slurm-gcpd %s)\n\n", s.Cluster, s.Role, synced, s.Version)

	if len(s.Problems) == 0 {
		out.WriteString("No problems.\n")
	}
	for _, p := range s.Problems {
		fmt.Fprintf(&out, "PROBLEM %s\n", strings.TrimSpace(p.Name+" "+shorten(p.Nodes)))
		out.WriteString(indent("  ", p.Detail))
		if p.Advice != "" {
			out.WriteString(indent("  ", "Next: "+p.Advice))
		}
	}

	if len(s.Nodesets) > 0 {
		header := []string{"NODESET"}
		for _, state := range control.States() {
			header = append(header, strings.ToUpper(string(state)))
		}
		rows := [][]string{append(header, "VMS")}
		for _, set := range s.Nodesets {
			row := []string{set.Name}
			for _, state := range control.States() {
				row = append(row, fmt.Sprint(set.Nodes[state]))
			}
			var bought []string
			for _, p := range set.VMs {
				bought = append(bought, printable(fmt.Sprintf("%d %s %s in %s", p.Count, p.Provisioning, p.MachineType, p.Zone)))
			}
			rows = append(rows, append(row, cmp.Or(strings.Join(bought, ", "), "none")))
		}
		out.WriteString("\n" + table(rows))
	}
	out.WriteString(rollouts(s.Nodesets))
	if len(s.Groups) > 0 {
		rows := [][]string{{"INSTANCES", "RUNNING", "STOPPED", "MISSING", "STALE"}}
		for _, g := range s.Groups {
			rows = append(rows, []string{g.Name, fmt.Sprint(g.Running), fmt.Sprint(g.Stopped), fmt.Sprint(g.Missing), fmt.Sprint(g.Stale)})
		}
		out.WriteString("\n" + table(rows))
	}
	if len(s.Failures) > 0 {
		out.WriteString("\nRecent failures:\n" + timeline(s.Failures))
	}
	return out.String()
}

func rollouts(sets []control.NodesetStatus) string {
	var out strings.Builder
	for _, set := range sets {
		if r := set.Rollout; r.Active {
			verb := "Replacing"
			if r.Halted != "" {
				verb = "Halted replacing"
			}
			fmt.Fprintf(&out, "\n%s %s: %d stale, %d draining, %d of at most %d unavailable.\n", verb, set.Name, r.Stale, r.Draining, r.Unavailable, r.Budget)
		}
	}
	return out.String()
}

// Explanation gives a node's state, if it is one, and then the timeline.
func Explanation(e control.Explanation) string {
	var out strings.Builder
	if n := e.Node; n != nil {
		fmt.Fprintf(&out, "%s is %s.\n", printable(e.Subject), n.State)
		if n.SlurmState != "" {
			out.WriteString(indent("  ", strings.TrimSpace("Slurm:   "+printable(n.SlurmState+" "+n.SlurmReason))))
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
			out.WriteString(indent("  ", line))
		}
		if n.Waiting != "" {
			out.WriteString(indent("  ", "Waiting: "+n.Waiting))
		}
		out.WriteString("\n")
	}
	if len(e.Events) == 0 {
		return out.String() + "Nothing has happened to it that the daemon remembers.\n"
	}
	return out.String() + timeline(e.Events)
}

func timeline(events []store.Event) string {
	var out strings.Builder
	for _, e := range events {
		line := fmt.Sprintf("%s  %-14s %s", e.At.Local().Format(time.DateTime), e.Reason, strings.TrimSpace(shorten(e.Nodes)+" "+e.Message))
		out.WriteString(indent("  ", printable(line))) // one line, so that no text can pose as an event
		if e.Console != "" {
			out.WriteString(indent("    | ", e.Console))
		}
	}
	return out.String()
}

func table(rows [][]string) string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(w, strings.Join(row, "\t")) // a Builder never fails
	}
	_ = w.Flush()
	return out.String()
}

func shorten(hostlist string) string {
	if len(hostlist) > maxHostlist {
		hostlist = hostlist[:maxHostlist] + "..."
	}
	return printable(hostlist)
}

func indent(prefix, text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString(prefix + printable(strings.TrimRight(line, "\r\n")) + "\n")
	}
	return out.String()
}

// printable keeps text from jobs, VMs or the cloud from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}
