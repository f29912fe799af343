package contract

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

// finding is what one test has learnt.
type finding struct {
	name    string
	verdict verdict
	notes   []string
}

type verdict string

const (
	holds     verdict = "holds"
	wrong     verdict = "**WRONG**"
	unsettled verdict = "not settled"
)

// found notes an answer, where either would do.
func (p *project) found(format string, args ...any) {
	p.Helper()
	p.finding.notes = append(p.finding.notes, fmt.Sprintf(format, args...))
	p.Logf(format, args...)
}

// Errorf is the test's, and is reported too.
func (p *project) Errorf(format string, args ...any) {
	p.Helper()
	p.found(format, args...)
	p.finding.verdict = wrong
	p.Fail()
}

// Fatalf is the test's, and is reported too.
func (p *project) Fatalf(format string, args ...any) {
	p.Helper()
	p.Errorf(format, args...)
	p.FailNow()
}

// cannotSettle notes that the project, or the day, does not allow for an answer.
func (p *project) cannotSettle(format string, args ...any) {
	p.Helper()
	if p.found(format, args...); p.finding.verdict == holds {
		p.finding.verdict = unsettled
	}
}

// report is Markdown that names neither the project nor anyone in it.
func report(title, project string, findings []*finding) string {
	private := regexp.MustCompile(`[\w.+-]+@[\w.-]+|\b\d{11,}\b|\b` + regexp.QuoteMeta(project) + `\b`)
	lines := []string{"### " + title, "", "| Test | Result | Seen |", "|---|---|---|"}
	for _, f := range findings {
		seen := private.ReplaceAllString(strings.Join(f.notes, "; "), "…")
		if seen = strings.Join(strings.Fields(strings.NewReplacer("|", `\|`, "`", "'").Replace(seen)), " "); seen != "" {
			seen = "`" + seen + "`"
		}
		lines = append(lines, fmt.Sprintf("| %s | %s | %s |", f.name, f.verdict, seen))
	}
	return strings.Join(lines, "\n")
}

func TestReportCanBePasted(t *testing.T) {
	got := report("a run", "my-project", []*finding{
		{name: "resend", verdict: holds},
		{name: "slices", verdict: wrong, notes: []string{"me@example.com lacks `x` | y\nin projects/my-project", "or projects/123456789012"}},
	})
	want := "### a run\n\n| Test | Result | Seen |\n|---|---|---|\n| resend | holds |  |\n" +
		"| slices | **WRONG** | `… lacks 'x' \\| y in projects/…; or projects/…` |"
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
