package report

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/control"
	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
	"github.com/slurm-gcpd/slurm-gcpd/internal/price"
)

const (
	// A table sums up the rows beyond these. CSV and JSON have them all.
	maxCostRows = 100
	minute      = "2006-01-02 15:04"
)

// Cost gives a report as a table, with what must be said of its figures.
func (s Style) Cost(r ledger.Report) string {
	whose := "Cost"
	if r.OwnOnly {
		whose = "Cost of your jobs"
	}
	heading := fmt.Sprintf("%s by %s, from %s to %s", whose, r.By, r.Since.Local().Format(minute), r.Until.Local().Format(minute))
	if r.Until.Before(r.Since) {
		return "The ledger has nothing for that time.\n"
	}
	rows := append(foldRows(r), ledger.Row{Key: "TOTAL", Cost: r.Total, VMHours: r.VMHours, UnpricedVMHours: r.UnpricedVMHours})
	for _, row := range r.Rows {
		rows[len(rows)-1].NoJob += row.NoJob
	}
	text := s.paint(bold, heading) + "\n\n" + s.costTable(r, rows) + "\n"
	for _, note := range costNotes(r) {
		text += s.fold("", note)
	}
	return text
}

// foldRows keeps those for what no job had, which come last.
func foldRows(r ledger.Report) []ledger.Row {
	named := len(r.Rows)
	for named > 0 && r.Rows[named-1].Use != "" {
		named--
	}
	if named <= maxCostRows+1 || r.By == ledger.ByDay {
		return slices.Clone(r.Rows)
	}
	rest := ledger.Row{Key: fmt.Sprintf("(%d more, in --csv)", named-maxCostRows)}
	for _, row := range r.Rows[maxCostRows:named] {
		rest.Cost, rest.NoJob, rest.VMHours, rest.UnpricedVMHours = rest.Cost+row.Cost, rest.NoJob+row.NoJob, rest.VMHours+row.VMHours, rest.UnpricedVMHours+row.UnpricedVMHours
	}
	return slices.Concat(r.Rows[:maxCostRows], []ledger.Row{rest}, r.Rows[named:])
}

func (s Style) costTable(r ledger.Report, rows []ledger.Row) string {
	places := 2
	if r.Total < 10 {
		places = 4
	}
	cells := [][]string{{strings.ToUpper(string(r.By))}}
	for _, row := range rows {
		cells = append(cells, []string{Printable(row.Key)})
	}
	column := func(heading string, cell func(ledger.Row) string) {
		texts, width := []string{heading}, len(heading)
		for _, row := range rows {
			texts, width = append(texts, cell(row)), max(width, len(cell(row)))
		}
		for i, text := range texts {
			cells[i] = append(cells[i], fmt.Sprintf("%*s", width, text))
		}
	}
	column(r.Currency, func(row ledger.Row) string {
		if row.Cost == 0 && row.UnpricedVMHours > 0 {
			return "unknown"
		}
		return strconv.FormatFloat(row.Cost, 'f', places, 64)
	})
	column("VM HOURS", func(row ledger.Row) string { return strconv.FormatFloat(row.VMHours, 'f', places, 64) })
	if r.UnpricedVMHours > 0 {
		column("UNPRICED HOURS", func(row ledger.Row) string { return strconv.FormatFloat(row.UnpricedVMHours, 'f', places, 64) })
	}
	if (r.By == ledger.ByNodeset || r.By == ledger.ByDay) && !r.OwnOnly {
		column("WITHOUT A JOB", func(row ledger.Row) string { return Share(row.NoJob, row.Cost) })
	}
	return s.table(cells, func(row, _ int) colour {
		if row == len(rows)-1 {
			return bold
		}
		return ""
	})
}

// Share gives a part of a cost in percent, unless the cost is too small to show.
func Share(part, whole float64) string {
	if whole <= 0 || price.Text(whole) == price.Text(0) {
		return "-"
	}
	return fmt.Sprintf("%.0f%%", 100*part/whole)
}

func costNotes(r ledger.Report) (notes []string) {
	if r.Began.After(r.Since) {
		notes = append(notes, "The ledger begins at "+r.Began.Local().Format(minute)+".")
	}
	if r.UnpricedVMHours > 0 {
		notes = append(notes, `The total leaves out the unpriced hours; "slurm-gcpd check" says which prices are missing.`)
	}
	if r.AtMost-r.AtLeast > max(0.01, r.Total/100) {
		notes = append(notes, fmt.Sprintf("The total lies from %s to %s, since VMs may have run unseen, as during a failed create or while the daemon was away.", price.Text(r.AtLeast), price.Text(r.AtMost)))
	}
	if r.OwnOnly {
		notes = append(notes, "Slurm's PrivateData hides the rest. Root sees all.")
	}
	return append(notes, r.Caveat)
}

