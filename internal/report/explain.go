package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
)

const maxRowsExplained = 20

// Explanation gives the answer, the details, what happens next, what to do, and then the past.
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
	if e.Answer != "" {
		add("", s.fold("", e.Answer))
	}
	if e.Node != nil {
		add("", s.node(*e.Node, now))
	}
	add("", s.groups(e.Groups))
	add("", s.jobs(e.Jobs))
	var waiting, problems, next, advice string
	for _, state := range control.States() {
		if nodes := e.Waiting[state]; nodes != "" {
			waiting += fmt.Sprintf("  %s %s\n", s.paint(colourOf(state), fmt.Sprintf("%-8s", state)), Hostlist(nodes))
		}
	}
	add("It waits for:", waiting)
	for _, p := range e.Problems {
		problems += s.problem(p)
	}
	add("", problems)
	for _, step := range e.Next {
		if !step.At.IsZero() {
			at := strings.TrimPrefix(step.At.Local().Format(time.DateTime), now.Local().Format(time.DateOnly+" "))
			step.What = fmt.Sprintf("at %s, in %s: %s", at, max(0, step.At.Sub(now)).Round(time.Second), step.What)
		}
		next += s.fold("  ", step.What)
	}
	if only := e.Next; len(only) != 1 || !only[0].At.IsZero() || !strings.Contains(strings.ToLower(e.Answer), strings.ToLower(only[0].What)) {
		add("What happens next:", next) // or else the answer has said it all
	}
	for _, line := range e.Advice {
		advice += s.fold("  ", line)
	}
	add("What to do:", advice)
	add("Timeline:", s.timeline("  ", e.Events))
	add("Cost:", s.jobCost(e.Cost))
	add("Its latest VMs:", s.lives(e.Lives))
	if len(e.Hidden) > 0 {
		add("", s.fold("", Hidden(e.Hidden)))
	}
	return strings.Join(sections, "\n")
}

func (s Style) node(n control.NodeDetail, now time.Time) (text string) {
	if n.SlurmState != "" {
		text += s.fold("  Slurm:   ", fmt.Sprintf("%s, as of %s ago", strings.TrimSpace(n.SlurmState+" "+n.SlurmReason), Age(now.Sub(n.SlurmRead))))
	}
	for _, vm := range n.VMs {
		line := fmt.Sprintf("VM:      %s %s in %s, %s, id %d", vm.Status, vm.MachineType, vm.Zone, vm.IP, vm.ID)
		for _, mark := range []struct {
			set  bool
			text string
		}{{!vm.Ours, "not this cluster's"}, {vm.Held, "held"}, {vm.Protected, "protected against deletion"}} {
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

func (s Style) groups(groups []control.NodeGroup) (text string) {
	for _, g := range groups[:min(len(groups), maxRowsExplained)] {
		text += fmt.Sprintf("  %s %s\n", s.paint(colourOf(g.State), fmt.Sprintf("%-8s", g.State)), Hostlist(g.Nodes)) + s.fold("    ", g.Answer)
	}
	if len(groups) > maxRowsExplained {
		text += "  --json has the other nodes.\n"
	}
	return text
}

// jobs is for several. The answer says it all of one.
func (s Style) jobs(jobs []control.JobDetail) string {
	if len(jobs) < 2 {
		return ""
	}
	rows := [][]string{{"  JOB", "STATE", "NODES OR REASON"}}
	for _, j := range jobs[:min(len(jobs), maxRowsExplained)] {
		rows = append(rows, []string{"  " + Hostlist(string(j.Job)), Printable(string(j.State)), Hostlist(cmp.Or(j.Nodes, j.Reason, "-"))})
	}
	if len(jobs) > maxRowsExplained {
		rows = append(rows, []string{"  ...", "...", "..."})
	}
	return s.table(rows, func(int, int) colour { return "" })
}
