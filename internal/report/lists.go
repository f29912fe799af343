package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
	"github.com/slurm-gcpd/slurm-gcpd/internal/slurm"
	"github.com/slurm-gcpd/slurm-gcpd/internal/store"
)

const maxJobsShown = 5

// VMs gives each a row, and then their sum.
func (s Style) VMs(list control.VMList, now time.Time) string {
	if len(list.VMs) == 0 {
		return "No VMs.\n"
	}
	rows := [][]string{{"NODE", "STATE", "ZONE", "TYPE", "BOUGHT AS", "AGE", "ADDRESS", "JOBS", list.Currency + "/HOUR"}}
	for _, vm := range list.VMs {
		row := []string{vm.Node, StateOf(vm), vm.Zone, vm.MachineType, BoughtAs(vm), Age(now.Sub(vm.Created)), vm.IP, some(vm.Jobs), Hourly(vm)}
		for i, cell := range row {
			row[i] = cmp.Or(Printable(cell), "-")
		}
		rows = append(rows, row)
	}
	return s.table(rows, func(row, column int) colour {
		if column == 1 {
			return colourOf(list.VMs[row].State)
		}
		return ""
	}) + "\n" + s.fold("", SumOf(list))
}

// SumOf counts some VMs, and says what they cost.
func SumOf(list control.VMList) string {
	total, unpriced := 0.0, 0
	for _, vm := range list.VMs {
		if vm.PerHour == nil {
			unpriced++
		} else {
			total += *vm.PerHour
		}
	}
	text := fmt.Sprintf("%d VM%s", len(list.VMs), strings.Repeat("s", min(1, max(len(list.VMs)-1, 1-len(list.VMs)))))
	switch {
	case len(list.VMs) == 0:
	case slices.Contains(list.Hidden, "usage"):
	case unpriced == len(list.VMs):
		text += `, at prices that are not known; "slurm-gcpd check" says why`
	case unpriced > 0:
		text += fmt.Sprintf(", at an estimated %s an hour, without the %d that have no price", price.Text(total), unpriced)
	default:
		text += ", at an estimated " + price.Text(total) + " an hour"
	}
	if len(list.Hidden) > 0 {
		return text + ". " + Hidden(list.Hidden)
	}
	return text + "."
}

// StateOf gives the node's state, and the VM's own if that does not follow from it.
func StateOf(vm control.VM) string {
	state := string(vm.State)
	if slices.Contains([]string{"TERMINATED", "STOPPED", "SUSPENDED", "REPAIRING"}, vm.Status) && vm.State != control.Deleting {
		state = strings.ToLower(vm.Status)
	}
	if vm.Held {
		state += ",held"
	}
	return state
}

// BoughtAs says how a VM was.
func BoughtAs(vm control.VM) string {
	if vm.Reservation != "" {
		return "reserved"
	}
	return vm.Provisioning
}

// Hourly gives a VM's price, or a dash.
func Hourly(vm control.VM) string {
	if vm.PerHour == nil {
		return "-"
	}
	return fmt.Sprintf("%.4f", *vm.PerHour)
}

// Age has the two largest units.
func Age(d time.Duration) string {
	switch d = max(0, d); {
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d/time.Second%60)
	case d < 24*time.Hour:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d/time.Minute%60)
	}
	return fmt.Sprintf("%dd%02dh", d/(24*time.Hour), d/time.Hour%24)
}

func some[T slurm.JobRef | slurm.JobID](jobs []T) string {
	var words []string
	for _, job := range jobs[:min(len(jobs), maxJobsShown)] {
		words = append(words, fmt.Sprint(job))
	}
	if len(jobs) > maxJobsShown {
		words = append(words, "...")
	}
	return strings.Join(words, ",")
}

// Events gives each a line, with its jobs.
func (s Style) Events(events []store.Event) string {
	events = slices.Clone(events)
	for i, e := range events {
		if len(e.Jobs) > 0 {
			events[i].Nodes = strings.TrimSpace(Hostlist(e.Nodes) + " (job " + some(e.Jobs) + ")")
		}
		events[i].Console = "" // explain has it
	}
	return s.timeline("", events)
}

func (s Style) timeline(margin string, events []store.Event) string {
	var out strings.Builder
	for _, e := range events {
		reason := Printable(fmt.Sprintf("%-14s", e.Reason))
		if e.Failure {
			reason = s.paint(red, reason)
		}
		lead := fmt.Sprintf("%s%s  %s ", margin, s.paint(faint, e.At.Local().Format(time.DateTime)), reason)
		out.WriteString(s.fold(lead, strings.TrimSpace(Hostlist(e.Nodes)+" "+e.Message))) // so that no text can pose as an event
		out.WriteString(indent("    | ", e.Console))
	}
	return out.String()
}