// CostNotes gives those alone, for a format that has no room for them.
func CostNotes(r ledger.Report) string { return strings.Join(costNotes(r), "\n") + "\n" }

// CostJSON gives each row one line. Indenting a million would take longer than adding them up.
func CostJSON(out io.Writer, r ledger.Report) error {
	rows, w := r.Rows, bufio.NewWriter(out)
	r.Rows = nil
	head, err := json.MarshalIndent(r, "", "  ")
	_, _ = w.Write(append(bytes.TrimSuffix(head, []byte("null\n}")), '[')) // Flush reports it
	for i := 0; err == nil && i < len(rows); i++ {
		var row []byte
		row, err = json.Marshal(&rows[i])
		_, _ = w.WriteString(",\n    "[1-min(i, 1):])
		_, _ = w.Write(row)
	}
	_, _ = w.WriteString("\n  ]\n}\n")
	return cmp.Or(err, w.Flush())
}

// CostCSV writes a report's rows.
func CostCSV(out io.Writer, r ledger.Report) error {
	w := bufio.NewWriter(out)
	line := []byte("key,cost,vm_hours,unpriced_vm_hours\n")
	for _, row := range r.Rows {
		_, _ = w.Write(line) // Flush reports it
		line = append(append(append(line[:0], '"'), strings.ReplaceAll(asText(row.Key), `"`, `""`)...), '"')
		for _, figure := range [...]float64{row.Cost, row.VMHours, row.UnpricedVMHours} {
			line = strconv.AppendFloat(append(line, ','), figure, 'f', -1, 64)
		}
		line = append(line, '\n')
	}
	_, _ = w.Write(line)
	return w.Flush()
}

// asText puts an apostrophe before a name that a spreadsheet would run as a formula, or change as a number.
func asText(name string) string {
	name = Printable(name)
	trimmed := strings.TrimSpace(name)
	if strings.IndexAny(trimmed, "=+-@") == 0 {
		return "'" + name
	}
	if number, err := strconv.ParseFloat(trimmed, 64); err == nil && !strings.Contains(name, "_") && (len(name) > 15 || strconv.FormatFloat(number, 'f', -1, 64) != name) {
		return "'" + name
	}
	return name
}

// Spending gives the present hourly cost, and the month's.
func Spending(c control.Spending) string {
	of := func(limit float64) string {
		if limit == 0 {
			return ""
		}
		return " of at most " + price.Text(limit)
	}
	return fmt.Sprintf("%s an hour%s; %s this month%s, heading for %s", price.Text(c.PerHour), of(c.MaxPerHour), price.Text(c.Month), of(c.MonthlyBudget), price.Text(c.Forecast))
}

// Unpriced says what those figures lack, or nothing.
func Unpriced(c control.Spending) string {
	switch {
	case c.PricesRead.IsZero() && c.PricesError != "" && c.Outlay.Partial:
		return `Google's prices could not be read, so VMs are left out; "slurm-gcpd check" says why.`
	case c.UnpricedVMs > 0:
		return fmt.Sprintf(`VMs without a price are left out (%d now); "slurm-gcpd check" says what to add.`, c.UnpricedVMs)
	case c.PricesError != "" && !c.PricesRead.IsZero():
		return "Google's prices are those of " + c.PricesRead.Local().Format(time.DateOnly) + ", since they could not be read again."
	}
	return ""
}

func (s Style) spending(c control.Spending) string {
	return s.fold("Cost: ", strings.TrimSpace(Spending(c)+". "+Unpriced(c))) + s.fold("  ", c.Caveat)
}

func (s Style) jobCost(c *control.JobCost) string {
	if c == nil {
		return ""
	}
	text := fmt.Sprintf("job %s has cost %s for %.4f VM hours, up to %s", c.Job, price.Text(c.Cost), c.VMHours, c.Until.Local().Format(time.DateTime))
	if c.UnpricedVMHours > 0 {
		text += fmt.Sprintf("; %.4f of those have no price, and are left out", c.UnpricedVMHours)
	}
	return s.fold("  ", text) + s.fold("  ", price.Caveat)
}

func (s Style) lives(lives []control.VMLife) (text string) {
	for _, l := range lives {
		line := fmt.Sprintf("%s %s in %s", l.Provisioning, l.MachineType, l.Zone)
		if !l.Ended.IsZero() {
			line += " for " + l.Ended.Sub(l.Created).Round(time.Second).String()
		}
		if l.PerHour == nil {
			line += ", at a price that is not known"
		} else {
			line += fmt.Sprintf(", %s at %s an hour", price.Text(l.Cost), price.Text(*l.PerHour))
		}
		for i, job := range l.Jobs {
			line += []string{"; jobs ", ", "}[min(i, 1)] + string(job)
		}
		text += s.fold("  "+s.paint(faint, l.Created.Local().Format(time.DateTime))+"  ", line)
	}
	if text != "" {
		text += s.fold("  ", price.Caveat)
	}
	return text
}
