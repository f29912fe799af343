package report

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/slurm-gcpd/slurm-gcpd/internal/ledger"
)

func TestNamesStayTextInASpreadsheet(t *testing.T) {
	for name, want := range map[string]string{
		"physics": "physics", "4711": "4711", "12_3": "12_3", "2027-01-02": "2027-01-02", "(idle)": "(idle)", `a,"b";c`: `a,"b";c`, "a\n=1": "a =1",
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", "\t=1": "' =1", "007": "'007", "1e5": "'1e5", "1234567890123456": "'1234567890123456",
	} {
		var out strings.Builder
		err := CostCSV(&out, ledger.Report{Rows: []ledger.Row{{Key: name, Cost: 1e-7}}})
		got, _ := csv.NewReader(strings.NewReader(out.String())).ReadAll()
		if diff := cmp.Diff([][]string{{"key", "cost", "vm_hours", "unpriced_vm_hours"}, {want, "0.0000001", "0", "0"}}, got); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", name, err, diff)
		}
	}
}

func TestCostJSONReadsBack(t *testing.T) {
	for _, rows := range [][]ledger.Row{{}, {{Key: `"null`}}, {{Key: "a", Cost: 1}, {Key: "(idle)", Use: "idle"}}} {
		var out strings.Builder
		var got ledger.Report
		want := ledger.Report{Currency: "USD", Total: 1, Rows: rows}
		if err := CostJSON(&out, want); err != nil || json.Unmarshal([]byte(out.String()), &got) != nil || !cmp.Equal(want, got) {
			t.Errorf("%v in\n%s", err, &out)
		}
	}
}

func TestLongTableStillAddsUp(t *testing.T) {
	r := ledger.Report{By: ledger.ByJob, Currency: "USD", Total: 151, AtLeast: 140, AtMost: 160, UnpricedVMHours: 2, Caveat: "estimates"}
	for i := range 150 {
		r.Rows = append(r.Rows, ledger.Row{Key: fmt.Sprint(i, "\x1b"), Cost: 1})
	}
	r.Rows = append(r.Rows, ledger.Row{Key: "(idle)", Use: "idle", Cost: 1}, ledger.Row{Key: "(boot)", Use: "boot", UnpricedVMHours: 2})
	text := strings.Join(strings.Fields(Style{}.Cost(r)), " ")
	for _, part := range []string{"(50 more, in --csv) 50.00", "(idle) 1.00", "(boot) unknown", "TOTAL 151.00", "from 140.00 USD to 160.00 USD", "unpriced hours", "estimates"} {
		if !strings.Contains(text, part) || strings.Contains(text, "\x1b") {
			t.Errorf("%q is missing from %q", part, text)
		}
	}
}

func TestNoShareIsGivenOfACostThatReadsAsNothing(t *testing.T) {
	for whole, want := range map[float64]string{0: "-", 0.00001: "-", 0.0001: "100%", 2: "100%"} {
		if got := Share(whole, whole); got != want {
			t.Errorf("all of %v is %q, want %q", whole, got, want)
		}
	}
}
